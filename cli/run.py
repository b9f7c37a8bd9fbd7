from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options
from .outcomes import say, tally
from .progress import progress_bar

if TYPE_CHECKING:
    from placvol.study.run import Study

_INTERRUPTED = 130  # as shells report Ctrl-C


@click.command()
@options.scans
@options.output_folder
@click.option("--clinical", type=options.EXISTING_FILE, help="The table of gestational ages and outcomes.")
@click.option("--reference", type=options.EXISTING, help="Your own masks, or a table of volumes, to validate on.")
@click.option("--validated-by", type=options.EXISTING_FOLDER, help="An earlier study whose validation passed.")
@options.slicerheart
@options.provisional
@options.pipeline
@options.model
@click.option(
    "--subject-from",
    default="name",
    show_default=True,
    metavar="name|folder|REGEX",
    help="How a scan names its woman.",
)
@options.repeats
@click.option("--rehash", is_flag=True, help="Read every file again, even if its size and time are unchanged.")
@options.jobs
@click.option("--scheduler", metavar="ADDRESS", help="Measure on this Dask scheduler's workers, as in tcp://HOST:8786.")
@options.quiet
def run(scans: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Turn scans into volumes, and with a clinical table into MoMs, a ROC curve and a report.

    SCANS are files, folders or a manifest table. Run the same command again to resume, or to add scans.

    Example: placvol run scans/ --clinical cohort.csv --reference masks/ -o study/
    """
    from placvol.study.run import run

    if settings["reference"] and settings["validated_by"]:
        raise click.UsageError("Give --reference or --validated-by, not both.")
    try:
        with progress_bar() as progress:
            study = run(scans, output, progress=progress, warn=_warn, **settings)
    except KeyboardInterrupt:
        say("Interrupted. Finished scans are kept; run the same command to resume.", err=True)
        raise click.exceptions.Exit(_INTERRUPTED) from None
    summarise(study)


def _warn(text: str) -> None:
    say(f"Warning: {text}", err=True)


def summarise(study: "Study") -> None:
    """Exits with status 1 if no scan gave a volume."""
    volumes, analysis = study.volumes, study.analysis
    tally(volumes, "scans", "volumes.csv", study.ignored_files)
    say(study.validation.summary)
    if analysis and analysis.n:
        sga = "" if analysis.n_sga is None else f", {analysis.n_sga} with SGA"
        auc = "" if analysis.auc is None else f" AUC {analysis.auc:.2f}"
        limits = " (95% CI {:.2f} to {:.2f})".format(*analysis.auc_ci) if analysis.auc_ci else ""
        say(f"{'PROVISIONAL. ' * analysis.provisional}Women analysed: {analysis.n}{sga}.{auc}{limits}")
    say(f"Report: {study.report}")
    if study.next_step:
        say("Next:")
        for step in study.next_step.splitlines():
            say(f"- {step}")
    if (volumes["status"] == "failed").all():
        raise click.exceptions.Exit(1)
