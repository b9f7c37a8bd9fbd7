"""A few numbers for how a scan looks, to tell when it is unlike any that a model knows."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from placvol.settings import Settings

Traits = tuple[float, ...]

_PERCENTILES = 5, 25, 50, 75, 95
_LAGS = 1, 3, 9
_TRAITS = len(_PERCENTILES) + 2 * len(_LAGS) + 1
_LEAST_SD = 0.1  # a handful of scans from one scanner understate how much scans vary


class Appearance(Settings):
    """The mean and SD of each trait over a set of scans."""

    mean: Traits
    sd: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _has_every_trait(self) -> Self:
        if not len(self.mean) == len(self.sd) == _TRAITS:
            raise ValueError(f"mean and sd need {_TRAITS} numbers each")
        return self

    @classmethod
    def of(cls, scans: Sequence[Traits]) -> Self:
        mean, sd = np.mean(scans, axis=0), np.maximum(np.std(scans, axis=0), _LEAST_SD)
        return cls(mean=mean.round(3).tolist(), sd=sd.round(3).tolist())


def novelty(scan: Traits, known: Sequence[Appearance]) -> float:
    """How many SDs its most unusual trait lies from the nearest known set; 0 if none is known."""
    return min((float(np.abs(np.subtract(scan, each.mean) / each.sd).max()) for each in known), default=0)


def traits(image: np.ndarray) -> Traits:
    """Of a network's input, which is 0 outside the scan: its greys, its grain down and across, and its size."""
    points = (slice(None, None, max(min(image.shape) // 24, 1)),) * image.ndim
    greys = image[points][image[points] != 0]
    found = np.percentile(greys if greys.size else 0, _PERCENTILES).tolist()
    for lag in _LAGS:
        down, *across = (_roughness(np.moveaxis(image, axis, 0), lag, points) for axis in range(image.ndim))
        found += [down, np.mean(across)]
    return tuple(round(float(trait), 3) for trait in [*found, np.log1p(np.count_nonzero(image))])


def _roughness(image: np.ndarray, lag: int, points: tuple[slice, ...]) -> float:
    """The log of the mean difference between voxels `lag` apart along the first axis."""
    near, far = image[:-lag][points], image[lag:][points]
    steps = np.abs(near - far)[(near != 0) & (far != 0)]
    return np.log(steps.sum() / max(steps.size, 1) + 0.01)
