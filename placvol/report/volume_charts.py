"""Figures of who was analysed, and of volumes and MoMs. Call them inside `figure.style()`."""

from collections.abc import Sequence
from textwrap import fill, shorten

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, MultipleLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from placvol.clinical.curves import Curve
from placvol.cohort.cohort import Cohort
from placvol.cohort.describe import weeks
from placvol.report.figure import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, name_points, new_figure
from placvol.report.numbers import counted

# Beyond this many, points become one embedded picture, so that the page stays quick.
MAX_VECTOR_POINTS = 1000
CURVE_COLOURS = (GREEN, ORANGE, PINK, SKY, RED, "#555555")
VOLUME = "Placental volume (mL)"


def points(axes: Axes, x: ArrayLike, y: ArrayLike, colour: str, label: str = "") -> Line2D:
    """Smaller and fainter as they grow in number."""
    n = max(np.size(x), 1)
    return axes.plot(
        x, y, "o", color=colour, label=label, markeredgewidth=0, rasterized=n > MAX_VECTOR_POINTS,
        markersize=np.clip(12 / n**0.22, 1.5, 5), alpha=np.clip(3 / n**0.25, 0.2, 0.8),
    )[0]  # fmt: skip


def side_legend(axes: Axes) -> None:
    """Its labels start with a space, since matplotlib hides one that starts with an underscore."""
    legend = axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
    for line in legend.get_lines():
        line.set(alpha=1, markersize=5)


def flow_chart(flow: pd.DataFrame, analysed: str) -> Figure:
    """One row of the drawing is one unit of height."""
    steps = flow.iloc[1:]
    figure = Figure(figsize=(7.5, 0.27 * len(steps) + 1.5))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(len(steps) + 3.8, -1.7), xticks=[], yticks=[])
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": "black"}
    end = len(steps) + 2.6
    axes.annotate("", (0.06, end - 0.55), (0.06, 0), arrowprops={"arrowstyle": "-|>", "color": "black"})
    axes.text(0.02, 0, counted(flow.remaining.iloc[0], "scan"), va="center", bbox=box)
    for row, step in enumerate(steps.itertuples()):
        axes.plot([0.06, 0.1], [row + 1.6] * 2, color="black", linewidth=0.8)
        axes.text(0.19, row + 1.6, f"−{step.excluded:,}", ha="right", va="center", weight="bold")
        axes.text(0.205, row + 1.6, shorten(step.description, 85, placeholder="…"), va="center", size=9)
    axes.text(0.02, end, analysed, va="center", bbox=box)
    return figure


def _x(axes: Axes, by: str, values: ArrayLike) -> np.ndarray:
    axes.set_xlabel("Gestational age (weeks)" if by == "ga_days" else "Crown-rump length (mm)")
    return np.asarray(values, dtype=float) / (7 if by == "ga_days" else 1)


def _grid(values: pd.Series, curve: Curve) -> np.ndarray:
    """Over the cohort's range, as far as the curve holds."""
    low, high = max(values.min() - 1, curve.valid_range[0]), min(values.max() + 1, curve.valid_range[1])
    return np.linspace(low, high, 60 if low < high else 0)


def centile_chart(cohort: Cohort, centiles: pd.DataFrame, overlay: Curve) -> Figure:
    by, women, outcome = centiles.columns[0], cohort.women, cohort.settings.outcome_label
    figure, (axes,) = new_figure(right=2.0)
    cases = women.case == 1
    others = f"No {outcome}" if women.case.notna().all() else f"No {outcome} recorded" if cases.any() else "Women"
    for group, colour, label in ((women[~cases], GREY, others), (women[cases], RED, outcome)):
        if len(group):
            line = points(axes, _x(axes, by, group[by]), group.volume_ml, colour, f" {fill(label[:60], 20)}")
            name_points(line, group.scan)
    x, marker = _x(axes, by, centiles[by]), "_" if len(centiles) == 1 else ""
    for columns, dashes, label in (
        (["p50_ml"], "-", " Median"),
        (["p10_ml", "p90_ml"], "--", " 10th, 90th centile"),
        (["p3_ml", "p97_ml"], ":", " 3rd, 97th centile"),
    ):
        if len(centiles):
            axes.plot(x, centiles[columns].to_numpy(), color=BLUE, linestyle=dashes, marker=marker)[0].set_label(label)
    if overlay.by == by and len(grid := _grid(women[by], overlay)):
        axes.plot(_x(axes, by, grid), overlay.volume_ml(grid), "-.", color=GREEN, label=f" {overlay.label}")
    axes.set(ylabel=VOLUME, ylim=(0, None))
    side_legend(axes)
    return figure


def curves_chart(women: pd.DataFrame, curves: Sequence[Curve]) -> Figure:
    """The curves share one `by`."""
    by = curves[0].by
    figure, (axes,) = new_figure(size=(8, 4), right=3.2)
    name_points(points(axes, _x(axes, by, women[by]), women.volume_ml, GREY, " This cohort"), women.scan)
    for number, curve in enumerate(curves):
        grid, colour = _grid(women[by], curve), CURVE_COLOURS[number % len(CURVE_COLOURS)]
        if len(grid):
            x, band = _x(axes, by, grid), curve.centiles_ml(grid)
            label = f" {fill(curve.label[:80], 36)}"
            axes.plot(x, curve.volume_ml(grid), color=colour, linewidth=2, label=label)
            if band:
                outer = min(band), max(band)
                lines = axes.plot(x, band[outer[0]], ":", x, band[outer[1]], ":", color=colour)
                lines[0].set_label(" Its centiles {:g} and {:g}".format(*outer))
    axes.set(ylabel=VOLUME, ylim=(0, None))
    side_legend(axes)
    return figure


def week_boxes(women: pd.DataFrame) -> Figure:
    """As Figure 4 of Looney 2018. `women` has ga_days, volume_ml, mom, and scan if it is known."""
    groups = dict(list(women.groupby(weeks(women))))
    columns = {"volume_ml": VOLUME} | ({"mom": "log10 MoM"} if women.mom.notna().all() else {})
    figure, panels = new_figure(len(columns), size=(7.5, 3.6))
    for axes, (column, label) in zip(panels, columns.items(), strict=True):
        values = [np.log10(group.mom) if column == "mom" else group[column] for group in groups.values()]
        drawn = axes.boxplot(
            values, positions=list(groups), widths=0.55, manage_ticks=False, showcaps=False,
            medianprops={"color": BLUE, "linewidth": 2},
            flierprops={"markersize": 2.5, "markeredgecolor": GREY},
        )  # fmt: skip
        for outliers, group, heights in zip(drawn["fliers"], groups.values(), values, strict=True):
            if "scan" in group:
                scan_at = dict(zip(heights, group.scan, strict=True))
                name_points(outliers, (scan_at[height] for height in outliers.get_ydata()))
        axes.set(xlabel="Completed weeks of gestation", ylabel=label, xlim=(min(groups) - 0.6, max(groups) + 0.6))
        axes.xaxis.set_major_locator(MultipleLocator(1) if np.ptp(list(groups)) < 8 else MaxNLocator(7, integer=True))
        if column == "mom":
            axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    return figure


def normality_chart(women: pd.DataFrame) -> Figure:
    figure, (histogram, quantiles) = new_figure(2, size=(7.5, 3.4))
    women = women.sort_values("log10_mom", kind="stable")
    ordered = women.log10_mom.to_numpy()
    histogram.stairs(*np.histogram(ordered, int(np.clip(len(ordered) ** 0.5, 5, 40))), fill=True, color=SKY)
    histogram.set(xlabel="log10 MoM", ylabel="Women")
    histogram.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    histogram.locator_params("x", nbins=5)
    normal = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    # Never faint, since the few points in the tails are what this plot is for.
    dots = quantiles.plot(normal, ordered, ".", color=BLUE, markersize=4, rasterized=len(ordered) > MAX_VECTOR_POINTS)
    name_points(dots[0], women.scan)
    quantiles.plot(
        normal[[0, -1]], ordered.mean() + ordered.std(ddof=1) * normal[[0, -1]], color="black", linewidth=0.8
    )
    quantiles.set(xlabel="Normal quantile", ylabel="log10 MoM")
    return figure
