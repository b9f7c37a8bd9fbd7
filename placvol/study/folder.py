"""The folder that a run writes: where each file lies, and its lock."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from placvol.errors import PlacvolError
from placvol.files import TEMPORARY_PREFIX, clear_leftovers, locked, write_text

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
TRAINING_SCANS = 10  # in the sample proposed for fine-tuning
_IMAGE_FOLDERS = ("masks", "drafts", "reviewed", "edited", "to_label", "overlays", "planes")
_OWN_NAMES = (
    *_IMAGE_FOLDERS, "volumes.csv", "validation.csv", "validation_sample.csv", "training_sample.csv",
    "review_log.csv", "scans.jsonl", "plan.json", "report.html", "review.html",
)  # fmt: skip


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def mask(self, name: str) -> Path:
        """A copy of the outline in force."""
        return self.path / "masks" / f"{name}.nii.gz"

    def draft(self, name: str) -> Path:
        return self.path / "drafts" / f"{name}.nii.gz"

    def kept(self, outline_key: str) -> Path:
        """An outline that was accepted or corrected."""
        return self.path / "reviewed" / f"{outline_key}.nii.gz"

    def edited(self, name: str) -> Path:
        return self.path / "edited" / f"{name}.nii.gz"

    def pictures(self, name: str) -> tuple[Path, Path]:
        """With the outline, and without."""
        return self.path / "overlays" / f"{name}.jpg", self.path / "planes" / f"{name}.jpg"

    def grey(self, name: str) -> Path:
        """Uncompressed, since compressing would take about as long as measuring the scan."""
        return self.path / "to_label" / "images" / f"{name}.nii"

    def drawn(self, purpose: str, name: str) -> Path:
        """Where the user saves a mask of the validation or the training sample."""
        return self.path / "to_label" / purpose / f"{name}.nii.gz"

    @property
    def image_folders(self) -> list[Path]:
        return [self.path / name for name in _IMAGE_FOLDERS]

    @property
    def log(self) -> Path:
        return self.path / "reviewed" / "decisions.json"

    @property
    def plan(self) -> Path:
        return self.path / "plan.json"

    @property
    def journal(self) -> Path:
        return self.path / "scans.jsonl"

    @property
    def volumes(self) -> Path:
        return self.path / "volumes.csv"

    def read_record(self) -> dict[str, Any] | None:
        """The content of run.json, or None if no run has used the folder."""
        return read_stored(self.path / "run.json", "Choose another folder.")

    def write_record(self, record: dict[str, Any]) -> None:
        write_stored(self.path / "run.json", record)

    def write_tables(self, volumes: "pd.DataFrame", pairs: "pd.DataFrame", log: "pd.DataFrame") -> None:
        from placvol.tables.write import write_csv  # workers import this module, and need no pandas

        write_csv(volumes, self.volumes)
        for name, table in ("validation.csv", pairs), ("review_log.csv", log):
            if table.empty:
                (self.path / name).unlink(missing_ok=True)
            else:
                write_csv(table, self.path / name)

    @contextmanager
    def claimed(self, inputs: Sequence[Path]) -> Iterator[None]:
        """Keep other runs out, and refuse a folder where a run would overwrite the user's files."""
        is_new, given = self.read_record() is None, {path.resolve() for path in inputs}
        own = [self.path.resolve() / name for name in _OWN_NAMES]
        if taken := [path.name for path in own if path in given or is_new and path.exists()]:
            raise PlacvolError(
                f"{self.path} already holds {taken[0]}, which a run would overwrite. Choose another output folder."
            )
        with locked(self.path):
            clear_leftovers(self.path.iterdir())
            for own_folder in *self.image_folders, self.path / "figures":
                clear_leftovers(own_folder.rglob(f"{TEMPORARY_PREFIX}*"))
            if self.read_record() is None:  # another run may have come and gone since
                self.write_record({})
            yield


def enclosing_outputs(files: Iterable[Path]) -> list[Path]:
    """The image folders of the runs that wrote any of these files."""
    folders = {parent for folder in {file.parent for file in files} for parent in (folder, *folder.parents)}
    return [each for each in folders if each.name in _IMAGE_FOLDERS and RunFolder(each.parent).journal.exists()]


def read_stored(path: Path, remedy: str) -> dict[str, Any] | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise PlacvolError(f"{path} is damaged, or is not placvol's. {remedy}") from error
    if version != FORMAT_VERSION:
        raise PlacvolError(f"{path} is from a newer placvol (format {version}). Upgrade placvol.")
    return content


def write_stored(path: Path, content: dict[str, Any]) -> None:
    """JSON with a format version. Paths are made absolute."""
    versioned = {"format_version": FORMAT_VERSION} | content
    write_text(path, json.dumps(versioned, indent=1, allow_nan=False, default=lambda file: str(file.absolute())) + "\n")
