"""A holder fixes several probes to one another. Each is a data file."""

from pathlib import Path
from typing import Literal

import numpy as np
import scipy
from pydantic import Field

from placvol.fuse.transform import rigid
from placvol.settings import Settings, bundled_files

MAX_VIEWS = 16
Origin = Literal["face", "top", "header"]


class Mount(Settings):
    """Where one probe sits. x runs along the holder, y across it, and z into the body."""

    position_mm: tuple[float, float, float] = (0, 0, 0)
    tilt_degrees: float = 0  # about y; a positive tilt turns the beam towards +x
    spin_degrees: float = 0  # about its own beam, from x towards y; 180 for a probe mounted back to front

    @property
    def to_probe(self) -> np.ndarray:
        turn = scipy.spatial.transform.Rotation.from_euler("zy", [self.spin_degrees, self.tilt_degrees], degrees=True)
        return np.linalg.inv(rigid(turn.as_matrix(), self.position_mm))


class Holder(Settings):
    format_version: Literal[1] = 1
    source: str = ""
    origin: Origin = "face"  # the point of each view that `position_mm` places
    probes: tuple[Mount, ...] = Field(min_length=2, max_length=MAX_VIEWS)


def load_holder(holder: str | Path) -> Holder:
    """A bundled holder by name, or a TOML file."""
    return Holder.load(holder, bundled_files("holders"))
