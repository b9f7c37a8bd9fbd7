"""The folder that `pelvic-floor` writes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from placvol.errors import PlacvolError
from placvol.files import locked
from placvol.study.folder import read_stored, write_stored

RECORD = "pelvic_floor.json"
SUBFOLDERS = ("masks", "overlays", "edited")
_FILES = (
    "measurements.csv", "summary.csv", "validation.csv", "validation_sample.csv", "overlap.csv", "agreement.csv",
    "bland_altman.svg", "report.html",
)  # fmt: skip


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_stored(folder / RECORD, record)


@contextmanager
def claimed(folder: Path, inputs: Sequence[Path], writes_masks: bool) -> Iterator[None]:
    """Keep other runs out, refuse to overwrite the user's files, and clear an earlier run's tables."""
    own = [folder.resolve() / name for name in (*_FILES, "overlays", *["masks"] * writes_masks)]
    given = {place for path in map(Path.resolve, inputs) for place in (path, *path.parents)}
    is_new = read_stored(folder / RECORD, "Choose another folder.") is None
    if taken := [path.name for path in own if path in given or is_new and path.exists()]:
        raise PlacvolError(f"{folder} already holds {taken[0]}, which would be overwritten. Choose another folder.")
    with locked(folder):
        write_record(folder, {})
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)
        yield
