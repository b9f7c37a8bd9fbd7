"""Joining scans to women. IDs join only when they are the same text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from placvol.errors import PlacvolError
from placvol.tables.problems import listed


def require_rule_for_repeats(subjects: pd.Series, repeats: str | None, source: str) -> None:
    repeated = subjects[subjects.duplicated()].unique()
    if len(repeated) and repeats is None:
        raise PlacvolError(
            f"{source}: these women have more than one scan: {listed(repeated, 8)}. Counting a woman twice makes "
            "every interval too narrow. Give --repeats first or last (the scan that the clinical table's "
            "gestational age belongs to), or --repeats mean (scans of one visit). Leave twins out."
        )


def unmatched(subjects: Iterable[str], women: Iterable[str]) -> pd.DataFrame:
    """IDs that are on one side only, each with the leftover IDs of the other side that look like it."""
    scanned, recorded = set(subjects), set(women)
    only_scanned, only_recorded = sorted(scanned - recorded), sorted(recorded - scanned)
    rows = [
        (name, side, near)
        for side, names, others in (
            ("volumes", only_scanned, only_recorded),
            ("clinical", only_recorded, only_scanned),
        )
        for name, near in zip(names, _near_matches(names, others), strict=True)
    ]
    return pd.DataFrame(rows, columns=["id", "only_in", "near_match"])


def _near_matches(names: Sequence[str], others: Sequence[str]) -> list[str]:
    # Edit distance would pair P101 with P102. What marks a true match is the same letters and
    # numbers written another way, or failing that the same numbers.
    index = defaultdict(list)
    for other in others:
        for key in set(_keys(other)):
            index[key].append(other)
    best = (next((index[key] for key in _keys(name) if key in index), []) for name in names)
    return ["; ".join(found) if len(found) <= 3 else "" for found in best]


def _keys(name: str) -> list[tuple[str, ...]]:
    parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"\.0+$", "", name.casefold()))
    parts = [part.lstrip("0") or "0" for part in parts]
    numbers = [part for part in parts if part.isdigit()]
    return [tuple(key) for key in (parts, numbers, numbers[:1]) if key]


def describe_unmatched(table: pd.DataFrame, limit: int = 20) -> list[str]:
    headings = {
        "volumes": "Scanned, but not in the clinical table",
        "clinical": "In the clinical table, but not scanned",
    }
    sentences = []
    for side, heading in headings.items():
        rows = table[table.only_in == side].sort_values("near_match", key=lambda near: near == "", kind="stable")
        names = [f"{row.id} (is it {row.near_match}?)" if row.near_match else row.id for row in rows.itertuples()]
        if names:
            sentences.append(f"{heading} ({len(names):,}): {listed(names, limit)}.")
    return sentences


def require_a_match(subjects: pd.Series, women: pd.Series, source: str) -> None:
    if len(subjects) and not subjects.isin(women).any():
        raise PlacvolError(
            f"{source}: no ID matches a scan. {' '.join(describe_unmatched(unmatched(subjects, women), 5))} "
            "IDs must be the same text on both sides: change them in one table, or give the scans a "
            "`subject` column (`placvol run --subject-from`)."
        )
