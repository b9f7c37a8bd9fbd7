"""How wrong a network is on a batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from placvol.segment.dropout import draw_keep
from placvol.train.batches import Batch
from placvol.train.networks.blocks import Network


def batch_loss(
    network: Network, batch: Batch, kind: str, masks: bool, position_weight: float, rng: np.random.Generator
) -> Tensor:
    device = next(network.parameters()).device
    images = batch.images.to(device)
    features = network.encode(images)
    loss = torch.zeros((), device=device)
    if masks and network.segments:
        keep = draw_keep(rng, len(images), network.dropout_channels, network.dropout * network.training)
        logits = network.decode(features, torch.from_numpy(keep).to(device))
        centre = (slice(None),) * 2 + tuple(slice(network.margin, side - network.margin) for side in images.shape[2:])
        if network.margin:  # Looney et al. count only the field of view
            logits = torch.where(images[centre] != 0, logits, -20)
        each = _mask_loss(logits, batch.masks[centre].to(device), kind)
        loss = loss + (each * batch.has_mask.to(device)).mean()
    if position_weight and network.classifier is not None:
        each = functional.cross_entropy(network.classify(features)[0], batch.positions.to(device), reduction="none")
        loss = loss + position_weight * each.mean()
    return loss


def _mask_loss(logits: Tensor, target: Tensor, kind: str) -> Tensor:
    """The loss of each image."""
    logits, target = logits.flatten(2), target.flatten(2)
    loss = functional.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(2)
    predicted = logits.sigmoid()
    if kind == "dice":
        loss = loss + 1 - (2 * (predicted * target).sum(2) + 1) / (predicted.sum(2) + target.sum(2) + 1)
    elif kind == "squared_dice":  # least where the share of each voxel is predicted, so edges stay unbiased
        size = (predicted.square() + target.square()).mean(2) + 0.01
        loss = 2 * loss + (predicted - target).square().mean(2) / size
    return loss.mean(1)
