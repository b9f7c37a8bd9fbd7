"""Telling a mask drawn on placvol's image from one drawn on SlicerHeart's import of the same .vol file.

SlicerHeart negates y and calls its axes RAS, so in ITK's LPS space its x is the negative of ours.
Workers import this module, so it needs nothing beyond what a sonogram does.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from placvol.annotate.placing import coarse_grey, coarse_grid, place_thin
from placvol.convert.sonogram import Sonogram
from placvol.errors import ScanError
from placvol.evaluate.overlap import dice
from placvol.image import Image, bounding_box
from placvol.read.itk import read_mask
from placvol.read.opening import errors_naming

CLEARLY = 1.5  # times as good a fit
DRAFT_WEIGHT = 2  # so that 0.2 more Dice with the draft is as telling as that


def read_drawn_mask(
    path: Path,
    sonogram: Sonogram,
    slicerheart: bool = False,
    draft: Image | None = None,
    read: Callable[[Path], Image] = read_mask,
) -> Image:
    """A user's finished mask of this scan, in the scan's space and with its own voxels. A 2D one is only read."""
    drawn = read(path)
    if 2 in (drawn.array.ndim, sonogram.fov.ndim):
        return drawn
    with errors_naming(path):
        check_filled(drawn)
        return in_scan_space(drawn, sonogram, slicerheart, draft)


def check_filled(drawn: Image) -> None:
    """It takes a whole cube of voxels to tell: where slices cross, a voxel has all six neighbours."""
    inside = drawn.trimmed().array
    if inside.any() and not ndimage.minimum_filter(inside, 3, mode="constant").any():
        raise ScanError("not_filled", "it holds only strokes or slices. Fill it in with placvol annotate.")


def in_scan_space(
    drawn: Image, sonogram: Sonogram, slicerheart: bool, draft: Image | None = None, strokes: bool = False
) -> Image:
    """The drawing as the user says it was made. Refused if the other way fits clearly better, or neither can."""
    stated, other = (mirrored(drawn), drawn) if slicerheart else (drawn, mirrored(drawn))
    if not drawn.array.any():
        return stated
    grid, (grey, seen) = coarse_grid(sonogram.image.grid), coarse_grey(sonogram)
    placed, shares = [], []
    for reading in map(_first_label, (stated, other)):
        blocks = (place_thin(reading, grid) if strokes else reading.resample(grid).array) > 0
        whole = blocks.sum() if strokes else reading.volume_ml() / grid.voxel_ml
        placed.append(blocks)
        shares.append((blocks & seen).sum() / whole if whole >= 1 else float(not strokes))
    if shares[1] >= 0.5:
        gain = _fit(placed[1], grey, seen, strokes) / _fit(placed[0], grey, seen, strokes)
        # A draft only adds to or takes from the image's evidence, so a model's failure cannot discard its reference.
        if draft is not None and gain >= 1:
            drafted = draft.resample(grid).array
            gain *= math.exp(DRAFT_WEIGHT * (dice(placed[1], drafted) - dice(placed[0], drafted)))
        if shares[0] < 0.5 or gain > CLEARLY:
            raise _wrong_side(slicerheart)
    elif shares[0] < 0.5:
        raise ScanError("outside_scan", "it lies mostly outside its scan. Draw it on the image from placvol convert.")
    return stated


def mirrored(image: Image) -> Image:
    """The same voxels, reflected in the plane x = 0."""
    grid = image.grid
    direction = (*(-cosine for cosine in grid.direction[:3]), *grid.direction[3:])
    return Image(image.array, replace(grid, origin_mm=(-grid.origin_mm[0], *grid.origin_mm[1:]), direction=direction))


def _first_label(drawn: Image) -> Image:
    drawn = drawn.trimmed()
    return Image((drawn.array == drawn.array[drawn.array > 0].min()).view(np.uint8), drawn.grid)


def _fit(blocks: np.ndarray, grey: np.ndarray, seen: np.ndarray, strokes: bool) -> float:
    """High where the grey under a drawing is even and, for a filled one, changes across its outline."""
    box = bounding_box(blocks & seen, margin=2)
    if box is None:
        return 1.0
    blocks, grey, seen = blocks[box], grey[box], seen[box]
    under = grey[blocks & seen]
    evenness = float(under.mean() / (under.std() + 1))  # each 1 is a grey level, below which nothing tells
    if strokes:
        return evenness
    normals = np.array(np.gradient(blocks.astype(np.float32))) * ndimage.binary_erosion(seen)
    across = np.abs((normals * np.gradient(grey)).sum(axis=0))
    return evenness * float(1 + across.sum() / (np.linalg.norm(normals, axis=0).sum() or 1))


def _wrong_side(slicerheart: bool) -> ScanError:
    if slicerheart:
        cause = "it fits the scan clearly better as it stands than mirrored, as SlicerHeart's would need to be"
        return ScanError("mirrored", f"{cause}. Check that it is this scan's, and leave out --slicerheart.")
    return ScanError(
        "mirrored",
        "its mirror image fits the scan clearly better, as when a mask is drawn on SlicerHeart's own import of "
        "the .vol file. If it was, give --slicerheart; if not, check that it is this scan's.",
    )
