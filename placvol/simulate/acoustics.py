"""From tissue maps to the grey samples of a swept probe: attenuation, shadows, speckle and the grey map."""

import numpy as np
from scipy import ndimage

from placvol.convert.interpolation import bilinear_matrix, resize
from placvol.image import Grid
from placvol.read.scan import Fan
from placvol.simulate.anatomy import STEP_MM, Tissue
from placvol.simulate.disguise import PLAIN, Disguise
from placvol.simulate.fields import noise, ramp


def sample_beams(array: np.ndarray, grid: Grid, fan: Fan) -> np.ndarray:
    """Scan conversion backwards: the values of a [z, y, x] map at each [frame, beam, sample]."""
    (x0, y0, z0), step = grid.origin_mm, grid.spacing_mm[0]
    q = fan.radius_mm * np.cos(fan.theta_rad[:, None]) - fan.axis_mm
    q_table = np.arange(q.min(), q.max() + step, step)
    phi = fan.phi_rad[:, None]
    z, y = fan.axis_mm + q_table * np.cos(phi), q_table * np.sin(phi)
    to_planes = bilinear_matrix((z - z0) / step, (y - y0) / step, array.shape[:2])
    planes = (to_planes @ array.reshape(-1, array.shape[2])).reshape(len(phi), -1)
    x = fan.radius_mm * np.sin(fan.theta_rad[:, None])
    to_beams = bilinear_matrix((q - q_table[0]) / step, (x - x0) / step, (len(q_table), array.shape[2]))
    return np.stack([to_beams @ plane for plane in planes]).reshape(fan.shape)


def insonate(
    rng: np.random.Generator, tissue: Tissue, grid: Grid, fan: Fan, focus_mm: float, disguise: Disguise = PLAIN
) -> np.ndarray:
    """The bytes that a scanner would store, with its gain set for the tissue near radius `focus_mm`."""
    # All but the speckle is smooth, so it is worked out on fewer samples and then stretched.
    span = fan.radius_mm[-1] - fan.radius_mm[0]
    coarseness = grid.spacing_mm[0] / STEP_MM
    counts = (
        *(int(np.ptp(angles) * focus_mm / (1.3 * coarseness)) for angles in (fan.phi_rad, fan.theta_rad)),
        int(span / (0.8 * coarseness)),
    )
    radius, theta, phi = map(_thinned, (fan.radius_mm, fan.theta_rad, fan.phi_rad), counts[::-1])
    coarse = Fan(radius, theta, phi, fan.axis_mm)
    lines = [radius, theta * focus_mm, phi * focus_mm]
    echo = sample_beams(tissue.echo_db, grid, coarse)
    below_skin = (radius - radius[0]).astype(np.float32)

    loss = np.cumsum(sample_beams(tissue.attenuation, grid, coarse), axis=2) * (
        rng.uniform(0.08, 0.3) * 0.8 * coarseness
    )
    echo -= loss - rng.uniform(0.75, 1.05) * loss.mean(axis=(0, 1))  # time-gain compensation is never exact
    echo += noise(rng, lines, (22, 300, 300)) * rng.uniform(0, 2)
    for sizes_mm in ((2, 3.5, 3.5), (5, 8, 8), (16, 20, 20)) if disguise.mottle_db else ():
        echo += noise(rng, lines, sizes_mm) * disguise.mottle_db * rng.uniform(0.5, 1)
    if rng.random() < 0.5:  # poor contact and scars cast shadows from the skin down
        echo -= ramp(noise(rng, lines, (500, 12, 20)) - rng.uniform(1, 2.2), 1.2) * rng.uniform(4, 16)

    power = np.exp(echo * (disguise.beam_power * np.log(10) / 20), dtype=np.float32)
    power = ndimage.gaussian_filter(power, [rng.uniform(0.4, 1.1), rng.uniform(0.3, 0.8), 0], truncate=2.5)
    power **= 1 / disguise.beam_power
    # Reverberation hazes the near fluid, and electronic noise grows with depth.
    haze_db = rng.uniform(-30, -6) - below_skin * rng.uniform(0.15, 0.5) + 3 * noise(rng, lines, (2, 30, 30))
    power += np.exp(haze_db * (np.log(10) / 20), dtype=np.float32)
    power += 10 ** ((rng.uniform(-42, -26) + below_skin * 0.08) / 20)
    level_db = np.log(power) * np.float32(20 / np.log(10))

    near_focus = level_db[::2, ::2, np.abs(radius - focus_mm) < 35]
    range_db = rng.uniform(38, 68)
    level = (level_db - float(np.percentile(near_focus, 75))) / range_db + rng.uniform(0.4, 0.68)
    level = resize(level, fan.shape)
    level += _speckle(rng, fan, focus_mm, disguise.speckle) / range_db
    grey_map = np.rint(255 * np.linspace(0, 1, 256) ** rng.uniform(0.85, 1.7)).astype(np.uint8)
    return grey_map[(np.clip(level, 0, 1, out=level) * 255).astype(np.uint8)]


def _thinned(table: np.ndarray, count: int) -> np.ndarray:
    """The table at the places from which `resize` brings `count` values back to it."""
    return resize(table, (count,)).astype(float)


def _speckle(rng: np.random.Generator, fan: Fan, focus_mm: float, coarser: float) -> np.ndarray:
    """Rayleigh speckle in dB, finer along the beam than across it. One block repeats through the fan."""
    steps_mm = np.array([np.ptp(fan.phi_rad) * focus_mm, np.ptp(fan.theta_rad) * focus_mm, np.ptp(fan.radius_mm)])
    steps_mm /= np.array(fan.shape) - 1
    grain = np.array([0.7, 0.55, 0.2]) * STEP_MM * rng.uniform(0.7, 1.5) * coarser / steps_mm
    scatter = ndimage.gaussian_filter(rng.standard_normal((2, 47, 59, 97), "f"), [0, *grain], mode="wrap")
    block = 10 * np.log10(np.square(scatter).sum(axis=0) + 1e-3 * scatter.var())
    block = ndimage.gaussian_filter(block, grain * rng.uniform(0.2, 1.2), mode="wrap")  # speckle reduction
    block = (block - block.mean()) * (rng.uniform(0.6, 1.1) * coarser)
    return np.pad(block, [(0, max(n - m, 0)) for n, m in zip(fan.shape, block.shape, strict=True)], "wrap")[
        tuple(map(slice, fan.shape))
    ]
