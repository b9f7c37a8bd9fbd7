"""The baseline of every speed figure: OxNNet's inference as published, with nothing else counted."""

import itertools
import time

import numpy as np
import torch

from placvol.read.scan import Fan
from placvol.segment.card import model_folder
from placvol.train.export import stored_weights
from placvol.train.networks.catalogue import build

TILE, STRIDE, MARGIN = 86, 42, 22

# The one published geometry of a real scan, from the tests of github.com/plooney/kretz.
PUBLISHED_FAN = Fan(
    41.6 + 0.20533333 * np.arange(580), (np.arange(180) - 89.5) * 0.00689, (np.arange(142) - 70.5) * 0.01046326, 19.17
)


@torch.inference_mode()
def published_inference(image: np.ndarray, fov: np.ndarray) -> tuple[np.ndarray, int, float]:
    """PyTorch float32 on each tile whose output touches the field of view: probability, tiles and seconds."""
    network = build("oxnnet").eval()
    network.load_state_dict(stored_weights(model_folder("looney-2018")))
    keep = torch.ones(1, network.dropout_channels)
    network.encode(torch.zeros(1, 1, TILE, TILE, TILE))  # warm up

    started, count = time.perf_counter(), 0
    padded = torch.from_numpy(np.pad(image, (MARGIN, TILE)))
    probability = np.zeros(padded.shape, np.float32)
    for corner in itertools.product(*(range(0, side, STRIDE) for side in image.shape)):
        output = tuple(slice(start, start + STRIDE) for start in corner)
        if fov[output].any():
            tile = padded[tuple(slice(start, start + TILE) for start in corner)]
            probability[output] = network.decode(network.encode(tile[None, None]), keep).sigmoid()[0, 0]
            count += 1
    return probability[tuple(map(slice, image.shape))] * fov, count, time.perf_counter() - started
