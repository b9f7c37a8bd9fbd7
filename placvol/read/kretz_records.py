"""The records of a Kretz stream: a group, an element, a length and a payload, end to end."""

import struct
from typing import BinaryIO

import numpy as np

from placvol.errors import ScanError
from placvol.read.opening import KRETZ_MAGIC, corrupt, truncated

Tag = tuple[int, int]
MAX_RECORDS = 100_000
MAX_FIELD_BYTES = 8 * 65535  # the longest angle table


class Records:
    """An index of the stream in `file[start:end]`. Payloads stay on disk until they are asked for."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file = file
        self._spans: dict[Tag, list[tuple[int, int]]] = {}
        position = start + len(KRETZ_MAGIC)
        if position > end:
            raise truncated()
        if self._read(start, len(KRETZ_MAGIC)) != KRETZ_MAGIC:
            raise ScanError(
                "unsupported", "its volume is not in Kretz format 1.0. Export it from 4D View as a .vol file."
            )
        for _ in range(MAX_RECORDS):
            if position + 8 > end:
                raise truncated()
            group, element, length = struct.unpack("<HHI", self._read(position, 8))
            if group == element == 0xFFFF:
                return
            self._spans.setdefault((group, element), []).append((position + 8, length))
            position += 8 + length
        raise corrupt("its records never end")

    def __contains__(self, tag: Tag) -> bool:
        return tag in self._spans

    def has_group(self, group: int) -> bool:
        return any(tag[0] == group for tag in self._spans)

    def length(self, tag: Tag) -> int:
        return sum(length for _, length in self._spans.get(tag, ()))

    def numbers(self, tag: Tag, dtype: str) -> np.ndarray:
        """The values of a record; none if it is absent."""
        if self.length(tag) > MAX_FIELD_BYTES:
            raise _malformed(tag)
        payload, *others = {self._read(*span) for span in self._spans.get(tag, ())} or {b""}
        if others or len(payload) % np.dtype(dtype).itemsize:
            raise _malformed(tag)
        return np.frombuffer(payload, dtype)

    def number(self, tag: Tag, dtype: str = "<f8") -> float | None:
        values = self.numbers(tag, dtype)
        if values.size > 1:
            raise _malformed(tag)
        return values.item() if values.size else None

    def text(self, tag: Tag) -> str:
        position, length = self._spans.get(tag, [(0, 0)])[0]
        text = self._read(position, min(length, 64)).partition(b"\0")[0].decode("cp1252", "ignore")
        return " ".join("".join(filter(str.isprintable, text)).split())

    def voxels(self, tag: Tag, shape: tuple[int, ...]) -> np.ndarray:
        (position, length), *others = self._spans[tag]
        if others or length != np.prod(shape):
            raise corrupt("the number of voxels does not match its dimensions")
        voxels = np.empty(shape, np.uint8)
        self._file.seek(position)
        if self._file.readinto(voxels) != length:  # type: ignore[attr-defined]
            raise truncated()
        return voxels

    def _read(self, position: int, length: int) -> bytes:
        self._file.seek(position)
        payload = self._file.read(length)
        if len(payload) < length:
            raise truncated()
        return payload


def _malformed(tag: Tag) -> ScanError:
    return corrupt(f"record ({tag[0]:04X},{tag[1]:04X}) has the wrong length or two different values")
