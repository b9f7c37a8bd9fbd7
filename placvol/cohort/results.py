"""Every statistic of a study, as tidy tables. What the data cannot support is named, with the reason."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd

from placvol.clinical.curves import Curve
from placvol.cohort import comparison, describe, flow, prediction, published
from placvol.cohort.cautions import cautions
from placvol.cohort.centiles import CENTILES, centile_tables
from placvol.cohort.cohort import Cohort, build_cohort
from placvol.cohort.drift import drift_table
from placvol.cohort.estimate import Estimate, NotEstimable
from placvol.cohort.link import unmatched
from placvol.cohort.mom import AXES, MomModel
from placvol.cohort.prediction import Tables
from placvol.cohort.roc import auc
from placvol.cohort.sensitivity import sensitivity_table
from placvol.cohort.settings import AnalysisSettings


@dataclass(frozen=True)
class Results:
    cohort: Cohort
    curves: Sequence[Curve]
    auc: Estimate
    tables: Tables
    omitted: dict[str, str]
    warnings: list[str]


def compute(
    scans: pd.DataFrame,
    women: pd.DataFrame,
    settings: AnalysisSettings,
    *,
    curves: Sequence[Curve] = (),
    saved: MomModel | None = None,
    comparison_scans: pd.DataFrame | None = None,
    provisional: bool = False,
) -> Results:
    """`scans` come from `select.as_scans`, and `women` is the clinical table."""
    cohort = build_cohort(scans, women, settings, saved)
    per_woman = flow.mom_table(
        cohort, [name for name in women.columns.drop("outcome_note") if women[name].notna().any()]
    )
    tables = {
        "mom": per_woman.join(published.curve_columns(cohort.scans.loc[per_woman.index], curves)),
        "exclusions": flow.flow_table(cohort),
        "unmatched": unmatched(scans.id, women.id),
    }
    omitted: dict[str, str] = {}

    @contextmanager
    def attempt(part: str) -> Iterator[None]:
        try:
            yield
        except NotEstimable as error:
            omitted[part] = str(error)

    if len(cohort.analysed) < len(scans):
        tables["excluded_scans"] = flow.excluded_scans(cohort)
        tables["excluded_by_reason"] = flow.by_reason(cohort, provisional)
        tables["excluded_by_group"] = flow.excluded_against_analysed(cohort)
    if len(cohort.analysed):
        tables["table1"] = describe.table1(cohort)
        tables["by_week"] = describe.by_week(cohort)
        tables["reference_curves"] = published.deviation_by_week(cohort.women, curves)
    with attempt("centiles"):
        tables |= centile_tables(cohort)

    area, models = Estimate(), []
    with attempt("roc"):
        risk, cases = cohort.risk_and_cases()
        area = auc(risk, cases)
        tables["roc"] = prediction.roc_table(risk, cases, settings.mom_scale)
        tables["detection"] = prediction.detection_table(risk, cases, settings)
        with attempt("logistic"):
            models += prediction.volume_model(cohort)
        if settings.predictors:
            with attempt("added_value"):
                models += prediction.nested_models(cohort)
    if models:
        tables |= prediction.model_tables(models, settings)
    validations, calibrations = [], {}
    for model in models:
        with attempt(f"validation: {model.name}"):
            validations.append(prediction.validation_row(model, cohort))
            calibrations[model.name] = prediction.calibration_table(model)
    if validations:
        tables |= {
            "internal_validation": pd.DataFrame(validations),
            "calibration": prediction.stack(calibrations),
        }

    unpaired: list[str] = []
    if comparison_scans is not None:
        with attempt("comparison"):
            shared, unpaired = comparison.shared_women(cohort, comparison_scans, women)
            first, second = comparison.paired_cohorts(cohort, scans, comparison_scans, shared)
            tables |= comparison.agreement_tables(first, second)
            tables |= comparison.paired_roc_tables(first, second)
    with attempt("drift"):
        tables["drift"] = drift_table(cohort)
    with attempt("sensitivity"):
        tables["sensitivity"] = sensitivity_table(cohort, scans, women, provisional)

    tables = _always_there(tables, settings)
    return Results(cohort, curves, area, tables, omitted, [*cautions(cohort, area, tables), *unpaired])


def _always_there(tables: Tables, settings: AnalysisSettings) -> Tables:
    """Other programs rely on four tables, so those are kept, as a header, when they have no rows."""
    headers = {
        "mom": list(tables["mom"]),
        "exclusions": list(tables["exclusions"]),
        "roc": [
            "false_positive_rate",
            "sensitivity",
            "specificity",
            prediction.cutoff_column(settings.mom_scale),
        ],
        "centiles": [AXES[settings.mom_by], *(f"p{k}_ml" for k in CENTILES)],
    }
    empty = {name: pd.DataFrame(columns=columns) for name, columns in headers.items()}
    return empty | {name: table for name, table in tables.items() if len(table)}
