"""All that a run does with one scan. Workers import this, so it leaves out pandas and matplotlib."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from placvol.errors import ScanError
from placvol.evaluate.alignment import on_common_grid
from placvol.evaluate.overlap import dice
from placvol.image import Image
from placvol.measure.draft import make_draft
from placvol.measure.opening import open_sonogram
from placvol.measure.settings import Method
from placvol.measure.status import read_stamp
from placvol.read.discover import Source
from placvol.read.itk import read_mask, write_image
from placvol.report.overlay import write_overlay
from placvol.segment.model import workers_model
from placvol.study.folder import RunFolder
from placvol.study.journal import Record, content_hash, file_state


@dataclass(frozen=True)
class Job:
    source: Source
    folder: RunFolder
    model: Path
    method: Method
    key: str  # of the model and the method
    threads: int = 1
    earlier: Record | None = None
    reference: Path | None = None


@dataclass(frozen=True)
class Comparison:
    """A draft against its reference. Without a volume, `problem` says why."""

    reference_ml: float | None = None
    dice: float | None = None
    problem: str = ""


def process(job: Job) -> tuple[Record, Comparison | None]:
    """Measure the scan unless its earlier record still holds. No fault of the file is raised."""
    path, name, earlier = job.source.path, job.source.id, job.earlier
    record = Record(name, job.key, file_state(path), content_hash(path))
    mask_path, overlay_path, mask = job.folder.mask(name), job.folder.overlay(name), _own_mask(job)
    found = mask and overlay_path.exists() and (record.key, record.sha256, round(mask.volume_ml(), 3))
    if mask and earlier and found == (earlier.key, earlier.sha256, earlier.volume_ml):
        record = replace(earlier, file_state=record.file_state, mask_state=file_state(mask_path))
        return record, _compare(mask, job.reference)
    try:
        record, mask = _measure(job, record)
    except ScanError as error:
        for stale in mask_path, overlay_path:
            stale.unlink(missing_ok=True)
        return record.failed(error.code, str(error)), None
    return record, _compare(mask, job.reference)


def _measure(job: Job, record: Record) -> tuple[Record, Image]:
    sonogram = open_sonogram(job.source.path)
    draft = make_draft(sonogram, workers_model(job.model, job.threads), job.method)
    write_overlay(sonogram, draft.mask, job.folder.overlay(record.id))
    write_image(draft.mask, job.folder.mask(record.id), draft.stamp.note())
    volume, low, high = (ml and round(ml, 3) for ml in (draft.volume_ml, *draft.interval_ml))
    segmentation = draft.segmentation
    return replace(
        record,
        mask_state=file_state(job.folder.mask(record.id)),
        reasons=draft.stamp.reasons,
        message=" ".join(sonogram.notes),
        volume_ml=volume,
        volume_low_ml=low,
        volume_high_ml=high,
        position=segmentation.position,
        position_probability=round(max(segmentation.positions.values()), 3) if segmentation.positions else None,
        doubt=round(segmentation.doubt, 4),
        scanner=sonogram.scanner,
        fingerprint=sonogram.fingerprint(),
    ), draft.mask


def _own_mask(job: Job) -> Image | None:
    """The mask from an earlier run. One that the user has changed is moved to edited/, to keep it safe."""
    path = job.folder.mask(job.source.id)
    if not path.exists():
        return None
    with suppress(ScanError):
        stamp, mask = read_stamp(path), read_mask(path)
        if stamp and stamp.voxels == np.count_nonzero(mask.array):
            return mask
    kept = job.folder.edited(job.source.id)
    kept.parent.mkdir(parents=True, exist_ok=True)
    path.rename(kept.with_name(f"{secrets.token_hex(3)}-{kept.name}") if kept.exists() else kept)
    return None


def _compare(mask: Image, reference: Path | None) -> Comparison | None:
    if reference is None:
        return None
    try:
        drawn = read_mask(reference)
    except ScanError as error:
        return Comparison(problem=str(error).replace(str(reference), reference.name))
    first, second = on_common_grid(mask, drawn)
    return Comparison(round(drawn.volume_ml(), 3), dice(first.array, second.array))
