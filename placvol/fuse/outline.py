"""One outline from those of the views. Zimmer et al. give no rule for this, so the rules are placvol's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from placvol.convert.sonogram import Sonogram
from placvol.fuse.align import LEAST_ML, Match
from placvol.fuse.blend import Stack
from placvol.fuse.settings import FusionSettings
from placvol.image import Box, Image, bounding_box
from placvol.segment.card import Card, Preprocessing
from placvol.segment.model import Model, Segmentation, doubt

MISALIGNED, DISAGREE = "misaligned", "views_disagree"
# What stands in for a model's card where the masks are given.
GIVEN = Card(network="given masks", weights={"none": ""}, preprocessing=Preprocessing(spacing_mm=0.6))
_LEAST_SHARED = 0.05  # of the placenta; on less, two outlines differ by chance


@dataclass(frozen=True, eq=False)
class FusedOutline(Model):
    """It stands in for a model, so that its outline is cleaned, measured and checked as any other."""

    segmentation: Segmentation
    bytes: Image  # the fused probability, 0 to 255
    overlap_dice: float | None

    def segment(self, sonogram: Sonogram, *_: object, **__: object) -> Segmentation:
        return self.segmentation


def given(mask: Image) -> Segmentation:
    return Segmentation(mask, {}, 0, probability=mask)


def fuse_outlines(stack: Stack, parts: Sequence[Segmentation], card: Card, settings: FusionSettings) -> FusedOutline:
    """Weights follow depth and angle alone: weighting a probability by itself would make a union."""
    placed = [layer.place(part.probability or part.mask) for layer, part in zip(stack.layers, parts, strict=True)]
    probability = stack.blend(placed, "maximum" if settings.outlines == "union" else "weighted")
    level = int(255 * card.threshold)
    mask = Image((probability.array > level).view(np.uint8), stack.grid)
    attention = None
    if maps := [layer.place(part.attention) for layer, part in zip(stack.layers, parts, strict=True) if part.attention]:
        attention = stack.blend(maps)

    # A view that misses the placenta has no say in where it lies.
    shares = np.array([part.mask.volume_ml() for part in parts]) + 1e-9
    votes = np.average([list(part.positions.values()) for part in parts], axis=0, weights=shares)
    oddest = max(parts, key=lambda part: part.novelty)
    box = bounding_box(probability.array) or ()
    segmentation = Segmentation(
        mask,
        dict(zip(parts[0].positions, votes.tolist(), strict=True)),
        doubt(probability.array[box][::2, ::2, ::2] / np.float32(255)) if card != GIVEN else 0,
        attention=attention,
        traits=oddest.traits,
        novelty=oddest.novelty,
    )
    return FusedOutline(card, (), segmentation, probability, _overlap_dice(stack, placed, level))


def fusion_reasons(
    matches: Sequence[Match], overlap_dice: float | None, settings: FusionSettings, swapped: bool = False
) -> list[str]:
    poor = (
        each.overlap_ml < LEAST_ML or (each.correlation is not None and each.correlation < settings.min_correlation)
        for each in matches
    )
    failed = {
        MISALIGNED: swapped or len(matches) > 1 and any(poor),
        DISAGREE: overlap_dice is not None and overlap_dice < settings.min_overlap_dice,
    }
    return [reason for reason, found in failed.items() if found]


def _overlap_dice(stack: Stack, placed: Sequence[np.ndarray], level: int) -> float | None:
    """Dice within what two views both see, pooled over the pairs."""
    sparse = (slice(None, None, 2),) * 3
    views = [
        (layer.box, layer.image.array[sparse] > 0, array[sparse] > level)
        for layer, array in zip(stack.layers, placed, strict=True)
    ]
    both = either = np.intp(0)
    for (box, seen, inside), (other_box, other_seen, other_inside) in combinations(views, 2):
        here, there = _common(box, other_box), _common(other_box, box)
        first, second = inside[here] & other_seen[there], other_inside[there] & seen[here]
        both += np.count_nonzero(first & second)
        either += np.count_nonzero(first) + np.count_nonzero(second)
    everything = sum(np.count_nonzero(inside) for _, _, inside in views)
    return float(2 * both / either) if either > _LEAST_SHARED * everything else None


def _common(box: Box, other: Box) -> Box:
    """The part of `box` that `other` covers, in every second voxel from its own corner."""
    return tuple(
        slice(max(theirs.start - own.start, 0) // 2, max(min(own.stop, theirs.stop) - own.start, 0) // 2)
        for own, theirs in zip(box, other, strict=True)
    )
