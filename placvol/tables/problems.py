"""Collecting what is wrong with a table, so that the user mends it in one go."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import pandas as pd

from placvol.errors import PlacvolError

# A wrong unit spoils every row, and would bury the other problems.
ROWS_SHOWN_PER_PROBLEM = 50


class Problems:
    def __init__(self, path: Path | str) -> None:
        self._path = path
        self._lines: list[tuple[int, str]] = []
        self._count = 0

    def add(self, message: str) -> None:
        """Record a problem of the whole table."""
        self._lines.append((0, message))
        self._count += 1

    def add_cells(self, cells: pd.Series, fix: str) -> None:
        """Record the same problem for each of `cells`, a part of one column indexed by row."""
        self._count += len(cells)
        for row, value in islice(cells.items(), ROWS_SHOWN_PER_PROBLEM):
            self._lines.append((row, f'row {row}, column {cells.name}, "{value}": {fix}'))
        if (hidden := len(cells) - ROWS_SHOWN_PER_PROBLEM) > 0:
            self._lines.append((cells.index[-1], f"{hidden:,} more rows of column {cells.name}: {fix}"))

    def raise_any(self) -> None:
        if self._count:
            heading = f"{self._path} has {self._count:,} problem{'s' if self._count > 1 else ''}:"
            lines = [line for _, line in sorted(self._lines, key=lambda entry: entry[0])]
            raise PlacvolError("\n  ".join([heading, *lines]))


def listed(items: Iterable[object], most: int = 60) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
