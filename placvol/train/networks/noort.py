"""The network of van den Noort et al., Ultrasound in Obstetrics & Gynecology 2019, from the caption of Figure S1.

Every layer is a convolution or its transpose, of kernel 5 and stride 2. The widths and rates are ours.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from placvol.train.networks.blocks import Network, per_channel, start_rare


def _doubling(inputs: int, outputs: int, bias: bool = False) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 5, stride=2, padding=2, output_padding=1, bias=bias)


class NoortNet(Network):
    dropout = 0.05

    def __init__(self, widths: Sequence[int], labels: int) -> None:
        super().__init__()

        def unit(layer: nn.Module, outputs: int, *more: nn.Module) -> nn.Module:
            return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2), *more)

        self.classifier = None
        self.size_multiple = 2 ** len(widths)
        self.widths = list(widths[:-1])
        self.dropout_channels = sum(self.widths)
        self.down = nn.ModuleList(
            unit(nn.Conv2d(fine, coarse, 5, stride=2, padding=2, bias=False), coarse, nn.Dropout(self.dropout))
            for fine, coarse in pairwise([1, *widths])
        )
        joined = [*(2 * width for width in self.widths), widths[-1]]  # a skip doubles each level but the deepest
        self.up = nn.ModuleList(
            unit(_doubling(coarse, fine), fine) for fine, coarse in zip(self.widths, joined[1:], strict=True)
        )
        self.output = _doubling(joined[0], labels, bias=True)
        start_rare(self.output)

    def encode(self, image: Tensor) -> list[Tensor]:
        features = [image]
        for down in self.down:
            features.append(down(features[-1]))
        return features[1:]

    def decode(self, features: Sequence[Tensor], keep: Tensor) -> Tensor:
        result, kept = features[-1], keep.split(self.widths, dim=1)
        for level in reversed(range(len(self.up))):
            result = torch.cat([features[level], per_channel(kept[level], self.up[level](result))], dim=1)
        return self.output(result)
