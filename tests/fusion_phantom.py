"""Views of an ellipsoid in a textured body, computed from closed forms and not by placvol's resampling."""

from dataclasses import dataclass

import numpy as np

from placvol.image import Grid, Image
from placvol.read.itk import write_image
from placvol.read.scan import Fan
from placvol.simulate.kretz import write_kretz

PROBE_MM = 40


@dataclass
class Phantom:
    """`poses` has the x and z of each probe's face, and its tilt in degrees."""

    poses: list
    depth_mm: float
    radii_mm: tuple
    fan: Fan
    shadow_mm: float = 0  # the half width of a shadow in the middle view

    @property
    def volume_ml(self):
        return 4 / 3 * np.pi * np.prod(self.radii_mm) / 1000

    def body_mm(self, view, x, y, z):
        left, down, degrees = self.poses[view]
        sine, cosine, z = np.sin(np.radians(degrees)), np.cos(np.radians(degrees)), z - PROBE_MM
        return left + cosine * x + sine * z, y, down - sine * x + cosine * z

    def inside(self, x, y, z):
        a, b, c = self.radii_mm
        return (x / a) ** 2 + (y / b) ** 2 + ((z - self.depth_mm) / c) ** 2 < 1

    def grey(self, x, y, z):
        waves = np.sin(x / 3.1 + y / 7) + np.sin(z / 2.7 - x / 9) + np.sin(y / 3.3 + z / 8) + np.sin(x * z / 190)
        return 80 + 10 * waves + 80 * self.inside(x, y, z)

    def samples(self, view):
        fan = self.fan
        x, y, z = fan.position_mm(fan.radius_mm, fan.theta_rad[:, None], fan.phi_rad[:, None, None])
        grey = self.grey(*self.body_mm(view, *(axis.astype(np.float32) for axis in (x, y, z))))
        shaded = (view == 1) & (np.abs(x) < self.shadow_mm)
        speckle = np.random.default_rng(view).normal(1, 0.08, fan.shape)
        return np.clip(grey * np.where(shaded, 0.2, 1) * speckle, 1, 255).astype(np.uint8)

    def mask(self, view, step_mm=0.9):
        """What that probe sees of the ellipsoid."""
        fan, (low, high) = self.fan, self.fan.bounds_mm()
        grid = Grid(tuple(int(side) for side in (high - low) / step_mm + 2), (step_mm,) * 3, tuple(low.tolist()))
        x, y, z = grid.coordinates_mm()
        y, z = y[:, None], z[:, None, None]
        in_frame = np.hypot(y, z - fan.axis_mm) + fan.axis_mm
        seen = (np.abs(np.arctan2(x, in_frame)) <= fan.theta_rad[-1]) & (np.hypot(x, in_frame) <= fan.radius_mm[-1])
        seen &= np.abs(np.arctan2(y, z - fan.axis_mm)) <= fan.phi_rad[-1]
        return Image((seen & self.inside(*self.body_mm(view, x, y, z))).astype(np.uint8), grid)

    def write(self, folder):
        views, masks = ([folder / f"{view}{end}" for view in range(len(self.poses))] for end in (".vol", ".nii.gz"))
        for view, (image, mask) in enumerate(zip(views, masks, strict=True)):
            write_kretz(self.samples(view), self.fan, image)
            write_image(self.mask(view), mask)
        return views, masks


def fan_of(shape, depth_mm, theta_degrees, phi_degrees):
    frames, beams, samples = shape
    theta, phi = (
        np.radians(np.linspace(-1, 1, n) * half) for n, half in ((beams, theta_degrees), (frames, phi_degrees))
    )
    return Fan(np.linspace(PROBE_MM, PROBE_MM + depth_mm, samples), theta, phi, 15.0)
