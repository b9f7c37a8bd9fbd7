"""95% intervals for a proportion and for a median."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats.mstats import median_cihs
from statsmodels.stats.proportion import proportion_confint

from placvol.cohort.estimate import Estimate

# With fewer, even the smallest and largest value enclose the median less than 95% of the time.
MIN_FOR_MEDIAN_INTERVAL = 6


def proportion(count: float, n: float) -> Estimate:
    """Wilson's score interval."""
    if n == 0:
        return Estimate()
    low, high = proportion_confint(count, n, method="wilson")
    return Estimate(float(count / n), float(low), float(high))


def median(values: ArrayLike) -> Estimate:
    """Hettmansperger and Sheather's interval, which assumes no distribution. NaNs are left out."""
    known = np.asarray(values, dtype=float)
    known = known[~np.isnan(known)]
    if len(known) < MIN_FOR_MEDIAN_INTERVAL:
        return Estimate(float(np.median(known))) if len(known) else Estimate()
    low, high = median_cihs(known)
    return Estimate(float(np.median(known)), float(low), float(high))
