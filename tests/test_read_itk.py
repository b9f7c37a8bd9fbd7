"""NIfTI, NRRD and MetaImage. SimpleITK writes the good files and is the reference for reading them."""

import gzip
import struct
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from placvol.errors import PlacvolError, ScanError
from placvol.image import Grid, Image
from placvol.read.formats import read_scan
from placvol.read.itk import IMAGE_EXTENSIONS, read_mask, read_note, write_image

GRID = Grid((14, 12, 10), (0.5, 0.6, 0.7), (-3.0, 4.0, 50.0), (0, -1, 0, 0.6, 0, 0.8, 0.8, 0, -0.6))
GREY = np.random.default_rng(0).integers(1, 255, GRID.shape, dtype=np.uint8)
MASK = (GREY > 128).astype(np.uint8)
NRRD = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\n{}\n\n12345678"
MHA = "NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\n{}\nElementDataFile = LOCAL\n12345678"
AXES = "space: LPS\nspace directions: ({0},0,0) (0,{0},0) (0,0,{0})"
PIXDIM, UNITS, SFORM_CODE = 80, 123, 254


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def save(tmp_path):
    def save(name, array=GREY, grid=GRID, compress=False):
        sitk.WriteImage(Image(array, grid).to_itk(), tmp_path / name, compress)
        return tmp_path / name

    return save


@pytest.fixture
def nifti(save):
    """A NIfTI file, with edits of its header given as (offset, layout, *values)."""

    def nifti(*edits, array=GREY, spacing=(0.5, 0.6, 0.7)):
        path = save("a.nii", array, Grid(GRID.size, spacing))
        content = bytearray(path.read_bytes())
        for offset, layout, *values in edits:
            struct.pack_into(layout, content, offset, *values)
        path.write_bytes(content)
        return path

    return nifti


@pytest.fixture
def text(tmp_path):
    def text(content):
        (tmp_path / "scan").write_bytes(content.encode())
        return tmp_path / "scan"

    return text


def code_of(path, read=read_scan):
    with pytest.raises(ScanError) as caught:
        read(path)
    assert path.name in caught.value.message
    return caught.value.code


@pytest.mark.parametrize("extension", [*IMAGE_EXTENSIONS, ".mhd", ".nhdr"])
@pytest.mark.parametrize(("dtype", "compress"), [("u1", False), ("i2", True), ("f4", False), ("f8", True)])
def test_voxels_and_geometry_under_any_name(save, extension, dtype, compress):
    path = save(f"a{extension}", GREY.astype(dtype), compress=compress)
    for name in path.name, path.name.upper(), path.name.title(), "胎盤":
        path = path.rename(path.with_name(name))
        scan = read_scan(path)
        assert scan.voxels.dtype == dtype and np.array_equal(scan.voxels, GREY)
        assert scan.geometry.matches(GRID) and scan.reasons == scan.notes == ()


@pytest.mark.parametrize("name", ["stills/spine_phantom.mha", "kretz-converter/ellipsoid.nii.gz"])
def test_other_programs_files_read_as_in_itk(shared_data, name):
    scan, expected = read_scan(shared_data / name), Image.from_itk(sitk.ReadImage(shared_data / name))
    assert np.array_equal(scan.voxels, expected.array) and scan.geometry == expected.grid


def test_scaled_nifti(nifti):
    assert np.array_equal(read_scan(nifti((112, "<2f", 2, -5))).voxels, GREY * 2.0 - 5)


def test_big_endian_voxels(text, tmp_path):
    nrrd = NRRD.format("spacings: 2 2 2\nendian: big").replace("uchar", "ushort")
    mha = MHA.format("ElementSpacing = 2 2 2\nElementByteOrderMSB = True").replace("UCHAR", "USHORT")
    for content in nrrd, mha:
        assert read_scan(text(content + "12345678")).voxels[0, 0, 0] == int.from_bytes(b"12", "big")
    header = bytearray(352)
    struct.pack_into(">i36x8h14x2h2x8ff", header, 0, 348, 3, 14, 12, 10, 1, 1, 1, 1, 4, 16, *[0.5] * 8, 352)
    header[344:348] = b"n+1\0"
    (tmp_path / "a.nii").write_bytes(header + GREY.astype(">i2").tobytes())
    assert np.array_equal(read_scan(tmp_path / "a.nii").voxels, GREY)


def test_a_neighbour_of_the_same_name_is_not_read(save):
    save("a.nii", GREY[::-1])
    assert np.array_equal(read_scan(save("a.nii.gz")).voxels, GREY)


@pytest.mark.parametrize(("units", "step"), [(1, 0.0005), (2, 0.5), (3, 500), (2 + 8, 0.5), (0, 0.5)])
def test_nifti_units(nifti, units, step):
    scan = read_scan(nifti((UNITS, "B", units), spacing=(step,) * 3))
    assert scan.geometry.spacing_mm == pytest.approx((0.5,) * 3) and scan.reasons == ()


@pytest.mark.parametrize(
    ("content", "step_mm", "origin_mm"),
    [
        (NRRD.format(AXES.format(0.05) + '\nspace units: "cm" "cm" "cm"\nspace origin: (1,1,1)'), 0.5, 10),
        (NRRD.format('spacings: 500 500 500\nunits: "microns" "microns" "microns"'), 0.5, 0),
        (NRRD.format(AXES.format(0.05) + "\nspace units: cm cm cm"), 0.5, 0),
        (NRRD.format(AXES.format(1)), 1, 0),
        (MHA.format("ElementSpacing = .05 .05 .05\nOffset = 1 1 1\nDistanceUnits = cm"), 0.5, 10),
        (MHA.format("ElementSize = 2 2 2"), 2, 0),
        pytest.param(MHA.format("ElementSpacing = 2 2 2\nName = " + "x" * 400), 2, 0, id="long name"),
        pytest.param(NRRD.format("spacings: 2 2 2\nlabels: " + "x" * 100_000), 2, 0, id="long labels"),
        (MHA.format("ElementSpacing = 1 1 1"), 1, 0),
    ],
)
def test_stated_spacing_is_converted_to_mm(text, content, step_mm, origin_mm):
    assert read_scan(text(content)).geometry.matches(Grid((2, 2, 2), (step_mm,) * 3, (origin_mm,) * 3))


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (NRRD.format("content: a"), "no_spacing"),
        (NRRD.format("spacings: 2 2 nan"), "no_spacing"),
        (NRRD.format(AXES.format(2) + '\nspace units: "px" "px" "px"'), "no_spacing"),
        (MHA.format("Comment = a"), "no_spacing"),
        (MHA.format("ElementSpacing = 0 2 2"), "no_spacing"),
        (MHA.format("ElementSpacing = 2 2"), "corrupt"),
        (MHA.format("ElementSpacing = 2 x 2"), "corrupt"),
        (MHA.format("ElementSpacing = .0006 .0006 .0006"), "bad_geometry"),
        (NRRD.format("space: LPS\nspace directions: (2,0,0) (1,2,0) (0,0,2)"), "bad_geometry"),
        (NRRD.format(AXES.format(2)).replace("2 2 2", "9999 9999 9999"), "too_large"),
        (MHA.format("ElementSpacing = 9 9 9").replace("2 2 2", "99 99 99"), "too_large"),
        (MHA.format("ElementSpacing = 2 2 2") + "0" * 100, "corrupt"),
        (MHA.format("ElementSpacing = 2 2 2").replace("LOCAL", "gone.raw"), "missing"),
        (MHA.format("ElementSpacing = 2 2 2").replace("LOCAL", "LIST"), "unsupported"),
        (MHA.format("ElementSpacing = 2 2 2\nHeaderSize = 4"), "unsupported"),
        (MHA.format("ElementSpacing = 2 2 2\nBinaryData = False"), "unsupported"),
        (NRRD.format(AXES.format(2)).replace("raw", "ascii"), "unsupported"),
    ],
)
def test_text_headers_that_cannot_be_measured(text, content, code):
    assert code_of(text(content)) == code


def test_nifti_is_never_measured_at_an_assumed_millimetre(nifti):
    assert code_of(nifti((PIXDIM, "<3f", 0, 0, 0))) == "no_spacing"
    assert code_of(nifti((PIXDIM, "<3f", 0.5, 0.6, 0), (SFORM_CODE, "<h", 0))) == "no_spacing"
    assert code_of(nifti((UNITS, "B", 0), spacing=(1, 1, 1))) == "no_spacing"
    stated = read_scan(nifti(spacing=(1, 1, 1)))
    assert stated.geometry.spacing_mm == (1, 1, 1) and stated.reasons == ()


def test_nifti_with_two_voxel_sizes(nifti):
    path = nifti((PIXDIM, "<3f", 1, 1, 1), array=MASK)
    assert read_scan(path).reasons == ("spacing_conflict",)
    assert code_of(path, read_mask) == "spacing_conflict"


def test_nifti_headers_that_are_refused(nifti):
    assert code_of(nifti((42, "<3h", 30000, 30000, 30000))) == "too_large"
    assert code_of(nifti((344, "4s", b"ni1"))) == "unsupported"


@pytest.mark.parametrize("extension", IMAGE_EXTENSIONS)
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("length", [120, -300, -1])
def test_a_cut_file_is_not_padded(save, extension, compress, length):
    path = save(f"a{extension}", compress=compress)
    path.write_bytes(path.read_bytes()[:length])
    assert code_of(path) == "truncated"


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha"])
def test_a_flipped_bit_in_compressed_voxels(save, extension):
    path = save(f"a{extension}", compress=True)
    content = bytearray(path.read_bytes())
    content[-200] ^= 1
    path.write_bytes(content)
    assert code_of(path) in ("corrupt", "truncated")


@pytest.mark.parametrize("extension", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize(
    ("shape", "vector", "code"),
    [
        ((4, 5), False, "not_3d"),
        ((1, 4, 5), False, "not_3d"),
        ((2, 3, 4, 5), False, "cine"),
        ((4, 4, 5, 3), True, "unsupported"),
    ],
)
def test_only_one_grey_volume_is_a_scan(tmp_path, extension, shape, vector, code):
    sitk.WriteImage(sitk.GetImageFromArray(np.ones(shape, np.uint8), vector), tmp_path / f"a{extension}")
    assert code_of(tmp_path / f"a{extension}") == code


@pytest.mark.parametrize("extension", [".nii", ".mha"])
def test_nan_voxels_are_flagged(save, extension):
    path = save(f"a{extension}", np.where(MASK, np.nan, 1).astype(np.float32))
    scan = read_scan(path)
    assert scan.reasons == ("missing_voxels",) and np.array_equal(scan.voxels, 1 - MASK)
    assert code_of(path, read_mask) == "not_a_mask"


@pytest.mark.parametrize("array", [MASK, MASK * 255, MASK.astype("i2") * 7, MASK.astype("f4"), MASK * 0.0])
def test_masks_become_0_and_1(save, array):
    mask = read_mask(save("a.nii.gz", array))
    assert mask.array.dtype == np.uint8 and np.array_equal(mask.array, array != 0)


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (GREY, "grey image"),
        (GREY / 255, "probability map"),
        (GREY % 3, r"labels \(1, 2\)"),
        (MASK - 1.0, "negative"),
    ],
)
def test_what_is_not_a_mask(save, array, words):
    with pytest.raises(ScanError, match=words):
        read_mask(save("a.nrrd", array))


def test_a_gzipped_table_is_not_a_mask(tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(b"id,volume"))
    assert code_of(tmp_path / "a.nii.gz", read_mask) == "not_a_mask"


@pytest.mark.parametrize("extension", IMAGE_EXTENSIONS)
@pytest.mark.parametrize("note", ["", "placvol review a=b; c: d".ljust(79, "x")])
def test_written_files_open_in_itk_and_keep_their_note(tmp_path, extension, note):
    path = tmp_path / "new" / f"p.1{extension}"
    write_image(Image(MASK, GRID), path, note)
    for image in Image.from_itk(sitk.ReadImage(path)), read_mask(path):
        assert np.array_equal(image.array, MASK) and image.grid.matches(GRID)
    assert read_note(path) == note
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("extension", IMAGE_EXTENSIONS)
def test_other_header_text_stays_in_the_file(tmp_path, extension):
    path = tmp_path / f"a{extension}"
    write_image(Image(GREY, GRID), path, "SECRET placvol ok")
    assert read_note(path) == "" and "SECRET" not in repr(read_scan(path))


def test_writing_refuses_other_extensions_and_long_notes(tmp_path):
    with pytest.raises(PlacvolError, match=r"a\.png.*\.nii\.gz"):
        write_image(Image(MASK, GRID), tmp_path / "a.png")
    with pytest.raises(ValueError, match="79"):
        write_image(Image(MASK, GRID), tmp_path / "a.nii", "x" * 80)


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_leaves_no_file(tmp_path):
    code = """
import pathlib, resource, numpy as np
from placvol.read.itk import *
image = Image(np.random.default_rng(0).integers(255, size=(9, 9, 9), dtype="u1"), Grid((9, 9, 9), (1, 1, 1)))
for limit in 0, 100, 600:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    for extension in IMAGE_EXTENSIONS:
        try:
            write_image(image, pathlib.Path("a" + extension))
        except PlacvolError as error:
            print(error)
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.count("could not be written") == 12 and not result.stderr
    assert not list(tmp_path.iterdir())
