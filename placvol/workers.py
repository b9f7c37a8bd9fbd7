"""Run one function over many items, in worker processes that may die or hang without harming the rest.

Python's own pools give up on every task when one worker dies, cannot stop a task, and rerun the
caller's script on Windows and macOS. These workers are plain child processes that talk over pipes.
"""

import errno
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from placvol.errors import PlacvolError

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # what is being done, how many are done, and of how many

_THREAD_LIMITS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"
_START = "import sys; sys.path[:] = sys.argv[1:]; from placvol.workers import serve; serve()"


@dataclass(frozen=True)
class Lost:
    """Stands for the result of an item whose worker died or ran out of time."""

    code: str
    message: str


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` of a caller who wants none."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_each(jobs: int | None, items: int) -> int:
    """Threads for each worker, when there are fewer items than cores."""
    return max((jobs or usable_cores()) // max(items, 1), 1)


class _Worker:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[[Any], Any], item: Any, time_limit_s: float) -> Any:
        process = self.process = self.process or subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(_THREAD_LIMITS, "1"),
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        assert process.stdin and process.stdout
        started, timer = time.monotonic(), threading.Timer(time_limit_s, process.kill)
        timer.start()
        try:
            pickle.dump(pickle.dumps((function, item)), process.stdin)
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.stop()
            if time.monotonic() - started >= time_limit_s:
                return Lost("timed_out", f"It took over the limit of {time_limit_s:g} s.")
            return Lost(
                "crashed",
                f"Its worker died with status {process.returncode}. If memory ran out, use fewer jobs.",
            )
        finally:
            timer.cancel()
        if isinstance(result, Exception):
            raise result
        return result

    def stop(self) -> None:
        process, self.process = self.process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def in_workers(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    jobs: int | None = None,
    time_limit_s: float = 3600,
) -> Iterator[tuple[int, Result | Lost]]:
    """Yield each item's index and result as it is ready. See `_as_answer` for exceptions."""
    workers = [_Worker() for _ in range(min(jobs or usable_cores(), len(items)))]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def call(item: Item) -> Result | Lost:
        worker = idle.get()
        try:
            return worker.call(function, item, time_limit_s)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers) or 1)
    try:
        indices = {threads.submit(call, item): index for index, item in enumerate(items)}
        for future in as_completed(indices):
            yield indices.pop(future), future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            if process := worker.process:
                process.kill()
        threads.shutdown()
        for worker in workers:
            worker.stop()


def all_in_workers(
    function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None, task: str, progress: Progress
) -> list[Result]:
    """Every result, in order, for work that is of no use with a part missing."""
    results: dict[int, Result] = {}
    progress(task, 0, len(items))
    for index, result in in_workers(function, items, jobs):
        if isinstance(result, Lost):
            raise PlacvolError(f"{task} stopped at item {index + 1}. {result.message}")
        results[index] = result
        progress(task, len(results), len(items))
    return [results[index] for index in range(len(items))]


def _as_answer(error: Exception) -> Exception | Lost:
    """A wrong setting or a full disk would fail every item, and is raised. Anything else loses just this one."""
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return Lost("name_too_long", "Its name is too long for an output file. Shorten it.")
    if isinstance(error, PlacvolError | OSError):
        return error
    if isinstance(error, MemoryError):
        return Lost("out_of_memory", "Memory ran out. Use fewer jobs.")
    place = traceback.extract_tb(error.__traceback__)[-1]  # the error's own text could quote the file
    return Lost("internal_error", f"{type(error).__name__} in {place.name}, line {place.lineno}. Please report it.")


def serve() -> None:
    """A worker's life: answer calls until the parent closes the pipe or dies."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not write into the pipe
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            function, item = pickle.loads(calls.get())
            result = function(item)
        except Exception as error:
            result = _as_answer(error)
        pickle.dump(result, answers)
        answers.flush()
