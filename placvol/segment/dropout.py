"""Dropout as an input, the same in training and in Monte Carlo inference."""

import numpy as np


def draw_keep(rng: np.random.Generator, count: int, channels: int, rate: float) -> np.ndarray:
    """A factor for each channel: 0 with probability `rate`, and 1 on average."""
    return ((rng.random((count, channels)) >= rate) / (1 - rate)).astype(np.float32)
