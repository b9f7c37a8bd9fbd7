"""The voxels that follow a NIfTI, NRRD or MetaImage header.

ITK's own reading is not safe to measure on. It fills the rest of a cut NIfTI file with zeros, turns NaN
into 0, and takes the voxels of `a.nii.gz` from an `a.nii` that lies beside it.
"""

import gzip
import io
import math
import zlib
from typing import BinaryIO

import numpy as np

from placvol.errors import ScanError
from placvol.read.headers import Header
from placvol.read.opening import corrupt, truncated

CHUNK_BYTES = 1 << 18  # inflating in pieces stays in the cache, and needs no second copy of the image
MAX_PADDING_BYTES = 16


def read_voxels(header: Header, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    voxels = np.empty(math.prod(shape), dtype)
    buffer = voxels.view(np.uint8)
    with header.data_path.open("rb") as file:
        stream = _decompressed(file, header, voxels.nbytes)
        for start in range(0, buffer.size, CHUNK_BYTES):
            chunk = buffer[start : start + CHUNK_BYTES]
            if stream.readinto(chunk.data) < chunk.size:
                raise truncated()
        if len(stream.read(MAX_PADDING_BYTES + 1)) > MAX_PADDING_BYTES:  # this also reaches gzip's checksum
            raise corrupt("it holds more voxels than its header says")
    if header.big_endian:
        voxels.byteswap(inplace=True)
    if (header.slope, header.intercept) != (1, 0):
        with np.errstate(all="ignore"):
            voxels = voxels.astype(np.float32) * header.slope + header.intercept
    return voxels.reshape(shape)


def check_data_file(header: Header) -> None:
    if not header.data_path.is_file():
        raise ScanError("missing", "the file with its voxels is missing. Keep it beside this header file.")


def _decompressed(file: io.BufferedReader, header: Header, length: int) -> io.BufferedIOBase:
    if header.compression == "whole file":
        stream = gzip.GzipFile(fileobj=file)
        stream.seek(header.data_offset)
        return stream
    file.seek(header.data_offset)
    if header.compression == "gzip":
        return gzip.GzipFile(fileobj=file)
    if header.compression == "zlib":
        return io.BytesIO(_inflate(file, length + MAX_PADDING_BYTES + 1))
    return file


def _inflate(file: BinaryIO, limit: int) -> bytes:
    inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # 32: MetaImage allows a zlib or a gzip wrapper
    data = inflater.decompress(file.read(2 * limit + 1024), limit)
    if not inflater.eof and len(data) < limit:
        raise truncated()
    return data
