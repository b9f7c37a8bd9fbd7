"""From one image to its row of measurements.csv, its mask and its picture: a worker's task."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from placvol.convert.sonogram import flat_sonogram
from placvol.errors import ScanError
from placvol.evaluate.score import score
from placvol.image import Image
from placvol.measure.draft import make_draft
from placvol.measure.settings import Method
from placvol.measure.status import NOT_VALIDATED
from placvol.pelvic.checks import review_reasons
from placvol.pelvic.masks import is_draft, is_segmented, read_floor_mask, write_draft
from placvol.pelvic.measure import STRUCTURES, measure_floor
from placvol.pelvic.scale import pixel_size
from placvol.pelvic.settings import PelvicLimits
from placvol.read.frame import Frame, Spacing, read_frame
from placvol.read.labels import flat_image
from placvol.read.opening import errors_naming
from placvol.report.pelvic_overlay import write_overlay
from placvol.segment.model import workers_model


@dataclass(frozen=True)
class Job:
    image: Path
    listed_mm: Spacing | None
    fallback_mm: Spacing | None
    model: Path | None
    mask: Path | None  # to write if there is a model, and else to read
    reference: Path | None
    overlay: Path
    method: Method
    limits: PelvicLimits


@dataclass
class Result:
    """Filled as far as the image gets."""

    row: dict[str, Any] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    comparison: dict[str, Any] = field(default_factory=dict)
    error: ScanError | None = None


def process(job: Job) -> Result:
    result = Result()
    job.overlay.unlink(missing_ok=True)  # an earlier picture must not pass for this one
    try:
        _fill(result, job)
    except ScanError as error:
        result.error = error
    return result


def _fill(result: Result, job: Job) -> None:
    frame = read_frame(job.image)
    result.row |= {"grey_from": frame.grey_from, "simulated": int(frame.simulated)}
    labels = _segment(result, job, frame) if job.model else _given(result, job, frame)
    result.row["content"] = hashlib.sha256(frame.grey.tobytes() + labels.tobytes()).hexdigest()
    with errors_naming(job.image.name):
        if not labels.any():
            if job.reference:  # a miss scores 0, whatever the pixel size
                result.comparison = _compare(frame, _placed(labels, (1, 1)), job.reference, measured=False)
            raise ScanError("empty_mask", "its mask has neither a hiatus nor a muscle. Check the plane, or draw one.")
        size = pixel_size(frame, labels, job.listed_mm, job.fallback_mm)

    mask = _placed(labels, size.spacing_mm)
    floor = measure_floor(frame.grey, mask)
    result.reasons += review_reasons(mask, floor, job.limits) + ["spacing_conflict"] * size.conflict
    result.row |= floor.values() | {"hiatus_tilt_degrees": floor.hiatus and floor.hiatus.tilt_degrees}
    result.row |= {"pixel_x_mm": size.spacing_mm[0], "pixel_y_mm": size.spacing_mm[1], "pixel_from": size.source}
    write_overlay(frame.grey, mask, floor, job.overlay)
    if job.reference:
        result.comparison = _compare(frame, mask, job.reference)


def _segment(result: Result, job: Job, frame: Frame) -> np.ndarray:
    assert job.model and job.mask
    model, sonogram = workers_model(job.model), flat_sonogram(frame)
    draft = make_draft(sonogram, model, job.method)
    labels, raw = draft.mask.array, draft.segmentation.mask.array
    write_draft(labels, job.mask)
    dropped = max(np.sum((raw == label) & (labels == 0)) / max(np.sum(raw == label), 1) for label in STRUCTURES)
    result.reasons += [NOT_VALIDATED] + ["lobe_dropped"] * bool(dropped > job.method.quality.max_dropped_share)
    trained_on = sonogram.fingerprint() in model.card.trained_on.fingerprints
    result.row |= {"measured_by": "model", "used_in_training": int(trained_on)}
    return labels


def _given(result: Result, job: Job, frame: Frame) -> np.ndarray:
    if job.mask is None:
        raise ScanError("no_mask", f"{job.image.name}: no mask has its id. Name its mask after it.")
    labels, drafted = read_floor_mask(job.mask, frame.grey.shape), is_draft(job.mask) or is_segmented(job.mask)
    result.reasons += [NOT_VALIDATED] * drafted
    result.row["measured_by"] = "model" if drafted else "external"
    return labels


def _placed(labels: np.ndarray, spacing_mm: Spacing) -> Image:
    return Image(labels, replace(flat_image(labels).grid, spacing_mm=spacing_mm))


def _compare(frame: Frame, mask: Image, path: Path, measured: bool = True) -> dict[str, Any]:
    try:
        reference = replace(mask, array=read_floor_mask(path, frame.grey.shape))
    except ScanError as error:
        return {"not_counted": str(error)}
    if not all((reference.array == label).any() for label in STRUCTURES):
        return {"not_counted": "its reference lacks the hiatus (1) or the muscle (2)"}
    row: dict[str, Any] = {"not_counted": ""}
    for label, name in STRUCTURES.items():
        scores = score(*(replace(each, array=(each.array == label).view(np.uint8)) for each in (mask, reference)))
        row[f"{name}_dice"] = scores.dice
        row |= {f"{name}_mad_mm": scores.distances.asd_mm, f"{name}_hausdorff_mm": scores.distances.hausdorff_mm}
    values = measure_floor(frame.grey, reference).values() if measured else {}
    return row | {f"reference_{name}": value for name, value in values.items()}
