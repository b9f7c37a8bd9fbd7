"""Checksums, and writing files so that none is ever seen half written."""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from placvol.errors import PlacvolError

TEMPORARY_PREFIX = ".placvol-"
_TEMPORARY = re.compile(re.escape(TEMPORARY_PREFIX) + r"\w{8}(\.\w+)*")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same extension, and move it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    extension = ".nii.gz" if path.name.endswith(".nii.gz") else path.suffix
    temporary = path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}{extension}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other runs out of it."""
    from filelock import FileLock, Timeout  # workers import this module, and never lock

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise PlacvolError(f"Another run is writing to {folder}. Wait for it, or choose another.") from None
    try:
        yield
    finally:
        lock.release()


def clear_leftovers(paths: Iterable[Path], older_than_s: float | None = None) -> None:
    """Delete those of `paths` that are the temporary files or folders of a process that was killed."""
    for path in [path for path in paths if _TEMPORARY.fullmatch(path.name)]:
        with suppress(OSError):  # a leftover does no harm
            if older_than_s is None or path.stat().st_mtime < time.time() - older_than_s:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


def encodable(text: str) -> str:
    """With escapes for the bytes of a file name that are not valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())  # a power cut must not leave an empty log of decisions


def as_paths(paths: str | Path | Sequence[str | Path]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
