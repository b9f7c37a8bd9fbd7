"""What hides the placenta in a hard scan."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_RANGES = {
    "contrast": (0.4, 0.9),
    "veins": (0, 0.7),
    "serosa": (0, 0.5),
    "decidua_mm": (0.5, 3),
    "basal_blur_mm": (0.5, 3),
    "mottle_db": (0.5, 2.2),
    "speckle": (1, 1.6),
    "beam_power": (1.4, 2),
}
_SHARE = 0.75  # of hard scans that have each


@dataclass(frozen=True)
class Disguise:
    """The defaults hide nothing. Those with no unit are factors on an ordinary draw."""

    contrast: float = 1
    veins: float = 1
    serosa: float = 1
    decidua_mm: float = 0  # more of it, and brighter
    basal_blur_mm: float = 0
    mottle_db: float = 0
    speckle: float = 1  # both its grain and its strength
    beam_power: float = 1  # 2 blurs power and not amplitude, so that bright tissue spreads further

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        return cls(**{name: rng.uniform(*ends) for name, ends in _RANGES.items() if rng.random() < _SHARE})


PLAIN = Disguise()
