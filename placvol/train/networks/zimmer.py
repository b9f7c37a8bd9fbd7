"""The networks of Zimmer et al., Medical Image Analysis 2023: one encoder, with a decoder, a classifier or both."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from placvol.segment.card import POSITIONS
from placvol.train.networks.blocks import Network, attend, doubled, per_channel

_ATTENDED_LEVEL = 3


def _unit(inputs: int, outputs: int, groups: int) -> nn.Module:
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, padding=1), nn.GroupNorm(groups, outputs), nn.ReLU())


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, groups: int) -> None:
        super().__init__()
        self.project = nn.Conv3d(inputs, outputs, 1)
        self.first, self.second = _unit(outputs, outputs, groups), _unit(outputs, outputs, groups)

    def forward(self, features: Tensor, keep: Tensor | None = None) -> Tensor:
        projected = self.project(features)
        hidden = self.first(projected)
        return projected + self.second(hidden if keep is None else per_channel(keep, hidden))


class _Classifier(nn.Module):
    """The authors add a global vector before scoring. Subtracting the lowest score cancels it, so it is left out."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv3d(channels, 2 * channels, 1, bias=False)
        self.score = nn.Conv3d(2 * channels, 1, 1, bias=False)
        self.head = nn.Linear(2 * channels, len(POSITIONS))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        local = self.project(features[_ATTENDED_LEVEL])
        score = self.score(local)
        score = score - score.amin(dim=(2, 3, 4), keepdim=True) + 1e-6
        attention = score / score.sum(dim=(2, 3, 4), keepdim=True)
        return self.head(attend(local, attention)), attention


class ZimmerNet(Network):
    size_multiple = 16
    rewritten = False  # it would double the memory, to save a fifth of the time

    def __init__(self, widths: Sequence[int], labels: int, segments: bool, classifies: bool) -> None:
        super().__init__()
        groups = widths[0]
        self.segments = segments
        self.classifier = _Classifier(widths[_ATTENDED_LEVEL]) if classifies else None
        # A classifier alone sends no gradient below the attended level.
        levels = widths if segments else widths[: _ATTENDED_LEVEL + 1]
        self.down = nn.ModuleList(_Block(fine, coarse, groups) for fine, coarse in pairwise([1, *levels]))
        if segments:
            self.widths = list(widths[:-1])
            self.dropout, self.dropout_channels = 0.2, sum(self.widths)
            self.narrow = nn.ModuleList(_unit(coarse, fine, groups) for fine, coarse in pairwise(widths))
            self.merge = nn.ModuleList(_Block(width, width, groups) for width in self.widths)
            self.output = nn.Conv3d(widths[0], labels, 1)

    def encode(self, image: Tensor) -> list[Tensor]:
        features = [self.down[0](image)]
        for down in self.down[1:]:
            features.append(down(nn.functional.max_pool3d(features[-1], 2)))
        return features

    def decode(self, features: Sequence[Tensor], keep: Tensor) -> Tensor:
        result, kept = features[-1], keep.split(self.widths, dim=1)
        for level in reversed(range(len(self.merge))):
            result = self.merge[level](features[level] + self.narrow[level](doubled(result)), kept[level])
        return self.output(result)
