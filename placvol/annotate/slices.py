"""Morphological contour interpolation with itk, from a few drawn slices to a mask."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from placvol.errors import ScanError
from placvol.image import Image, bounding_box

MIN_EMPTY_SHARE = 0.25  # of the planes along an axis, for the slices to count as stacked along it
MAX_END_SHARE = 0.7  # of the largest slice's area
MIN_LINE_LENGTH = 20  # in its own widths; no section of a placenta is so thin


@dataclass(frozen=True, eq=False)
class Filled:
    mask: Image
    notes: tuple[str, ...]


def fill_between_slices(drawn: Image) -> Filled:
    """On the drawing's own grid, where its slices are planes. A closed outline counts as filled."""
    box = bounding_box(drawn.array)
    if box is None:
        raise ScanError("not_slices", "it is empty. Draw the placenta on several slices.")
    slices = np.pad(drawn.array[box], 1)  # ITK knows a slice by the empty planes on either side
    planes = [np.flatnonzero(np.moveaxis(slices, axis, 0).any(axis=(1, 2))) for axis in range(3)]
    empty_shares = 1 - np.array([len(each) / (np.ptp(each) + 1) for each in planes])
    stacked = int(empty_shares.argmax()) if empty_shares.max() >= MIN_EMPTY_SHARE else None
    notes: tuple[str, ...] = ()
    if stacked is not None:
        stack = np.moveaxis(slices, stacked, 0)
        as_drawn = stack[planes[stacked]]
        stack[planes[stacked]] = [ndimage.binary_fill_holes(section) for section in as_drawn]
        notes = _cautions(as_drawn, stack[planes[stacked]])
    filled = _interpolate(slices, None if stacked is None else (stacked, planes[stacked].tolist()))
    if np.count_nonzero(filled) < 1.1 * np.count_nonzero(slices):
        raise ScanError(
            "not_slices",
            "there is next to nothing to fill between its slices. Draw on at least two, with empty ones between. "
            "A finished mask needs no filling.",
        )
    return Filled(Image(np.ascontiguousarray(filled[1:-1, 1:-1, 1:-1]), drawn.grid.crop(box)), notes)


def _cautions(as_drawn: np.ndarray, sections: np.ndarray) -> tuple[str, ...]:
    areas = sections.sum(axis=(1, 2))
    holes = [(after > before).sum() for before, after in zip(as_drawn, sections, strict=True) if not _is_line(before)]
    cautions = {
        "The mask stops at a slice where the placenta is still large. Draw one nearer its edge.": (
            max(areas[0], areas[-1]) > MAX_END_SHARE * areas.max()
        ),
        "Two neighbouring slices do not overlap, so they may not be joined. Draw one between them.": (
            not all((first & second).any() for first, second in pairwise(sections))
        ),
        "A slice is far smaller than both of its neighbours, which pinches the mask. Erase any stray mark.": (
            (areas[1:-1] < np.minimum(areas[:-2], areas[2:]) / 2).any()
        ),
        "A slice holds only a line, so nothing was filled there. Close its outline.": any(map(_is_line, sections)),
        "A thick ring was filled in. If the placenta surrounds the sac there, draw in another direction.": (
            sum(holes) > 0.05 * areas.sum()
        ),
    }
    return tuple(caution for caution, applies in cautions.items() if applies)


def _is_line(section: np.ndarray) -> bool:
    width = 2 * ndimage.distance_transform_edt(section).max()
    return bool(section.sum() > MIN_LINE_LENGTH * width**2)


def _interpolate(slices: np.ndarray, stack: tuple[int, list[int]] | None) -> np.ndarray:
    """`stack` is an array axis and its drawn planes. Without it, ITK finds the slices along every axis."""
    from itk.support import helpers

    # itk.morphological_contour_interpolator would load most of ITK, and torch too where that is installed.
    helpers._HAVE_TORCH = False
    from itk.itkMorphologicalContourInterpolatorPython import itkMorphologicalContourInterpolatorIUC3
    from itk.itkPyBufferPython import itkPyBufferIUC3

    interpolator, image = itkMorphologicalContourInterpolatorIUC3.New(), itkPyBufferIUC3.GetImageViewFromArray(slices)
    interpolator.SetInput(image)
    # A worker thread that has run this filter crashes as the process ends.
    interpolator.SetNumberOfWorkUnits(1)
    interpolator.GetMultiThreader().SetMaximumNumberOfThreads(1)
    interpolator.GetMultiThreader().SetNumberOfWorkUnits(1)
    if stack:
        interpolator.SetAxis(2 - stack[0])
        interpolator.SetUseCustomSlicePositions(True)
        interpolator.SetLabeledSliceIndices(2 - stack[0], 1, stack[1])
    interpolator.Update()
    return itkPyBufferIUC3.GetArrayFromImage(interpolator.GetOutput())
