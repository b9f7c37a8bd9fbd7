"""Our own U-Net, in 2D or 3D, which spends its arithmetic where voxels are few.

Its first layer halves the image and its last doubles it, so nothing is convolved at full resolution.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from placvol.segment.card import POSITIONS
from placvol.train.networks.blocks import (
    BATCH_NORM,
    CONVOLUTION,
    TRANSPOSED,
    Network,
    Residual,
    attend,
    doubled,
    per_channel,
    start_rare,
)


class _Classifier(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.score = nn.Conv3d(channels, 1, 1, bias=False)
        self.head = nn.Linear(channels, len(POSITIONS))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        score = self.score(features[-1])
        attention = torch.softmax(score.flatten(2), dim=2).reshape(score.shape)
        return self.head(attend(features[-1], attention)), attention


class PlacNet(Network):
    dropout = 0.05

    def __init__(self, dimensions: int, widths: Sequence[int], labels: int) -> None:
        super().__init__()
        convolution = CONVOLUTION[dimensions]

        def unit(inputs: int, outputs: int, halve: bool = False) -> nn.Module:
            shape = (2, 2, 0) if halve else (3, 1, 1)
            layers = convolution(inputs, outputs, *shape, bias=False), BATCH_NORM[dimensions](outputs)
            return nn.Sequential(*layers, nn.ReLU(inplace=True))

        self.size_multiple = 2 ** len(widths)
        self.dropout_channels = widths[2]
        self.down = nn.ModuleList([nn.Sequential(unit(1, 8, halve=True), unit(8, widths[0]))])
        self.narrow, self.merge = nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise(widths):
            body = Residual(unit(coarse, coarse), unit(coarse, coarse))
            self.down.append(nn.Sequential(unit(fine, coarse, halve=True), body))
            self.narrow.append(convolution(coarse, fine, 1, bias=False))
            self.merge.append(unit(fine, fine))
        self.output = TRANSPOSED[dimensions](widths[0], labels, 2, 2)
        self.classifier = _Classifier(widths[-1]) if dimensions == 3 else None
        start_rare(self.output)

    def encode(self, image: Tensor) -> list[Tensor]:
        features = [image]
        for down in self.down:
            features.append(down(features[-1]))
        return features[1:]

    def decode(self, features: Sequence[Tensor], keep: Tensor) -> Tensor:
        result = features[-1]
        for level in reversed(range(len(self.merge))):
            if level == 1:
                result = per_channel(keep, result)
            result = self.merge[level](features[level] + doubled(self.narrow[level](result)))
        return self.output(result)
