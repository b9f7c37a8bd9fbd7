from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import report
from .progress import progress_bar


@click.command()
@click.argument("masks", nargs=-1, required=True, type=options.EXISTING)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="CSV file.")
@options.jobs
@options.quiet
def measure(masks: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Write a table of the volume and status of each mask.

    Example: placvol measure masks/ -o volumes.csv
    """
    from placvol.study.masks import measure

    with progress_bar() as progress:
        outcomes = measure(masks, output, progress=progress, **settings)
    report(outcomes, output)
