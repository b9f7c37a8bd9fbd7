"""A study that costs next to nothing: distinct scans of a bright ball, and a model that outlines what is bright."""

import json

import numpy as np
from kretz_files import Ellipsoid, cartesian_records, stream
from onnx import TensorProto, helper

from placvol.files import checksum

SIDE, STEP_MM = 24, 0.6


def ball(number):
    return Ellipsoid((SIDE * STEP_MM / 2,) * 3, tuple(np.random.default_rng(number).uniform(2.5, 5, 3)))


def scan_records(number):
    records = cartesian_records((SIDE,) * 3, STEP_MM, [ball(number)])
    speckle = np.random.default_rng(number).integers(0, 9, SIDE**3, np.uint8)
    return records | {(0xD000, 1): (np.frombuffer(records[0xD000, 1], np.uint8) + speckle).tobytes()}


def write_scans(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"s{number}.vol").write_bytes(stream(scan_records(number)))
    return folder


def write_model(folder):
    image, probability = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, *"zyx"]) for name in "ip")
    graph = helper.make_graph([helper.make_node("Sigmoid", ["i"], ["p"])], "bright", [image], [probability])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bright.onnx").write_bytes(model.SerializeToString())
    card = {"network": "bright", "preprocessing": {"spacing_mm": STEP_MM}, "threshold": 0.7, "tiling": {"multiple": 1}}
    (folder / "card.json").write_text(json.dumps(card | {"weights": {"bright.onnx": checksum(folder / "bright.onnx")}}))
    return folder
