"""Multiples of the median (MoM): fit the expected volume, save it, apply it."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError, model_validator
from scipy.special import ndtr

from placvol.cohort.covariates import (
    Categorical,
    Covariate,
    covariate,
    design,
    is_categorical,
    is_complete,
    require_independent,
)
from placvol.cohort.estimate import NotEstimable
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError
from placvol.settings import Settings, explain

Axis = Literal["ga_days", "crl_mm"]
AXES: dict[str, Axis] = {"ga": "ga_days", "crl": "crl_mm"}
AXIS_NAMES = {"ga_days": "gestational age", "crl_mm": "crown-rump length"}
AXIS_UNITS = {"ga_days": "days", "crl_mm": "mm"}

# A case may lie up to a week's growth beyond the reference group. With no margin, the range
# would exclude only cases, and so depend on the outcome.
MARGIN = {"ga_days": 7.0, "crl_mm": 13.0}
MIN_RESIDUAL_DF = 3


class MomModel(Settings):
    """log10(median mL) = `coefficients` times an intercept, powers of (`by` - `centre`), and covariates."""

    format_version: Literal[1] = 1
    by: Axis
    centre: float
    degree: int = Field(ge=0, le=3)
    valid: tuple[float, float]
    covariates: tuple[Covariate, ...]
    coefficients: dict[str, float]
    standard_errors: dict[str, float]
    residual_sd: float = Field(ge=0)
    n: int
    reference: str
    provisional: bool = False
    simulated: bool = False

    @model_validator(mode="after")
    def _one_coefficient_per_term(self) -> Self:
        names = ["intercept", *(name for term in self.covariates for name in term.names)]
        names += _powers(pd.Series(name=self.by, dtype=float), self.centre, self.degree)
        if not set(names) == set(self.coefficients) == set(self.standard_errors):
            raise ValueError(f"the coefficients must be those of {names}")
        return self

    @property
    def columns(self) -> list[str]:
        return [self.by, *(term.column for term in self.covariates)]

    def design(self, women: pd.DataFrame) -> pd.DataFrame:
        terms = design(women, self.covariates).assign(**_powers(women[self.by], self.centre, self.degree))
        return terms.where(women[self.by].between(*self.valid), axis=0)[list(self.coefficients)]

    def log10_median(self, women: pd.DataFrame) -> pd.Series:
        """NaN wherever the model would have to extrapolate."""
        return self.design(women) @ pd.Series(self.coefficients)

    def typical_log10_median(self, x: np.ndarray) -> np.ndarray:
        """With every covariate at its centre or reference level."""
        powers = _powers(pd.Series(x, name=self.by), self.centre, self.degree)
        start = np.full(len(x), self.coefficients["intercept"])
        return sum((self.coefficients[name] * power.to_numpy() for name, power in powers.items()), start)


def _powers(x: pd.Series, centre: float, degree: int) -> dict[str, pd.Series]:
    base = f"{x.name} - {centre:g}"
    return {base if k == 1 else f"({base})^{k}": (x - centre) ** k for k in range(1, degree + 1)}


def fit_mom(women: pd.DataFrame, in_reference: pd.Series, reference: str, settings: AnalysisSettings) -> MomModel:
    """Least squares of log10 volume in the reference group, which `reference` describes."""
    from statsmodels.regression.linear_model import OLS  # slow to import, and checking inputs does without

    by = AXES[settings.mom_by]
    women = women[is_complete(women, [by, *settings.mom_covariates])]
    group = women[in_reference[women.index]]
    _require_women(len(group), 1)
    covariates = tuple(
        covariate((group if is_categorical(women[column], settings) else women)[column], settings)
        for column in settings.mom_covariates
    )
    centre, degree = float(round(group[by].median())), min(settings.mom_degree, group[by].nunique() - 1)
    terms = design(group, covariates)
    for position, (name, power) in enumerate(_powers(group[by], centre, degree).items(), start=1):
        terms.insert(position, name, power)
    _require_women(*terms.shape)
    require_independent(terms)
    fit = OLS(np.log10(group.volume_ml), terms).fit()
    margin = MARGIN[by] if degree else 0.0
    near = women[by][women[by].between(group[by].min() - margin, group[by].max() + margin)]
    return MomModel(
        by=by,
        centre=centre,
        degree=degree,
        valid=(near.min(), near.max()),
        covariates=covariates,
        coefficients=fit.params.to_dict(),
        standard_errors=fit.bse.to_dict(),
        residual_sd=np.sqrt(fit.scale),
        n=len(group),
        reference=reference,
    )


def _require_women(n: int, terms: int) -> None:
    if n < terms + MIN_RESIDUAL_DF:
        raise NotEstimable(f"The median cannot be fitted to so few women ({n} with complete data).")


def marker(log10_volume: np.ndarray, log10_median: np.ndarray, scale: str) -> np.ndarray:
    value = log10_volume - log10_median if scale == "log10_mom" else log10_volume / log10_median
    return np.round(value, 12)  # so that rounding noise never breaks a tie


def mom_columns(women: pd.DataFrame, model: MomModel | None, scale: str) -> pd.DataFrame:
    log10_volume = np.log10(women.volume_ml.where(women.volume_ml > 0).to_numpy(float))
    log10_median = model.log10_median(women).to_numpy(float) if model else np.full(len(women), np.nan)
    if scale == "ratio_of_logs" and (log10_median <= 0).any():
        raise PlacvolError(
            "A median volume is 1 mL or less, where the ratio of logs changes sign. "
            'Check that the volumes are in mL, or use mom_scale = "log10_mom".'
        )
    log10_mom = marker(log10_volume, log10_median, "log10_mom")
    sd = model.residual_sd if model and model.residual_sd > 1e-9 else np.nan
    columns = {
        "expected_ml": 10**log10_median,
        "mom": 10**log10_mom,
        "log10_mom": log10_mom,
        "centile": 100 * ndtr(log10_mom / sd),
        scale: marker(log10_volume, log10_median, scale),
    }
    return pd.DataFrame(columns, index=women.index)


def load_mom(path: Path) -> MomModel:
    try:
        return MomModel.model_validate_json(path.read_bytes())
    except OSError as error:
        raise PlacvolError(f"{path}: {error.strerror}. Check the path of the MoM model.") from error
    except ValidationError as error:
        raise PlacvolError(
            f"{path} is not a MoM model that this version can read ({explain(error)}). "
            "Give the mom_model.json that `placvol analyse` wrote, unedited."
        ) from error


def typical_woman(model: MomModel) -> str:
    """The covariate values at which the centile table holds."""

    def typical(term: Covariate) -> str:
        if isinstance(term, Categorical):
            return term.levels[0]
        return f"{10**term.centre if term.log10 else term.centre:.3g}"

    return ", ".join(f"{term.column} = {typical(term)}" for term in model.covariates)
