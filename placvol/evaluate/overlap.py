"""How much masks on one grid overlap. Any value but 0 is inside."""

import numpy as np
from numpy.typing import ArrayLike


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Two empty masks agree, and score 1."""
    if a.shape != b.shape:
        raise ValueError(f"Masks of shapes {a.shape} and {b.shape} are not on one grid.")
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(np.logical_and(a, b)) / total) if total else 1.0


def iou_from_dice(dice: float | np.ndarray) -> float | np.ndarray:
    return dice / (2 - dice)


def energy_distance(overlaps: ArrayLike, samples: int) -> float:
    """The generalised energy distance as Kohl et al. (2018) compute it: self-pairs in, no square root.

    `overlaps` is the Dice or IoU of every mask with every other: first the `samples`, then the raters.
    """
    distances = 1 - np.asarray(overlaps)
    predicted, drawn = slice(samples), slice(samples, None)
    between = distances[predicted, drawn].mean()
    return float(2 * between - distances[predicted, predicted].mean() - distances[drawn, drawn].mean())
