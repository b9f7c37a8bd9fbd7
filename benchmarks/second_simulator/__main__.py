"""python -m benchmarks.second_simulator OUT --count 100 --seed 41001"""

import argparse
from pathlib import Path

from placvol.errors import PlacvolError

from .cohort import DEVELOPMENT_SEED, MAX_SHIFT, simulate

parser = argparse.ArgumentParser(description="Write simulated scans, masks and a manifest.", epilog=__doc__)
parser.add_argument("output", type=Path, help="a new or empty folder")
parser.add_argument("--count", type=int, default=100)
parser.add_argument("--seed", type=int, default=DEVELOPMENT_SEED)
parser.add_argument("--shift", type=float, default=0, help=f"0 is plain, 1 is shifted, {MAX_SHIFT} is the most")
parser.add_argument("--jobs", type=int)
try:
    print(simulate(**vars(parser.parse_args())))
except PlacvolError as error:
    parser.error(str(error))
