"""What NIfTI, NRRD and MetaImage headers really state.

ITK cannot be asked: it reports an absent or zero spacing as 1 mm, and drops the units of NRRD and MetaImage.
Nor is it shown any free text, since a long `Name` or a bad `labels` line crashes the whole process.
"""

import gzip
import math
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from placvol.errors import ScanError
from placvol.read.limits import no_spacing
from placvol.read.opening import GZIP_MAGIC, Kind, corrupt, truncated
from placvol.read.slicer import Segmentation, parse_segmentation, without_layers

NOTE_KEY = "ITK_FileNotes"
MAX_TEXT_HEADER_BYTES = 4_000_000
NIFTI_MM_PER_UNIT = {1: 1000.0, 2: 1.0, 3: 0.001}
NRRD_GEOMETRY = (
    "type", "dimension", "space", "spacedimension", "sizes", "spacedirections", "spacings", "spaceorigin",
    "kinds", "axismins", "axismaxs", "centers", "centerings", "endian",
)  # fmt: skip
METAIMAGE_NUMBERS = (
    "NDims", "DimSize", "ElementSpacing", "ElementSize", "ElementNumberOfChannels",
    "Offset", "Position", "Origin", "TransformMatrix", "Rotation", "Orientation",
)  # fmt: skip
MM_PER_UNIT = {
    "": 1.0, "?": 1.0, "mm": 1.0, "millimeter": 1.0, "millimetre": 1.0,
    "cm": 10.0, "centimeter": 10.0, "centimetre": 10.0,
    "m": 1000.0, "meter": 1000.0, "metre": 1000.0,
    "um": 0.001, "micron": 0.001, "micrometer": 0.001, "micrometre": 0.001,
}  # fmt: skip


@dataclass(frozen=True)
class Header:
    geometry: bytes  # the header cut down to its geometry and voxel type, for ITK to interpret
    spacing: tuple[float, ...]  # in the units that ITK reports; empty if the file states none
    note: str
    data_path: Path
    data_offset: int
    compression: Literal["none", "gzip", "zlib", "whole file"]
    big_endian: bool
    unit_names: tuple[str, ...] = ()
    spacing_conflict: bool = False
    slope: float = 1.0
    intercept: float = 0.0
    segmentation: Segmentation | None = None  # of a file from 3D Slicer, whose layers `geometry` leaves out

    @property
    def mm_per_unit(self) -> float:
        scales = {MM_PER_UNIT.get(name.lower().removesuffix("s") or name) for name in self.unit_names} or {1.0}
        scale = scales.pop()
        if scales or scale is None:
            raise no_spacing()
        return scale


def read_header(path: Path, kind: Kind) -> Header:
    try:
        return {Kind.NIFTI: _nifti, Kind.NRRD: _nrrd, Kind.METAIMAGE: _metaimage}[kind](path)
    except (ValueError, OverflowError):
        raise corrupt("its header has a field that is not a number") from None


def _nifti(path: Path) -> Header:
    with path.open("rb") as file:
        zipped = file.peek(2).startswith(GZIP_MAGIC)
        raw = bytearray((gzip.GzipFile(fileobj=file) if zipped else file).read(348))
    if len(raw) < 348:
        raise truncated()
    if raw[344:] != b"n+1\0":
        raise _unsupported("it is NIfTI-2, Analyze or a .hdr and .img pair")
    order = "<" if raw[0] else ">"
    pixdim = np.abs(struct.unpack_from(f"{order}3f", raw, 80))
    offset, slope, intercept = struct.unpack_from(f"{order}3f", raw, 108)
    (has_sform,) = struct.unpack_from(f"{order}h", raw, 254)
    sform = np.reshape(struct.unpack_from(f"{order}12f", raw, 280), (3, 4))[:, :3]
    if not 348 <= offset < 2**30:
        raise corrupt("its header does not say where the voxels start")
    mm_per_unit = NIFTI_MM_PER_UNIT.get(raw[123] & 0x07)  # ITK converts these units itself
    unstated = mm_per_unit is None and (pixdim == 1).all()
    scaled = math.isfinite(slope) and slope != 0
    note = raw[148:228].partition(b"\0")[0].decode("latin-1")
    raw[108:120], raw[148:252] = struct.pack(f"{order}3f", 352, 0, 0), bytes(104)
    return Header(
        spacing=() if unstated else tuple((pixdim * (mm_per_unit or 1)).tolist()),
        note=note,
        data_path=path,
        data_offset=int(offset),
        compression="whole file" if zipped else "none",
        big_endian=order == ">",
        spacing_conflict=has_sform > 0 and not np.allclose(np.linalg.norm(sform, axis=0), pixdim, rtol=0.003),
        slope=slope if scaled else 1.0,
        intercept=intercept if scaled and math.isfinite(intercept) else 0.0,
        geometry=bytes(raw) + bytes(4),
    )


def _nrrd(path: Path) -> Header:
    lines, end = _text_header(path, last_line=rb"^\r?\n")
    pairs = (line.partition(": ") for line in lines)
    fields = {key.lower().replace(" ", ""): value.strip() for key, found, value in pairs if found}
    notes = [line.partition(":=")[2].strip() for line in lines if line.startswith(f"{NOTE_KEY}:=")]
    if segmentation := parse_segmentation(lines, fields):
        fields = without_layers(fields)
    geometry = [f"{key}: {fields[key][:400]}" for key in NRRD_GEOMETRY if key in fields]
    encoding = fields.get("encoding", "").lower()
    if end is None and "datafile" not in fields:
        raise truncated()
    if encoding not in ("raw", "gzip", "gz") or fields.get("lineskip", "0") != "0":
        raise _unsupported("its voxels are neither raw nor gzip-compressed")
    vectors = re.findall(r"\((.*?)\)", fields.get("spacedirections", ""))
    spacing = [math.hypot(*_floats(vector.split(","))) for vector in vectors]
    return Header(
        spacing=tuple(spacing) or _floats(fields.get("spacings", "").split()),
        note=notes[0] if notes else "",
        geometry="\n".join(["NRRD0005", *geometry, "encoding: raw", "", ""]).encode(),
        data_path=_data_path(path, fields.get("datafile"), fields.get("byteskip")),
        data_offset=0 if "datafile" in fields else end or 0,
        compression="none" if encoding == "raw" else "gzip",
        big_endian=fields.get("endian", "").lower() == "big",
        unit_names=tuple((fields.get("spaceunits") or fields.get("units", "")).replace('"', " ").split()),
        segmentation=segmentation,
    )


def _metaimage(path: Path) -> Header:
    lines, end = _text_header(path, last_line=rb"^[ \t]*ElementDataFile[ \t]*=.*$\n?")
    if end is None:
        raise truncated()
    fields = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}

    def is_true(key: str, default: str = "") -> bool:
        return fields.get(key, default).startswith(("T", "t", "1"))

    if not is_true("BinaryData", "True"):
        raise _unsupported("its voxels are stored as text")
    if fields.get("NDims") not in ("2", "3", "4"):  # ITK's parser trusts this number
        raise corrupt("its number of dimensions is invalid")
    local = fields["ElementDataFile"].upper() == "LOCAL"
    return Header(
        spacing=_floats(fields.get("ElementSpacing", fields.get("ElementSize", "")).split()),
        note=fields.get(NOTE_KEY, ""),
        data_path=_data_path(path, None if local else fields["ElementDataFile"], fields.get("HeaderSize")),
        data_offset=end if local else 0,
        compression="zlib" if is_true("CompressedData") else "none",
        big_endian=is_true("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB", "")),
        unit_names=(fields.get("DistanceUnits", ""),),
        geometry=_metaimage_geometry(fields),
    )


def _metaimage_geometry(fields: dict[str, str]) -> bytes:
    numbers = {key: fields[key].split() for key in METAIMAGE_NUMBERS if key in fields}
    lines = [f"{key} = {' '.join(f'{float(word):.17g}' for word in numbers[key][:16])}" for key in numbers]
    lines += [f"ElementType = {fields.get('ElementType', '')[:20]}", "ElementDataFile = LOCAL", ""]
    return "\n".join(lines).encode()


def _text_header(path: Path, last_line: bytes) -> tuple[list[str], int | None]:
    """The header's lines, and the position after its last line if that is found."""
    with path.open("rb") as file:
        start = file.read(MAX_TEXT_HEADER_BYTES)
    match = re.search(last_line, start, re.MULTILINE)
    end = match.end() if match else None
    return start[:end].decode("utf-8", "replace").split("\n"), end


def _data_path(path: Path, name: str | None, skip: str | None) -> Path:
    if skip not in (None, "0", "-1"):  # -1 puts the voxels at the end, and the length check covers that
        raise _unsupported("its voxels follow another program's header")
    if name is None:
        return path
    if name.startswith("LIST") or re.search(r"%\d*d\S*\s+-?\d", name):
        raise _unsupported("its voxels are spread over several files")
    return path.parent / name


def _floats(words: Iterable[str]) -> tuple[float, ...]:
    return tuple(abs(float(word)) for word in words)


def _unsupported(cause: str) -> ScanError:
    return ScanError("unsupported", f"{cause}. Save it as one .nii.gz file, for example from 3D Slicer.")
