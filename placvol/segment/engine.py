"""Run a model's ONNX files in onnxruntime, on a GPU where it has one and otherwise on the CPU."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from placvol.errors import PlacvolError
from placvol.workers import usable_cores

Tensors = dict[str, np.ndarray]

CPU = "CPUExecutionProvider"
# Only these are ever asked for. Others send data away, as Azure's does, or compute at a lower precision.
_GPUS = {
    "CUDAExecutionProvider": {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"},
    "ROCMExecutionProvider": {},
    "DmlExecutionProvider": {},
}


@dataclass(eq=False)
class Stage:
    """One ONNX file. A model's stages run in order, and pass tensors on by name."""

    path: Path
    session: Any
    threads: int = 1

    @property
    def inputs(self) -> dict[str, list[Any]]:
        return {each.name: each.shape for each in self.session.get_inputs()}

    @property
    def outputs(self) -> list[str]:
        return [each.name for each in self.session.get_outputs()]

    @property
    def provider(self) -> str:
        return self.session.get_providers()[0]

    def run(self, tensors: Tensors) -> Tensors:
        try:
            results = self.session.run(None, {name: tensors[name] for name in self.inputs})
        except Exception as error:  # onnxruntime's errors share no narrower base
            if self.provider != CPU:  # such as a GPU whose memory the other workers have filled
                self.session = _session(self.path, self.threads, use_gpu=False)
                return self.run(tensors)
            if isinstance(error, MemoryError):
                raise
            raise PlacvolError(f"{self.path} failed: {error}. Check its card's tiling and preprocessing.") from error
        return dict(zip(self.outputs, results, strict=True))


def load_stage(path: Path, threads: int) -> Stage:
    """With 0 threads, one for each usable core."""
    threads = threads or usable_cores()
    return Stage(path, _session(path, threads, use_gpu=not os.environ.get("PLACVOL_CPU_ONLY")), threads)


def _session(path: Path, threads: int, use_gpu: bool) -> Any:
    # Official builds report usage unless told not to, and read the variable as they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every size of scan
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # stages take turns on the cores

    def start(*providers: Any) -> Any:
        # Its own fallback prints.
        return onnxruntime.InferenceSession(path.read_bytes(), options, providers=[*providers, CPU], enable_fallback=0)

    for name, settings in _GPUS.items():
        if use_gpu and name in onnxruntime.get_available_providers():
            with suppress(Exception):  # a build for GPUs lists them on a computer that has none
                return start((name, settings))
    try:
        return start()
    except Exception as error:
        raise PlacvolError(f"{path} cannot be loaded: {error}. Export it again as one ONNX file.") from error
