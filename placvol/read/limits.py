"""What a header may claim. Each check runs before the voxels are allocated."""

import math
from collections.abc import Iterable, Sequence

from placvol.errors import ScanError

MAX_VOXEL_BYTES = 500_000_000
MIN_SPACING_MM, MAX_SPACING_MM = 0.01, 10.0
# A small file can describe a vast space, which resampling would then have to fill.
MAX_BOX_LITRES, MAX_SIDE_MM = 50, 1000


def check_bytes(size: Sequence[int], bytes_per_voxel: int = 1) -> None:
    if math.prod(size) * bytes_per_voxel > MAX_VOXEL_BYTES:
        raise ScanError(
            "too_large",
            f"its header claims {' x '.join(map(str, size))} voxels, over the limit of "
            f"{MAX_VOXEL_BYTES // 10**6} MB. Export it again, or crop it if it really is that large.",
        )


def not_3d() -> ScanError:
    return ScanError("not_3d", "it holds a 2D picture, not a volume. Export the 3D volume itself.")


def no_spacing() -> ScanError:
    return ScanError(
        "no_spacing",
        "it does not state the size of its voxels, so no volume can be measured. "
        "Export it again, or save it with its true spacing and units.",
    )


def check_spacing(spacing_mm: Iterable[float]) -> None:
    for step in spacing_mm:
        if step == 0 or math.isnan(step):
            raise no_spacing()
        if not MIN_SPACING_MM <= step <= MAX_SPACING_MM:
            raise ScanError(
                "bad_geometry",
                f"its voxel size of {step:.3g} mm is outside {MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm. "
                "Check the units that it was saved with.",
            )


def check_extent(sides_mm: Sequence[float]) -> None:
    if max(sides_mm) > MAX_SIDE_MM or math.prod(sides_mm) > MAX_BOX_LITRES * 1e6:
        raise ScanError(
            "too_large",
            f"it spans {' x '.join(f'{side:.0f}' for side in sides_mm)} mm, over the limit of "
            f"{MAX_BOX_LITRES} litres or {MAX_SIDE_MM} mm a side. Check its voxel size, or crop it.",
        )
