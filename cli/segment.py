from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import report
from .progress import progress_bar


@click.command()
@click.argument("scan", type=options.EXISTING)
@options.output_image
@options.model
@options.pipeline
@click.option("--raw", is_flag=True, help="Leave out postprocessing.")
@click.option("--samples", type=click.IntRange(0, 200), help="Monte Carlo dropout passes. [default: the preset's]")
@click.option("--maps", is_flag=True, help="Write the attention map to maps/; with --samples, uncertainty too.")
@options.jobs
@options.quiet
def segment(scan: Path, output: Path, **settings: Any) -> None:
    """Outline the placenta in a scan, a folder or a manifest. With a 2D model, segment 2D images.

    Example: placvol segment scan.vol -o mask.nii.gz
    """
    from placvol.study.segment import segment

    with progress_bar() as progress:
        outcomes = segment(scan, output, progress=progress, **settings)
    report(outcomes, output)
