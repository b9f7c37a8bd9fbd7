"""Write scans, their true masks and a manifest."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from placvol.convert.fan import covering_grid, field_of_view
from placvol.convert.sonogram import SPACING_MM
from placvol.errors import PlacvolError
from placvol.image import Image
from placvol.read.itk import write_image
from placvol.read.scan import Fan
from placvol.simulate.kretz import write_kretz
from placvol.tables.write import write_csv
from placvol.workers import all_in_workers, silent

from .scanner import aim, form_image
from .tissue import fill
from .uterus import Uterus, grow

DEVELOPMENT_SEED = 41001
FINAL_SEED = 99004
MAX_SHIFT = 2


def simulate(output: str | Path, count: int, seed: int, shift: float = 0, jobs: int | None = None) -> Path:
    """Fill a new folder, and return the manifest's path.

    `shift` moves towards another clinic: at 1, the placenta is coarse and darker than a bright wall, the
    fluid is echogenic, the women are heavier, the beam is wider and the grey map is lifted. On the way, near
    0.3, the placenta is as grey as the wall, so a score need not fall steadily with `shift`.
    A seed gives the same placentas at every shift, so training and test scans need different seeds.
    """
    output = Path(output)
    if count < 1 or seed < 0 or not 0 <= shift <= MAX_SHIFT:
        raise PlacvolError(f"Give a count of 1 or more, a seed of 0 or more, and a shift from 0 to {MAX_SHIFT}.")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise PlacvolError(f"{output} is not an empty folder. Choose a new one.")
    rows = all_in_workers(partial(write_case, output, seed, shift), range(count), jobs, "Simulating", silent)
    write_csv(pd.DataFrame(rows), output / "manifest.csv")
    return output / "manifest.csv"


def write_case(output: Path, seed: int, shift: float, number: int) -> dict[str, object]:
    rng = np.random.default_rng([seed, number])
    uterus = grow(rng, shift)
    fan = aim(rng, uterus)
    voxels = form_image(rng, fan, *fill(rng, uterus, fan, shift), shift)
    mask = true_mask(uterus, fan)

    name = f"second-{seed}-{number:04d}"
    paths = {"image": f"scans/{name}.vol", "mask": f"masks/{name}.nii.gz"}
    write_kretz(voxels, fan, output / paths["image"])
    write_image(mask, output / paths["mask"])
    depth_mm = np.average(mask.grid.coordinates_mm()[2], weights=list(map(np.count_nonzero, mask.array)))
    return {
        "id": name,
        **paths,
        "subject": name,
        "position": "anterior" if depth_mm < uterus.sac_centre_mm[2] else "posterior",
        "site": uterus.site,
        "ga_days": uterus.ga_days,
        "volume_ml": round(mask.volume_ml(), 3),
    }


def true_mask(uterus: Uterus, fan: Fan) -> Image:
    """The placenta, lakes included, inside the field of view."""
    grid = covering_grid(fan, SPACING_MM)
    outline = (uterus.placenta_outline_mm() - grid.origin_mm) / SPACING_MM
    low, high = np.maximum(outline.min(axis=0) - 4, 0), np.minimum(outline.max(axis=0) + 5, grid.size)
    box = tuple(slice(int(start), int(stop)) for start, stop in zip(low[::-1], high[::-1], strict=True))
    x, y, z = (line.astype(np.float32) for line in grid.crop(box).coordinates_mm())
    past_plate, past_base, _ = uterus.heights_mm(x, y[:, None], z[:, None, None])
    mask = np.zeros(grid.shape, np.uint8)
    mask[box] = (past_plate > 0) & (past_base < 0) & field_of_view(fan, grid.crop(box))
    return Image(mask, grid)
