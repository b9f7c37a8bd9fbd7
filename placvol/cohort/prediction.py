"""The tables of prediction: ROC, detection, logistic models, their validation and calibration."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from placvol.cohort import roc
from placvol.cohort.cohort import Cohort
from placvol.cohort.covariates import Covariate, covariate, design, is_complete
from placvol.cohort.estimate import NotEstimable
from placvol.cohort.intervals import proportion
from placvol.cohort.logistic import Logistic, fit_logistic, likelihood_ratio
from placvol.cohort.optimism import Median, validate
from placvol.cohort.settings import AnalysisSettings

VOLUME, BASELINE, COMBINED = "volume", "baseline", "baseline + volume"
FEW_CASES = 10
HALVING = float(np.log10(0.5))

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Model:
    name: str
    terms: pd.DataFrame
    cases: np.ndarray
    fit: Logistic
    covariates: tuple[Covariate, ...] = ()

    @property
    def risk(self) -> np.ndarray:
        return -self.terms.iloc[:, -1].to_numpy() if self.name == VOLUME else self.fit.log_odds


def roc_table(risk: np.ndarray, cases: np.ndarray, scale: str) -> pd.DataFrame:
    curve = roc.roc_curve(risk, cases)
    cutoffs = _as_cutoff(curve.pop("threshold").to_numpy(), scale)
    return curve.assign(specificity=1 - curve.false_positive_rate, **{cutoff_column(scale): cutoffs})


def cutoff_column(scale: str) -> str:
    return "mom_cutoff" if scale == "log10_mom" else "ratio_of_logs_cutoff"


def _as_cutoff(risk: np.ndarray | float, scale: str) -> np.ndarray:
    return np.power(10.0, -risk) if scale == "log10_mom" else np.negative(risk)


def detection_table(
    risk: np.ndarray, cases: np.ndarray, settings: AnalysisSettings, cutoffs: bool = True
) -> pd.DataFrame:
    rows, controls, scale = [], int(np.sum(~cases)), settings.mom_scale
    # With too few controls for one false positive, the rate asked for cannot be told from zero.
    for fpr in (fpr for fpr in settings.false_positive_rates if fpr * controls >= 1 - 1e-9):
        found = roc.detection(risk, cases, fpr, settings.resamples, settings.seed)
        cutoff = found.threshold.map(lambda threshold: float(_as_cutoff(threshold, scale)))
        rows.append({
            "target_false_positive_rate": fpr,
            **found.rate.columns("detection_rate"),
            "detected": found.true_positives,
            "cases": int(cases.sum()),
            "false_positives": found.false_positives,
            "controls": controls,
            **(cutoff.columns(cutoff_column(scale)) if cutoffs else {}),
            **found.interpolated_rate.columns("interpolated_rate"),
        })  # fmt: skip
    return pd.DataFrame(rows)


def volume_model(cohort: Cohort) -> list[Model]:
    _, cases = cohort.risk_and_cases()
    terms = design(cohort.analysed, []).join(cohort.analysed[cohort.settings.mom_scale])
    return [Model(VOLUME, terms, cases, fit_logistic(terms, cases))]


def nested_models(cohort: Cohort) -> list[Model]:
    """The baseline without and with volume, on the same women: those who have every predictor."""
    cohort.risk_and_cases()
    settings = cohort.settings
    women = cohort.analysed[is_complete(cohort.analysed, settings.predictors)]
    cases = women.case.to_numpy() == 1
    if min(cases.sum(), (~cases).sum()) < 2:
        raise NotEstimable(f"Too few women have every predictor ({len(women):,}, with {cases.sum():,} cases).")
    covariates = tuple(covariate(women[column], settings) for column in settings.predictors)
    baseline = design(women, covariates)
    designs = {BASELINE: baseline, COMBINED: baseline.join(women[settings.mom_scale])}
    return [Model(name, terms, cases, fit_logistic(terms, cases), covariates) for name, terms in designs.items()]


def model_tables(models: list[Model], settings: AnalysisSettings) -> Tables:
    tables = {
        "models": pd.DataFrame(map(_summary, models)),
        "coefficients": pd.concat(map(_coefficients, models), ignore_index=True),
        "odds_ratios": pd.concat((_odds_ratios(model, settings.mom_scale) for model in models), ignore_index=True),
    }
    if nested := [model for model in models if model.name != VOLUME]:
        baseline, combined = nested
        test = likelihood_ratio(baseline.fit, combined.fit)
        tables["added_value"] = pd.DataFrame([{"n": len(combined.cases), **asdict(test)}])
        tables["models_roc"] = stack(
            {m.name: roc.corners(roc.roc_curve(m.risk, m.cases)).drop(columns="threshold") for m in nested}
        )
        tables["models_detection"] = stack(
            {m.name: detection_table(m.risk, m.cases, settings, cutoffs=False) for m in nested}
        )
    return tables


def stack(tables: Tables, name: str = "model") -> pd.DataFrame:
    return pd.concat(tables, names=[name]).reset_index(name).reset_index(drop=True)


def _summary(model: Model) -> dict[str, object]:
    return {
        "model": model.name,
        "n": len(model.cases),
        "cases": int(model.cases.sum()),
        "terms": model.terms.shape[1] - 1,
        "log_likelihood": model.fit.log_likelihood,
        "aic": model.fit.aic,
        **roc.auc(model.risk, model.cases).columns("auc"),
    }


def _coefficients(model: Model) -> pd.DataFrame:
    fit = model.fit
    return pd.DataFrame(
        {
            "model": model.name,
            "term": term,
            "coefficient": value,
            "se": fit.standard_errors[term],
            "p": fit.p_values[term],
        }
        for term, value in fit.coefficients.items()
    )


def _odds_ratios(model: Model, scale: str) -> pd.DataFrame:
    # One unit of log10 MoM is a tenfold change, which no placenta shows.
    changes = [contrast for term in model.covariates for contrast in term.contrasts]
    if scale in model.terms:
        sd = model.terms[scale].std()
        volume = [(f"one SD smaller ({sd:.3f} in {scale.replace('_', ' ').replace('mom', 'MoM')})", scale, -sd)]
        halving = [("half the volume", scale, HALVING)] if scale == "log10_mom" else []
        changes = volume + halving + changes
    return pd.DataFrame(
        {
            "model": model.name,
            "per": per,
            **model.fit.odds_ratio(term, change).columns("odds_ratio"),
            "p": model.fit.p_values[term],
        }
        for per, term, change in changes
    )


def validation_row(model: Model, cohort: Cohort) -> dict[str, object]:
    if (fewer := min(model.cases.sum(), (~model.cases).sum())) < FEW_CASES:
        raise NotEstimable(
            f"Validation and calibration need {FEW_CASES} women in each outcome group; the smaller has {fewer}."
        )
    women, settings = cohort.women, cohort.settings
    median = Median(
        np.ascontiguousarray(cohort.require_model().design(women).T),
        np.log10(women.volume_ml.to_numpy()),
        women.in_reference.to_numpy(),
        settings.mom_scale,
    )
    validation = validate(
        model.terms.to_numpy().T,
        model.cases,
        women.index.isin(model.terms.index),
        model.fit.coefficients.to_numpy(),
        refit_marker=median.marker if cohort.is_fitted_here and model.name != BASELINE else None,
        marker_alone=model.name == VOLUME,
        resamples=settings.resamples,
        seed=settings.seed,
    )
    return {"model": model.name, **asdict(validation)}


def calibration_table(model: Model) -> pd.DataFrame:
    """Observed against predicted risk, in up to ten groups of about ten cases or more."""
    predicted = pd.Series(expit(model.fit.log_odds))
    groups = np.clip(min(model.cases.sum(), (~model.cases).sum()) // FEW_CASES, 3, 10)
    rows = []
    for _, group in predicted.groupby(np.ceil(predicted.rank(pct=True) * groups - 1e-9)):
        cases = int(model.cases[group.index].sum())
        observed = proportion(cases, len(group))
        rows.append({"n": len(group), "cases": cases, "predicted": group.mean(), **observed.columns("observed")})
    return pd.DataFrame(rows)
