"""All that a run does with one scan. Workers import this, so it leaves out pandas and matplotlib."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from placvol.errors import ScanError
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
    path = job.source.path
    record = Record(job.source.id, job.key, file_state(path), content_hash(path))
    earlier, mask_path = job.earlier, job.folder.mask(record.id)
    unchanged = earlier and (earlier.key, earlier.sha256) == (record.key, record.sha256)
    mask = _own_mask(job)
    if earlier and unchanged and mask and round(mask.volume_ml(), 3) == earlier.volume_ml:
        if job.folder.overlay(record.id).exists():
            record = replace(earlier, file_state=record.file_state, mask_state=file_state(mask_path))
            return record, _compare(mask, job.reference)
    try:
        record, mask = _measure(job, record)
    except ScanError as error:
        return record.failed(error.code, str(error)), None
    except MemoryError:
        return record.failed("out_of_memory", f"{path.name}: memory ran out. Use fewer jobs."), None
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
    placed = drawn.resample(mask.grid)
    # What lies off the scan's grid still counts against the draft.
    lost_ml = max(drawn.volume_ml() - placed.volume_ml(), 0)
    both_ml = mask.volume_ml() + placed.volume_ml()
    return Comparison(round(drawn.volume_ml(), 3), dice(mask.array, placed.array) * both_ml / (both_ml + lost_ml or 1))
