"""3D Slicer's segmentations (.seg.nrrd): NRRD files whose header lists segments, perhaps in several layers.

A segment's name could identify a patient, so all that is kept of the names is which one is the placenta.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from placvol.errors import ScanError
from placvol.read.opening import corrupt

MAX_SEGMENTS = 255
_PLACENTA = {"placenta", "plazenta"}
_BACKGROUND = {"background", "bg", "outside", "other", "not", "non", "no"}
_PER_AXIS = ("sizes", "spacedirections", "kinds", "spacings", "centers", "centerings", "axismins", "axismaxs")


@dataclass(frozen=True)
class Segment:
    layer: int
    value: int | None  # None where it has the layer to itself


@dataclass(frozen=True)
class Segmentation:
    layers: int
    segments: tuple[Segment, ...]
    placenta: int | None  # its place among the segments, if their names tell


def parse_segmentation(lines: Sequence[str], fields: Mapping[str, str]) -> Segmentation | None:
    """From the lines and standard fields of a NRRD header. None if it lists no segments."""
    described: dict[int, dict[str, str]] = {}
    for line in lines:
        if match := re.match(r"Segment(\d+)_(\w+):=(.*)", line):
            described.setdefault(int(match[1]), {})[match[2]] = match[3].strip()
        elif re.match(r"Segmentation_(Master|Source)Representation:=Fractional", line):
            raise ScanError("not_a_mask", "it is a fractional labelmap. In 3D Slicer, save it as a binary one.")
    if not described:
        return None
    if len(described) > MAX_SEGMENTS:
        raise ScanError("not_a_mask", f"it has over {MAX_SEGMENTS} segments. Save the placenta's alone.")
    layers = int(fields.get("sizes", "").partition(" ")[0]) if _is_layered(fields) else 1
    listed = [described[number] for number in sorted(described)]
    segments = []
    for place, each in enumerate(listed):  # older files state neither number, and give each segment a layer
        value = each.get("LabelValue", None if layers == len(listed) else place + 1)
        layer = int(each.get("Layer", place if layers > 1 else 0))
        segments.append(Segment(layer, None if value is None else int(value)))
    if not all(0 <= segment.layer < layers and segment.value != 0 for segment in segments):
        raise corrupt("a segment has the label 0, or lies in a layer that is missing")
    return Segmentation(layers, tuple(segments), _placenta_among([each.get("Name", "") for each in listed]))


def without_layers(fields: dict[str, str]) -> dict[str, str]:
    """The fields of a header, as those of one layer."""
    if not _is_layered(fields):
        return fields
    return fields | {key: fields[key].partition(" ")[2] for key in _PER_AXIS if key in fields} | {"dimension": "3"}


def merge_segments(layers: np.ndarray, segmentation: Segmentation, strokes: bool) -> np.ndarray:
    """One label map from [z, y, x, layer]. Strokes that contradict each other cancel."""
    labels, disputed = np.zeros(layers.shape[:-1], np.uint8), np.zeros(layers.shape[:-1], bool)
    unclaimed = np.count_nonzero(layers)
    for segment, label in zip(segmentation.segments, _labels(segmentation, strokes), strict=True):
        layer = layers[..., segment.layer]
        inside = layer != 0 if segment.value is None else layer == segment.value
        unclaimed -= np.count_nonzero(inside)
        if label:
            disputed[inside] |= ~np.isin(labels[inside], (0, label))
            labels[inside] = label
    if unclaimed:
        raise corrupt("its voxels do not match its list of segments")
    if not strokes and disputed.any():
        raise ScanError("several_labels", "its segments overlap. Name one of them placenta, or remove the overlap.")
    labels[disputed] = 0
    return labels


def _is_layered(fields: Mapping[str, str]) -> bool:
    return fields.get("dimension") == "4" and fields.get("spacedirections", "").startswith("none")


def _placenta_among(names: Sequence[str]) -> int | None:
    """The one segment called placenta; or the one with that word in its name; or the one that is not background."""
    words = [set(re.findall(r"[a-z]+", name.lower())) for name in names]
    for fits in (
        [bool(each) and each <= _PLACENTA for each in words],
        [bool(each & _PLACENTA) and not each & _BACKGROUND for each in words],
        [len(words) == 1 or not each & _BACKGROUND for each in words],
    ):
        if sum(fits) == 1:
            return fits.index(True)
    return None


def _labels(segmentation: Segmentation, strokes: bool) -> list[int]:
    """What each segment becomes. Beside a named placenta, the rest are background."""
    places = range(len(segmentation.segments))
    if segmentation.placenta is not None:
        return [1 if place == segmentation.placenta else 2 * strokes for place in places]
    values = [segment.value or 0 for segment in segmentation.segments]
    usable = len(set(values)) == len(values) and all(0 < value <= MAX_SEGMENTS for value in values)
    return values if usable else [place + 1 for place in places]
