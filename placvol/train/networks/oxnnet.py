"""An OxNNet-style network (Looney et al., JCI Insight 2018): 86^3 voxels in, 42^3 out."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from placvol.train.networks.blocks import Network, per_channel, start_rare


def _activated(layer: nn.Conv3d | nn.ConvTranspose3d) -> nn.Module:
    nn.init.xavier_uniform_(layer.weight)
    return nn.Sequential(layer, nn.PReLU(layer.out_channels))


def _cropped(features: Tensor, by: int) -> Tensor:
    return features[..., by:-by, by:-by, by:-by]


class OxNNet(Network):
    size_multiple, size_offset, margin = 8, 6, 22
    dropout = 0.5
    channels_last = False

    def __init__(self, widths: Sequence[int], labels: int) -> None:
        super().__init__()
        self.classifier = None
        self.dropout_channels = widths[0]
        self.down = nn.ModuleList([_activated(nn.Conv3d(1, widths[0], 3))])
        self.up, self.merge = nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise(widths):
            layers = nn.Conv3d(fine, coarse, 2, 2), nn.Conv3d(coarse, coarse, 3)
            self.down.append(nn.Sequential(*map(_activated, layers)))
            self.up.append(_activated(nn.ConvTranspose3d(coarse, fine, 2, 2)))
            self.merge.append(_activated(nn.Conv3d(fine, fine, 3)))
        self.hidden = _activated(nn.Conv3d(widths[0], widths[0], 1))
        # A softmax over two classes is a sigmoid of their difference, so one output a label is enough.
        self.output = nn.Conv3d(widths[0], labels, 1)
        start_rare(self.output)

    def encode(self, image: Tensor) -> list[Tensor]:
        """Everything before the dropout, which comes just ahead of the last layer."""
        second = self.down[1](self.down[0](image))
        third = self.down[2](second)
        result = self.down[3](third)
        # Convolving the cropped image equals cropping the first level, and trains in far less memory.
        skips = _cropped(third, 2), _cropped(second, 8), self.down[0](_cropped(image, 20))
        for up, merge, skip in zip(self.up[::-1], self.merge[::-1], skips, strict=True):
            result = merge(up(result) + skip)
        return [self.hidden(result)]

    def decode(self, features: Sequence[Tensor], keep: Tensor) -> Tensor:
        if self.training:  # the paper drops single values, not whole channels
            return self.output(nn.functional.dropout(features[0], self.dropout))
        return self.output(per_channel(keep, features[0]))
