"""Columns of words: flags, sex, and the covariates that an analysis asks for."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from placvol.clinical.records import Records
from placvol.tables.numbers import is_missing, is_number

YES_NO = dict.fromkeys(["1", "yes", "y", "true", "t", "checked"], 1.0) | dict.fromkeys(
    ["0", "no", "n", "false", "f", "unchecked"], 0.0
)
_SGA = YES_NO | {"sga": 1.0} | dict.fromkeys(["aga", "lga", "non-sga", "not sga", "no sga"], 0.0)
_MALE = (
    dict.fromkeys(["male", "m", "boy"], 1.0)
    | dict.fromkeys(["female", "f", "girl"], 0.0)
    | dict.fromkeys(["u", "indeterminate", "ambiguous"], np.nan)
)
_USUAL_CODES = {sign * code for sign in (1, -1) for code in (9, 77, 88, 99, 777, 888, 999, 9999, 99999)}


def sga_flag(records: Records) -> pd.Series:
    return _coded(records, "sga", _SGA, 'is not 0/1 or no/yes. Correct it, or declare it: `codes.sga = {2 = "no"}`.')


def is_male(records: Records) -> pd.Series:
    fix = 'is not male or female. Declare the coding in the preset: `codes.sex = {1 = "male", 2 = "female"}`.'
    return _coded(records, "sex", _MALE, fix)


def _coded(records: Records, name: str, meanings: Mapping[str, float], fix: str) -> pd.Series:
    cells = records.cells(name)
    words = {text: text.casefold().replace(",", ".") for text in cells.unique() if not is_missing(text)}
    words = {text: word.rstrip("0").rstrip(".") if "." in word else word for text, word in words.items()}
    known = {text: meanings[word] for text, word in words.items() if word in meanings}
    records.problems.add_cells(cells[cells.isin(words.keys() - known.keys())], fix)
    return cells.map(known).astype(float)


def group(records: Records, name: str) -> pd.Series:
    """Read a site, operator or machine. NA may be somebody's initials, so it is not missing."""
    cells = records.cells(name)
    return _one_spelling(cells.mask(cells.isin(["", "#N/A", "."])))


def covariate(records: Records, name: str) -> pd.Series:
    """Read a column as numbers if most of it is numbers, and else as categories."""
    cells = records.cells(name)
    if "___" in str(cells.name):
        records.notes.append(f"{name} is a REDCap checkbox: 0 means unticked, and so also never asked.")
    counts = cells.value_counts(sort=False)
    filled = {text: count for text, count in counts.items() if not is_missing(text)}
    if 2 * sum(count for text, count in filled.items() if is_number(text)) < sum(filled.values()):
        # "None" is an answer to a question about treatment or smoking.
        answers = [text for text in counts.index if text in filled or text.casefold() == "none"]
        return _one_spelling(cells.where(cells.isin(answers)))
    if any(text.casefold() == "none" for text in counts.index):
        records.notes.append(
            f'"None" in column {cells.name} is read as missing. If it means 0, declare `codes.{name} = {{none = 0}}`.'
        )
    values = records.numbers(name)
    if records.has_limits(name):
        return records.plausible(values, name, cells)
    records.problems.add_cells(
        cells[_stray_codes(values)],
        "looks like a code for unknown. Declare it under `missing` or `codes` in the preset, "
        "or, if it is real, give the column's `limits`.",
    )
    return values


def _stray_codes(values: pd.Series) -> pd.Series:
    """Find 9, 999 or -99 further from the other values than those are from each other."""
    suspect = values.isin(_USUAL_CODES)
    low, high = values[~suspect].min(), values[~suspect].max()
    reach = high - low
    negative_code = (values < 0) & (low >= 0)
    return suspect & (negative_code | ((reach > 0) & ((values > high + reach) | (values < low - reach))))


def _one_spelling(cells: pd.Series) -> pd.Series:
    """Make Oxford and OXFORD one category, under the commoner spelling."""
    commonest: dict[str, str] = {}
    spellings = cells.value_counts().index
    return cells.map({text: commonest.setdefault(text.casefold(), text) for text in spellings})
