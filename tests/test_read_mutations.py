"""Whatever the bytes, reading gives a sound scan or a `ScanError`, quietly and without quoting the file."""

import random
import traceback

import numpy as np
import pytest
from kretz_files import Probe, base_records, cartesian_records, stream, wrapper

from placvol.errors import ScanError
from placvol.image import Grid, Image
from placvol.read.formats import read_scan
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
