"""Turning the files, folders and manifests that the user gives into a list of scans."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from placvol.errors import PlacvolError, ScanError
from placvol.files import encodable
from placvol.read.frame import is_frame
from placvol.read.headers import read_header
from placvol.read.ids import Entry, absolute, id_key, unique_ids
from placvol.read.labels import is_picture, read_labels
from placvol.read.manifest import TABLE_EXTENSIONS, read_manifest
from placvol.read.opening import IMAGE_KINDS, SCAN_KINDS, Kind, errors_naming, identify

IMAGE_NAME = re.compile(r"\.(nii|nii\.gz|nrrd|nhdr|mha|mhd)$", re.IGNORECASE)
VOLUSON_NAME = re.compile(r"\.(vol|v\d\d|dcm|dicom|4dv|zip|raw)$", re.IGNORECASE)
SEGMENTATION_NAME = re.compile(r"\.seg\.nrrd$", re.IGNORECASE)
DETACHED_HEADERS = {".mhd": Kind.METAIMAGE, ".nhdr": Kind.NRRD}


@dataclass(frozen=True)
class Source:
    id: str
    subject: str
    path: Path


@dataclass(frozen=True)
class Found:
    sources: tuple[Source, ...]  # sorted by id, with scan_2 before scan_10
    ignored: int  # files in the folders that are not scans
    notes: tuple[str, ...] = ()  # sentences on ids that collided, and on subjects that were not found


def find_scans(paths: Sequence[Path], *, subject_from: str = "name", exclude: Sequence[Path] = ()) -> Found:
    """`subject_from` is "name", "folder" or a regular expression. Sub-folders in `exclude` are skipped."""
    subject_of = _subject_rule(subject_from)
    entries, ignored = collect(paths, _is_scan, exclude)
    if not entries:
        raise _nothing_found(paths, "scans", "Voluson .vol or DICOM files, or NIfTI, NRRD or MetaImage files")
    named = sorted(zip(unique_ids(entries), entries, strict=True), key=lambda pair: _counting_order(pair[0]))
    subjects = {name: entry.subject or subject_of(name, entry.path) for name, entry in named}
    renamed = [name for name, entry in named if name != entry.name()]
    unmatched = [name for name, subject in subjects.items() if not subject]
    if len(unmatched) == len(named):
        raise PlacvolError(
            f"The subject pattern {subject_from!r} matches no id, such as {unmatched[0]!r}. "
            "Give `name`, `folder`, or a regular expression that matches part of each id."
        )
    remarks = {
        "These files would share an id, so theirs are longer": renamed,
        "The subject pattern does not match these ids, so each is its own subject": unmatched,
    }
    return Found(
        tuple(Source(name, subjects[name] or name, entry.path) for name, entry in named),
        ignored,
        tuple(f"{remark}: {_some(names)}." for remark, names in remarks.items() if names),
    )


def find_masks(paths: Sequence[Path], exclude: Sequence[Path] = (), required: bool = True) -> dict[str, Path]:
    """Masks by id, in order. Voluson files are passed over, and so are 2D pictures if there are volumes."""
    entries = collect(paths, _is_image, exclude)[0] or collect(paths, is_picture, exclude)[0]
    if not entries and required:
        raise _nothing_found(paths, "masks", "NIfTI, NRRD, MetaImage or PNG files")
    drawn = {entry.name() for entry in entries if SEGMENTATION_NAME.search(entry.path.name)}
    entries = [entry for entry in entries if not (entry.name() in drawn and _is_drawn_on(entry.path))]
    return by_id(entries) if entries else {}


def find_pictures(paths: Sequence[Path], exclude: Sequence[Path] = ()) -> dict[str, Path]:
    """2D images by id, in order."""
    entries, _ = collect(paths, is_frame, exclude)
    if not entries:
        raise _nothing_found(paths, "2D images", "PNG, BMP, JPEG, TIFF or DICOM files")
    return by_id(entries)


def _counting_order(name: str) -> tuple[str, str]:
    """Numbers sort by their value, since the rule for repeated scans takes the first or the last."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), name


def by_id(entries: Sequence[Entry]) -> dict[str, Path]:
    return dict(sorted(zip(unique_ids(entries), (entry.path for entry in entries), strict=True)))


def collect(paths: Sequence[Path], wanted: Callable[[Path], bool], exclude: Sequence[Path]) -> tuple[list[Entry], int]:
    excluded = frozenset(folder.resolve() for folder in exclude)
    entries: list[Entry] = []
    listed: list[Entry] = []
    seen: set[Path] = set()
    for path in sorted(map(absolute, paths)):
        if path.is_dir():
            files = list(_walk(path, excluded | {path.resolve()}))
            seen.update(files)
            chosen = (file for file in files if not _is_hidden(file) and wanted(file))
            entries += [Entry(file, len(file.parts) - len(path.parts)) for file in chosen]
        elif path.suffix.lower() in TABLE_EXTENSIONS:
            listed += read_manifest(path)
        else:
            entries.append(Entry(path))
    # A file reached twice is one scan, and what a manifest says of it comes first.
    accounted = {entry.path for entry in listed} | _detached_data([*listed, *entries])
    kept = list(dict.fromkeys(listed))
    _refuse_shared_ids(kept)
    for entry in entries:
        if entry.path not in accounted:
            accounted.add(entry.path)
            kept.append(entry)
    return sorted(kept, key=lambda entry: entry.path.parts), len(seen - accounted)


def _walk(folder: Path, closed: frozenset[Path]) -> Iterator[Path]:
    """Every file, through links too. `closed` gains each enclosing folder, so that no link loops."""
    try:
        children = sorted(folder.iterdir())
        folders = {child for child in children if child.is_dir()}
    except OSError:
        yield folder  # it gets a row, since it may hold scans
        return
    for child in children:
        if child not in folders:
            yield child
        elif not _is_hidden(child) and (real := child.resolve()) not in closed:
            yield from _walk(child, closed | {real})


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def _is_scan(path: Path) -> bool:
    if path.name.upper() == "DICOMDIR" or SEGMENTATION_NAME.search(path.name):
        return False
    return bool(VOLUSON_NAME.search(path.name) or IMAGE_NAME.search(path.name)) or _may_be(path, SCAN_KINDS)


def _is_image(path: Path) -> bool:
    return bool(IMAGE_NAME.search(path.name)) or _may_be(path, IMAGE_KINDS)


def _is_drawn_on(path: Path) -> bool:
    """3D Slicer saves the grey image beside its segmentation, and the two would compete for one id."""
    try:
        if not SEGMENTATION_NAME.search(path.name):
            read_labels(path)
    except ScanError as error:
        return error.code == "not_a_mask"
    return False


def _may_be(path: Path, kinds: Sequence[Kind]) -> bool:
    try:
        return identify(path) in kinds
    except (OSError, ScanError):
        return True


def data_files(path: Path) -> list[Path]:
    """The file, and with a detached header the one that holds its voxels."""
    return [path, *_detached_data([Entry(path)])]


def _detached_data(entries: Sequence[Entry]) -> set[Path]:
    data = set()
    for entry in entries:
        if kind := DETACHED_HEADERS.get(entry.path.suffix.lower()):
            with suppress(ScanError), errors_naming(entry.path):  # reading the scan reports it
                if identify(entry.path) is kind:
                    data |= {read_header(entry.path, kind).data_path} - {entry.path}
    return data


def _refuse_shared_ids(listed: Sequence[Entry]) -> None:
    owners: dict[str, Entry] = {}
    for entry in listed:
        if entry.id and (owner := owners.setdefault(id_key(entry.id), entry)) is not entry:
            raise PlacvolError(
                f"The manifests give the id {entry.id!r} to both {owner.path} and {entry.path}. "
                "Give each scan its own id."
            )


def _subject_rule(subject_from: str) -> Callable[[str, Path], str]:
    if subject_from == "name":
        return lambda name, _: name
    if subject_from == "folder":
        return lambda name, path: encodable(path.parent.name) or name
    try:
        pattern = re.compile(subject_from)
    except re.error as error:
        raise PlacvolError(
            f"The subject pattern {subject_from!r} is invalid ({error}). Give `name`, `folder` or a regular expression."
        ) from None
    group = pattern.groupindex.get("subject", min(pattern.groups, 1))
    return lambda name, _: match[group] if (match := pattern.search(name)) else ""


def _nothing_found(paths: Sequence[Path], things: str, formats: str) -> PlacvolError:
    return PlacvolError(f"No {things} were found in {', '.join(map(str, paths))}. Give a folder of {formats}.")


def _some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
