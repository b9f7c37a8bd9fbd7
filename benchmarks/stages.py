"""Each stage of a full-size simulated scan on one core, beside its floor; and the network beside other engines.

Usage: OMP_NUM_THREADS=1 python benchmarks/stages.py     (it needs the dev and train extras; OpenVINO is optional)
A floor is the time to move a stage's inputs and outputs once at the speed of a copy, or to do the network's
arithmetic at the speed of a large matrix product. Both speeds are measured here.
"""

import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from baseline import PUBLISHED_FAN
from monai.inferers import sliding_window_inference
from torch.utils.flop_counter import FlopCounterMode

from placvol.api import Image, load_model, load_preset, make_draft, read_scan, simulate, to_sonogram, write_image
from placvol.files import checksum
from placvol.image import bounding_box
from placvol.measure.checks import review_reasons
from placvol.measure.postprocess import postprocess
from placvol.report.overlay import write_pictures
from placvol.segment.card import model_folder
from placvol.segment.preprocess import View
from placvol.segment.tiles import tiles
from placvol.train.export import stored_weights
from placvol.train.networks.catalogue import build

torch.set_num_threads(1)
torch.set_grad_enabled(False)
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)


def seconds(task):
    """The median of five."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        task()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def through(stages):
    tensors = {"image": tile.image[None, None], "keep": keep.numpy()}
    for stage in stages:
        tensors |= stage(tensors)
    return tensors["probability"][0]


def in_openvino(stage):
    compiled = openvino.compile_model(
        stage.path, "CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    )
    return lambda tensors: dict(zip(stage.outputs, compiled([tensors[n] for n in stage.inputs]).values(), strict=True))


def in_torch(images):
    return network.decode(network.encode(images), keep).sigmoid()


source, target, matrix = np.ones(2**28, np.uint8), np.ones(2**28, np.uint8), torch.randn(2048, 2048)
bytes_a_second = 2 * source.size / seconds(lambda: np.copyto(target, source))
flops_a_second = 2 * 2048**3 / seconds(lambda: matrix.numpy() @ matrix.numpy())
print(f"This core moves {bytes_a_second / 1e9:.0f} GB and does {flops_a_second / 1e9:.0f} GFLOP a second")

model, preset, network = load_model(threads=1), load_preset(), build("default").eval()
network.load_state_dict(stored_weights(model_folder("default")))
keep, ours = torch.ones(1, network.dropout_channels), [stage.run for stage in model.stages]
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    simulate(folder, 1, seed=8, probe=PUBLISHED_FAN, without_placenta=0)
    file = folder / "scans/sim0001.vol"
    scan = read_scan(file)
    sonogram = to_sonogram(scan)
    view = View.of(sonogram, model.card.preprocessing)
    image, fov = view.network_input()
    [tile] = tiles(image, fov, model.card.tiling)
    probability, draft = tile.trim(through(ours)), make_draft(sonogram, model, preset)
    cleaned = postprocess(draft.segmentation.mask)
    stored, grid, box = file.stat().st_size, sonogram.fov.size, draft.mask.array[bounding_box(draft.mask.array)].size
    with FlopCounterMode(display=False) as counter:
        in_torch(torch.from_numpy(tile.image)[None, None])

    stages = {
        "Checksum": (lambda: checksum(file), stored),
        "Read": (lambda: read_scan(file), 2 * stored),
        "Scan conversion": (lambda: to_sonogram(scan), stored + 2 * grid),
        "Network's input": (lambda: View.of(sonogram, model.card.preprocessing).network_input(), 2.5 * grid),
        "Network": (lambda: through(ours), None),
        "Mask": (lambda: Image(view.labels(probability, 0.5), sonogram.image.grid), 2.5 * grid),
        "Postprocessing": (lambda: postprocess(draft.segmentation.mask), 2 * grid),
        "Checks": (lambda: review_reasons(sonogram, draft.segmentation, cleaned, 60, preset.quality), grid + 2 * box),
        "Writing the mask": (lambda: write_image(draft.mask, folder / "mask.nii.gz"), grid),
        "Pictures": (lambda: write_pictures(sonogram, draft.mask, folder / "a.jpg", folder / "b.jpg"), grid),
    }
    times = {label: seconds(task) for label, (task, _) in stages.items()}

for label, (_, moved) in stages.items():
    work, unit, rate = (moved, 1e6, bytes_a_second) if moved else (counter.get_total_flops(), 1e9, flops_a_second)
    amount = f"{work / unit:.0f} {'MB' if moved else 'GFLOP'}"
    print(f"{label}: {1000 * times[label]:.0f} ms; floor {1000 * work / rate:.0f} ms, for {amount}")
whole, engine = sum(times.values()), times["Network"]
print(f"Together: {1000 * whole:.0f} ms")

given = torch.from_numpy(tile.image)[None, None]
for label, window in ("96³ windows", 96), ("one window for the whole scan", tile.image.shape):
    monai = seconds(lambda window=window: sliding_window_inference(given, window, 1, in_torch))
    print(f"MONAI's sliding window, with {label}: {1000 * monai:.0f} ms, {monai / engine:.1f} times our network's")

if find_spec("openvino"):
    sys.modules["openvino.tools.ovc"] = None  # importing its converter would send telemetry
    import openvino

    theirs = [in_openvino(stage) for stage in model.stages]
    other = seconds(lambda: through(theirs))
    drift = (through(theirs) > 0.5).sum() / (through(ours) > 0.5).sum() - 1
    print(f"OpenVINO: {1000 * other:.0f} ms. A scan would be {whole / (whole - engine + other):.2f} times faster.")
    print(f"Its volume differs by {drift:+.3%}")
