"""Bringing a drawing onto a scan's grid, and both onto a coarser one."""

import numpy as np

from placvol.convert.interpolation import block_mean
from placvol.convert.sonogram import Sonogram
from placvol.image import Box, Grid, Image

COARSE = 3  # voxels to a block, which averages the speckle away


def place_thin(drawn: Image, grid: Grid) -> np.ndarray:
    """The labels on another grid. Each marked voxel also marks its nearest, since resampling can miss a line."""
    drawn = drawn.trimmed()
    placed = drawn.resample(grid).array.copy()
    to_index = np.linalg.inv(grid.axes)
    steps, start = to_index @ drawn.grid.axes, to_index @ np.subtract(drawn.grid.origin_mm, grid.origin_mm)
    for z, plane in enumerate(drawn.array):
        y, x = np.nonzero(plane)
        nearest = np.rint(np.column_stack([x, y]) @ steps[:, :2].T + z * steps[:, 2] + start)
        within = ((nearest >= 0) & (nearest < grid.size)).all(axis=1)
        placed[*nearest[within].T[::-1].astype(int)] = plane[y, x][within]
    return placed


def coarse_grey(sonogram: Sonogram, box: Box = ()) -> tuple[np.ndarray, np.ndarray]:
    """The mean grey of each block of the box, and whether the block is mostly in the field of view."""
    seen = block_mean(sonogram.fov[box], COARSE)
    return block_mean(sonogram.image.array[box], COARSE) / np.maximum(seen, 1e-3), seen > 0.5


def coarse_grid(grid: Grid) -> Grid:
    """The centres of the blocks."""
    origin = grid.origin_mm + grid.axes.sum(axis=1) * (COARSE - 1) / 2
    size = tuple(-(-count // COARSE) for count in grid.size)
    return Grid(size, tuple(COARSE * step for step in grid.spacing_mm), tuple(origin.tolist()), grid.direction)
