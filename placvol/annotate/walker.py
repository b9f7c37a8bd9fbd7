"""Grady's random walker, from strokes to a mask, as Looney et al. (2018) made their reference masks."""

import warnings

import numpy as np
from scipy import ndimage
from skimage.segmentation import random_walker

from placvol.annotate.placing import COARSE, coarse_grey, place_thin
from placvol.convert.interpolation import block_mean, interpolate
from placvol.convert.sonogram import Sonogram
from placvol.errors import ScanError
from placvol.image import Image, bounding_box
from placvol.measure.postprocess import postprocess
from placvol.measure.settings import PostprocessSettings

PLACENTA, BACKGROUND, UNSEEN = 1, 2, -1
REACH_MM = 25  # further than this from every placenta stroke is background
SHARPNESS = 3  # a step of one unit of noise is crossed exp(-SHARPNESS) times as readily as none
KNEE = 8  # grey levels further than this many units from the placenta's are compressed
# Under a half: background strokes are drawn near the outline, and the placenta's far from it.
THRESHOLD = 0.3


def grow_from_strokes(sonogram: Sonogram, strokes: Image) -> Image:
    """The mask on the sonogram's grid. It holds each placenta stroke in the field of view, and no other stroke."""
    grid = sonogram.image.grid
    placed = place_thin(strokes, grid) * sonogram.fov
    box = bounding_box(placed == PLACENTA, margin=int(REACH_MM / grid.spacing_mm[0]) + COARSE)
    if box is None:
        raise _too_few()
    placed = placed[box]
    grey, seen = coarse_grey(sonogram, box)
    chance = _walk(grey, _seeds(placed, seen, COARSE * grid.spacing_mm[0]))

    # Blocks at the fan's edge take their neighbours' value, so that the mask can reach that edge.
    chance = np.where(seen, chance, ndimage.maximum_filter(chance, 3))
    fine = interpolate(chance, [(np.arange(count) + 0.5) / COARSE - 0.5 for count in placed.shape])
    grown = Image(((fine > THRESHOLD) | (placed == PLACENTA)).view(np.uint8), grid.crop(box))
    smoothed = postprocess(grown, PostprocessSettings(smallest_part=0)).mask.array
    mask = np.zeros(grid.shape, np.uint8)
    mask[box] = smoothed & sonogram.fov[box] & (placed != BACKGROUND)
    return Image(mask, grid)


def cautions(strokes: Image) -> tuple[str, ...]:
    """Background strokes that go round the placenta's are the more widely spread."""
    array = strokes.trimmed().array
    placenta, background = (np.var(np.nonzero(array == label), axis=1).sum() for label in (PLACENTA, BACKGROUND))
    if background >= placenta:
        return ()
    return ("The background strokes do not go round the placenta's. Check that the labels are not swapped.",)


def _seeds(placed: np.ndarray, seen: np.ndarray, block_mm: float) -> np.ndarray:
    """One marked voxel is enough to mark its block."""
    votes = block_mean(placed == PLACENTA, COARSE) - block_mean(placed == BACKGROUND, COARSE)
    seeds = np.select([~seen, votes > 0, votes < 0], [UNSEEN, PLACENTA, BACKGROUND], 0).astype(np.int8)
    has_both = (seeds == PLACENTA).any() and (seeds == BACKGROUND).any()
    seeds[seen & (ndimage.distance_transform_edt(seeds != PLACENTA) * block_mm > REACH_MM)] = BACKGROUND
    if not (has_both and (seeds == 0).any()):
        raise _too_few()
    return seeds


def _walk(grey: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The chance that a walk from each block meets a placenta stroke first."""
    # Grey is counted in units of the placenta's own texture, so that gain and grey map matter little.
    near = ndimage.binary_dilation(seeds == PLACENTA) & (seeds != UNSEEN)
    steps = [np.diff(grey, axis=axis, prepend=0)[near] for axis in range(3)]
    noise = max(1.48 * np.median(np.abs(steps)), 0.5)
    contrast = KNEE * np.arcsinh((grey - np.median(grey[seeds == PLACENTA])) / noise / KNEE, dtype=float)
    beta = SHARPNESS * 10 * contrast.std()  # scikit-image divides by these two
    with warnings.catch_warnings(action="ignore"):  # of chances a little outside 0 to 1, in blocks walled in by edges
        return random_walker(contrast, seeds, beta, mode="cg_j", return_full_prob=True)[0].astype(np.float32)


def _too_few() -> ScanError:
    return ScanError(
        "not_strokes",
        f"the scan needs placenta strokes, background strokes within {REACH_MM} mm of them, and unmarked "
        "voxels between. Draw a line in the placenta and a loop round it, inside the fan.",
    )
