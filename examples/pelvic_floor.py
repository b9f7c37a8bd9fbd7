"""Simulate pelvic-floor images, train van den Noort's network on them, and measure other women with it.

python examples/pelvic_floor.py FOLDER [MINUTES]
"""

import sys
from pathlib import Path

from placvol.api import pelvic_floor, simulate_pelvic_floor, train

folder, minutes = Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 4
labelled = simulate_pelvic_floor(folder / "training", women=70, seed=1)
train(labelled, folder / "model", pipeline="pelvic-floor", minutes=minutes)

unseen = simulate_pelvic_floor(folder / "test", women=20, seed=2)
study = pelvic_floor(unseen, folder / "study", model=folder / "model", reference=folder / "test" / "masks")
hiatus, muscle = study.agreement.counted[["hiatus_dice", "muscle_dice"]].mean()
print(f"Mean Dice on simulated images: {hiatus:.3f} for the hiatus, {muscle:.3f} for the muscle.")
print(study.validation.summary)
print(f"Report: {study.report}")
