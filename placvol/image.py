"""An array that travels with its geometry.

Arrays are indexed [z, y, x]. Points, spacings and sizes are (x, y, z) in ITK's physical space, in mm.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import SimpleITK as sitk

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Grid:
    size: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def axes(self) -> np.ndarray:
        """The step in mm along each index axis, as columns."""
        return np.reshape(self.direction, (len(self.size), -1)) * self.spacing_mm

    @property
    def voxel_ml(self) -> float:
        return math.prod(self.spacing_mm) / 1000

    def coordinates_mm(self) -> list[np.ndarray]:
        """The x, y and z of the voxel centres, for a grid with identity direction."""
        lines = zip(self.origin_mm, self.spacing_mm, self.size, strict=True)
        return [origin + spacing * np.arange(count) for origin, spacing, count in lines]

    def crop(self, box: Box) -> Self:
        start = [side.start for side in box[::-1]]
        size = tuple(int(side.stop - side.start) for side in box[::-1])
        return replace(self, size=size, origin_mm=tuple((self.origin_mm + self.axes @ start).tolist()))

    def matches(self, other: "Grid") -> bool:
        """Whether the voxels coincide, to the precision of a NIfTI header."""
        return (
            self.size == other.size
            and np.allclose(self.origin_mm, other.origin_mm, rtol=0, atol=1e-3)
            and np.allclose(self.axes, other.axes, rtol=0, atol=1e-5)
        )


@dataclass(frozen=True, eq=False)
class Image:
    """Grey values, or a mask (uint8, 0 outside)."""

    array: np.ndarray
    grid: Grid

    @classmethod
    def from_itk(cls, image: sitk.Image) -> Self:
        grid = Grid(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())
        return cls(sitk.GetArrayFromImage(image), grid)

    def to_itk(self) -> sitk.Image:
        image = sitk.GetImageFromArray(self.array, isVector=False)
        image.SetSpacing(self.grid.spacing_mm)
        image.SetOrigin(self.grid.origin_mm)
        image.SetDirection(self.grid.direction)
        return image

    def volume_ml(self) -> float:
        """The volume of a mask."""
        return int(np.count_nonzero(self.array)) * self.grid.voxel_ml

    def crop(self, box: Box) -> "Image":
        return Image(self.array[box], self.grid.crop(box))

    def trimmed(self) -> "Image":
        """Cropped to its non-zero voxels, or to one voxel if it has none."""
        return self.crop(bounding_box(self.array) or (slice(0, 1),) * self.array.ndim)

    def resample(self, grid: Grid, interpolator: int = sitk.sitkNearestNeighbor) -> "Image":
        """The same physical content on another grid, and 0 where this image does not reach."""
        if self.grid.matches(grid):
            return Image(self.array, grid)
        geometry = grid.origin_mm, grid.spacing_mm, grid.direction
        identity = sitk.Transform(len(grid.size), sitk.sitkIdentity)
        return Image.from_itk(sitk.Resample(self.to_itk(), grid.size, identity, interpolator, *geometry))


def bounding_box(array: np.ndarray, margin: int = 0) -> Box | None:
    """The box round the non-zero voxels, widened as far as the array allows. None if there are none."""
    box: list[slice] = []
    for axis, length in enumerate(array.shape):
        others = tuple(other for other in range(array.ndim) if other != axis)
        filled = np.flatnonzero(array[tuple(box)].any(axis=others))
        if not filled.size:
            return None
        box.append(slice(max(int(filled[0]) - margin, 0), min(int(filled[-1]) + 1 + margin, length)))
    return tuple(box)
