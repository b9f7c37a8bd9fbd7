"""Gestational age as it is recorded: 12+3, 12w3d, days, weeks, or weeks and days in two columns."""

import re

import pandas as pd

from placvol.clinical.records import Records
from placvol.clinical.settings import GaUnit
from placvol.tables.numbers import is_missing, is_number, parse_numbers

_WEEKS, _DAYS = r"(?:weeks?|wks?|w)\.?", r"(?:days?|d)\.?"
_WEEKS_AND_DAYS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(\d\d?)\s*(?:{_WEEKS})?\s*\+\s*(\d\d?)\s*(?:/7|{_DAYS})?\s*(?:{_WEEKS})?",
        rf"(\d\d?)\s*{_WEEKS}(?:\s*(?:,|and)?\s*(\d\d?)\s*(?:{_DAYS})?)?",
        rf"(\d\d?)\s+(\d)/7\s*(?:{_WEEKS})?",
    )
]
_IN_DAYS = re.compile(rf"(\d+)\s*{_DAYS}", re.IGNORECASE)
_MOST_WEEKS = 50
# Three in ten decimal fractions end in 7, 8 or 9, so ten without one are hardly decimal.
_TELLING_FRACTIONS = 10


def recorded_columns(records: Records, prefix: str) -> list[str]:
    """Name the columns that hold a GA, the most exact first. `prefix` is ga or birth_ga."""
    return [name for name in (f"{prefix}_days", prefix, f"{prefix}_weeks") if records.has_values(name)]


def recorded_days(records: Records, prefix: str, unit: GaUnit | None) -> pd.Series:
    """Return each row's GA in days."""
    name, *others = recorded_columns(records, prefix)
    if name == f"{prefix}_days":
        days = records.numbers(name, _DAYS)
        if f"{prefix}_weeks" in others and days.median() <= 7:
            name = f"{prefix}_weeks"
            others.remove(name)
            days = _from_two_columns(records, prefix, days)
    else:
        days = _from_one_column(records, name, prefix, unit)
    if others:
        records.notes.append(f"GA is read from {name}; {' and '.join(others)} is not used.")
    return records.plausible(days, f"{prefix}_days", records.raw(name), "Check the unit. ")


def _from_two_columns(records: Records, prefix: str, days: pd.Series) -> pd.Series:
    weeks = records.numbers(f"{prefix}_weeks", _WEEKS)
    bad_days = weeks.notna() & ~days.isin(range(7))
    bad_weeks = (weeks % 1 > 0) | (weeks.isna() & days.notna())
    records.problems.add_cells(records.raw(f"{prefix}_days")[bad_days], "the days beside the weeks must be 0 to 6.")
    records.problems.add_cells(
        records.raw(f"{prefix}_weeks")[bad_weeks], "the weeks beside the days must be a whole number."
    )
    return (7 * weeks + days).mask(bad_days | bad_weeks)


def _from_one_column(records: Records, name: str, prefix: str, unit: GaUnit | None) -> pd.Series:
    cells = records.cells(name)
    texts = [text for text in cells.unique() if not is_missing(text)]
    spelled = {text: days for text in texts if (days := _spelled_days(text)) is not None}
    # "12.3 weeks" is as ambiguous as 12.3.
    bare = {text for text in texts if is_number(re.sub(rf"(?i)\s*{_WEEKS}$", "", text))} - spelled.keys()
    records.problems.add_cells(
        cells[cells.isin(set(texts) - bare - spelled.keys())],
        "is not a gestational age. Write weeks+days, such as 12+3, with 0 to 6 days.",
    )
    numbers = parse_numbers(cells[cells.isin(bare)], records.problems, records.settings.decimal, _WEEKS)
    if unit is None and name == prefix and not spelled and numbers.median() > _MOST_WEEKS:
        unit = "days"
    days = numbers if unit == "days" else _weeks_as_days(records, numbers, name, prefix, unit)
    return cells.map(spelled).astype(float).fillna(days)


def _spelled_days(text: str) -> int | None:
    for pattern in _WEEKS_AND_DAYS:
        if match := pattern.fullmatch(text):
            weeks, days = int(match[1]), int(match[2] or 0)
            return 7 * weeks + days if days < 7 else None
    match = _IN_DAYS.fullmatch(text)
    return int(match[1]) if match else None


def _weeks_as_days(records: Records, weeks: pd.Series, name: str, prefix: str, unit: GaUnit | None) -> pd.Series:
    cells = records.raw(name).loc[weeks.index]
    tenths = (weeks % 1 * 10).round(6)
    fractional, could_be_days = tenths > 0, tenths.isin(range(7))
    if unit == "weeks.days":
        records.problems.add_cells(cells[fractional & ~could_be_days], "as weeks.days, the days must be 0 to 6.")
        return (weeks // 1 * 7 + tenths).where(could_be_days)
    if unit is None and fractional.any():
        fix = f'Set `{prefix}_unit` to "weeks" (decimal) or "weeks.days" in the preset.'
        only_days = could_be_days[fractional].all()
        if name == prefix or (only_days and fractional.sum() >= _TELLING_FRACTIONS):
            records.problems.add_cells(cells[fractional], f"could be decimal weeks, or weeks and days. {fix}")
            return 7 * weeks.mask(fractional)
        if only_days:
            records.notes.append(f"{name} is read as decimal weeks, but could be weeks and days. {fix}")
    return 7 * weeks
