"""Watching the processes that a test starts."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

# Loaded by every Python process that is given `guarded`. It stops and records any use of the network past loopback.
_GUARD = """
import sys

def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind", "socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[:2] if event.startswith("socket.get") else arguments[1]
        with open({log!r}, "a") as log:
            print(event, *address[:2], file=log)
        if address[0] not in ("127.0.0.1", "::1"):
            raise OSError("not loopback")

sys.addaudithook(audit)
"""


def guarded(folder):
    """An environment, and the file in which its processes log each address that they use."""
    folder.mkdir()
    (log := folder / "sockets.log").touch()
    (folder / "sitecustomize.py").write_text(_GUARD.format(log=str(log)))
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parent)])}, log


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def children(process=None):
    return psutil.Process(process and process.pid).children(recursive=True)


def have_ended(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True
