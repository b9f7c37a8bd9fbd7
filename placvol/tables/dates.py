"""Dates as people write them. The order of day and month is settled for a whole column, and never guessed."""

import re
from datetime import date, timedelta

import pandas as pd

from placvol.tables.numbers import is_missing
from placvol.tables.problems import Problems

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_TIME = re.compile(r"(,?\s+|t|:)\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(z|utc|[+-]\d\d:?\d\d)?$")
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_EXCEL_EPOCH = date(1899, 12, 30)
_YEARS = range(1950, 2100)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TELLING_DATES = 3


def parse_dates(cells: pd.Series, problems: Problems, order: str | None = None) -> pd.Series:
    """Turn a column of `read_table` into dates, with NaT for missing. `order` is dmy, mdy or ymd."""
    texts = [text for text in cells.unique() if not is_missing(text)]
    orders = [order] if order else ["dmy", "mdy", "ymd"]
    readings = [{text: _reading(text, each, declared=bool(order)) for text in texts} for each in orders]
    failures = [sum(day is None for day in reading.values()) for reading in readings]
    best, *rivals = [reading for reading, count in zip(readings, failures, strict=True) if count == min(failures)]

    ambiguous = {text for text in texts if any(rival[text] != best[text] for rival in rivals)}
    unreadable = {text for text in texts if best[text] is None} - ambiguous
    problems.add_cells(
        cells[cells.isin(ambiguous)],
        'the order of day and month is ambiguous. Set `date_order` to "dmy", "mdy" or "ymd" in the preset.',
    )
    problems.add_cells(cells[cells.isin(unreadable)], "is not a date in this column's order. Write it as 2024-03-31.")
    problems.add_cells(
        cells[cells.isin(_swapped(best))],
        "a spreadsheet seems to have swapped day and month: every date with a day over 12 was left as text. "
        "Import the column again in its true order, or write all its dates in one form.",
    )
    days = [None if text in ambiguous else best.get(text) for text in cells.tolist()]
    return pd.Series(pd.to_datetime(days), index=cells.index, name=cells.name, dtype="datetime64[ns]")


def _swapped(days: dict[str, date | None]) -> list[str]:
    """Excel in another locale converts 03/04/2024 the wrong way round, and leaves 13/04/2024 as text."""
    known = {text: day for text, day in days.items() if day}
    converted = {text for text in known if ISO_DATE.match(text)}
    if converted == known.keys() or any((day.day <= 12) != (text in converted) for text, day in known.items()):
        return []
    changed = [text for text in converted if known[text].day != known[text].month]
    return changed if len(changed) >= _TELLING_DATES else []


def _reading(cell: str, order: str, declared: bool) -> date | None:
    text = _NOISE.sub("", _TIME.sub("", cell.lower()))
    if serial := re.fullmatch(r"([3-5]\d{4})([.,]\d+)?", text):
        return _EXCEL_EPOCH + timedelta(days=int(serial[1]))
    parts = re.findall(r"[0-9]+|[^\W\d]+", text)
    if re.fullmatch(r"[0-9]{8}", text):
        parts = [text[:4], text[4:6], text[6:]]
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdecimal():
        order = "ymd"
    elif parts[0] in _MONTH_NUMBERS:
        order = "mdy"
    elif parts[1] in _MONTH_NUMBERS:
        order = "ymd" if declared and order == "ymd" and len(parts[2]) < 4 else "dmy"
    elif order == "ymd" and not declared and "-" not in text:
        return None  # 24/03/01 with the year first is too rare to cast doubt on every British date
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        full_year = int(year) + (0 if len(year) != 2 else 2000 if int(year) < 70 else 1900)
        found = date(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day))
    except (ValueError, OverflowError):
        return None
    return found if found.year in _YEARS else None
