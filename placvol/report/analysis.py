"""The sections of an analysis's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from markupsafe import Markup

from placvol.cohort.estimate import Estimate
from placvol.cohort.mom import AXIS_NAMES, AXIS_UNITS, typical_woman
from placvol.cohort.prediction import FEW_CASES, cutoff_column
from placvol.cohort.results import Results
from placvol.cohort.select import NOT_VALIDATED
from placvol.report import numbers
from placvol.report.page import Section, render

MAX_ROWS = 60

PROVISIONAL = (
    "PROVISIONAL. These results may rest on drafts from a segmentation model that is not validated on this "
    "study's scans. Do not publish them."
)
SIMULATED = "SIMULATED DATA. These results rest on simulated scans, and say nothing about real pregnancies."


def analysis_sections(
    results: Results,
    figures: Mapping[str, Markup],
    record: Mapping[str, Any],
    methods: str,
    warnings: Sequence[str],
    extra: Sequence[Section],
) -> list[Section]:
    cohort, tables = results.cohort, results.tables
    context = {
        "cohort": cohort,
        "settings": cohort.settings,
        "model": cohort.model,
        "outcome": cohort.settings.outcome_label,
        "auc": results.auc,
        "curves": results.curves,
        "tables": tables,
        "omitted": results.omitted,
        "warnings": warnings,
        "figures": figures,
        "record": record,
        "methods": methods,
        "table": lambda name, *columns, **options: _table(tables, name, columns, **options),
        "cell": cell,
        "few_cases": FEW_CASES,
        "counted": numbers.counted,
        "cutoff": cutoff_column(cohort.settings.mom_scale),
        "unvalidated": int((cohort.scans.exclusion == f"review: {NOT_VALIDATED}").sum()),
        "axis": cohort.model and (AXIS_NAMES[cohort.model.by], AXIS_UNITS[cohort.model.by]),
        "typical": cohort.model and typical_woman(cohort.model),
    }
    titles = {"summary": "Summary", "flow": "Who was analysed"}
    if len(cohort.analysed):
        titles |= {"mom": "Volumes, MoMs and centiles", "prediction": f"Prediction of {context['outcome']}"}
        if "comparison_pairs" in tables or "comparison" in results.omitted:
            titles["comparison"] = "Two sets of volumes"
        titles |= {"curves": "Reference curves", "drift": "Drift", "sensitivity": "Sensitivity analyses"}
    sections = [Section(title, render(f"analysis_{name}.html", **context)) for name, title in titles.items()]
    leading, trailing = ([each for each in extra if each.leads == leads] for leads in (True, False))
    record_section = Section("Methods and record", render("analysis_methods.html", **context))
    return [sections[0], *leading, *sections[1:], *trailing, record_section]


def cell(row: Mapping[str, Any], column: str, shape: str = "") -> str:
    """`shape` is "" for text, "p" for a p-value, "%" for a rate as it was set, or decimals, such as "2" or "1%".

    A column that has `_low` and `_high` beside it is shown with that interval.
    """
    value = row[column]
    if pd.isna(value):
        return numbers.MISSING if shape and column != "missing" else ""
    if not shape:
        return str(value)
    if shape == "%":
        return f"{100 * value:g}%"
    if shape == "p":
        return numbers.p_value(value)
    estimate = (
        Estimate(value, row[f"{column}_low"], row[f"{column}_high"]) if f"{column}_low" in row else Estimate(value)
    )
    return numbers.interval(estimate, int(shape.rstrip("%")), as_percent=shape.endswith("%"))


def _table(
    tables: Mapping[str, pd.DataFrame],
    name: str,
    columns: Sequence[tuple[str, str, str]],
    model: str | None = None,
) -> Markup:
    """`columns` are (heading, column, shape). One that the table lacks is left out, as is an absent table."""
    if name not in tables or tables[name].empty:
        return Markup()
    frame = tables[name] if model is None else tables[name][tables[name].model == model]
    columns = [column for column in columns if column[1] in frame]
    rows = [
        [cell(row, column, shape) for _, column, shape in columns] for row in frame.head(MAX_ROWS).to_dict("records")
    ]
    return render("table.html", columns=columns, rows=rows, total=len(frame), name=name)
