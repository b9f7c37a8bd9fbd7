"""`placvol run`: from a folder of scans to volumes, and with a clinical table to the whole analysis."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

from placvol.cluster import connect
from placvol.cohort.settings import Repeats
from placvol.errors import PlacvolError
from placvol.files import as_paths, checksum
from placvol.preset import Preset, load_preset
from placvol.read.discover import Found, find_scans
from placvol.report.folder import clear_analysis
from placvol.segment.card import read_card
from placvol.study.batch import measure_scans
from placvol.study.conclude import Study, conclude
from placvol.study.decisions import read_log
from placvol.study.folder import TRAINING_SCANS, RunFolder, enclosing_outputs
from placvol.study.plan import Plan
from placvol.study.references import References, carried_validation, read_references, validated_method
from placvol.study.review import stranded
from placvol.workers import Progress, silent

__all__ = ["Study", "run"]


def run(
    scans: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    clinical: str | Path | None = None,
    reference: str | Path | None = None,
    validated_by: str | Path | None = None,
    slicerheart: bool = False,
    provisional: bool = False,
    pipeline: str | Path | Preset = "default",
    model: str | Path | None = None,
    subject_from: str = "name",
    repeats: Repeats | None = None,
    rehash: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    warn: Callable[[str], None] = lambda warning: None,
) -> Study:
    """Measure every scan into the folder `output`. Scans that an earlier run there measured are not redone.

    Every table and setting is checked before the first scan, and `warn` hears then of what looks amiss.
    `scheduler` is the address of a Dask scheduler, whose workers then measure the scans.
    """
    preset, folder = load_preset(pipeline), RunFolder(Path(output).absolute())
    model_folder = preset.model_folder(model).absolute()
    card = read_card(model_folder)
    if not card.measures_volume:
        raise PlacvolError(f"{model_folder} does not outline one organ in 3D. Use it with placvol segment.")
    if reference and validated_by:
        raise PlacvolError("Give --reference or --validated-by, not both.")
    found = _find(as_paths(scans), subject_from, [folder.path, *folder.image_folders, *as_paths(reference or [])])
    references = read_references(Path(reference), found.sources, folder, preset) if reference else References()
    plan = Plan(
        found.sources,
        card,
        preset,
        model_name=str(model or preset.model),
        carried=carried_validation(Path(validated_by), validated_method(card, preset)) if validated_by else None,
        clinical=Path(clinical).absolute() if clinical else None,
        reference=Path(reference).absolute() if reference else None,
        provisional=provisional,
        repeats=repeats,
        ignored_files=found.ignored,
        subject_from=subject_from,
        slicerheart=slicerheart,
        reference_sha256=checksum(Path(reference)) if reference and Path(reference).is_file() else "",
    )
    women, unmatched = plan.read_women()
    clinical_sha256 = checksum(plan.clinical) if plan.clinical else ""
    warnings = [*found.notes, *references.notes, *unmatched]
    for warning in warnings:
        warn(warning)

    # In so small a study every scan will be proposed for labelling, and none need be converted twice.
    all_sampled = not (reference or validated_by) and len(found.sources) <= preset.validation.min_scans + TRAINING_SCANS
    # A worker that could not see these would fail its scans as missing, or write to a disk of its own.
    a_scan = islice(filter(os.path.isfile, (source.path for source in found.sources)), 1)
    shared = [folder.journal, model_folder, *a_scan, *islice(references.masks.values(), 1)]
    with connect(scheduler, shared, warn) if scheduler else nullcontext() as spread, folder.claimed(plan.tables):
        folder.plan.unlink(missing_ok=True)  # until the run ends, there is nothing sound to review
        clear_analysis(folder.path, keep=plan.tables)
        records, comparisons = measure_scans(
            found.sources, folder, model_folder, card, preset, references.masks,
            keep_grey=all_sampled, slicerheart=slicerheart, jobs=jobs, rehash=rehash, progress=progress, spread=spread,
        )  # fmt: skip
        unused = stranded(read_log(folder), records)
        if (folder.path / "edited").is_dir():
            unused.append("edited/ holds masks that were changed by hand and are not used. See docs/review.md.")
        for warning in unused:
            warnings.append(warning)
            warn(warning)
        plan = replace(plan, comparisons=comparisons | dict(references.volumes), clinical_sha256=clinical_sha256)
        return conclude(Path(output), plan, records, women, warnings, jobs, progress)


def _find(paths: Sequence[Path], subject_from: str, exclude: list[Path]) -> Found:
    """The images and masks of any run that lies among the scans are not scans."""
    found = find_scans(paths, subject_from=subject_from, exclude=exclude)
    if outputs := enclosing_outputs(source.path for source in found.sources):
        return find_scans(paths, subject_from=subject_from, exclude=[*exclude, *outputs])
    return found
