"""What a run and a fusion each conclude in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from placvol.report.fusion import fusion_methods, fusion_next_step, fusion_section
from placvol.report.page import Section
from placvol.report.scans import next_step
from placvol.study.folder import RunFolder
from placvol.study.fuse_folder import FusionFolder
from placvol.study.journal import Record
from placvol.study.plan import Plan
from placvol.study.references import validated_method
from placvol.study.samples import Samples, write_images, write_samples
from placvol.study.validation import Validation
from placvol.workers import Progress


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    plan: Plan
    records: Sequence[Record]

    def settings(self) -> set[str]:
        """The sections of the preset that decided its results."""
        return {"inference", "postprocess", "quality", "validation"}

    def store(self, scans: pd.DataFrame, samples: Samples, passed: bool, earlier: dict[str, Any]) -> dict[str, Any]:
        """Write the samples, and return what later commands must know."""
        if passed and not earlier.get("training_sample"):
            samples = replace(samples, training=[])
        stored = write_samples(self.folder, scans, samples, earlier)
        return stored | {"validated_method": validated_method(self.plan.card, self.plan.preset)}

    def prepare_labelling(self, samples: Samples, jobs: int | None, progress: Progress) -> None:
        write_images(self.folder, samples, self.plan.sources, self.records, jobs, progress)

    def next_step(self, scans: pd.DataFrame, validation: Validation, samples: Samples, folder: Path) -> str:
        return next_step(scans, validation, samples, self.plan, folder)

    def own_sections(self, scans: pd.DataFrame, ga_days: pd.Series) -> list[Section]:
        return []

    def methods(self, of_a_run: str) -> str:
        return of_a_run


@dataclass(frozen=True, eq=False)
class Fusion(Run):
    fused: FusionFolder

    def settings(self) -> set[str]:
        return super().settings() | {"fusion"}

    def store(self, scans: pd.DataFrame, samples: Samples, passed: bool, earlier: dict[str, Any]) -> dict[str, Any]:
        samples = replace(samples, training=[])  # a model learns from single views
        return write_samples(self.folder, scans, samples, earlier, self.fused.image) | {
            "mask_sha256": self.fused.copy_mask(self.records[0].id, earlier.get("mask_sha256", "")),
            "validated_method": validated_method(self.plan.card, self.plan.preset, fused=True),
        }

    def prepare_labelling(self, samples: Samples, jobs: int | None, progress: Progress) -> None:
        """References are drawn on the fused images, which are there already."""

    def next_step(self, scans: pd.DataFrame, validation: Validation, samples: Samples, folder: Path) -> str:
        return fusion_next_step(scans, validation, samples, self.plan, folder)

    def own_sections(self, scans: pd.DataFrame, ga_days: pd.Series) -> list[Section]:
        return [fusion_section(self.fused, self.plan, scans, ga_days)]

    def methods(self, of_a_run: str) -> str:
        return fusion_methods(self.plan, of_a_run)


def kind_of(folder: RunFolder, plan: Plan, records: Sequence[Record]) -> Run:
    fused = FusionFolder.of(folder, records)
    return Fusion(folder, plan, records, fused) if fused else Run(folder, plan, records)
