"""How well two or more measurements of the same things agree. All intervals are 95%."""

from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, stdtrit

from placvol.cohort.estimate import Estimate

LIMIT_SDS = 1.96


@dataclass(frozen=True)
class BlandAltman:
    """Of first minus second. As ratios, first over second, with `sd` in natural logs."""

    n: int
    bias: Estimate
    sd: float
    lower_limit: Estimate
    upper_limit: Estimate


@dataclass(frozen=True)
class Wilcoxon:
    """`z` is positive when the first is larger. `r` is |z| / sqrt(n), where `n` counts every pair."""

    n: int
    n_nonzero: int
    z: float
    p: float
    r: float


def icc(ratings: ArrayLike) -> Estimate:
    """ICC(2,1) of Shrout and Fleiss (1979): two-way random, absolute agreement, single measurement.

    `ratings` has a row for each subject and a column for each rater. The result is NaN for fewer
    than two subjects, or when every rating is the same.
    """
    table = _finite(ratings)
    n, k = table.shape
    if n < 2 or k < 2 or np.ptp(table) == 0:
        return Estimate()
    if not np.ptp(table, axis=1).any():
        return Estimate(1.0, 1.0, 1.0)
    subject_means, rater_means = table.mean(axis=1), table.mean(axis=0)
    subjects, raters = k * subject_means.var(ddof=1), n * rater_means.var(ddof=1)
    error = np.sum((table - subject_means[:, None] - rater_means + table.mean()) ** 2) / ((n - 1) * (k - 1))
    value = (subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n)

    # Satterthwaite's degrees of freedom, multiplied out so that a zero error divides nothing.
    a, b = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    df = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / ((n - 1) * (k - 1))) if a or b else nan
    f_low, f_high = fdtri(n - 1, df, 0.975), fdtri(df, n - 1, 0.975)
    noise = k * raters + (k * n - k - n) * error
    low = n * (subjects - f_low * error) / (f_low * noise + n * subjects)
    high = n * (f_high * subjects - error) / (noise + n * f_high * subjects)
    return Estimate(float(value), float(low), float(high))


def bland_altman(first: ArrayLike, second: ArrayLike, *, ratios: bool = False) -> BlandAltman:
    """Bias and 95% limits of agreement (Bland and Altman 1999). `ratios` needs positive values."""
    pairs = np.stack([_finite(first), _finite(second)])
    if ratios and (pairs <= 0).any():
        raise ValueError("Ratios need positive measurements.")
    differences = np.log(pairs[0] / pairs[1]) if ratios else pairs[0] - pairs[1]
    n = len(differences)
    if n < 2:
        return BlandAltman(n, Estimate(), nan, Estimate(), Estimate())
    mean, sd, t = differences.mean(), float(differences.std(ddof=1)), stdtrit(n - 1, 0.975)
    limit_half_width = t * sd * np.sqrt(1 / n + LIMIT_SDS**2 / (2 * (n - 1)))
    estimates = (
        Estimate.around(mean, t * sd / np.sqrt(n)),
        Estimate.around(mean - LIMIT_SDS * sd, limit_half_width),
        Estimate.around(mean + LIMIT_SDS * sd, limit_half_width),
    )
    bias, lower, upper = (estimate.map(np.exp) if ratios else estimate for estimate in estimates)
    return BlandAltman(n, bias, sd, lower, upper)


def wilcoxon(first: ArrayLike, second: ArrayLike) -> Wilcoxon:
    """The signed-rank test as R's `wilcox.test(exact=FALSE)`: zeros dropped, continuity corrected."""
    from scipy import stats  # slow to import, and nothing else here needs it

    pairs = np.stack([_finite(first), _finite(second)])
    # Rounded so that 0.3 - 0.2 ties with 0.2 - 0.1.
    differences = np.round(pairs[0] - pairs[1], 10)
    n, nonzero = len(differences), differences[differences != 0]
    if not nonzero.size:
        return Wilcoxon(n, 0, nan, nan, nan)
    test = stats.wilcoxon(nonzero, correction=True, method="approx")
    # SciPy's two-sided z has no sign.
    z = float(np.copysign(test.zstatistic, np.sign(nonzero) @ stats.rankdata(abs(nonzero))))
    return Wilcoxon(n, nonzero.size, z, float(test.pvalue), abs(z) / n**0.5)


def _finite(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError("Agreement needs complete, finite measurements.")
    return array
