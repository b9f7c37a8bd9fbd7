"""What a fusion adds to a run's folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from placvol.errors import PlacvolError
from placvol.files import checksum
from placvol.study.folder import RunFolder, read_stored, write_stored
from placvol.study.journal import Record, read_journal
from placvol.study.outlines import copy_file

_OWN_NAMES = "fused", "fused.nii.gz", "mask.nii.gz", "maps", "alignment", "alignment.csv"
_MAPS = "probability", "attention"


@dataclass(frozen=True)
class FusionFolder:
    run: RunFolder
    single: bool = False  # one examination, given by its files

    @classmethod
    def of(cls, run: RunFolder, records: Sequence[Record]) -> "FusionFolder | None":
        """None for the records of `placvol run`."""
        return next((each for each in (cls(run), cls(run, True)) if records[0].key.startswith(each.key_prefix)), None)

    @property
    def key_prefix(self) -> str:
        return "views-" if self.single else "cohort-"

    def image(self, name: str) -> Path:
        return self.run.path / ("fused.nii.gz" if self.single else f"fused/{name}.nii.gz")

    def maps(self, name: str) -> list[Path]:
        return [self.run.path / "maps" / f"{name}.{kind}.nii.gz" for kind in _MAPS]

    def alignment(self, name: str) -> Path:
        return self.run.path / "alignment" / f"{name}.json"

    def write_alignment(self, name: str, views: list[dict[str, Any]]) -> None:
        write_stored(self.alignment(name), {"views": views})

    def read_alignment(self, name: str) -> list[dict[str, Any]]:
        return (read_stored(self.alignment(name), "Delete it, and fuse again.") or {}).get("views", [])

    def refuse_to_overwrite(self, inputs: Sequence[Path]) -> None:
        path = self.run.path.resolve()
        own = [path / name for name in (*_OWN_NAMES, *(folder.name for folder in self.run.image_folders))]
        if inside := [file for file in inputs if any(map(file.resolve().is_relative_to, own))]:
            raise PlacvolError(f"{inside[0]} is an input, and lies where fusion writes. Choose another output folder.")
        if self.run.read_record() is None and (taken := [each.name for each in own if each.exists()]):
            raise PlacvolError(f"{path} already holds {taken[0]}, which fusion would overwrite. Choose another folder.")
        if not all(record.key.startswith(self.key_prefix) for record in read_journal(self.run.journal).values()):
            raise PlacvolError(f"{path} holds results of another kind. Choose another output folder.")

    def copy_mask(self, name: str, written_sha256: str) -> str:
        """Make mask.nii.gz the outline in force, and return its checksum. An edit to it is moved to edited/."""
        copy = self.run.path / "mask.nii.gz"
        if copy.exists() and (found := checksum(copy)) != written_sha256:
            copy_file(copy, self.run.edited(f"mask-{found[:8]}"))
        copy.unlink(missing_ok=True)
        if not (self.single and self.run.mask(name).exists()):
            return ""
        copy_file(self.run.mask(name), copy)
        return checksum(copy)
