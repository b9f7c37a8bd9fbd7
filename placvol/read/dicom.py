"""Finding the Kretz stream inside a DICOM file. Nothing else is taken from the file."""

import io
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pydicom
from pydicom.dataelem import RawDataElement

from placvol.errors import ScanError
from placvol.read.opening import corrupt, truncated

PRIVATE_GROUP = 0x7FE1
SOP_CLASS, MODALITY, ROWS, PIXEL_DATA = 0x00080016, 0x00080060, 0x00280010, 0x7FE00010
ENHANCED_US_VOLUME = b"1.2.840.10008.5.1.4.1.1.6.2"
UNDEFINED_LENGTH = 0xFFFFFFFF
EXPORT_VOLUME = "Export the 3D volume from a Voluson or 4D View as a .vol file, with compression off."

_quiet_lock = threading.Lock()


def find_kretz_stream(path: Path) -> tuple[int, int]:
    """Where the stream starts and ends in the file."""
    size = path.stat().st_size
    elements = _raw_elements(path, size)
    creators = {block: _value(elements, PRIVATE_GROUP << 16 | block) for block in range(0x10, 0x100)}
    blocks = [block for block, creator in creators.items() if creator == b"KRETZ_US"]
    tags = [PRIVATE_GROUP << 16 | block << 8 | 0x01 for block in blocks]
    streams = [elements[tag] for tag in tags if tag in elements and elements[tag].length]
    if len(streams) > 1:
        raise ScanError("unsupported", f"it holds several volumes. {EXPORT_VOLUME}")
    if streams:
        start, end = streams[0].value_tell, streams[0].value_tell + streams[0].length
        if end > size:
            raise truncated()
        return start, end

    # pydicom reads a cut file without complaint, and what is left of one looks like a screenshot.
    last = elements[max(elements)] if elements else None
    ends_early = last and last.length != UNDEFINED_LENGTH and last.value_tell + last.length != size
    lacks_parts = not elements or (ROWS in elements and PIXEL_DATA not in elements)
    if ends_early or lacks_parts or (tags and max(elements) < tags[0]):
        raise truncated()
    if any(creator.startswith(b"GEMS_Ultrasound_MovieGroup") for creator in creators.values()):
        raise ScanError("unsupported", f"it is in another GE format, as from a Vivid scanner. {EXPORT_VOLUME}")
    if _value(elements, SOP_CLASS) == ENHANCED_US_VOLUME:
        raise ScanError("unsupported", "it is an Enhanced US Volume. Convert it to NIfTI or NRRD.")
    if PIXEL_DATA not in elements or _value(elements, MODALITY) not in (b"US", b"OT", b""):
        raise ScanError("not_a_scan", f"it is DICOM, but not an ultrasound image. {EXPORT_VOLUME}")
    raise ScanError(
        "screenshot_only",
        "it holds only a screenshot or a clip. The volume was not saved, or an anonymiser removed it with "
        f"the private tags. {EXPORT_VOLUME}",
    )


def _raw_elements(path: Path, size: int) -> dict[int, RawDataElement]:
    """The top-level elements, undecoded, with long values left on disk."""
    with BoundedReader(path, size) as file, quiet():
        try:
            dataset = pydicom.dcmread(file, defer_size=256)
        except (ScanError, MemoryError):
            raise
        except Exception:  # pydicom raises many types, and their messages can quote the patient's details
            raise (truncated() if file.ran_out else corrupt("its DICOM header is invalid")) from None
    # A sequence of undefined length is the one thing that pydicom has already parsed.
    return {
        int(tag): element
        if isinstance(element, RawDataElement)
        else RawDataElement(tag, None, UNDEFINED_LENGTH, None, 0, False, True)
        for tag, element in dataset.items()
    }


def _value(elements: dict[int, RawDataElement], tag: int) -> bytes:
    value = elements[tag].value if tag in elements else None
    return value.strip(b" \0") if isinstance(value, bytes) else b""


class BoundedReader(io.BufferedReader):
    """A file on which a false length cannot cause a large allocation."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(io.FileIO(path))
        self._size = size
        self.ran_out = False

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:  # pydicom asks for everything only to inflate it, without any limit
            raise ScanError("unsupported", f"it is stored as deflated DICOM. {EXPORT_VOLUME}")
        data = super().read(min(size, self._size))
        self.ran_out |= len(data) < size
        return data


@contextmanager
def quiet() -> Iterator[None]:
    """pydicom quotes values in its warnings and its log."""
    logger = logging.getLogger("pydicom")
    with _quiet_lock, warnings.catch_warnings(action="ignore"):
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        finally:
            logger.disabled = was_disabled
