"""Which figures an analysis has, each with its caption."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from placvol.cohort.estimate import Estimate
from placvol.cohort.mom import AXIS_NAMES
from placvol.cohort.results import Results
from placvol.report import outcome_charts, volume_charts
from placvol.report.numbers import counted, interval

MAX_DRIFT_ROWS = 60

Drawn = tuple[str, Figure, str]


def draw_figures(results: Results) -> Iterator[Drawn]:
    """Yield name, figure and caption. Call it inside `figure.style()`."""
    analysed, outcome = results.cohort.analysed, results.cohort.settings.outcome_label
    end = f"{counted(len(analysed), 'woman', 'women')} analysed"
    if analysed.case.notna().any():
        end += f", {analysed.case.sum():,.0f} with {outcome}"
    yield (
        "flow",
        volume_charts.flow_chart(results.tables["exclusions"], end),
        "Each scan is counted once, under the first reason that applies.",
    )
    if len(analysed):
        yield from _of_volumes(results)
        yield from _of_prediction(results)
        yield from _of_checks(results)


def _of_volumes(results: Results) -> Iterator[Drawn]:
    cohort, tables, women = results.cohort, results.tables, results.cohort.women
    for name in ("centiles", "centiles_by_crl", "centiles_by_ga"):
        if name in tables:
            caption = f"Placental volume by {AXIS_NAMES[tables[name].columns[0]]}"
            caption += ", with the centiles of the reference group." if len(tables[name]) else "."
            yield name, volume_charts.centile_chart(cohort, tables[name], results.curves[0]), caption
    if women.ga_days.notna().any():
        caption = "By week: the median, the quartiles, and whiskers to 1.5 interquartile ranges."
        yield "by_week", volume_charts.week_boxes(women), caption
    if women.in_reference.sum() > 2:
        caption = "The reference group's log10 MoM. The centiles hold where the points of the Q-Q plot follow the line."
        yield "normality", volume_charts.normality_chart(women[women.in_reference]), caption
    for by, name in (("ga_days", "reference_curves"), ("crl_mm", "reference_curves_by_crl")):
        curves = [c for c in results.curves if c.by == by and women[by].between(*c.valid_range).any()]
        if curves:
            caption = "Reference curves, each over its own range. A band is drawn only where the source gives one."
            yield name, volume_charts.curves_chart(women, curves), caption


def _auc(row: pd.Series, name: str = "auc") -> str:
    return f"AUC {interval(Estimate(row[name], row[f'{name}_low'], row[f'{name}_high']))}"


def _of_prediction(results: Results) -> Iterator[Drawn]:
    tables, outcome = results.tables, results.cohort.settings.outcome_label
    if len(tables["roc"]):
        caption = f"ROC curve of a small placental volume for {outcome}. The dotted diagonal is chance."
        yield "roc", outcome_charts.roc_chart({f"AUC {interval(results.auc)}": tables["roc"]}), caption
    if "models_roc" in tables:
        models = tables["models"].set_index("model")
        curves = {
            f"{str(name).capitalize()}: {_auc(models.loc[name])}": curve
            for name, curve in tables["models_roc"].groupby("model", sort=False)
        }
        yield "models_roc", outcome_charts.roc_chart(curves), "Apparent ROC curves, without and with volume."
    if "calibration" in tables:
        caption = "Apparent calibration, by groups of predicted risk, with 95% intervals. The diagonal is perfect."
        yield "calibration", outcome_charts.calibration_chart(tables["calibration"]), caption


def _of_checks(results: Results) -> Iterator[Drawn]:
    tables = results.tables
    if "comparison_pairs" in tables:
        pairs = tables["comparison_pairs"]
        caption = "Bland-Altman plots, with the bias (solid) and the 95% limits of agreement (dashed)."
        yield (
            "comparison_agreement",
            outcome_charts.agreement_chart(pairs, tables["comparison_agreement"]),
            caption,
        )
        if pairs.ga_days.notna().any():
            second = pairs.assign(volume_ml=pairs.comparison_volume_ml, mom=pairs.comparison_mom)
            yield "comparison_by_week", volume_charts.week_boxes(second), "The comparison volumes by week."
    if "comparison_auc" in tables:
        row, curve = tables["comparison_auc"].iloc[0], tables["comparison_roc"].groupby("volumes").get_group
        curves = {
            f"Main: {_auc(row)}": curve("main"),
            f"Comparison: {_auc(row, 'comparison_auc')}": curve("comparison"),
        }
        yield (
            "comparison_roc",
            outcome_charts.roc_chart(curves),
            "ROC curves of both sets of volumes, on the same women.",
        )
    if "drift" in tables:
        settings = results.cohort.settings
        groups = tables["drift"][tables["drift"].n >= settings.min_group]
        if len(groups) > 1:
            caption = (
                f"Median MoM of groups of at least {settings.min_group} women, with their number. The band is"
                " the tolerance."
            )
            if len(groups) > MAX_DRIFT_ROWS:
                caption += f" Of {len(groups)} groups, those flagged and the largest are shown."
                priority = groups.n + (groups.flag != "") * groups.n.max()
                groups = groups.loc[priority.nlargest(MAX_DRIFT_ROWS).index].sort_index()
            yield "drift", outcome_charts.drift_chart(groups, settings.drift_tolerance), caption
