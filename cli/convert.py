from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import report
from .progress import progress_bar


@click.command()
@click.argument("scan", type=options.EXISTING)
@options.output_image
@click.option("--spacing", "spacing_mm", default=0.6, show_default=True, type=click.FloatRange(0.1, 5), help="In mm.")
@click.option("--fov", type=click.Path(path_type=Path), help="Also write the field-of-view mask here.")
@click.option("--normalise", is_flag=True, help="Zero mean and unit variance inside the field of view.")
@options.jobs
@options.quiet
def convert(scan: Path, output: Path, **settings: Any) -> None:
    """Convert a scan, or a folder of them, to an isotropic image.

    Example: placvol convert scan.vol -o scan.nii.gz
    """
    from placvol.study.convert import convert

    with progress_bar() as progress:
        outcomes = convert(scan, output, progress=progress, **settings)
    report(outcomes, output)
