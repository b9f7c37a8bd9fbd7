"""Short runs of Zimmer's networks at reduced size on simulated scans, and the paper's anterior-only experiment.

Usage: python benchmarks/networks.py
"""

import tempfile
from dataclasses import replace
from pathlib import Path

from placvol.api import load_preset, simulate
from placvol.preset import Preset
from placvol.segment.card import read_card
from placvol.train.examples import prepare_all
from placvol.train.manifest import read_manifest
from placvol.train.trainer import Trainer
from placvol.workers import silent

TRAINING, HELD_OUT = 300, 40
# The paper's optimiser, loss and augmentation; but a quarter of the side, half the width and a quicker rate.
REDUCED = {
    "width": 8,
    "preprocessing": {"size": [32, 32, 32], "normalisation": "above_mean"},
    "batch_size": 2,  # torch convolves one small image at a time far more slowly
    "learning_rate": 1e-3,
    "decay": [0.8],
}
STEPS = {"encnet": 600, "unet": 400, "tunet": 400, "mtunet": 500, "tmtunet": 500}


def result(name: str, training: list, held_out: list, trained: bool = True, start_from: Path | None = None) -> str:
    length = {"steps": STEPS[name]} if trained else {"steps": 1, "learning_rate": 1e-12}
    if name == "encnet":  # one label a scan is too faint a signal for batches of two
        length |= {"batch_size": 8, "augmentation": {"warp_share": 0, "shade": 0, "retexture_share": 0}}
    settings = {"training": {"tuning": 0, "recipes": {name: REDUCED | length}}}
    preset = Preset.model_validate(settings | {"postprocess": load_preset("zimmer-2023").postprocess})
    model = folder / name
    trainer = Trainer(name, preset.recipe(name), preset, (1,), start_from, folder, None, silent)
    trainer.make(training, held_out, model, None)
    shown = read_card(model).held_out.items()
    return ", ".join(f"{key} {value:.2f}" for key, value in shown if key.startswith(("median", "position")))


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    simulate(folder, TRAINING + HELD_OUT, seed=2023, probe=(48, 64, 128), without_placenta=0.15)
    recipe = Preset.model_validate({"training": {"recipes": {"unet": REDUCED}}}).recipe("unet")
    examples = prepare_all(read_manifest(folder / "manifest.csv"), recipe.preprocessing, folder, None, silent)
    training, held_out = examples[:TRAINING], examples[TRAINING:]

    print(f"Simulated scans: {TRAINING} to train on, {HELD_OUT} held out")
    print("Untrained mtunet:", result("mtunet", training, held_out, trained=False), flush=True)
    for name in STEPS:
        start = folder / "encnet" if name in ("tunet", "tmtunet") else None
        print(f"{name}:", result(name, training, held_out, start_from=start), flush=True)

    # Masks for anterior placentas only. The other scans keep their position, which only tmtunet can use.
    anterior = [e if e.case.position == "anterior" else replace(e, case=replace(e.case, mask=None)) for e in training]
    for name, start in ("unet", None), ("tmtunet", folder / "encnet"):
        print(f"{name}, anterior masks only:", result(name, anterior, held_out, start_from=start), flush=True)
