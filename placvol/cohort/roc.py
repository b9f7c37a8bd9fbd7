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
    interpolated_rate: Estimate  # on the straight line between ROC points, as pROC reads it


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of `others` below it. A tie counts half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(others))


def area(risk: np.ndarray, cases: np.ndarray) -> float:
    # Sorted values are found faster, and the bootstrap calls this thousands of times.
    below = _share_below(np.sort(risk[cases]), risk[~cases])
    return float(below.sum() / len(below))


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
    return AucDifference(Estimate.around(difference, Z95 * se), difference / se, 2 * ndtr(-abs(difference / se)))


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


def corners(curve: pd.DataFrame) -> pd.DataFrame:
    """The same line, without the points that lie along its flat and upright stretches."""
    rates = curve[["false_positive_rate", "sensitivity"]]
    return curve[~(rates.shift(1) == rates.shift(-1)).any(axis=1)]


def detection(risk: np.ndarray, cases: np.ndarray, fpr: float, resamples: int, seed: int) -> Detection:
    """The intervals are a stratified percentile bootstrap that finds the threshold again each time."""
    affected, controls = np.sort(risk[cases]), np.sort(risk[~cases])
    allowed = min(int(fpr * len(controls) + 1e-9), len(controls) - 1)
    last_negative = controls[-1 - allowed]
    detected, false_positives = int(np.sum(affected > last_negative)), int(np.sum(controls > last_negative))
    way_through_tie = (fpr * len(controls) - false_positives) / np.sum(controls == last_negative)
    interpolated = detected + way_through_tie * np.sum(affected == last_negative)
    positives = risk[risk > last_negative]
    midpoint = (last_negative + positives.min()) / 2 if positives.size else nan
    thresholds, counts, interpolated_counts = _resample(affected, controls, fpr, allowed, resamples, seed)

    def rate(count: float, resampled: np.ndarray) -> Estimate:
        low, high = np.quantile(resampled, [0.025, 0.975]) / len(affected)
        if count in (0, len(affected)):  # resampling cannot then show the cases' own uncertainty
            fixed = proportion(count, len(affected))
            low, high = min(low, fixed.low), max(high, fixed.high)
        return Estimate(float(count / len(affected)), float(low), float(high))

    return Detection(
        rate=rate(detected, counts),
        threshold=Estimate(float(midpoint), *map(float, np.quantile(thresholds, [0.025, 0.975]))),
        true_positives=detected,
        false_positives=false_positives,
        interpolated_rate=rate(interpolated, interpolated_counts),
    )


def _resample(
    affected: np.ndarray, controls: np.ndarray, fpr: float, allowed: int, resamples: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each resample the last negative control, and the cases detected, plain and interpolated.

    No resample need be built. Drawing n of the sorted controls is drawing n uniform places among
    them: the k-th place is Beta(k, n - k + 1), the others are uniform on either side of it, and every
    count is then binomial.
    """
    rng, n = np.random.default_rng(seed), len(controls)
    place = rng.beta(n - allowed, allowed + 1, resamples)
    threshold = controls[(n * place).astype(int)]

    def tie_at_threshold(group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return group.searchsorted(threshold, "left") / len(group), group.searchsorted(threshold, "right") / len(group)

    start, end = tie_at_threshold(affected)
    _, tied, detected = rng.multinomial(len(affected), np.column_stack([start, end - start, 1 - end])).T
    start, end = tie_at_threshold(controls)
    false_positives = rng.binomial(allowed, (1 - end) / (1 - place))
    tied_controls = allowed - false_positives + 1 + rng.binomial(n - allowed - 1, 1 - start / place)
    return threshold, detected, detected + tied * (fpr * n - false_positives) / tied_controls
