"""Label maps, in 2D or 3D."""

from pathlib import Path

from placvol.image import Image
from placvol.read.itk import read_mask


def read_labels(path: Path) -> Image:
    return read_mask(path)


def read_picture(path: Path) -> Image:
    raise NotImplementedError
