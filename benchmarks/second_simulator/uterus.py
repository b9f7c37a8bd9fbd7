"""The uterus as three nested surfaces, each a table of radius by direction, roughened by spherical harmonics.

From the inside: the chorionic plate, the basal plate and the serosa. The first two part only at the placenta.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre

from placvol.convert.interpolation import resize

_POLAR, _AZIMUTH = np.meshgrid((np.arange(64) + 0.5) * np.pi / 64, (np.arange(128) - 63.5) * np.pi / 64, indexing="ij")
DIRECTIONS = np.stack([np.sin(_POLAR) * np.cos(_AZIMUTH), np.sin(_POLAR) * np.sin(_AZIMUTH), np.cos(_POLAR)], axis=-1)
_SOLID_ANGLE = np.sin(_POLAR) * (np.pi / 64) ** 2
_FINE = 384  # rows of a table when it is looked up; a step is then under half a millimetre
_SITES = {"anterior": 0.38, "posterior": 0.36, "lateral": 0.14, "fundal": 0.12}


@dataclass(frozen=True, eq=False)
class Uterus:
    ga_days: int
    site: str
    origin_mm: np.ndarray
    plate_mm: np.ndarray
    base_mm: np.ndarray
    serosa_mm: np.ndarray
    to_fundus: np.ndarray
    to_placenta: np.ndarray
    probe_radius_mm: float
    abdominal_wall_mm: float
    dent: float  # how far the abdominal layers follow the probe's curve, from 0 to 1

    @property
    def sac_centre_mm(self) -> np.ndarray:
        moment = np.tensordot(self.plate_mm**4 / 4 * _SOLID_ANGLE, DIRECTIONS)
        return self.origin_mm + moment / (1000 * _volume_ml(self.plate_mm))

    def surface_mm(self, radius_mm: np.ndarray) -> np.ndarray:
        return self.origin_mm + radius_mm[..., None] * DIRECTIONS

    def placenta_outline_mm(self) -> np.ndarray:
        covered = self.base_mm > self.plate_mm
        return np.concatenate([self.surface_mm(table)[covered] for table in (self.plate_mm, self.base_mm)])

    def below_skin_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.sqrt(self.dent * (x * x + y * y) + z * z) - self.probe_radius_mm

    def heights_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> list[np.ndarray]:
        """How far each point lies outside the three surfaces, along the ray from the origin."""
        x, y, z = (axis - float(origin) for axis, origin in zip((x, y, z), self.origin_mm, strict=True))
        across = np.sqrt(x * x + y * y)
        per_radian = (_FINE - 0.01) / np.pi
        cell = (np.arctan2(across, z) * per_radian).astype(np.intp) * (2 * _FINE)
        cell += ((np.arctan2(y, x) + np.pi) * per_radian).astype(np.int32)
        radius = np.sqrt(across * across + z * z)
        tables = self.plate_mm, self.base_mm, self.serosa_mm
        return [radius - resize(table, (_FINE, 2 * _FINE)).take(cell) for table in tables]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _volume_ml(radius_mm: np.ndarray) -> float:
    return float((radius_mm**3 * _SOLID_ANGLE).sum() / 3000)


def _harmonics(rng: np.random.Generator, lowest: int, highest: int, at: np.ndarray = DIRECTIONS) -> np.ndarray:
    """A random function on the sphere with unit variance, from zonal harmonics about random poles."""
    degrees = np.repeat(np.arange(lowest, highest + 1), 3)
    cosines = at @ unit(rng.normal(size=(len(degrees), 3))).T
    total = eval_legendre(degrees, cosines) @ (rng.normal(size=len(degrees)) / np.sqrt(degrees))
    return (total - total.mean()) / total.std()


def _mound(towards: np.ndarray, width_rad: float) -> np.ndarray:
    return np.exp((DIRECTIONS @ unit(towards) - 1) / width_rad**2)


def _cavity(rng: np.random.Generator, frame: np.ndarray) -> np.ndarray:
    """A flattened, pear-shaped and lumpy outline with a volume of 1 mL."""
    local = DIRECTIONS @ frame.T
    power = rng.uniform(1.9, 2.7)
    extents = rng.uniform([1, 0.85, 0.55], [1.25, 1.1, 0.95])
    radius = (np.abs(local / extents) ** power).sum(axis=-1) ** (-1 / power)
    radius *= 1 + rng.uniform(0, 0.25) * local[..., 0] * (1 - local[..., 0] ** 2)
    radius *= np.exp(rng.uniform(0.04, 0.11) * _harmonics(rng, 2, 6))
    return radius / np.cbrt(_volume_ml(radius))


def _disc(rng: np.random.Generator, towards: np.ndarray, share: float) -> np.ndarray:
    """The placenta's relative thickness, with a wavy margin that is blunt or tapering."""
    reach_rad = rng.uniform(0.95, 1.4) + 0.65 * share
    outwards = np.arccos(np.clip(DIRECTIONS @ towards, -1, 1)) / reach_rad
    bearings = unit(np.cross(DIRECTIONS, towards))  # a margin set by bearing alone leaves no islands
    outwards *= np.exp(rng.uniform(0.05, 0.14) * _harmonics(rng, 2, 5, bearings))
    profile = np.maximum(1 - outwards ** rng.uniform(2, 4), 0) ** rng.uniform(0.55, 1.1)
    return profile * np.exp(rng.uniform(0.05, 0.16) * _harmonics(rng, 2, 9))


def grow(rng: np.random.Generator, shift: float) -> Uterus:
    ga_days = int(rng.integers(77, 99))
    placenta_ml = float(np.clip(59 * np.exp(0.025 * (ga_days - 87.5) + rng.normal(0, 0.32)), 17, 147))
    sac_ml = 92 * np.exp(0.045 * (ga_days - 87.5) + rng.normal(0, 0.2))
    heading = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.3)
    frame = Rotation.from_euler("xyz", [*rng.normal(0, [0.15, 0.25]), heading]).as_matrix().T
    to_fundus, to_side, to_back = frame
    site = str(rng.choice(list(_SITES), p=list(_SITES.values())))
    sites = {"anterior": -to_back, "posterior": to_back, "lateral": rng.choice([-1, 1]) * to_side, "fundal": to_fundus}
    to_placenta = unit(sites[site] + rng.normal(0, 0.25, 3))

    cavity = _cavity(rng, frame) * np.cbrt(sac_ml + placenta_ml)
    wall = rng.uniform(8, 15) * np.exp(0.18 * _harmonics(rng, 1, 3) + 0.2 * DIRECTIONS @ to_back)
    serosa = cavity + wall + rng.uniform(8, 25) * _mound(-to_fundus + 0.4 * to_back, 0.3)  # the cervix
    if rng.random() < 0.3:  # a contraction, as often behind the placenta as not
        towards = rng.normal(size=3) + 4 * rng.integers(2) * to_placenta
        bulge = rng.uniform(8, 20) * _mound(towards, rng.uniform(0.35, 0.6))
        cavity, serosa = cavity * np.exp(-0.8 * bulge / cavity), serosa + 0.3 * bulge

    disc, inward = _disc(rng, to_placenta, placenta_ml / (placenta_ml + sac_ml)), rng.uniform(0.55, 0.9)

    def plates(thickness_mm: float) -> tuple[np.ndarray, np.ndarray]:
        return cavity * np.exp(-inward * thickness_mm * disc / cavity), cavity + (1 - inward) * thickness_mm * disc

    plate, base = plates(brentq(lambda mm: np.diff(list(map(_volume_ml, plates(mm))))[0] - placenta_ml, 0, 500))
    uterus = Uterus(
        ga_days,
        site,
        np.array([0.0, 0.0, 150.0]),
        plate,
        base,
        serosa + 0.8 * (base - cavity),
        to_fundus,
        to_placenta,
        probe_radius_mm=rng.uniform(38, 48),
        abdominal_wall_mm=min(9 + rng.gamma(3, 3.5), 38) + 6 * shift,
        dent=rng.uniform(0.3, 0.9),
    )
    return _under_probe(rng, uterus)


def _under_probe(rng: np.random.Generator, uterus: Uterus) -> Uterus:
    """Centre the probe roughly over the placenta, and raise the uterus to the abdominal wall."""
    x, y, _ = -0.7 * (uterus.placenta_outline_mm().mean(axis=0) - uterus.origin_mm) + rng.normal(0, 3, 3)
    depth_mm = uterus.abdominal_wall_mm + rng.exponential(3) - 1.5
    uterus = replace(uterus, origin_mm=np.array([x, y, uterus.origin_mm[2]]))
    for _ in range(4):
        excess_mm = uterus.below_skin_mm(*uterus.surface_mm(uterus.serosa_mm).T).min() - depth_mm
        uterus = replace(uterus, origin_mm=uterus.origin_mm - [0, 0, excess_mm])
    return uterus
