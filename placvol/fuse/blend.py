"""Views on one grid, and the rules that blend them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from placvol.convert.interpolation import bilinear_matrix
from placvol.convert.sonogram import MAX_VOXELS
from placvol.errors import ScanError
from placvol.fuse.settings import Blend
from placvol.fuse.transform import index_to_mm, moved, resampled
from placvol.fuse.view import BLOCK, View
from placvol.image import Box, Grid, Image, bounding_box
from placvol.read.limits import MAX_BOX_LITRES, MAX_SIDE_MM

_PLANES = 16  # at a time, so that the floats stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Layer:
    """A view on its part of the fused grid."""

    view: View
    box: Box
    image: Image  # 0 where the view does not see
    quality: np.ndarray  # for each block

    def place(self, shares: Image) -> np.ndarray:
        """A mask or a map of 0 to 1 in the view's own space, as bytes on this layer."""
        result, grid = np.zeros(self.image.grid.shape, np.uint8), self.image.grid
        if own := bounding_box(shares.array > 1 / 510, margin=1):
            part = shares.crop(own)
            corners = np.argwhere(np.ones((2, 2, 2))) * part.grid.size - 0.5
            box = _box_round(self.view.fused_mm(moved(index_to_mm(part.grid), corners)), grid)
            if result[box].size:
                scaled = Image(part.array * np.float32(255) + np.float32(0.5), part.grid)
                result[box] = resampled(scaled, self.view.to_view, grid.crop(box), pixel=sitk.sitkUInt8)
        return result


@dataclass(frozen=True, eq=False)
class Stack:
    grid: Grid
    layers: list[Layer]

    @classmethod
    def of(cls, views: Sequence[View]) -> "Stack":
        extents = [view.fused_mm(view.points_mm) for view in views]
        grid = _enclosing_grid(views, np.concatenate(extents))
        return cls(grid, [_layer(view, points, grid) for view, points in zip(views, extents, strict=True)])

    def image(self, method: Blend = "weighted", signal_power: float = 2) -> Image:
        """0 outside the joint field of view. Weighting by the signal too lets a view fill another's shadow."""
        return self.blend(
            [layer.image.array for layer in self.layers], method, signal_power if method == "weighted" else 0
        )

    def blend(self, values: Sequence[np.ndarray], method: Blend = "weighted", signal_power: float = 0) -> Image:
        """Combine bytes, an array for each layer. A view counts where it sees, and where it has a value."""
        result = np.zeros(self.grid.shape, np.uint8)
        if method == "maximum":
            for layer, array in zip(self.layers, values, strict=True):
                np.maximum(result[layer.box], array, out=result[layer.box])
            return Image(result, self.grid)

        total, weights = np.empty((2, BLOCK, *result.shape[1:]), np.float32)  # a slab stays in the processor's cache
        for start in range(0, len(result), BLOCK):
            total[...], weights[...] = 0, 1e-20
            for layer, array in zip(self.layers, values, strict=True):
                depths, *area = layer.box
                if not depths.start <= start < depths.stop:
                    continue
                slab = slice(start - depths.start, start - depths.start + BLOCK)
                weight = (array[slab] if signal_power else (layer.image.array[slab] | array[slab]) > 0).astype("f")
                if signal_power:
                    weight **= signal_power
                if method == "weighted":
                    weight *= layer.quality[slab.start // BLOCK].repeat(BLOCK, 0).repeat(BLOCK, 1)
                weights[:, *area] += weight
                weight *= array[slab]
                total[:, *area] += weight
            total /= weights
            result[start : start + BLOCK] = np.rint(total, out=total)
        return Image(result, self.grid)


def _enclosing_grid(views: Sequence[View], points_mm: np.ndarray) -> Grid:
    """It shares its voxels with the first view that is not turned, which then loses nothing to interpolation."""
    straight = (view for view in views if np.allclose(view.to_view[:3, :3], np.eye(3)))
    anchor = next(straight, views[0])
    own = anchor.sonogram.image.grid
    step, through = own.spacing_mm[0], anchor.fused_mm(np.array(own.origin_mm))
    origin = through + step * (np.floor((points_mm.min(axis=0) - through) / step) - 2 * BLOCK)
    size = BLOCK * (np.ceil((points_mm.max(axis=0) - origin) / step / BLOCK) + 2)
    if size.prod() > min(MAX_VOXELS, MAX_BOX_LITRES * 1e6 / step**3) or size.max() * step > MAX_SIDE_MM:
        raise ScanError(
            "too_large",
            f"As placed, the views span {' x '.join(f'{side:.0f}' for side in size * step)} mm, over the limit of "
            f"{MAX_BOX_LITRES} litres or {MAX_SIDE_MM} mm a side. Check the holder, the transforms or the headers.",
        )
    return Grid(tuple(map(int, size)), (step,) * 3, tuple(origin.astype(np.float32).tolist()))  # as NIfTI keeps it


def _box_round(points_mm: np.ndarray, grid: Grid) -> Box:
    """Whole blocks, with one to spare on each side."""
    ends = (np.array([points_mm.min(axis=0), points_mm.max(axis=0)]) - grid.origin_mm) / grid.spacing_mm / BLOCK
    return tuple(
        slice(max(BLOCK * (math.floor(low) - 1), 0), max(min(BLOCK * (math.ceil(high) + 1), side), 0))
        for low, high, side in zip(*ends[:, ::-1], grid.shape, strict=True)
    )


def _layer(view: View, points_mm: np.ndarray, whole: Grid) -> Layer:
    box = _box_round(points_mm, whole)
    grid = whole.crop(box)
    grey = placed_grey(view.sonogram.image, view.to_view, grid)
    z, y, x = np.meshgrid(
        *(line.reshape(-1, BLOCK).mean(axis=1) for line in grid.coordinates_mm()[::-1]), indexing="ij"
    )
    return Layer(view, box, Image(grey, grid), view.quality(np.stack([x, y, z], axis=-1)))


def placed_grey(image: Image, to_view: np.ndarray, grid: Grid) -> np.ndarray:
    """Interpolate linearly. A holder turns its views about y alone, and then one sparse matrix serves every plane."""
    steps = np.linalg.inv(index_to_mm(image.grid)) @ to_view @ index_to_mm(grid)
    shift = round(steps[1, 3])
    if not (np.allclose(steps[1, :3], [0, 1, 0], rtol=0, atol=1e-6) and abs(steps[1, 3] - shift) < 1e-3):
        return resampled(Image(_marked(image.array), image.grid), to_view, grid, pixel=sitk.sitkUInt8)

    depths, planes, widths = image.array.shape
    z, x = np.indices(grid.shape[::2])
    column, _, row = (line[0] * x + line[2] * z + line[3] for line in steps[:3])
    inside = (np.abs(row - (depths - 1) / 2) < depths / 2) & (np.abs(column - (widths - 1) / 2) < widths / 2)
    matrix = bilinear_matrix(row[inside], column[inside], (depths, widths))
    result, end = np.zeros(grid.shape, np.uint8), min(planes, grid.size[1] + shift)
    places = np.flatnonzero(inside)
    for start in range(max(shift, 0), end, _PLANES):
        stop = min(start + _PLANES, end)
        source = np.ascontiguousarray(image.array[:, start:stop].transpose(0, 2, 1)).reshape(-1, stop - start)
        slab = np.zeros((inside.size, stop - start), np.uint8)
        slab[places] = (matrix @ _marked(source)).clip(0).astype(np.uint8)
        result[:, start - shift : stop - shift] = slab.reshape(*inside.shape, -1).transpose(0, 2, 1)
    return result


def _marked(grey: np.ndarray) -> np.ndarray:
    """Interpolating from outside a fan would darken its edge. With these floats such a voxel falls to 0, for unseen."""
    marked = np.multiply(grey == 0, np.float32(-1e5))
    marked += grey
    marked += 0.5  # the cast to bytes then rounds
    return marked
