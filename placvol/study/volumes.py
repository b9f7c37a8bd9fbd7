"""The rows of volumes.csv: each scan's record, with the checks that need the whole study, and its review."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from placvol.measure.interval import interval_ml
from placvol.measure.status import NOT_VALIDATED, REASONS
from placvol.read.discover import Source
from placvol.read.scan import SIMULATOR
from placvol.segment.appearance import Appearance, novelty
from placvol.segment.card import Card
from placvol.study.decisions import ACCEPT, REJECT, History, has_lapsed, standing
from placvol.study.journal import Record
from placvol.study.outlines import key_in_force

COLUMNS = [
    "id", "subject", "status", "reason", "volume_ml", "volume_low_ml", "volume_high_ml", "position",
    "position_probability", "doubt", "simulated", "used_in_training", "message", "sha256",
    "decision", "corrected", "reviewer", "reviewed_at", "draft_ml", "draft_reason",
]  # fmt: skip
EDITED, LAPSED = "mask_edited", "changed_since_review"
MEANINGS = REASONS | {
    EDITED: "Its file in masks/ was edited. The edit is measured when placvol review is run.",
    LAPSED: "The scan is not the one that was reviewed, so that decision does not apply.",
}
_INTERVAL = ["volume_low_ml", "volume_high_ml"]


def scan_table(sources: Sequence[Source], records: Sequence[Record], card: Card) -> pd.DataFrame:
    scans = pd.DataFrame([vars(record) for record in records])
    return scans.assign(
        subject=[source.subject for source in sources],
        **{column: scans[column].astype(float) for column in ("volume_ml", *_INTERVAL, "doubt")},
        simulated=(scans["scanner"] == SIMULATOR).astype(int),
        used_in_training=scans["fingerprint"].isin(card.trained_on.fingerprints).astype(int),
    )


def review_table(records: Sequence[Record], histories: Mapping[str, History]) -> pd.DataFrame:
    """A row for each record, with the decision that stands."""

    def row(record: Record, history: History) -> dict[str, object]:
        found = standing(history, record.image_key)
        return {
            "decision": found.decision if found else "",
            "corrected": int(bool(found and found.corrected)),
            "reviewer": found.reviewer if found else "",
            "reviewed_at": found.time if found else "",
            "note": found.note if found else "",
            "outline_key": key_in_force(record, history),
            "reviewed_ml": found.volume_ml if found and found.keeps_outline else float("nan"),
            "redrafted": bool(found and not found.corrected and found.outline_key != record.draft_key),
            "known_duplicate": bool(found and found.duplicate),
            "lapsed": has_lapsed(history, record.image_key),
            "revision": len(history),
        }

    return pd.DataFrame(row(record, histories.get(record.id, ())) for record in records)


def recalibrated(scans: pd.DataFrame, covered: pd.Series, scale: float | None) -> pd.DataFrame:
    """The `covered` scans get the interval that the study's references gave, if they gave one."""
    if scale is None:
        return scans
    ends = zip(_INTERVAL, interval_ml(scans["volume_ml"], scans["doubt"], scale), strict=True)
    chosen = covered & (scans["volume_ml"] > 0)
    return scans.assign(**{column: scans[column].mask(chosen, end.round(3)) for column, end in ends})


def familiarised(scans: pd.DataFrame, validated: Mapping[str, Any] | None, limit: float) -> pd.DataFrame:
    """A scan that looks like those on which the model passed validation is not `unfamiliar`."""
    if validated is None:
        return scans
    known = [Appearance(**validated)]
    reasons = [
        _ordered(*set(own) - {"unfamiliar"}) if "unfamiliar" in own and novelty(traits, known) <= limit else own
        for own, traits in zip(scans["reasons"], scans["traits"], strict=True)
    ]
    return scans.assign(reasons=reasons)


def duplicates(scans: pd.DataFrame) -> pd.Series:
    """One woman's second copy is surplus. Between two women, nobody can tell whose scan it is."""
    shared = scans.groupby("fingerprint")["subject"].transform("nunique") > 1
    return scans["volume_ml"].notna() & (scans["fingerprint"].duplicated() | shared)


def with_reasons(scans: pd.DataFrame, validated: pd.Series, ga_days: pd.Series, card: Card) -> pd.DataFrame:
    """Add `draft_reason`. `validated` says of each scan whether a validation covers it; `ga_days` is by subject."""
    failed = scans["volume_ml"].isna()
    low, high = card.trained_on.ga_days or (0, float("inf"))
    ages = scans["subject"].map(ga_days)
    copies, duplicate = scans.groupby("fingerprint"), duplicates(scans)
    twin = copies["id"].transform("first").where(scans["fingerprint"].duplicated(), copies["id"].transform("last"))
    added = pd.DataFrame(
        {NOT_VALIDATED: ~validated, "ga_outside_model": (ages < low) | (ages > high), "duplicate": duplicate}
    )

    reasons = [
        own if has_failed else _ordered(*set(own) - {NOT_VALIDATED}, *added.columns[flags])
        for own, has_failed, flags in zip(scans["reasons"], failed, added.to_numpy(), strict=True)
    ]
    return scans.assign(
        draft_reason=[";".join(codes) for codes in reasons],
        duplicate=duplicate,
        message=_adding(scans["message"], duplicate, "The same scan as " + twin + "."),
    )


def with_status(scans: pd.DataFrame) -> pd.DataFrame:
    """A decision answers the draft's reasons, and a reviewed outline takes the draft's place."""
    failed, accepted, rejected = scans["volume_ml"].isna(), scans["decision"] == ACCEPT, scans["decision"] == REJECT
    reason = scans["draft_reason"].mask(accepted | rejected, "")
    # Whoever accepted an outline could not know of a copy that was added later.
    reason = _adding(reason, accepted & scans["duplicate"] & ~scans["known_duplicate"], "duplicate", ";")
    reason = _adding(reason, scans["edited"] & ~rejected, EDITED, ";")
    reason = _adding(reason, scans["lapsed"] & ~failed, LAPSED, ";")
    status = (reason == "").map({True: "ok", False: "review"}).mask(rejected, "rejected").mask(failed, "failed")
    # However good its outline, such a placenta is still cut, and a sensitivity analysis leaves it out.
    reason = _adding(reason, accepted & scans["draft_reason"].str.contains("cut_by_fov"), "cut_by_fov", ";")
    message = _adding(scans["message"], accepted & scans["redrafted"], "This is the earlier draft that was accepted.")
    replaced = scans["outline_key"] != scans["draft_key"]
    return scans.assign(
        reason=reason,
        status=status,
        message=_adding(message, rejected & scans["redrafted"], "It has a new draft since it was rejected."),
        draft_ml=scans["volume_ml"],
        volume_ml=scans["volume_ml"].mask(replaced, scans["reviewed_ml"]),
        **{column: scans[column].mask(replaced) for column in _INTERVAL},
    )


def _ordered(*reasons: str) -> tuple[str, ...]:
    return tuple(code for code in MEANINGS if code in reasons)


def _adding(texts: pd.Series, where: pd.Series, more: str | pd.Series, separator: str = " ") -> pd.Series:
    return texts.mask(where, (texts + separator + more).str.removeprefix(separator))
