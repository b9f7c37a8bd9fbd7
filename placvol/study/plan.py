"""All that takes a run's records to its report. It is stored, so that `review` can go the same way again."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from placvol.clinical.read import Clinical
from placvol.cohort.settings import Repeats
from placvol.errors import PlacvolError
from placvol.preset import Preset
from placvol.read.discover import Source
from placvol.segment.card import Card
from placvol.study.analyse import preflight
from placvol.study.folder import RunFolder, read_stored, write_stored
from placvol.study.scan import Comparison
from placvol.study.validation import Validation


@dataclass(frozen=True)
class Plan:
    sources: tuple[Source, ...]
    card: Card
    preset: Preset
    model_name: str = "default"  # as the user would give it to --from
    comparisons: dict[str, Comparison] = field(default_factory=dict)  # of each draft that has a reference
    carried: Validation | None = None
    clinical: Path | None = None
    clinical_sha256: str = ""
    reference: Path | None = None
    provisional: bool = False
    repeats: Repeats | None = None
    ignored_files: int = 0
    # For the record only.
    subject_from: str = "name"
    slicerheart: bool = False
    reference_sha256: str = ""  # of a table; the journal has those of masks

    @property
    def tables(self) -> list[Path]:
        """The user's own, to checksum and to keep from being overwritten."""
        given = self.clinical, self.reference, self.preset.analysis.mom_model
        return [path for path in given if path and path.is_file()]

    def read_women(self) -> tuple[Clinical | None, list[str]]:
        """The clinical table and its warnings. Raises whatever would stop the analysis."""
        if not self.clinical:
            return None, []
        listing = pd.DataFrame({"id": source.id, "subject": source.subject} for source in self.sources)
        return preflight(listing, self.clinical, self.preset, self.repeats)


def write_plan(folder: RunFolder, plan: Plan) -> None:
    content = TypeAdapter(Plan).dump_python(plan, exclude={"preset": {"training"}})
    write_stored(folder.plan, {"folder": folder.path, "plan": content})


def read_plan(folder: RunFolder) -> Plan:
    """Files that have moved with the run folder are found at their new place."""
    remedy = "Repeat its placvol run command; decisions and finished scans are kept."
    stored = read_stored(folder.plan, remedy)
    if stored is None:
        raise PlacvolError(f"{folder.path} is not the folder of a finished run. Give one, or let its run finish.")
    try:
        plan, written_in = TypeAdapter(Plan).validate_python(stored["plan"]), Path(stored["folder"])
    except (ValidationError, KeyError, TypeError) as error:
        raise PlacvolError(f"{folder.plan} is damaged. {remedy}") from error
    if written_in == folder.path:
        return plan

    def moved(path: Path) -> Path:
        with suppress(ValueError):  # Windows has no path from one drive to another
            beside = Path(os.path.normpath(folder.path / os.path.relpath(path, written_in)))
            return path if path.exists() or not beside.exists() else beside
        return path

    analysis = plan.preset.analysis
    files = {"mom_model": analysis.mom_model and moved(analysis.mom_model), "curves": (*map(moved, analysis.curves),)}
    return replace(
        plan,
        sources=tuple(replace(source, path=moved(source.path)) for source in plan.sources),
        preset=plan.preset.model_copy(update={"analysis": analysis.model_copy(update=files)}),
        clinical=plan.clinical and moved(plan.clinical),
        reference=plan.reference and moved(plan.reference),
    )
