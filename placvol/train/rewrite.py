"""Give an exported graph the same result with the operations that onnxruntime runs quickest on a CPU."""

from typing import Any

import onnx
from onnxscript import ir, rewriter
from onnxscript.rewriter.pattern import RewriteRule, Var

_END = 2**62


def quickened(model: onnx.ModelProto) -> onnx.ModelProto:
    rules = [
        RewriteRule(_convolution, _by_planes, _is_plain_3d),
        RewriteRule(lambda op, x, slope: op.PRelu(x, slope), _by_maximum, _is_leaky),
        RewriteRule(_resize, _by_repeating, _doubles_3d),
    ]
    return rewriter.rewrite(model, rules)


def _ints(op: Any, *values: int) -> ir.Value:
    return op.Constant(value_ints=values)


def _convolution(op: Any, x: Var, weight: Var) -> Any:
    return op.Conv(x, weight, Var("bias", can_match_none=True), _outputs=["result"])


def _is_plain_3d(context: Any, weight: Any, result: Any, **_: Any) -> bool:
    given = result.producer().attributes
    plain = {*given.get_ints("strides", ()), *given.get_ints("dilations", ()), given.get_int("group", 1)} == {1}
    return plain and weight.is_initializer() and weight.shape[2:] == (3, 3, 3) and weight.shape[1] >= 8


def _by_planes(op: Any, x: Any, weight: Any, bias: Any, result: Any) -> Any:
    """Only 2D convolutions have blocked kernels. With depth as the batch, a 3D one is the sum of three."""
    pad, first = result.producer().attributes.get_ints("pads")[0], _ints(op, 0)
    planes = op.Transpose(op.Squeeze(x, first), perm=[1, 0, 2, 3])
    if pad:
        planes = op.Pad(planes, _ints(op, pad, 0, 0, 0, pad, 0, 0, 0))
    total = None
    for depth in range(3):
        shifted = op.Slice(planes, _ints(op, depth), _ints(op, depth - 2 or _END), first)
        kernel = op.Gather(weight, op.Constant(value_int=depth), axis=2)
        part = op.Conv(shifted, kernel, None if depth else bias, pads=[pad] * 4)
        total = part if total is None else op.Add(part, total)
    return op.Unsqueeze(op.Transpose(total, perm=[1, 0, 2, 3]), first)


def _is_leaky(context: Any, slope: Any, **_: Any) -> bool:
    return slope.const_value is not None and slope.const_value.numpy().max() <= 1


def _by_maximum(op: Any, x: Any, slope: Any) -> Any:
    """PRelu branches on each value."""
    return op.Max(x, op.Mul(x, slope))


def _resize(op: Any, x: Var, scales: Var) -> Any:
    return op.Resize(x, None, scales, mode="nearest")


def _doubles_3d(context: Any, scales: Any, **_: Any) -> bool:
    return scales.const_value is not None and scales.const_value.numpy().tolist() == [1, 1, 2, 2, 2]


def _by_repeating(op: Any, x: Any, scales: Any) -> Any:
    """Resize has a quick route only for doubling planes."""
    planes, twice = op.Squeeze(x, _ints(op, 0)), op.Constant(value_floats=[1.0, 1.0, 2.0, 2.0])
    planes = op.Resize(planes, None, twice, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    planes = op.Unsqueeze(planes, _ints(op, 2))
    return op.Reshape(op.Concat(planes, planes, axis=2), op.Mul(op.Shape(x), _ints(op, 1, 1, 2, 2, 2)))
