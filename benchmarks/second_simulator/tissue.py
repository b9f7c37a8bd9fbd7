"""What each sample of the fan holds: its backscatter and its attenuation. Arrays are [sample, frame, beam]."""

import numpy as np

from placvol.convert.interpolation import resize
from placvol.read.scan import Fan

from .fetus import fetus_db
from .uterus import Uterus

SOFT_TISSUE_DB_PER_MM = 0.3  # there and back


def mottle(rng: np.random.Generator, shape: tuple[int, ...], cells: tuple[int, ...]) -> np.ndarray:
    """Smooth noise with a variance near 1, and so many independent values along each axis."""
    return resize(rng.standard_normal(cells, np.float32) * 1.22 ** len(shape), shape)


def _strata(rng: np.random.Generator, depth_mm: np.ndarray, thickness_mm: float) -> np.ndarray:
    """Noise that depends on depth alone, and so lies in sheets."""
    table = mottle(rng, (2048,), (int(256 / thickness_mm),))
    return table.take((depth_mm * 8).astype(np.intp) & 2047)


def _mirror(height_mm: np.ndarray, step_mm: float) -> np.ndarray:
    """From 0 to 1: the echo of the surface at height 0, which is strong only where it faces the beam."""
    echo = np.zeros(height_mm.shape, np.float32)
    near = np.flatnonzero(np.abs(height_mm) < 0.7)
    two_samples = 2 * height_mm[0].size
    rise = height_mm.take(near + two_samples, mode="clip") - height_mm.take(near - two_samples, mode="clip")
    echo.ravel()[near] = np.minimum(np.abs(rise) / (4 * step_mm), 1) ** 6
    return echo


def fill(rng: np.random.Generator, uterus: Uterus, fan: Fan, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """Backscatter in dB, where a plain placenta has 0, and attenuation in dB per mm."""
    tables = fan.radius_mm[:, None, None], fan.theta_rad, fan.phi_rad[:, None]
    x, y, z = np.broadcast_arrays(*fan.position_mm(*(table.astype(np.float32) for table in tables)))
    shape, step_mm = z.shape, float(fan.radius_mm[1] - fan.radius_mm[0])
    broad, patchy, fine = (mottle(rng, shape, cells) for cells in [(8, 6, 7), (26, 16, 20), (90, 34, 48)])
    past_plate, past_base, past_serosa = uterus.heights_mm(x, y, z)
    past_serosa += 0.7 * patchy

    # Bowel and its fat, in sheets round the uterus, with pockets of gas.
    level = rng.uniform(-6, 1) + 3.5 * broad + 3 * patchy + 2.5 * fine
    level += 2.5 * _strata(rng, past_serosa + 3 * broad, 2) + rng.uniform(0, 7) * _mirror(past_serosa, step_mm)
    loss = np.full(shape, 1.15 * SOFT_TISSUE_DB_PER_MM, np.float32)
    gas = (patchy - broad > rng.uniform(1.6, 3.2)) & (past_serosa > 5)
    level[gas], loss[gas] = 9, 2.5

    placenta_db = -8 * shift
    fluid_db = placenta_db - rng.uniform(24, 40) / (1 + 1.5 * shift)
    if rng.random() < 0.55:  # the bladder, which the uterus indents
        size = rng.uniform([25, 25, 12], [42, 42, 28])
        centre = uterus.origin_mm - uterus.to_fundus * rng.uniform(42, 62)
        centre[2] = uterus.probe_radius_mm + uterus.abdominal_wall_mm + 0.6 * size[2]
        squares = (((axis - float(at)) / float(mm)) ** 2 for axis, at, mm in zip((x, y, z), centre, size, strict=True))
        bladder = (sum(squares) + 0.1 * broad < 1) & (past_serosa > 2.5)
        level[bladder], loss[bladder] = -36, 0.02

    womb = np.flatnonzero(past_serosa < 0)
    inner, outer, broad_in, patchy_in, fine_in = (a.take(womb) for a in (past_plate, past_base, broad, patchy, fine))
    wall_db = -rng.triangular(0, 6, 12) / (1 + shift) + 8 * shift
    wall = wall_db + 1.3 * broad_in + 0.9 * patchy_in + 1.2 * fine_in
    wall += rng.uniform(0.6, 2) * _strata(rng, outer + 1.2 * patchy_in, 1.6)
    wall -= rng.uniform(0, 9) * ((past_serosa.take(womb) > -6) & (fine_in - patchy_in > 1.7))  # arcuate vessels
    # The decidua lines the bare wall, as bright as placenta. Behind the placenta, veins make a broken dark band.
    covered = np.clip((inner - outer) / 5, 0, 1)
    lining = np.clip(rng.uniform(2, 5) + 0.8 * broad_in - outer, 0, 1)
    wall += lining * (1 - covered) * rng.uniform(0.3, 1) * max(placenta_db - wall_db, 0)
    wall -= lining * covered * rng.uniform(0, 6) * max(1 - shift, 0) * np.clip(0.8 + 0.6 * patchy_in, 0, 2)

    villi = placenta_db + 0.8 * broad_in + (0.6 + shift) * patchy_in + (rng.uniform(0.4, 1.2) + 1.5 * shift) * fine_in
    lakes = np.clip(3 * (0.3 * fine_in - patchy_in - rng.uniform(1.5, 3.5)), 0, 1) * (inner > 1.2) * (outer < -2)
    villi -= rng.uniform(9, 20) * lakes
    # Villi interlock with the decidua, so the basal plate is no sharp line.
    maternal = np.clip(0.5 + (outer + 0.5 * fine_in) / rng.uniform(1, 3.5), 0, 1)
    level.ravel()[womb] = villi + (wall - villi) * np.maximum(maternal, inner == outer)
    loss.ravel()[womb] = SOFT_TISSUE_DB_PER_MM

    sac = womb[inner < 0]
    at = np.unravel_index(sac, shape)
    fetus = fetus_db(rng, uterus, np.stack([x[at], y[at], z[at]]))
    level[at] = np.maximum(fetus + rng.uniform(-3, 2) + 1.8 * fine[at], fluid_db)
    loss[at] = np.select([fetus > 8, fetus > -30], [rng.uniform(0.5, 2), SOFT_TISSUE_DB_PER_MM], 0.02)
    plate = _mirror(past_plate - 0.5, step_mm)
    level += rng.uniform(2, 10) * plate

    # Skin, fat, and muscle between two fasciae.
    depth_mm = uterus.below_skin_mm(x, y, z) + 0.9 * broad + 0.35 * patchy
    belly = depth_mm < uterus.abdominal_wall_mm
    depth_mm = depth_mm[belly]
    fascia_mm = uterus.abdominal_wall_mm * rng.uniform(0.4, 0.65)
    layers = np.where(depth_mm < fascia_mm, *rng.uniform([-9, -11], [-1, -3])) + 2 * fine[belly]
    layers += rng.uniform(2.5, 4.5) * _strata(rng, depth_mm, 1)
    for sheet_mm in 0.5, fascia_mm, uterus.abdominal_wall_mm - 1:
        layers += rng.uniform(6, 13) * np.maximum(1 - np.abs(depth_mm - sheet_mm) / 1.5, 0)
    level[belly], loss[belly] = layers, SOFT_TISSUE_DB_PER_MM
    return level, loss
