"""Pregnancies like those of Looney et al., JCI Insight 2018;3:e120178.

That cohort had a median volume of 59 mL (17 to 147) at 11+0 to 13+6 weeks, 6.6% SGA and an AUC of 0.65.
Growth is from Wegrzyn et al., Ultrasound Obstet Gynecol 2005: 51 mL at 11+0 weeks and 91 mL at 13+6.
Later ones have the ages of Zimmer et al. 2023, and lie round the curve of León et al. 2018.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_GROWTH_PER_DAY = np.log10(91 / 51) / 20
_SD_LOG10 = 0.128
_LATE_SD_LOG10 = 0.09  # chosen, not published
_WEIGHT_SHIFT = 0.225  # in SD, so that 6.6% are under the 10th centile
_WEIGHT_CORRELATION = 0.255  # with volume, so that the AUC is 0.65


@dataclass(frozen=True)
class Pregnancy:
    ga_days: int
    placenta_ml: float
    birthweight_centile: float


def draw_pregnancy(rng: np.random.Generator, wide: bool = False) -> Pregnancy:
    """With `wide`, from 10 to 15 weeks and with more extreme volumes, as training wants."""
    ga_days = int(rng.integers(70, 106) if wide else rng.triangular(77, 88, 98))
    size, other = rng.standard_normal(2)
    volume = 59 * 10 ** (_GROWTH_PER_DAY * (ga_days - 87) + _SD_LOG10 * size * (1.3 if wide else 1))
    volume = np.clip(volume, 10, 200) if wide else np.clip(volume, 17, 147)
    return Pregnancy(ga_days, float(volume), _centile(size, other))


def draw_late_pregnancy(rng: np.random.Generator) -> Pregnancy:
    from placvol.clinical.curves import load_curve  # it needs pandas, which other simulations do without

    ga_days = int(rng.integers(19 * 7, 34 * 7))
    size, other = rng.standard_normal(2)
    median_ml = load_curve("leon").volume_ml(np.array([ga_days], float))[0]
    return Pregnancy(ga_days, float(median_ml * 10 ** (_LATE_SD_LOG10 * np.clip(size, -3, 3))), _centile(size, other))


def _centile(size: float, other: float) -> float:
    weight = _WEIGHT_SHIFT + _WEIGHT_CORRELATION * size + np.sqrt(1 - _WEIGHT_CORRELATION**2) * other
    return float(np.clip(100 * NormalDist().cdf(weight), 0.01, 99.99))
