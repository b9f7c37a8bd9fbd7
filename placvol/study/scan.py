"""All that a run does with one scan. Workers import this, so it leaves out pandas and matplotlib."""

from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from placvol.annotate.mirror import read_drawn_mask
from placvol.convert.sonogram import Sonogram
from placvol.errors import PlacvolError, ScanError
from placvol.evaluate.alignment import on_common_grid
from placvol.evaluate.overlap import dice
from placvol.files import encodable
from placvol.image import Image
from placvol.measure.draft import make_draft
from placvol.measure.opening import open_sonogram
from placvol.measure.settings import Method
from placvol.read.discover import Source
from placvol.read.itk import read_mask, write_image
from placvol.report.overlay import write_pictures
from placvol.segment.model import workers_model
from placvol.study.decisions import History
from placvol.study.folder import RunFolder
from placvol.study.journal import PASSING, Record, content_hash, file_state, reference_state
from placvol.study.outlines import image_key, is_edited, outline_key, set_aside, settle, write_grey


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
    history: History = ()
    keep_grey: bool = False
    slicerheart: bool = False
    model_identity: str = ""  # as it was when the run began


@dataclass(frozen=True)
class Comparison:
    """A draft against its reference. Without a volume, `problem` says why."""

    reference_ml: float | None = None
    dice: float | None = None
    problem: str = ""


def process(job: Job) -> tuple[Record, Comparison | None]:
    """Measure the scan unless its earlier record still holds. No fault of the file is raised."""
    path, name, folder = job.source.path, job.source.id, job.folder
    earlier = job.earlier or Record(name, "", "", "")
    record = Record(name, job.key, file_state(path), content_hash(path))
    if (earlier.key, earlier.sha256) == (record.key, record.sha256) and (mask := _intact_draft(folder, earlier)):
        record = settle(folder, replace(earlier, file_state=record.file_state), job.history, path)
        return _compared(record, mask, job)

    if not is_edited(folder, earlier, job.history):
        folder.mask(name).unlink(missing_ok=True)  # beside a new draft, it would pass for an edit
    try:
        sonogram = open_sonogram(path)
        record, mask = _measure(job, record, sonogram)
    except ScanError as error:
        if folder.mask(name).exists():
            set_aside(folder, name)
        for stale in folder.draft(name), folder.grey(name), *folder.pictures(name):
            stale.unlink(missing_ok=True)
        return record.failed(error.code, str(error)), None
    if record.image_key != earlier.image_key and is_edited(folder, record, job.history):
        set_aside(folder, name)
    return _compared(settle(folder, record, job.history, path), mask, job, sonogram)


def _measure(job: Job, record: Record, sonogram: Sonogram) -> tuple[Record, Image]:
    model = workers_model(job.model, job.threads)
    if job.model_identity not in ("", model.card.identity()):
        raise PlacvolError(f"{job.model} changed during the run. Run again.")
    draft = make_draft(sonogram, model, job.method)
    image, grey = image_key(sonogram), job.folder.grey(record.id)
    outline = outline_key(image, draft.mask)
    # The draft goes first: after a kill, it is what shows that the earlier record no longer holds.
    write_image(draft.mask, job.folder.draft(record.id), draft.stamp.note())
    write_pictures(sonogram, draft.mask, *job.folder.pictures(record.id))
    if not job.earlier or job.earlier.image_key != image:
        grey.unlink(missing_ok=True)
    if job.keep_grey and not grey.exists():
        write_grey(sonogram, grey)
    volume, low, high = (ml and round(ml, 3) for ml in (draft.volume_ml, *draft.interval_ml))
    segmentation = draft.segmentation
    return replace(
        record,
        reasons=draft.stamp.reasons,
        message=" ".join(sonogram.notes),
        volume_ml=volume,
        volume_low_ml=low,
        volume_high_ml=high,
        position=segmentation.position,
        position_probability=round(max(segmentation.positions.values()), 3) if segmentation.positions else None,
        doubt=round(segmentation.doubt, 4),
        traits=segmentation.traits,
        scanner=sonogram.scanner,
        fingerprint=sonogram.fingerprint(),
        image_key=image,
        draft_key=outline,
        shown_key=outline,
        provider=model.stages[0].provider,
    ), draft.mask


def _intact_draft(folder: RunFolder, record: Record) -> Image | None:
    with suppress(ScanError):
        mask = read_mask(folder.draft(record.id))
        return mask if outline_key(record.image_key, mask) == record.draft_key else None
    return None


def _compared(
    record: Record, mask: Image, job: Job, sonogram: Sonogram | None = None
) -> tuple[Record, Comparison | None]:
    """The record keeps the comparison, so that a later run need not open the scan for it."""
    if (reference := job.reference) is None:
        return record, None
    state, sha256 = reference_state(reference, job.slicerheart), content_hash(reference)
    try:
        drawn = read_drawn_mask(reference, sonogram or open_sonogram(job.source.path), job.slicerheart, mask)
    except ScanError as error:
        comparison = Comparison(problem=encodable(str(error).replace(str(reference), reference.name)))
        state = "" if error.code in PASSING else state
    else:
        first, second = on_common_grid(mask, drawn)
        comparison = Comparison(round(drawn.volume_ml(), 3), dice(first.array, second.array))
    return replace(record, comparison=astuple(comparison), reference_state=state, reference_sha256=sha256), comparison
