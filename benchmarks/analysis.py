"""Time the whole `placvol analyse` process, start-up and every output included.

python benchmarks/analysis.py [WOMEN ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

EVERYTHING = """
[analysis]
mom_covariates = ["weight_kg", "smoker"]
predictors = ["age", "weight_kg", "smoker", "ethnicity", "papp_a_mom"]
log10 = ["papp_a_mom"]
"""


def write_study(folder: Path, n: int) -> None:
    """A cohort like Looney's, with maternal factors, sites, some unusable scans and manual volumes."""
    rng = np.random.default_rng(n)
    ids, ga_days, size = [f"P{number:05}" for number in range(n)], rng.integers(77, 98, n), rng.normal(size=n)
    smoker, papp_a, weight = rng.random(n) < 0.1, rng.normal(size=n), rng.normal(size=n)
    growth = 0.27 * size + 0.25 * papp_a + 0.15 * weight - 0.4 * smoker + 0.9 * rng.normal(size=n)
    volume = 59 * 10 ** (0.0125 * (ga_days - 87) + 0.128 * size)
    pd.DataFrame({
        "id": ids,
        "ga_days": ga_days,
        "crl_mm": (60 + 1.8 * (ga_days - 87) + rng.normal(0, 1.5, n)).round(1),
        "birthweight_centile": (100 * (pd.Series(growth).rank() / (n + 1)) ** 0.85).round(1),
        "age": rng.integers(18, 44, n),
        "weight_kg": (66 * np.exp(0.15 * weight)).round(1),
        "smoker": smoker.astype(int),
        "ethnicity": rng.choice(["White", "Black", "Asian", "Mixed"], n, p=[0.65, 0.17, 0.12, 0.06]),
        "papp_a_mom": (10 ** (0.23 * papp_a)).round(2),
        "site": rng.choice(["North", "South", "East"], n),
        "operator": rng.choice(list("ABCDEFGH"), n),
        "scan_date": np.datetime64("2024-01-01") + rng.integers(0, 365, n),
    }).to_csv(folder / "clinical.csv", index=False)  # fmt: skip
    reason = rng.choice(["", "cut_by_fov", "high_gain", "compressed"], n, p=[0.94, 0.02, 0.02, 0.02])
    status = np.select([reason == "", reason == "compressed"], ["ok", "failed"], "review")
    volumes = pd.DataFrame({"id": ids, "volume_ml": volume.round(2)})
    automatic = volumes.assign(status=status, reason=reason, volume_ml=volumes.volume_ml.mask(status == "failed"))
    automatic.to_csv(folder / "volumes.csv", index=False)
    volumes.assign(volume_ml=(volume * rng.lognormal(0.02, 0.12, n)).round(2)).to_csv(
        folder / "manual.csv", index=False
    )
    (folder / "everything.toml").write_text(EVERYTHING)


def timed(folder: Path, *options: str) -> str:
    command = [
        Path(sys.executable).with_name("placvol"),
        "analyse",
        "volumes.csv",
        "--clinical",
        "clinical.csv",
    ]
    start, before = time.perf_counter(), os.times()
    subprocess.run([*command, "-o", "study", *options], cwd=folder, check=True, capture_output=True)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{time.perf_counter() - start:.1f} s (CPU {cpu:.1f} s)"


def main() -> None:
    print("| Women | Default analysis | With covariates, three models and --compare |\n|---|---|---|")
    for n in map(int, sys.argv[1:] or [40, 3000, 30000]):
        with tempfile.TemporaryDirectory() as name:
            write_study(folder := Path(name), n)
            everything = timed(folder, "--pipeline", "everything.toml", "--compare", "manual.csv")
            print(f"| {n:,} | {timed(folder)} | {everything} |", flush=True)


if __name__ == "__main__":
    main()
