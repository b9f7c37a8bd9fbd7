"""A scan on an isotropic grid, with its field of view: what every later stage works on."""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from placvol.convert import fan
from placvol.convert.cartesian import Turn, background_value, beam_direction, estimate_field_of_view
from placvol.convert.interpolation import interpolate
from placvol.errors import ScanError
from placvol.image import Grid, Image
from placvol.read.frame import Frame
from placvol.read.labels import flat_image
from placvol.read.scan import SIMULATOR, Fan, Scan

SPACING_MM = 0.6
MAX_VOXELS = 400_000_000  # a 44 cm cube at 0.6 mm; a full-size scan has 21 million


@dataclass(frozen=True, eq=False)
class Sonogram:
    image: Image  # bytes: 0 outside the field of view, 1 to 255 inside
    fov: np.ndarray
    upright: Turn = Turn()  # makes depth the first axis
    reasons: tuple[str, ...] = ()  # why its volume needs review
    notes: tuple[str, ...] = ()
    scanner: str = ""

    @property
    def simulated(self) -> bool:
        return self.scanner == SIMULATOR

    def normalised(self) -> Image:
        return Image(normalise(self.image.array, self.fov), self.image.grid)

    def fingerprint(self) -> str:
        """Recognises a scan under another name or in another container, and reveals nothing of it."""
        return hashlib.sha256(self.image.array[::4, ::4].tobytes()).hexdigest()[:16]


def normalise(grey: np.ndarray, fov: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance inside the field of view, and 0 outside."""
    inside = grey[fov].astype(np.float32, copy=False)
    result = np.zeros(grey.shape, np.float32)
    if inside.size:
        inside -= inside.mean()
        inside /= np.sqrt(np.square(inside).mean()) or 1
        result[fov] = inside
    return result


def to_sonogram(scan: Scan, spacing_mm: float = SPACING_MM) -> Sonogram:
    if isinstance(scan.geometry, Fan):
        grid = _within_limit(fan.covering_grid(scan.geometry, spacing_mm))
        grey = fan.scan_convert(scan.voxels, scan.geometry, grid)
        fov, upright = fan.field_of_view(scan.geometry, grid), Turn()
    else:
        image = _closest_to_identity(Image(scan.voxels, scan.geometry))
        grid = _within_limit(_isotropic(image.grid, spacing_mm))
        grey, fov, upright = _convert_cartesian(image, grid)
    # Keeping 0 for the outside lets the saved image carry its exact field of view.
    grey |= grey == 0
    grey *= fov
    return Sonogram(Image(grey, grid), fov, upright, scan.reasons, scan.notes, scan.metadata.get("scanner", ""))


def flat_sonogram(frame: Frame) -> Sonogram:
    return Sonogram(flat_image(frame.grey), np.ones(frame.grey.shape, bool), scanner=SIMULATOR * frame.simulated)


def _within_limit(grid: Grid) -> Grid:
    extent = " x ".join(f"{count * grid.spacing_mm[0]:.0f}" for count in grid.size)
    if math.prod(grid.size) > MAX_VOXELS:
        raise ScanError(
            "too_large",
            f"The scan spans {extent} mm, which at {grid.spacing_mm[0]:g} mm is over the limit of "
            f"{MAX_VOXELS:,} voxels. Check its voxel size, or convert at a wider spacing.",
        )
    if min(grid.size) < 8:
        raise ScanError("bad_geometry", f"The scan spans only {extent} mm. Check the unit of its voxel size.")
    return grid


def _closest_to_identity(image: Image) -> Image:
    if image.grid.direction == Grid.direction:
        return image
    return Image.from_itk(sitk.DICOMOrient(image.to_itk(), "LPS"))


def _isotropic(grid: Grid, spacing_mm: float) -> Grid:
    """A grid about the same centre, so that reversing an axis changes no sample."""
    steps = np.array(grid.size) - 1
    if np.allclose(grid.spacing_mm, spacing_mm, rtol=1e-6, atol=0):  # NIfTI keeps only float32
        return replace(grid, spacing_mm=(spacing_mm,) * 3)
    new_steps = np.floor(steps * np.array(grid.spacing_mm) / spacing_mm + 1e-3)
    new = Grid(tuple(int(count) + 1 for count in new_steps), (spacing_mm,) * 3, direction=grid.direction)
    origin = grid.origin_mm + grid.axes @ steps / 2 - new.axes @ new_steps / 2
    return replace(new, origin_mm=tuple(origin.tolist()))


def _convert_cartesian(image: Image, grid: Grid) -> tuple[np.ndarray, np.ndarray, Turn]:
    grey = image.array
    signal = grey != background_value(grey)
    if grey.dtype != np.uint8:
        grey = _to_bytes(grey, signal)
    if grid.size != image.grid.size:
        old = zip(image.grid.shape, image.grid.spacing_mm[::-1], grid.shape, strict=True)
        lines = [(np.arange(m) - (m - 1) / 2) * grid.spacing_mm[0] / mm + (n - 1) / 2 for n, mm, m in old]
        grey, signal = np.rint(interpolate(grey, lines)).astype(np.uint8), interpolate(signal, lines) > 0.499
    upright = beam_direction(signal)
    fov = upright.undo(estimate_field_of_view(np.ascontiguousarray(upright.apply(signal))))
    return grey * signal, np.ascontiguousarray(fov), upright


def _to_bytes(grey: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Grey levels that fit a byte are kept; any others are stretched over it."""
    values = grey[signal].astype(np.float32)
    if values.size and not (values.min() >= 0 and 64 <= values.max() <= 255):
        low, high = np.percentile(values, [0.01, 99.99])
        values = np.clip(1 + (values - low) * (254 / (high - low or 1)), 1, 255)
    result = np.zeros(grey.shape, np.uint8)
    result[signal] = np.rint(values)
    return result
