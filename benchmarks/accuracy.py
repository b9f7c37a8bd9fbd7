"""A bundled model on simulated scans that it never saw. These are not clinical figures.

Usage: python benchmarks/accuracy.py [PRESET] [SCANS] [SEED]
The default seed is kept for the final figure; develop on another.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from placvol.api import run, simulate

preset, count, seed = (*sys.argv[1:], *("default", 100, 2027)[len(sys.argv) - 1 :])
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    simulate(folder, int(count), seed=int(seed), without_placenta=0)
    study = run(folder / "scans", folder / "study", reference=folder / "masks", pipeline=preset)
    truth = pd.read_csv(folder / "manifest.csv")
    scans = study.volumes.assign(dice=pd.read_csv(folder / "study/validation.csv")["dice"], true=truth["position"])

assert not scans["used_in_training"].any()
print(f"{preset} on {count} simulated full-size scans, seed {seed}. {study.validation.summary}")
for group, rows in [("all", scans), *scans.groupby("true")]:
    low, median, high = rows["dice"].quantile([0.25, 0.5, 0.75])
    print(f"Median Dice, {group} ({len(rows)}): {median:.3f} (quartiles {low:.3f} to {high:.3f})")
print(f"Dice under 0.7: {(scans['dice'] < 0.7).sum()}")
print({name: np.round(estimate, 3).tolist() for name, estimate in study.validation.agreement.items()})
print(f"Position correct: {(scans['position'] == scans['true']).mean():.0%}")
covered = truth["volume_ml"].between(scans["volume_low_ml"].astype(float), scans["volume_high_ml"].astype(float))
print(f"The 90% interval covers: {covered.mean():.0%}")
print("Reasons:", dict(Counter(";".join(scans["reason"]).replace(";", " ").split())))
