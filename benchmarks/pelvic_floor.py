"""The time to measure one pelvic-floor image, and the errors on drawn shapes of known size.

python benchmarks/pelvic_floor.py [--shapes N]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from skimage.morphology import medial_axis

from placvol.pelvic.measure import MUSCLE, measure_floor

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import pelvic_shapes as shapes  # noqa: E402


def cpu_ms(function, *arguments) -> float:
    times = []
    for _ in range(7):
        started = time.process_time()
        function(*arguments)
        times.append(time.process_time() - started)
    return 1000 * float(np.median(times))


def show(name: str, ratios: list) -> None:
    errors = np.array(ratios).reshape(len(ratios), -1).T - 1
    print(f"{name:26}", "   ".join(f"{each.min():+.2%} to {each.max():+.2%}" for each in errors))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--shapes", type=int, default=30, help="of each kind")
count, rng = parser.parse_args().shapes, np.random.default_rng(1)

print("Median CPU time for all five measurements, beside scikit-image's medial axis of the muscle alone")
for step in 0.3, 0.15, 0.1:
    canvas = shapes.Canvas((step, step), 10)
    labels = canvas.image(shapes.floor(canvas)[0])
    ours, skeleton = cpu_ms(measure_floor, labels.array, labels), cpu_ms(medial_axis, labels.array == MUSCLE)
    print(f"{labels.grid.size} pixels: {ours:.1f} ms, {ours / skeleton:.2f} of the medial axis's time")

print(f"Errors of the hiatus's length, width and area, on {count} of each shape")
for name in shapes.HIATUSES:
    drawn = (shapes.random_hiatus(rng, name) for _ in range(count))
    show(name, [np.divide([*measure_floor(each.array, each).values().values()][:3], true) for each, true in drawn])
print("Errors of the muscle's length")
for name in shapes.BANDS:
    for ends in "square", "round":
        drawn = (shapes.random_muscle(rng, name, ends == "round") for _ in range(count))
        show(f"{name}, {ends} ends", [measure_floor(each.array, each).muscle.length_cm / true for each, true in drawn])
