"""review.html: one scan at a time, to accept or reject. It needs no server."""

from pathlib import Path

import pandas as pd

from placvol.files import write_text
from placvol.measure.status import NOT_VALIDATED
from placvol.report.overlay import PANEL
from placvol.report.page import render
from placvol.study.volumes import MEANINGS

_SHOWN = [
    "id", "status", "reason", "draft_reason", "volume_ml", "volume_low_ml", "volume_high_ml", "position", "doubt",
    "message", "decision", "corrected", "reviewer", "note", "outline_key", "revision", "pictured", "flags",
]  # fmt: skip


def worst_first(scans: pd.DataFrame) -> pd.DataFrame:
    """Those that have a volume, by their number of flags and then their doubt. Settled ones come last."""
    drawn = scans[scans["status"] != "failed"]
    flags = [len(set(reason.split(";")) - {"", NOT_VALIDATED}) for reason in drawn["reason"]]
    has_new_draft = (drawn["status"] == "rejected") & drawn["redrafted"]
    is_open = (drawn["decision"] == "") | (drawn["status"] == "review") | has_new_draft
    ranked = drawn.assign(is_open=is_open, flags=flags)
    return ranked.sort_values(["is_open", "flags", "doubt"], ascending=False, kind="stable")


def write_review_page(path: Path, scans: pd.DataFrame) -> None:
    rows = worst_first(scans)[[*_SHOWN, "is_open"]]
    data = {
        "columns": list(rows),
        "rows": rows.astype(object).where(rows.notna(), None).to_numpy().tolist(),
        "meanings": MEANINGS,
    }
    write_text(path, render("review.html", data=data, panel=PANEL, simulated=scans["simulated"].any()))
