"""The folder that `pelvic-floor` writes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from placvol.errors import PlacvolError
from placvol.files import write_text

FORMAT_VERSION = 1
RECORD = "pelvic_floor.json"
SUBFOLDERS = ("masks", "overlays", "edited")
_FILES = (
    "measurements.csv", "summary.csv", "validation.csv", "validation_sample.csv", "overlap.csv", "agreement.csv",
    "bland_altman.svg", "report.html",
)  # fmt: skip


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_text(folder / RECORD, json.dumps({"format_version": FORMAT_VERSION} | record, indent=2) + "\n")


@contextmanager
def claimed(folder: Path, inputs: Sequence[Path], writes_masks: bool) -> Iterator[None]:
    """Keep other runs out, refuse to overwrite the user's files, and clear an earlier run's tables."""
    own = [folder.resolve() / name for name in (*_FILES, "overlays", *["masks"] * writes_masks)]
    given = {place for path in map(Path.resolve, inputs) for place in (path, *path.parents)}
    is_new = not _has_record(folder)
    if taken := [path.name for path in own if path in given or is_new and path.exists()]:
        raise PlacvolError(f"{folder} already holds {taken[0]}, which would be overwritten. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise PlacvolError(f"Another run is writing to {folder}. Wait for it, or choose another.") from None
    try:
        write_record(folder, {})
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def _has_record(folder: Path) -> bool:
    if not (path := folder / RECORD).exists():
        return False
    try:
        version = json.loads(path.read_bytes())["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise PlacvolError(f"{path} is damaged, or is not placvol's. Choose another folder.") from error
    if version != FORMAT_VERSION:
        raise PlacvolError(f"{path} is from a newer placvol (format {version}). Upgrade placvol.")
    return True
