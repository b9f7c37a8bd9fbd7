from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import say, tally
from .progress import progress_bar


def _pixel_size(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    return [click.FloatRange(0, min_open=True)(side, option, context) for side in text.split("x", 1)]


@click.command("pelvic-floor")
@click.argument("images", nargs=-1, required=True, type=options.EXISTING)
@options.output_folder
@click.option("--model", metavar="MODEL", help="A model folder from placvol train --pipeline pelvic-floor.")
@click.option("--masks", type=options.EXISTING_FOLDER, help="Your own masks: 1 hiatus, 2 puborectalis.")
@click.option(
    "--pixel-mm",
    metavar="X",
    callback=_pixel_size,
    help="The pixel size of images whose file and manifest state none: 0.3, or width by height as 0.3x0.25.",
)
@click.option("--reference", type=options.EXISTING_FOLDER, help="Masks to compare with, and to validate a model on.")
@click.option("--pipeline", default="pelvic-floor", show_default=True, help="A preset's name, or your own TOML file.")
@options.jobs
@options.quiet
def pelvic_floor(images: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Measure the hiatus and the puborectalis muscle on 2D images.

    IMAGES are BMP, PNG, JPEG or DICOM files of the plane of minimal hiatal dimensions, folders of them,
    or a manifest table. Give --model or --masks.

    Example: placvol pelvic-floor exports/ --masks outlines/ --pixel-mm 0.3 -o floor/
    """
    if bool(settings["model"]) == bool(settings["masks"]):
        raise click.UsageError("Give either --model or --masks.")

    from placvol.study.pelvic_floor import pelvic_floor

    with progress_bar() as progress:
        study = pelvic_floor(images, output, progress=progress, **settings)
    table = study.measurements
    for warning in study.warnings:
        say(f"Warning: {warning}", err=True)
    tally(table, "images", "measurements.csv", study.ignored_files)
    if study.validation:
        say(study.validation.summary)
    say(f"Report: {study.report}")
    if (table["status"] == "failed").all():
        raise click.exceptions.Exit(1)
    if study.validation and not study.validation.criteria:
        say(f"Next: outline the images in {output / 'validation_sample.csv'}, and run again with --reference.")
