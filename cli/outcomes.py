"""Telling the user what became of each input."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import is_quiet

if TYPE_CHECKING:
    import pandas as pd

    from placvol.study.outcome import Outcome

_FAILURES_SHOWN = 10


def say(line: str, err: bool = False) -> None:
    """A file's name can hold escape sequences, which a terminal would obey."""
    if is_quiet() and not err:
        return
    line = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"  # a log on Windows is not UTF-8
    click.echo(line.encode(encoding, "backslashreplace").decode(encoding), err=err)


def tally(table: "pd.DataFrame", things: str, file: str, ignored: int) -> None:
    """The first failures of a table of results, and how many rows have each status."""
    failed = table[table["status"] == "failed"]
    for row in failed.head(_FAILURES_SHOWN).itertuples():
        say(f"{row.id} failed ({row.reason}): {row.message}", err=True)
    if len(failed) > _FAILURES_SHOWN:
        say(f"{len(failed) - _FAILURES_SHOWN} more failed; see {file}.", err=True)
    counts = ", ".join(f"{count} {status}" for status, count in table["status"].value_counts().items())
    simulated = f" The {things} are simulated." if table["simulated"].any() else ""
    say(f"{things.capitalize()}: {len(table)} ({counts}). Other files ignored: {ignored}.{simulated}")


def report(outcomes: Sequence["Outcome"], output: Path) -> None:
    """Exits with status 1 if no input gave a result."""
    for each in outcomes:
        if each.status == "failed":
            say(f"{each.id} failed ({each.reason}): {each.message}", err=True)
        elif len(outcomes) == 1 or each.message:
            volume = f"{each.volume_ml:.1f} mL" if each.volume_ml is not None else ""
            facts = (
                volume,
                each.position,
                each.status,
                each.reason,
                "simulated" * each.simulated,
                each.message,
            )
            if any(facts):
                say(f"{each.id}: {', '.join(filter(None, facts))}")
    done = sum(each.status != "failed" for each in outcomes)
    say(f"{done} of {len(outcomes)} done: {output}")
    if not done:
        raise click.exceptions.Exit(1)
