"""Scan conversion of a toroidal fan.

The mapping separates. With q the distance from the sweep axis, each frame maps (theta, radius) to
(q, x), and then each x maps (q, phi) to (z, y). Either pass is one sparse matrix for the whole volume.
"""

import numpy as np

from placvol.convert.interpolation import bilinear_matrix
from placvol.image import Grid
from placvol.read.scan import Fan

_SLAB = 4  # planes at a time, so that the floats stay in the processor's cache


def covering_grid(fan: Fan, spacing_mm: float) -> Grid:
    low, high = fan.bounds_mm()
    size = np.ceil((high - low) / spacing_mm).astype(int) + 1
    return Grid(tuple(size.tolist()), (spacing_mm,) * 3, tuple(low.tolist()))


def _sweep_coordinates(fan: Fan, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """q and phi of every [z, y] line of the grid."""
    _, y, z = grid.coordinates_mm()
    below_axis = z[:, None] - fan.axis_mm
    return np.hypot(y, below_axis), np.arctan2(y, below_axis)


def _index(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    return np.interp(values, table, np.arange(len(table)))


def field_of_view(fan: Fan, grid: Grid) -> np.ndarray:
    """True at the voxel centres that lie between the outermost samples."""
    x = grid.coordinates_mm()[0]
    q, phi = _sweep_coordinates(fan, grid)
    depth = q + fan.axis_mm
    near, far = (np.sqrt(np.maximum(radius**2 - depth**2, 0)) for radius in fan.radius_mm[[0, -1]])
    left, right = (depth * np.tan(theta) for theta in np.clip(fan.theta_rad[[0, -1]], -1.57, 1.57))
    swept = (fan.phi_rad[0] <= phi) & (phi <= fan.phi_rad[-1]) & (depth > 0) & (far > 0)

    # Along x, a line is inside for one run of voxels, less the gap where it crosses the probe.
    start = np.searchsorted(x, np.maximum(left, -far))
    stop = np.searchsorted(x, np.minimum(right, far), side="right") * swept
    onwards = np.arange(len(x) + 1)[:, None] <= np.arange(len(x))
    inside = onwards[start]
    inside &= (~onwards)[stop]
    crossing = near > 0
    inside[crossing] &= np.abs(x) >= near[crossing][:, None]
    return inside


def scan_convert(voxels: np.ndarray, fan: Fan, grid: Grid) -> np.ndarray:
    """Interpolate [frame, beam, sample] bytes linearly to the grid. Past the fan, its edge is held."""
    frames, beams, samples = fan.shape
    x = grid.coordinates_mm()[0]
    q, phi = _sweep_coordinates(fan, grid)
    step = grid.spacing_mm[0]
    q_table = np.arange(q.min(), min(q.max(), fan.radius_mm[-1] - fan.axis_mm) + 2 * step, step)

    depth = q_table[:, None] + fan.axis_mm
    beam, sample = _index(np.arctan2(x, depth), fan.theta_rad), _index(np.hypot(x, depth), fan.radius_mm)
    within_frames = bilinear_matrix(beam, sample, (beams, samples))
    planes = np.empty((frames, len(q_table), len(x)), np.float32)
    for frame, plane in zip(voxels, planes, strict=True):
        plane.ravel()[:] = within_frames @ frame.astype(np.float32).ravel()
    planes += 0.5  # the cast to bytes below then rounds

    across_frames = bilinear_matrix(_index(phi, fan.phi_rad), _index(q, q_table), planes.shape[:2])
    result = np.empty(grid.shape, np.uint8)
    lines, sources, count = result.reshape(-1, len(x)), planes.reshape(-1, len(x)), _SLAB * grid.size[1]
    for start in range(0, len(lines), count):
        lines[start : start + count] = across_frames[start : start + count] @ sources
    return result
