"""The line along the middle of a band, from one end face or tip to the other.

A skeleton stops short of a round end, forks at a square one, and is lengthened by its staircase. So the
deepest path between the ends is cut back to where it is central, smoothed, and continued to the edge.
"""

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

from placvol.convert.interpolation import resize

_MOST_PIXELS = 6000  # a band with more is traced on a coarser grid


def centre_line(band: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Points (y, x) in mm from the array's first pixel. `band` is one piece with background all round it."""
    step = max(spacing_mm.min(), np.sqrt(band.sum() * spacing_mm.prod() / _MOST_PIXELS))
    shape = np.maximum(np.rint(band.shape * spacing_mm / step), 2).astype(int)
    cover = np.pad(resize(band, tuple(shape)), 1)
    line = _trace(cover) - 1
    return ((line + 0.5) * band.shape / shape - 0.5) * spacing_mm


def arc_lengths(line: np.ndarray) -> np.ndarray:
    """The distance along the line to each of its points."""
    return np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]


def _trace(cover: np.ndarray) -> np.ndarray:
    """The line on square pixels, given the share of each that the band covers."""
    inside = cover >= min(0.5, cover.max())
    depth = ndimage.distance_transform_edt(inside)
    path = _deepest_path(depth)
    depths, along = depth[*path.T], arc_lengths(path)
    # The path heads for a corner within two depths of a square end, and three of a slanted one.
    astray = np.clip(along[-1] / 6, 1.9 * depths, 2.8 * depths)  # a stubby band can spare less
    near_start, near_end = (np.flatnonzero(arc < astray) for arc in (along, along[-1] - along))
    middle = path[near_start[-1] : near_end[0] + 1]
    if len(middle) < 8:  # a blob has no middle stretch
        return path[[0, -1]].astype(float)
    # Each smoothing is just wide enough to remove the staircase of the step before it.
    line = _smoothed(_recentred(_smoothed(middle.astype(float), 2.5), cover, depth), 1.5)
    window = max(4 * float(np.median(depths)), 10)
    return _continued(_continued(line[::-1], cover, window)[::-1], cover, window)


def _deepest_path(depth: np.ndarray) -> np.ndarray:
    """Pixels between the two that are farthest apart within the band, keeping away from its edges."""
    even = MCP_Geometric(np.where(depth > 0, 1.0, -1))  # a negative cost is a wall
    ends = [np.unravel_index(depth.argmax(), depth.shape)]
    for _ in range(2):
        distance, _ = even.find_costs(ends[-1:])
        ends.append(np.unravel_index(np.nan_to_num(distance, posinf=-1).argmax(), depth.shape))
    central = MCP_Geometric(np.where(depth > 0, np.maximum(depth, 1) ** -6, -1))
    central.find_costs([ends[1]], [ends[2]])
    return np.array(central.traceback(ends[2]))


def _recentred(line: np.ndarray, cover: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The deepest path cuts a sharp bend. Move each point to half way between the bend's inside and its outside."""
    outward = np.gradient(line, axis=0)[:, ::-1] * [1, -1]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-9
    outward *= np.sign(np.sum((line - _smoothed(line, depth.max())) * outward, axis=1, keepdims=True))
    steps = np.linspace(0, 3 * depth.max(), 100)
    rays = ndimage.map_coordinates(cover, line.T[..., None] + outward.T[..., None] * steps, order=1)
    surplus = steps[(rays < 0.5).argmax(axis=1)] - ndimage.map_coordinates(depth, line.T, order=1)
    return line + outward * np.maximum(surplus, 0)[:, None] / 2


def _smoothed(line: np.ndarray, pixels: float) -> np.ndarray:
    pad = int(4 * pixels)
    padded = np.pad(line, [(pad, pad), (0, 0)], "reflect", reflect_type="odd")  # which holds the ends in place
    return ndimage.gaussian_filter1d(padded, pixels, axis=0)[pad:-pad]


def _continued(line: np.ndarray, cover: np.ndarray, window: float) -> np.ndarray:
    """The line, with the parabola through its last `window` pixels followed on to the band's edge."""
    along = arc_lengths(line)
    along -= along[-1]
    last = along >= -window
    bend, slope, _ = np.polyfit(along[last], line[last], 2)
    steps = np.arange(0.1, 2 * window, 0.1)[:, None]
    beyond = line[-1] + slope * steps + bend * steps**2
    outside = ndimage.map_coordinates(cover, beyond.T, order=1) < 0.5
    return np.r_[line, beyond[: outside.argmax()]]
