"""How well a model will do on new women: Harrell's bootstrap, with the median refitted each time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import sposv

from placvol.cohort.estimate import NotEstimable
from placvol.cohort.mom import marker
from placvol.cohort.roc import area

MAX_STEPS = 12


@dataclass(frozen=True)
class Median:
    """What it takes to fit the median again. `terms` has a row for each term and a column for each woman."""

    terms: np.ndarray
    log10_volume: np.ndarray
    in_reference: np.ndarray
    scale: str

    def marker(self, drawn: np.ndarray) -> np.ndarray:
        """Every woman's marker, under the median of the reference women among those drawn."""
        weighted = self.terms * (np.bincount(drawn, minlength=len(self.in_reference)) * self.in_reference)
        coefficients = np.linalg.lstsq(weighted @ self.terms.T, weighted @ self.log10_volume)[0]
        return marker(self.log10_volume, coefficients @ self.terms, self.scale)


@dataclass(frozen=True)
class Validation:
    resamples_used: int
    auc_apparent: float
    auc_corrected: float
    brier_apparent: float
    brier_corrected: float
    calibration_slope: float
    calibration_intercept: float


def newton(terms: np.ndarray, cases: np.ndarray, start: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """Logistic coefficients from a good start, in a fraction of the time that statsmodels takes to set up."""
    coefficients, log_odds = start, start @ terms + offset
    for _ in range(MAX_STEPS):
        risk = _expit(log_odds)
        _, step, singular = sposv((terms * (risk - risk * risk)) @ terms.T, terms @ (cases - risk))
        if singular:
            break
        change = step @ terms
        coefficients, log_odds = coefficients + step, log_odds + change
        # What is left after this step is under its square. Under separation, steps stay near 1.
        if abs(change).max() < 0.05:
            return coefficients
    raise np.linalg.LinAlgError("no finite estimate")


def _expit(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))  # numpy's exp is vectorised, and scipy's expit is not


def validate(
    terms: np.ndarray,
    cases: np.ndarray,
    in_model: np.ndarray,
    coefficients: np.ndarray,
    *,
    refit_marker: Callable[[np.ndarray], np.ndarray] | None,
    marker_alone: bool,
    resamples: int,
    seed: int,
) -> Validation:
    """Resample all women; `in_model` marks those that `terms` (by row) and `cases` describe.

    The last term is the marker, which `refit_marker` makes afresh from the women drawn. With
    `marker_alone` the AUC is that of a small marker, which a fitted slope would silently flip.
    """
    # Single precision is faster, and its error is far below that of the resampling.
    terms, outcome, coefficients = (np.array(each, np.float32, order="C") for each in (terms, cases, coefficients))
    position = np.where(in_model, np.cumsum(in_model) - 1, -1)
    calibration_terms = np.ones((2, len(cases)), np.float32)
    perfect = np.array([0, 1], np.float32)

    def scores(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -terms[-1] if marker_alone else log_odds, (_expit(log_odds) - outcome) ** 2

    def one_resample(drawn: np.ndarray) -> tuple[float, float, float, float]:
        if refit_marker:
            terms[-1] = refit_marker(drawn)[in_model]
        rows = position[drawn]
        rows = rows[rows >= 0]
        log_odds = newton(terms.take(rows, axis=1), outcome[rows], coefficients) @ terms
        calibration_terms[1] = log_odds
        slope = newton(calibration_terms, outcome, perfect)[1]
        intercept = newton(calibration_terms[:1], outcome, perfect[:1], offset=log_odds)[0]
        risk, error = scores(log_odds)
        return (
            area(risk[rows], cases[rows]) - area(risk, cases),
            error[rows].mean() - error.mean(),
            slope,
            intercept,
        )

    risk, error = scores(coefficients @ terms)
    auc, brier = area(risk, cases), float(error.mean())
    rng, results = np.random.default_rng(seed), []
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(resamples):
            try:
                results.append(one_resample(rng.integers(len(in_model), size=len(in_model))))
            except np.linalg.LinAlgError:
                continue
    if len(results) < resamples / 2:
        raise NotEstimable(
            f"The model could be refitted in only {len(results):,} of {resamples:,} resamples. "
            "It has too many terms, or too rare a category, for so few cases."
        )
    auc_optimism, brier_optimism = np.mean(results, axis=0, dtype=float)[:2]
    # A slope is a ratio whose denominator can be near zero for a weak marker, so it has no stable mean.
    slope, intercept = np.median(results, axis=0)[2:].astype(float)
    return Validation(len(results), auc, auc - auc_optimism, brier, brier - brier_optimism, slope, intercept)
