"""What a reader must know before believing the numbers."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from placvol.cohort.cohort import Cohort
from placvol.cohort.covariates import labels
from placvol.cohort.estimate import Estimate
from placvol.cohort.flow import one_scan_each
from placvol.cohort.intervals import median
from placvol.cohort.link import describe_unmatched
from placvol.cohort.prediction import FEW_CASES
from placvol.tables.problems import listed

SMALL_REFERENCE = 100
CASES_PER_TERM = 10
MOST_EXCLUDED = 0.2
OUTLIER_SDS = 5
# No placenta from the first trimester to term has a median outside this; litres and mm3 do.
PLAUSIBLE_MEDIAN_ML = (5, 2000)
# Volumes of 12 weeks that are paired with the GA at birth come to a tenth of León's.
LEAST_RATIO_TO_LEON = 0.3
# A straight line in log volume holds over about this many days.
LINEAR_SPAN_DAYS = 42


def cautions(cohort: Cohort, auc: Estimate, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    found = describe_unmatched(tables["unmatched"], 8) if "unmatched" in tables else []
    found += _of_range(cohort)
    if "leon_ratio" in tables["mom"] and (ratio := tables["mom"].leon_ratio.dropna().median()) < LEAST_RATIO_TO_LEON:
        found.append(
            f"The volumes are only {ratio:.0%} of León's curve at these gestational ages. Check that the clinical"
            " table gives GA at the scan, not at birth, and that the volumes are in mL."
        )
    if not cohort.analysed.empty:
        found += [*_of_scans(cohort), *_of_median(cohort), *_of_prediction(cohort, auc, tables)]
    if "drift" in tables:
        drifting = tables["drift"].query("flag in ('low', 'high')")
        if len(drifting):
            groups = (f"{row.factor} {row.group} ({row.median_mom:.2f})" for row in drifting.itertuples())
            found.append(f"The median MoM is away from 1 for {listed(groups, 8)}. See Drift.")
    return found


def _of_range(cohort: Cohort) -> Iterator[str]:
    """The values for which women got no MoM."""
    lost = cohort.scans[cohort.scans.exclusion == "outside_mom_model"]
    if (model := cohort.model) is None or lost.empty:
        return
    outside: dict[str, np.ndarray] = {model.by: ~lost[model.by].between(*model.valid).to_numpy()}
    outside |= {term.column: np.isnan(term.encode(lost[term.column])).any(axis=1) for term in model.covariates}
    covered = {model.by: "{:g} to {:g}".format(*model.valid)} | {term.column: term.covers for term in model.covariates}
    for column, where in outside.items():
        if where.any():
            values = (
                f"{value} (ID {name})" for name, value in zip(lost.id[where], labels(lost[column][where]), strict=True)
            )
            yield f"The median covers {column} of {covered[column]}, so there is no MoM for {listed(values, 8)}."


def _of_scans(cohort: Cohort) -> Iterator[str]:
    women, everyone = cohort.women, len(one_scan_each(cohort))
    if (lost := 1 - len(cohort.analysed) / everyone) > MOST_EXCLUDED:
        yield f"{lost:.0%} of the scanned women are excluded, which can bias the result. See Who was analysed."
    if trained := cohort.analysed.used_in_training.sum():
        yield (
            f"The segmentation model was trained on the scans of {trained:,} analysed women, so their volumes"
            " may be better than it would give on new scans. mom.csv marks them; Sensitivity analyses leaves"
            " them out."
        )
    if not PLAUSIBLE_MEDIAN_ML[0] <= women.volume_ml.median() <= PLAUSIBLE_MEDIAN_ML[1]:
        yield f"The median volume is {women.volume_ml.median():.3g} mL. Check that the volumes are in mL."
    if cohort.settings.repeats == "mean" and (women.n_scans > 1).any():
        yield (
            f"{(women.n_scans > 1).sum():,} volumes are means of repeated scans. That is right only for scans"
            " of one visit, since each woman has one gestational age."
        )
    if (cohort.scans.exclusion == "repeat_scan").any():
        yield (
            f"Of repeated scans the {cohort.settings.repeats} was used, by the volumes table's scan_date or"
            " else its order of rows. The clinical table's gestational age must be that scan's."
        )


def _of_median(cohort: Cohort) -> Iterator[str]:
    model, women = cohort.model, cohort.women
    if cohort.model_note:
        yield cohort.model_note
    if model is None:
        return
    if model.n < SMALL_REFERENCE:
        yield f"The median rests on only {model.n} women, so MoMs are rough and the outer centiles unreliable."
    if model.degree == 0:
        yield f"The whole reference group has the same {model.by}, so the median is one number."
    if model.by == "ga_days" and model.degree == 1 and np.ptp(model.valid) > LINEAR_SPAN_DAYS:
        yield (
            f"Gestational age runs from {model.valid[0]:.0f} to {model.valid[1]:.0f} days. Check the extremes"
            " for typing errors; then limit ga_range_days, or raise mom_degree, since growth is not a"
            " straight line."
        )
    # A wild value inflates the SD that would expose it, so this spread comes from the quartiles.
    low, middle, high = women.log10_mom.quantile([0.25, 0.5, 0.75])
    outliers = women.id[abs(women.log10_mom - middle) > max(OUTLIER_SDS * (high - low) / (2 * ndtri(0.75)), 0.5)]
    if len(outliers):
        yield f"These volumes are far from the rest, and are still in the analysis. Check them: {listed(outliers, 8)}."
    if not cohort.is_fitted_here:
        centre, tolerance = median(women.mom[women.in_reference]), cohort.settings.drift_tolerance
        if centre.high < 1 - tolerance or centre.low > 1 + tolerance:
            yield f"The saved model does not fit this cohort: the median MoM is {centre.value:.2f}, and should be 1."


def _of_prediction(cohort: Cohort, auc: Estimate, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    if np.isnan(auc.value):
        return
    if (fewer := cohort.analysed.case.value_counts().min()) < 3 * FEW_CASES:
        yield (
            f"The smaller outcome group has only {fewer} women. The intervals are approximate, and may be too narrow."
        )
    if np.isnan(auc.low):
        yield (
            "The AUC has no interval, because DeLong's variance is zero: the groups do not overlap, or all MoMs tie."
        )
    if auc.value < 0.5:
        yield "The AUC is under 0.5: here the cases had the larger placentas. Check how the outcome is coded."
    for model in tables.get("models", pd.DataFrame()).itertuples():
        if model.terms > 1 and (fewer := min(model.cases, model.n - model.cases)) < CASES_PER_TERM * model.terms:
            yield f"With {model.terms} terms for {fewer} events, the {model.model} model is probably overfitted."
