"""A folder of simulated scans, with their true masks and a clinical table."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from placvol.errors import PlacvolError
from placvol.read.itk import write_image
from placvol.read.scan import Fan
from placvol.simulate.kretz import write_kretz
from placvol.simulate.population import draw_pregnancy
from placvol.simulate.scan import FULL_SIZE, simulate_scan
from placvol.workers import Progress, all_in_workers, silent


def simulate(
    output: str | Path,
    count: int = 40,
    *,
    seed: int = 0,
    probe: Fan | tuple[int, int, int] = FULL_SIZE,
    without_placenta: float = 0.03,
    wide: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> None:
    """Write scans/, masks/, clinical.csv and manifest.csv. A scan depends only on the seed and its number."""
    import pandas as pd  # here, so that workers start without it

    from placvol.tables.write import write_csv

    output = Path(output)
    for name in "scans", "masks", "clinical.csv", "manifest.csv":
        if (output / name).exists():
            raise PlacvolError(f"{output / name} exists, and simulate overwrites nothing. Choose a new folder.")
    one = partial(_write_one, output, seed, probe, without_placenta, wide)
    table = pd.DataFrame(all_in_workers(one, range(1, count + 1), jobs, "Simulating", progress))
    clinical = ["id", "ga_days", "birthweight_centile", "sga"]
    write_csv(table[clinical], output / "clinical.csv")
    write_csv(table.drop(columns=clinical[2:]), output / "manifest.csv")


def _write_one(
    output: Path,
    seed: int,
    probe: Fan | tuple[int, int, int],
    without_placenta: float,
    wide: bool,
    number: int,
) -> dict[str, Any]:
    rng = np.random.default_rng([seed, number])
    pregnancy = draw_pregnancy(rng, wide)
    placenta_ml = 0 if rng.random() < without_placenta else pregnancy.placenta_ml
    examination = simulate_scan(rng, pregnancy.ga_days, placenta_ml, probe)
    name = f"sim{number:04d}"
    image, mask = f"scans/{name}.vol", f"masks/{name}.nii.gz"
    assert isinstance(examination.scan.geometry, Fan)
    write_kretz(examination.scan.voxels, examination.scan.geometry, output / image)
    write_image(examination.mask, output / mask)
    centile = round(pregnancy.birthweight_centile, 2)
    return {
        "id": name,
        "image": image,
        "mask": mask,
        "subject": name,
        "position": examination.position,
        "ga_days": pregnancy.ga_days,
        "volume_ml": round(examination.mask.volume_ml(), 3),
        "simulated": 1,
        "birthweight_centile": centile,
        "sga": int(centile < 10),
    }
