"""Reading what is to be evaluated: folders of masks, with any record of them, and a manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from placvol.errors import PlacvolError, ScanError
from placvol.read.discover import find_masks
from placvol.read.ids import EXTENSION
from placvol.read.limits import MAX_SPACING_MM, MIN_SPACING_MM
from placvol.tables.numbers import is_missing, parse_numbers
from placvol.tables.problems import Problems, listed
from placvol.tables.read import read_table


@dataclass(frozen=True)
class Folder:
    masks: Mapping[str, Path | ScanError]  # by id; an error where the folder's table says there is none
    positions: Mapping[str, str]
    simulated: bool = False
    corrected: Sequence[str] = ()  # the ids whose masks a person drew in a review


@dataclass(frozen=True)
class Row:
    """What a manifest says of one scan."""

    mask: Path | None
    position: str
    pixel_mm: float | None
    selected: bool
    simulated: bool


def read_folder(path: Path) -> Folder:
    """A folder of masks, one that `segment` wrote, or a run's folder."""
    if not path.is_dir():
        raise PlacvolError(f"{path} is not a folder. Give the folder that holds the masks.")
    is_run = (path / "masks").is_dir() and (path / "volumes.csv").is_file()
    root, record = (path / "masks", path / "volumes.csv") if is_run else (path, path / "segments.csv")
    masks: dict[str, Path | ScanError] = dict(
        find_masks([root], exclude=[root / "maps"], required=not record.is_file())
    )
    if not record.is_file():
        return Folder(masks, {})
    table = _read(record, ("status", "reason", "position", "simulated", "corrected"), required=("id",))
    for name, status, reason in zip(table["id"], table["status"], table["reason"], strict=True):
        if status == "failed":  # any mask of that name is from an earlier attempt
            masks[name] = ScanError(reason or "failed", f"{record} says that {name} failed.")
        elif name not in masks:
            masks[name] = ScanError("missing", f"{record} lists {name}, but {root} has no mask for it.")
    positions = dict(zip(table["id"], table["position"].str.lower(), strict=True))
    corrected = [name for name, cell in zip(table["id"], table["corrected"], strict=True) if _is_true(cell)]
    return Folder(masks, positions, bool(table["simulated"].map(_is_true).any()), corrected)


def read_rows(manifest: Path, split: str | None) -> dict[str, Row]:
    """The rows by `id`, or else by the path of `image` or `mask` without its extension."""
    table = _read(manifest, ("id", "image", "mask", "position", "split", "spacing_mm", "simulated"))
    problems = Problems(manifest)
    spacing = parse_numbers(table["spacing_mm"], problems)
    problems.add_cells(
        table["spacing_mm"][spacing.notna() & ~spacing.between(MIN_SPACING_MM, MAX_SPACING_MM)],
        f"is outside {MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm. Check its units.",
    )
    rows: dict[str, Row] = {}
    for number, cells in table.to_dict("index").items():
        image, mask = (cells[column].replace("\\", "/").removeprefix("./") for column in ("image", "mask"))
        name = cells["id"] or EXTENSION.sub("", image or mask)
        if not name or name in rows:
            problems.add(f"row {number}: it needs an `id` or an `image` that no other row has.")
        position = cells["position"].lower()
        rows[name] = Row(
            (manifest.parent / mask).resolve() if mask else None,
            "" if position != "none" and is_missing(position) else position,
            float(spacing[number]) if spacing[number] > 0 else None,
            selected=split is None or cells["split"].lower() == split.lower(),
            simulated=_is_true(cells["simulated"]),
        )
    if split is not None and not any(row.selected for row in rows.values()):
        found = listed(sorted(set(table["split"]) - {""})) or "none"
        problems.add(f"no row has the split {split!r}. The splits found are: {found}.")
    problems.raise_any()
    return rows


def _read(path: Path, optional: tuple[str, ...], required: tuple[str, ...] = ()) -> pd.DataFrame:
    table = read_table(path, required, optional)
    for column in optional:
        table[column] = table.get(column, "")
    return table


def _is_true(cell: str) -> bool:
    return cell.lower() in ("1", "true", "yes")
