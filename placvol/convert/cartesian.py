"""What a Cartesian file does not say: which way the beams point, and where the fan ends."""

from dataclasses import dataclass

import numpy as np
import scipy  # its slow ndimage then loads only for a Cartesian file

from placvol.convert.interpolation import block_mean
from placvol.image import bounding_box


@dataclass(frozen=True)
class Turn:
    """One of the 48 ways to reorder and reverse an array's axes."""

    order: tuple[int, ...] = (0, 1, 2)
    reversed_axes: tuple[int, ...] = ()

    def apply(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array, self.reversed_axes).transpose(self.order)

    def undo(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(np.argsort(self.order)), self.reversed_axes)


def background_value(array: np.ndarray) -> float:
    """The value that pads the fan out to a box: that of most corners, or failing that the lowest."""
    corners = array[np.ix_(*[[0, -1]] * array.ndim)]
    values, counts = np.unique(corners, return_counts=True)
    return values[counts.argmax()] if counts.max() >= corners.size / 2 else array.min()


def beam_direction(signal: np.ndarray) -> Turn:
    """The turn that makes depth the first axis, from the outline of the voxels that hold an echo.

    A fan is flat or hollow at the probe and a dome at the far end, and it mirrors itself from side to
    side. Where the outline shows neither, the header's z is taken as depth.
    """
    box = bounding_box(signal)
    if box is None:
        return Turn()
    cropped = signal[box]
    outlines = [cropped.any(axis=axis) for axis in range(3)]
    lopsided = np.zeros(3)
    for along, outline in enumerate(outlines):
        outline = scipy.ndimage.binary_fill_holes(outline)
        for place, axis in enumerate(other for other in range(3) if other != along):
            lopsided[axis] += (outline != np.flip(outline, place)).sum() / outline.sum() / 2
    depth = int(lopsided.argmax())
    if lopsided[depth] < max(0.05, 1.5 * np.median(lopsided)):
        return Turn()
    order = (depth, *(axis for axis in range(3) if axis != depth))
    coarse = block_mean(cropped.transpose(order), 2) > 0
    upside_down = _hollowness(coarse[::-1]) > _hollowness(coarse)
    return Turn(order, (depth,) if upside_down else ())


def _hollowness(fan: np.ndarray) -> float:
    """How far the top face departs from a sphere's cap, in voxels: little at the far end of a fan."""
    columns = fan.any(axis=0)
    y, x = np.nonzero(columns)
    top = fan.argmax(axis=0)[columns]
    y, x = y - y.mean(), x - x.mean()
    # Beams fan out, so the probe's end rises to its middle like a cone, and the far end like a dome.
    dome = np.stack([np.ones_like(x), x, y, x**2, y**2, top**2.0], axis=1)
    return float(np.median(np.abs(dome @ np.linalg.lstsq(dome, top)[0] - top)))


def estimate_field_of_view(signal: np.ndarray) -> np.ndarray:
    """The fan round the voxels that hold an echo, with depth as the first axis.

    Every vertical line crosses a fan once, so black fluid between two echoes is inside it.
    """
    depth = len(signal)
    columns = signal.any(axis=0)
    first, last = np.full(columns.shape, depth, np.int16), np.full(columns.shape, -1, np.int16)
    for z in range(depth):
        np.putmask(last, signal[z], z)
        np.putmask(first, signal[-1 - z], depth - 1 - z)
    # A black shadow cuts a notch in the far end, which is otherwise a dome.
    dome = scipy.ndimage.grey_closing(last, size=max(columns.shape) // 6 | 1, mode="constant", cval=-1)
    last = np.where(columns & (dome > last + 3), dome, last)
    planes = np.arange(depth, dtype=np.int16)[:, None, None]
    return (first <= planes) & (planes <= last)
