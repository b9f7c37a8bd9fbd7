"""Keep masks/ and the pictures on each scan's outline in force: the reviewed one, or else the model's draft.

masks/ holds copies, so a user may edit there without harming a draft or a reviewed mask.
"""

import hashlib
import secrets
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from placvol.convert.sonogram import Sonogram
from placvol.errors import ScanError
from placvol.files import replacing
from placvol.image import Grid, Image, bounding_box
from placvol.measure.opening import open_sonogram
from placvol.measure.status import Stamp
from placvol.read.itk import read_mask, write_image
from placvol.report.overlay import write_pictures
from placvol.study.decisions import History, standing
from placvol.study.folder import RunFolder
from placvol.study.journal import Record, file_state


def image_key(sonogram: Sonogram) -> str:
    """The same for a file whose other details have changed. The letter keeps a spreadsheet from seeing a number."""
    return "v" + _digest(sonogram.fingerprint().encode(), sonogram.image.grid)


def outline_key(image: str, mask: Image) -> str:
    tight = mask.crop(bounding_box(mask.array) or (slice(0, 0),) * 3)
    return f"{image}-{_digest(np.packbits(tight.array).tobytes(), tight.grid)}"


def _digest(content: bytes, grid: Grid) -> str:
    """The grid is rounded to what a file's header keeps."""
    place = np.round([*grid.size, *grid.origin_mm, *grid.axes.flat], 2) + 0.0
    return hashlib.sha256(content + str(place.tolist()).encode()).hexdigest()[:10]


def key_in_force(record: Record, history: History) -> str:
    decision = standing(history, record.image_key)
    return decision.outline_key if decision and decision.keeps_outline else record.draft_key


def outline_file(folder: RunFolder, record: Record, key: str) -> Path:
    return folder.draft(record.id) if key == record.draft_key else folder.kept(key)


def is_settled(folder: RunFolder, record: Record, history: History) -> bool:
    untouched = record.mask_state == file_state(folder.mask(record.id))
    return untouched and record.shown_key == key_in_force(record, history) and _has_pictures(folder, record)


def is_edited(folder: RunFolder, record: Record, history: History) -> bool:
    """Whether masks/ holds an outline that placvol did not put there."""
    path = folder.mask(record.id)
    if not path.exists():
        return False
    if file_state(path) == record.mask_state and not record.edited:
        return False
    own = {outline_file(folder, record, key) for key in (record.shown_key, key_in_force(record, history))}
    return not any(_same_outline(path, other) for other in own)


def set_aside(folder: RunFolder, name: str) -> None:
    """Move an edit that cannot be used out of masks/, to edited/."""
    kept = folder.edited(name)
    kept.parent.mkdir(parents=True, exist_ok=True)
    folder.mask(name).rename(kept.with_name(f"{secrets.token_hex(3)}-{kept.name}") if kept.exists() else kept)


def settle(folder: RunFolder, record: Record, history: History, scan: Path) -> Record:
    """An edit stays where it is. Without the scan, the pictures of another outline are deleted."""
    key, edited = key_in_force(record, history), is_edited(folder, record, history)
    outline = outline_file(folder, record, key)
    if not edited and not _same_bytes(folder.mask(record.id), outline):
        copy_file(outline, folder.mask(record.id))
    if record.shown_key != key or not _has_pictures(folder, record):
        for picture in folder.pictures(record.id):
            picture.unlink(missing_ok=True)
        if sonogram := reopen(scan, record):
            write_pictures(sonogram, read_mask(outline).resample(sonogram.image.grid), *folder.pictures(record.id))
    return replace(record, shown_key=key, edited=edited, mask_state=file_state(folder.mask(record.id)))


def settle_task(folder: RunFolder, task: tuple[Record, History, Path]) -> Record:
    return settle(folder, *task)


def reopen(scan: Path, record: Record) -> Sonogram | None:
    """None if the scan is gone, or is no longer the one that was measured."""
    with suppress(ScanError):
        sonogram = open_sonogram(scan)
        return sonogram if image_key(sonogram) == record.image_key else None
    return None


def write_grey(sonogram: Sonogram | None, path: Path) -> None:
    """The image to draw on, as `placvol convert` writes it."""
    if sonogram:
        write_image(sonogram.image, path, Stamp(sonogram.reasons, sonogram.simulated).note())


def write_grey_again(folder: RunFolder, task: tuple[Path, Record]) -> None:
    write_grey(reopen(*task), folder.grey(task[1].id))


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def _has_pictures(folder: RunFolder, record: Record) -> bool:
    return all(map(Path.exists, folder.pictures(record.id)))


def _same_bytes(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.read_bytes() == second.read_bytes()


def _same_outline(first: Path, second: Path) -> bool:
    """An editor may save a mask again with no change to it."""
    if _same_bytes(first, second):
        return True
    with suppress(ScanError):
        one, other = read_mask(first), read_mask(second)
        return one.grid.matches(other.grid) and np.array_equal(one.array, other.array)
    return False
