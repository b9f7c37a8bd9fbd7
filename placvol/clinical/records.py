"""A study's table under our column names, with its label and summary rows set aside."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from placvol.clinical.settings import TableSettings
from placvol.errors import PlacvolError
from placvol.tables.numbers import is_missing, is_number, parse_numbers
from placvol.tables.problems import Problems, listed
from placvol.tables.read import RENAME, column_name, read_table

# Wide on purpose: they catch wrong units and codes for unknown, not unusual pregnancies.
DEFAULT_LIMITS = {
    "volume_ml": (0, 5000),
    "ga_days": (35, 315),
    "crl_mm": (2, 130),
    "birth_ga_days": (84, 350),
    "birthweight_g": (50, 7000),
    "birthweight_centile": (0, 100),
    "fetuses": (1, 8),
    "maternal_age": (10, 65),
    "age": (10, 65),
    "bmi": (10, 90),
    "height_cm": (100, 220),
    "weight_kg": (25, 300),
}
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|count|n|std|std?\.? ?dev|standard deviation|sd|iqr|range"
    r"|min(imum)?|max(imum)?)\.?([\s:(]\D*)?",
    re.IGNORECASE,
)
# The digits and letters that East Asian keyboards type.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def rename_or_map(name: str, section: str = "clinical") -> str:
    line = f'{section}.columns.{name} = "Your header"'
    return f"Rename the column, or write `{line}` in a file my.toml and give --pipeline my.toml."


class Records:
    """The cells of a table, and the problems and notes met while reading them."""

    def __init__(
        self,
        path: Path | str,
        settings: TableSettings,
        required: Sequence[str],
        optional: Collection[str],
        extra: Collection[str] = (),
        remedy: str = RENAME,
    ) -> None:
        """`required` and `optional` are names of ours; `extra` are the user's."""
        self.settings = settings
        self.problems = Problems(path)
        self.notes: list[str] = []
        self._mapped = {column_name(name): column_name(header) for name, header in settings.columns.items()}
        self._codes = {column_name(name): codes for name, codes in settings.codes.items()}
        self._limits = DEFAULT_LIMITS | {column_name(name): pair for name, pair in settings.limits.items()}
        self.table = read_table(
            path,
            [*map(self._header, required), *self._mapped.values()],
            [self._header(name) for name in (*optional, *extra)],
            encoding=settings.encoding,
            sheet=settings.sheet,
            value_labels=settings.value_labels,
            remedy=remedy,
        )
        self._known = {column_name(name) for name in (*required, *optional, *extra)}
        # After `birth_ga = "ga"`, that column must not also be read as GA at the scan.
        self._displaced = set(optional) & set(self._mapped.values()) - self._mapped.keys()
        self._check_names(settings)
        if "id" in required:
            self._drop_label_row()
            self._drop_footer()
            self._drop_subtotals()
        if self.table.empty:
            raise PlacvolError(f"{path} has no rows under its header. Check that the export is complete.")
        self._note_doubtful_codes()

    def __contains__(self, name: str) -> bool:
        return self._header(name) in self.table and column_name(name) not in self._displaced

    def _header(self, name: str) -> str:
        return self._mapped.get(column_name(name), column_name(name))

    @property
    def headers(self) -> str:
        return listed(self.table.columns)

    def raw(self, name: str) -> pd.Series:
        return self.table[self._header(name)]

    def cells(self, name: str) -> pd.Series:
        """Return a column with the user's codes replaced by their meanings."""
        declared = self._codes.get(column_name(name)) or self._codes.get(self._header(name), {})
        meanings = {_code(code): text for code, text in (dict.fromkeys(self.settings.missing, "") | declared).items()}
        raw = self.raw(name)
        if not "".join(raw.tolist()).isascii():
            raw = raw.str.translate(_FULL_WIDTH)
        return raw.map(lambda cell: meanings.get(_code(cell), cell)) if meanings else raw

    def has_values(self, name: str) -> bool:
        return name in self and not all(map(is_missing, self.cells(name).unique()))

    def numbers(self, name: str, unit: str = "") -> pd.Series:
        return parse_numbers(self.cells(name), self.problems, self.settings.decimal, unit)

    def has_limits(self, name: str) -> bool:
        return column_name(name) in self._limits

    def plausible(self, values: pd.Series, name: str, cells: pd.Series, advice: str = "") -> pd.Series:
        """Report the `cells` whose `values` are outside the limits of `name`, and blank them."""
        low, high = self._limits[column_name(name)]
        outside = (values < low) | (values > high)
        self.problems.add_cells(
            cells[outside],
            f"is implausible: {name} should be {low:g} to {high:g}. {advice}"
            "Correct it, list it under `missing` in the preset, or widen `limits`.",
        )
        return values.mask(outside)

    def ids(self) -> pd.Series:
        """Drop the rows that hold nothing of ours, and return the others' IDs."""
        ours = self.table[sorted({self._header(name) for name in self._known if name in self})]
        self.table = self.table[(ours != "").any(axis=1)]
        ids = self.raw("id")
        self.problems.add_cells(ids[ids == ""], "the row has values but no ID. Fill it in, or delete the row.")
        self.problems.add_cells(
            ids[ids.str.fullmatch(r"\d[.,]\d+E\+\d\d")],
            "a spreadsheet has rounded this ID. Export it again with the column formatted as text.",
        )
        return ids

    def _check_names(self, settings: TableSettings) -> None:
        """Refuse a misspelt name in the preset, which would otherwise have no effect."""
        present = {*self.table.columns, *self._mapped, *DEFAULT_LIMITS}
        for setting, names in (("codes", settings.codes), ("limits", settings.limits)):
            for name in names:
                if column_name(name) not in present | self._known:
                    self.problems.add(f"`{setting}` names {name}, which is not among: {self.headers}.")
        for name in self._mapped.keys() - self._known:
            self.notes.append(f"The column map names {name}, which this analysis does not use.")

    def _drop_label_row(self) -> None:
        """Drop a second header row: words or units where the rows below have an ID and numbers."""
        if len(self.table) < 2:
            return
        first, below = self.table.iloc[0], self.table.iloc[1:200]
        label = first[self._header("id")]
        numeric = [
            header
            for header in {self._header(name) for name in self._known - {"id", "subject"} if name in self}
            if (filled := [cell for cell in below[header] if not is_missing(cell)])
            and sum(cell[0].isdigit() or is_number(cell) for cell in filled) > len(filled) / 2
        ]
        labels = [first[header] for header in numeric if not is_missing(first[header])]
        unlike_an_id = not re.search(r"\d", label) and (
            re.search(r"^$|\s|id$", label, re.IGNORECASE) or below[self._header("id")].str.contains(r"\d").all()
        )
        if unlike_an_id and labels and all(re.match(r"[\[(]?([^\W\d]|%)|\d/\d$", cell) for cell in labels):
            self.notes.append(f"Row {first.name} holds labels, not data, and is skipped.")
            self.table = self.table.iloc[1:]

    def _drop_footer(self) -> None:
        """Drop the last rows while they are a summary, or a sentence or a rule alone in its row."""
        first_id = self.raw("id").iloc[0] if len(self.table) else ""
        while len(self.table) > 1:
            last = self.table.iloc[-1]
            filled = [cell for cell in last if cell] or [""]
            label = last[self._header("id")] or filled[0]
            # Among IDs that are names, Max is a woman; and a row with a status is a scan.
            summary = _SUMMARY.fullmatch(label) and re.search(r"\d", first_id) and not last.get("status")
            prose = label.count(" ") > first_id.count(" ") + 1 or not re.search(r"\w", label)
            if not (summary or (prose and len(filled) == 1)):
                return
            self.notes.append(f"Row {last.name} is a summary or a footnote, and is skipped.")
            self.table = self.table.iloc[:-1]

    def _drop_subtotals(self) -> None:
        """Drop summaries between blocks of rows, where only they have an ID with no digit."""
        ids = self.raw("id")
        words = ids[(ids != "") & ~ids.str.contains(r"\d") & (self.table.get("status", "") == "")]
        if 0 < len(words) < len(ids) / 2 and all(map(_SUMMARY.fullmatch, words)):
            self.notes.append(f"Row {listed(words.index, 10)} is a summary, and is skipped.")
            self.table = self.table.drop(words.index)

    def _note_doubtful_codes(self) -> None:
        """The 88 that means unknown in one column is a gestational age in another."""
        if not (codes := set(map(_code, self.settings.missing))):
            return
        for header in sorted({self._header(name) for name in self._known - {"id", "subject"} if name in self}):
            cells = self.table[header]
            values, coded = pd.to_numeric(cells.str.replace(",", "."), errors="coerce"), cells.map(_code).isin(codes)
            if len(amid := cells[coded & values.between(values[~coded].min(), values[~coded].max())]):
                self.notes.append(
                    f"`missing` empties {listed(amid.unique())} in column {header}, row {listed(amid.index, 10)}, "
                    "though it lies among that column's values. If it is real, declare it under `codes` for the "
                    "other columns only."
                )


def _code(cell: str) -> str:
    """Let the code 9 match the 9.0 and 9,00 that programs export."""
    return re.sub(r"(?<=\d)[.,]00?$", "", cell.strip().casefold())
