"""What a reader returns: the grey voxels of a file, and where they lie."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from placvol.image import Grid

SIMULATOR = "placvol simulator"  # the scanner's name in a simulated file


@dataclass(frozen=True, eq=False)
class Fan:
    """The toroidal geometry of a swept convex probe.

    The origin is the fan's apex. A beam leaves it at `theta` within a frame, and frames are tilted by
    `phi` about the line y = 0, z = `axis_mm`. The three tables ascend; angles are from straight down.
    """

    radius_mm: np.ndarray
    theta_rad: np.ndarray
    phi_rad: np.ndarray
    axis_mm: float

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.phi_rad), len(self.theta_rad), len(self.radius_mm)

    def position_mm(self, radius: np.ndarray, theta: np.ndarray, phi: np.ndarray) -> list[np.ndarray]:
        from_axis = radius * np.cos(theta) - self.axis_mm
        return [radius * np.sin(theta), from_axis * np.sin(phi), self.axis_mm + from_axis * np.cos(phi)]

    def bounds_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest (x, y, z) of any sample."""
        ends, theta = self.radius_mm[[0, -1]], self.theta_rad
        # Only these beams can hold an extreme. All of them, in every frame, could fill the memory.
        extreme = theta[[pick(wave(theta)) for wave in (np.sin, np.cos) for pick in (np.argmin, np.argmax)]]
        points = self.position_mm(ends, extreme[:, None], self.phi_rad[:, None, None])
        return np.array([axis.min() for axis in points]), np.array([axis.max() for axis in points])


@dataclass(frozen=True, eq=False)
class Scan:
    """A 3D grey volume: [frame, beam, sample] on a `Fan`, or [z, y, x] on a `Grid`."""

    voxels: np.ndarray
    geometry: Fan | Grid
    format: str = "kretz"
    reasons: tuple[str, ...] = ()  # why its volume needs review, such as "spacing_conflict"
    notes: tuple[str, ...] = ()  # sentences for the user, such as which volume of a cine was read
    metadata: Mapping[str, str] = field(default_factory=dict)  # allow-listed; never identifying

    def remarking(self, note: str, reason: str | None = None) -> Self:
        """This scan with one more note, and with a reason to review it if one is given."""
        reasons = (*self.reasons, reason) if reason else self.reasons
        return replace(self, notes=(*self.notes, note), reasons=reasons)
