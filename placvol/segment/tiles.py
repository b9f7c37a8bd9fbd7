"""Cut an image into a network's inputs, so that memory does not grow with the scan."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from placvol.image import Box, bounding_box
from placvol.segment.card import Tiling


@dataclass(frozen=True, eq=False)
class Tile:
    image: np.ndarray
    box: Box  # the part of the whole image that this tile answers for
    context: tuple[int, ...]  # voxels of the input before the box

    def trim(self, output: np.ndarray) -> np.ndarray:
        """The box's part of a [channel, ...] output, which valid convolutions make smaller than the input."""
        sides = zip(self.box, self.context, self.image.shape, output.shape[1:], strict=True)
        starts = [(side, before - (given - got) // 2) for side, before, given, got in sides]
        return output[:, *(slice(start, start + side.stop - side.start) for side, start in starts)]


def tiles(image: np.ndarray, fov: np.ndarray, tiling: Tiling) -> Iterator[Tile]:
    """Tiles that cover the field of view, each no larger than the part of it that it holds."""
    whole = tuple(slice(0, side) for side in image.shape)
    # Padded convolutions need no context round an image that fits in one tile.
    if not tiling.offset and max(image.shape) <= tiling.tile:
        yield _cut(image, whole, 0, tiling)
        return
    for box in itertools.product(*(_spans(side, tiling) for side in image.shape)):
        if inside := bounding_box(fov[box]):
            # Starts stay on the lattice of the strided convolutions, so that trimming changes nothing.
            pairs = zip(box, inside, strict=True)
            tight = [slice(a.start + b.start - b.start % tiling.multiple, a.start + b.stop) for a, b in pairs]
            yield _cut(image, tuple(tight), tiling.margin, tiling)


def _spans(length: int, tiling: Tiling) -> list[slice]:
    step = tiling.tile - 2 * tiling.margin
    # Valid convolutions keep their published stride, since their answer shifts a little with a tile's place.
    if not tiling.offset:
        room = step - step % tiling.multiple or step
        even = length / math.ceil(length / room)
        step = min(math.ceil(even / tiling.multiple) * tiling.multiple, room)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _cut(image: np.ndarray, box: Box, margin: int, tiling: Tiling) -> Tile:
    taken, padding = [], []
    for side, length in zip(box, image.shape, strict=True):
        needed = side.stop - side.start + 2 * margin
        size = tiling.tile if tiling.fixed else needed + (tiling.offset - needed) % tiling.multiple
        start = side.start - margin
        taken.append(slice(max(start, 0), min(start + size, length)))
        padding.append((taken[-1].start - start, start + size - taken[-1].stop))
    return Tile(np.pad(image[tuple(taken)], padding), box, (margin,) * image.ndim)
