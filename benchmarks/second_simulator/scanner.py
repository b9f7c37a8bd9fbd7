"""The probe and its processing: complex scatterers, a focused beam, envelope detection and log compression."""

import numpy as np
from scipy import ndimage

from placvol.read.scan import Fan

from .tissue import SOFT_TISSUE_DB_PER_MM, mottle
from .uterus import Uterus

_SAMPLES, _FRAMES, _BEAMS = 256, 72, 120
_ZONES = 32  # depths at which the beam's width is set
_NEPER_PER_DB = float(np.log(10) / 20)


def aim(rng: np.random.Generator, uterus: Uterus) -> Fan:
    """Open the fan until it holds the placenta with a margin, as far as the probe allows."""
    x, y, z = uterus.placenta_outline_mm().T
    axis_mm = uterus.probe_radius_mm - rng.uniform(18, 32)
    needed = np.abs([np.arctan2(x, np.hypot(y, z - axis_mm) + axis_mm), np.arctan2(y, z - axis_mm)]).max(axis=1)
    theta, phi = np.clip(needed + np.radians(rng.uniform(4, 14, 2)), np.radians(31), np.radians([44, 45]))
    far_mm = np.linalg.norm(uterus.surface_mm(uterus.base_mm), axis=-1).max() + rng.uniform(12, 45)
    radius_mm = np.linspace(uterus.probe_radius_mm, far_mm, _SAMPLES)
    return Fan(radius_mm, np.linspace(-theta, theta, _BEAMS), np.linspace(-phi, phi, _FRAMES), axis_mm)


def _spread(length: int, widths: np.ndarray, skirt: float = 0) -> np.ndarray:
    """For each width in samples, the matrix of a main lobe on a wide skirt. It keeps the power of noise."""
    offsets = np.abs(np.arange(length) - np.arange(length)[:, None])
    squares = (np.arange(length) / widths[:, None]) ** 2
    kernels = np.exp(-squares / 2) + skirt * np.exp(-squares / 40)
    kernels[kernels < 1e-4] = 0  # denormal numbers are slow
    matrices = kernels.astype(np.float32).take(offsets, axis=1)
    return matrices / np.linalg.norm(matrices, axis=-1, keepdims=True)


def _detect(rng: np.random.Generator, fan: Fan, amplitude: np.ndarray, shift: float) -> np.ndarray:
    """The echo's power, from one look or compounded from two."""
    radius_mm = fan.radius_mm.reshape(_ZONES, -1).mean(axis=1)
    defocus = np.hypot(1, (radius_mm - np.quantile(radius_mm, rng.uniform(0.35, 0.6))) / 45)
    width_mm = rng.uniform(0.45, 0.8) * (1 + 0.35 * shift) * defocus
    skirt = rng.uniform(0.01, 0.04)
    lateral = _spread(_BEAMS, width_mm / (radius_mm * np.diff(fan.theta_rad)[0]), skirt).transpose(0, 2, 1)
    elevation = _spread(_FRAMES, 1.5 * width_mm / ((radius_mm - fan.axis_mm) * np.diff(fan.phi_rad)[0]), skirt)
    axial = _spread(_SAMPLES, rng.uniform(0.22, 0.36) * (1 + 0.5 * shift) / np.diff(fan.radius_mm)[:1])[0]

    power, parts = np.zeros_like(amplitude), 2 * rng.integers(1, 3)
    for _ in range(parts):  # the real and the imaginary part of each look
        echo = (rng.random(amplitude.shape, np.float32) - 0.5) * amplitude
        echo = (axial @ echo.reshape(_SAMPLES, -1)).reshape(_ZONES, -1, _BEAMS) @ lateral
        echo = elevation[:, None] @ echo.reshape(_ZONES, -1, _FRAMES, _BEAMS)
        power += np.square(echo).reshape(power.shape)
    return power * float(12 / parts)


def _transmission_db(rng: np.random.Generator, fan: Fan, loss: np.ndarray) -> np.ndarray:
    """Attenuation along each beam, less the time-gain compensation. Fluid brightens what lies behind it."""
    path_db = np.cumsum(loss - SOFT_TISSUE_DB_PER_MM, axis=0) * float(np.diff(fan.radius_mm)[0])
    typical_db = np.median(path_db[:, 18:-18:3, 30:-30:3], axis=(1, 2))
    compensation = rng.uniform(0.4, 0.9) * ndimage.gaussian_filter1d(typical_db, 20)
    compensation += np.linspace(0, rng.uniform(-8, 2), _SAMPLES) + mottle(rng, (_SAMPLES,), (6,))

    frames, beams = np.linspace(-1, 1, _FRAMES)[:, None], np.linspace(-1, 1, _BEAMS)
    contact_db = 0.8 * mottle(rng, (_FRAMES, _BEAMS), (9, 14))
    contact_db -= rng.uniform(0, 12) * beams**6 + rng.uniform(0, 8) * frames**6
    if rng.random() < 0.25:  # the shadow of a scar, the navel or a bubble in the gel
        (frame, beam), (long, wide) = rng.uniform(-0.8, 0.8, 2), rng.uniform(0.05, [0.5, 0.16])
        contact_db -= rng.uniform(6, 18) * np.exp(-(((frames - frame) / long) ** 2) - ((beams - beam) / wide) ** 2)
    # A wide aperture sees round small obstacles, so only part of each difference in path shows.
    total = 0.7 * (compensation[:, None, None] - path_db) + contact_db.astype(np.float32)
    return np.maximum(total.astype(np.float32), -50)


def form_image(rng: np.random.Generator, fan: Fan, level_db: np.ndarray, loss: np.ndarray, shift: float) -> np.ndarray:
    """Bytes as [frame, beam, sample]."""
    power = _detect(rng, fan, np.exp((level_db + _transmission_db(rng, fan, loss)) * _NEPER_PER_DB), shift)

    # Sound that bounces between the probe and the abdominal wall repeats the wall, fainter each time.
    delay, wall = int(rng.integers(28, 56)), power[:56].copy()
    bounce = 10 ** (rng.triangular(-34, -26, -10) / 10)
    for order in 1, 2, 3:
        power[order * delay : (order + 1) * delay] += bounce * 0.25 ** (order - 1) * wall[:delay]
    floor = 10 ** ((rng.uniform(-40, -29) + np.linspace(0, 7, _SAMPLES, dtype=np.float32)) / 10)
    power += floor[:, None, None] * (0.3 + rng.random(power.shape, np.float32))

    decibels = np.log(power) * (0.5 / _NEPER_PER_DB)
    smooth = decibels.copy()
    for axis in range(3):
        lines = np.moveaxis(smooth, axis, 0)
        lines[1:-1] = (lines[:-2] + lines[1:-1] + lines[2:]) / 3
    decibels += rng.uniform(0, 0.85) * (smooth - decibels)

    range_db, tissue_grey = rng.uniform(38, 56), rng.uniform(0.42, 0.64)
    grey = np.clip(tissue_grey + (decibels - float(np.percentile(decibels[::4, ::4, ::4], 75))) / range_db, 0, 1)
    grey **= rng.uniform(1.1, 1.6) / (1 + 0.7 * shift)
    return np.ascontiguousarray((grey * 255 + 0.5).astype(np.uint8).transpose(1, 2, 0))
