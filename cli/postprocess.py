from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import report
from .progress import progress_bar


@click.command()
@click.argument("mask", type=options.EXISTING)
@options.output_image
@options.pipeline
@options.jobs
@options.quiet
def postprocess(mask: Path, output: Path, **settings: Any) -> None:
    """Drop small parts, smooth the outline and fill holes, in a mask or a folder of them.

    Example: placvol postprocess raw.nii.gz -o mask.nii.gz
    """
    from placvol.study.masks import postprocess

    with progress_bar() as progress:
        outcomes = postprocess(mask, output, progress=progress, **settings)
    report(outcomes, output)
