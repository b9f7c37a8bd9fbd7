"""Hiatuses and muscles whose sizes are known in closed form. Lengths are in mm, and y points down."""

from dataclasses import dataclass

import numpy as np

from placvol.image import Grid, Image


@dataclass(frozen=True)
class Canvas:
    spacing: tuple = (0.3, 0.3)
    degrees: float = 0
    shift: tuple = (0, 0)
    side: float = 110

    def points(self):
        x, y = ((np.arange(round(self.side / step)) + 0.5) * step - self.side / 2 for step in self.spacing)
        turned = (x - self.shift[0] + 1j * (y[:, None] - self.shift[1])) * np.exp(1j * np.radians(self.degrees))
        return turned.real, turned.imag

    def image(self, labels):
        return Image(labels.astype(np.uint8), Grid(labels.shape[::-1], self.spacing, (0, 0), (1, 0, 0, 1)))


def ellipse(x, y, length, width):
    """Like each hiatus, gives the mask and its area."""
    return np.hypot(x / width, y / length) <= 0.5, np.pi * length * width / 4


def egg(x, y, length, width):
    """Two half ellipses of different heights."""
    return np.hypot(2 * x / width, y / length / np.where(y < 0, 0.62, 0.38)) <= 1, np.pi * length * width / 4


def teardrop(x, y, length, width):
    """The loop of Tschirnhausen's cubic, with its corner at the top."""
    t, scale = np.clip(y / length + 0.5, 0, 1), width * 27**0.5 / 4
    return abs(x) < scale * t * np.sqrt(1 - t), scale * length * 8 / 15


def cusp(x, y, length, width):
    """The piriform curve: a teardrop whose tip is thinner than a pixel."""
    t, scale = np.clip(y / length + 0.5, 0, 1), 8 * width / 27**0.5
    return abs(x) < scale * np.sqrt(t**3 * (1 - t)), scale * length * np.pi / 8


def diamond(x, y, length, width):
    """A superellipse of exponent 1.5, whose area is 2.7379 times the product of its half axes."""
    return abs(2 * x / width) ** 1.5 + abs(2 * y / length) ** 1.5 <= 1, 2.7379 * length * width / 4


def band(x, y, radius, half_turn, arm, thickness, round_ends):
    """An arc about the origin, below it, with a straight arm from each end. Gives the mask and its length."""
    x, turn = abs(x), np.radians(half_turn)
    along = x * np.cos(turn) - y * np.sin(turn)  # from where the arm leaves the arc
    on_arc = np.arctan2(x, y) <= turn
    across = np.where(on_arc, np.hypot(x, y), x * np.sin(turn) + y * np.cos(turn)) - radius
    past = np.where(on_arc, 0, np.maximum(along - arm, 0))
    inside = (np.hypot(across, past) <= thickness / 2) & (round_ends | (past == 0))
    return inside, 2 * (radius * turn + arm) + thickness * round_ends


HIATUSES = {shape.__name__: shape for shape in (ellipse, egg, teardrop, cusp, diamond)}
# The radius, half the turn in degrees, the length of an arm, and how far down the arc's centre lies.
BANDS = {
    "U": (22, 90, 26, 5),
    "V": (9, 62, 46, 22),
    "sharp V": (0, 50, 55, 22),
    "semicircle": (28, 90, 0, 0),
    "horseshoe": (24, 110, 12, 0),
}


def random_canvas(rng):
    spacing = rng.uniform(0.15, 0.4) * np.array([1, rng.choice([1, 0.65, 1.3])])
    return Canvas(tuple(spacing), rng.choice([0, rng.uniform(-20, 20), 20]), tuple(rng.uniform(-2, 2, 2)))


def random_hiatus(rng, name):
    """Labels, and the true length, width and area in cm."""
    canvas, length = random_canvas(rng), rng.uniform(40, 65)
    width = length * rng.uniform(0.65, 0.85)
    inside, area = HIATUSES[name](*canvas.points(), length, width)
    return canvas.image(inside), (length / 10, width / 10, area / 100)


def random_muscle(rng, name, round_ends):
    """Labels, and the true length in cm."""
    canvas, (radius, half_turn, arm, down), scale = random_canvas(rng), BANDS[name], rng.uniform(0.85, 1.1)
    x, y = canvas.points()
    inside, length = band(x, y - down, radius * scale, half_turn, arm * scale, rng.uniform(3, 11), round_ends)
    return canvas.image(2 * inside), length / 10


def floor(canvas, length=50, width=38):
    """An elliptical hiatus in a U of muscle 7 mm thick. Gives the labels, and the muscle's length."""
    x, y = canvas.points()
    muscle, muscle_length = band(x, y - (length - width) / 2, width / 2 + 4.5, 90, length / 2, 7, False)
    return np.where(muscle, 2, ellipse(x, y, length, width)[0]).astype(np.uint8), muscle_length
