"""What is known of each scan, kept line by line as it is learnt, so that a run resumes where it stopped."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from placvol.errors import ScanError
from placvol.files import checksum, encodable, write_text
from placvol.read.discover import data_files

# These may pass by themselves, so the next run tries again.
PASSING = {"crashed", "timed_out", "out_of_memory", "unreadable", "missing"}


@dataclass(frozen=True)
class Record:
    """A scan's draft, before the study's own checks (validation, duplicates, gestational age) and any review."""

    id: str
    key: str  # of the model and the settings
    file_state: str
    sha256: str
    mask_state: str = ""
    reasons: tuple[str, ...] = ()
    message: str = ""
    volume_ml: float | None = None  # None when the scan failed
    volume_low_ml: float | None = None
    volume_high_ml: float | None = None
    position: str = ""
    position_probability: float | None = None
    doubt: float | None = None
    traits: Sequence[float] = ()
    scanner: str = ""
    fingerprint: str = ""
    image_key: str = ""
    draft_key: str = ""
    shown_key: str = ""  # of the outline in the pictures, and in masks/ unless that is `edited`
    edited: bool = False
    format_version: int = 1
    provider: str = ""  # onnxruntime's, which says whether a GPU made the draft
    comparison: Sequence[Any] = ()  # the fields of the draft's `Comparison` with its reference
    reference_state: str = ""  # while this stays the same, the comparison holds
    reference_sha256: str = ""

    def failed(self, code: str, message: str) -> Self:
        return replace(self, reasons=(code,), message=encodable(message))

    def line(self) -> str:
        return json.dumps(vars(self)) + "\n"


def file_state(path: Path) -> str:
    """Sizes and modification times: while they stay the same, the file is not read again."""
    with suppress(OSError, ScanError):
        return " ".join(f"{stat.st_size}@{stat.st_mtime_ns}" for stat in map(Path.stat, data_files(path)))
    return ""


def reference_state(path: Path, slicerheart: bool) -> str:
    """Two folders' masks can agree in size and time, so the path counts too."""
    return f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:10]} {file_state(path)} {slicerheart:d}"


def content_hash(path: Path) -> str:
    with suppress(OSError, ScanError):
        return "+".join(checksum(file) for file in data_files(path) if file.is_file())
    return ""


def read_journal(path: Path) -> dict[str, Record]:
    """The latest record of each id. A line cut short by a crash is skipped, so its scan is redone."""
    records = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError):
            record = Record(**json.loads(line))
            records[record.id] = replace(record, reasons=tuple(record.reasons))
    return records


def write_journal(path: Path, records: Iterable[Record]) -> None:
    write_text(path, "".join(record.line() for record in records))
