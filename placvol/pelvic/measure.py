"""The five measurements of one image. Points are (y, x), in mm from its first pixel."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from placvol.image import Image, bounding_box
from placvol.pelvic.centre_line import arc_lengths, centre_line

HIATUS, MUSCLE = 1, 2
STRUCTURES = {HIATUS: "hiatus", MUSCLE: "muscle"}
MEASUREMENTS = {
    "hiatus_length_cm": "Hiatus length (cm)",
    "hiatus_width_cm": "Hiatus width (cm)",
    "hiatus_area_cm2": "Hiatus area (cm²)",
    "muscle_length_cm": "Muscle length (cm)",
    "muscle_echogenicity": "Muscle echogenicity",
}
_SPECK = 0.05  # a piece of muscle, or a hole in it, under this share of it does not shape the centre line


@dataclass(frozen=True, eq=False)
class Hiatus:
    length_line: np.ndarray  # the two ends of each caliper
    width_line: np.ndarray
    area_cm2: float
    stray_share: float  # of the label, outside the piece that was measured

    @property
    def length_cm(self) -> float:
        return math.dist(*self.length_line) / 10

    @property
    def width_cm(self) -> float:
        return math.dist(*self.width_line) / 10

    @property
    def tilt_degrees(self) -> float:
        """Between the length and the vertical."""
        down, sideways = abs(self.length_line[1] - self.length_line[0])
        return math.degrees(math.atan2(sideways, down))


@dataclass(frozen=True, eq=False)
class Muscle:
    lines: tuple[np.ndarray, ...]  # one for each piece
    echogenicity: float
    stray_share: float  # of the label, outside its largest piece
    is_ring: bool

    @property
    def length_cm(self) -> float:
        return float(sum(arc_lengths(line)[-1] for line in self.lines)) / 10


@dataclass(frozen=True, eq=False)
class PelvicFloor:
    """A structure that the mask lacks is None."""

    hiatus: Hiatus | None
    muscle: Muscle | None

    def values(self) -> dict[str, float]:
        """By the names in `MEASUREMENTS`, with NaN for those of a missing structure."""
        hiatus, muscle = self.hiatus, self.muscle
        of_hiatus = (hiatus.length_cm, hiatus.width_cm, hiatus.area_cm2) if hiatus else (math.nan,) * 3
        of_muscle = (muscle.length_cm, muscle.echogenicity) if muscle else (math.nan,) * 2
        return dict(zip(MEASUREMENTS, of_hiatus + of_muscle, strict=True))


def measure_floor(grey: np.ndarray, labels: Image) -> PelvicFloor:
    """`labels` has 1 for the hiatus and 2 for the muscle, and its grid has the true pixel size."""
    spacing_mm = np.array(labels.grid.spacing_mm[::-1])
    return PelvicFloor(_hiatus(labels.array == HIATUS, spacing_mm), _muscle(labels.array == MUSCLE, grey, spacing_mm))


def _pieces(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbered pieces in the padded box round them, the index of its corner, and each number's share."""
    box = bounding_box(inside)
    assert box is not None
    numbered, _ = ndimage.label(np.pad(inside[box], 2), np.ones((3, 3)))
    sizes = np.bincount(numbered[numbered > 0])
    return numbered, np.array([side.start - 2 for side in box]), sizes / sizes.sum()


def _hiatus(inside: np.ndarray, spacing_mm: np.ndarray) -> Hiatus | None:
    if not inside.any():
        return None
    numbered, corner, shares = _pieces(inside)
    body = numbered == shares.argmax()
    points = (np.argwhere(body) + corner) * spacing_mm
    centre = points.mean(axis=0)
    axes = np.linalg.eigh((points - centre).T @ (points - centre)).eigenvectors.T
    axes = axes[np.argsort(-abs(axes[:, 0]))]  # the one nearest the vertical comes first

    along, across = axes @ ((_edge(body) + corner) * spacing_mm - centre).T
    widest_at = along[[across.argmin(), across.argmax()]].mean()
    return Hiatus(
        centre + np.array([[along.min(), 0], [along.max(), 0]]) @ axes,
        centre + np.array([[widest_at, across.min()], [widest_at, across.max()]]) @ axes,
        float(len(points) * spacing_mm.prod() / 100),
        float(1 - shares.max()),
    )


def _edge(body: np.ndarray) -> np.ndarray:
    """The fractional indices half way between each pixel inside and its neighbours outside."""
    return np.concatenate([np.argwhere(np.diff(body, axis=axis)) + np.eye(2)[axis] / 2 for axis in range(2)])


def _muscle(inside: np.ndarray, grey: np.ndarray, spacing_mm: np.ndarray) -> Muscle | None:
    if not inside.any():
        return None
    numbered, corner, shares = _pieces(inside)
    lines, is_ring = [], False
    for number in {shares.argmax(), *np.flatnonzero(shares >= _SPECK)}:
        piece = numbered == number
        spaces, _ = ndimage.label(~piece)
        is_open = np.bincount(spaces.ravel()) >= _SPECK * piece.sum()
        is_open[:2] = False, True  # the piece itself, and the space round it
        is_ring |= bool(is_open[2:].any())
        lines.append(centre_line(~is_open[spaces], spacing_mm) + corner * spacing_mm)
    return Muscle(tuple(lines), float(grey[inside].mean()), float(1 - shares.max()), is_ring)
