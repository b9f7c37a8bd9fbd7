"""The cohort against published curves. They are for comparison, and never the denominator of a MoM."""

from collections.abc import Sequence

import pandas as pd

from placvol.clinical.curves import Curve
from placvol.cohort.describe import weeks
from placvol.cohort.intervals import median


def curve_columns(women: pd.DataFrame, curves: Sequence[Curve]) -> pd.DataFrame:
    """Empty outside a curve's range."""
    columns: dict[str, object] = {}
    for curve in curves:
        expected = curve.volume_ml(women[curve.by].to_numpy(float))
        columns |= {f"{curve.name}_ml": expected, f"{curve.name}_ratio": women.volume_ml / expected}
    return pd.DataFrame(columns, index=women.index)


def deviation_by_week(women: pd.DataFrame, curves: Sequence[Curve]) -> pd.DataFrame:
    columns = curve_columns(women, curves)
    return pd.DataFrame(
        {
            "curve": curve.label,
            "week": week,
            "n": len(group),
            "median_volume_ml": women.volume_ml[group.index].median(),
            "median_curve_ml": group[f"{curve.name}_ml"].median(),
            **median(group[f"{curve.name}_ratio"]).columns("median_ratio"),
        }
        for curve in curves
        for week, group in columns.dropna(subset=f"{curve.name}_ml").groupby(weeks(women), dropna=False)
    )
