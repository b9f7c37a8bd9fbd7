"""Writing tables that open safely in a spreadsheet and read back unchanged."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from placvol.errors import PlacvolError
from placvol.files import encodable, replacing

_FORMULA = re.compile(r"'*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EXCEL_ROWS = 1_048_576


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write UTF-8 without the index. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    columns = [
        [
            _protected(str(name)),
            *(_protected(cell) if isinstance(cell, str) else cell for cell in _cells(column)),
        ]
        for name, column in frame.items()
    ]
    # The csv module may quote a carriage return only if it also ends the lines.
    has_return = any(isinstance(cell, str) and "\r" in cell for column in columns for cell in column)
    with (
        _writing(Path(path)) as temporary,
        # A file name in no valid encoding can become an id.
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file, lineterminator="\r\n" if has_return else "\n").writerows(zip(*columns, strict=True))


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    """Write one sheet for each frame. Text is stored as text, so it is never a formula or a number."""
    if too_long := [name for name, frame in sheets.items() if len(frame) >= _EXCEL_ROWS]:
        raise PlacvolError(f"{path}: {too_long[0]} has more rows than a sheet holds. Use its CSV file.")
    with (
        _writing(Path(path)) as temporary,
        temporary.open("wb") as file,
        _workbook(file) as book,
    ):
        bold = book.add_format({"bold": True})
        for name, frame in sheets.items():
            sheet = book.add_worksheet(_sheet_name(name, {other.name.lower() for other in book.worksheets()}))
            sheet.freeze_panes(1, 0)
            for position, header in enumerate(map(str, frame.columns)):
                sheet.set_column(position, position, max(12, len(header) + 2))
                sheet.write_string(0, position, header, bold)
            columns = [_cells(column) for _, column in frame.items()]
            for number, row in enumerate(zip(*columns, strict=True), 1):
                for position, cell in enumerate(row):
                    if isinstance(cell, int) or (isinstance(cell, float) and abs(cell) != np.inf):
                        sheet.write_number(number, position, cell)
                    elif cell is not None and cell != "":
                        sheet.write_string(number, position, encodable(str(cell)))


@contextmanager
def _workbook(file: BinaryIO) -> Iterator[Any]:
    import xlsxwriter

    # Zipped in memory, since xlsxwriter hides a full disk in an error of its own and leaves its archive open.
    zipped = io.BytesIO()
    try:
        with xlsxwriter.Workbook(zipped, {"constant_memory": True}) as book:
            yield book
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
    file.write(zipped.getbuffer())


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        with replacing(path) as temporary:
            yield temporary
    except OSError as error:
        raise PlacvolError(
            f"{path} cannot be written: {error.strerror}. Close it if a spreadsheet has it open, "
            "free some space, or choose another folder."
        ) from error


def _cells(column: pd.Series) -> list[object]:
    """Return plain Python values: None for missing, 0 and 1 for flags, text for dates."""
    values = (column.astype(str) if column.dtype.kind == "M" else column).tolist()
    cells = [None if missing else value for value, missing in zip(values, pd.isna(column.array), strict=True)]
    if column.dtype.kind == "f":
        # A flag or a count is held as floats once a value is missing.
        whole = all(cell is None or (cell.is_integer() and abs(cell) < 2**53) for cell in cells)
        return [None if cell is None else int(cell) for cell in cells] if whole else cells
    plain = (cell.item() if isinstance(cell, np.generic) else cell for cell in cells)
    return [cell if cell is None or isinstance(cell, float) else _flag_or_text(cell) for cell in plain]


def _flag_or_text(cell: object) -> int | str:
    return int(cell) if isinstance(cell, int) else str(cell)


def _protected(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _sheet_name(name: str, taken: set[str]) -> str:
    """Fit a name to Excel's rules: 31 characters, none of []:*?/\\, and unique in any letter case."""
    fitted = re.sub(r"[\[\]:*?/\\']", "_", name)[:31] or "Sheet"
    return f"{fitted[:26]}~{len(taken) + 1}" if fitted.lower() in taken else fitted
