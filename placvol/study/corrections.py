"""Checking a mask that a person drew or corrected, before it replaces a draft."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from placvol.annotate.mirror import check_filled, in_scan_space, mirrored
from placvol.errors import ScanError
from placvol.image import Image
from placvol.measure.status import Stamp, read_stamp
from placvol.read.itk import read_mask, write_image
from placvol.read.opening import errors_naming
from placvol.study.folder import RunFolder
from placvol.study.journal import Record
from placvol.study.outlines import outline_key, reopen

_LEAST_INSIDE = 0.9  # of its volume; resampling a coarse mask gains or loses a little


@dataclass(frozen=True)
class Correction:
    key: str
    volume_ml: float
    file: Path
    is_elsewhere: bool = False  # it shares no voxel with a draft that has some


def take_correction(
    path: Path, folder: RunFolder, record: Record, scan: Path, scratch: Path, slicerheart: bool
) -> Correction:
    """Copy it into `scratch` as 0/1, on its own grid and with no postprocessing. Raises `ScanError` if it is unfit."""
    draft, mask = read_mask(folder.draft(record.id)), read_mask(path)
    with errors_naming(path):
        if not mask.array.any():
            raise ScanError("not_a_mask", "it is empty. Save the outline in it, or reject the scan.")
        check_filled(mask)
        if path == folder.mask(record.id):
            _check_edit(mask, draft, record, scan)
        elif sonogram := reopen(scan, record):
            mask = in_scan_space(mask, sonogram, slicerheart, draft)
        elif slicerheart:
            mask = mirrored(mask)
        placed = mask.resample(draft.grid)
        if placed.volume_ml() < _LEAST_INSIDE * mask.volume_ml():
            raise ScanError("bad_geometry", "it reaches outside its scan. Draw on the image from placvol convert.")
    if mask.grid.matches(draft.grid):
        mask = placed
    key = outline_key(record.image_key, mask)
    stamp = replace(read_stamp(folder.draft(record.id)) or Stamp(), voxels=int(np.count_nonzero(mask.array)))
    write_image(mask, scratch / f"{key}.nii.gz", stamp.note())
    is_elsewhere = bool(draft.array.any() and not (draft.array & placed.array).any())
    return Correction(key, round(mask.volume_ml(), 3), scratch / f"{key}.nii.gz", is_elsewhere)


def _check_edit(mask: Image, draft: Image, record: Record, scan: Path) -> None:
    """A file in masks/ is read as it stands. On another grid than ours, it may be from anywhere."""
    if not mask.grid.matches(draft.grid) and (sonogram := reopen(scan, record)):
        try:
            in_scan_space(mask, sonogram, False, draft)
        except ScanError as error:
            remedy = " --slicerheart is only for a file outside masks/, named under corrected_mask."
            raise ScanError(error.code, error.message + remedy * (error.code == "mirrored")) from None
