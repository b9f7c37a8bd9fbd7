"""One view: its sonogram, where its probe was, and where it lies among the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from placvol.convert.interpolation import block_mean
from placvol.convert.sonogram import Sonogram
from placvol.errors import ScanError
from placvol.fuse.holder import Holder, Mount, Origin
from placvol.fuse.transform import index_to_mm, moved, rigid
from placvol.image import Image, bounding_box
from placvol.measure.opening import open_sonogram
from placvol.read.formats import read_scan
from placvol.read.opening import IMAGE_KINDS, identify
from placvol.read.scan import Fan

BLOCK = 4  # voxels a side, for all that is smooth: weights, bounds and alignment
_APEX_MM = 20  # behind the face, where a file does not say; Zimmer's value for the Philips X6-1
# Zimmer's Gaussian over depth, beam angle and sweep angle, as shares of their ranges in an image of 256 voxels.
_BEST = np.array([100 / 256, 0.5, 0.5])
_FULL_WIDTH = np.array([160, 150, 500]) / 256


@dataclass(frozen=True, eq=False)
class View:
    sonogram: Sonogram
    coarse: Image  # the mean grey of each block, and 0 where that is not wholly in view
    points_mm: np.ndarray  # the blocks that are at least partly in view
    probe: np.ndarray  # from the probe's frame (x lateral, z depth, 0 at the middle of its face) to the view's
    apex_mm: float
    to_view: np.ndarray = field(default_factory=lambda: np.eye(4))  # from the fused space

    @classmethod
    def of(cls, sonogram: Sonogram, fan: Fan | None = None) -> "View":
        grid, sparse = sonogram.image.grid, sonogram.image.array[::2, ::2, ::2]
        covered = block_mean(sparse > 0, BLOCK // 2)
        blocks = replace(
            grid,
            size=covered.shape[::-1],
            spacing_mm=tuple(BLOCK * step for step in grid.spacing_mm),
            origin_mm=tuple(moved(index_to_mm(grid), np.full(3, BLOCK / 2 - 1)).tolist()),
        )
        if not (covered == 1).any():
            raise ScanError("not_a_scan", "it is blank. Export the view again.")
        coarse = Image(block_mean(sparse, BLOCK // 2) * (covered == 1), blocks)
        points = moved(index_to_mm(blocks), np.argwhere(covered)[:, ::-1])
        if fan:
            return cls(sonogram, coarse, points, rigid(np.eye(3), [0, 0, fan.radius_mm[0]]), fan.radius_mm[0])
        return cls(sonogram, coarse, points, _probe_from_outline(sonogram), _APEX_MM)

    def mounted(self, mount: Mount, origin: Origin = "face") -> "View":
        frame, grid = self.probe.copy(), self.sonogram.image.grid
        if origin == "header":
            frame[:3, 3] = 0
        elif origin == "top":
            ends = moved(np.linalg.inv(frame) @ index_to_mm(grid), np.outer([0, 1], np.subtract(grid.size, 1)))
            frame[:3, 3] += ends[:, 2].min() * frame[:3, 2]
        return replace(self, to_view=frame @ mount.to_probe)

    def fused_mm(self, points_mm: np.ndarray) -> np.ndarray:
        return moved(np.linalg.inv(self.to_view), points_mm)

    def quality(self, fused_mm: np.ndarray) -> np.ndarray:
        """A weight that is 1 near the middle of the fan, and falls with depth and beam angle."""
        own = self._polar(self.points_mm)
        low, span = own.min(axis=0), np.maximum(np.ptp(own, axis=0), 1e-6)
        shares = np.clip((self._polar(moved(self.to_view, fused_mm)) - low) / span, 0, 1)
        return np.exp2(np.square(shares - _BEST) @ (-4 / _FULL_WIDTH**2)).astype(np.float32)

    def _polar(self, points_mm: np.ndarray) -> np.ndarray:
        from_apex = moved(np.linalg.inv(self.probe), points_mm) + [0, 0, self.apex_mm]
        x, y, z = np.moveaxis(from_apex.astype(np.float32), -1, 0)
        in_plane = np.sqrt(x * x + z * z)
        return np.stack([np.sqrt(in_plane**2 + y * y), np.arctan2(x, z), np.arctan2(y, in_plane)], axis=-1)


def open_view(path: Path) -> View:
    """Placed by its own header."""
    sonogram = open_sonogram(path)
    geometry = None if identify(path) in IMAGE_KINDS else read_scan(path).geometry
    try:
        return View.of(sonogram, geometry if isinstance(geometry, Fan) else None)
    except ScanError as error:
        raise ScanError(error.code, f"{path.name}: {error}") from None


def in_holder(views: Sequence[View], holder: Holder) -> list[View]:
    return [view.mounted(mount, holder.origin) for view, mount in zip(views, holder.probes, strict=True)]


def _probe_from_outline(sonogram: Sonogram) -> np.ndarray:
    """The face is where the middle line of the field of view enters it. The first other axis is lateral."""
    grid, (down, _, sideways) = sonogram.image.grid, sonogram.upright.order
    upside_down = down in sonogram.upright.reversed_axes
    box = bounding_box(sonogram.fov)
    assert box is not None
    middle = [(side.start + side.stop - 1) / 2 for side in box]
    line = sonogram.fov[tuple(slice(None) if axis == down else int(at) for axis, at in enumerate(middle))]
    inside = np.flatnonzero(line) if line.any() else np.arange(box[down].start, box[down].stop)
    middle[down] = inside[-1 if upside_down else 0]
    directions = np.reshape(grid.direction, (3, 3)).T[::-1]
    depth, lateral = directions[down] * (-1 if upside_down else 1), directions[sideways]
    axes = np.column_stack([lateral, np.cross(depth, lateral), depth])
    return rigid(axes, moved(index_to_mm(grid), np.array(middle[::-1])))
