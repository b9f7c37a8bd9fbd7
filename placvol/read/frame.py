"""A 2D image from a picture or a DICOM file, as grey levels, with whatever the file says of its pixel size."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import PIL.Image

from placvol.errors import ScanError
from placvol.read.labels import DEEP_MODES, decode_picture, is_picture, read_picture
from placvol.read.opening import Kind, errors_naming, identify
from placvol.read.scan import SIMULATOR
from placvol.read.tint import is_ramp, untinted

Spacing = tuple[float, float]  # x and y, in mm


@dataclass(frozen=True)
class Scale:
    """A pixel size that a file states, for a region or for the whole image."""

    spacing_mm: Spacing
    left: float = 0
    top: float = 0
    right: float = math.inf
    bottom: float = math.inf


@dataclass(frozen=True, eq=False)
class Frame:
    grey: np.ndarray
    grey_from: str  # as from `untinted`, or "stretched" for a picture of over 8 bits
    scales: tuple[Scale, ...] = ()  # regions first
    aspect: float | None = None  # a pixel's height over its width, where that is all the file gives
    simulated: bool = False


def is_frame(path: Path) -> bool:
    """Whether it is a picture or DICOM, or is named like one. A damaged file is then still accounted for."""
    if path.name.upper() == "DICOMDIR":
        return False
    try:
        return is_picture(path) or path.suffix.lower() in (".dcm", ".dicom") or identify(path) is Kind.DICOM
    except (OSError, ScanError):
        return True


def read_frame(path: Path) -> Frame:
    with errors_naming(path):
        if identify(path) is Kind.DICOM:
            from placvol.read.dicom_frame import read_dicom  # pydicom is slow to import

            return read_dicom(path)
        picture = decode_picture(path)
    if picture.mode in DEEP_MODES:
        return Frame(read_picture(path).array, "stretched")
    return replace(_shown(picture), simulated=picture.info.get("Software") == SIMULATOR)


def from_palette(indices: np.ndarray, palette: np.ndarray) -> Frame:
    if is_ramp(palette) and np.ptp(palette, axis=1).any():
        return Frame(indices.astype(np.uint8), "colour_map")
    return Frame(*untinted(palette.take(indices, axis=0, mode="clip")))


def _shown(picture: PIL.Image.Image) -> Frame:
    if picture.mode == "L":
        return Frame(np.array(picture), "grey")
    if picture.mode == "P":
        return from_palette(np.array(picture), np.array(picture.getpalette(), np.uint8).reshape(-1, 3))
    return Frame(*untinted(np.array(picture.convert("RGB"))))
