"""The 90% interval of a volume: ln volume, plus and minus a multiple of the scan's doubt."""

import math

import numpy as np
from numpy.typing import ArrayLike

COVERAGE_PERCENT = 90
MIN_REFERENCES = 20  # with fewer, the interval would rest on little more than the one worst scan
_LEAST_DOUBT = 1e-3


def conformal_scale(volume_ml: ArrayLike, reference_ml: ArrayLike, doubt: ArrayLike) -> float | None:
    """The multiple that covers the references of 90% of further scans like these (split conformal).

    The model must not have learnt from them. Only pairs in which both found a placenta count; None if too few do.
    """
    volume, reference, doubts = (np.asarray(values, float) for values in (volume_ml, reference_ml, doubt))
    found = (volume > 0) & (reference > 0)
    scores = np.sort(np.abs(np.log(volume[found] / reference[found])) / np.maximum(doubts[found], _LEAST_DOUBT))
    if len(scores) < MIN_REFERENCES:
        return None
    return round(float(scores[math.ceil(COVERAGE_PERCENT * (len(scores) + 1) / 100) - 1]), 4)


def interval_ml(volume_ml: ArrayLike, doubt: ArrayLike, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high end, for one scan or for many."""
    factor = np.exp(np.minimum(scale * np.maximum(doubt, _LEAST_DOUBT), 20))  # past that it says nothing anyway
    return np.divide(volume_ml, factor), np.multiply(volume_ml, factor)
