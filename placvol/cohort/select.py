"""From scans to women: who is left out, and why. Every scan keeps its row."""

import numpy as np
import pandas as pd

from placvol.cohort.columns import yes_no
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError
from placvol.tables.problems import listed

NOT_VALIDATED = "model_not_validated"

# In the order in which they apply. A scan is counted under the first that it meets.
EXCLUSIONS = {
    "repeat_scan": "Another scan of the same woman was chosen",
    "failed": "Could not be measured",
    "rejected": "Rejected on review",
    "review": "Draft awaiting review",
    "no_volume": "No volume",
    "zero_volume": "Volume of zero",
    "averaged": "Averaged into the same woman's other scan",
    "not_in_clinical": "Not in the clinical table",
    "multiple_pregnancy": "Multiple pregnancy",
    "ga_outside_window": "Outside the study's gestational ages",
    "no_ga_days": "No gestational age",
    "no_crl_mm": "No crown-rump length",
    "no_covariate": "A covariate of the median is missing",
    "outside_mom_model": "Outside the range of the MoM model",
    "no_outcome": "No outcome",
}


def as_scans(volumes: pd.DataFrame, provisional: bool) -> pd.DataFrame:
    """The columns that the analysis uses, with `id` now the woman and `scan` the scan."""
    volumes = volumes.reset_index(drop=True)

    def text(column: str) -> pd.Series:
        return volumes.get(column, pd.Series("", volumes.index)).astype("string").fillna("").astype(str)

    subject, status, reason = text("subject"), text("status"), text("reason")
    scans = pd.DataFrame({
        "id": subject.where(subject != "", text("id")),
        "scan": text("id"),
        "status": status,
        "reason": reason,
        "volume_ml": volumes.volume_ml.astype(float),
        "usable": status.isin(["", "ok"]) | (provisional & (status == "review") & (reason == NOT_VALIDATED)),
        "scanned_on": text("scan_date"),
    })  # fmt: skip
    for flag in ("simulated", "used_in_training"):
        scans[flag] = yes_no(text(flag).str.removesuffix(".0")) == 1
    return scans


def has_reason(scans: pd.DataFrame, code: str) -> pd.Series:
    return scans.reason.map(lambda reason: code in reason.split(";")).astype(bool)


def exclude(scans: pd.DataFrame, where: pd.Series, reason: str | pd.Series) -> pd.DataFrame:
    return scans.assign(exclusion=scans.exclusion.mask(where & (scans.exclusion == ""), reason))


def screen(scans: pd.DataFrame, women: pd.DataFrame, settings: AnalysisSettings) -> pd.DataFrame:
    """Join the clinical table, and fill `exclusion` up to the steps that need a MoM model."""
    scans = scans.assign(exclusion="", n_scans=1)
    if settings.repeats in ("first", "last"):
        # Chosen before quality is looked at. The woman's one gestational age belongs to this scan,
        # and a scan from another day would get a wrong MoM from it.
        in_order = scans.loc[_scan_days(scans).sort_values(kind="stable").index]
        scans = exclude(scans, in_order.id.duplicated(keep=settings.repeats).sort_index(), "repeat_scan")
    scans = exclude(scans, ~scans.usable, _status_reason(scans))
    scans = exclude(scans, scans.volume_ml.isna(), "no_volume")
    scans = exclude(scans, scans.volume_ml <= 0, "zero_volume")
    if settings.repeats == "mean":
        scans = _average(scans)

    scans = scans.drop(columns="scanned_on").merge(women, on="id", how="left", validate="many_to_one")
    scans = exclude(scans, ~scans.id.isin(women.id), "not_in_clinical")
    scans = exclude(scans, scans.outcome_note == "multiple pregnancy", "multiple_pregnancy")
    if settings.ga_range_days:
        first, last = settings.ga_range_days
        scans = exclude(scans, scans.ga_days.isna(), "no_ga_days")
        scans = exclude(scans, ~np.floor(scans.ga_days).between(first, last), "ga_outside_window")
    return scans.assign(case=yes_no(scans[settings.outcome]))


def _status_reason(scans: pd.DataFrame) -> pd.Series:
    def name(status: str, reason: str) -> str:
        # Validating the model would not bring back a draft that has another flag, so that flag counts.
        code = min(reason.split(";"), key=lambda code: code == NOT_VALIDATED)
        kind = status if status in ("failed", "rejected") else "review"
        return f"{kind}: {code}" if code and kind != "rejected" else kind

    return pd.Series(map(name, scans.status, scans.reason), scans.index, dtype=str)


def _scan_days(scans: pd.DataFrame) -> pd.Series:
    """The dates of repeated scans, where the volumes table has them. NaT keeps the table's order."""
    written = scans.scanned_on.where(scans.id.duplicated(keep=False), "")
    days = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)
    doubtful = days.isna() & (written != "").groupby(scans.id).transform("any")
    if doubtful.any():
        raise PlacvolError(
            f"The volumes table cannot order the scans of {listed(scans.id[doubtful].unique(), 8)}. "
            "Give each a scan_date such as 2024-03-31, or remove that column to use the table's order."
        )
    return days


def _average(scans: pd.DataFrame) -> pd.DataFrame:
    kept = scans[scans.exclusion == ""]
    visits = _scan_days(kept).dt.normalize().groupby(kept.id).nunique()
    if (visits > 1).any():
        raise PlacvolError(
            f"The volumes table has scans of {listed(visits.index[visits > 1], 8)} from different days, and their "
            "mean has no one gestational age. Use --repeats first or last."
        )
    by_woman, first = kept.groupby("id"), ~kept.id.duplicated()
    merged = {
        "volume_ml": by_woman.volume_ml.transform("mean"),
        "n_scans": by_woman.scan.transform("size"),
        "used_in_training": by_woman.used_in_training.transform("any"),
    }
    scans = scans.copy()
    for column, values in merged.items():
        scans.loc[kept.index[first], column] = values[first]
    return exclude(scans, ~first.reindex(scans.index, fill_value=True), "averaged")


def describe_exclusion(reason: str) -> str:
    kind, _, code = reason.partition(": ")
    return f"{EXCLUSIONS[kind]}: {code.replace('_', ' ').replace('fov', 'field of view')}" if code else EXCLUSIONS[kind]
