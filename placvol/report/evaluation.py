"""The report of an evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from placvol.evaluate.results import Evaluation, Results
from placvol.evaluate.summary import Summary, sized
from placvol.report import evaluation_figures as figures
from placvol.report.figure import publish, style
from placvol.report.numbers import counted, number
from placvol.report.page import Section, render, write_page

SIMULATED = "These scans are simulated. The figures say nothing about accuracy on real scans."
WORST_SHOWN, PROBLEMS_SHOWN = 10, 200


@dataclass(frozen=True)
class _Gallery:
    folder: Path
    mark: str

    def show(self, figure: Figure, name: str, caption: str) -> Markup:
        return publish(figure, self.folder / f"evaluation_{name}.svg", caption, self.mark)


def headlines(results: Results) -> Iterator[str]:
    if results.simulated:
        yield SIMULATED
    for summary in results.summaries:
        dice = summary.metrics["dice"]
        yield (
            f"{_title(summary, results)}: mean Dice {number(dice.mean, 4)}, median {number(dice.median, 4)}, "
            f"on {counted(dice.n, 'scan')}."
        )
    for model, positions in results.positions.items():
        accuracy = number(positions.balanced_accuracy, 3)
        yield f"{model}: balanced accuracy of position {accuracy}, on {counted(positions.n, 'scan')}."


def write_report(evaluation: Evaluation, output: Path) -> None:
    results = evaluation.results
    gallery = _Gallery(output / "figures", "SIMULATED" if results.simulated else "")
    for earlier in gallery.folder.glob("evaluation_*.svg"):
        earlier.unlink()
    with style():
        sections = list(_sections(evaluation, gallery))
    write_page(output / "report.html", "Evaluation of masks", sections, [SIMULATED] * results.simulated)


def _sections(evaluation: Evaluation, gallery: _Gallery) -> Iterator[Section]:
    results, table = evaluation.results, evaluation.tables.models

    def section(title: str, template: str, **context: Any) -> Section:
        shared = {"results": results, "names": figures.NAMES, "units": figures.UNITS}
        return Section(title, render(f"evaluation_{template}.html", **shared, **context))

    yield section("Summary", "summary")
    for index, summary in enumerate(results.summaries, 1):
        rows = table[table[["model", "rater", "label"]].eq([summary.model, summary.rater, summary.label]).all(axis=1)]
        if summary.metrics["dice"].n:
            suffix = f"_{index}" if len(results.summaries) > 1 else ""
            worst = rows.nsmallest(WORST_SHOWN, "dice").to_dict("records")
            drawn = _figures(summary, rows, gallery, suffix)
            yield section(_title(summary, results), "detail", summary=summary, worst=worst, figures=drawn)
    if results.paired_tests:
        caption = "Each model on all of its scans, against {}, for label {}. Range, quartiles and median."
        parts = table.dropna(subset="dice").groupby(["rater", "label"], sort=False)
        drawn_models = [
            gallery.show(figures.boxes(rows, "model"), f"models_{index}", caption.format(*key))
            for index, (key, rows) in enumerate(parts, 1)
        ]
        yield section("Comparison of models", "comparison", figures=drawn_models)
    if results.between_raters or results.energy_distance:
        yield section("Raters and samples", "raters")
    if results.positions:
        yield section("Position", "positions")
    failed = [rows[rows["status"] == "failed"] for rows in (table, evaluation.tables.raters)]
    failures = {(row.id, row.message): row for rows in failed[::-1] for row in rows.itertuples()}
    if failures or results.unpaired:
        yield section("Not scored", "problems", failures=list(failures.values()), most=PROBLEMS_SHOWN)


def _figures(summary: Summary, rows: pd.DataFrame, gallery: _Gallery, suffix: str) -> dict[str, Markup]:
    caption = "Distributions of the metrics. The dashed line is the median."
    drawn = {"histograms": gallery.show(figures.histograms(rows), f"histograms{suffix}", caption)}
    if summary.size.bland_altman.n > 1:
        caption = (
            "Left: sizes, with the line of equality. Right: Bland-Altman plot, with the bias, the 95% limits "
            "of agreement, and their 95% intervals."
        )
        figure = figures.agreement(sized(rows), summary.size)
        drawn["agreement"] = gallery.show(figure, f"agreement{suffix}", caption)
    if len(placed := rows[(rows["position"] != "") & rows["dice"].notna()]):
        caption = "Results by true position. Range, quartiles and median."
        drawn["positions"] = gallery.show(figures.boxes(placed, "position"), f"positions{suffix}", caption)
    return drawn


def _title(summary: Summary, results: Results) -> str:
    label = f", label {summary.label}" if len(results.labels) > 1 else ""
    return f"{summary.model} against {summary.rater}{label}"
