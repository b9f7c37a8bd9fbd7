"""Each file format as rows of text, before any header is looked for."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path

from placvol.errors import PlacvolError
from placvol.tables.problems import listed

Rows = list[list[str]]

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
LABELLED_SUFFIXES = {".sav", ".zsav", ".dta"}
MAX_FILE_MB = 100
MAX_UNPACKED_MB = 500
MAX_CELLS = 50_000_000

# How write_csv, and other exporters, keep a spreadsheet from evaluating a cell: '=A1 and ="0012".
_PROTECTED = re.compile(r"""'('*[=+\-@].*)|="([^"]*)\"""", re.DOTALL)


def check_size(path: Path) -> None:
    too_large = path.stat().st_size > MAX_FILE_MB * 1e6
    if not too_large and path.suffix.lower() in WORKBOOK_SUFFIXES and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            too_large = sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_MB * 1e6
    if too_large:
        raise PlacvolError(
            f"{path} is too large: a table may have {MAX_FILE_MB} MB ({MAX_UNPACKED_MB} MB for an unpacked "
            "workbook). Export only the columns that the analysis needs."
        )


def decode(path: Path, encoding: str) -> str:
    try:
        return path.read_bytes().decode(encoding)
    except UnicodeError as error:
        raise PlacvolError(
            f'{path} is not {encoding.removesuffix("-sig")} text. Save it as "CSV UTF-8" or as .xlsx, or set '
            '`encoding` in the preset, such as "cp1252" or "utf-16". '
            "An Excel, SPSS or Stata file needs its usual extension."
        ) from error


def split(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def text_rows(path: Path, text: str, delimiter: str) -> Rows:
    rows: Rows = []
    try:
        # Without `strict`, one stray quotation mark swallows the rows after it.
        rows.extend(split(text, delimiter, strict=True))
    except csv.Error as error:
        raise PlacvolError(
            f"{path}, row {len(rows) + 1}: a quotation mark is unpaired or misplaced ({error}). "
            "Remove it, or save the table again from a spreadsheet."
        ) from error
    if "'" in text or "=" in text:
        return [[_unprotected(cell) if cell[:1] in "'=" else cell for cell in row] for row in rows]
    return rows


def _unprotected(cell: str) -> str:
    match = _PROTECTED.fullmatch(cell)
    return (match[1] or match[2]) if match else cell


def workbook_sheets(path: Path, sheet: str | None) -> dict[str, Rows]:
    """Return the sheet asked for, or else every visible one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise PlacvolError(f'{path} has no sheet "{sheet}". Set `sheet` to one of: {listed(book.sheet_names)}.')
            visible = [
                entry.name
                for entry in book.sheets_metadata
                if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible
            ]
            sheets = {}
            for name in visible if sheet is None else [sheet]:
                cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                sheets[name] = [[_as_text(cell) for cell in row] for row in cells]
            return sheets
    except CalamineError as error:
        raise PlacvolError(
            f"{path} cannot be opened as a workbook ({error}). "
            "Open it in a spreadsheet and save it as .xlsx, with no password."
        ) from error


def labelled_rows(path: Path, value_labels: bool) -> Rows:
    """Read SPSS or Stata. Values that the file declares missing become empty."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        _, about = read(str(path), metadataonly=True)
        if (about.number_rows or 0) * len(about.column_names) > MAX_CELLS:
            raise PlacvolError(f"{path} has over {MAX_CELLS:,} cells. Export only the columns needed.")
        columns, about = read(str(path), output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise PlacvolError(f"{path} cannot be read ({error}). Save it again, or as CSV UTF-8.") from error
    texts = []
    for name, values in columns.items():
        labels = about.variable_value_labels.get(name, {}) if value_labels else {}
        # Stata's default type holds 12.3 as 12.300000190734863.
        single = about.readstat_variable_types[name] == "float"
        texts.append([name, *(_as_text(labels.get(value, value), single) for value in values)])
    return [list(row) for row in zip(*texts, strict=True)]


def _as_text(value: object, single_precision: bool = False) -> str:
    if isinstance(value, float):
        if value.is_integer():
            return str(int(value))
        return "" if value != value else format(value, ".7g" if single_precision else ".15g")
    if isinstance(value, datetime) and value.time() == time.min:
        return str(value.date())
    return "" if value is None else str(value)
