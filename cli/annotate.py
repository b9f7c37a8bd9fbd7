from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import report, say


@click.command()
@click.argument("scan", type=options.EXISTING_FILE)
@click.option("--seeds", type=options.EXISTING_FILE, help="Strokes: 1 placenta, 2 background, 0 unmarked.")
@click.option("--slices", type=options.EXISTING_FILE, help="The placenta, drawn on a few slices.")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="Mask to write.")
@options.slicerheart
@click.option("--overwrite", is_flag=True, help="Replace the mask if it exists.")
@options.quiet
def annotate(scan: Path, output: Path, **settings: Any) -> None:
    """Make a reference mask from a few strokes or slices drawn in 3D Slicer or ITK-SNAP.

    SCAN is the original scan, or the grey image from `placvol convert`.

    Example: placvol annotate p01.vol --seeds p01.seg.nrrd -o references/p01.nii.gz
    """
    if bool(settings["seeds"]) == bool(settings["slices"]):
        raise click.UsageError("Give one of --seeds and --slices.")
    from placvol.study.annotate import annotate

    outcome = annotate(scan, output, **settings)
    if outcome.message:
        say(f"Warning: {outcome.message}", err=True)
    report([replace(outcome, message="")], output)
