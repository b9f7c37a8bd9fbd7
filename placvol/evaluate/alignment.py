"""Putting two masks on one grid, no larger than they need."""

import math
from itertools import product

import numpy as np

from placvol.errors import ScanError
from placvol.image import Grid, Image, bounding_box

MAX_COMMON_VOXELS = 250_000_000


def on_common_grid(predicted: Image, reference: Image) -> tuple[Image, Image]:
    """Both masks, whole, in the box round them. Different grids give way to the finer, extended as needed."""
    if predicted.grid.matches(reference.grid):
        box = bounding_box(predicted.array | reference.array, margin=1)
        return (predicted.crop(box), reference.crop(box)) if box else (predicted, reference)
    # The allowance keeps the rounding of a header from deciding between equal voxels.
    finer = predicted if predicted.grid.voxel_ml < 0.999 * reference.grid.voxel_ml else reference
    predicted, reference = predicted.trimmed(), reference.trimmed()
    corners = [_corners_mm(mask.grid) for mask in (predicted, reference) if mask.array.any()]
    grid = _enclosing(finer.grid, np.concatenate(corners)) if corners else reference.grid
    if math.prod(grid.size) > MAX_COMMON_VOXELS:
        raise ScanError("far_apart", "The masks lie too far apart to compare. Check the origins of their grids.")
    return predicted.resample(grid), reference.resample(grid)


def _corners_mm(grid: Grid) -> np.ndarray:
    indices = np.array(list(product(*((-0.5, length - 0.5) for length in grid.size))))
    return grid.origin_mm + indices @ grid.axes.T


def _enclosing(lattice: Grid, points_mm: np.ndarray) -> Grid:
    """The part of the lattice that holds the points, with an empty voxel beyond them on every side."""
    indices = np.linalg.solve(lattice.axes, (points_mm - lattice.origin_mm).T)
    return lattice.crop(tuple(slice(math.floor(i.min()) - 1, math.ceil(i.max()) + 2) for i in indices[::-1]))
