from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import say
from .progress import progress_bar
from .run import summarise


@click.command()
@click.argument("views", nargs=-1, required=True, type=options.EXISTING)
@options.output_folder
@click.option(
    "--holder", metavar="H", help="two-probe, three-probe, zimmer-two-probe, zimmer-three-probe, or your own TOML file."
)
@click.option(
    "--transform",
    "transforms",
    multiple=True,
    type=options.EXISTING_FILE,
    help="An ITK file that takes the fused space to a view. Once for each view.",
)
@click.option("--mask", "masks", multiple=True, type=options.EXISTING_FILE, help="Your own. Once for each view.")
@options.model
@click.option("--method", type=click.Choice(["weighted", "mean", "maximum"]), help="[default: weighted]")
@click.option("--refine", is_flag=True, help="Adjust each view rigidly, where that improves its match.")
@click.option("--maps", is_flag=True, help="Also write the fused probability and attention.")
@click.option("--clinical", type=options.EXISTING_FILE, help="The table of gestational ages and outcomes.")
@click.option("--reference", type=options.EXISTING, help="Masks of the fused images, or a table of volumes.")
@click.option("--validated-by", type=options.EXISTING_FOLDER, help="An earlier fusion whose validation passed.")
@options.slicerheart
@options.provisional
@options.repeats
@click.option("--pipeline", default="zimmer-2023", show_default=True, help="A preset's name, or your own TOML file.")
@options.jobs
@options.quiet
def fuse(views: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Fuse several views of a placenta, and measure the whole of it.

    VIEWS are the files of one examination, in the order of the holder's probes, or a manifest table with a row for
    each view. Without a holder or transforms, their own headers place them.

    Example: placvol fuse left.vol middle.vol right.vol --holder three-probe --model late/ -o whole/
    """
    from placvol.study.fuse import fuse
    from placvol.study.fuse_inputs import wrong_usage
    from placvol.study.fuse_job import NO_MASK

    if fault := wrong_usage(views, *(settings[name] for name in ("masks", "transforms", "holder", "model"))):
        raise click.UsageError(fault)
    if settings["reference"] and settings["validated_by"]:
        raise click.UsageError("Give --reference or --validated-by, not both.")
    with progress_bar() as progress:
        study = fuse(views, output, progress=progress, warn=lambda text: say(f"Warning: {text}", err=True), **settings)
    volumes = study.volumes
    if (volumes["reason"] == NO_MASK).all():
        say(f"Fused the images into {output}. For a volume, give a mask for every view, or --model.")
        return
    if len(volumes) == 1 and (row := volumes.iloc[0])["status"] != "failed":
        say(f"{row['id']}: {row['volume_ml']:.1f} mL, {', '.join(filter(None, row[['status', 'reason']]))}")
    summarise(study)
