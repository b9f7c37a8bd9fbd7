"""Checks of a measured mask. Each keeps the measurements, and adds a reason to review them."""

import numpy as np

from placvol.image import Image
from placvol.measure.status import NOT_VALIDATED
from placvol.pelvic.measure import MUSCLE, Hiatus, PelvicFloor
from placvol.pelvic.settings import PelvicLimits

INCOMPLETE = "incomplete_muscle"
REASONS = {
    NOT_VALIDATED: "The model has not been validated on this study's images, or on this manoeuvre.",
    INCOMPLETE: "The muscle is missing, short, in pieces, or mostly on one side of the hiatus.",
    "closed_muscle": "The muscle forms a ring, so it has no ends to measure between.",
    "no_hiatus": "The mask has no hiatus.",
    "implausible_hiatus": "The hiatus is in pieces, hollow or of an unlikely area. Check the labels and pixel size.",
    "cut_by_fov": "The hiatus or the muscle reaches the edge of the image, so part of it may be missing.",
    "lobe_dropped": "Postprocessing removed a sizeable separate part.",
    "spacing_conflict": "Two different pixel sizes are stated for the image.",
    "duplicate": "Another image in the study has the same pixels and mask.",
}
_LEAST_FILL = 0.45  # of the box that its calipers span; a triangle fills half, and a muscle about a third


def review_reasons(labels: Image, floor: PelvicFloor, limits: PelvicLimits) -> list[str]:
    failed = {
        INCOMPLETE: _is_incomplete(labels, floor, limits),
        "closed_muscle": floor.muscle and floor.muscle.is_ring,
        "no_hiatus": not floor.hiatus,
        "implausible_hiatus": floor.hiatus and not _is_plausible(floor.hiatus, limits),
        "cut_by_fov": labels.array[[0, -1]].any() or labels.array[:, [0, -1]].any(),
    }
    return [reason for reason, found in failed.items() if found]


def _is_incomplete(labels: Image, floor: PelvicFloor, limits: PelvicLimits) -> bool:
    muscle = floor.muscle
    if not muscle or muscle.length_cm < limits.min_muscle_length_cm or muscle.stray_share > limits.max_stray_share:
        return True
    if not floor.hiatus:
        return False
    middle = floor.hiatus.length_line[:, 1].mean() / labels.grid.spacing_mm[0]
    left = np.mean(np.nonzero(labels.array == MUSCLE)[1] < middle)
    return bool(min(left, 1 - left) < limits.min_muscle_side_share)


def _is_plausible(hiatus: Hiatus, limits: PelvicLimits) -> bool:
    return (
        limits.min_hiatus_area_cm2 <= hiatus.area_cm2 <= limits.max_hiatus_area_cm2
        and hiatus.stray_share <= limits.max_stray_share
        and hiatus.area_cm2 >= _LEAST_FILL * hiatus.length_cm * hiatus.width_cm
    )
