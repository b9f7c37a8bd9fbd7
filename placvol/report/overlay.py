"""A picture of a scan: three planes through the mask, with its outline and without."""

from pathlib import Path

import numpy as np
import PIL.Image

from placvol.convert.sonogram import Sonogram
from placvol.files import replacing
from placvol.image import Image, bounding_box
from placvol.measure.postprocess import dilate

PANEL = (300, 260)
_OUTLINE = (255, 196, 0)


def draw_overlay(sonogram: Sonogram, mask: Image) -> PIL.Image.Image:
    return draw_pictures(sonogram, mask)[0]


def draw_pictures(sonogram: Sonogram, mask: Image) -> tuple[PIL.Image.Image, PIL.Image.Image]:
    """The B-mode plane, the sweep plane and the plane parallel to the skin, at one scale: outlined, and plain."""
    grey, inside = sonogram.upright.apply(sonogram.image.array), sonogram.upright.apply(mask.array)
    centre = np.array(grey.shape) // 2
    if box := bounding_box(inside):
        # A crescent's centre lies outside it, so take the point of the mask that is nearest to that.
        points = np.argwhere(inside[box][::2, ::2, ::2]) * 2 + [side.start for side in box]
        if len(points):
            centre = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
    levels = display_levels(grey[::4, ::4, ::4])
    scale = min(PANEL[0] / max(grey.shape[1:]), PANEL[1] / max(grey.shape[:2]))

    plain, outline = (PIL.Image.new(mode, (3 * PANEL[0], PANEL[1])) for mode in ("L", "1"))
    for place, axis in enumerate((1, 2, 0)):
        plane, outlined = (np.moveaxis(array, axis, 0)[centre[axis]] for array in (grey, inside))
        size = max(round(plane.shape[1] * scale), 1), max(round(plane.shape[0] * scale), 1)
        covered = np.array(PIL.Image.fromarray(outlined * 255).resize(size)) > 127
        corner = place * PANEL[0] + (PANEL[0] - size[0]) // 2, (PANEL[1] - size[1]) // 2
        plain.paste(PIL.Image.fromarray(levels[plane]).resize(size), corner)
        outline.paste(PIL.Image.fromarray(dilate(covered, 1) & ~covered), corner)
    overlay = plain.convert("RGB")
    overlay.paste(_OUTLINE, mask=outline)
    return overlay, plain


def display_levels(grey: np.ndarray) -> np.ndarray:
    """A table of brightness for each grey value, set by percentiles so that one bright spot cannot darken it."""
    inside = grey[grey > 0]
    low, high = np.percentile(inside, [0.5, 99.5]) if inside.size else (0, 255)
    low = min(low, high / 4)  # uniform tissue must not be stretched to black
    return (np.clip((np.arange(256) - low) / (high - low), 0, 1) * 255).astype(np.uint8)


def write_pictures(sonogram: Sonogram, mask: Image, outlined: Path, plain: Path) -> None:
    for picture, path in zip(draw_pictures(sonogram, mask), (outlined, plain), strict=True):
        with replacing(path) as temporary:
            picture.save(temporary, quality=85, subsampling=0)
