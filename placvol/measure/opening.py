"""Open a scan with what placvol recorded in it, if it is a converted one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from placvol.convert.sonogram import SIMULATOR, SPACING_MM, Sonogram, to_sonogram
from placvol.errors import ScanError
from placvol.measure.status import read_stamp
from placvol.read.formats import read_scan
from placvol.read.labels import read_picture
from placvol.read.opening import errors_naming


def open_sonogram(path: Path, dimensions: int = 3, spacing_mm: float = SPACING_MM) -> Sonogram:
    """A 3D scan converted to `spacing_mm`, or a 2D image as it is."""
    if dimensions == 2:
        picture = read_picture(path)
        return Sonogram(picture, np.ones(picture.array.shape, bool))
    scan, stamp = read_scan(path), read_stamp(path)
    with errors_naming(path.name):
        if stamp and stamp.voxels is not None:
            raise ScanError("not_a_scan", "it is a mask. Give the scan that it was made from.")
        sonogram = to_sonogram(scan, spacing_mm)
    if stamp is None:
        return sonogram
    reasons = stamp.adding(*sonogram.reasons).reasons
    return replace(sonogram, reasons=reasons, scanner=SIMULATOR if stamp.simulated else "")
