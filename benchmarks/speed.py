"""`placvol run` on 40 full-size simulated scans, against OxNNet's published inference on the same cores.

Usage: python benchmarks/speed.py     (Linux or macOS; it needs the train extra)
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from baseline import PUBLISHED_FAN, published_inference

from placvol.api import Image, load_model, read_scan, simulate, to_sonogram
from placvol.evaluate.overlap import dice
from placvol.measure.postprocess import postprocess
from placvol.segment.preprocess import View
from placvol.workers import usable_cores

SCANS = 40
# A small process in between, so that this one's memory is not counted.
WATCH = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds for the whole process, and the peak memory in GB of the largest process in it."""
    command = [sys.executable, "-c", WATCH, Path(sys.executable).with_name("placvol"), *arguments]
    started = time.perf_counter()
    peak = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, int(peak) / 1e9


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    simulate(folder, SCANS, seed=40, probe=PUBLISHED_FAN)
    study = folder / "scans", "--clinical", folder / "clinical.csv", "--reference", folder / "masks"
    scan = folder / "scans/sim0001.vol"
    runs = {
        "run, with validation, analysis and report": (SCANS, timed("run", *study, "-o", folder / "whole")),
        "run, volumes and report only": (SCANS, timed("run", folder / "scans", "-o", folder / "plain")),
        "run, one scan": (1, timed("run", scan, "-o", folder / "one")),
        "segment, one scan": (1, timed("segment", scan, "-o", folder / "mask.nii.gz")),
        "convert, one scan": (1, timed("convert", scan, "-o", folder / "image.nii.gz")),
    }

    sonogram, oxnnet = to_sonogram(read_scan(scan)), load_model("looney-2018")
    started = time.perf_counter()
    ours = oxnnet.segment(sonogram).mask
    oxnnet_s = time.perf_counter() - started
    view = View.of(sonogram, oxnnet.card.preprocessing)
    probability, tiles, baseline_s = published_inference(*view.network_input())

print(f"Simulated scans of {sonogram.image.grid.size} voxels, on {usable_cores()} cores")
print(f"Baseline: {baseline_s:.1f} s a scan, for {tiles} tiles")
for label, (count, (seconds, peak_gb)) in runs.items():
    each = seconds / count
    print(f"{label}: {each:.2f} s a scan, {baseline_s / each:.0f} times faster; largest process {peak_gb:.2f} GB")
theirs = Image(view.labels(probability[None], oxnnet.card.threshold), ours.grid)
raw, cleaned = dice(ours.array, theirs.array), dice(*(postprocess(mask).mask.array for mask in (ours, theirs)))
print(f"looney-2018 inference: {oxnnet_s:.1f} s, {baseline_s / oxnnet_s:.1f} times faster")
print(f"Its Dice with the baseline's tiling: {raw:.4f} raw, {cleaned:.4f} after postprocessing")
