"""A progress bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from .options import is_quiet

if TYPE_CHECKING:
    from placvol.workers import Progress

_LOG_EVERY_S = 30


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, quiet=is_quiet())
    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(*columns, "left", console=console, transient=True, disable=not console.is_terminal)
    row, logged_at = bar.add_task("Starting", total=None), time.monotonic()

    def show(task: str, done: int, total: int) -> None:
        nonlocal logged_at
        state = bar.tasks[0]
        if task != state.description or done < state.completed:
            bar.reset(row, description=task, total=total, completed=done)
        bar.update(row, completed=done)
        if bar.disable and time.monotonic() - logged_at > _LOG_EVERY_S and state.time_remaining:
            console.print(f"{task}: {done} of {total}, {timedelta(seconds=state.time_remaining)} left")
            logged_at = time.monotonic()

    with bar:
        yield show
