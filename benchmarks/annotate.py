"""`placvol annotate` and the mirror check, on simulated scans with simulated drawings. These are not clinical figures.

Usage: python benchmarks/annotate.py [SCANS] [SEED]
The default seed is kept for the final figure; develop on another. The drawings follow the true mask, so they
have a hand's imprecision but none of an eye's doubt about where the placenta ends.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.segmentation import random_walker

from placvol.annotate.mirror import in_scan_space, mirrored
from placvol.annotate.slices import fill_between_slices
from placvol.annotate.walker import grow_from_strokes
from placvol.convert.sonogram import SPACING_MM as MM
from placvol.errors import ScanError
from placvol.evaluate.overlap import dice
from placvol.image import Image, bounding_box
from placvol.measure.opening import open_sonogram
from placvol.read.itk import read_mask, write_image
from placvol.simulate.cohort import simulate


def tremor(rng, shape, over_mm):
    """Smooth noise of unit variance."""
    field = ndimage.gaussian_filter(rng.standard_normal(shape), over_mm / MM, mode="wrap")
    return (field - field.mean()) / field.std()


def midline(rng, part):
    """A shaky line along the middle of a section, which stops well short of its tips."""
    cost = np.where(part, 1 / (ndimage.distance_transform_edt(part) + 0.5) ** 2, np.inf)
    tips = [tuple(np.argwhere(part)[0])]
    for _ in range(2):
        reach = MCP_Geometric(np.where(part, 1.0, np.inf)).find_costs(tips[-1:])[0]
        tips.append(np.unravel_index(np.where(part, reach, 0).argmax(), part.shape))
    walker = MCP_Geometric(cost)
    walker.find_costs([tips[1]])
    path = np.array(walker.traceback(tips[2]), float)
    start, stop = (len(path) * rng.uniform([0.1, 0.8], [0.2, 0.9])).astype(int)
    shake = np.stack([tremor(rng, 400, 5)[: stop - start] for _ in range(2)], axis=1) / MM
    line = np.zeros(part.shape, bool)
    line[*np.clip(np.rint(path[start:stop] + shake).astype(int), 0, np.subtract(part.shape, 1)).T] = True
    return line


def strokes_on(rng, section):
    """A line in the placenta and a broken loop 2 to 8 mm outside it, 1.2 mm wide. Slips are left in."""
    outside_mm = MM * ndimage.distance_transform_edt(~section)
    loop = np.abs(outside_mm - np.clip(5 + 1.5 * tremor(rng, section.shape, 6), 2, 8)) < MM
    strokes = 2 * (loop & (tremor(rng, section.shape, 4) < 0.7)).astype(np.uint8)
    parts, count = ndimage.label(section)
    for part in (parts == number + 1 for number in range(count)):
        if part.sum() * MM**2 > 40:
            strokes[ndimage.binary_dilation(midline(rng, part), np.ones((2, 2)))] = 1
    return strokes


def outline_on(rng, section):
    """The section, filled, with its outline astray by 1 mm (SD)."""
    inside_mm = MM * (ndimage.distance_transform_edt(section) - ndimage.distance_transform_edt(~section))
    return inside_mm > tremor(rng, section.shape, 4)


def draw(rng, truth, pen, places):
    """`places` has, for each axis, how far through the placenta each slice lies."""
    drawing = np.zeros_like(truth)
    for axis, shares in places.items():
        planes, sections = np.moveaxis(drawing, axis, 0), np.moveaxis(truth, axis, 0) > 0
        filled = np.flatnonzero(sections.any(axis=(1, 2)))
        for share in shares:
            index = filled[int(np.clip(share + rng.normal(0, 0.02), 0.02, 0.98) * len(filled))]
            planes[index] = np.maximum(planes[index], pen(rng, sections[index]))
    return drawing


def dabs_on(rng, section):
    """A careless hand: the same line, but only about a third of the loop."""
    strokes = strokes_on(rng, section)
    strokes[(strokes == 2) & (tremor(rng, section.shape, 4) > -0.1)] = 0
    return strokes


FIVE = {1: (0.1, 0.3, 0.5, 0.7, 0.9)}
DRAWINGS = {
    "strokes, 5 parallel slices": (strokes_on, FIVE),
    "strokes, 3 + 2 crossing slices": (strokes_on, {1: (0.2, 0.5, 0.8), 2: (0.33, 0.67)}),
    "careless strokes, 5 parallel slices": (dabs_on, FIVE),
    "outlines, 5 slices": (outline_on, {1: np.linspace(0.04, 0.96, 5)}),
    "outlines, 9 slices": (outline_on, {1: np.linspace(0.04, 0.96, 9)}),
}


def refused(drawn, sonogram, strokes):
    try:
        in_scan_space(drawn, sonogram, slicerheart=False, strokes=strokes)
    except ScanError:
        return True
    return False


def command_seconds(*arguments):
    """The CPU and wall time of a whole command."""
    before = os.times()
    program = [sys.executable, "-c", "from placvol_cli.main import main; main()", "annotate", "--overwrite"]
    subprocess.run([*program, *arguments], check=True, stdout=subprocess.DEVNULL)
    _, _, user, system, wall = np.subtract(os.times(), before)
    return user + system, wall


def against_plain_walker(sonogram, strokes, truth):
    """scikit-image's defaults, on the 0.6 mm box round the strokes."""
    started = time.process_time()
    ours = dice(grow_from_strokes(sonogram, strokes).array, truth.array)
    between = time.process_time()
    placed = strokes.resample(truth.grid).array
    box, plain = bounding_box(placed, margin=10), np.zeros_like(placed)
    with warnings.catch_warnings(action="ignore"):
        plain[box] = random_walker(sonogram.image.array[box], placed[box]) == 1
    ours_s, plain_s = between - started, time.process_time() - between
    print(
        f"First scan: Dice {ours:.3f} in {ours_s:.2f} CPU s; the plain walker {dice(plain, truth.array):.3f} "
        f"in {plain_s:.1f} s, which is {plain_s / ours_s:.0f} times as long"
    )


def main(folder, count=20, seed=4211):
    simulate(folder, count, seed=seed, without_placenta=0)
    print(f"{count} simulated full-size scans, seed {seed}")
    rng, rows, first = np.random.default_rng(seed), defaultdict(list), None
    for scan in sorted(folder.glob("scans/*.vol")):
        sonogram, truth = open_sonogram(scan), read_mask(folder / "masks" / f"{scan.stem}.nii.gz")
        near = truth.crop(bounding_box(truth.array, margin=16))
        drawings = {name: Image(draw(rng, near.array, *how), near.grid) for name, how in DRAWINGS.items()}
        first = first or (scan, sonogram, truth, drawings)
        for name, drawn in drawings.items():
            strokes = "strokes" in name
            mask = grow_from_strokes(sonogram, drawn) if strokes else fill_between_slices(drawn).mask
            judged = drawn if strokes else mask
            overlap = dice(mask.resample(truth.grid).array, truth.array)
            refusals = [refused(each, sonogram, strokes) for each in (mirrored(judged), judged)]
            rows[name].append((overlap, mask.volume_ml() / truth.volume_ml(), *refusals))
    for name, results in rows.items():
        overlaps, ratios, hits, false = np.transpose(results)
        print(
            f"{name}: Dice median {np.median(overlaps):.3f}, mean {overlaps.mean():.3f}, lowest {overlaps.min():.3f}, "
            f"{(overlaps >= 0.87).sum()} at 0.87 or more; volume ratio {ratios.mean():.2f} (SD {ratios.std():.2f}); "
            f"refused {hits.sum():.0f} mirrored and {false.sum():.0f} correct",
            flush=True,
        )

    scan, sonogram, truth, drawings = first
    for option, name in ("--seeds", "strokes, 5 parallel slices"), ("--slices", "outlines, 5 slices"):
        write_image(drawings[name].resample(truth.grid), folder / "drawn.nii.gz")
        cpu, wall = command_seconds(scan, option, folder / "drawn.nii.gz", "-o", folder / "mask.nii.gz")
        print(f"First scan, the whole command with {option}: {cpu:.1f} CPU s, {wall:.1f} s", flush=True)
    against_plain_walker(sonogram, drawings["strokes, 5 parallel slices"], truth)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(int, sys.argv[1:]))
