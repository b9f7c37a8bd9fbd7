from collections import Counter
from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import say
from .progress import progress_bar
from .run import summarise


@click.command()
@click.argument("folder", metavar="DIR", type=options.EXISTING_FOLDER)
@click.argument("decisions", required=False, type=options.EXISTING_FILE)
@click.option("--reviewer", metavar="NAME", help="Who decided, for rows that name nobody. [default: your login name]")
@click.option("--clinical", type=options.EXISTING_FILE, help="The run's clinical table, if it has moved.")
@options.slicerheart
@options.jobs
@options.quiet
def review(folder: Path, decisions: Path | None, **settings: Any) -> None:
    """Apply accept and reject decisions and corrected masks to a run, and refresh its statistics.

    DECISIONS is the table that DIR/review.html saves, or your own with `id`, and `decision` or `corrected_mask`.
    Masks that you edited in DIR/masks are taken as corrections, with or without it.

    Example: placvol review study/ decisions.csv
    """
    from placvol.study.review import review

    with progress_bar() as progress:
        result = review(folder, decisions, progress=progress, **settings)
    for warning in result.study.warnings:
        say(f"Warning: {warning}", err=True)
    counts = Counter(each.decision for each in result.applied)
    corrected = sum(each.corrected and each.outline_key != each.previous_key for each in result.applied)
    say(
        f"New decisions: {counts['accept']} accepted, {counts['reject']} rejected, {counts['clear']} cleared. "
        f"Corrected masks: {corrected}. Not applied: {len(result.skipped)}."
    )
    summarise(result.study)
    if result.skipped and not result.applied:
        raise click.exceptions.Exit(1)
