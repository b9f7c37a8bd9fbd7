"""A later pregnancy, seen by one probe or by the several probes of a holder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from placvol.convert.fan import covering_grid, field_of_view
from placvol.fuse.holder import Mount
from placvol.fuse.transform import index_to_mm, moved, resampled, rigid
from placvol.image import Grid, Image
from placvol.read.scan import Fan, Scan
from placvol.simulate.acoustics import insonate
from placvol.simulate.anatomy import Tissue, Uterus, grid_points, grow_uterus, surroundings
from placvol.simulate.fields import length, ramp, shifted
from placvol.simulate.scan import Examination, true_mask

STEP_MM = 2.0  # coarser than in the first trimester, since there is ten times as much anatomy
_BELLY_MM = 172  # the radius of the skin, on which the faces of the bundled holders lie


@dataclass(frozen=True, eq=False)
class Views:
    examinations: list[Examination]
    to_views: list[np.ndarray]  # from the holder's space
    mask: Image  # the placenta that any probe sees, in the holder's space
    position: str


def simulate_views(
    rng: np.random.Generator, ga_days: float, placenta_ml: float, mounts: Sequence[Mount], samples: tuple[int, int, int]
) -> Views:
    uterus = grow_uterus(rng, ga_days, placenta_ml, STEP_MM)
    wall_mm = rng.uniform(12, 30)
    organ, placenta = (_points_mm(inside, uterus.grid) for inside in (uterus.outside_mm < 0, uterus.placenta.array > 0))
    target = placenta if len(placenta) else organ
    centre = rng.normal(0, 4, 3) - (target.min(axis=0) + target.max(axis=0)) / 2
    centre[2] = wall_mm - np.percentile(organ[:, 2], 0.5)
    fan = _draw_fan(rng, centre[2] + organ[:, 2].max(), samples)
    to_views = [rigid(np.eye(3), [0, 0, fan.radius_mm[0]]) @ mount.to_probe for mount in mounts]

    to_uterus, own = rigid(np.eye(3), -centre), covering_grid(fan, STEP_MM)
    body, tissue = _body(rng, uterus, to_uterus, to_views, own, wall_mm)
    examinations = []
    for to_view in to_views:
        back = np.linalg.inv(to_view)
        maps = Tissue(*(resampled(Image(array, body), back, own) for array in (tissue.echo_db, tissue.attenuation)))
        voxels = insonate(rng, maps, own, fan, fan.radius_mm[0] + centre[2])
        mask = true_mask(Image(resampled(uterus.placenta, to_uterus @ back, own, outside=-50), own), fan)
        examinations.append(Examination(Scan(voxels, fan), mask, uterus.position if mask.array.any() else "none"))

    fine = _grid_round(target + centre, STEP_MM / 2, margin_mm=12)
    fov = Image(field_of_view(fan, own).astype(np.float32), own)
    seen = np.any([resampled(fov, to_view, fine) > 0.5 for to_view in to_views], axis=0)
    inside = resampled(uterus.placenta, to_uterus, fine, outside=-50) > 0
    return Views(examinations, to_views, Image((inside & seen).view(np.uint8), fine), uterus.position)


def _draw_fan(rng: np.random.Generator, deepest_mm: float, samples: tuple[int, int, int]) -> Fan:
    """The probes of a holder share their settings."""
    probe_mm = rng.uniform(38, 48)
    half_theta, half_phi = np.radians(rng.uniform([24, 38], [30, 43]))
    frames, beams, count = samples
    return Fan(
        np.linspace(probe_mm, probe_mm + deepest_mm + rng.uniform(0, 10), count),
        np.linspace(-half_theta, half_theta, beams),
        np.linspace(-half_phi, half_phi, frames),
        probe_mm * rng.uniform(0.2, 0.4),
    )


def _body(
    rng: np.random.Generator,
    uterus: Uterus,
    to_uterus: np.ndarray,
    to_views: list[np.ndarray],
    own: Grid,
    wall_mm: float,
) -> tuple[Grid, Tissue]:
    """All that the probes may see, in the holder's space."""
    corners = moved(index_to_mm(own), np.argwhere(np.ones((2, 2, 2))) * own.size)
    body = _grid_round(np.concatenate([moved(np.linalg.inv(each), corners) for each in to_views]), STEP_MM)
    below_skin = _BELLY_MM - length(shifted(grid_points(body), np.array([0, 0, _BELLY_MM])))
    tissue = surroundings(rng, body, below_skin, wall_mm)
    maps = ramp(1 - uterus.outside_mm, 1.5), uterus.tissue.echo_db, uterus.tissue.attenuation
    tissue.paint(*(resampled(Image(array, uterus.grid), to_uterus, body) for array in maps))
    return body, tissue


def _points_mm(inside: np.ndarray, grid: Grid) -> np.ndarray:
    return moved(index_to_mm(grid), 2 * np.argwhere(inside[::2, ::2, ::2])[:, ::-1])


def _grid_round(points_mm: np.ndarray, step_mm: float, margin_mm: float = 0) -> Grid:
    size = np.ceil((np.ptp(points_mm, axis=0) + 2 * margin_mm) / step_mm).astype(int) + 1
    return Grid(tuple(size.tolist()), (step_mm,) * 3, tuple((points_mm.min(axis=0) - margin_mm).tolist()))
