"""Accounting for every scan, and for what leaving some out may have done."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, fisher_exact

from placvol.cohort.cohort import NO_MOM, Cohort
from placvol.cohort.covariates import labels
from placvol.cohort.intervals import proportion
from placvol.cohort.select import EXCLUSIONS, NOT_VALIDATED, describe_exclusion

# These remove a scan, but not its woman.
REPEATS = ["repeat_scan", "averaged"]


def flow_table(cohort: Cohort) -> pd.DataFrame:
    """Each row's `remaining` is the row before, less `excluded`."""
    counts = cohort.scans.exclusion.value_counts().drop("", errors="ignore")
    reasons = pd.Series(sorted(counts.index), dtype=str).sort_values(key=_step, kind="stable")
    rows = [("all_scans", "Scans", 0), *((code, describe_exclusion(code), counts[code]) for code in reasons)]
    flow = pd.DataFrame(rows, columns=["reason", "description", "excluded"])
    flow.insert(0, "step", flow.index)
    return flow.assign(remaining=len(cohort.scans) - flow.excluded.cumsum())


def excluded_scans(cohort: Cohort) -> pd.DataFrame:
    scans = cohort.scans[cohort.scans.exclusion != ""]
    table = scans[["scan", "id", "exclusion", "status", "reason", "volume_ml", "sga"]]
    # A woman's gestational age need not be that of her other scans.
    return table.assign(draft_mom=scans.mom.mask(scans.exclusion == "repeat_scan")).rename(
        columns={"scan": "id", "id": "subject"}
    )


def one_scan_each(cohort: Cohort) -> pd.DataFrame:
    """For each woman, the scan that went furthest."""
    scans = cohort.scans[~cohort.scans.exclusion.isin(REPEATS)]
    return scans.sort_values("exclusion", key=_step, ascending=False, kind="stable").drop_duplicates("id")


def _step(exclusions: pd.Series) -> pd.Series:
    order = [*EXCLUSIONS, ""]
    return exclusions.map(lambda code: order.index(code.partition(":")[0]))


def by_reason(cohort: Cohort, provisional: bool = False) -> pd.DataFrame:
    """The outcome and draft MoM of excluded women. One with two flags counts under both."""
    women = one_scan_each(cohort)
    lost = women[women.exclusion != ""]
    flags = lost.reason.where(~lost.usable & (lost.reason != ""), lost.exclusion).str.split(";")
    if provisional:  # the analysed women have this flag too, so it excluded no one
        flags = flags.map(lambda codes: [code for code in codes if code != NOT_VALIDATED])
    groups = [
        ("Analysed", cohort.analysed),
        ("Excluded, all reasons", lost),
        *lost.assign(flag=flags).explode("flag").groupby("flag"),
    ]
    return pd.DataFrame(
        {
            "group": name,
            "women": len(group),
            "with_outcome": group.case.count(),
            "cases": int(group.case.sum()),
            **proportion(group.case.sum(), group.case.count()).columns("outcome_rate"),
            "with_mom": group.mom.count(),
            "median_mom": group.mom.dropna().median(),
        }
        for name, group in groups
    )


def excluded_against_analysed(cohort: Cohort) -> pd.DataFrame:
    women = one_scan_each(cohort)
    outcome = cohort.settings.outcome_label
    factors = {outcome: women.case.map({1.0: "yes", 0.0: "no"})}
    if "site" in women:
        factors["site"] = labels(women.site)
    excluded = women.exclusion != ""
    return pd.DataFrame(row for name, levels in factors.items() for row in _by_level(name, levels, excluded))


def _by_level(factor: str, levels: pd.Series, excluded: pd.Series) -> Iterator[dict[str, object]]:
    counts = excluded.groupby(levels).agg(["sum", "size"])
    table = np.column_stack([counts["sum"], counts["size"] - counts["sum"]])
    p = np.nan
    if len(table) > 1 and table.sum(axis=0).all():
        if len(table) == 2:
            p = fisher_exact(table).pvalue
        elif (test := chi2_contingency(table)).expected_freq.min() >= 1:
            p = test.pvalue
    for level, (lost, kept) in zip(counts.index, table, strict=True):
        share = proportion(lost, lost + kept).columns("share_excluded")
        yield {"factor": factor, "level": level, "analysed": kept, "excluded": lost, **share, "p": p}


def mom_table(cohort: Cohort, clinical_columns: list[str]) -> pd.DataFrame:
    """A row for each woman with a usable volume. One who has no MoM has the reason in `note`."""
    rows = cohort.scans[cohort.scans.index.isin(cohort.women.index) | cohort.scans.exclusion.isin(NO_MOM)]
    first = [
        "id",
        "ga_days",
        "volume_ml",
        "expected_ml",
        "mom",
        "log10_mom",
        cohort.settings.mom_scale,
        "centile",
        "sga",
    ]
    last = ["scan", "n_scans", "status", "reason", "in_reference", "used_in_training"]
    table = rows[list(dict.fromkeys([*first, *clinical_columns, *last]))]
    note = rows.exclusion if cohort.model else rows.exclusion.replace("", "no_mom_model")
    table = table.assign(analysed=rows.exclusion == "", note=note)
    return table.astype(dict.fromkeys(["sga", "in_reference", "used_in_training", "analysed"], "Int64"))
