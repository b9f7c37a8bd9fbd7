"""Simulated images of the plane of minimal hiatal dimensions, with the pubic bones at the top."""

from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
from PIL.PngImagePlugin import PngInfo
from scipy import ndimage

from placvol.errors import PlacvolError
from placvol.pelvic.measure import HIATUS, MUSCLE
from placvol.read.scan import SIMULATOR
from placvol.simulate.fields import ramp
from placvol.tables.write import write_csv

SIDE = 288
_STRETCH = {"rest": (1, 1), "contraction": (0.85, 0.93), "valsalva": (1.14, 1.1)}  # of the length and the width


def simulate_pelvic_floor(output: str | Path, women: int = 40, seed: int = 0) -> Path:
    """Write three images of each woman with their masks, and return the manifest that lists them."""
    output = Path(output)
    if output.exists() and any(output.iterdir()):
        raise PlacvolError(f"{output} is not empty, and the simulator overwrites nothing. Choose a new folder.")
    for name in "images", "masks":
        (output / name).mkdir(parents=True)
    mark, rows = PngInfo(), []
    mark.add_text("Software", SIMULATOR)
    for woman in range(1, women + 1):
        rng = np.random.default_rng([seed, woman])
        size_mm = np.array([48, 40]) * np.exp(rng.normal(0, 0.07) + rng.normal(0, [0.07, 0.05]))
        thickness_mm, pixel_mm = rng.uniform(5, 8), round(rng.uniform(0.36, 0.42), 3)
        for manoeuvre, stretch in _STRETCH.items():
            name = f"w{woman:03}_{manoeuvre}"
            length_mm, width_mm = size_mm * np.power(stretch, rng.uniform(0.5, 1.5))
            grey, labels = _draw(rng, length_mm, width_mm, thickness_mm, pixel_mm)
            PIL.Image.fromarray(grey).save(output / f"images/{name}.png", pnginfo=mark, compress_level=1)
            PIL.Image.fromarray(labels).save(output / f"masks/{name}.png")
            files = {"id": name, "image": f"images/{name}.png", "mask": f"masks/{name}.png"}
            rows.append(files | {"subject": f"w{woman:03}", "manoeuvre": manoeuvre, "spacing_mm": pixel_mm})
    write_csv(pd.DataFrame(rows), output / "manifest.csv")
    return output / "manifest.csv"


def _draw(
    rng: np.random.Generator, length: float, width: float, thickness: float, pixel_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    def noise(size_mm: float) -> np.ndarray:
        knots = rng.standard_normal((int(SIDE * pixel_mm / size_mm) + 2,) * 2, np.float32)
        return np.array(PIL.Image.fromarray(knots).resize((SIDE, SIDE), PIL.Image.Resampling.BICUBIC))

    line = (np.arange(SIDE) - SIDE / 2) * pixel_mm
    place = line + 1j * line[:, None]
    turned = (place - complex(*rng.uniform(-5, 5, 2))) * np.exp(1j * rng.normal(0, 0.1))
    x, y = turned.real + 0.7 * noise(25), turned.imag + 0.7 * noise(25)
    across, down = 2 * x / width, 2 * y / length  # -1 to 1 over the hiatus
    power = rng.uniform(1.7, 2.2)
    hiatus = abs(across / (1 - rng.uniform(0, 0.2) * down.clip(-1, 1))) ** power + abs(down) ** power < 1
    outside_mm = ndimage.distance_transform_edt(~hiatus) * pixel_mm
    muscle = ~hiatus & (outside_mm < thickness * (1 + 0.1 * noise(20))) & (down > rng.uniform(-0.7, -0.5))

    tissue = rng.uniform(55, 85) + 16 * noise(12) + 10 * noise(4)
    echo = np.where(hiatus, 0.8 * tissue, tissue)
    echo = np.where(muscle, rng.uniform(105, 165) + 14 * noise(9) + 10 * np.sin(2.5 * outside_mm), echo)
    # The urethra, the vagina and the anal canal: each a bright wall round a dark middle.
    for centre, half_width, half_height in (-0.55, 0.25, 0.2), (-0.05, 0.62, 0.17), (0.55, 0.42, 0.33):
        radius = np.hypot(across / half_width, (down - centre) / half_height) + 0.1 * noise(6)
        echo += hiatus * (rng.uniform(30, 70) * ramp(1 - radius, 0.3) - rng.uniform(60, 90) * ramp(0.6 - radius, 0.3))
    # The pubic rami slope away from the symphysis, with a bright edge and no echo within.
    into_bone = -y - length / 2 - 2 + 0.55 * np.minimum(abs(x), 35) - 6 * ramp(1 - outside_mm / 10, 2) * abs(across)
    bone = ~hiatus & ~muscle & (abs(x) > 2) & (abs(x) < 36)
    echo += bone * (90 * np.exp(-((into_bone / 2) ** 2)) - 45 * ramp(4 - abs(into_bone - 7), 3))

    shading = np.exp(0.15 * noise(35) - rng.uniform(0, 0.006) * place.imag)
    real, imaginary = ndimage.gaussian_filter(rng.standard_normal((2, SIDE, SIDE)), (0, 0.7, 1.3))
    speckle = np.sqrt(np.hypot(real, imaginary))
    grey = ndimage.gaussian_filter(echo, (2, 3)) * shading * speckle / speckle.mean()
    in_fan = (abs(np.angle((place + 95j) / 1j)) < rng.uniform(0.6, 0.75)) & (abs(place + 95j) < 149)
    labels = (HIATUS * hiatus + MUSCLE * muscle) * in_fan
    return (grey.clip(1, 255) * in_fan).astype(np.uint8), labels.astype(np.uint8)
