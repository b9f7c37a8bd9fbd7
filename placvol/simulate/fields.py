"""Smooth random fields and soft shapes, from which anatomy is drawn."""

import numpy as np
from scipy.spatial.transform import Rotation

Points = list[np.ndarray]  # x, y and z in mm, as arrays that broadcast to [z, y, x]


def noise(rng: np.random.Generator, lines: Points, size_mm: float | tuple[float, ...]) -> np.ndarray:
    """Unit-variance noise with blobs about `size_mm` across, on the grid of the x, y and z `lines`."""
    weights = []
    for line, size in zip(lines, np.broadcast_to(size_mm, 3), strict=True):
        knots = np.arange(line.min() - size * rng.uniform(1, 2), line.max() + 2 * size, size)
        bells = np.exp(-np.minimum(((line.reshape(-1, 1) - knots) / size) ** 2, 20))
        weights.append((bells / np.linalg.norm(bells, axis=1, keepdims=True)).astype(np.float32))
    x, y, z = weights
    field = y @ (rng.standard_normal((z.shape[1], y.shape[1], x.shape[1]), np.float32) @ x.T)
    return (z @ field.reshape(len(field), -1)).reshape(len(z), len(y), len(x))


def ramp(value: np.ndarray, width: float = 1.0) -> np.ndarray:
    """0 below zero and 1 above, with a slope of the given width between."""
    return np.clip(value / width + 0.5, 0, 1)


def band(value: np.ndarray, width: float) -> np.ndarray:
    """1 at zero, falling to 0 at `width` on either side."""
    return np.maximum(1 - np.abs(value) / width, 0)


def direction(rng: np.random.Generator) -> np.ndarray:
    vector = rng.standard_normal(3)
    return vector / np.linalg.norm(vector)


def rotation(rng: np.random.Generator, spread_rad: float = 3.0) -> np.ndarray:
    return Rotation.from_rotvec(rng.normal(0, spread_rad, 3)).as_matrix()


def dot(points: Points, vector: np.ndarray) -> np.ndarray:
    x, y, z = points
    return x * float(vector[0]) + y * float(vector[1]) + z * float(vector[2])


def length(points: Points) -> np.ndarray:
    return np.sqrt(sum(axis * axis for axis in points) + 1e-6)


def shifted(points: Points, centre: np.ndarray) -> Points:
    return [axis - float(offset) for axis, offset in zip(points, centre, strict=True)]


def outside_ellipsoid(points: Points, radii: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The distance in mm past an ellipsoid about the origin, along the ray from its centre."""
    scaled = length([dot(points, axis / radius) for axis, radius in zip(axes, radii, strict=True)])
    return length(points) * (1 - 1 / scaled) if radii.max() > radii.min() else (scaled - 1) * float(radii[0])
