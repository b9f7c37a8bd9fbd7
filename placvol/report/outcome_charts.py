"""Figures of prediction, agreement and drift. Call them inside `figure.style()`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from placvol.report.figure import BLUE, GREEN, GREY, RED, new_figure
from placvol.report.volume_charts import points

COLOURS = (BLUE, RED, GREEN)
DASHES = ("-", "--", "-.")


def roc_chart(curves: Mapping[str, pd.DataFrame]) -> Figure:
    """`curves` by their labels."""
    figure, (axes,) = new_figure(size=(5.2, 5.3))
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    for (label, curve), colour, dashes in zip(curves.items(), COLOURS, DASHES, strict=False):
        axes.plot(curve.false_positive_rate, curve.sensitivity, dashes, color=colour, label=label, clip_on=False)
    axes.set(
        xlim=(0, 1),
        ylim=(0, 1),
        xlabel="False-positive rate (1 − specificity)",
        ylabel="Detection rate (sensitivity)",
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", fontsize=8.5, frameon=True, edgecolor="none")
    return figure


def calibration_chart(calibration: pd.DataFrame) -> Figure:
    models = calibration.groupby("model", sort=False)
    figure, panels = new_figure(len(models), size=(1.6 + 2.3 * len(models), 3.4))
    top = min(1.05 * max(calibration.observed_high.max(), calibration.predicted.max()), 1)
    for axes, (name, groups) in zip(panels, models, strict=True):
        axes.plot([0, top], [0, top], ":", color=GREY, linewidth=1)
        axes.vlines(groups.predicted, groups.observed_low, groups.observed_high, color=BLUE, linewidth=1)
        axes.plot(groups.predicted, groups.observed, "o", color=BLUE, markersize=4, clip_on=False)
        axes.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted risk", title=str(name).capitalize())
        axes.locator_params(nbins=4)
    panels[0].set_ylabel("Observed rate")
    return figure


def agreement_chart(pairs: pd.DataFrame, agreement: pd.DataFrame) -> Figure:
    figure, (differences, ratios) = new_figure(2, size=(7.5, 3.6))
    first, second, value = pairs.volume_ml, pairs.comparison_volume_ml, agreement.set_index("measure").value
    for axes, y, label, bias, unit in (
        (differences, first - second, "Main − comparison (mL)", "Mean difference, mL", "mL"),
        (ratios, first / second, "Main / comparison", "Geometric mean ratio", "ratio"),
    ):
        points(axes, (first + second) / 2, y, GREY)
        axes.axhline(value[bias], color=BLUE)
        for side in ("Lower", "Upper"):
            axes.axhline(value[f"{side} limit of agreement, {unit}"], color=BLUE, linestyle="--")
        axes.set(xlabel="Mean of the two volumes (mL)", ylabel=label)
    return figure


def drift_chart(groups: pd.DataFrame, tolerance: float) -> Figure:
    """A row for each group, in the table's order, which is no ranking."""
    figure, (axes,) = new_figure(size=(7.5, 1.3 + 0.22 * len(groups)), left=2.8)
    rows, colours = np.arange(len(groups)), np.where(groups.flag == "", BLUE, RED)
    axes.axvspan(1 - tolerance, 1 + tolerance, color="#eceff2")
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.hlines(rows, groups.median_mom_low, groups.median_mom_high, colors=list(colours))
    axes.scatter(groups.median_mom, rows, s=18, c=colours, zorder=3)
    labels = [
        f"{row.factor} {row.group if len(row.group) < 21 else row.group[:19] + '…'} ({row.n:,})"
        for row in groups.itertuples()
    ]
    axes.set_yticks(rows, labels, size=9)
    axes.set(ylim=(len(groups) - 0.4, -0.6), xlabel="Median MoM, with 95% interval")
    return figure
