"""Reading a scan in any supported format. The content decides the format; the name never does."""

from dataclasses import replace
from pathlib import Path

from placvol.errors import ScanError
from placvol.read.itk import read_image_scan
from placvol.read.kretz import read_kretz
from placvol.read.kretz_records import Records
from placvol.read.opening import COPY_AGAIN, IMAGE_KINDS, SCAN_KINDS, Kind, errors_naming, identify
from placvol.read.scan import Scan


def read_scan(path: Path) -> Scan:
    """The 3D grey volume in a file. Raises `ScanError`, and nothing else, if it has none that is usable."""
    with errors_naming(path.name):
        kind = identify(path)
        if kind not in SCAN_KINDS:
            raise _refusal(path, kind)
        scan = read_image_scan(path, kind) if kind in IMAGE_KINDS else _read_voluson(path, kind)
        if scan.voxels.max() == 0 and not scan.voxels.any():  # max is much the quicker, and mostly decides
            raise ScanError("blank", f"every voxel is 0. {COPY_AGAIN}")
        return scan


def _read_voluson(path: Path, kind: Kind) -> Scan:
    if kind is Kind.DICOM:
        from placvol.read.dicom import find_kretz_stream  # pydicom is slow to import

        start, end = find_kretz_stream(path)
    else:
        start, end = 0, path.stat().st_size
    with path.open("rb") as file:
        return replace(read_kretz(Records(file, start, end)), format=kind.value)


def _refusal(path: Path, kind: Kind) -> ScanError:
    if kind is Kind.EMPTY:
        return ScanError("empty", f"the file is empty. {COPY_AGAIN}")
    if kind is Kind.DICOMDIR:
        return ScanError("not_a_scan", "it is the index of a DICOM export. Give the folder that holds it.")
    if kind is Kind.ARCHIVE:
        return ScanError("archive", "it is a zip archive. Unzip it, and give the folder that comes out.")
    if path.suffix.lower() == ".4dv":
        return ScanError(
            "archive",
            "it is a 4D View exam archive. Open it in 4D View, and export each volume as a .vol file with "
            "compression off.",
        )
    return ScanError(
        "not_a_scan",
        "it is not a Kretz (GE Voluson), DICOM, NIfTI, NRRD or MetaImage file. Export the 3D volume from the "
        "scanner or 4D View as a .vol file, with compression off.",
    )
