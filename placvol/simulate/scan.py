"""One simulated examination: a uterus, a probe aimed at it, and the true mask."""

from dataclasses import dataclass, replace

import numpy as np

from placvol.convert.fan import covering_grid, field_of_view
from placvol.convert.interpolation import interpolate
from placvol.convert.sonogram import SPACING_MM
from placvol.image import Grid, Image, bounding_box
from placvol.read.scan import Fan, Scan
from placvol.simulate.acoustics import insonate
from placvol.simulate.anatomy import STEP_MM, Uterus, grid_points, grow_uterus, surroundings
from placvol.simulate.disguise import PLAIN, Disguise
from placvol.simulate.fields import length, ramp, shifted

FULL_SIZE = (142, 180, 580)  # frames, beams and samples of a published Voluson geometry
SMALL = (96, 128, 256)


@dataclass(frozen=True, eq=False)
class Examination:
    scan: Scan
    mask: Image  # the placenta inside the field of view, on the converted scan's grid
    position: str


def simulate_scan(
    rng: np.random.Generator,
    ga_days: float,
    placenta_ml: float,
    probe: Fan | tuple[int, int, int] = FULL_SIZE,
    disguise: Disguise = PLAIN,
) -> Examination:
    """`probe` is a fixed geometry, or the number of frames, beams and samples of one drawn at random."""
    uterus = grow_uterus(rng, ga_days, placenta_ml, disguise=disguise)
    wall_mm = rng.uniform(9, 30)
    fan, centre = _aim_probe(rng, uterus, wall_mm, probe)

    # The body's grid is the uterus's, extended to cover the fan.
    low, high = (bound - centre for bound in fan.bounds_mm())
    before = np.maximum(np.ceil((uterus.grid.origin_mm - low) / STEP_MM), 0).astype(int)
    origin = uterus.grid.origin_mm - before * STEP_MM
    size = np.maximum(np.ceil((high - origin) / STEP_MM).astype(int) + 1, before + uterus.grid.size)
    body = Grid(tuple(size.tolist()), (STEP_MM,) * 3, tuple(origin.tolist()))
    # The probe dents the skin, so the layers are flatter than its face.
    skin_mm = fan.radius_mm[0] * rng.uniform(1, 2.5)
    skin_centre = np.array([0, 0, fan.radius_mm[0] - skin_mm]) - centre
    tissue = surroundings(rng, body, length(shifted(grid_points(body), skin_centre)) - float(skin_mm), wall_mm)
    box = tuple(slice(start, start + n) for start, n in zip(before[::-1], uterus.grid.shape, strict=True))
    tissue.crop(box).paint(ramp(1 - uterus.outside_mm, 1.5), uterus.tissue.echo_db, uterus.tissue.attenuation)

    voxels = insonate(rng, tissue, _moved(body, centre), fan, centre[2], disguise)
    placenta = Image(uterus.placenta.array, _moved(uterus.grid, centre))
    return Examination(Scan(voxels, fan), true_mask(placenta, fan), uterus.position)


def _moved(grid: Grid, shift_mm: np.ndarray) -> Grid:
    return replace(grid, origin_mm=tuple((grid.origin_mm + shift_mm).tolist()))


def _points_mm(inside: np.ndarray, grid: Grid) -> np.ndarray:
    return np.argwhere(inside[::3, ::3, ::3])[:, ::-1] * 3 * STEP_MM + grid.origin_mm


def _aim_probe(
    rng: np.random.Generator, uterus: Uterus, wall_mm: float, probe: Fan | tuple[int, int, int]
) -> tuple[Fan, np.ndarray]:
    """A probe set as a sonographer would, usually wide enough, and the uterus's centre in its frame."""
    probe_mm = rng.uniform(36, 52) if rng.random() < 0.85 else rng.uniform(15, 36)
    if isinstance(probe, Fan):
        probe_mm = probe.radius_mm[0]
    axis_mm = probe_mm * rng.uniform(0.25, 0.6)
    organ = _points_mm(uterus.outside_mm < 0, uterus.grid)
    placenta = _points_mm(uterus.placenta.array > 0, uterus.grid)
    target = placenta if len(placenta) else organ * 0.6
    centre = rng.normal(0, 4, 3) - (target.min(axis=0) + target.max(axis=0)) / 2 * rng.uniform(0.5, 1)
    centre[2] = probe_mm + wall_mm + rng.exponential(3) - np.percentile(organ[:, 2], 0.5)
    if isinstance(probe, Fan):
        return probe, centre

    x, y, z = (target + centre).T
    q = np.hypot(y, z - axis_mm)
    needed = np.abs([np.arctan2(x, q + axis_mm), np.arctan2(y, z - axis_mm)]).max(axis=1)
    half_angles = np.maximum(needed + rng.uniform(0.06, 0.15, 2), np.radians(rng.uniform([29, 30], [39, 44])))
    if rng.random() < 0.06:
        half_angles = needed * rng.uniform(0.75, 1, 2)
    half_theta, half_phi = np.clip(half_angles, 0.35, 1.15)
    far_mm = max(np.hypot(x, q + axis_mm).max() + 6, centre[2] + organ[:, 2].max() + rng.uniform(-12, 22))
    frames, beams, samples = probe
    fan = Fan(
        np.linspace(probe_mm, far_mm, samples),
        np.linspace(-half_theta, half_theta, beams),
        np.linspace(-half_phi, half_phi, frames),
        axis_mm,
    )
    return fan, centre


def true_mask(placenta: Image, fan: Fan) -> Image:
    grid = covering_grid(fan, SPACING_MM)
    mask = np.zeros(grid.shape, np.uint8)
    if box := bounding_box(placenta.array > 0, margin=2):
        near = placenta.crop(box)
        places = zip(grid.coordinates_mm()[::-1], near.grid.origin_mm[::-1], near.grid.shape, strict=True)
        indices = [((line - origin) / near.grid.spacing_mm[0], count) for line, origin, count in places]
        within = [(index >= 0) & (index <= count - 1) for index, count in indices]
        lines = [index[kept] for (index, _), kept in zip(indices, within, strict=True)]
        mask[np.ix_(*within)] = interpolate(near.array, lines) > 0
        mask &= field_of_view(fan, grid)
    return Image(mask, grid)
