from pathlib import Path

import click

from . import options
from .progress import progress_bar
from .run import summarise


@click.command()
@options.output_folder
@click.option("-n", "--count", default=120, show_default=True, type=click.IntRange(1, 100_000), help="Scans.")
@options.jobs
@options.quiet
def demo(output: Path, count: int, jobs: int | None) -> None:
    """Simulate a small cohort, and run a whole study on it.

    Example: placvol demo -o demo
    """
    from placvol.study.demo import demo

    with progress_bar() as progress:
        study = demo(output, count, jobs=jobs, progress=progress)
    summarise(study)
