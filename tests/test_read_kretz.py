"""Voluson files, bare and inside DICOM, including those that users have publicly failed to load."""

import logging
import struct
import subprocess
import sys
import tracemalloc
import warnings
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from kretz_files import (
    BASE_PROBE,
    CINE,
    END,
    GREY,
    MAGIC,
    OFFSET1,
    OFFSET2,
    PHI,
    REAL_PROBE,
    SPHERE,
    STEP,
    THETA,
    Ellipsoid,
    Probe,
    base_file,
    base_records,
    cartesian_records,
    compressed_file,
    doubles,
    record,
    stream,
    wrapper,
)

from placvol.errors import ScanError
from placvol.read.formats import read_scan

BASE, CARTESIAN, FILE = base_records(), cartesian_records(), base_file()
OFF_AXIS = Ellipsoid((-14, 10, 96), (24, 18, 13))
FLAGS = (0x0001, 0x0100)
IMPLICIT, JPEG, DEFLATED = "1.2.840.10008.1.2", "1.2.840.10008.1.2.4.50", "1.2.840.10008.1.2.1.99"


@pytest.fixture
def read(tmp_path):
    def read(content, name="scan.vol"):
        (tmp_path / name).write_bytes(stream(content) if isinstance(content, dict) else content)
        return read_scan(tmp_path / name)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments):
        with pytest.raises(ScanError) as caught:
            read(*arguments)
        return caught.value

    return refusal


def bright_object(scan):
    """Volume in mL and centre in mm, from the space that each sample occupies."""
    fan = scan.geometry
    r, theta, phi = fan.radius_mm, fan.theta_rad[:, None], fan.phi_rad[:, None, None]
    steps = np.gradient(r) * np.gradient(theta, axis=0) * np.gradient(phi, axis=0)
    weights = (scan.voxels > 110) * r * (r * np.cos(theta) - fan.axis_mm) * steps
    return weights.sum() / 1000, [(axis * weights).sum() / weights.sum() for axis in fan.position_mm(r, theta, phi)]


def assert_holds(scan, ellipsoid):
    volume_ml, centre_mm = bright_object(scan)
    assert volume_ml == pytest.approx(ellipsoid.volume_ml, rel=0.01)
    assert centre_mm == pytest.approx(ellipsoid.centre_mm, abs=0.2)


@pytest.mark.parametrize(
    "probe",
    [
        BASE_PROBE,
        Probe(phi=BASE_PROBE.phi[::-1]),
        Probe(theta=BASE_PROBE.theta[::-1]),
        Probe(theta=BASE_PROBE.theta[::-1], phi=BASE_PROBE.phi[::-1]),
        Probe(theta=BASE_PROBE.theta + np.radians(10)),
        Probe(theta=0.5 * np.sinh(np.linspace(-1, 1, 64)), phi=0.6 * np.sinh(np.linspace(1, -1, 64))),
        Probe(offset2=0),
    ],
    ids=["base", "phi descends", "theta descends", "both descend", "off centre", "uneven", "spherical"],
)
def test_an_ellipsoid_keeps_its_size_and_place(read, probe):
    scan = read(base_file(probe, [OFF_AXIS]))
    assert_holds(scan, OFF_AXIS)
    assert (np.diff(scan.geometry.theta_rad) > 0).all() and (np.diff(scan.geometry.phi_rad) > 0).all()
    assert scan.reasons == ()


def test_the_published_real_geometry_gives_its_published_bounds(read):
    fan = read(base_file(REAL_PROBE, [])).geometry
    assert fan.shape == (142, 180, 580)
    assert fan.bounds_mm()[0] == pytest.approx([-92.81174, -95.04387, 30.09898], abs=1e-4)


def test_a_file_from_another_writer(shared_data):
    assert_holds(read_scan(shared_data / "kretz-converter" / "ellipsoid.vol"), OFF_AXIS)


@pytest.mark.parametrize(("degrees", "reasons"), [(10, ()), (25, ("off_centre",))])
def test_off_centre_beams_are_reported(read, degrees, reasons):
    scan = read(base_file(Probe(theta=BASE_PROBE.theta + np.radians(degrees))))
    assert f"{degrees}.0 degrees" in scan.notes[0]
    assert scan.reasons == reasons


def test_records_may_come_in_any_order_among_separators(read):
    records = (record(tag, BASE[tag]) + record((tag[0], 0xFFFF), bytes(4)) for tag in sorted(BASE, reverse=True))
    assert_holds(read(MAGIC + b"".join(records) + END), SPHERE)


@pytest.mark.parametrize(
    ("content", "name", "format"),
    [
        (FILE, "bare.dcm", "kretz"),
        (FILE, "A.V00", "kretz"),
        (wrapper(FILE), "wrapped.vol", "dicom"),
        (wrapper(FILE, syntax=IMPLICIT), "I0000001", "dicom"),
        (wrapper(FILE, syntax=JPEG), "jpeg.dcm", "dicom"),
        (wrapper(FILE, block=0x42), "renumbered.dcm", "dicom"),
        (wrapper(stream(BASE | {(0x0150, 1): b"odd"})), "padded.dcm", "dicom"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_content_decides_the_format(read, content, name, format):
    scan = read(content, name)
    assert (scan.format, scan.voxels.tobytes()) == (format, BASE[GREY])


def test_cartesian_export(read):
    scan = read(CARTESIAN | {FLAGS: struct.pack("<I", 1), (0x0010, 0x0022): doubles(0.8), PHI: b""})
    assert scan.voxels.shape == (60, 64, 70)
    assert (scan.voxels > 110).sum() * scan.geometry.voxel_ml == pytest.approx(33.51, rel=0.01)
    assert scan.reasons == ()


def test_a_fan_without_its_tables_is_remarked_on(read):
    assert "read as Cartesian" in read(BASE | {PHI: None, THETA: None}).notes[0]


def test_a_second_voxel_size_is_flagged_and_not_used(read):
    scan = read(CARTESIAN | {(0x0010, 0x0022): doubles(0.3)})
    assert scan.geometry.spacing_mm == pytest.approx((0.8, 0.8, 0.8))
    assert scan.reasons == ("spacing_conflict",)


def test_a_cine_is_measured_on_its_still_and_says_so(read):
    cine = b"".join(base_records(ellipsoids=[replace(SPHERE, radii_mm=(r, r, r))])[GREY] for r in (10, 15, 25))
    scan = read(BASE | {CINE: cine})
    assert_holds(scan, SPHERE)
    assert "cine of 3 volumes" in scan.notes[0] and scan.reasons == ()
    assert read(BASE | {CINE: cine[:-5]}).reasons == ("damaged_cine",)
    assert "cine" in read(BASE | {(0xD700, 1): b"noise"}).notes[0]


@pytest.mark.parametrize("pack", [bytes, wrapper])
def test_a_cine_stays_on_disk_and_the_still_is_not_copied(tmp_path, pack):
    path = tmp_path / "cine"
    path.write_bytes(pack(stream(BASE | {CINE: BASE[GREY] * 50})))
    read_scan(path)  # imports
    tracemalloc.start()
    read_scan(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(BASE[GREY])


def test_doppler_and_the_filtered_copy_leave_the_grey_volume_alone(read):
    power = base_records(Probe(samples=30), background=99, sub_volume=0x0200)
    scan = read(BASE | power | {(0xD000, 2): bytes(len(BASE[GREY])), (0xD100, 2): b"x"})
    assert scan.voxels.tobytes() == BASE[GREY]
    assert scan.metadata["sub_volumes"] == "grey, power Doppler"


HUGE = {(0xC000, n): b"\xff\xff" for n in (1, 2, 3)}
REFUSED = {
    "wavelet": (compressed_file(), "compressed", "compression off"),
    "old wavelet": (BASE | {GREY: None, (0x0002, 0x1000): b"1"}, "compressed", "compression off"),
    "wavelet in DICOM": (wrapper(compressed_file()), "compressed", "compression off"),
    "screenshot": (wrapper(None), "screenshot_only", "Export the 3D volume"),
    "ten-frame clip": (wrapper(None, frames=10), "screenshot_only", "Export the 3D volume"),
    "JPEG screenshot": (wrapper(None, syntax=JPEG), "screenshot_only", "Export the 3D volume"),
    "Vivid": (wrapper(b"data", creator="GEMS_Ultrasound_MovieGroup_001"), "unsupported", "another GE format"),
    "CT": (wrapper(None, Modality="CT"), "not_a_scan", "not an ultrasound"),
    "enhanced": (wrapper(None, SOPClassUID="1.2.840.10008.5.1.4.1.1.6.2"), "unsupported", "Enhanced"),
    "deflated": (wrapper(FILE, syntax=DEFLATED), "unsupported", "deflated"),
    "foreign payload": (wrapper(bytes(100)), "unsupported", "Kretz format 1.0"),
    "cine alone": (BASE | {GREY: None, CINE: BASE[GREY] * 2}, "cine", "no still volume"),
    "D700": (BASE | {GREY: None, (0xD700, 1): b"ab", (0xD700, 2): b"cd"}, "compressed_cine", "static"),
    "Doppler alone": (base_records(sub_volume=0x0200), "no_grey_volume", "only power Doppler"),
    "no records": ({}, "no_grey_volume", "no 3D grey volume"),
    "one frame": (base_records(Probe(phi=np.zeros(1))), "not_3d", "2D"),
    "industrial CT": (np.arange(250_000, dtype="<f4").tobytes(), "not_a_scan", "not a Kretz"),
    "empty": (b"", "empty", "empty"),
    "all zero": (base_file(ellipsoids=[], background=0), "blank", "every voxel is 0"),
    "too few voxels": (BASE | {GREY: BASE[GREY][:-1]}, "corrupt", "number of voxels"),
    "no dimensions": (BASE | {(0xC000, 2): None}, "corrupt", "dimensions"),
    "short step": (BASE | {STEP: bytes(4)}, "corrupt", "(C100,0001)"),
    "two steps": (FILE[:-8] + record(STEP, doubles(0.002)) + END, "corrupt", "(C100,0001)"),
    "two volumes": (FILE[:-8] + record(GREY, BASE[GREY]) + END, "corrupt", "number of voxels"),
    "zeros for records": (MAGIC + bytes(1_000_000), "corrupt", "never end"),
    "huge": (BASE | HUGE, "too_large", "500 MB"),
    "vast": (BASE | {STEP: doubles(0.004)}, "too_large", "litres"),
    "no step": (CARTESIAN | {STEP: None, (0x0010, 0x0022): doubles(0.8)}, "no_spacing", "size of its voxels"),
    "NaN step": (BASE | {STEP: doubles(np.nan)}, "no_spacing", "size of its voxels"),
    "step in mm": (CARTESIAN | {STEP: doubles(0.8)}, "bad_geometry", "800 mm"),
    "one table": (BASE | {PHI: None}, "bad_geometry", "only one"),
    "swapped tables": (BASE | {PHI: BASE[THETA], THETA: BASE[PHI]}, "bad_geometry", "dimensions need"),
    "linear probe": (BASE | {THETA: doubles(*[np.pi / 2] * 48)}, "bad_geometry", "steadily"),
    "angles from 0": (BASE | {PHI: doubles(*np.linspace(-0.1, 0.1, 40))}, "bad_geometry", "point away"),
    "no offset": (BASE | {OFFSET2: None}, "bad_geometry", "offsets are missing"),
    "negative radius": (BASE | {OFFSET1: doubles(-5)}, "bad_geometry", "offsets"),
    "flagged Cartesian": (BASE | {FLAGS: struct.pack("<I", 0x01)}, "bad_geometry", "flags"),
    "flagged beams": (CARTESIAN | {FLAGS: struct.pack("<I", 0x10)}, "bad_geometry", "flags"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_file_and_the_cause(refusal, case):
    content, code, words = REFUSED[case]
    error = refusal(content)
    assert error.code == code
    assert error.message.startswith("scan.vol: ") and words in error.message


@pytest.mark.parametrize("length", [12, 16, 20, 25, 700, 90_000, -8, -3])
def test_a_cut_file(refusal, length):
    assert refusal(FILE[:length]).code == "truncated"


@pytest.mark.parametrize("syntax", [IMPLICIT, JPEG])
def test_a_cut_dicom_file_is_not_taken_for_a_screenshot(refusal, syntax):
    whole = wrapper(FILE, syntax=syntax)
    creator = whole.index(b"KRETZ_US")
    for length in 132, 150, creator - 1000, creator + 3, creator + 8, creator + 11, creator + 500, -1:
        assert refusal(whole[:length]).code == "truncated", length


def test_archives_are_explained(refusal, tmp_path):
    with zipfile.ZipFile(tmp_path / "exam.zip", "w") as archive:
        archive.writestr("a.vol", FILE)
        archive.writestr("a.jpg", b"\xff\xd8\xff")
    zipped, other = refusal((tmp_path / "exam.zip").read_bytes(), "a.4dv"), refusal(b"not a zip", "b.4DV")
    assert zipped.code == other.code == "archive"
    assert "Unzip" in zipped.message and "4D View" in other.message


def test_paths_that_cannot_be_read(tmp_path):
    paths = {"missing": tmp_path / "gone.vol", "unreadable": tmp_path}
    for code, path in paths.items():
        with pytest.raises(ScanError) as caught:
            read_scan(path)
        assert caught.value.code == code


def test_only_allowed_text_leaves_a_file(read):
    tags = [
        (0x0110, 1),
        (0x0110, 2),
        (0x0110, 3),
        (0x0120, 1),
        (0x0140, 2),
        (0x0140, 3),
        (0x0140, 4),
        (0x0150, 0x1B),
    ]
    allowed = {(0x0150, 0x29): b"Voluson\x99 E8\x02\0SECRET", (0x0130, 1): b"RAB4-8-D\0"}
    payload = stream(BASE | dict.fromkeys(tags, b"SECRET\0") | allowed)
    scan = read(wrapper(payload, PatientName="SECRET", PatientID="SECRET", InstitutionName="SECRET"))
    assert scan.metadata == {"sub_volumes": "grey", "scanner": "Voluson™ E8", "probe": "RAB4-8-D"}
    assert "SECRET" not in repr(scan)


def test_pydicom_cannot_quote_a_value(read, caplog):
    import pydicom

    content = wrapper(FILE, SpecificCharacterSet="ISO_IR 100").replace(b"ISO_IR 100", b"SECRET 100")
    with caplog.at_level(logging.DEBUG), warnings.catch_warnings(record=True, action="always") as caught:
        read(content)
        assert not caught and not caplog.text
        pydicom.dcmread(pydicom.filebase.DicomBytesIO(content))  # the same file does leak when unguarded
    assert "SECRET" in caplog.text and "SECRET" in str(caught[0].message)


def test_a_bare_file_needs_no_slow_imports(tmp_path):
    (tmp_path / "a.vol").write_bytes(FILE)
    code = (
        "import pathlib, sys; from placvol.read import discover, formats;"
        "formats.read_scan(discover.find_scans([pathlib.Path()]).sources[0].path);"
        "assert not {'pandas', 'pydicom', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
