"""Whether MoMs, or the share of unusable scans, differ by site, operator, machine or month."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import kruskal

from placvol.cohort.cohort import Cohort
from placvol.cohort.covariates import labels
from placvol.cohort.estimate import NotEstimable
from placvol.cohort.intervals import median, proportion
from placvol.cohort.settings import AnalysisSettings


def drift_table(cohort: Cohort) -> pd.DataFrame:
    scans = cohort.scans[cohort.scans.exclusion != "repeat_scan"]
    factors = {name: labels(scans[name]) for name in ("site", "operator", "machine") if name in scans}
    if "scan_date" in scans:
        factors["month"] = pd.to_datetime(scans.scan_date).dt.strftime("%Y-%m")
    measured = pd.DataFrame({
        "mom": cohort.women.mom.reindex(scans.index),
        "unusable": ~(scans.usable & (scans.volume_ml > 0)),
    })  # fmt: skip
    rows = [row for name, levels in factors.items() for row in _groups(name, measured.groupby(levels), cohort.settings)]
    if not rows:
        raise NotEstimable("The clinical table has no site, operator, machine or scan date for these women.")
    return pd.DataFrame(rows)


def _groups(factor: str, groups: pd.api.typing.DataFrameGroupBy, settings: AnalysisSettings) -> Iterator[dict]:
    moms = {level: group.mom.dropna().to_numpy() for level, group in groups}
    large = [values for values in moms.values() if len(values) >= settings.min_group]
    p = kruskal(*large).pvalue if len(large) > 1 and np.ptp(np.concatenate(large)) else np.nan
    for level, group in groups:
        middle, flag = median(moms[level]), ""
        if len(moms[level]) < settings.min_group:
            flag = "too few to judge"
        elif middle.high < 1 - settings.drift_tolerance:
            flag = "low"
        elif middle.low > 1 + settings.drift_tolerance:
            flag = "high"
        yield {
            "factor": factor,
            "group": level,
            "n": len(moms[level]),
            **middle.columns("median_mom"),
            "flag": flag,
            "scans": len(group),
            "unusable": group.unusable.sum(),
            **proportion(group.unusable.sum(), len(group)).columns("failure_rate"),
            "kruskal_wallis_p": p,
        }
