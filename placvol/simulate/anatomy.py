"""A pregnant uterus and what lies round it, as maps of echo strength and attenuation.

The uterus is about the origin, with z pointing away from the probe. Echoes are in dB relative to the
myometrium; attenuation is relative to soft tissue. Sizes and contrasts vary more than real ones do, so
that a network has to learn the arrangement and cannot rely on one grey level.
"""

from dataclasses import dataclass

import numpy as np

from placvol.image import Box, Grid, Image, bounding_box
from placvol.simulate.disguise import PLAIN, Disguise
from placvol.simulate.fields import (
    Points,
    band,
    direction,
    dot,
    length,
    noise,
    outside_ellipsoid,
    ramp,
    rotation,
    shifted,
)

FLUID_DB = -38.0
STEP_MM = 1.1
LAST_EARLY_DAY = 105


@dataclass(frozen=True, eq=False)
class Tissue:
    """Maps that organs are painted into, each over the last."""

    echo_db: np.ndarray
    attenuation: np.ndarray

    def paint(self, cover: np.ndarray, echo_db: np.ndarray | float, attenuation: np.ndarray | float) -> None:
        self.echo_db[...] += cover * (echo_db - self.echo_db)
        self.attenuation[...] += cover * (attenuation - self.attenuation)

    def crop(self, box: Box) -> "Tissue":
        return Tissue(self.echo_db[box], self.attenuation[box])


@dataclass(frozen=True, eq=False)
class Uterus:
    grid: Grid
    tissue: Tissue
    outside_mm: np.ndarray  # distance past its outer surface
    placenta: Image  # positive inside the placenta, and smooth across its surface
    position: str


def grid_points(grid: Grid) -> Points:
    x, y, z = (line.astype(np.float32) for line in grid.coordinates_mm())
    return [x[None, None, :], y[None, :, None], z[:, None, None]]


def grow_uterus(
    rng: np.random.Generator, ga_days: float, placenta_ml: float, step_mm: float = STEP_MM, disguise: Disguise = PLAIN
) -> Uterus:
    """A uterus whose placenta has the given volume; with 0, it has none."""
    late_days = max(ga_days - LAST_EARLY_DAY, 0)
    crl_mm = 45 + (ga_days - 78) * 1.8 - 0.85 * late_days  # an older fetus lies curled
    fetus_and_fluid_ml = 40 + 2.8 * max(ga_days - 70, 0) + 0.1 * late_days**2
    cavity_ml = 0.7 * placenta_ml + fetus_and_fluid_ml * rng.lognormal(0.15, 0.15 if late_days else 0.3)
    shape = np.array([rng.uniform(1, 1.5), 1, rng.uniform(0.45, 1)])
    radii = shape * (cavity_ml * 1000 * 3 / (4 * np.pi * shape.prod())) ** (1 / 3)
    spin = rng.uniform(0, np.pi)
    axes = np.array([[np.cos(spin), np.sin(spin), 0], [-np.sin(spin), np.cos(spin), 0], [0, 0, 1]])
    axes = axes @ rotation(rng, 0.3)
    reach = np.sqrt(radii**2 @ axes**2) + 31
    grid = Grid(tuple(int(side) for side in 2 * reach / step_mm), (step_mm,) * 3, tuple((-reach).tolist()))
    lines = grid_points(grid)
    bend_mm = rng.uniform(0.3, 4)
    points = [line + bend_mm * noise(rng, lines, 34) for line in lines]

    radius = length(points)
    rays = [axis / radius for axis in points]
    wall = outside_ellipsoid(points, radii, axes)
    thickness = rng.uniform(6, 15) * (1 + 0.15 * noise(rng, lines, 40))
    site = direction(rng) * [1, 1, 6 if late_days else 1.6]
    site /= np.linalg.norm(site)
    contraction = np.zeros_like(wall)
    if rng.random() < 0.45:  # it bulges into the sac, and is the classic mimic of a placenta
        towards = site if rng.random() < 0.25 else direction(rng)
        contraction = np.exp((dot(rays, towards) - 1) / rng.uniform(0.1, 0.35))
        height = rng.uniform(0.15, 0.5) * float(radii.min())
        wall, thickness = wall + height * contraction, thickness + 1.3 * height * contraction

    inside, bed = _placenta(rng, lines, rays, wall, site, placenta_ml, step_mm, late_days > 0)
    placenta_db = rng.uniform(4, 11) if rng.random() < 0.75 else rng.uniform(0.5, 4)
    placenta_db = max(placenta_db * disguise.contrast, 0.5)

    fibres = noise(rng, lines, (7, 7, 2.2)) * rng.uniform(0.2, 2.4) + noise(rng, lines, 16) * rng.uniform(0, 1.8)
    tissue = Tissue(fibres - rng.uniform(0, 3) * contraction, np.full(grid.shape, rng.uniform(1, 1.4), "f"))
    outside = wall - thickness - bed
    vessels = ramp(noise(rng, lines, 4) - rng.uniform(1.2, 3), 0.6) * band(outside + 4, 5)
    tissue.paint(vessels, -18.0, 0.5)
    if rng.random() < 0.15:
        _add_fibroid(rng, tissue, points, radii @ axes * direction(rng) * 1.6, fibres)
    decidua = ramp(rng.uniform(0, 3.5) + disguise.decidua_mm - wall, 1.5)
    tissue.paint(decidua, placenta_db * rng.uniform(disguise.decidua_mm / 4, 1) + fibres / 2, 1.0)
    # Veins behind the placenta make a dark, broken line, which is all that bounds a grey placenta.
    clear_space = ramp(inside + rng.uniform(1.5, 4.5), 1.5) * ramp(wall - 1, 3)
    clear_space *= ramp(noise(rng, lines, 8) + rng.uniform(0, 1.5), 1.5)
    if placenta_db < 4 or rng.random() < 0.6:
        tissue.paint(clear_space, fibres - rng.uniform(1 if placenta_db > 4 else 3, 9) * disguise.veins, 0.9)
    tissue.paint(ramp(-wall), FLUID_DB + rng.uniform(0, 14), 0.1)
    if placenta_ml or rng.random() < 0.6:
        _add_fetus(rng, tissue, lines, wall, -site * radii.min() * rng.uniform(0.1, 0.5), crl_mm, placenta_db)

    grain = noise(rng, lines, 3) * rng.uniform(0.2, 1.2) + noise(rng, lines, 16) * rng.uniform(0, 1.3)
    lakes = ramp(noise(rng, lines, 5) - rng.uniform(1.8, 4.5), 0.5) * ramp(inside - 2.5)
    plate = band(inside, 1.8) * ramp(-wall - 1, 2) * rays[2] ** 4 * rng.uniform(0, 16)
    cover = ramp(inside / (1 + disguise.basal_blur_mm * ramp(wall + 1, 2)))
    tissue.paint(cover, placenta_db + grain - 22 * lakes, rng.uniform(0.7, 1.1))
    tissue.echo_db[...] += plate + band(outside, 2) * rng.uniform(0, 8) * disguise.serosa

    depth = lines[2]
    deeper = placenta_ml and ((inside > 0) * depth).sum() > 0
    position = "none" if not placenta_ml else "posterior" if deeper else "anterior"
    return Uterus(grid, tissue, outside, Image(inside, grid), position)


def _placenta(
    rng: np.random.Generator,
    lines: Points,
    rays: Points,
    wall: np.ndarray,
    site: np.ndarray,
    ml: float,
    step_mm: float,
    late: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Roughly the depth in mm inside the placenta, and how far it pushes the wall outwards."""
    if not ml:
        return np.full_like(wall, -50), np.zeros_like(wall)
    spread = float(np.clip(rng.uniform(0.6, 1.15) * (0.65 if late else (ml / 60) ** 0.25), 0.35, 1.3))
    off_centre = (1 - dot(rays, site)) / spread
    if rng.random() < 0.12:  # a second lobe
        beside = np.cross(site, direction(rng))
        lobe = np.cos(1.5) * site + np.sin(1.5) * beside / np.linalg.norm(beside)
        off_centre = np.minimum(off_centre * 1.4, (1 - dot(rays, lobe)) / spread * 2.2)
    off_centre = off_centre * (1 + rng.uniform(0.05, 0.2) * noise(rng, lines, 24))
    profile = np.maximum(1 - off_centre, 1e-9) ** rng.uniform(0.4, 0.8)
    profile *= np.exp(rng.uniform(0.03, 0.16) * noise(rng, lines, 17))
    outward = rng.uniform(0.15, 0.45)

    # Each voxel joins the placenta at some thickness; the wanted volume picks the thickness.
    joins_at = np.maximum(wall / outward, wall / (outward - 1)) / profile
    count = int(ml * 1000 / step_mm**3)
    local = profile * float(np.partition(joins_at.ravel(), count)[count])
    inside = np.minimum(outward * local - wall, wall + (1 - outward) * local)
    return inside - 30 * np.maximum(off_centre - 0.99, 0), 0.8 * outward * local


def _add_fibroid(
    rng: np.random.Generator, tissue: Tissue, points: Points, centre: np.ndarray, fibres: np.ndarray
) -> None:
    surface = length(shifted(points, centre)) - rng.uniform(10, 22)
    tissue.paint(ramp(-surface, 2), rng.uniform(-7, 3) + 1.5 * fibres, rng.uniform(1.3, 3))


def _add_fetus(
    rng: np.random.Generator,
    tissue: Tissue,
    lines: Points,
    wall: np.ndarray,
    centre: np.ndarray,
    crl_mm: float,
    placenta_db: float,
) -> None:
    box = bounding_box(wall < 0)
    assert box is not None
    tissue = tissue.crop(box)
    lines = [lines[0][:, :, box[2]], lines[1][:, box[1]], lines[2][box[0]]]
    along = direction(rng) * [1, 1, 0.35]
    along /= np.linalg.norm(along)
    across = np.cross(along, direction(rng))
    across /= np.linalg.norm(across)
    axes = np.array([along, across, np.cross(along, across)])
    centre = centre + rng.normal(0, 3, 3)

    def part(place: tuple[float, ...], radii: tuple[float, ...], turned: np.ndarray) -> np.ndarray:
        points = shifted(lines, centre + crl_mm * np.array(place) @ axes)
        return outside_ellipsoid(points, crl_mm * np.array(radii), turned)

    head = part((0.29, 0.04, 0), (0.2, 0.2, 0.16), axes)
    body = np.minimum(head, part((-0.17, 0, 0), (0.33, 0.16, 0.15), axes))
    for place in (-0.42, 0.2, 0.1), (-0.42, 0.2, -0.1), (0.03, 0.17, 0.16), (0.03, 0.17, -0.16):
        body = np.minimum(body, part(place, (0.2, 0.05, 0.05), rotation(rng)))
    in_sac = ramp(-wall[box])
    organs = placenta_db + rng.uniform(-6, 3) + noise(rng, lines, 4) * rng.uniform(1, 4)
    tissue.paint(ramp(-body) * in_sac, organs - rng.uniform(3, 14) * ramp(-head - 2), 1.0)
    bone = np.maximum(band(head + 1, 1.4), band(part((-0.15, -0.1, 0), (0.3, 0.04, 0.04), axes), 1.5))
    tissue.paint(bone * in_sac, placenta_db + rng.uniform(6, 16), rng.uniform(2, 16))


def surroundings(rng: np.random.Generator, grid: Grid, below_skin_mm: np.ndarray, wall_mm: float) -> Tissue:
    """Bowel with gas in it, perhaps a bladder, and the layers of the abdominal wall over them."""
    lines = grid_points(grid)
    loops = noise(rng, lines, (rng.uniform(9, 20), rng.uniform(9, 20), rng.uniform(4, 12)))
    echo = rng.uniform(-3, 8) + loops * rng.uniform(1, 5) + noise(rng, lines, (6, 6, 2.2)) * rng.uniform(1, 3.5)
    gas = ramp(loops - rng.uniform(1.3, 3), 0.5)
    tissue = Tissue(echo + 8 * gas, rng.uniform(1, 1.6) + 12 * gas)
    if rng.random() < 0.5:
        angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(45, 75)
        centre = np.array([distance * np.cos(angle), distance * np.sin(angle), rng.uniform(-35, 5)])
        bladder = outside_ellipsoid(shifted(lines, centre), rng.uniform(15, 42, 3), rotation(rng))
        tissue.paint(ramp(3 - bladder), rng.uniform(2, 10), 1.0)
        tissue.paint(ramp(-bladder), FLUID_DB, 0.05)

    level = below_skin_mm + noise(rng, lines, 35) * rng.uniform(0.5, 2)
    depths = np.arange(0, 60, 0.5)
    layers = np.interp(depths, np.cumsum(rng.uniform(2, 8, 30)), rng.uniform(-10, 5, 30))
    for fascia in (0.5, *rng.uniform(2, wall_mm, 3), wall_mm - 1):
        layers += band(depths - fascia, 1.6) * rng.uniform(5, 15)
    layered = layers.astype(np.float32)[np.clip(2 * level, 0, len(depths) - 1).astype(np.int16)]
    tissue.paint(ramp(wall_mm - level), layered + (echo - echo.mean()) / 3, 1.2)
    return tissue
