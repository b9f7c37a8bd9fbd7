"""The bundled model and its quality checks on the second simulator, which it was never trained on.

Usage: python benchmarks/transfer.py [SEED]
The default seed is kept for the final figure; develop on DEVELOPMENT_SEED.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import second_simulator
from scoring import print_accuracy, print_flags, scored

from placvol.api import simulate
from placvol.evaluate.agreement import icc
from placvol.measure.interval import conformal_scale, interval_ml

PLAIN, EACH_SHIFT, EMPTY = 480, 20, 20  # a few outliers decide an ICC, so it takes many scans
SHIFTS = 0.2, 0.35, 0.5, 0.75, 1  # a good model has too few poor scans to test the checks on, so these make more


def recalibrated_coverage(scans: pd.DataFrame) -> float:
    """Over many studies that each draw 30 of the scans as references, the share of the others that is covered."""
    shares = []
    for draw in range(200):
        given = scans.sample(30, random_state=draw)
        scale, rest = (
            conformal_scale(given["volume_ml"], given["true_volume_ml"], given["doubt"]),
            scans.drop(given.index),
        )
        shares.append(rest["true_volume_ml"].between(*interval_ml(rest["volume_ml"], rest["doubt"], scale)).mean())
    return float(np.mean(shares))


seed = int(sys.argv[1]) if sys.argv[1:] else second_simulator.FINAL_SEED
with tempfile.TemporaryDirectory() as name:
    cohorts = []
    for number, shift in enumerate([0, *SHIFTS]):
        second_simulator.simulate(Path(name, str(number)), EACH_SHIFT if shift else PLAIN, seed + number, shift)
        cohorts.append(scored(Path(name, str(number))))
    simulate(Path(name, "empty"), EMPTY, seed=seed, without_placenta=1)
    empty = scored(Path(name, "empty"))

print(f"The second simulator, seed {seed}")
print_accuracy(cohorts[0])
passed = cohorts[0][~cohorts[0]["flags"].map(bool)]
print(f"Volume ICC(2,1) of the unflagged: {icc(passed[['volume_ml', 'true_volume_ml']].to_numpy(float)).value:.3f}")
print(f"Recalibrated on 30 references, it covers: {recalibrated_coverage(cohorts[0]):.0%}")
print("Median Dice by shift:", {s: f"{c['dice'].median():.2f}" for s, c in zip(SHIFTS, cohorts[1:], strict=True)})
every = pd.concat(cohorts)
print_flags("Dice under 0.7, at any shift", every[every["dice"] < 0.7])
print_flags("Dice over 0.85, at any shift", every[every["dice"] > 0.85])
print_flags("no placenta, from the first simulator", empty)
