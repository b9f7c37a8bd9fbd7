"""Arguments and options that several commands share."""

from pathlib import Path

import click

EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _keep_quiet(context: click.Context, option: click.Parameter, quiet: bool) -> None:
    context.meta["quiet"] = quiet


def is_quiet() -> bool:
    return click.get_current_context().meta.get("quiet", False)


quiet = click.option(
    "-q", "--quiet", is_flag=True, expose_value=False, callback=_keep_quiet, help="Print only warnings and errors."
)
scans = click.argument("scans", nargs=-1, required=True, type=EXISTING)
output_folder = click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder to write."
)
output_image = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="File to write; for a folder, a folder.",
)
pipeline = click.option(
    "--pipeline", default="default", show_default=True, help="A preset's name, or your own TOML file."
)
model = click.option(
    "--model", metavar="MODEL", help="A model folder, or a bundled model's name. [default: the preset's]"
)
jobs = click.option("--jobs", type=click.IntRange(min=1), help="Scans at a time. [default: one per core]")
provisional = click.option(
    "--provisional",
    is_flag=True,
    help="Analyse drafts of a model that is not yet validated, and mark every output as provisional.",
)
slicerheart = click.option(
    "--slicerheart", is_flag=True, help="Your drawings are on SlicerHeart's own import, a mirror image of ours."
)
repeats = click.option(
    "--repeats", type=click.Choice(["first", "last", "mean"]), help="The rule for a woman with several scans."
)
