from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import say
from .progress import progress_bar

_NETWORKS = "default", "unet2d", "oxnnet", "encnet", "unet", "tunet", "mtunet", "tmtunet", "noort"


def _sizes(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    return [click.IntRange(min=1)(size, option, context) for size in text.replace(",", " ").split()]


@click.command()
@click.argument("manifest", type=options.EXISTING_FILE)
@options.output_folder
@click.option("--network", type=click.Choice(_NETWORKS, case_sensitive=False), help="[default: the preset's]")
@click.option("--from", "start_from", metavar="MODEL", help="Fine-tune this model folder, or a bundled one by name.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Fit the schedule to this time.")
@click.option("--folds", type=click.IntRange(min=2), help="Also cross-validate, by subject.")
@click.option("--sizes", default="", callback=_sizes, help="Also train on this many subjects, such as 10,30,100.")
@options.slicerheart
@options.pipeline
@options.jobs
@options.quiet
def train(manifest: Path, output: Path, **settings: Any) -> None:
    """Train a model on your own scans and masks.

    MANIFEST is a table with the column image and, as available, mask, subject, position, split and
    ga_days. Run the same command again to resume.

    Example: placvol train labelled.csv -o our-model --from default --minutes 15
    """
    from placvol.study.train import train

    with progress_bar() as progress:
        card = train(manifest, output, progress=progress, **settings)
    results = dict(card.held_out)
    scans, simulated = results.pop("scans"), results.pop("simulated_scans")
    say(f"Trained {card.network}. Held-out scans: {scans}" + (f" ({simulated} simulated)" if simulated else ""))
    for name, value in results.items():
        say(f"  {name.replace('_', ' ')}: {value:.3f}")
    say(f"The model and its report.html are in {output}")
