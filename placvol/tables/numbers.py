"""Numbers as people write them. The decimal mark is settled for a whole column, and never guessed."""

import math
import re

import numpy as np
import pandas as pd

from placvol.tables.problems import Problems

_MISSING = re.compile(
    r"|#?n/?a|n\.a\.?|<na>|nan|nat|#?null!?|\\n|none|missing|unknown|unk|not (known|recorded|available|done)"
    r"|[-–—?]+|\.[a-z_]?",  # the last are the codes of SAS and Stata
    re.IGNORECASE,
)
_SPACING = " '’\u00a0\u2009\u202f"


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_SPACING}]\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", "," + _SPACING), ",": str.maketrans(",", ".", "." + _SPACING)}


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_number(cell: str) -> bool:
    return any(math.isfinite(_reading(cell, mark)) for mark in _GRAMMAR)


def _reading(cell: str, decimal: str) -> float:
    cell = cell.replace("−", "-")
    if not _GRAMMAR[decimal].fullmatch(cell):
        return math.nan
    value = float(cell.translate(_TO_PYTHON[decimal]))
    return value if math.isfinite(value) else math.nan


def parse_numbers(
    cells: pd.Series, problems: Problems | None = None, decimal: str | None = None, unit: str = ""
) -> pd.Series:
    """Turn a column of `read_table` into floats, with NaN for empty cells and for words such as NA.

    `unit` is a pattern that may follow a number. Bad cells go to `problems`; without it they are raised.
    """
    found = problems or Problems(cells.attrs.get("path", "The table"))
    position, distinct = pd.factorize(cells)
    texts = distinct.tolist()
    if unit:
        suffix = re.compile(rf"(?<=\d)\s*(?:{unit})$", re.IGNORECASE)
        texts = [suffix.sub("", text) for text in texts]
    point, comma = (np.array([_reading(text, mark) for text in texts], dtype=float) for mark in ".,")
    if decimal:
        values, ambiguous = point if decimal == "." else comma, np.zeros(len(texts), dtype=bool)
    else:
        values, ambiguous = _settle(texts, point, comma, cells.attrs.get("point_is_decimal", False))

    unreadable = np.isnan(values)
    unreadable[unreadable] = [not is_missing(texts[index]) for index in np.flatnonzero(unreadable)]
    kind = f'a number with the decimal mark "{decimal}"' if decimal else "a number"
    found.add_cells(
        cells[unreadable[position]],
        f"is not {kind}. Correct it, empty the cell, or list it under `missing` in the preset.",
    )
    found.add_cells(
        cells[ambiguous[position]],
        "the mark could separate decimals or thousands. "
        'Set `decimal` to "." or "," in the preset, or save the table as .xlsx.',
    )
    if problems is None:
        found.raise_any()
    return pd.Series(np.where(ambiguous, np.nan, values)[position], index=cells.index, name=cells.name)


def _settle(
    texts: list[str], point: np.ndarray, comma: np.ndarray, point_is_decimal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Choose between the two readings of cells like 3,250, by how the other cells use the same mark."""
    as_point, as_comma = np.isfinite(point), np.isfinite(comma)
    only_point, only_comma = as_point & ~as_comma, as_comma & ~as_point
    ambiguous = as_point & as_comma & (point != comma)
    if ambiguous.any() and not (only_point.any() and only_comma.any()):
        for mark in ".,":
            has_mark = np.array([mark in text for text in texts])
            implied = mark == "." and point_is_decimal and not only_comma.any()
            if implied or (has_mark & (only_point | only_comma)).any():
                ambiguous &= ~has_mark
    return np.where(as_comma & (only_comma.any() | ~as_point), comma, point), ambiguous
