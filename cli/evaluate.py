from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import say
from .progress import progress_bar


@click.command()
@click.argument("predicted", metavar="PREDICTED_DIR", type=options.EXISTING_FOLDER)
@click.argument("references", metavar="REFERENCE_DIR...", nargs=-1, required=True, type=options.EXISTING_FOLDER)
@options.output_folder
@click.option(
    "--pixel-mm",
    type=click.FloatRange(min=0, min_open=True),
    help="The pixel size of 2D pictures that have no spacing_mm in the manifest.",
)
@click.option("--manifest", type=options.EXISTING_FILE, help="A table with position, spacing_mm or split.")
@click.option("--split", help="Evaluate only the manifest's rows with this split, such as validation.")
@click.option("--compare", multiple=True, type=options.EXISTING_FOLDER, help="Another model's masks. Repeatable.")
@click.option(
    "--sample",
    "samples",
    multiple=True,
    type=options.EXISTING_FOLDER,
    help="A further draw from the first model, for the energy distance. Repeatable.",
)
@options.jobs
@options.quiet
def evaluate(output: Path, **arguments: Any) -> None:
    """Score predicted masks against references, in 2D or 3D.

    PREDICTED_DIR is a folder of masks, or one written by `segment` or `run`. Each REFERENCE_DIR is a
    rater. Masks pair by name. Writes metrics.csv, results.json and report.html.

    Example: placvol evaluate study/ masks/ -o evaluation/
    """
    if arguments["split"] is not None and not arguments["manifest"]:
        raise click.UsageError("--split needs --manifest.")

    from placvol.report.evaluation import headlines
    from placvol.study.evaluate import evaluate

    with progress_bar() as progress:
        evaluation = evaluate(output=output, progress=progress, **arguments)
    for line in *headlines(evaluation.results), *evaluation.results.cautions:
        say(line)
    say(f"Report: {output / 'report.html'}")
    if not evaluation.has_result:
        raise click.ClickException("No pair of masks could be scored. The report says why.")
