"""The bundled model on two real labelled slices, each repeated into a slab, and on a real scan with no placenta.

Usage: python benchmarks/real_slices.py STILLS_DIR [PICTURES_DIR]
The slices are from MedICL-VU/PRISM-placenta (Apache-2.0), and the spine phantom is from PlusToolkit/PlusLibData.
Their pixel size is unknown, so three are tried. A slab is not a scan: this is a hint, and no measure of accuracy.
"""

import sys
from pathlib import Path

import numpy as np

from placvol.api import Grid, Image, load_model, load_preset, make_draft, read_scan, to_sonogram
from placvol.evaluate.overlap import dice
from placvol.read.labels import read_labels, read_picture
from placvol.read.scan import Scan
from placvol.report.overlay import draw_overlay

SLAB_MM, PLANES = 60, 11

stills, model, method = Path(sys.argv[1]), load_model(), load_preset().method
for position in "anterior", "posterior":
    picture, mask = read_picture(stills / f"prism_{position}.png"), read_labels(stills / f"prism_{position}_mask.png")
    grey, drawn = (np.repeat(each.array[:, None], PLANES, axis=1) for each in (picture, mask))
    for pixel_mm in 0.17, 0.21, 0.25:
        grid = Grid(grey.shape[::-1], (pixel_mm, SLAB_MM / (PLANES - 1), pixel_mm))
        sonogram = to_sonogram(Scan(grey, grid))
        draft = make_draft(sonogram, model, method)
        middle = np.s_[:, draft.mask.array.shape[1] // 2]
        score = dice(draft.mask.array[middle], Image(drawn, grid).resample(draft.mask.grid).array[middle])
        print(f"{position} at {pixel_mm} mm: Dice {score:.2f} on the middle plane;", ", ".join(draft.stamp.reasons))
        if sys.argv[2:]:
            draw_overlay(sonogram, draft.mask).save(Path(sys.argv[2], f"{position}-{pixel_mm}.png"))

draft = make_draft(to_sonogram(read_scan(stills / "spine_phantom.mha")), model, method)
print(f"Spine phantom: {draft.volume_ml:.1f} mL;", ", ".join(draft.stamp.reasons))
