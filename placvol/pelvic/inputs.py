"""A study's images, each with its woman, its manoeuvre, its stated pixel size and its masks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from placvol.errors import PlacvolError
from placvol.evaluate.pairing import match_ids
from placvol.pelvic.scale import OUT_OF_RANGE
from placvol.read.discover import by_id, collect, find_masks
from placvol.read.frame import Spacing, is_frame
from placvol.read.ids import absolute
from placvol.read.labels import is_picture
from placvol.read.limits import MAX_SPACING_MM, MIN_SPACING_MM
from placvol.read.manifest import TABLE_EXTENSIONS
from placvol.tables.numbers import is_missing, parse_numbers
from placvol.tables.problems import Problems, listed
from placvol.tables.read import read_table

UNSTATED = "unstated"
MANOEUVRES = ("rest", "contraction", "valsalva", UNSTATED)
_WORD = re.compile(r"(?<![a-z])(rest|contraction|valsalva)(?![a-z])")
_SPACINGS = ("spacing_mm", "spacing_x_mm", "spacing_y_mm")
_OPTIONAL = ("subject", "mask", "manoeuvre", "maneuver", *_SPACINGS)


@dataclass(frozen=True)
class Source:
    path: Path
    id: str = ""
    subject: str = ""
    manoeuvre: str = ""
    spacing_mm: Spacing | None = None  # from a manifest
    listed_mask: Path | None = None


def find_images(paths: Sequence[Path], exclude: Sequence[Path]) -> tuple[list[Source], int]:
    """The images in order of id, and how many other files the folders hold."""
    entries, ignored = collect(paths, is_frame, exclude)
    if not entries:
        raise PlacvolError(f"No images were found in {listed(paths)}. Give BMP, PNG, JPEG, TIFF or DICOM files.")
    manifests = [absolute(path) for path in paths if path.suffix.lower() in TABLE_EXTENSIONS and path.is_file()]
    rows = {absolute(row.path): row for manifest in manifests for row in _read_rows(manifest)}
    sources = []
    for name, path in by_id(entries).items():
        row = rows.get(absolute(path), Source(path))
        manoeuvre = row.manoeuvre or _manoeuvre_in(name) or UNSTATED
        sources.append(replace(row, id=name, subject=row.subject or name, manoeuvre=manoeuvre))
    return sources, ignored


def pair_masks(sources: Sequence[Source], folder: Path) -> tuple[Mapping[str, Path], list[str]]:
    """Each image's mask in the folder: the one that its manifest names, or that has its id. And the unused ones."""
    masks = find_masks([folder])
    if pictures := collect([folder], is_picture, ())[0]:  # which `find_masks` passes over beside other formats
        masks = by_id(pictures) | masks
    files = {path.resolve() for path in masks.values()}
    paired = {each.id: each.listed_mask for each in sources if each.listed_mask and each.listed_mask in files}
    ids = [source.id for source in sources]
    paired = {name: masks[other] for name, other in match_ids(ids, masks).items()} | paired
    if not paired:
        raise PlacvolError(
            f"No mask in {folder} has the id of an image. It has {listed(masks, 3)}; the images are "
            f"{listed(ids, 3)}. Name each mask after its image, or pair them in a manifest with `image` and `mask`."
        )
    used = {path.resolve() for path in paired.values()}
    return paired, [name for name, path in masks.items() if path.resolve() not in used]


def _manoeuvre_in(text: str) -> str:
    """The one manoeuvre that the text names, or ""."""
    words = set(_WORD.findall(text.lower()))
    return words.pop() if len(words) == 1 else ""


def _read_rows(manifest: Path) -> list[Source]:
    table, problems = read_table(manifest, ["image"], _OPTIONAL), Problems(manifest)
    for column in _OPTIONAL:
        table[column] = table.get(column, "")
    both, x, y = numbers = [parse_numbers(table[column], problems) for column in _SPACINGS]
    for column, steps in zip(_SPACINGS, numbers, strict=True):
        problems.add_cells(table[column][steps.notna() & ~steps.between(MIN_SPACING_MM, MAX_SPACING_MM)], OUT_OF_RANGE)
    problems.add_cells(table["image"][x.isna() != y.isna()], "give both spacing_x_mm and spacing_y_mm, or neither.")
    spacings = pd.concat([x.fillna(both), y.fillna(both)], axis=1).dropna()

    stated = table["manoeuvre"].where(table["manoeuvre"] != "", table["maneuver"])
    unknown = [not is_missing(cell) and not _manoeuvre_in(cell) for cell in stated]
    problems.add_cells(stated[unknown], "is not rest, contraction or valsalva. Correct it, or empty the cell.")
    problems.raise_any()
    return [
        Source(
            manifest.parent / cells["image"].replace("\\", "/"),
            subject=cells["subject"],
            manoeuvre=_manoeuvre_in(stated[row]),
            spacing_mm=tuple(spacings.loc[row].tolist()) if row in spacings.index else None,
            listed_mask=(manifest.parent / cells["mask"].replace("\\", "/")).resolve() if cells["mask"] else None,
        )
        for row, cells in table.iterrows()
    ]
