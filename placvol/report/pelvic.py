"""The report of `placvol pelvic-floor`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from placvol.measure.status import NOT_VALIDATED
from placvol.pelvic.agreement import Agreement
from placvol.pelvic.checks import REASONS
from placvol.pelvic.inputs import MANOEUVRES
from placvol.pelvic.measure import MEASUREMENTS
from placvol.pelvic.tables import by_manoeuvre, summary_table
from placvol.report.figure import BLUE, GREEN, GREY, ORANGE, RED, publish, style
from placvol.report.numbers import counted
from placvol.report.page import Section, render, write_page
from placvol.report.pelvic_overlay import COLOURS, SIDE
from placvol.study.validation import Validation

_PAGE_SIZE = 30
_INEXACT_GREY = {
    "strongest_channel": "Tinted images, whose echogenicity is that of their strongest colour channel: {}. "
    "Compare it only between images of one tint, or export them in grey.",
    "stretched": "Pictures of over 8 bits, whose echogenicity is relative to their brightest pixel: {}.",
}


def write_report(
    folder: Path,
    table: pd.DataFrame,
    agreement: Agreement | None,
    validation: Validation | None,
    warnings: Sequence[str],
) -> None:
    mark = "SIMULATED" if table["simulated"].any() else ""
    sections = [Section("Measurements", _measurements(table, warnings))]
    if validation:
        sections.append(Section("Validation", render("pelvic_validation.html", validation=validation)))
    if agreement:
        sections.append(Section("Agreement", _agreement(folder, agreement, mark)))
    sections.append(Section("Images", _images(table)))

    banners = ["These results come from simulated images."] if mark else []
    if drafts := int(table["reason"].str.contains(NOT_VALIDATED).sum()):
        banners.append(f"Drafts, from a model that is not validated for them: {counted(drafts, 'image')}.")
    write_page(folder / "report.html", "Pelvic floor", sections, banners)


def _measurements(table: pd.DataFrame, warnings: Sequence[str]) -> Markup:
    reasons = Counter(code for codes in table["reason"][table["status"] == "review"] for code in codes.split(";"))
    greys = table["grey_from"].value_counts()
    return render(
        "pelvic_measurements.html",
        statuses=table["status"].value_counts().to_dict(),
        external=int((table["measured_by"][table["status"] != "failed"] == "external").sum()),
        warnings=[*warnings, *(text.format(greys[kind]) for kind, text in _INEXACT_GREY.items() if kind in greys)],
        titles=list(MEASUREMENTS.values()),
        summary=_grouped(summary_table(table)),
        reasons=[(code, count, REASONS[code]) for code, count in reasons.most_common()],
        failed=table[table["status"] == "failed"].to_dict("records"),
    )


def _agreement(folder: Path, agreement: Agreement, mark: str) -> Markup:
    table, pairs = agreement.agreement_table(), agreement.pairs
    caption = "Bland-Altman plots, with the mean difference and the limits of agreement of all manoeuvres together."
    figure = Markup()
    if len(agreement.complete) > 1:
        figure = publish(_bland_altman(agreement.complete, table), folder / "bland_altman.svg", caption, mark)
    return render(
        "pelvic_agreement.html",
        counted=len(agreement.counted),
        complete=len(agreement.complete),
        titles=list(MEASUREMENTS.values()),
        overlap=_grouped(agreement.overlap_table()),
        agreement=_grouped(table),
        figure=figure,
        left_out=pairs[pairs["not_counted"] != ""].to_dict("records"),
    )


@style()
def _bland_altman(pairs: pd.DataFrame, table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 5.4))
    margins = {"left": 0.1, "right": 0.98, "bottom": 0.1, "top": 0.93, "wspace": 0.35, "hspace": 0.4}
    *panels, spare = figure.subplots(2, 3, gridspec_kw=margins).flat
    colours = dict(zip(MANOEUVRES, (BLUE, ORANGE, GREEN, GREY), strict=True))
    for axes, (name, title) in zip(panels, MEASUREMENTS.items(), strict=True):
        for manoeuvre, part in by_manoeuvre(pairs):
            ours, theirs = part[name], part[f"reference_{name}"]
            look: dict[str, Any] = {"s": 12, "linewidths": 0, "rasterized": len(pairs) > 1000}
            axes.scatter((ours + theirs) / 2, ours - theirs, c=colours[manoeuvre], label=manoeuvre.title(), **look)
        pooled = table[table["measurement"] == name].iloc[-1]
        for column, line in ("difference", "-"), ("lower_limit", "--"), ("upper_limit", "--"):
            axes.axhline(pooled[column], color=RED, linestyle=line, linewidth=1)
        axes.set_xlabel(title)
    for axes in panels[::3]:
        axes.set_ylabel("Measured − reference")
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", markerscale=2)
    return figure


def _images(table: pd.DataFrame) -> Markup:
    shown = table[table["status"] != "failed"].assign(url=table["id"].map(quote))
    shown = shown.iloc[shown["reason"].isin(["", NOT_VALIDATED]).argsort(kind="stable")]
    groups = {name: part.to_dict("records") for name, part in by_manoeuvre(shown)}
    return render("pelvic_images.html", groups=groups, page_size=_PAGE_SIZE, side=SIDE, colours=COLOURS)


def _grouped(table: pd.DataFrame) -> dict[str, list[Any]]:
    return {str(name): part.to_dict("records") for name, part in table.groupby("manoeuvre", sort=False)}
