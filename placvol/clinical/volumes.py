"""Reading a table of volumes: our own volumes.csv, or measurements made by other means."""

from pathlib import Path

import pandas as pd

from placvol.clinical.records import Records, rename_or_map
from placvol.clinical.settings import DEFAULTS, ClinicalSettings
from placvol.tables.dates import ISO_DATE, parse_dates

STATUSES = ("ok", "review", "failed", "rejected")
_OPTIONAL = ("scan_date", "simulated", "used_in_training")
_MILLILITRES = "ml|cc|cm3|cm³"


def read_volumes(path: Path | str, settings: ClinicalSettings = DEFAULTS) -> pd.DataFrame:
    """Return id, subject, status, reason and volume_ml, then the other columns as text.

    `status` is "" for volumes measured elsewhere. Repeated IDs are kept. `attrs["notes"]` names skipped rows.
    """
    optional, remedy = ["subject", "status", "reason", *_OPTIONAL], rename_or_map("volume_ml", "clinical.volumes")
    records = Records(path, settings.volumes, ["id", "volume_ml"], optional, remedy=remedy)
    ids = records.ids()
    subject, reason = (records.raw(name) if name in records else "" for name in ("subject", "reason"))
    table = pd.DataFrame({"id": ids, "subject": subject, "status": _status(records), "reason": reason})
    table["subject"] = table["subject"].mask(table["subject"] == "", ids)

    volumes, cells = records.numbers("volume_ml", _MILLILITRES), records.raw("volume_ml")
    records.problems.add_cells(
        cells[volumes < 0],
        "a volume cannot be negative. Correct it, or list it under `missing` in the preset.",
    )
    # Our own volumes have met the quality limits, and an absurd draft is already flagged.
    external = (table["status"] == "") & (volumes >= 0)
    records.plausible(volumes.where(external), "volume_ml", cells, "Is it in mm³? ")
    table = table.assign(volume_ml=volumes, **{name: records.cells(name) for name in _OPTIONAL if name in records})
    if "scan_date" in table and table["subject"].duplicated().any():
        table["scan_date"] = _iso_dates(records)
    records.problems.raise_any()

    read = {records.raw(name).name for name in table if name in records}
    table = table.join(records.table[[name for name in records.table if name not in {*read, *table}]])
    table = table.reset_index(drop=True)
    table.attrs = {**records.table.attrs, "notes": tuple(f"{Path(path).name}: {note}" for note in records.notes)}
    return table


def _iso_dates(records: Records) -> pd.Series:
    """The dates that order repeated scans. One already in that form keeps its time."""
    cells = records.cells("scan_date")
    days = parse_dates(cells, records.problems, records.settings.date_order)
    return cells.where(cells.str.match(ISO_DATE.pattern), days.dt.strftime("%Y-%m-%d").fillna(""))


def _status(records: Records) -> pd.Series | str:
    if "status" not in records:
        return ""
    status = records.cells("status").str.lower()
    # A mask from elsewhere has no status, but emptying the cell must not pass a flagged draft as one.
    flagged = records.raw("reason") != "" if "reason" in records else False
    records.problems.add_cells(
        records.raw("status")[~status.isin(STATUSES) & ((status != "") | flagged)],
        f"is not one of {', '.join(STATUSES)}. Correct it, or rename the column if it means something else.",
    )
    return status
