"""Table 1, and the distribution of volumes and MoMs week by week."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from placvol.cohort.cohort import Cohort
from placvol.cohort.covariates import is_categorical, labels
from placvol.cohort.intervals import median

MEASURES = {
    "ga_days": "Gestational age at scan, days",
    "crl_mm": "Crown-rump length, mm",
    "volume_ml": "Placental volume, mL",
    "mom": "Placental volume, MoM",
    "birth_ga_days": "Gestational age at birth, days",
    "birthweight_g": "Birth weight, g",
    "birthweight_centile": "Birth-weight centile",
}


def weeks(women: pd.DataFrame) -> pd.Series:
    return (women.ga_days // 7).astype("Int64").rename("week")


def table1(cohort: Cohort) -> pd.DataFrame:
    """Median (quartiles), or count (percent of those known)."""
    women = cohort.analysed
    groups = {"all": pd.Series(True, women.index)}
    if women.case.notna().any():
        groups |= {"cases": women.case == 1, "controls": women.case == 0}
    given = [column for column in (*MEASURES, "site") if column in women and labels(women[column]).notna().any()]
    rows = [{"characteristic": "Women", **{name: f"{group.sum():,}" for name, group in groups.items()}}]
    for column in dict.fromkeys([*given, *cohort.settings.characteristics]):
        values = women[column]
        binary = values.isna().all() or (column not in MEASURES and values.dropna().isin([0, 1]).all())
        describe = _counts if binary or is_categorical(values, cohort.settings) else _quartiles
        rows += describe(values, groups)
    return pd.DataFrame(rows).astype({"missing": "Int64"})


def _quartiles(values: pd.Series, groups: dict[str, pd.Series]) -> Iterator[dict]:
    digits = int(np.clip(2 - np.floor(np.log10(values.abs().median() or 1)), 0, 2))

    def summary(known: pd.Series) -> str:
        middle, low, high = (f"{value:,.{digits}f}" for value in known.quantile([0.5, 0.25, 0.75]))
        return f"{middle} ({low} to {high})" if len(known) else ""

    summaries = {name: summary(values[group].dropna()) for name, group in groups.items()}
    yield {
        "characteristic": MEASURES.get(str(values.name), values.name),
        **summaries,
        "missing": values.isna().sum(),
    }


def _counts(values: pd.Series, groups: dict[str, pd.Series]) -> Iterator[dict]:
    text = labels(values)
    counts = {name: text[group].value_counts() for name, group in groups.items()}
    for position, level in enumerate(sorted(counts["all"].index)):
        summaries = {
            name: f"{count.get(level, 0):,} ({count.get(level, 0) / count.sum():.1%})" if len(count) else ""
            for name, count in counts.items()
        }
        yield {
            "characteristic": f"{values.name}: {level}",
            **summaries,
            "missing": None if position else text.isna().sum(),
        }
    if counts["all"].empty:
        yield {"characteristic": values.name, "missing": len(values)}


def by_week(cohort: Cohort) -> pd.DataFrame:
    """In a median that fits, the reference group sits at 1 MoM, with the same spread, in every week."""
    return pd.DataFrame(
        {
            "week": week,
            "n": len(group),
            "median_volume_ml": group.volume_ml.median(),
            "median_mom": group.mom.dropna().median(),
            "n_reference": group.in_reference.sum(),
            **median(group.mom[group.in_reference]).columns("reference_median_mom"),
            "reference_sd_log10_mom": group.log10_mom[group.in_reference].std(),
        }
        for week, group in cohort.women.groupby(weeks(cohort.women))
    )
