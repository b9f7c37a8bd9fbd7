"""Run one function over many items, in worker processes that may die or hang without harming the rest.

Python's own pools give up on every task when one worker dies, cannot stop a task, and rerun the
caller's script on Windows and macOS. These workers are plain child processes that talk over pipes.
"""

import ctypes
import errno
import faulthandler
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from placvol.errors import PlacvolError

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # what is being done, how many are done, and of how many

POLL_S = 0.1  # on Windows, Ctrl-C cannot end a wait that has no time limit
_THREAD_LIMITS = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)  # fmt: skip
_START = "import sys; sys.path[:] = sys.argv[1:]; from placvol.workers import serve; serve()"
_NO_MEMORY = re.compile("bad_alloc|bad allocation|Failed to allocate memory")  # as onnxruntime and ITK say it
_GRACE_S = 10
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Lost:
    """Stands for the result of an item whose worker died or ran out of time."""

    code: str
    message: str


# Takes a function, its items and a time limit, and yields as `in_workers` does.
Spread = Callable[[Callable[[Any], Any], Sequence[Any], float], Iterator[tuple[int, Any]]]


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` of a caller who wants none."""


def usable_cores() -> int:
    """Within the process's affinity, a container's quota, and a SLURM job's share even where nothing enforces it."""
    from joblib import cpu_count  # slow to import, and workers never ask

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(cpu_count(), max(int(granted), 1)) if granted.isdecimal() else cpu_count()


def threads_each(jobs: int | None, items: int) -> int:
    """Threads for each worker, when there are fewer items than cores."""
    return max((jobs or usable_cores()) // items, 1) if items else 1


class Worker:
    """One child process, started when it is first needed and again after it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def call(
        self, function: Callable[[Any], Any], item: Any, time_limit_s: float, is_unwanted: Callable[[], bool]
    ) -> Any:
        """The result, a `Lost`, or an exception for the caller to raise. After a crash it tries once more."""
        request = pickle.dumps((pickle.dumps((function, item)), time_limit_s))
        answer = self._ask(request, time_limit_s, is_unwanted)
        if isinstance(answer, Lost) and answer.code == "crashed" and not is_unwanted():
            return self._ask(request, time_limit_s, is_unwanted)
        return answer

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _ask(self, request: bytes, time_limit_s: float, is_unwanted: Callable[[], bool]) -> Any:
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        deadline, answered = time.monotonic() + time_limit_s, threading.Event()

        def watch() -> None:
            while not answered.wait(POLL_S):
                if time.monotonic() >= deadline or is_unwanted():
                    process.kill()

        threading.Thread(target=watch, daemon=True).start()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            if time.monotonic() >= deadline:
                return Lost("timed_out", f"It took over the limit of {time_limit_s:g} s.")
            return Lost(
                "crashed", f"Its worker died with status {process.returncode}. If memory ran out, use fewer jobs."
            )
        finally:
            answered.set()


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-c", _START, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | dict.fromkeys(_THREAD_LIMITS, "1"),
        # Ctrl-C is the parent's to handle.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def in_workers(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    jobs: int | None = None,
    time_limit_s: float = 3600,
) -> Iterator[tuple[int, Result | Lost]]:
    """Yield each item's index and result as it is ready. See `_as_answer` for exceptions."""
    waiting, over = deque(range(len(items))), threading.Event()
    answers: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()

    def work() -> None:
        with closing(Worker()) as worker, suppress(IndexError):  # none is left waiting
            while not over.is_set():
                index = waiting.popleft()
                try:
                    answers.put((index, worker.call(function, items[index], time_limit_s, over.is_set)))
                except Exception as error:
                    answers.put((index, error))

    count = len(items) and min(jobs or usable_cores(), len(items))
    threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        for _ in range(len(items)):
            index, answer = next_ready(answers)
            if isinstance(answer, Exception):
                raise answer
            yield index, answer
    finally:
        over.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


def next_ready(ready: "queue.SimpleQueue[Result]", check: Callable[[], None] = lambda: None) -> Result:
    """Wait in short spells, between which `check` may raise."""
    while True:
        with suppress(queue.Empty):
            return ready.get(timeout=POLL_S)
        check()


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
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return Lost("out_of_memory", "Memory ran out. Use fewer jobs.")
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return Lost("name_too_long", "Its name is too long for an output file. Shorten it.")
    if isinstance(error, OSError) and error.errno in (errno.EINVAL, errno.EILSEQ) and error.filename:
        return Lost("bad_name", "The output drive does not allow its name. Rename it, or give it an id in a manifest.")
    if isinstance(error, PlacvolError | OSError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]  # the error's own text could quote the file
    return Lost("internal_error", f"{type(error).__name__} in {place.name}, line {place.lineno}. Please report it.")


def serve() -> None:
    """A worker's life: answer calls until the parent closes the pipe or dies."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)  # on Windows, loading a library can wait on a thread that is reading standard input
    os.dup2(nowhere, 1)  # a library that prints must not write into the pipe
    calls: queue.SimpleQueue[tuple[bytes, float]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    # Code stuck in C may never let `listen` run. Linux then kills the orphan; elsewhere, faulthandler's timer does.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    while True:
        call, time_limit_s = calls.get()
        faulthandler.dump_traceback_later(time_limit_s + _GRACE_S, file=nowhere, exit=True)
        try:
            function, item = pickle.loads(call)
            result = function(item)
        except Exception as error:
            result = _as_answer(error)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(result, answers)
        answers.flush()
