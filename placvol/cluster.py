"""Spread work over a Dask cluster.

A Dask task only hands its item to a child process, the same kind that a local run uses. So an item that crashes or
hangs costs no Dask worker, and its time limit can be enforced.
"""

import pickle
import queue
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from placvol import __version__
from placvol.errors import PlacvolError
from placvol.workers import Lost, Spread, Worker, next_ready

_LIBRARIES = "numpy", "scipy", "onnxruntime", "SimpleITK"
_IDLE_S = 3  # a child that gets no further item in this time is ended, whatever became of its run
_this_thread = threading.local()


@contextmanager
def connect(address: str, shared: Sequence[Path], warn: Callable[[str], None]) -> Iterator[Spread]:
    """Talk to this scheduler and to nothing else. Every worker must see the paths in `shared`."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise PlacvolError(
            '--scheduler needs more packages. In placvol\'s folder, run: pip install ".[cluster]"'
        ) from None
    try:
        resolve_address(address)  # a client that fails on this cannot be closed cleanly
        client = Client(address, set_as_default=False, direct_to_workers=False)
    except (OSError, ValueError, TypeError) as error:
        raise PlacvolError(
            f"No Dask scheduler answers at {address} ({error}). Start one, and give its address, as in tcp://HOST:8786."
        ) from error
    try:
        if not client.nthreads():
            warn(f"The scheduler at {address} has no workers yet. The run will wait for one.")
        yield partial(_in_cluster, client, tuple(shared))
    finally:
        client.close()


def _in_cluster(
    client: Any, shared: Sequence[Path], function: Callable[[Any], Any], items: Sequence[Any], time_limit_s: float
) -> Iterator[tuple[int, Any]]:
    from distributed import KilledWorker

    run, address = secrets.token_hex(8), client.scheduler.address
    checked = partial(_checked, _versions(), shared)
    stopped = PlacvolError(f"The Dask scheduler at {address} stopped or dropped the work. Run again to resume.")

    def check() -> None:
        if client.status != "running":
            raise stopped

    def answers(indices: Sequence[int]) -> Iterator[tuple[int, Any]]:
        # As bytes, an item shows in no Dask log, and is not opened by a placvol of another version.
        calls = [pickle.dumps((function, items[index])) for index in indices]
        task = partial(_on_dask_worker, run, checked, time_limit_s)
        pending = dict(zip(client.map(task, calls, key=f"placvol-{run}", pure=False), indices, strict=True))
        ready: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in pending:
            future.add_done_callback(ready.put)
        while pending:
            future = next_ready(ready, check)
            try:
                answer = future.result()
            except KilledWorker as error:
                answer = error
            except ImportError as error:
                raise PlacvolError(f"A worker of {address} lacks {error.name}. Install placvol there.") from error
            except Exception as error:
                raise stopped from error
            if isinstance(answer, PlacvolError | OSError):
                raise answer
            yield pending.pop(future), pickle.loads(answer) if isinstance(answer, bytes) else answer

    # Dask blames every item that waited on a worker when it died, so each of those gets a try by itself.
    suspects = []
    for index, answer in answers(range(len(items))):
        if isinstance(answer, KilledWorker):
            suspects.append(index)
        else:
            yield index, answer
    lost = Lost("crashed", "Each Dask worker that took it died. If memory ran out, give the workers more.")
    for index in suspects:
        ((_, answer),) = answers([index])
        yield index, lost if isinstance(answer, KilledWorker) else answer


def _on_dask_worker(run: str, checked: Callable[[bytes], bytes], time_limit_s: float, call: bytes) -> Any:
    from distributed import get_worker

    dask_worker = get_worker()
    state = dask_worker.state.tasks[dask_worker.get_current_task()]
    with _child_of(run) as child:
        # Dask cannot stop a task. When the run is gone it marks it, and the child must not write any more.
        return child.call(checked, call, time_limit_s, lambda: state.state == "cancelled")


@contextmanager
def _child_of(run: str) -> Iterator[Worker]:
    """A child keeps its model, so it serves one run only."""
    earlier_run, child, timer = getattr(_this_thread, "kept", (run, Worker(), None))
    if timer:
        timer.cancel()
        timer.join()
    if earlier_run != run:
        child.close()
    try:
        yield child
    finally:
        timer = threading.Timer(_IDLE_S, child.close)
        timer.start()
        _this_thread.kept = run, child, timer


def _checked(versions: str, shared: Sequence[Path], call: bytes) -> bytes:
    if versions != _versions():
        raise PlacvolError(f"A Dask worker has {_versions()}, and this computer {versions}. Install the same on both.")
    if unseen := [path for path in shared if not path.exists()]:
        raise PlacvolError(f"A Dask worker cannot see {unseen[0]}. Put it on a drive that all share at the same path.")
    function, item = pickle.loads(call)
    return pickle.dumps(function(item))


@cache
def _versions() -> str:
    return ", ".join([f"placvol {__version__}", *(f"{name} {version(name)}" for name in _LIBRARIES)])
