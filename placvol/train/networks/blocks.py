"""What the networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

CONVOLUTION = {2: nn.Conv2d, 3: nn.Conv3d}
TRANSPOSED = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
BATCH_NORM = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


class Network(nn.Module):
    """An encoder, with a decoder of masks, a classifier of position, or both.

    Dropout is an input of the decoder: `keep` holds a factor for each of `dropout_channels`. So it is
    seeded by the caller, and Monte Carlo samples share one pass of the encoder.
    """

    size_multiple = 1  # an input's sides are a multiple of this, plus `size_offset`
    size_offset = 0
    margin = 0  # voxels lost on each side between input and output
    dropout = 0.0
    dropout_channels = 0
    segments = True
    channels_last = True  # the memory layout that trains it quicker
    rewritten = True  # on export, for speed
    classifier: nn.Module | None

    def encode(self, image: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def decode(self, features: Sequence[Tensor], keep: Tensor) -> Tensor:
        """A logit for each label at each voxel."""
        raise NotImplementedError

    def classify(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits of the positions, and the attention map."""
        assert self.classifier is not None
        return self.classifier(features)


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def per_channel(keep: Tensor, features: Tensor) -> Tensor:
    return features * keep.reshape(*keep.shape, *[1] * (features.ndim - 2))


def attend(features: Tensor, weights: Tensor) -> Tensor:
    """The sum of the features over space, weighted by a one-channel map."""
    return (features * weights).flatten(2).sum(dim=2)


def doubled(features: Tensor) -> Tensor:
    return nn.functional.interpolate(features, scale_factor=2.0)


def start_rare(layer: nn.Module) -> None:
    """Begin by predicting little, since a label is a small part of an image."""
    assert isinstance(layer.bias, torch.Tensor)
    nn.init.constant_(layer.bias, -3)
