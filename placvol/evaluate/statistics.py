"""Statistics of scores: one-way ANOVA and Pearson's correlation."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from placvol.cohort.estimate import Z95, Estimate


@dataclass(frozen=True)
class Anova:
    f: float
    df_between: int
    df_within: int
    p: float
    eta_squared: float  # the share of the variance that lies between the groups


def anova(groups: Sequence[ArrayLike]) -> Anova:
    """One-way, with equal variances. NaN when no group has values that differ."""
    samples = [sample for group in groups if (sample := np.asarray(group, dtype=float)).size]
    df_between, df_within = max(len(samples) - 1, 0), sum(sample.size - 1 for sample in samples)
    if not df_between or not any(np.ptp(sample) for sample in samples):
        return Anova(nan, df_between, df_within, nan, nan)
    mean = np.concatenate(samples).mean()
    between = float(sum(sample.size * (sample.mean() - mean) ** 2 for sample in samples))
    within = float(sum(sample.size * sample.var() for sample in samples))
    f = (between / df_between) / (within / df_within)
    return Anova(f, df_between, df_within, float(fdtrc(df_between, df_within, f)), between / (between + within))


def correlation(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Pearson's r with Fisher's 95% interval, over the complete pairs."""
    pairs = np.array([first, second], dtype=float)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    n = pairs.shape[1]
    if n < 4 or not np.ptp(pairs, axis=1).all():
        return Estimate()
    with np.errstate(divide="ignore"):  # a perfect correlation has an infinite z
        z = np.arctanh(np.corrcoef(pairs)[0, 1])
    return Estimate.around(z, Z95 / np.sqrt(n - 3)).map(np.tanh)
