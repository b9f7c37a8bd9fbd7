"""Logistic regression that refuses data with no finite estimate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.special import chdtrc
from statsmodels.discrete.discrete_model import Logit

from placvol.cohort.covariates import require_independent
from placvol.cohort.estimate import Z95, Estimate, NotEstimable


@dataclass(frozen=True)
class Logistic:
    coefficients: pd.Series
    standard_errors: pd.Series
    p_values: pd.Series
    log_likelihood: float
    log_odds: np.ndarray

    @property
    def aic(self) -> float:
        return 2 * (len(self.coefficients) - self.log_likelihood)

    def odds_ratio(self, term: str, change: float = 1.0) -> Estimate:
        """With Wald's interval."""
        slope = Estimate.around(self.coefficients[term], Z95 * self.standard_errors[term])
        with np.errstate(over="ignore"):
            return slope.map(lambda coefficient: np.exp(coefficient * change))


@dataclass(frozen=True)
class LikelihoodRatio:
    chi_squared: float
    df: int
    p: float


def fit_logistic(terms: pd.DataFrame, cases: np.ndarray) -> Logistic:
    require_independent(terms)
    # Newton's method stops on the size of its step, so the terms are brought to one scale.
    scale = np.sqrt((terms**2).mean())
    scaled = terms / scale
    if separating := separating_terms(scaled, cases):
        raise NotEstimable(
            f"Separation: {', '.join(separating)} can tell the outcome of some women perfectly, so no finite "
            "odds ratio exists. Merge rare categories, leave the term out, or add more women."
        )
    with np.errstate(over="ignore"):  # a fitted risk of zero is not an error
        fit = Logit(cases.astype(float), scaled, check_rank=False).fit(disp=False, maxiter=100, warn_convergence=False)
        if not fit.mle_retvals["converged"]:
            raise NotEstimable("The logistic regression did not converge. Use fewer predictors.")
        return Logistic(fit.params / scale, fit.bse / scale, fit.pvalues, fit.llf, fit.fittedvalues.to_numpy())


def separating_terms(terms: pd.DataFrame, cases: np.ndarray) -> list[str]:
    """The terms of a direction in which the likelihood rises for ever (the linear program of Konis, 2007).

    Convergence is no test: with one woman in a category, R and statsmodels both converge to nonsense.
    """
    signed = terms.to_numpy(float) * np.where(cases, 1, -1)[:, None]
    best = linprog(-signed.sum(axis=0), -signed, np.zeros(len(signed)), bounds=(-1, 1), options={"presolve": False})
    if -best.fun < 1e-6:
        return []
    return [name for name in terms.columns[abs(best.x) > 1e-6] if name != "intercept"] or ["intercept"]


def likelihood_ratio(smaller: Logistic, larger: Logistic) -> LikelihoodRatio:
    """For nested models of the same women."""
    statistic = max(2 * (larger.log_likelihood - smaller.log_likelihood), 0.0)
    df = len(larger.coefficients) - len(smaller.coefficients)
    return LikelihoodRatio(statistic, df, float(chdtrc(df, statistic)))
