"""Scoring all the masks of one scan: a worker's task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from placvol.errors import ScanError
from placvol.evaluate.alignment import on_common_grid
from placvol.evaluate.overlap import dice, energy_distance, iou_from_dice
from placvol.evaluate.score import Score, score, size, size_unit
from placvol.image import Grid, Image
from placvol.measure.status import read_stamp
from placvol.read.labels import UNKNOWN_SPACING, is_picture, read_labels

ABSENT = -1  # stands for any label that none of a scan's masks has


@dataclass(frozen=True)
class Case:
    """The masks of one scan. An error stands for a prediction that should be there, and is not."""

    id: str
    predictions: Mapping[str, Path | ScanError]  # by model
    references: Mapping[str, Path]  # by rater
    samples: Sequence[Path] = ()  # for the energy distance; empty if it is not to be computed
    pixel_mm: float | None = None
    position: str = ""


@dataclass(frozen=True)
class Comparison:
    first: str  # a model, or another rater
    rater: str
    scores: Mapping[int, Score]  # by label
    error: ScanError | None = None


@dataclass(frozen=True)
class Outcome:
    models: Sequence[Comparison]
    raters: Sequence[Comparison] = ()
    energy: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # by label: on Dice, on IoU
    several_labels: bool = False  # in any one mask
    simulated: bool = False


@dataclass(frozen=True)
class _Mask:
    path: Path
    image: Image
    labels: frozenset[int]
    placed: bool  # whether the file itself says where its voxels lie
    in_mm: bool
    simulated: bool

    def of(self, label: int) -> Image:
        return Image((self.image.array == label).view(np.uint8), self.image.grid)


def score_case(case: Case, *, merge_labels: bool = False) -> Outcome:
    files = {*case.references.values(), *case.samples, *case.predictions.values()}
    masks = {file: _open(file, case.pixel_mm, merge_labels) for file in files}
    readable = [mask for mask in masks.values() if isinstance(mask, _Mask)]
    labels = {ABSENT}.union(*(mask.labels for mask in readable))
    drawn = {rater: masks[file] for rater, file in case.references.items()}
    return Outcome(
        [
            Comparison(model, rater, *_compare(masks[file], drawn[rater], labels))
            for model, file in case.predictions.items()
            for rater in drawn
        ],
        [
            Comparison(second, first, *_between_raters(drawn[second], drawn[first], labels))
            for first, second in combinations(drawn, 2)
        ],
        _energy([masks[file] for file in case.samples], list(drawn.values()), labels),
        several_labels=any(len(mask.labels) > 1 for mask in readable),
        simulated=any(mask.simulated for mask in readable),
    )


def unscored(case: Case, error: ScanError) -> Outcome:
    """The outcome of a case whose worker was lost."""
    nothing = {ABSENT: Score()}
    return Outcome(
        [Comparison(model, rater, nothing, error) for model in case.predictions for rater in case.references],
        [Comparison(second, first, nothing, error) for first, second in combinations(case.references, 2)],
    )


def _open(file: Path | ScanError, pixel_mm: float | None, merge_labels: bool) -> _Mask | ScanError:
    if isinstance(file, ScanError):
        return file
    try:
        image, stamp = read_labels(file), None if is_picture(file) else read_stamp(file)
    except ScanError as error:
        return error
    image = _flattened(image)
    array, grid = image.array, image.grid
    if merge_labels:
        array = (array != 0).view(np.uint8)
    placed = grid.spacing_mm != UNKNOWN_SPACING
    if pixel_mm and not placed:
        grid = replace(grid, spacing_mm=(pixel_mm, pixel_mm))
    highest = int(array.max())
    labels = {highest} - {0} if highest <= 1 else np.unique(array[array > 0]).tolist()
    in_mm, simulated = placed or bool(pixel_mm), bool(stamp and stamp.simulated)
    return _Mask(file, Image(array, grid), frozenset(labels), placed, in_mm, simulated)


def _flattened(image: Image) -> Image:
    """Editors save the mask of a picture as a volume of one slice."""
    grid = image.grid
    if grid.size[2:] != (1,) or not np.isclose(abs(grid.direction[8]), 1):
        return image
    direction = (*grid.direction[:2], *grid.direction[3:5])
    return Image(image.array[0], Grid(grid.size[:2], grid.spacing_mm[:2], grid.origin_mm[:2], direction))


_Scores = tuple[dict[int, Score], ScanError | None]


def _compare(predicted: _Mask | ScanError, reference: _Mask | ScanError, labels: set[int]) -> _Scores:
    """A prediction that cannot be used scores 0, so that failing on a hard scan never helps a model."""
    if isinstance(reference, ScanError):
        return {ABSENT: Score()}, ScanError(f"reference_{reference.code}", reference.message)
    try:
        first, second = _paired(predicted, reference)
        return {label: _score(first, second, label) for label in labels}, None
    except ScanError as error:
        zero = Score(dice=0, unit=size_unit(reference.image, reference.in_mm))
        return {label: replace(zero, reference_size=size(reference.of(label))) for label in labels}, error


def _score(predicted: _Mask, reference: _Mask, label: int) -> Score:
    if label in predicted.labels | reference.labels:
        return score(predicted.of(label), reference.of(label), in_mm=reference.in_mm)
    return Score(dice=1, predicted_size=0, reference_size=0, unit=size_unit(reference.image, reference.in_mm))


def _between_raters(first: _Mask | ScanError, second: _Mask | ScanError, labels: set[int]) -> _Scores:
    scores, error = _compare(first, second, labels)
    return {ABSENT: Score()} if error else scores, error


def _paired(first: _Mask | ScanError, second: _Mask | ScanError) -> tuple[_Mask, _Mask]:
    """Both in one physical space. A picture has no place of its own, and takes its partner's."""
    if isinstance(first, ScanError):
        raise first
    if isinstance(second, ScanError):
        raise second
    sizes = first.image.grid.size, second.image.grid.size
    placed = [mask for mask in (first, second) if mask.placed]
    if len(placed) == 2 and len(sizes[0]) == len(sizes[1]):
        return first, second
    if sizes[0] != sizes[1]:
        shapes = [" x ".join(map(str, each)) for each in sizes]
        raise ScanError(
            "size_mismatch",
            f"{first.path} is {shapes[0]}, but {second.path} is {shapes[1]}. Save both at the image's size.",
        )
    lead = (*placed, second)[0]
    first, second = (
        replace(mask, image=Image(mask.image.array, lead.image.grid), in_mm=lead.in_mm) for mask in (first, second)
    )
    return first, second


def _energy(
    samples: Sequence[_Mask | ScanError], drawn: Sequence[_Mask | ScanError], labels: set[int]
) -> dict[int, tuple[float, float]]:
    """Empty unless every mask can be used: the distance depends on how many there are."""
    if not samples:
        return {}
    masks = [*samples, *drawn]
    overlaps = {label: np.ones((len(masks), len(masks))) for label in labels}
    try:
        for i, j in combinations(range(len(masks)), 2):
            pair = _paired(masks[i], masks[j])
            for label in pair[0].labels | pair[1].labels:
                first, second = on_common_grid(pair[0].of(label), pair[1].of(label))
                overlaps[label][i, j] = overlaps[label][j, i] = dice(first.array, second.array)
    except ScanError:
        return {}
    return {
        label: (energy_distance(dices, len(samples)), energy_distance(iou_from_dice(dices), len(samples)))
        for label, dices in overlaps.items()
    }
