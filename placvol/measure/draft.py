"""From a sonogram to a checked volume: the steps that `run`, `segment` and `train` share."""

from dataclasses import dataclass

import numpy as np

from placvol.convert.sonogram import Sonogram
from placvol.image import Image
from placvol.measure.checks import review_reasons
from placvol.measure.interval import interval_ml
from placvol.measure.postprocess import postprocess
from placvol.measure.settings import Method
from placvol.measure.status import NOT_VALIDATED, Stamp
from placvol.segment.model import Model, Segmentation


@dataclass(frozen=True, eq=False)
class Draft:
    segmentation: Segmentation
    mask: Image  # postprocessed
    stamp: Stamp
    volume_ml: float | None = None  # only for one label in 3D
    interval_ml: tuple[float, float] | tuple[None, None] = (None, None)


def make_draft(sonogram: Sonogram, model: Model, method: Method, maps: bool = False) -> Draft:
    segmentation = model.segment(sonogram, method.inference.samples, method.inference.seed, maps)
    cleaned = postprocess(segmentation.mask, method.postprocess)
    voxels = np.count_nonzero(cleaned.mask.array)
    stamp = Stamp((), sonogram.simulated, segmentation.position, int(voxels)).adding(NOT_VALIDATED, *sonogram.reasons)
    if not model.card.measures_volume:
        return Draft(segmentation, cleaned.mask, stamp)

    volume_ml = float(voxels * cleaned.mask.grid.voxel_ml)
    stamp = stamp.adding(*review_reasons(sonogram, segmentation, cleaned, volume_ml, method.quality))
    if volume_ml and len(segmentation.sample_ratios) > 1:
        low, high = np.percentile(segmentation.sample_ratios, [5, 95]).tolist()
    elif volume_ml and model.card.interval_scale is not None:
        low, high = map(float, interval_ml(1, segmentation.doubt, model.card.interval_scale))
    else:
        return Draft(segmentation, cleaned.mask, stamp, volume_ml)
    return Draft(segmentation, cleaned.mask, stamp, volume_ml, (volume_ml * min(low, 1), volume_ml * max(high, 1)))
