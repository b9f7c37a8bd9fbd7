"""An image's pixel size: from its row of a manifest, else from its file, else from the command. Never assumed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from placvol.errors import ScanError
from placvol.read.frame import Frame, Spacing
from placvol.read.limits import MAX_SPACING_MM, MIN_SPACING_MM

OUT_OF_RANGE = f"is outside {MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm. Check its units."


@dataclass(frozen=True)
class PixelSize:
    spacing_mm: Spacing
    source: str  # manifest, dicom or option
    conflict: bool


def is_in_range(spacing_mm: Sequence[float]) -> bool:
    return all(MIN_SPACING_MM <= step <= MAX_SPACING_MM for step in spacing_mm)


def pixel_size(frame: Frame, labels: np.ndarray, listed: Spacing | None, fallback: Spacing | None) -> PixelSize:
    """Of a file's regions, only those that hold the mask's centre apply: a split screen has one for each view."""
    y, x = np.argwhere(labels).mean(axis=0)
    own = [each.spacing_mm for each in frame.scales if each.left <= x <= each.right and each.top <= y <= each.bottom]
    stated = [listed, *own] if listed else own
    spacing_mm = stated[0] if stated else fallback
    if spacing_mm is None:
        raise ScanError("no_spacing", "its pixel size is unknown. Give --pixel-mm, or spacing_mm in a manifest.")
    if not is_in_range(spacing_mm):
        raise ScanError("bad_geometry", f"its pixel size {OUT_OF_RANGE} Give the true one in a manifest.")
    agree = all(np.allclose(other, spacing_mm, rtol=0.01) for other in stated)
    in_shape = own or not frame.aspect or np.isclose(spacing_mm[1] / spacing_mm[0], frame.aspect, rtol=0.01)
    return PixelSize(spacing_mm, "manifest" if listed else "dicom" if own else "option", not (agree and in_shape))
