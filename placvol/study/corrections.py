"""Checking a mask that a person drew or corrected, before it replaces a draft."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from placvol.annotate.mirror import mirrored, read_drawn_mask
from placvol.convert.sonogram import Sonogram
from placvol.errors import ScanError
from placvol.measure.status import Stamp, read_stamp
from placvol.read.itk import read_mask, write_image
from placvol.study.outlines import outline_key

_LEAST_INSIDE = 0.9  # of its volume; resampling a coarse mask gains or loses a little


@dataclass(frozen=True)
class Correction:
    key: str
    volume_ml: float
    file: Path
    is_elsewhere: bool = False  # it shares no voxel with a draft that has some


def take_correction(
    path: Path, draft_path: Path, image_key: str, scratch: Path, sonogram: Sonogram | None, slicerheart: bool
) -> Correction:
    """Copy it into `scratch` as 0/1, on its own grid and with no postprocessing. Raises `ScanError` if it is unfit."""
    draft = read_mask(draft_path)
    if sonogram:
        mask = read_drawn_mask(path, sonogram, slicerheart, draft)
    else:
        mask = mirrored(read_mask(path)) if slicerheart else read_mask(path)
    if not mask.array.any():
        raise ScanError("not_a_mask", f"{path}: it is empty. Save the outline in it, or reject the scan.")
    placed = mask.resample(draft.grid)
    if placed.volume_ml() < _LEAST_INSIDE * mask.volume_ml():
        raise ScanError("bad_geometry", f"{path}: it reaches outside its scan. Draw on the image from placvol convert.")
    if mask.grid.matches(draft.grid):
        mask = placed
    key = outline_key(image_key, mask)
    stamp = replace(read_stamp(draft_path) or Stamp(), voxels=int(np.count_nonzero(mask.array)))
    write_image(mask, scratch / f"{key}.nii.gz", stamp.note())
    is_elsewhere = bool(draft.array.any() and not (draft.array & placed.array).any())
    return Correction(key, round(mask.volume_ml(), 3), scratch / f"{key}.nii.gz", is_elsewhere)
