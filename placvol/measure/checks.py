"""Quality checks. Each keeps the volume and adds a reason to review it."""

import numpy as np

from placvol.convert.sonogram import Sonogram
from placvol.image import Image, bounding_box
from placvol.measure.postprocess import Cleaned, dilate
from placvol.measure.settings import QualityLimits
from placvol.segment.model import Segmentation

_EDGE_VOXELS = 2  # a network's outline can stop this far short of the fan's edge


def review_reasons(
    sonogram: Sonogram, segmentation: Segmentation, cleaned: Cleaned, volume_ml: float, limits: QualityLimits
) -> list[str]:
    failed = {
        "no_placenta": volume_ml == 0 or segmentation.position == "none",
        "cut_by_fov": edge_contact_mm2(cleaned.mask, sonogram.fov) > limits.max_edge_contact_mm2,
        "high_gain": saturated_share(sonogram) > limits.max_saturated_share,
        "uncertain": volume_ml > 0 and segmentation.doubt > limits.max_doubt,
        "implausible_volume": volume_ml > 0 and not limits.min_volume_ml <= volume_ml <= limits.max_volume_ml,
        "lobe_dropped": cleaned.dropped_share > limits.max_dropped_share,
        "implausible_shape": volume_ml > 0 and sphericity(cleaned.mask.array) < limits.min_sphericity,
        "unfamiliar": segmentation.novelty > limits.max_novelty,
    }
    return [*sonogram.reasons, *(reason for reason, found in failed.items() if found)]


def edge_contact_mm2(mask: Image, fov: np.ndarray) -> float:
    """Roughly the area over which the mask meets the edge of the field of view."""
    box = bounding_box(mask.array, margin=_EDGE_VOXELS)
    if box is None:
        return 0.0
    outside = np.pad(~fov[box], _EDGE_VOXELS, constant_values=True)
    near_edge = dilate(outside, _EDGE_VOXELS)[(slice(_EDGE_VOXELS, -_EDGE_VOXELS),) * 3]
    return np.count_nonzero(near_edge & (mask.array[box] > 0)) * mask.grid.spacing_mm[0] ** 2 / _EDGE_VOXELS


def sphericity(mask: np.ndarray) -> float:
    """The area of a ball of the mask's volume, over the mask's own area."""
    inside = np.pad(mask[bounding_box(mask)] > 0, 1)
    faces = sum(np.count_nonzero(np.diff(inside, axis=axis)) for axis in range(3))
    area = faces / 1.5  # the steps of voxels overstate a smooth surface by half, on average
    return (36 * np.pi * np.count_nonzero(inside) ** 2) ** (1 / 3) / area


def saturated_share(sonogram: Sonogram) -> float:
    """The share of the field of view that is white. Looney et al. excluded such scans by eye."""
    grey = sonogram.image.array[::3, ::3]
    return float(np.count_nonzero(grey >= 250) / (np.count_nonzero(grey) or 1))
