"""Rigid transforms as 4 x 4 matrices. As in ITK, each takes a point of the result to the image that is sampled."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from placvol.errors import ScanError
from placvol.image import Grid, Image
from placvol.read.opening import errors_naming

MAX_FILE_BYTES = 100_000
_MOST_STRETCH = 0.002  # matrices are often saved rounded


def rigid(rotation: ArrayLike, shift_mm: ArrayLike) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, shift_mm
    return matrix


def moved(matrix: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """The last axis of the points is (x, y, z)."""
    return points_mm @ matrix[:3, :3].T + matrix[:3, 3]


def index_to_mm(grid: Grid) -> np.ndarray:
    """Takes an (x, y, z) index to its place."""
    return rigid(grid.axes, grid.origin_mm)


def to_itk(matrix: np.ndarray) -> sitk.AffineTransform:
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def resampled(
    image: Image, to_image: np.ndarray, grid: Grid, outside: float = 0, pixel: int = sitk.sitkUnknown
) -> np.ndarray:
    """The image on `grid`, interpolated linearly."""
    geometry = grid.origin_mm, grid.spacing_mm, grid.direction
    result = sitk.Resample(image.to_itk(), grid.size, to_itk(to_image), sitk.sitkLinear, *geometry, outside, pixel)
    return sitk.GetArrayFromImage(result)


def read_transform(path: Path) -> np.ndarray:
    """An ITK transform file of any class, so long as it keeps lengths and handedness."""
    with errors_naming(path.name):
        if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
            raise _unusable(f"it is not a transform file of at most {MAX_FILE_BYTES // 1000} kB")
        try:
            transform = sitk.ReadTransform(str(path))
        except RuntimeError:
            raise _unusable("ITK cannot read it as a transform") from None
        if transform.GetDimension() != 3 or not transform.IsLinear():
            raise _unusable("it is not a linear transform in 3D")
        origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(4)[:, 1:].tolist())
        matrix = rigid(np.transpose(ends - origin), origin)
        if not np.isfinite(matrix).all():
            raise _unusable("some of its parameters are not numbers")
        if np.abs(np.linalg.svd(matrix[:3, :3])[1] - 1).max() > _MOST_STRETCH or np.linalg.det(matrix) < 0:
            raise _unusable("it stretches, shears or mirrors the view, which would change the placenta")
        return matrix


def _unusable(cause: str) -> ScanError:
    return ScanError("bad_transform", f"{cause}. Save a rigid transform as .tfm, .txt, .mat or .h5.")
