"""A fetus and its cord, as spheres swept along line segments."""

import numpy as np

from .uterus import DIRECTIONS, Uterus, unit

# In crown-rump lengths, as (towards the head, towards the belly, sideways).
_HEAD, _CHEST, _RUMP = np.array([[0.32, 0.05, 0], [0.02, -0.03, 0], [-0.36, 0.01, 0]])
_LIMBS = np.array(
    [
        [[0.07, 0, 0.13], [-0.05, 0.14, 0.18], [0.13, 0.26, 0.1]],
        [[-0.37, 0.04, 0.08], [-0.25, 0.25, 0.13], [-0.46, 0.3, 0.05]],
    ]
)


def _distance(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """From points, given as columns, to a segment."""
    offsets, along = points - start.astype(np.float32)[:, None], (end - start).astype(np.float32)
    offsets -= along[:, None] * np.clip(along @ offsets / (along @ along + 1e-9), 0, 1)
    return np.sqrt(np.square(offsets).sum(axis=0))


def _pose(rng: np.random.Generator, uterus: Uterus, length_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Of many random poses, the one that best fits the sac and lies low in it."""
    count = 400
    centres = uterus.sac_centre_mm + rng.normal(0, 9, (count, 3))
    spines = unit(rng.normal(0, [1, 1, 0.4], (count, 3)))
    sides = unit(np.cross(spines, rng.normal([0, 0, -1], 0.8, (count, 3))))
    frames = np.stack([spines, np.cross(sides, spines), sides], axis=1)
    parts = centres[:, None] + length_mm * np.array([_HEAD, _CHEST, _RUMP]) @ frames
    lining = uterus.surface_mm(uterus.plate_mm)[::3, ::4].reshape(-1, 3)
    squares = np.square(parts).sum(axis=-1)[..., None] - 2 * parts @ lining.T + np.square(lining).sum(axis=-1)
    room_mm = np.sqrt(squares.min(axis=-1)) * -np.sign(uterus.heights_mm(*parts.T)[0].T)
    squeeze_mm = np.maximum(length_mm * np.array([0.18, 0.14, 0.13]) - room_mm, 0).sum(axis=1)
    best = np.argmin(squeeze_mm - 0.15 * centres[:, 2])
    return centres[best], frames[best]


def fetus_db(rng: np.random.Generator, uterus: Uterus, points_mm: np.ndarray) -> np.ndarray:
    """Backscatter at points of the sac, given as columns, and minus infinity in the fluid."""
    length_mm = 43 + 1.8 * (uterus.ga_days - 77) + rng.normal(0, 2)
    centre, frame = _pose(rng, uterus, length_mm)
    points = (frame @ (points_mm - centre[:, None]) / length_mm).astype(np.float32)
    level = np.full(points.shape[1], -np.inf, np.float32)

    insertion = uterus.surface_mm(uterus.plate_mm).reshape(-1, 3)[np.argmax(DIRECTIONS @ uterus.to_placenta)]
    cord = np.linspace([-0.2, 0.1, 0], frame @ (insertion - centre) / length_mm, 4)
    cord[1:-1] += rng.normal(0, 0.1, (2, 3))
    for start, end in zip(cord, cord[1:], strict=False):
        level[_distance(points, start, end) < 0.03] = -3
    for limb in [*_LIMBS, *_LIMBS * [1, 1, -1]]:
        root, joint, tip = limb + rng.normal(0, [[0.0], [0.035], [0.05]], (3, 3))
        from_bone = np.minimum(_distance(points, root, joint), _distance(points, joint, tip))
        level[from_bone < 0.045] = -1
        level[from_bone < 0.016] = 13
    trunk = _distance(points, _CHEST, _RUMP)
    level[trunk < 0.14] = 2
    level[trunk < 0.12] = -2
    level[_distance(points, _CHEST - [0, 0.09, 0], _RUMP - [0, 0.09, 0]) < 0.02] = 12
    stomach = np.array([-0.12, 0.02, 0.04])
    level[_distance(points, stomach, stomach) < 0.035] = -22

    head = _distance(points, _HEAD - [0, 0.025, 0], _HEAD + [0, 0.025, 0])
    level[head < 0.17] = 0
    level[head < 0.158] = 10
    level[head < 0.138] = -15
    points[2] = np.abs(points[2])
    level[_distance(points, _HEAD + [0.03, -0.05, 0.06], _HEAD + [0.03, 0.04, 0.05]) < 0.05] = 3  # choroid plexus
    level[_distance(points, _HEAD + [-0.08, -0.03, 0], _HEAD + [-0.09, 0.1, 0]) < 0.065] = 1
    return level
