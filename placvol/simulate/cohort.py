"""A folder of simulated scans, with their true masks and a clinical table."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from placvol.errors import PlacvolError
from placvol.files import replacing
from placvol.fuse.holder import Mount, load_holder
from placvol.fuse.transform import to_itk
from placvol.read.itk import write_image
from placvol.read.scan import Fan
from placvol.simulate.disguise import PLAIN, Disguise
from placvol.simulate.kretz import write_kretz
from placvol.simulate.population import Pregnancy, draw_late_pregnancy, draw_pregnancy
from placvol.simulate.scan import FULL_SIZE, Examination, simulate_scan
from placvol.simulate.views import simulate_views
from placvol.workers import Progress, all_in_workers, silent

HOLDERS = {2: "two-probe", 3: "three-probe"}
_FUSION = ["transform", "whole_placenta_ml"]
Row = dict[str, Any]


def simulate(
    output: str | Path,
    count: int = 40,
    *,
    seed: int = 0,
    probe: Fan | tuple[int, int, int] = FULL_SIZE,
    without_placenta: float = 0.03,
    wide: bool = False,
    hard: bool = False,
    late: bool = False,
    probes: int = 1,
    jobs: int | None = None,
    progress: Progress = silent,
) -> None:
    """Write scans/, masks/, clinical.csv and manifest.csv. A scan depends only on the seed and its number.

    `late` gives 19 to 33 weeks. So do 2 or 3 `probes`, which add views.csv, transforms/ and references/ for fusion.
    """
    import pandas as pd  # here, so that workers start without it

    from placvol.tables.write import write_csv

    output, late = Path(output), late or probes > 1
    if probes not in (1, *HOLDERS) or late and (wide or hard or isinstance(probe, Fan)):
        raise PlacvolError("Ask for 1, 2 or 3 probes. Wide or hard scans and a fixed fan are first-trimester only.")
    for name in (
        "scans",
        "masks",
        "clinical.csv",
        "manifest.csv",
        *("views.csv", "transforms", "references") * (probes > 1),
    ):
        if (output / name).exists():
            raise PlacvolError(f"{output / name} exists, and simulate overwrites nothing. Choose a new folder.")
    write = partial(_write_late, probes) if late else partial(_write_early, wide, hard)
    one = partial(write, output, seed, probe, without_placenta)
    women = all_in_workers(one, range(1, count + 1), jobs, "Simulating", progress)
    table = pd.DataFrame([row for rows in women for row in rows])
    outcome, by_woman = ["birthweight_centile", "sga"], table.assign(id=table["subject"])
    write_csv(by_woman[["id", "ga_days", *outcome]].drop_duplicates(), output / "clinical.csv")
    write_csv(table.drop(columns=outcome).drop(columns=_FUSION, errors="ignore"), output / "manifest.csv")
    if probes > 1:
        write_csv(by_woman[["id", "image", "mask", *_FUSION]], output / "views.csv")


def _write_early(
    wide: bool, hard: bool, output: Path, seed: int, probe: Any, without_placenta: float, number: int
) -> list[Row]:
    rng, name = np.random.default_rng([seed, number]), f"sim{number:04d}"
    pregnancy = draw_pregnancy(rng, wide)
    placenta_ml = 0 if rng.random() < without_placenta else pregnancy.placenta_ml
    examination = simulate_scan(rng, pregnancy.ga_days, placenta_ml, probe, Disguise.draw(rng) if hard else PLAIN)
    return [_write(output, name, name, pregnancy, examination)]


def _write_late(probes: int, output: Path, seed: int, probe: Any, without_placenta: float, number: int) -> list[Row]:
    rng, name = np.random.default_rng([seed, number]), f"sim{number:04d}"
    pregnancy = draw_late_pregnancy(rng)
    placenta_ml = 0 if rng.random() < without_placenta else pregnancy.placenta_ml
    mounts = load_holder(HOLDERS[probes]).probes if probes > 1 else [Mount()]
    views = simulate_views(rng, pregnancy.ga_days, placenta_ml, mounts, probe)
    if probes == 1:
        return [_write(output, name, name, pregnancy, views.examinations[0])]

    write_image(views.mask, output / f"references/{name}.nii.gz")
    rows = []
    for place, (examination, to_view) in enumerate(zip(views.examinations, views.to_views, strict=True), 1):
        transform = f"transforms/{name}_{place}.tfm"
        with replacing(output / transform) as temporary:
            to_itk(to_view).WriteTransform(str(temporary))
        more = {"transform": transform, "whole_placenta_ml": round(placenta_ml, 3)}
        rows.append(_write(output, f"{name}_{place}", name, pregnancy, examination) | more)
    return rows


def _write(output: Path, name: str, subject: str, pregnancy: Pregnancy, examination: Examination) -> Row:
    image, mask = f"scans/{name}.vol", f"masks/{name}.nii.gz"
    assert isinstance(examination.scan.geometry, Fan)
    write_kretz(examination.scan.voxels, examination.scan.geometry, output / image)
    write_image(examination.mask, output / mask)
    centile = round(pregnancy.birthweight_centile, 2)
    return {
        "id": name,
        "image": image,
        "mask": mask,
        "subject": subject,
        "position": examination.position,
        "ga_days": pregnancy.ga_days,
        "volume_ml": round(examination.mask.volume_ml(), 3),
        "simulated": 1,
        "birthweight_centile": centile,
        "sga": int(centile < 10),
    }
