"""Every metric of one predicted mask against one reference."""

import math
from dataclasses import dataclass
from math import nan

import numpy as np

from placvol.evaluate.alignment import on_common_grid
from placvol.evaluate.distances import Distances, distances
from placvol.evaluate.overlap import dice, iou_from_dice
from placvol.image import Image


@dataclass(frozen=True)
class Score:
    """NaN stands for a metric that the masks do not define."""

    dice: float = nan
    rvd: float = nan
    distances: Distances = Distances()
    predicted_size: float = nan
    reference_size: float = nan
    unit: str = ""  # of the sizes: ml, mm2, or pixels when their size is unknown
    resampled: bool = False

    @property
    def iou(self) -> float:
        return float(iou_from_dice(self.dice))


def score(predicted: Image, reference: Image, *, in_mm: bool = True) -> Score:
    """Of two 0/1 masks, on any grids. `in_mm` is False for pictures whose pixel size is unknown."""
    predicted_size, reference_size = size(predicted), size(reference)
    first, second = on_common_grid(predicted, reference)
    return Score(
        dice(first.array, second.array),
        (predicted_size - reference_size) / reference_size if reference_size else nan,
        distances(first, second) if in_mm else Distances(),
        predicted_size,
        reference_size,
        size_unit(reference, in_mm),
        resampled=not predicted.grid.matches(reference.grid),
    )


def size_unit(mask: Image, in_mm: bool) -> str:
    return "ml" if mask.array.ndim == 3 else "mm2" if in_mm else "pixels"


def size(mask: Image) -> float:
    """The volume or the area, on the mask's own grid."""
    if mask.array.ndim == 3:
        return float(mask.volume_ml())
    return float(np.count_nonzero(mask.array) * math.prod(mask.grid.spacing_mm))
