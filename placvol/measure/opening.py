"""Open a scan with what placvol recorded in it, if it is a converted one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from placvol.convert.sonogram import SPACING_MM, Sonogram, flat_sonogram, to_sonogram
from placvol.errors import ScanError
from placvol.image import Grid
from placvol.measure.status import read_stamp
from placvol.read.formats import read_scan
from placvol.read.frame import read_frame
from placvol.read.opening import errors_naming
from placvol.read.scan import SIMULATOR


def open_sonogram(path: Path, dimensions: int = 3, spacing_mm: float = SPACING_MM) -> Sonogram:
    """A 3D scan converted to `spacing_mm`, or a 2D picture or DICOM image in grey."""
    if dimensions == 2:
        return flat_sonogram(read_frame(path))
    stamp = read_stamp(path)
    if stamp and stamp.voxels is not None:
        raise ScanError("not_a_scan", f"{path.name}: it is a mask. Give the scan that it was made from.")
    scan = read_scan(path)
    with errors_naming(path.name):
        if isinstance(scan.geometry, Grid) and scan.voxels.dtype.kind in "ui" and np.ptp(scan.voxels) == 1:
            raise ScanError("not_a_scan", "it is a mask of zeros and ones. Give the grey scan.")
        sonogram = to_sonogram(scan, spacing_mm)
    if stamp is None:
        return sonogram
    reasons = stamp.adding(*sonogram.reasons).reasons
    return replace(sonogram, reasons=reasons, scanner=SIMULATOR if stamp.simulated else "")
