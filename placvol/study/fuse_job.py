"""All that a fusion does with one examination. Workers import this, so it leaves out pandas and matplotlib."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from placvol.annotate.mirror import read_drawn_mask
from placvol.convert.sonogram import Sonogram, to_sonogram
from placvol.errors import PlacvolError, ScanError
from placvol.evaluate.alignment import on_common_grid
from placvol.evaluate.overlap import dice
from placvol.fuse import outline
from placvol.fuse.align import align, out_of_order
from placvol.fuse.blend import Stack
from placvol.fuse.holder import Holder
from placvol.fuse.settings import FusionSettings
from placvol.fuse.transform import read_transform
from placvol.fuse.view import View, in_holder, open_view
from placvol.measure.draft import Draft, make_draft
from placvol.measure.opening import open_sonogram
from placvol.measure.settings import Method
from placvol.measure.status import NOT_VALIDATED, Stamp, ordered, read_stamp
from placvol.read.itk import read_mask, write_image
from placvol.read.scan import SIMULATOR, Scan
from placvol.report.overlay import write_pictures
from placvol.segment.card import Card
from placvol.segment.model import workers_model
from placvol.study.decisions import History
from placvol.study.fuse_folder import FusionFolder
from placvol.study.fuse_inputs import Examination
from placvol.study.journal import Record, content_hash, file_state
from placvol.study.outlines import image_key, is_edited, outline_key, set_aside, settle
from placvol.study.scan import Comparison

NO_MASK = "no_mask"
_SWAPPED = "Its views match better in another order. Give them in the order of the holder's probes."
# A single view's mask may be cut, small or empty, and the whole still sound.
_OF_ONE_VIEW = {"cut_by_fov", "no_placenta", "implausible_volume", "implausible_shape"}


@dataclass(frozen=True)
class Setup:
    """What every examination of a fusion shares."""

    folder: FusionFolder
    holder: Holder | None
    model: Path | None
    card: Card
    method: Method
    settings: FusionSettings
    reasons: tuple[str, ...]  # that every draft gets
    maps: bool
    slicerheart: bool
    key: str
    threads: int


@dataclass(frozen=True)
class Job:
    setup: Setup
    examination: Examination
    earlier: Record | None
    history: History
    reference: Path | None


def process(job: Job) -> tuple[Record, Comparison | None]:
    """Fuse and measure, unless the earlier record still holds. No fault of a file is raised."""
    setup, name, files = job.setup, job.examination.id, job.examination.files
    folder, run, earlier = setup.folder, setup.folder.run, job.earlier or Record(name, "", "", "")
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(setup.threads)
    roles = [[bool(path) for path in vars(view).values()] for view in job.examination.views]
    content = hashlib.sha256(f"{roles} {[*map(content_hash, files)]}".encode()).hexdigest()
    record, sonogram = Record(name, setup.key, " ".join(map(file_state, files)), content), None
    if (earlier.key, earlier.sha256) == (record.key, content) and _is_intact(folder, earlier):
        record = earlier
    else:
        if not is_edited(run, earlier, job.history):
            run.mask(name).unlink(missing_ok=True)  # beside a new draft, it would pass for an edit
        for stale in (
            run.draft(name),
            folder.image(name),
            folder.alignment(name),
            *folder.maps(name),
            *run.pictures(name),
        ):
            stale.unlink(missing_ok=True)
        try:
            record, sonogram = _measure(setup, job.examination, record)
        except ScanError as error:
            record = record.failed(error.code, str(error))
        if run.mask(name).exists() and record.image_key != earlier.image_key:
            set_aside(run, name)
        if sonogram is None:
            return record, None
    return settle(run, record, job.history, folder.image(name)), _compare(job, sonogram)


def _is_intact(folder: FusionFolder, record: Record) -> bool:
    """An interrupted fusion may have left the draft of other settings."""
    if record.image_key and folder.image(record.id).exists() and folder.alignment(record.id).exists():
        with suppress(ScanError):
            return outline_key(record.image_key, read_mask(folder.run.draft(record.id))) == record.draft_key
    return False


def _measure(setup: Setup, examination: Examination, record: Record) -> tuple[Record, Sonogram]:
    name, folder, settings = examination.id, setup.folder, setup.settings
    views, matches = align(_placed(examination, setup.holder), settings.max_refinement_mm if settings.refine else None)
    swapped = setup.holder is not None and out_of_order(views, setup.holder)
    stack = Stack.of(views)
    sonogram = _fused_sonogram(stack, settings, mounted=setup.holder is not None)
    write_image(sonogram.image, folder.image(name), Stamp(sonogram.reasons, sonogram.simulated).note())
    rows = [vars(match) | {"to_view": view.to_view.tolist()} for view, match in zip(views, matches, strict=True)]
    folder.write_alignment(name, rows)
    if not setup.model and not all(view.mask for view in examination.views):
        raise ScanError(NO_MASK, "Its images are fused. For a volume, give a mask for every view, or --model.")

    fused, draft = _draft(setup, examination, stack, sonogram)
    stamp = draft.stamp.adding(*outline.fusion_reasons(matches, fused.overlap_dice, settings, swapped))
    write_image(draft.mask, folder.run.draft(name), stamp.note())
    write_pictures(sonogram, draft.mask, *folder.run.pictures(name))
    folder.write_alignment(name, [row | {"overlap_dice": fused.overlap_dice} for row in rows])
    for extra, path in zip((fused.bytes, fused.segmentation.attention), folder.maps(name), strict=True):
        if extra and setup.maps:
            write_image(extra, path)

    # The key is that of the file as it is read again, which is how a review finds the image.
    image = image_key(to_sonogram(Scan(sonogram.image.array, stack.grid)))
    key, positions = outline_key(image, draft.mask), draft.segmentation.positions
    known = setup.card.trained_on.fingerprints
    return replace(
        record,
        reasons=stamp.reasons,
        message=" ".join([*sonogram.notes, *[_SWAPPED] * swapped]),
        volume_ml=round(draft.mask.volume_ml(), 3),
        position=draft.segmentation.position,
        position_probability=round(max(positions.values()), 3) if positions else None,
        doubt=round(draft.segmentation.doubt, 4),
        traits=draft.segmentation.traits,
        scanner=sonogram.scanner,
        # One view that the model was trained on is enough to keep the examination out of a validation.
        fingerprint=min((view.sonogram.fingerprint() for view in views), key=lambda each: (each not in known, each)),
        image_key=image,
        draft_key=key,
        shown_key=key,
    ), sonogram


def _placed(examination: Examination, holder: Holder | None) -> list[View]:
    files = examination.views
    if holder and len(holder.probes) != len(files):
        cause = f"It has {len(files)} views, and the holder {len(holder.probes)} probes."
        raise ScanError("wrong_holder", f"{cause} Give a view for each probe, or the right holder.")
    views = [open_view(each.image) for each in files]
    if holder:
        return in_holder(views, holder)
    matrices = [read_transform(each.transform) if each.transform else np.eye(4) for each in files]
    return [replace(view, to_view=matrix) for view, matrix in zip(views, matrices, strict=True)]


def _fused_sonogram(stack: Stack, settings: FusionSettings, mounted: bool) -> Sonogram:
    image, own = stack.image(settings.method, settings.signal_power), [layer.view.sonogram for layer in stack.layers]
    scanners = sorted({each.scanner for each in own})
    return Sonogram(
        image,
        image.array > 0,
        Sonogram.upright if mounted else own[0].upright,
        ordered(*(reason for each in own for reason in each.reasons)),
        tuple(dict.fromkeys(note for each in own for note in each.notes)),
        SIMULATOR if SIMULATOR in scanners else " + ".join(scanners),
    )


def _draft(
    setup: Setup, examination: Examination, stack: Stack, sonogram: Sonogram
) -> tuple[outline.FusedOutline, Draft]:
    sonograms, masks = [layer.view.sonogram for layer in stack.layers], [view.mask for view in examination.views]
    if setup.model:
        model, inference = workers_model(setup.model, setup.threads), setup.method.inference
        if model.card.identity() != setup.card.identity():
            raise PlacvolError(f"{setup.model} changed during the fusion. Fuse again.")
        parts = [model.segment(each, inference.samples, inference.seed, setup.maps, soft=True) for each in sonograms]
        inherited = {NOT_VALIDATED, *setup.reasons}
    else:
        drawn = zip(filter(None, masks), sonograms, strict=True)
        parts = [outline.given(read_drawn_mask(path, each, setup.slicerheart)) for path, each in drawn]
        inherited = _stamped_reasons([*filter(None, masks)])
    fused = outline.fuse_outlines(stack, parts, setup.card, setup.settings)
    draft = make_draft(sonogram, fused, setup.method)
    reasons = ordered(*set(draft.stamp.reasons) - {NOT_VALIDATED}, *inherited)
    return fused, replace(draft, stamp=replace(draft.stamp, reasons=reasons))


def _stamped_reasons(masks: Sequence[Path]) -> set[str]:
    """Status travels with a mask that placvol drafted."""
    return {reason for stamp in filter(None, map(read_stamp, masks)) for reason in stamp.reasons} - _OF_ONE_VIEW


def _compare(job: Job, sonogram: Sonogram | None) -> Comparison | None:
    if (reference := job.reference) is None:
        return None
    folder, name = job.setup.folder, job.examination.id
    try:
        mask = read_mask(folder.run.draft(name))
        drawn = read_drawn_mask(reference, sonogram or open_sonogram(folder.image(name)), draft=mask)
        first, second = on_common_grid(mask, drawn)
    except ScanError as error:
        return Comparison(problem=str(error).replace(str(reference), reference.name))
    return Comparison(round(drawn.volume_ml(), 3), dice(first.array, second.array))
