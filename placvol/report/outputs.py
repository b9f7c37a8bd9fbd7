"""Writing every file of an analysis."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from placvol.cohort.results import Results
from placvol.files import write_text
from placvol.report.analysis import PROVISIONAL, SIMULATED, analysis_sections
from placvol.report.analysis_figures import draw_figures
from placvol.report.figure import publish, style
from placvol.report.folder import claim
from placvol.report.methods import methods_text
from placvol.report.page import Section, write_page
from placvol.tables.write import write_csv, write_workbook

FORMAT_VERSION = 1
MOM_MODEL = "mom_model.json"

# These have a row for each woman or threshold, and would swamp results.json.
LONG_TABLES = {
    "mom",
    "roc",
    "models_roc",
    "comparison_roc",
    "comparison_pairs",
    "excluded_scans",
    "unmatched",
}


def write_analysis(
    results: Results,
    folder: Path,
    record: Mapping[str, Any],
    warnings: Sequence[str],
    sections: Sequence[Section],
    inputs: Sequence[Path],
    link_scans: bool = False,
) -> dict[str, Any]:
    """Write every file, results.json last, and return what that holds."""
    marks = {mark: True for mark in ("provisional", "simulated") if record[mark]}
    tables = {name: table.assign(**dict.fromkeys(marks, 1)) for name, table in results.tables.items()}
    methods = methods_text(results, record)
    texts = {"methods.txt": methods}
    if (model := results.cohort.model) and results.cohort.is_fitted_here:
        texts[MOM_MODEL] = model.model_copy(update=marks).model_dump_json(indent=2)
    with style():
        drawn = list(draw_figures(results))

    names = [*(f"{name}.csv" for name in tables), *(f"figures/{name}.svg" for name, _, _ in drawn), *texts]
    claim(folder, [*names, "tables.xlsx", "report.html", "results.json"], inputs)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    write_workbook(tables, folder / "tables.xlsx")
    for name, text in texts.items():
        write_text(folder / name, text + "\n")
    stamp = ", ".join(marks).upper()
    figures = {
        name: publish(figure, folder / f"figures/{name}.svg", caption, stamp, link_scans)
        for name, figure, caption in drawn
    }
    write_page(
        folder / "report.html",
        f"Placental volume study{f' ({stamp.lower()})' if stamp else ''}",
        analysis_sections(results, figures, _plain(record), methods, warnings, sections),
        [banner for mark, banner in (("provisional", PROVISIONAL), ("simulated", SIMULATED)) if mark in marks],
    )
    summary = _plain(_summary(results, record, warnings, methods))
    write_text(folder / "results.json", json.dumps(summary, indent=1, allow_nan=False) + "\n")
    return summary


def _summary(results: Results, record: Mapping[str, Any], warnings: Sequence[str], methods: str) -> dict[str, Any]:
    cohort = results.cohort
    analysed, (auc, *limits) = cohort.analysed, astuple(results.auc)

    def count(column: str) -> int | None:
        return int(analysed[column].sum()) if analysed[column].notna().any() else None

    return {
        "format_version": FORMAT_VERSION,
        "provisional": record["provisional"],
        "simulated": record["simulated"],
        "n": len(analysed),
        "n_sga": count("sga"),
        "auc": auc,
        "auc_ci": limits if all(map(isfinite, limits)) else None,
        "outcome": cohort.settings.outcome,
        "n_cases": count("case"),
        "n_scans": len(cohort.scans),
        "n_with_mom": cohort.women.mom.count(),
        "n_used_in_training": analysed.used_in_training.sum(),
        "warnings": warnings,
        "not_computed": results.omitted,
        "methods": methods,
        "mom_model": cohort.model and cohort.model.model_dump(mode="json"),
        "tables": {name: table.to_dict("records") for name, table in results.tables.items() if name not in LONG_TABLES},
        "record": record,
    }


def _plain(value: Any) -> Any:
    """JSON has no NaN, and knows nothing of numpy."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if value is pd.NA or (isinstance(value, float) and not isfinite(value)) else value
