"""A bundled model on full-size simulated scans that it never saw. These are not clinical figures.

Usage: python benchmarks/accuracy.py [PRESET] [SCANS] [SEED]
The default seed is kept for the final figure; develop on another.
"""

import sys
import tempfile
from pathlib import Path

from scoring import print_accuracy, scored

from placvol.api import simulate

preset, count, seed = (*sys.argv[1:], *("default", 100, 2029)[len(sys.argv) - 1 :])
with tempfile.TemporaryDirectory() as folder:
    simulate(folder, int(count), seed=int(seed), without_placenta=0)
    print(f"{preset} on {count} simulated full-size scans, seed {seed}")
    print_accuracy(scored(Path(folder), pipeline=preset))
