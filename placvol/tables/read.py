"""Reading any table as text, so that no cell changes before its column's meaning is known."""

import csv
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd

from placvol.errors import PlacvolError
from placvol.tables import formats
from placvol.tables.formats import Rows
from placvol.tables.problems import listed

HEADER_SEARCH_ROWS = 50
RENAME = "Rename the column."
# A tab comes first: a table of one column is then not split at the commas in its cells.
DELIMITERS = "\t,;|"
_ONE_WORD = "birth_weight", "birthweight"
_PADDING = " \t\r\n\v\f\u00a0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"


def column_name(header: str) -> str:
    """Return the name under which a header appears: "Volume (mL)" is volume_ml."""
    return "_".join(re.findall(r"\w+", unicodedata.normalize("NFKC", header).lower())).replace(*_ONE_WORD)


def read_table(
    path: Path | str,
    required: Collection[str] = (),
    optional: Collection[str] | None = None,
    *,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    value_labels: bool = True,
    remedy: str = RENAME,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, SPSS or Stata into stripped text, indexed by the row that the user sees.

    The header is the row with most of the names given. Two different columns of one name are an error,
    unless `optional` is given and neither list has the name. `attrs` holds what `parse_numbers` needs.
    """
    path = Path(path)
    search = _HeaderSearch(path, set(map(column_name, required)), set(map(column_name, optional or ())), remedy)
    suffix, delimiter = path.suffix.lower(), None
    try:
        formats.check_size(path)
        if suffix in formats.WORKBOOK_SUFFIXES:
            rows = search.sheet(formats.workbook_sheets(path, sheet))
        elif suffix in formats.LABELLED_SUFFIXES:
            rows = formats.labelled_rows(path, value_labels)
        else:
            text = formats.decode(path, encoding)
            delimiter = search.delimiter(text)
            rows = formats.text_rows(path, text, delimiter)
    except (OSError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise PlacvolError(f"{path} cannot be read: {cause}. Check the path and the file.") from error

    start = search.position(rows)
    header, body = rows[start], rows[start + 1 :]
    # SPSS and Stata number their cases from 1, under the names.
    first_row = 1 if suffix in formats.LABELLED_SUFFIXES else start + 2
    if delimiter:
        _check_widths(path, len(header), body, first_row, delimiter)
    used = None if optional is None else search.required | search.optional
    table = _as_frame(path, header, body, first_row, used)
    # Where commas separate the cells, or numbers are stored as such, 3.250 has one reading.
    table.attrs = {"path": str(path), "point_is_decimal": delimiter in (None, ",")}
    return table


@dataclass(frozen=True)
class _HeaderSearch:
    """Finds the header among title rows, and with it the delimiter or the sheet."""

    path: Path
    required: set[str]
    optional: set[str]
    remedy: str  # for a missing column

    def delimiter(self, text: str) -> str:
        def fit(delimiter: str) -> tuple[int, ...]:
            try:
                _, header = self._best_row(formats.split(text, delimiter))
            except csv.Error:
                return ()
            return *self._likeness(header), len(header)

        return max(DELIMITERS, key=fit)

    def sheet(self, sheets: dict[str, Rows]) -> Rows:
        scores = {name: self._likeness(self._best_row(rows)[1]) for name, rows in sheets.items()}
        complete = [name for name, (found, _, cells) in scores.items() if cells and found == len(self.required)]
        if len(complete) > 1:
            raise PlacvolError(
                f"{self.path} has several sheets that could be the table: {listed(complete)}. "
                "Name one with `sheet` in the preset, or save it as a file of its own."
            )
        return sheets[max(scores, key=scores.__getitem__)] if sheets else []

    def position(self, rows: Rows) -> int:
        position, header = self._best_row(rows)
        names = set(map(column_name, header)) - {""}
        if not names:
            raise PlacvolError(f"{self.path} is empty. It needs a row of column names, with the data under it.")
        if missing := sorted(self.required - names):
            raise PlacvolError(
                f"{self.path} has no column {listed(missing)}. The headers found are: "
                f"{listed(cell.strip() for cell in header if cell.strip())}. {self.remedy}"
            )
        # Rows of labels and units may lie above the header, but a table above it would be lost.
        for earlier, row in enumerate(rows[:position]):
            required, optional, _ = self._likeness(row)
            between = (cell for below in rows[earlier + 1 : position] for cell in below)
            if required == len(self.required) and required + optional > 1 and any(c[:1].isdigit() for c in between):
                raise PlacvolError(
                    f"{self.path} has different headers in rows {earlier + 1} and {position + 1}. "
                    "Put all the rows under one header."
                )
        return position

    def _best_row(self, rows: Iterable[list[str]]) -> tuple[int, list[str]]:
        top = enumerate(islice(rows, HEADER_SEARCH_ROWS))
        return max(top, key=lambda entry: self._likeness(entry[1]), default=(0, []))

    def _likeness(self, row: list[str]) -> tuple[int, int, int]:
        """Rank a row by the known names in it, then by having more cells than a title has."""
        names = set(map(column_name, row)) - {""}
        return len(names & self.required), len(names & self.optional), min(len(names), 2)


def _check_widths(path: Path, width: int, body: Rows, first_row: int, delimiter: str) -> None:
    """Refuse rows whose cells have slid sideways, as after an unquoted decimal comma."""
    long = {number: row for number, row in enumerate(body, first_row) if len(row) > width and any(row)}
    # An empty extra cell hides a slide too, unless the exporter ends every row that way.
    trailing = delimiter != "," or not any(len(row) == width and any(row) for row in body)
    if slid := [number for number, row in long.items() if not trailing or "".join(row[width:]).strip()]:
        raise PlacvolError(
            f"{path}, row {listed(slid)}: more cells than the header's {width}. "
            f"Put quotation marks around a cell that contains {delimiter!r}, or name the extra column."
        )


def _as_frame(path: Path, header: list[str], body: Rows, first_row: int, used: set[str] | None) -> pd.DataFrame:
    names = [column_name(cell) for cell in header]
    # Tables pasted under each other repeat their header.
    kept = {
        number: row
        for number, row in enumerate(body, first_row)
        if "".join(row).strip(_PADDING) and (row != header or len(header) == 1)
    }
    columns: dict[str, list[str]] = {}
    seen: Counter[str] = Counter()
    for name, *raw in zip_longest(names, *kept.values(), fillvalue=""):
        cells = [cell.strip(_PADDING) for cell in raw]
        if not name or columns.get(name) == cells:
            continue
        seen[name] += 1
        if seen[name] > 1 and (used is None or name in used):
            raise PlacvolError(f"{path} has two different columns named {name}. Rename or delete one.")
        columns[name if seen[name] == 1 else f"{name}.{seen[name]}"] = cells
    return pd.DataFrame(columns, index=pd.Index(list(kept), dtype=int, name="row"), dtype=str)
