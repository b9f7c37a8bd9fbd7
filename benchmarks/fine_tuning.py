"""Fine-tune the bundled model on 10 scans of a shifted simulator, and test it on others.

Usage: python benchmarks/fine_tuning.py [MINUTES] [SEED]
"""

import sys
import tempfile
from pathlib import Path

import second_simulator
from scoring import print_accuracy, scored

from placvol.api import train

minutes, seed = map(int, (*sys.argv[1:], *(15, second_simulator.FINAL_SEED + 100)[len(sys.argv) - 1 :]))
with tempfile.TemporaryDirectory() as name:
    labelled, others, model = (Path(name, part) for part in ("labelled", "others", "model"))
    manifest = second_simulator.simulate(labelled, 10, seed, shift=1)
    second_simulator.simulate(others, 30, seed + 1, shift=1)
    print("Shifted simulator, before:")
    print_accuracy(scored(others))
    train(manifest, model, start_from="default", minutes=minutes)
    print(f"After {minutes} minutes on 10 scans:")
    print_accuracy(scored(others, model=model))
