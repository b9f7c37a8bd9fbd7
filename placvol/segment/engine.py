"""Run a model's ONNX files in onnxruntime."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from placvol.errors import PlacvolError

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Stage:
    """One ONNX file. A model's stages run in order, and pass tensors on by name."""

    path: Path
    session: Any

    @property
    def inputs(self) -> dict[str, list[Any]]:
        return {each.name: each.shape for each in self.session.get_inputs()}

    @property
    def outputs(self) -> list[str]:
        return [each.name for each in self.session.get_outputs()]

    def run(self, tensors: Tensors) -> Tensors:
        try:
            results = self.session.run(None, {name: tensors[name] for name in self.inputs})
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise PlacvolError(f"{self.path} failed: {error}. Check its card's tiling and preprocessing.") from error
        return dict(zip(self.outputs, results, strict=True))


def load_stage(path: Path, threads: int) -> Stage:
    # Official builds report usage unless told not to, and read the variable as they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every size of scan
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # stages take turns on the cores
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise PlacvolError(f"{path} cannot be loaded: {error}. Export it again as one ONNX file.") from error
    return Stage(path, session)
