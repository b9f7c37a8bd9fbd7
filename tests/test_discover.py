import os
import sys
from pathlib import Path

import pytest
from kretz_files import MAGIC, wrapper

from placvol.errors import PlacvolError, ScanError
from placvol.read.discover import find_masks, find_scans
from placvol.read.formats import read_scan

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and case-sensitive names")


@pytest.fixture
def make(tmp_path):
    def make(*names, content=MAGIC):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return tmp_path / names[0]

    return make


def ids(*paths, **options):
    return [source.id for source in find_scans(paths, **options).sources]


def test_folders_are_searched_by_content_and_by_name(tmp_path, make):
    make("b/A.V00", "bare", "odd.bin", "P.01.vol", "._P.01.vol", ".git/x.vol", "__MACOSX/x.vol")
    make("a/deep/I0000001", "1.2.840.55", "a/DICOMDIR", content=wrapper(None))
    make("index", content=bytes(128) + b"DICM..1.2.840.10008.1.3.10")
    make("broken.vol", "m.NII.GZ", "exam.4dv", "notes.txt", "photo.jpg", content=b"text")
    make("cohort.xlsx", content=b"PK\x03\x04")
    found = find_scans([tmp_path])
    assert ids(tmp_path) == [
        "1.2.840.55",
        "P.01",
        "a/deep/I0000001",
        "b/A",
        "bare",
        "broken",
        "exam",
        "m",
        "odd",
    ]
    assert found.ignored == 6 and found.notes == ()
    assert all(source.subject == source.id and source.path.is_file() for source in found.sources)


def test_a_file_that_is_named_always_gets_a_row(make):
    assert ids(make("deep/photo.jpg", content=b"text")) == ["photo"]


def test_a_detached_header_and_its_data_are_one_scan(tmp_path, make):
    make("a.mhd", content=b"NDims = 3\nElementDataFile = data.raw\n")
    make("b.nhdr", content=b"NRRD0004\nencoding: gzip\ndata file: b.raw.gz\n")
    make("data.raw", "b.raw.gz", "alone.raw", "broken.mhd", content=b"voxels")
    assert ids(tmp_path) == ["a", "alone", "b", "broken"]
    assert find_scans([tmp_path]).ignored == 0


def test_colliding_names_keep_their_extension(tmp_path, make):
    make("x.vol", "x.dcm", "y.vol")
    assert ids(tmp_path) == ["x.dcm", "x.vol", "y"]
    assert "x.dcm, x.vol" in find_scans([tmp_path]).notes[0]


def test_collisions_between_folders_gain_folders_in_any_order(tmp_path, make):
    make("north/scans/x.vol", "south/scans/x.vol", "south/scans/y.vol")
    folders = [tmp_path / "north/scans", tmp_path / "south/scans"]
    assert ids(*folders) == ["north/scans/x", "south/scans/x", "y"]
    assert find_scans(folders) == find_scans(folders[::-1])


@posix_only
def test_ids_differ_in_more_than_case(tmp_path, make):
    make("A.vol", "a.vol", "a~2.vol")
    assert ids(tmp_path) == ["A", "a~2", "a~3"]


def test_no_id_needs_a_file_where_another_needs_a_folder(tmp_path, make):
    make("a.vol", "a.jpg/b.vol", "c.vol", "C.nii.gz/d.vol")
    assert ids(tmp_path) == ["C.nii.gz/d", "a.jpg/b", "a~2", "c~2"]


def test_a_file_reached_twice_is_one_scan(tmp_path, make, monkeypatch):
    file = make("sub/x.vol")
    monkeypatch.chdir(file.parent)
    assert ids(file, Path(".."), Path(), tmp_path) == ["sub/x"]


def test_the_output_folder_is_skipped(tmp_path, make):
    make("x.vol", "study/masks/x.nii.gz")
    assert ids(tmp_path, exclude=[tmp_path / "study"]) == ["x"]


@posix_only
def test_links_pipes_and_strange_names(tmp_path, make):
    make("elsewhere/x.vol", "in/new\nline.vol", os.fsdecode(b"in/\xff.vol"), "in/..\\up.vol", "in/b\\..\\c.vol")
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/dead.vol").symlink_to(tmp_path / "gone")
    os.mkfifo(tmp_path / "in/pipe")
    assert ids(tmp_path / "in") == ["_", "b_.._c", "dead", "linked/x", "new_line", "pipe"]


@pytest.mark.parametrize(
    ("rule", "subjects"),
    [
        ("folder", ["ann", "ann", "bea"]),
        (r"P\d+", ["P01", "P01", "P02"]),
        (r"P(\d+)_", ["01", "01", "02"]),
        (r"(ann|bea)/(?P<subject>P\d+)", ["P01", "P01", "P02"]),
    ],
)
def test_subjects(tmp_path, make, rule, subjects):
    make("ann/P01_a.vol", "ann/P01_b.vol", "bea/P02_a.vol")
    assert [source.subject for source in find_scans([tmp_path], subject_from=rule).sources] == subjects


def test_patterns_that_miss(tmp_path, make):
    make("P01_a.vol", "stray.vol")
    found = find_scans([tmp_path], subject_from=r"P\d+")
    assert found.sources[1].subject == "stray" and "stray" in found.notes[0]
    for pattern, words in ("foldr", "matches no id"), ("(", "invalid"):
        with pytest.raises(PlacvolError, match=words):
            find_scans([tmp_path], subject_from=pattern)


@pytest.mark.parametrize("find", [find_scans, find_masks])
def test_finding_nothing_is_an_error(tmp_path, make, find):
    make("notes.txt", content=b"text")
    with pytest.raises(PlacvolError, match="were found in"):
        find([tmp_path])


def test_masks_take_the_ids_of_their_scans(tmp_path, make):
    make("a/x.vol", "a/x.nii.gz", "y.vol.nii.gz", "z.seg.nrrd")
    assert find_masks([tmp_path]) == {
        "a/x": tmp_path / "a/x.nii.gz",
        "y.vol": tmp_path / "y.vol.nii.gz",
        "z": tmp_path / "z.seg.nrrd",
    }


def test_manifest(tmp_path, make):
    make("study/scans/a.vol", "study/scans/b.vol", "c.vol")
    rows = b"Image,ID,Subject\nscans/a.vol,007,ann\nscans\\b.vol,,\n../c.vol,,\ngone.vol,,\n"
    sources = find_scans([make("study/list.csv", content=rows), tmp_path / "study/scans"]).sources
    assert [(source.id, source.subject, source.path) for source in sources] == [
        ("007", "ann", tmp_path / "study/scans/a.vol"),
        ("c", "c", tmp_path / "c.vol"),
        ("gone", "gone", tmp_path / "study/gone.vol"),
        ("scans/b", "scans/b", tmp_path / "study/scans/b.vol"),
    ]
    with pytest.raises(ScanError, match="no such file"):
        read_scan(sources[2].path)


@pytest.mark.parametrize(
    "bad", ["../x", "/x", "a/../../x", "C:x", "..\\x", "a//b", "a/.. /b", "NUL", "a/com1.x", "a./b"]
)
def test_no_id_leaves_the_output_folder(make, bad):
    with pytest.raises(PlacvolError, match="row 2.*cannot name a file"):
        find_scans([make("list.csv", content=f"image,id\na.vol,{bad}\n".encode())])


def test_manifest_mistakes(make):
    with pytest.raises(PlacvolError, match="row 3.*also in row 2"):
        find_scans([make("list.csv", content=b"image,id\na.vol,p1\nb.vol,P1\n")])
    with pytest.raises(PlacvolError, match="row 2.*not a path"):
        find_scans([make("list.csv", content=b"image,id\n,p1\n")])
    with pytest.raises(PlacvolError, match="to both"):
        find_scans([make(f"{name}.csv", content=f"image,id\n{name}.vol,p1\n".encode()) for name in "ab"])


def test_numbered_scans_come_in_counting_order(tmp_path):
    for name in "scan_10", "scan_2", "scan_1":
        (tmp_path / f"{name}.vol").touch()
    assert [source.id for source in find_scans([tmp_path]).sources] == ["scan_1", "scan_2", "scan_10"]
