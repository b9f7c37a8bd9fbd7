"""Three full-size views of a phantom too large for any one: time to fuse, volume, and error in a shadow.

Usage: python benchmarks/fuse.py
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from placvol.fuse.align import align, out_of_order
from placvol.fuse.blend import Stack
from placvol.fuse.holder import load_holder
from placvol.fuse.transform import rigid
from placvol.fuse.view import in_holder, open_view
from placvol.read.itk import read_mask
from placvol.simulate.scan import FULL_SIZE
from placvol.study.fuse import fuse

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fusion_phantom import Phantom, fan_of  # noqa: E402


@contextmanager
def timed(task):
    wall, processor = time.perf_counter(), time.process_time()
    yield
    print(f"{task}: {time.perf_counter() - wall:.2f} s, {time.process_time() - processor:.2f} s of processor time")


holder = load_holder("three-probe")
poses = [(probe.position_mm[0], probe.position_mm[2], probe.tilt_degrees) for probe in holder.probes]
phantom = Phantom(poses, 62, (98, 38, 18), fan_of(FULL_SIZE, 128, 33, 38), shadow_mm=8)

with tempfile.TemporaryDirectory() as scratch:
    files, masks = phantom.write(Path(scratch))
    with timed("Read, convert, check the alignment and fuse"):
        views, _ = align(in_holder([open_view(path) for path in files], holder))
        out_of_order(views, holder)
        stack = Stack.of(views)
        stack.image()
    print(f"Voxels: {np.prod(views[0].sonogram.image.grid.size):,} a view, {np.prod(stack.grid.size):,} fused")

    nudge = rigid([[np.cos(0.03), -np.sin(0.03), 0], [np.sin(0.03), np.cos(0.03), 0], [0, 0, 1]], [3, -2, 2])
    with timed("Refine and fuse converted views, one of them displaced"):
        refined, _ = align([replace(views[0], to_view=views[0].to_view @ nudge), *views[1:]], most_mm=15)
        Stack.of(refined).image()
    truly = views[0].fused_mm(views[0].points_mm)
    for when, view in ("before", replace(views[0], to_view=views[0].to_view @ nudge)), ("after", refined[0]):
        errors = np.linalg.norm(view.fused_mm(view.points_mm) - truly, axis=1)
        print(f"Its mean displacement {when}: {errors.mean():.2f} mm")

    x, y, z = (line[::2] for line in stack.grid.coordinates_mm())
    y, z = y[:, None], z[:, None, None]
    truth, shadow = phantom.grey(x, y, z), phantom.inside(x, y, z) & (np.abs(x) < phantom.shadow_mm)
    clear = (stack.image("maximum").array[::2, ::2, ::2] > 0) & (np.abs(x) > phantom.shadow_mm + 2)
    rules = {"weighted": ("weighted",), "signal_power = 1": ("weighted", 1), "mean": ("mean",), "maximum": ("maximum",)}
    for name, rule in rules.items():
        error = stack.image(*rule).array[::2, ::2, ::2] - truth
        shaded, elsewhere = (np.sqrt(np.mean(error[region] ** 2)) for region in (shadow, clear))
        print(f"RMS error in grey levels, {name}: {shaded:.1f} in the shadow, {elsewhere:.1f} elsewhere")

    with timed("The whole command, with masks, files and report (its worker's processor time is not counted)"):
        row = fuse(files, Path(scratch, "fused"), holder="three-probe", masks=masks).volumes.iloc[0]
    best = max(read_mask(mask).volume_ml() for mask in masks)
    print(f"Phantom: {phantom.volume_ml:.1f} mL. The best single view sees {best / phantom.volume_ml:.1%} of it.")
    print(f"Fused: {row.volume_ml:.1f} mL ({row.volume_ml / phantom.volume_ml - 1:+.2%}), {row.status} {row.reason}")
