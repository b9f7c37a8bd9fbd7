"""What each file is, or why it cannot be used."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from placvol.errors import ScanError
from placvol.files import as_paths
from placvol.image import Grid
from placvol.measure.opening import open_sonogram
from placvol.read.discover import Source, find_scans
from placvol.read.formats import read_scan
from placvol.read.scan import Fan, Scan

FORMAT_NAMES = {
    "kretz": "Kretz (GE Voluson)",
    "dicom": "Kretz (GE Voluson) inside DICOM",
    "nifti": "NIfTI",
    "nrrd": "NRRD",
    "metaimage": "MetaImage",
}


@dataclass(frozen=True)
class Inspection:
    source: Source
    facts: Mapping[str, str] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    error: ScanError | None = None


def inspect_scans(sources: Iterable[Source]) -> Iterator[Inspection]:
    """Read the sources of `find_scans` in turn, as a run would."""
    for source in sources:
        try:
            scan = read_scan(source.path)
            # An image file may be a mask, or carry the reasons of the scan that it was converted from.
            reasons = (open_sonogram(source.path) if isinstance(scan.geometry, Grid) else scan).reasons
        except ScanError as error:
            yield Inspection(source, error=error)
        else:
            metadata = {name.replace("_", " "): text for name, text in scan.metadata.items()}
            facts = {"format": FORMAT_NAMES[scan.format], **_acquisition(scan), **metadata}
            yield Inspection(source, facts, reasons, scan.notes)


def inspect(scans: str | Path | Sequence[str | Path]) -> list[Inspection]:
    """Each scan in these files, folders or manifests."""
    return list(inspect_scans(find_scans(as_paths(scans)).sources))


def _acquisition(scan: Scan) -> dict[str, str]:
    geometry = scan.geometry
    if isinstance(geometry, Fan):
        frames, beams, samples = geometry.shape
        radius = geometry.radius_mm
        low, high = geometry.bounds_mm()
        return {
            "geometry": f"beam space, {samples} samples x {beams} beams x {frames} frames",
            "radius": f"{radius[0]:.1f} to {radius[-1]:.1f} mm, in steps of {radius[1] - radius[0]:.4g} mm",
            "beam angles": _degrees(geometry.theta_rad),
            "sweep angles": f"{_degrees(geometry.phi_rad)}, about an axis at {geometry.axis_mm:.4g} mm",
            "extent": f"{_by(high - low, '.0f')} mm",
        }
    return {
        "geometry": f"Cartesian, {_by(geometry.size, 'd')} voxels",
        "voxel size": f"{_by(geometry.spacing_mm, '.4g')} mm",
        "extent": f"{_by(np.multiply(geometry.size, geometry.spacing_mm), '.0f')} mm",
    }


def _degrees(angles_rad: np.ndarray) -> str:
    first, last = np.degrees(angles_rad[[0, -1]])
    return f"{first:.1f} to {last:.1f} degrees"


def _by(values: Iterable[float], style: str) -> str:
    return " x ".join(format(value, style) for value in values)
