"""Simulate late pregnancies under three probes, train a reduced MTUNet on single views, and fuse other women's.

python examples/multi_view.py FOLDER [WOMEN_TO_TRAIN_ON] [WOMEN_TO_FUSE]

The defaults show the steps, and give a rough model whose drafts are flagged. A useful one needs many more women to
train on, and validating it needs 30 to fuse.
"""

import sys
from pathlib import Path

import pandas as pd

from placvol.api import Preset, fuse, load_preset, simulate, train

folder = Path(sys.argv[1])
to_train_on, to_fuse = (int(count) for count in [*sys.argv[2:], *(30, 5)[len(sys.argv) - 2 :]])

# The paper's network at a quarter of the side and half the width. Its own recipe needs far more steps than these,
# so the optimiser, the loss and the threshold are those of placvol's default network.
reduced = {
    "width": 8,
    "preprocessing": {"size": [32, 32, 32], "normalisation": "above_mean"},
    "batch_size": 2,  # torch convolves one small image at a time far more slowly
    "optimiser": "muon",
    "learning_rate": 0.004,
    "decay": "linear",
    "loss": "squared_dice",
    "position_weight": 0.1,
    "threshold": 0.5,
    "steps": 25 * to_train_on,
}
training = Preset.model_validate({"training": {"network": "mtunet", "tuning": 0, "recipes": {"mtunet": reduced}}})
preset = load_preset("zimmer-2023").model_copy(update={"training": training.training})

for name, women, seed in ("training", to_train_on, 1), ("test", to_fuse, 2):
    simulate(folder / name, women, seed=seed, probe=(48, 64, 128), probes=3, without_placenta=0)
train(folder / "training" / "manifest.csv", folder / "model", pipeline=preset)

test = folder / "test"
study = fuse(
    test / "views.csv",
    folder / "study",
    model=folder / "model",
    reference=test / "references",
    clinical=test / "clinical.csv",
    provisional=True,
    maps=True,
)
pairs = pd.read_csv(folder / "study" / "validation.csv")[["id", "reference_ml", "dice"]]
print(study.volumes[["id", "status", "reason", "volume_ml"]].merge(pairs).round(2).to_string(index=False))
print(f"Median Dice on simulated examinations: {pairs['dice'].median():.2f}")
print(study.validation.summary)
print(f"Report: {study.report}")
