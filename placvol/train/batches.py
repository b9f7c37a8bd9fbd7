"""Random crops of the examples, mirrored, warped, shaded and given another texture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from placvol.segment.card import POSITIONS
from placvol.train.appearance import camouflage, retexture, shade, widen_beam
from placvol.train.examples import Example
from placvol.train.settings import Augmentation

UNKNOWN = -100  # the class that torch's cross-entropy ignores


@dataclass(frozen=True)
class Batch:
    images: Tensor
    masks: Tensor
    has_mask: Tensor
    positions: Tensor


def make_batch(
    rng: np.random.Generator,
    examples: Sequence[Example],
    labels: Sequence[int],
    size: tuple[int, ...],
    augmentation: Augmentation | None,
) -> Batch:
    crops, positions = zip(*(_crop(rng, example, labels, size) for example in examples), strict=True)
    stacked = torch.stack([_augment(rng, crop, augmentation) if augmentation else crop for crop in crops])
    has_mask = torch.tensor([example.case.mask is not None for example in examples])
    return Batch(stacked[:, :1], stacked[:, 1:], has_mask, torch.tensor(positions))


def _paste(target: Tensor, array: np.ndarray, start: np.ndarray, scale: float) -> None:
    """Fill the target with the array's values from index `start` on, as far as the array reaches."""
    low, high = np.maximum(start, 0), np.minimum(start + target.shape, array.shape)
    if (low < high).all():
        target[*map(slice, low - start, high - start)] = torch.tensor(array[*map(slice, low, high)]) * scale


def _crop(
    rng: np.random.Generator, example: Example, labels: Sequence[int], size: tuple[int, ...]
) -> tuple[Tensor, int]:
    """[image, each label's mask], mostly from near the mask, and the position if the crop shows it."""
    image, masks = example.image(), example.masks()
    shape = np.array(image.shape)
    start = np.zeros(len(size), int)
    if image.shape != size:
        centre = rng.uniform(0.15, 0.85, 3) * shape
        if example.labels and rng.random() < 0.8:
            centre = example.mask_start + rng.normal(0.5, 0.25, 3) * masks.shape[1:]
        start = np.clip(centre - np.array(size) / 2, -4, np.maximum(shape - size, 0) + 4).astype(int)
    crop = torch.zeros(1 + len(labels), *size)
    _paste(crop[0], image, start, example.grey_step)
    for label, mask in zip(example.labels, masks, strict=True):
        _paste(crop[1 + labels.index(label)], mask, start - example.mask_start, 1 / 255)

    position = example.case.position
    return crop, POSITIONS.index(position) if position and crop[1:].sum() >= 0.7 * example.mask_voxels else UNKNOWN


def _augment(rng: np.random.Generator, crop: Tensor, settings: Augmentation) -> Tensor:
    dimensions = crop.ndim - 1
    axes = [-1 - "xyz".index(name) for name in settings.flip if "xyz".index(name) < dimensions]
    crop = crop.flip([axis for axis in axes if rng.random() < 0.5])
    if settings.swap_xy and crop.shape[-1] == crop.shape[-2] and rng.random() < 0.5:
        crop = crop.transpose(-1, -2)
    if rng.random() < settings.warp_share:
        crop = _warp(rng, crop, settings)
    image = crop[0]
    if settings.camouflage_share and rng.random() < settings.camouflage_share and dimensions == 3:
        image = camouflage(rng, image, crop[1])
    if settings.wide_beam_share and rng.random() < settings.wide_beam_share:
        image = widen_beam(rng, image)
    image = shade(rng, image, settings.shade)
    if rng.random() < settings.retexture_share:
        image = retexture(rng, image)
    return torch.cat([(image * (crop[0] != 0))[None], crop[1:]])


def _warp(rng: np.random.Generator, crop: Tensor, settings: Augmentation) -> Tensor:
    count = crop.ndim - 1
    degrees = rng.uniform(-1, 1, 3) * settings.rotation_degrees * [count == 3, count == 3, 1]
    matrix = Rotation.from_rotvec(degrees, degrees=True).as_matrix()[:count, :count]
    matrix = matrix * (1 + rng.uniform(-1, 1, count) * settings.scale)
    sides = np.array(crop.shape[:0:-1])  # torch measures each axis from -1 to 1, whatever its length
    affine = np.c_[matrix * sides / sides[:, None], rng.uniform(-2, 2, count) * settings.shift]
    grid = functional.affine_grid(torch.tensor(affine[None]).float(), [1, *crop.shape], align_corners=False)
    return functional.grid_sample(crop[None], grid, padding_mode="border", align_corners=False)[0]
