"""The folder that a run writes: where each file lies, and its lock."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from placvol.errors import PlacvolError
from placvol.files import write_text

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
_OWN_NAMES = (
    "masks",
    "overlays",
    "volumes.csv",
    "validation.csv",
    "validation_sample.csv",
    "scans.jsonl",
    "report.html",
)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def mask(self, name: str) -> Path:
        return self.path / "masks" / f"{name}.nii.gz"

    def edited(self, name: str) -> Path:
        return self.path / "edited" / f"{name}.nii.gz"

    def overlay(self, name: str) -> Path:
        return self.path / "overlays" / f"{name}.jpg"

    @property
    def journal(self) -> Path:
        return self.path / "scans.jsonl"

    @property
    def volumes(self) -> Path:
        return self.path / "volumes.csv"

    def read_record(self) -> dict[str, Any] | None:
        """The content of run.json, or None if no run has used the folder."""
        path = self.path / "run.json"
        if not path.exists():
            return None
        try:
            record = json.loads(path.read_bytes())
            version = record["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise PlacvolError(f"{path} is damaged, or is not placvol's. Choose another folder.") from error
        if version != FORMAT_VERSION:
            raise PlacvolError(f"{path} is from a newer placvol (format {version}). Upgrade placvol.")
        return record

    def write_record(self, record: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | record, indent=2, allow_nan=False)
        write_text(self.path / "run.json", text + "\n")

    def write_tables(self, volumes: "pd.DataFrame", pairs: "pd.DataFrame", proposed: list[str]) -> None:
        from placvol.tables.write import write_csv  # workers import this module, and need no pandas

        write_csv(volumes, self.volumes)
        write_csv(volumes.loc[volumes["id"].isin(proposed), ["id", "subject"]], self.path / "validation_sample.csv")
        if pairs.empty:
            (self.path / "validation.csv").unlink(missing_ok=True)
        else:
            write_csv(pairs, self.path / "validation.csv")

    @contextmanager
    def claimed(self, inputs: Sequence[Path]) -> Iterator[None]:
        """Keep other runs out, and refuse a folder where a run would overwrite the user's files."""
        from filelock import FileLock, Timeout

        is_new, given = self.read_record() is None, {path.resolve() for path in inputs}
        own = [self.path.resolve() / name for name in _OWN_NAMES]
        if taken := [path.name for path in own if path in given or is_new and path.exists()]:
            raise PlacvolError(
                f"{self.path} already holds {taken[0]}, which a run would overwrite. Choose another output folder."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise PlacvolError(f"Another run is writing to {self.path}. Wait for it, or choose another.") from None
        try:
            if is_new:
                self.write_record({})
            yield
        finally:
            lock.release()
