"""A methods paragraph, written from the settings and from what was in fact computed."""

from collections.abc import Iterator, Mapping
from typing import Any

from placvol.cohort.cohort import Cohort
from placvol.cohort.mom import AXIS_NAMES, AXIS_UNITS
from placvol.cohort.results import Results

SHAPES = ("a constant", "a linear function", "a quadratic function", "a cubic function")


def methods_text(results: Results, record: Mapping[str, Any]) -> str:
    versions = record["versions"]
    sentences = [
        *_data(results.cohort, record),
        *_median(results.cohort),
        *_prediction(results),
        *_checks(results),
        (
            f"Intervals are 95% and tests two-sided. The analysis used placvol {versions['placvol']}, with "
            f"statsmodels {versions['statsmodels']} and SciPy {versions['scipy']}."
        ),
    ]
    return " ".join(sentences)


def _and(items: list[str] | tuple[str, ...]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _data(cohort: Cohort, record: Mapping[str, Any]) -> Iterator[str]:
    settings, women = cohort.settings, cohort.women
    if record["simulated"]:
        yield "The data are simulated."
    if record["provisional"]:
        yield (
            "The results are provisional: they may rest on a segmentation model not validated on this study's scans."
        )
    if record.get("methods"):
        yield record["methods"]
    elif external := int((women.status == "").sum()):
        yield (
            "Placental volumes were measured externally."
            if external == len(women)
            else f"Of the placental volumes, {external:,} were measured externally."
        )
    if (cohort.scans.status != "").any():
        yield "Scans that failed, were rejected or were flagged by a quality check and not accepted were excluded."
    if cohort.scans.id.duplicated().any():
        rule = "the mean of her usable volumes" if settings.repeats == "mean" else f"her {settings.repeats} scan"
        yield f"A woman with several scans contributed {rule}."
    yield f"Gestational age at the scan was {record['ga_source']}."
    if settings.ga_range_days:
        yield "Scans from {:g} to {:g} days were eligible.".format(*settings.ga_range_days)
    if (cohort.scans.exclusion == "multiple_pregnancy").any():
        yield "Multiple pregnancies were excluded."
    if record["sga_definition"]:
        yield f"Small for gestational age (SGA) was defined by {record['sga_definition']}."
    yield "Missing values were not imputed."


def _median(cohort: Cohort) -> Iterator[str]:
    if (model := cohort.model) is None:
        return
    adjusted = f", adjusted for {_and(model.columns[1:])}" if model.covariates else ""
    low, high = model.valid
    equation = (
        f"the log10 of volume as {SHAPES[model.degree]} of {AXIS_NAMES[model.by]} ({low:g} to {high:g} "
        f"{AXIS_UNITS[model.by]}){adjusted}, fitted by least squares to {model.n:,} {model.reference}"
    )
    source = "a model of" if cohort.is_fitted_here else "a previously saved model, applied unchanged, of"
    yield f"The expected median volume came from {source} {equation}."
    yield "Each volume was divided by it to give a multiple of the median (MoM)."
    yield f"Centiles assume that log10 MoM is normal, with a constant SD of {model.residual_sd:.3f}."


def _prediction(results: Results) -> Iterator[str]:
    settings, tables = results.cohort.settings, results.tables
    if tables["roc"].empty:
        return
    marker = "log10 MoM" if settings.mom_scale == "log10_mom" else "the ratio log(volume)/log(median), in mL,"
    yield (
        f"The ability of {marker} to predict {settings.outcome_label} was assessed by the area under the ROC"
        " curve (AUC) with DeLong's interval. A small volume was fixed in advance as the direction of risk,"
        " and all women without the outcome were controls."
    )
    if "detection" in tables:
        rates = _and([f"{100 * rate:g}%" for rate in tables["detection"].target_false_positive_rate])
        yield (
            f"Detection rates are the highest attainable without exceeding {rates} false positives, with"
            " stratified percentile bootstrap intervals in which the cut-off was found anew"
            f" ({settings.resamples:,} resamples, seed {settings.seed})."
        )
    if "models" in tables:
        yield "Odds ratios came from logistic regression, with Wald intervals, after a check for separation."
    if "added_value" in tables:
        predictors = [f"log10 {name}" if name in settings.log10 else name for name in settings.predictors]
        yield (
            f"The value added to a model of {_and(predictors)} was tested by likelihood ratio, in the "
            f"{tables['added_value'].n.iloc[0]:,} women with complete data."
        )
    if "internal_validation" in tables:
        refitted = "both the median and the logistic model" if results.cohort.is_fitted_here else "the logistic model"
        yield (
            f"Optimism in the AUC, the Brier score and calibration was estimated from {settings.resamples:,} "
            f"bootstrap resamples of women, refitting {refitted} in each."
        )


def _checks(results: Results) -> Iterator[str]:
    tables = results.tables
    if "comparison_agreement" in tables:
        yield (
            "Agreement with a second set of volumes was assessed by ICC(2,1), Bland-Altman limits of"
            " agreement and the Wilcoxon signed-rank test with continuity correction."
        )
    if "comparison_auc" in tables:
        yield "The two AUCs were compared by DeLong's paired test."
    if "drift" in tables and tables["drift"].n.any():
        yield (
            f"Drift was examined as the median MoM by {_and(list(tables['drift'].factor.unique()))}, with "
            "Hettmansperger-Sheather intervals."
        )
    if "sensitivity" in tables:
        variants = [name[0].lower() + name[1:] for name in tables["sensitivity"].analysis[1:]]
        yield f"The analysis was repeated {_and(variants)}."
