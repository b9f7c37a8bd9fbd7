"""Telling what a file is from its first bytes, and naming it in errors."""

import errno
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from placvol.errors import ScanError

KRETZ_MAGIC = b"KRETZFILE 1.0   "
GZIP_MAGIC = b"\x1f\x8b"
DICOMDIR_CLASS = b"1.2.840.10008.1.3.10"
COPY_AGAIN = "Copy or export it again."


class Kind(StrEnum):
    KRETZ = "kretz"
    DICOM = "dicom"
    NIFTI = "nifti"
    NRRD = "nrrd"
    METAIMAGE = "metaimage"
    DICOMDIR = "dicomdir"
    ARCHIVE = "archive"
    EMPTY = "empty"
    UNKNOWN = "unknown"


IMAGE_KINDS = (Kind.NIFTI, Kind.NRRD, Kind.METAIMAGE)
SCAN_KINDS = (Kind.KRETZ, Kind.DICOM, *IMAGE_KINDS)


def identify(path: Path) -> Kind:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise ScanError("unreadable", "it is not a file, or is a closed folder. Check its path and permissions.")
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        return Kind.EMPTY
    if start.startswith(b"KRETZFILE"):
        return Kind.KRETZ
    if start[128:132] == b"DICM":
        return Kind.DICOMDIR if DICOMDIR_CLASS in start[:256] else Kind.DICOM
    if start.startswith(b"NRRD000"):
        return Kind.NRRD
    if start.startswith(b"PK\x03\x04"):
        return Kind.ARCHIVE
    if re.match(rb"(?:[^\0\n]*\n)*?[ \t]*NDims[ \t]*=", start):
        return Kind.METAIMAGE
    if start.startswith(GZIP_MAGIC):
        with suppress(zlib.error):
            start = zlib.decompressobj(31).decompress(start, 348)
    # The first field of NIfTI-1, NIfTI-2 and Analyze is the header's length, in either byte order.
    if {int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")} & {348, 540}:
        return Kind.NIFTI
    return Kind.UNKNOWN


def truncated() -> ScanError:
    return ScanError("truncated", f"the file ends early, as after an interrupted copy. {COPY_AGAIN}")


def corrupt(cause: str) -> ScanError:
    return ScanError("corrupt", f"the file is damaged: {cause}. {COPY_AGAIN}")


@contextmanager
def errors_naming(name: str | Path) -> Iterator[None]:
    """Turn every failure to read into a `ScanError` whose message starts with the file's name."""
    try:
        yield
        return
    except ScanError as error:
        failure = error
    except EOFError:
        failure = truncated()
    except (zlib.error, gzip.BadGzipFile):
        failure = corrupt("its compressed data fail their check")
    except FileNotFoundError:
        failure = ScanError("missing", "there is no such file. Check its path.")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # from a scratch file, and no fault of this one
            raise
        cause = f"the file cannot be read ({error.strerror})."
        failure = ScanError("unreadable", f"{cause} Check its permissions and the drive.")
    raise ScanError(failure.code, f"{name}: {failure.message}") from None
