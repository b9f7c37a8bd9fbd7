"""Work for workers. It stands apart so that they start quickly."""

import os
import re
import time
from pathlib import Path

from placvol.errors import PlacvolError


def misbehave(order):
    if order == "die":
        os._exit(7)
    if order == "hang":
        time.sleep(600)
    if order == "fill":
        bytearray(1 << 60)
    if order == "fill_in_c":
        raise PlacvolError("model.onnx failed: std::bad_alloc")
    if order.startswith("stick "):  # in C, holding the interpreter's lock
        Path(order.removeprefix("stick ")).touch()
        re.match("(a+)+b", "a" * 99)
    if order == "bug":
        raise KeyError("Secret")
    if order == "raise":
        raise PlacvolError("as asked")
    os.write(1, b"noise")
    return os.getpid()
