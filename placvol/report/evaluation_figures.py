"""The figures of an evaluation. Each takes rows of the table of scores, and is built inside `style()`."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from placvol.evaluate.summary import SizeAgreement
from placvol.report.figure import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, new_figure

NAMES = {
    "dice": "Dice",
    "iou": "IoU",
    "rvd": "RVD",
    "abs_rvd": "Absolute RVD",
    "hausdorff_mm": "Hausdorff (mm)",
    "mean_hausdorff_mm": "Mean Hausdorff (mm)",
    "hd95_mm": "HD95 (mm)",
    "asd_mm": "ASD (mm)",
    "ged_dice": "On 1 − Dice",
    "ged_iou": "On 1 − IoU",
}
UNITS = {"ml": "mL", "mm2": "mm²", "pixels": "pixels"}
MOST_VECTOR_POINTS = 1000  # more make an SVG slow to draw


def histograms(rows: pd.DataFrame) -> Figure:
    metrics = _measured(rows, "dice", "rvd", "hausdorff_mm", "mean_hausdorff_mm")
    figure, panels = new_figure(len(metrics), size=(8.5, 2.9), left=0.6)
    for axes, metric in zip(panels, metrics, strict=True):
        values = rows[metric].dropna().round(9)  # values a rounding error apart cannot be binned
        bins = min(max(round(len(values) ** 0.5), 8), 40)
        axes.hist(values, bins, histtype="stepfilled", color=BLUE)
        axes.axvline(values.median(), color=RED, linestyle="--")
        axes.set(xlabel=NAMES[metric], title=f"Median {values.median():.3g}")
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[0].set_ylabel("Scans")
    return figure


def agreement(rows: pd.DataFrame, size: SizeAgreement) -> Figure:
    """Predicted against reference size, and Bland and Altman's plot."""
    figure, (scatter, differences) = new_figure(2, size=(8.5, 3.9), left=0.9)
    unit, limits = UNITS[size.unit], size.bland_altman
    colours = (BLUE, ORANGE, GREEN, PINK, SKY, GREY)
    look: dict[str, Any] = {
        "s": 14,
        "alpha": 0.7,
        "linewidths": 0,
        "rasterized": len(rows) > MOST_VECTOR_POINTS,
    }
    for index, (position, part) in enumerate(rows.groupby("position")):
        predicted, reference = part["predicted_size"], part["reference_size"]
        look["color"] = colours[index % len(colours)]
        scatter.scatter(reference, predicted, label=position or "unknown", **look)
        differences.scatter((predicted + reference) / 2, predicted - reference, **look)
    middle = rows["reference_size"].median()
    scatter.axline((middle, middle), slope=1, color=GREY, linewidth=1)
    scatter.set(xlabel=f"Reference ({unit})", ylabel=f"Predicted ({unit})")
    if (rows["position"] != "").any():
        scatter.legend(loc="upper left")
    for estimate, line in (limits.bias, "-"), (limits.lower_limit, "--"), (limits.upper_limit, "--"):
        differences.axhline(estimate.value, color=RED, linestyle=line, linewidth=1)
        differences.axhspan(estimate.low, estimate.high, color=RED, alpha=0.07, linewidth=0)
    differences.set(xlabel=f"Mean of the two ({unit})", ylabel=f"Predicted − reference ({unit})")
    return figure


def boxes(rows: pd.DataFrame, by: str) -> Figure:
    """Dice and surface distance for each value of the column `by`."""
    groups = dict(list(rows.groupby(by, sort=by == "position")))
    metrics = _measured(rows, "dice", "asd_mm")
    left = min(0.4 + 0.09 * max(map(len, groups)), 4)
    figure, panels = new_figure(len(metrics), size=(8.5, 1.3 + 0.4 * len(groups)), left=left)
    for axes, metric in zip(panels, metrics, strict=True):
        spread = pd.DataFrame([part[metric].quantile([0, 0.25, 0.5, 0.75, 1]) for part in groups.values()])
        places = range(len(groups))
        axes.hlines(places, spread[0], spread[1], color=GREY, linewidth=1)
        axes.hlines(places, spread[0.25], spread[0.75], color=SKY, linewidth=12)
        axes.plot(spread[0.5], places, "|", color=RED, markersize=16, markeredgewidth=2)
        axes.set_yticks(places, [name if axes is panels[0] else "" for name in groups])
        axes.set_ylim(len(groups) - 0.5, -0.5)
        axes.set_xlabel(NAMES[metric])
    return figure


def _measured(rows: pd.DataFrame, *metrics: str) -> list[str]:
    return [metric for metric in metrics if rows[metric].notna().any()]
