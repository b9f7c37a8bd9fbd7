"""The rows of volumes.csv: each scan's record, with the checks that need the whole study."""

from collections.abc import Sequence

import pandas as pd

from placvol.convert.sonogram import SIMULATOR
from placvol.measure.status import NOT_VALIDATED, ordered
from placvol.read.discover import Source
from placvol.segment.card import Card
from placvol.study.journal import Record

COLUMNS = [
    "id", "subject", "status", "reason", "volume_ml", "volume_low_ml", "volume_high_ml", "position",
    "position_probability", "doubt", "simulated", "used_in_training", "message", "sha256",
]  # fmt: skip


def scan_table(sources: Sequence[Source], records: Sequence[Record], card: Card) -> pd.DataFrame:
    scans = pd.DataFrame([vars(record) for record in records])
    return scans.assign(
        subject=[source.subject for source in sources],
        volume_ml=scans["volume_ml"].astype(float),
        simulated=(scans["scanner"] == SIMULATOR).astype(int),
        used_in_training=scans["fingerprint"].isin(card.trained_on.fingerprints).astype(int),
    )


def with_status(scans: pd.DataFrame, validated: pd.Series, ga_days: pd.Series, card: Card) -> pd.DataFrame:
    """`validated` says of each scan whether a validation covers it; `ga_days` is by subject."""
    failed = scans["volume_ml"].isna()
    low, high = card.trained_on.ga_days or (0, float("inf"))
    ages = scans["subject"].map(ga_days)
    copies = scans.groupby("fingerprint")
    # One woman's second copy is surplus. Between two women, nobody can tell whose scan it is.
    duplicate = ~failed & (scans["fingerprint"].duplicated() | (copies["subject"].transform("nunique") > 1))
    twin = copies["id"].transform("first").where(scans["fingerprint"].duplicated(), copies["id"].transform("last"))
    added = pd.DataFrame(
        {NOT_VALIDATED: ~validated, "ga_outside_model": (ages < low) | (ages > high), "duplicate": duplicate}
    )

    reasons = [
        own if has_failed else ordered(*set(own) - {NOT_VALIDATED}, *added.columns[flags])
        for own, has_failed, flags in zip(scans["reasons"], failed, added.to_numpy(), strict=True)
    ]
    reason = pd.Series([";".join(codes) for codes in reasons], scans.index)
    return scans.assign(
        reason=reason,
        status=(reason == "").map({True: "ok", False: "review"}).mask(failed, "failed"),
        message=scans["message"].mask(duplicate, (scans["message"] + " The same scan as " + twin + ".").str.strip()),
    )[COLUMNS]
