"""From a sonogram to a network's input, and from its output back. Training uses the same steps."""

import math
from dataclasses import dataclass

import numpy as np

from placvol.convert.cartesian import Turn
from placvol.convert.interpolation import block_mean, interpolate
from placvol.convert.sonogram import Sonogram, normalise
from placvol.image import Box, bounding_box
from placvol.segment.card import Preprocessing


@dataclass(frozen=True, eq=False)
class View:
    """How a network sees a sonogram: turned, and on coarser voxels."""

    sonogram: Sonogram
    normalisation: str
    turns: tuple[Turn, ...]
    zoom: tuple[float, ...]  # the network's voxels for each of the sonogram's, along each turned axis

    @classmethod
    def of(cls, sonogram: Sonogram, preprocessing: Preprocessing) -> "View":
        grey, turns = sonogram.image.array, []
        if grey.ndim == 3:
            turns.append(sonogram.upright)
            if preprocessing.standard_pose:
                turns.append(_standard_pose(sonogram.upright.apply(grey)))
        if preprocessing.axis_order == "xyz":
            turns.append(Turn(tuple(range(grey.ndim))[::-1]))
        if preprocessing.spacing_mm:
            zoom = (sonogram.image.grid.spacing_mm[0] / preprocessing.spacing_mm,) * 3
        else:
            zoom = tuple(np.divide(preprocessing.size or (), _turned(grey, turns).shape).tolist())
        return cls(sonogram, preprocessing.normalisation, tuple(turns), zoom)

    def shrink(self, array: np.ndarray) -> np.ndarray:
        """Any array of the sonogram's shape, averaged over the network's voxels."""
        array = _turned(array, self.turns)
        factor = max(int(1 / max(self.zoom) + 1e-6), 1)
        sides = [math.ceil(side * zoom - 1e-6) for side, zoom in zip(array.shape, self.zoom, strict=True)]
        blocks = block_mean(array, factor)
        if np.allclose(np.multiply(self.zoom, factor), 1):
            return blocks
        lines = zip(sides, self.zoom, strict=True)
        return interpolate(blocks, [(np.arange(side) + 0.5) / (zoom * factor) - 0.5 for side, zoom in lines])

    def network_input(self) -> tuple[np.ndarray, np.ndarray]:
        """The normalised image, and its field of view."""
        grey, covered = self.shrink(self.sonogram.image.array), self.shrink(self.sonogram.fov)
        fov = covered >= 0.5
        if self.normalisation == "fov":
            return normalise(grey / np.maximum(covered, 1e-3), fov), fov
        sample = grey[grey >= grey.mean()] if self.normalisation == "above_mean" else grey
        return (grey - sample.mean()) / (sample.std() or 1), fov

    def labels(self, probability: np.ndarray, threshold: float) -> np.ndarray:
        """Interpolate [label, ...] probabilities to the sonogram's voxels, and number the likeliest from 1."""
        labels = np.zeros(self.sonogram.fov.shape, np.uint8)
        if box := bounding_box(probability.max(axis=0, initial=0) > threshold, margin=1):
            best: np.ndarray | float = threshold
            for label, channel in enumerate(probability, 1):
                region, values = self._enlarged(channel, box, labels)
                np.putmask(region, values > best, label)
                if label < len(probability):
                    best = np.maximum(best, values)
        labels *= self.sonogram.fov
        return labels

    def enlarge(self, array: np.ndarray) -> np.ndarray:
        """A map on the network's voxels, interpolated to the sonogram's."""
        result = np.zeros(self.sonogram.fov.shape, np.float32)
        region, values = self._enlarged(array, tuple(slice(0, side) for side in array.shape), result)
        region[...] = values
        return result * self.sonogram.fov

    def _enlarged(self, array: np.ndarray, box: Box, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of `target` that the box covers, and the array's values there."""
        sides = list(zip(box, self.zoom, strict=True))
        covered = [slice(math.floor(side.start / zoom), math.ceil(side.stop / zoom)) for side, zoom in sides]
        region = _turned(target, self.turns)[tuple(covered)]
        lines = [
            (np.arange(count) + cover.start + 0.5) * zoom - 0.5 - side.start
            for count, cover, (side, zoom) in zip(region.shape, covered, sides, strict=True)
        ]
        return region, interpolate(array[box], lines)


def _turned(array: np.ndarray, turns: tuple[Turn, ...] | list[Turn]) -> np.ndarray:
    for turn in turns:
        array = turn.apply(array)
    return array


def _standard_pose(upright: np.ndarray) -> Turn:
    """Mirror and swap the two sideways axes by where the brightness lies.

    A network's answer shifts a little with its input's pose. Taking the pose from the content makes the
    volume the same however a file orders its axes.
    """
    plan = upright[::2].sum(axis=0, dtype=np.uint32)
    lean = [
        int(plan.sum(axis=1 - axis, dtype=np.int64) @ np.arange(1 - side, side, 2))
        for axis, side in enumerate(plan.shape)
    ]
    order = (0, 1, 2) if abs(lean[0]) <= abs(lean[1]) else (0, 2, 1)
    return Turn(order, tuple(axis + 1 for axis in range(2) if lean[axis] < 0))
