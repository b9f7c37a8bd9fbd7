"""ROC analysis. A higher `risk` always means a case, so an AUC under 0.5 stays under 0.5."""

from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd
from scipy.special import ndtr

from placvol.cohort.estimate import Z95, Estimate
from placvol.cohort.intervals import proportion


@dataclass(frozen=True)
class AucDifference:
    difference: Estimate
    z: float
    p: float


@dataclass(frozen=True)
class Detection:
    """At the lowest threshold whose false-positive rate does not exceed the target."""

    rate: Estimate
    threshold: Estimate
    true_positives: int
    false_positives: int
    interpolated_rate: float


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of `others` below it. A tie counts half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(others))


def area(risk: np.ndarray, cases: np.ndarray) -> float:
    return float(_share_below(risk[cases], risk[~cases]).mean())


def _placements(risk: np.ndarray, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _share_below(risk[cases], risk[~cases]), 1 - _share_below(risk[~cases], risk[cases])


def _delong(of_cases: np.ndarray, of_controls: np.ndarray) -> tuple[float, float]:
    variance = of_cases.var(ddof=1) / len(of_cases) + of_controls.var(ddof=1) / len(of_controls)
    # Perfect separation gives a variance of zero, which would read as certainty.
    return float(of_cases.mean()), float(np.sqrt(variance)) if variance > 1e-20 else nan


def auc(risk: np.ndarray, cases: np.ndarray) -> Estimate:
    """With the interval of DeLong et al. (1988), as pROC gives it."""
    value, se = _delong(*_placements(risk, cases))
    return Estimate.around(value, Z95 * se).map(lambda limit: np.clip(limit, 0, 1))


def compare_aucs(first: np.ndarray, second: np.ndarray, cases: np.ndarray) -> AucDifference:
    """DeLong's paired test of first minus second, on the same women."""
    pairs = zip(_placements(first, cases), _placements(second, cases), strict=True)
    difference, se = _delong(*(one - other for one, other in pairs))
    return AucDifference(
        Estimate.around(difference, Z95 * se), difference / se, 2 * ndtr(-abs(difference / se))
    )


def roc_curve(risk: np.ndarray, cases: np.ndarray) -> pd.DataFrame:
    """A woman screens positive at or above `threshold`. The first point calls no one positive."""
    thresholds = np.unique(risk)[::-1]

    def positive(group: np.ndarray) -> np.ndarray:
        return np.r_[0, len(group) - np.sort(group).searchsorted(thresholds)] / len(group)

    return pd.DataFrame({
        "threshold": np.r_[nan, thresholds],
        "false_positive_rate": positive(risk[~cases]),
        "sensitivity": positive(risk[cases]),
    })  # fmt: skip


def detection(risk: np.ndarray, cases: np.ndarray, fpr: float, resamples: int, seed: int) -> Detection:
    """The interval is a stratified percentile bootstrap that finds the threshold again each time."""
    affected, controls = np.sort(risk[cases]), np.sort(risk[~cases])
    m, n = len(affected), len(controls)
    allowed = min(int(fpr * n + 1e-9), n - 1)
    last_negative = controls[n - 1 - allowed]
    detected = int(np.sum(affected > last_negative))

    # No resample need be built. The k-th of n controls drawn with replacement lies at a
    # Beta(k, n - k + 1) share of the sorted controls, and the cases drawn above it are binomial.
    rng = np.random.default_rng(seed)
    drawn = controls[(n * rng.beta(n - allowed, allowed + 1, resamples)).astype(int).clip(max=n - 1)]
    rates = rng.binomial(m, 1 - affected.searchsorted(drawn, "right") / m) / m
    low, high = np.quantile(rates, [0.025, 0.975])
    if detected in (0, m):  # resampling cannot then show the cases' own uncertainty
        fixed = proportion(detected, m)
        low, high = min(low, fixed.low), max(high, fixed.high)

    positives = risk[risk > last_negative]
    midpoint = (last_negative + positives.min()) / 2 if positives.size else nan
    curve = roc_curve(risk, cases)
    reached = int(curve.false_positive_rate.searchsorted(fpr + 1e-12))
    segment = curve.iloc[reached - 1 : reached + 1]
    return Detection(
        rate=Estimate(detected / m, float(low), float(high)),
        threshold=Estimate(float(midpoint), *map(float, np.quantile(drawn, [0.025, 0.975]))),
        true_positives=detected,
        false_positives=int(np.sum(controls > last_negative)),
        interpolated_rate=float(np.interp(fpr, segment.false_positive_rate, segment.sensitivity)),
    )
