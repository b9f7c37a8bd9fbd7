"""Time every command, and its Python function, on a small and a large simulated input.

Usage: python benchmarks/commands.py [SEED]
A command is timed as a whole process, and a function in this process, once its modules are loaded.
`train` runs for as long as it is told to, so what is timed is all that surrounds two steps.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from analysis import write_study
from annotate import FIVE, draw, strokes_on

from placvol import api
from placvol.simulate.scan import FULL_SIZE, SMALL

PROGRAM = Path(sys.executable).with_name("placvol")
SIZES = {
    "small": {"scans": 1, "probe": SMALL, "women": 40, "pelvic": 1, "examinations": 1},
    "large": {"scans": 24, "probe": FULL_SIZE, "women": 10_000, "pelvic": 100, "examinations": 4},
}


def prepare(size, seed):
    api.simulate("c", size["scans"], seed=seed, probe=size["probe"], without_placenta=0)
    api.simulate("views", size["examinations"], seed=seed, probe=size["probe"], late=True, probes=3)
    api.simulate_pelvic_floor("pelvic", size["pelvic"], seed=seed)
    write_study(Path(), size["women"])
    truth = api.read_mask(Path("c/masks/sim0001.nii.gz"))
    strokes = draw(np.random.default_rng(seed), truth.array, strokes_on, FIVE)
    api.write_image(api.Image(strokes, truth.grid), Path("strokes.nii.gz"))
    rows = (f"sim{number + 1:04},accept\n" for number in range(size["scans"]))
    Path("decisions.csv").write_text("id,decision\n" + "".join(rows))
    Path("short.toml").write_text("[training.recipes.default]\nsteps = 2")


def calls(size, way):
    """Each command's arguments, output and options. `way` keeps the two interfaces' outputs apart."""
    one = size["scans"] == 1
    scans, masks, image = (
        ("c/scans/sim0001.vol", "c/masks/sim0001.nii.gz", ".nii.gz") if one else ("c/scans", "c/masks", "")
    )
    return {
        "inspect": ([scans], None, {}),
        "convert": ([scans], f"{way}/grey{image}", {}),
        "segment": ([scans], f"{way}/mask{image}", {}),
        "postprocess": ([masks], f"{way}/clean{image}", {}),
        "measure": ([masks], f"{way}/volumes.csv", {}),
        "run": ([scans], f"{way}/study", {}),
        "review": ([f"{way}/study", "decisions.csv"], None, {}),
        "analyse": (["volumes.csv"], f"{way}/analysis", {"clinical": "clinical.csv"}),
        "annotate": (["c/scans/sim0001.vol"], f"{way}/drawn.nii.gz", {"seeds": "strokes.nii.gz"}),
        "evaluate": ([f"{way}/study/masks", "c/masks"], f"{way}/scores", {}),
        "fuse": (["views/views.csv"], f"{way}/fused", {"holder": "three-probe"}),
        "pelvic-floor": (["pelvic/manifest.csv"], f"{way}/floor", {"masks": "pelvic/masks"}),
        "train": (["c/manifest.csv"], f"{way}/model", {"pipeline": "short.toml"}),
        "simulate": ([], f"{way}/simulated", {"count": size["scans"]}),
        "demo": ([], f"{way}/demo", {"count": size["scans"]}),
    }


def as_command(name, arguments, output=None, options=None):
    flags = [str(word) for key, value in (options or {}).items() for word in (f"--{key}", value)]
    subprocess.run([PROGRAM, name, *arguments, *flags, *["-o", output] * bool(output)], check=True, capture_output=True)


def as_function(name, arguments, output, options):
    getattr(api, name.replace("-", "_"))(*arguments, **options, **({"output": output} if output else {}))


def timed(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


print(f"--help: {timed(as_command, '--help', []):.2f} s")
for label, size in SIZES.items():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare(size, int(sys.argv[1]) if sys.argv[1:] else 808)
        print(f"{label}: {size}")
        for name in calls(size, ""):
            command, function = (
                timed(way, name, *calls(size, way.__name__)[name]) for way in (as_command, as_function)
            )
            print(f"  {name}: {command:.2f} s as a command, {function:.2f} s as a function", flush=True)
