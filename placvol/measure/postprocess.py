"""Looney's clean-up of a mask: drop small parts, close with a ball, and fill holes.

It equals ITK's filters on the whole, padded grid, but works only on the box round the mask.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from placvol.image import Image, bounding_box
from placvol.measure.settings import PostprocessSettings


@dataclass(frozen=True, eq=False)
class Cleaned:
    mask: Image
    dropped_share: float  # of the raw mask, in the parts that were too small


def postprocess(mask: Image, settings: PostprocessSettings | None = None) -> Cleaned:
    """Each label is cleaned by itself, and grows only into the background."""
    result = np.zeros(mask.array.shape, np.uint8)
    box = bounding_box(mask.array)
    if box is None:
        return Cleaned(Image(result, mask.grid), 0.0)
    labels, dropped = mask.array[box], 0
    for label in range(1, labels.max() + 1):
        if (inside := labels == label).any():
            cleaned, count = _clean(inside, settings or PostprocessSettings())
            np.putmask(result[box], cleaned & (inside | (labels == 0)), label)
            dropped += count
    return Cleaned(Image(result, mask.grid), float(dropped / np.count_nonzero(labels)))


def _clean(inside: np.ndarray, settings: PostprocessSettings) -> tuple[np.ndarray, int]:
    """The cleaned mask, and how many voxels were in the parts that it drops."""
    parts, _ = ndimage.label(inside)
    sizes = np.bincount(parts[inside])
    kept = (sizes >= settings.smallest_part * sizes.max()) & (sizes > 0)
    body = inside if kept[1:].all() else kept[parts]
    tight = bounding_box(body)
    assert tight is not None

    pad = settings.closing_radius + 1
    closed = ~dilate(~dilate(np.pad(body[tight], pad), settings.closing_radius), settings.closing_radius)
    if settings.fill_holes:
        spaces, _ = ndimage.label(~closed)
        closed = spaces != spaces.flat[0]
    result = np.zeros_like(inside)
    result[tight] = closed[(slice(pad, -pad),) * closed.ndim]  # closing never leaves the box
    return result, int(sizes[~kept].sum())


def dilate(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate with ITK's ball, the offsets within `radius` + 1/2, as a union of runs along the last axis."""
    runs = [mask]
    for reach in range(1, radius + 1):
        run = runs[-1].copy()
        run[..., reach:] |= mask[..., :-reach]
        run[..., :-reach] |= mask[..., reach:]
        runs.append(run)
    result = np.zeros_like(mask)
    for offset in itertools.product(range(-radius, radius + 1), repeat=mask.ndim - 1):
        room = radius * (radius + 1) - sum(step * step for step in offset)
        if room >= 0:
            target = tuple(slice(max(step, 0), min(step, 0) or None) for step in offset)
            source = tuple(slice(max(-step, 0), min(-step, 0) or None) for step in offset)
            result[target] |= runs[math.isqrt(room)][source]
    return result
