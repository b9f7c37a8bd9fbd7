"""Random changes to how a normalised crop looks. None moves the anatomy, so the masks stay true."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def shade(rng: np.random.Generator, image: Tensor, strength: float) -> Tensor:
    contrast, brightness, bend = (rng.normal(0, [0.12, 0.15, 0.05]) * strength).tolist()
    return image * (1 + contrast) + brightness + bend * image.square().clamp(max=9)


def retexture(rng: np.random.Generator, image: Tensor) -> Tensor:
    """As another scanner might show it: smoother or sharper, with blotches of every size and another grey map."""
    image = image.lerp(_blurred(image), rng.uniform(-0.7, 1))
    blotches = torch.zeros([1] * image.ndim)
    for voxels, strength in (24, 0.3), (8, 0.15), (2.5, 0.2), (1, 0.25):
        sides = [max(round(side / voxels), 1) for side in image.shape]
        blotches = _resized(blotches, sides) + torch.randn(sides) * strength * rng.random() ** 1.5
    image = image + blotches
    ripple = rng.uniform(1, 2.5)  # the slope of the map stays positive, so brighter stays brighter
    return image + torch.sin(ripple * image + rng.uniform(0, 2 * np.pi)) * rng.uniform(0, 0.55) / ripple


def camouflage(rng: np.random.Generator, image: Tensor, placenta: Tensor) -> Tensor:
    """Make a 3D placenta harder to tell: dim it, hide the veins behind it, and brighten what else borders fluid."""
    seen, smooth = image != 0, _blurred(image)
    if not seen[::4, ::4, ::4].any():
        return image
    darkest = smooth[::4, ::4, ::4][seen[::4, ::4, ::4]].quantile(0.01)
    fluid = ((0.62 * darkest - smooth) * 4 + 0.5).clamp(0, 1) * (1 - placenta)
    wall = (1 - fluid) * (1 - placenta) * seen
    near_placenta, near_fluid = _spread(placenta, 2), _spread(fluid, int(rng.integers(1, 4)))

    behind = wall * (4 * near_placenta).clamp(max=1) * (1 - 3 * near_fluid).clamp(min=0)
    placenta_grey, wall_grey = ((image * part).sum() / (part.sum() + 1) for part in (placenta, behind))
    changed = image - _blurred(placenta).lerp(placenta, rng.random()) * (placenta_grey - wall_grey) * rng.uniform(
        0, 0.8
    )
    changed += behind * (_spread(smooth, 2) - smooth).clamp(min=0) * rng.uniform(0, 2)
    if rng.random() < 0.7:  # decidua, and the echo of the sac's wall
        patches = _resized(torch.rand(4, 4, 4), image.shape)
        changed += (
            wall * (3 * near_fluid).clamp(max=1) * (1 - 2 * near_placenta).clamp(min=0) * patches * rng.uniform(0, 3.4)
        )
    if rng.random() < 0.6:  # fluid attenuates little, so all below it is brighter
        changed += (1 - fluid) * (near_fluid.cumsum(0) / 30).tanh() * rng.uniform(0, 1.1)
    if rng.random() < 0.4:  # shadows, which leave fluid as dark as it was
        beams = _resized((torch.randn(1, 12, 12) - 0.8).clamp(min=0), (1, *image.shape[1:]))
        changed = changed.lerp(darkest, (beams * rng.uniform(0, 0.45)).clamp(max=0.6))
    # A wide beam spreads bright tissue into its dark neighbours.
    return changed.lerp(_blurred(changed.clamp(max=4).mul(2).exp()).log() / 2, rng.random() ** 2)


def widen_beam(rng: np.random.Generator, image: Tensor) -> Tensor:
    """Blur across the beams, before log compression, so that an edge seems to move into the dark side."""
    slope = rng.uniform(1.2, 3)
    across = [axis for axis in range(1, image.ndim) for _ in range(rng.integers(3))]
    return _blurred(image.clamp(-4, 4).mul(slope).exp(), across).log() / slope


def _blurred(image: Tensor, axes: list[int] | None = None) -> Tensor:
    for axis in range(image.ndim) if axes is None else axes:
        image = (image.roll(1, axis) + 2 * image + image.roll(-1, axis)) / 4
    return image


def _spread(image: Tensor, passes: int) -> Tensor:
    """A wide blur, made on half the voxels along each axis."""
    small = functional.avg_pool3d(image[None], 2)[0]
    for _ in range(passes):
        small = _blurred(small)
    return _resized(small, image.shape)


def _resized(image: Tensor, sides: list[int] | tuple[int, ...]) -> Tensor:
    return functional.interpolate(image[None, None], sides, mode="trilinear" if image.ndim == 3 else "bilinear")[0, 0]
