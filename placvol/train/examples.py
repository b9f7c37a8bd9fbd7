"""Images and masks as a network sees them, prepared once and kept on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from placvol.annotate.mirror import read_drawn_mask
from placvol.convert.sonogram import Sonogram
from placvol.errors import PlacvolError
from placvol.image import Image, bounding_box
from placvol.measure.opening import open_sonogram
from placvol.read.labels import read_labels
from placvol.segment.appearance import Traits, traits
from placvol.segment.card import Preprocessing
from placvol.segment.preprocess import View
from placvol.workers import Progress, all_in_workers


@dataclass(frozen=True)
class Case:
    """A row of a training manifest."""

    id: str
    image: Path
    mask: Path | None
    subject: str
    position: str = ""
    split: str = ""
    ga_days: float | None = None
    slicerheart: bool = False


@dataclass(frozen=True)
class Example:
    case: Case
    stem: Path
    grey_step: float  # the image is stored in signed bytes of this size
    mask_start: tuple[int, ...]  # the masks are stored only within their box
    mask_voxels: float
    labels: tuple[int, ...]
    fingerprint: str
    simulated: bool
    traits: Traits

    def image(self) -> np.ndarray:
        return np.load(self.stem.with_suffix(".image.npy"), mmap_mode="r")

    def masks(self) -> np.ndarray:
        """For each of `labels`, the share of each voxel that it covers, from 0 to 255."""
        return np.load(self.stem.with_suffix(".masks.npy"), mmap_mode="r")


def reference_labels(case: Case, sonogram: Sonogram) -> Image:
    """The case's mask on its sonogram's grid; empty if it has none."""
    grid = sonogram.image.grid
    if case.mask is None:
        return Image(np.zeros(grid.shape, np.uint8), grid)
    drawn = read_drawn_mask(case.mask, sonogram, case.slicerheart, read=read_labels)
    if 2 in (drawn.array.ndim, len(grid.size)):
        if drawn.array.shape != grid.shape:
            raise PlacvolError(f"{case.mask} is {drawn.grid.size} pixels, but its image is {grid.size}.")
        return Image(drawn.array, grid)
    return Image(drawn.resample(grid).array * sonogram.fov, grid)


def prepare_all(
    cases: Sequence[Case], preprocessing: Preprocessing, folder: Path, jobs: int | None, progress: Progress
) -> list[Example]:
    """Every file that cannot be used is reported at once."""
    tasks = [(case, folder / str(number)) for number, case in enumerate(cases)]
    results = all_in_workers(partial(_prepare, preprocessing), tasks, jobs, "Preparing", progress)
    if problems := [result for result in results if isinstance(result, str)]:
        raise PlacvolError("\n".join([f"Rows of the manifest that cannot be used: {len(problems)}", *problems[:50]]))
    return [result for result in results if isinstance(result, Example)]


def _prepare(preprocessing: Preprocessing, task: tuple[Case, Path]) -> Example | str:
    """The example, or what is wrong with the case."""
    case, stem = task
    try:
        sonogram = open_sonogram(case.image, preprocessing.dimensions)
        labels = reference_labels(case, sonogram).array
    except PlacvolError as error:
        return str(error)
    view = View.of(sonogram, preprocessing)
    image, _ = view.network_input()
    step = float(np.abs(image).max()) / 127 or 1.0
    stored = np.rint(image / step).astype(np.int8)
    stored |= (stored == 0) & (image != 0)  # 0 is kept for the outside
    np.save(stem.with_suffix(".image.npy"), stored)

    present = np.unique(labels[labels > 0]).tolist()
    masks = np.array([view.shrink(labels == label) for label in present]).reshape(-1, *image.shape)
    box = bounding_box(masks.sum(axis=0)) or (slice(0, 0),) * image.ndim
    masks = masks[:, *box]
    np.save(stem.with_suffix(".masks.npy"), np.rint(masks * 255).astype(np.uint8))
    start = tuple(side.start for side in box)
    return Example(
        case,
        stem,
        step,
        start,
        float(masks.sum()),
        tuple(present),
        sonogram.fingerprint(),
        sonogram.simulated,
        traits(image),
    )
