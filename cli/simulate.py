from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import say
from .progress import progress_bar


@click.command()
@options.output_folder
@click.option("-n", "--count", default=40, show_default=True, type=click.IntRange(1, 100_000), help="Women.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(min=0))
@click.option("--small", is_flag=True, help="The same anatomy with fewer samples: 3 MB a scan, not 15.")
@click.option(
    "--without-placenta", default=0.03, show_default=True, type=click.FloatRange(0, 1), help="Share of scans."
)
@click.option("--wide", is_flag=True, help="10 to 15 weeks and more extreme volumes, for training.")
@click.option("--hard", is_flag=True, help="Placentas that are harder to tell from the wall, for training.")
@click.option("--late", is_flag=True, help="19 to 33 weeks, when a placenta no longer fits one view.")
@click.option(
    "--probes",
    default=1,
    show_default=True,
    type=click.IntRange(1, 3),
    help="2 or 3: late views from a holder, for placvol fuse.",
)
@options.jobs
@options.quiet
def simulate(output: Path, small: bool, **settings: Any) -> None:
    """Write simulated Voluson scans, their true masks and a clinical table.

    Example: placvol simulate -o cohort --count 100
    """
    from placvol.simulate.cohort import simulate
    from placvol.simulate.scan import FULL_SIZE, SMALL

    with progress_bar() as progress:
        simulate(output, probe=SMALL if small else FULL_SIZE, progress=progress, **settings)
    scans = settings["count"] * settings["probes"]
    say(f"Wrote {scans} simulated scans, with masks/, clinical.csv and manifest.csv, to {output}")
