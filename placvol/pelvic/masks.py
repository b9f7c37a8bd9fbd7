"""Pelvic-floor masks on disk. A model's draft is marked, so that it stays a draft until someone changes it."""

import hashlib
import itertools
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from placvol.errors import ScanError
from placvol.files import replacing
from placvol.pelvic.measure import MUSCLE
from placvol.read.labels import read_labels
from placvol.read.opening import errors_naming

_COLOURS = [0, 0, 0, 0, 158, 115, 213, 94, 0]  # a palette, since the values 1 and 2 would look black


def read_floor_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The labels of an image of that shape."""
    mask = read_labels(path)
    labels, in_plane = mask.array.squeeze(), mask.grid.axes[:2, :2] / mask.grid.spacing_mm[:2]
    with errors_naming(path):
        # Both axes are negated where a program only calls them RAS for LPS.
        if not any(np.allclose(in_plane, sign * np.eye(2), atol=1e-3) for sign in (1, -1)):
            cause = "its header flips or turns it, so it may not lie on its image"
            raise ScanError("bad_geometry", f"{cause}. Save it as PNG, the same way up as the image.")
        if labels.shape != shape:
            found, wanted = (" x ".join(map(str, each[::-1])) for each in (labels.shape, shape))
            raise ScanError("size_mismatch", f"it is {found} pixels, but its image is {wanted}. Save it at that size.")
        if labels.max() > MUSCLE:
            cause = f"it has the label {labels.max()}"
            raise ScanError("wrong_labels", f"{cause}. Use 1 for the hiatus and 2 for the puborectalis muscle.")
    return labels


def write_draft(labels: np.ndarray, path: Path) -> None:
    picture, text = PIL.Image.fromarray(labels), PngInfo()
    picture.putpalette(_COLOURS)
    text.add_text("Comment", _mark(labels))
    with replacing(path) as temporary:
        picture.save(temporary, pnginfo=text)


def is_draft(path: Path) -> bool:
    """Whether it is as `write_draft` left it."""
    try:
        with PIL.Image.open(path, formats=["PNG"]) as picture:
            return "Comment" in picture.info and picture.info["Comment"] == _mark(np.array(picture))
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        return False


def is_segmented(path: Path) -> bool:
    """Whether it lies in a folder that `placvol segment` wrote. Those masks carry no mark of their own."""
    return any((folder / "segments.csv").is_file() for folder in path.resolve().parents)


def make_way(path: Path, refuge: Path) -> bool:
    """Delete an earlier draft. If it was edited, move it to `refuge` or a free name beside that, and say so."""
    if not path.exists() or is_draft(path):
        path.unlink(missing_ok=True)
        return False
    refuge.parent.mkdir(parents=True, exist_ok=True)
    numbered = (refuge.with_stem(f"{refuge.stem}~{number}") for number in itertools.count(2))
    path.replace(next(name for name in itertools.chain([refuge], numbered) if not name.exists()))
    return True


def _mark(labels: np.ndarray) -> str:
    return f"placvol draft 1 {hashlib.sha256(labels.tobytes()).hexdigest()[:16]}"
