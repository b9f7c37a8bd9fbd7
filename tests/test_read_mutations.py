"""Whatever the bytes, reading gives a sound scan or a `ScanError`, quietly and without quoting the file."""

import random
import traceback
import tracemalloc

import numpy as np
import pydicom
import pytest
from kretz_files import GREY, Probe, base_records, cartesian_records, doubles, stream, wrapper

from placvol.errors import ScanError
from placvol.image import Grid, Image
from placvol.read.formats import read_scan
from placvol.read.frame import read_frame
from placvol.read.itk import write_image
from placvol.read.scan import Fan

MUTANTS = 100
IDENTIFIERS = dict.fromkeys([(0x0110, 1), (0x0110, 2), (0x0110, 3), (0x0120, 1), (0x0140, 3)], b"SECRET\0")
SMALL = stream(base_records(Probe(6, theta=np.linspace(-0.5, 0.5, 5), phi=np.linspace(-0.5, 0.5, 4))) | IDENTIFIERS)
PATIENT = {
    "PatientName": "SECRET",
    "PatientID": "SECRET",
    "SpecificCharacterSet": "ISO_IR 100",
    "PixelData": b"ab",
}
VOLUSON_FILES = {
    "fan": SMALL,
    "cartesian": stream(cartesian_records((4, 4, 4)) | IDENTIFIERS),
    "explicit": wrapper(SMALL, **PATIENT),
    "implicit": wrapper(SMALL, syntax="1.2.840.10008.1.2", **PATIENT),
}
SPLICES = [
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    bytes(4),
    b"\0\0\xf0\x7f",
    b"-1",
    b"nan",
    b"1e308",
    b"\n",
    b"99999",
]


def mutate(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at, splice = rng.randrange(len(content) + 1), rng.choice([*SPLICES, *[rng.randbytes(1)] * 9])
        replaced = rng.choices([len(splice), 0, rng.randrange(30), len(content)], [20, 2, 2, 1])[0]
        content[at : at + replaced] = splice
    return content


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*VOLUSON_FILES, "a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_mutants(tmp_path, capfd, caplog, name):
    path = tmp_path / name
    if name not in VOLUSON_FILES:
        write_image(Image(np.ones((4, 4, 4), np.float32), Grid((4, 4, 4), (0.5, 0.6, 0.7))), path, "SECRET")
    original, rng, outcomes = VOLUSON_FILES.get(name) or path.read_bytes(), random.Random(name), set()
    for _ in range(MUTANTS):
        path.write_bytes(mutate(original, rng))
        try:
            scan = read_scan(path)
        except ScanError as error:
            outcomes.add(error.code)
            assert "SECRET" not in "".join(traceback.format_exception(error))
            continue
        geometry = scan.geometry
        numbers = geometry.bounds_mm() if isinstance(geometry, Fan) else [*geometry.axes, geometry.origin_mm]
        assert np.isfinite(numbers).all() and np.isfinite(scan.voxels).all()
        assert scan.voxels.shape == geometry.shape and "SECRET" not in repr(scan)
    assert len(outcomes) >= 3
    assert capfd.readouterr() == ("", "") and not caplog.text


def wide_fan():
    count, angles = b"\xb8\x0b", doubles(*np.linspace(1, 2, 3000))
    tables = {(0xC000, 2): count, (0xC000, 3): count, (0xC300, 1): angles, (0xC300, 2): angles, GREY: b"ab"}
    return stream(base_records(Probe(2)) | tables)


def vast_picture():
    pixels = pydicom.encaps.encapsulate([b"\1\0\0\0\x40".ljust(66, b"\0")])
    return wrapper(
        None, syntax=pydicom.uid.RLELossless, Rows=7000, Columns=7000, BitsStored=8, PixelRepresentation=0,
        SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2", PixelData=pixels,
    )  # fmt: skip


@pytest.mark.parametrize(("build", "read"), [(wide_fan, read_scan), (vast_picture, read_frame)])
def test_a_small_file_that_claims_much_is_refused_with_little_memory(tmp_path, build, read):
    (tmp_path / "a").write_bytes(build())
    tracemalloc.start()
    try:
        with pytest.raises(ScanError, match="voxels does not match|other pixels"):
            read(tmp_path / "a")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
