from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from . import options
from .outcomes import say


@click.command()
@click.argument("volumes", type=options.EXISTING_FILE)
@click.option(
    "--clinical",
    required=True,
    type=options.EXISTING_FILE,
    help="The table of gestational ages and outcomes.",
)
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="Folder to write.")
@options.pipeline
@options.provisional
@options.repeats
@click.option("--compare", type=options.EXISTING_FILE, help="Other volumes of the same women, such as manual ones.")
@click.option("--mom-model", type=options.EXISTING_FILE, help="Apply this mom_model.json in place of a new fit.")
@click.option("--dry-run", is_flag=True, help="Check the tables and how their IDs match, and write nothing.")
@options.quiet
def analyse(
    volumes: Path, clinical: Path, output: Path | None, provisional: bool, dry_run: bool, **choices: Any
) -> None:
    """Turn volumes into MoMs, centiles, a ROC curve and a report.

    VOLUMES is any table with `id` and `volume_ml`: from `placvol run`, or measured in other software.

    Example: placvol analyse study/volumes.csv --clinical cohort.csv -o analysis/
    """
    if output is None and not dry_run:
        raise click.UsageError("Missing option '-o' / '--output'.")
    from placvol.study import analyse as study

    if dry_run or output is None:
        table, warnings = study.dry_run(volumes, clinical, **choices)
        _warn(warnings)
        say(f"The tables can be analysed. The clinical table has {len(table.table):,} women.")
        say(f"Gestational age: {table.ga_source}. SGA: {table.sga_definition or 'not given'}.")
        return

    analysis = study.analyse(volumes, clinical, output, provisional=provisional, **choices)
    _warn(analysis.warnings)
    flow = analysis.tables["exclusions"]
    if analysis.provisional:
        say("PROVISIONAL: the segmentation model is not validated on this study's scans.")
    sga = "" if analysis.n_sga is None else f", {analysis.n_sga:,} with SGA"
    say(f"Scans: {flow.remaining.iloc[0]:,}. Women analysed: {analysis.n:,}{sga}.")
    for step in flow.iloc[1:].itertuples():
        say(f"  {step.excluded:>6,}  {step.description}")
    if analysis.auc is not None:
        limits = " (95% CI {:.3f} to {:.3f})".format(*analysis.auc_ci) if analysis.auc_ci else ""
        say(f"AUC {analysis.auc:.3f}{limits}")
    elif analysis.n:
        say(f"No AUC. {analysis.not_computed['roc']}")
    _warn(
        [reason for part, reason in analysis.not_computed.items() if part in ("logistic", "added_value", "comparison")]
    )
    say(f"Report: {analysis.report}")
    if not analysis.n:
        raise click.ClickException(f"{volumes}: no volume can be analysed. The report says why, and what to do.")


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", err=True)
