"""Whatever the bytes, reading gives a sound scan or a `ScanError`, quietly and without quoting the file."""

import io
import random
import traceback
import tracemalloc

import numpy as np
import PIL.Image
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


def picture(**elements):
    grey = {"BitsStored": 8, "PixelRepresentation": 0, "SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    return wrapper(None, **grey | elements)


def vast_picture():
    pixels = pydicom.encaps.encapsulate([b"\1\0\0\0\x40".ljust(66, b"\0")])
    return picture(syntax=pydicom.uid.RLELossless, Rows=7000, Columns=7000, PixelData=pixels)


def jpeg(height=48, width=64, frames=1):
    """A grey of 100, in a stream that claims this size."""
    PIL.Image.new("L", (64, 48), 100).save(saved := io.BytesIO(), "JPEG")
    content = saved.getvalue().replace(b"\x08\0\x30\0\x40", b"\x08" + height.to_bytes(2) + width.to_bytes(2))
    return picture(syntax=pydicom.uid.JPEGBaseline8Bit, PixelData=pydicom.encaps.encapsulate([content] * frames))


def segmented(*words):
    palette = {}
    for colour in "Red", "Green", "Blue":
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"Segmented{colour}PaletteColorLookupTableData"] = np.array(words, "<u2").tobytes()
    return picture(PhotometricInterpretation="PALETTE COLOR", **palette)


def test_jpeg_streams_and_segmented_palettes_are_read(tmp_path):
    for content, row in (jpeg(), [100] * 64), (segmented(0, 1, 65535, 1, 255, 0), range(255, 191, -1)):
        (tmp_path / "a").write_bytes(content)
        assert read_frame(tmp_path / "a").grey.tolist() == [list(row)] * 48


@pytest.mark.parametrize(
    ("build", "read", "cause"),
    [
        (wide_fan, read_scan, "voxels does not match"),
        (vast_picture, read_frame, "other pixels"),
        (lambda: jpeg(9000, 9000), read_frame, "other pixels"),
        (lambda: jpeg(64, 48), read_frame, "other pixels"),
        (lambda: jpeg(frames=2), read_frame, "several frames"),
        (lambda: picture(PixelData=bytes(2 * 48 * 64)), read_frame, "several frames"),
        (lambda: segmented(0, 1, 5, *[1, 65535, 5] * 50), read_frame, "palette"),
        (lambda: segmented(0, 1, 5, 2, 9, 0, 0), read_frame, "palette"),
    ],
)
def test_a_small_file_that_claims_much_is_refused_with_little_memory(tmp_path, build, read, cause):
    (tmp_path / "a").write_bytes(build())
    tracemalloc.start()
    try:
        with pytest.raises(ScanError, match=cause):
            read(tmp_path / "a")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
