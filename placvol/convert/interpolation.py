"""Linear interpolation as matrix products, which run far quicker than a loop over voxels."""

import numpy as np
from scipy import sparse


def _neighbours(index: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The sample below each fractional index, and the weight of the one above. Ends are held."""
    index = np.clip(index, 0, length - 1).ravel()
    below = np.minimum(index.astype(np.int32), length - 2)
    return below, (index - below).astype(np.float32)


def bilinear_matrix(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """The matrix that takes a flattened plane of `shape` to its values at fractional (row, column)."""
    row, column = np.broadcast_arrays(row, column)
    top, down = _neighbours(row, shape[0])
    left, across = _neighbours(column, shape[1])
    corners = (top * shape[1] + left)[:, None] + np.array([0, 1, shape[1], shape[1] + 1], np.int32)
    up, back = 1 - down, 1 - across
    weights = np.stack([up * back, up * across, down * back, down * across], axis=1)
    starts = np.arange(0, weights.size + 1, 4, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), corners.ravel(), starts), (row.size, shape[0] * shape[1]))


def interpolate(array: np.ndarray, indices: list[np.ndarray]) -> np.ndarray:
    """Sample `array` on the grid of fractional `indices`, one line of them for each axis."""
    result = array
    # The last axis is the dearest to gather along, so it goes while the array is at its smallest.
    growing = sum(map(len, indices)) > sum(array.shape)
    for axis in range(array.ndim)[:: -1 if growing else 1]:
        below, weight = _neighbours(indices[axis], result.shape[axis])
        low = result.take(below, axis).astype(np.float32, copy=False)
        result = result.take(below + 1, axis).astype(np.float32, copy=False)
        result -= low
        result *= weight.reshape(-1, *[1] * (array.ndim - 1 - axis))
        result += low
    return result


def resize(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Stretch the array's whole extent over `shape`."""
    lines = [(np.arange(new) + 0.5) * old / new - 0.5 for old, new in zip(array.shape, shape, strict=True)]
    return interpolate(array, lines)


def block_mean(array: np.ndarray, factor: int) -> np.ndarray:
    """Average blocks of `factor` voxels a side, counting zeros past the far edges."""
    total = np.uint16 if array.dtype.itemsize == 1 and factor**array.ndim <= 257 else np.float32
    for axis in range(array.ndim):
        lines = np.moveaxis(array, axis, 0)
        sums: np.ndarray = lines[::factor].astype(total)
        for offset in range(1, factor):
            part = lines[offset::factor]
            sums[: len(part)] += part
        array = np.moveaxis(sums, 0, axis)
    return np.multiply(array, 1 / factor**array.ndim, dtype=np.float32, order="C")
