"""Distances between two masks, all four from one distance map of each."""

from dataclasses import dataclass
from math import nan

import numpy as np
import SimpleITK as sitk

from placvol.image import Image


@dataclass(frozen=True)
class Distances:
    """NaN where there is nothing to measure."""

    hausdorff_mm: float = nan
    mean_hausdorff_mm: float = nan
    hd95_mm: float = nan
    asd_mm: float = nan


def distances(first: Image, second: Image) -> Distances:
    """Of two 0/1 masks on one grid. The time goes with the grid's size, so crop it first."""
    if not (first.array.any() and second.array.any()):
        return Distances()
    voxels, surfaces = zip(_directed(first, second), _directed(second, first), strict=True)
    hausdorff_mm = float(max(each.max() for each in voxels))
    mean_hausdorff_mm = float(np.mean([each.mean() for each in voxels]))
    if not all(surface.size for surface in surfaces):  # a mask that fills its grid has no surface
        return Distances(hausdorff_mm, mean_hausdorff_mm)
    pooled = np.concatenate(surfaces)
    return Distances(hausdorff_mm, mean_hausdorff_mm, float(np.percentile(pooled, 95)), float(pooled.mean()))


def _directed(source: Image, target: Image) -> tuple[np.ndarray, np.ndarray]:
    """How far each voxel of `source` is from `target`, and each of its surface voxels from that contour."""
    signed = sitk.SignedMaurerDistanceMap(target.to_itk(), squaredDistance=True, useImageSpacing=True)
    squared = sitk.GetArrayViewFromImage(signed)
    inside = source.array != 0
    # Not by the map's sign, which is wrong for a target that fills its grid.
    of_voxels = np.where(target.array[inside], 0, squared[inside])
    return np.sqrt(of_voxels, dtype=float), np.sqrt(abs(squared[_surface(inside)]), dtype=float)


def _surface(inside: np.ndarray) -> np.ndarray:
    """The voxels that share a face with the background. As in ITK, the image's edge is no surface."""
    interior = inside.copy()
    for axis in range(inside.ndim):
        line, kept = np.moveaxis(inside, axis, 0), np.moveaxis(interior, axis, 0)
        kept[1:] &= line[:-1]
        kept[:-1] &= line[1:]
    return inside & ~interior
