"""Between a torch network and the ONNX files of a model folder.

The encoder and the decoder are separate files, so that dropout samples share one pass of the encoder.
Export folds the norms into the weights, so fine-tuning starts from a plain copy in half precision.
"""

import logging
import warnings
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn

from placvol.errors import PlacvolError
from placvol.files import checksum, replacing
from placvol.segment.engine import load_stage
from placvol.train.networks.blocks import Network
from placvol.train.rewrite import quickened

TORCH_WEIGHTS = "weights.npz"


class _Encoder(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        features = self.network.encode(image)
        outputs = {f"level{level}": each for level, each in enumerate(features) if self.network.segments}
        if self.network.classifier is not None:
            logits, attention = self.network.classify(features)
            outputs |= {"position": logits.softmax(dim=1), "attention": attention}
        return outputs


class _Decoder(_Encoder):
    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        return {"probability": self.network.decode(inputs[1:], inputs[0]).sigmoid()}


@torch.no_grad()
def export(network: Network, dimensions: int, folder: Path) -> dict[str, str]:
    """Write the files, check them against torch on another size of image, and return their checksums."""
    stages: dict[str, nn.Module] = {"encoder.onnx": _Encoder(network).eval()}
    if network.segments:
        stages["decoder.onnx"] = _Decoder(network).eval()
    example, trial = (_inputs(network, dimensions, extra) for extra in (0, 1))
    for name, stage in stages.items():
        names = ["image"] if name == "encoder.onnx" else ["keep", *(key for key in example if key[:5] == "level")]
        outputs = stage(*(example[key] for key in names))
        _write(stage, {key: example[key] for key in names}, list(outputs), folder / name, network.rewritten)
        expected = stage(*(trial[key] for key in names))
        found = load_stage(folder / name, 1).run({key: trial[key].numpy() for key in names})
        for key, value in expected.items():
            if not np.allclose(found[key], value, rtol=1e-3, atol=2e-3 * max(value.abs().max().item(), 1)):
                raise PlacvolError(f"{folder / name} does not reproduce torch's {key}. Try another version of torch.")
        example, trial = example | outputs, trial | expected
    with replacing(folder / TORCH_WEIGHTS) as temporary:
        state: dict[str, Any] = {
            name: value.half() if value.ndim > 1 else value for name, value in network.state_dict().items()
        }
        np.savez(temporary, **state)
    return {name: checksum(folder / name) for name in stages}


def _inputs(network: Network, dimensions: int, extra: int) -> dict[str, Tensor]:
    smallest = network.size_offset + 2 * network.margin + 2 * network.size_multiple
    smallest -= (smallest - network.size_offset) % network.size_multiple
    sides = [smallest + network.size_multiple * (axis % 2 + extra) for axis in range(dimensions)]
    generator = torch.Generator().manual_seed(extra)
    keep = 0.5 + torch.rand(1, network.dropout_channels, generator=generator)
    return {"image": torch.randn(1, 1, *sides, generator=generator), "keep": keep}


def _write(stage: nn.Module, inputs: dict[str, Tensor], outputs: list[str], path: Path, rewritten: bool) -> None:
    shapes = torch.export.ShapesCollection()
    for tensor in inputs.values():
        shapes[tensor] = dict.fromkeys(range(2, tensor.ndim), torch.export.Dim.DYNAMIC)
    arguments = tuple(inputs.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            stage,
            arguments,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=shapes.dynamic_shapes(stage, arguments),
            verbose=False,
        )
    assert program is not None
    model = quickened(program.model_proto) if rewritten else program.model_proto
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]
    for part in parts:
        del part.metadata_props[:]  # stack traces, with this computer's paths
    del graph.value_info[:]
    with replacing(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def stored_weights(folder: Path) -> dict[str, Tensor]:
    try:
        with np.load(folder / TORCH_WEIGHTS, allow_pickle=False) as arrays:
            return {name: torch.from_numpy(array) for name, array in arrays.items()}
    except (OSError, ValueError, BadZipFile) as error:
        raise PlacvolError(f"{folder / TORCH_WEIGHTS} is missing or damaged, and fine-tuning needs it.") from error
