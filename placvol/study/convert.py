"""`placvol convert`: scans to isotropic images."""

from functools import partial
from pathlib import Path

import numpy as np

from placvol.convert.sonogram import SPACING_MM
from placvol.errors import PlacvolError
from placvol.image import Image
from placvol.measure.opening import open_sonogram
from placvol.measure.status import Stamp
from placvol.read.discover import find_scans
from placvol.read.itk import write_image
from placvol.study.outcome import Outcome, is_collection, on_each, on_file
from placvol.workers import Progress, silent


def convert(
    scan: str | Path,
    output: str | Path,
    *,
    spacing_mm: float = SPACING_MM,
    fov: str | Path | None = None,
    normalise: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Convert a file to a file, or a folder or manifest to a folder. `fov` is where to write the field of view."""
    if not 0.1 <= spacing_mm <= 5:
        raise PlacvolError(f"A spacing of {spacing_mm:g} mm is not usable. Give one from 0.1 to 5.")
    scan, targets = Path(scan), (Path(output), Path(fov) if fov else None)
    stage = partial(_convert, spacing_mm, normalise)
    if not is_collection(scan):
        return on_file(stage, scan, *targets)
    found = find_scans([scan], exclude=list(filter(None, targets)))
    return on_each(stage, {each.id: each.path for each in found.sources}, targets, ".nii.gz", jobs, progress)


def _convert(spacing_mm: float, normalise: bool, scan: Path, output: Path, fov: Path | None) -> Outcome:
    sonogram = open_sonogram(scan, spacing_mm=spacing_mm)
    image = sonogram.normalised() if normalise else sonogram.image
    write_image(image, output, Stamp(sonogram.reasons, sonogram.simulated).note())
    if fov:
        write_image(Image(sonogram.fov.view(np.uint8), image.grid), fov)
    return Outcome(reason=";".join(sonogram.reasons), message=" ".join(sonogram.notes))
