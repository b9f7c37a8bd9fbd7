from pathlib import Path

import click

from . import options
from .outcomes import say


@click.command()
@options.scans
def inspect(scans: tuple[Path, ...]) -> None:
    """Say what each file is, or why it cannot be used.

    SCANS are files, folders or a manifest table. No patient details are read from the files.

    Example: placvol inspect scans/
    """
    from placvol.read.discover import find_scans
    from placvol.study.inspect import inspect_scans

    found = find_scans(scans)
    usable = 0
    for inspection in inspect_scans(found.sources):
        lines = [("file", str(inspection.source.path)), *inspection.facts.items()]
        lines += [("note", note) for note in inspection.notes]
        if error := inspection.error:
            verdict = f"cannot be used ({error.code})"
            lines.append(("why", error.message))
        else:
            verdict = f"needs review ({';'.join(inspection.reasons)})" if inspection.reasons else "usable"
            usable += 1
        say(f"{inspection.source.id}: {verdict}")
        for label, text in lines:
            say(f"  {label:<19}{text}")
        say("")
    for note in found.notes:
        say(note)
    say(f"{usable} of {len(found.sources)} scans can be read. Other files ignored: {found.ignored}.")
    if not usable:
        raise click.exceptions.Exit(1)
