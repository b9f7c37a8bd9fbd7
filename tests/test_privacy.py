"""Nothing that identifies a patient gets out, nothing uses the network, and hostile text stays text."""

import csv
import gzip
import os
import re
import shutil
import subprocess
import sys
import zipfile
from html.parser import HTMLParser

import openpyxl
import pandas as pd
import pydicom
import pytest
import tiny_study
from kretz_files import GREY, stream, wrapper
from processes import guarded

from placvol.errors import PlacvolError
from placvol.read.itk import read_mask
from placvol.report.folder import claim
from placvol.study.review import review
from placvol.study.run import run

MARKER, MARKED_DATE = "ZQXSECRET", "19870615"
HOSTILE = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x!A0", "<img src=x onerror=a()>", "</script><u>", "a\"'&,b", "孕妇#1%20?"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs names that other systems forbid")


def marked_records(number):
    """The marker is in every record of the groups that describe an exam, but for the three texts that are read."""
    tags = {(group, element) for group in range(0x0100, 0x0170, 0x10) for element in range(1, 0x41)}
    texts = dict.fromkeys(tags - {(0x0150, 0x29), (0x0130, 1), (0x0150, 0x18)}, f"{MARKER}\0".encode())
    return tiny_study.scan_records(number) | texts | {(0x0110, 3): MARKED_DATE.encode()}


def marked_attributes():
    """Every name, text and date in the DICOM dictionary."""
    values = dict.fromkeys(["PN", "LO", "SH", "ST", "LT", "UT"], MARKER) | dict.fromkeys(["DA", "DT"], MARKED_DATE)
    entries = pydicom.datadict.DicomDictionary.items()
    return {keyword: values[vr] for tag, (vr, *_, keyword) in entries if vr in values and keyword and tag >> 16 >= 8}


def unpacked(path):
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return b"".join(map(book.read, book.namelist()))
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """A whole run with its analysis, on marked files with hostile ids, under strace where there is one."""
    folder, attributes = tmp_path_factory.mktemp("traced"), marked_attributes()
    assert {"PatientName", "PatientID", "PatientBirthDate", "InstitutionName", "AccessionNumber"} <= attributes.keys()
    files = [stream(marked_records(number)) for number in range(len(HOSTILE) + 4)]
    files[0] = wrapper(files[0], **attributes)
    files[1] = wrapper(files[1], syntax="1.2.840.10008.1.2", **attributes)
    files += [files[0][:3000], files[2][:9000], wrapper(None, **attributes), stream(marked_records(0) | {GREY: None})]
    ids = [*HOSTILE, *(f"p{number}" for number in range(len(files) - len(HOSTILE)))]
    if sys.platform == "win32":
        ids = [re.sub('[<>"|?]', "_", name) for name in ids]
    for number, content in enumerate(files):
        (folder / f"{number}.vol").write_bytes(content)
    women = pd.DataFrame({"id": ids, "ga_days": range(78, 78 + len(ids)), "sga": [0, 0, 0, 1] * (len(ids) // 4)})
    women.to_csv(folder / "clinical.csv", index=False)
    women[["id"]].assign(image=[f"{number}.vol" for number in women.index]).to_csv(folder / "scans.csv", index=False)
    (folder / "preset.toml").write_text("[quality]\nmin_volume_ml = 0\nmax_doubt = 1\n[analysis]\nresamples = 200")

    environment, sockets = guarded(folder / "guard")
    tracer = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=network,execve", "-o", "strace.log"]
    can_trace = shutil.which("strace") and not subprocess.run([*tracer, "true"], cwd=folder).returncode
    command = [
        *(tracer if can_trace else []), sys.executable, "-c", "from placvol_cli.main import main; main()", "run",
        "scans.csv", "-o", "study", "--clinical", "clinical.csv", "--provisional", "--pipeline", "preset.toml",
        "--model", tiny_study.write_model(folder / "model"), "--jobs", "1",
    ]  # fmt: skip
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return folder, ids, done.stdout, sockets


def test_no_marker_reaches_a_file_or_the_log(traced, placvol):
    folder, _, log, _ = traced
    reasons = pd.read_csv(folder / "study/volumes.csv")["reason"]
    assert set(reasons) == {"model_not_validated", "truncated", "screenshot_only", "no_grey_volume"}
    outputs = {path.name: unpacked(path) for path in (folder / "study").rglob("*") if path.is_file()}
    outputs |= {"log": log, "inspect": placvol("inspect", folder / "scans.csv").encode()}
    markers = re.compile(f"{MARKER}|{MARKED_DATE}".encode(), re.IGNORECASE)
    assert markers.search(unpacked(folder / "0.vol"))
    assert [name for name, content in outputs.items() if markers.search(content)] == []


def test_python_uses_no_address(traced):
    assert traced[3].read_text() == ""


def test_no_library_opens_a_network_socket(traced):
    if not (log := traced[0] / "strace.log").exists() or not log.read_text():
        pytest.skip("strace is absent")
    assert log.read_text().count("execve(") >= 2  # the worker was traced too
    assert not re.findall(r".*AF_INET.*", log.read_text())


def test_hostile_ids_stay_text_in_the_pages(traced):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag != "u" and "onerror" not in dict(attributes)
            assert not any(re.match(r"\w+://|//", value or "") for _, value in attributes)

        def handle_data(self, text):
            texts.append(text)

    folder, ids, *_ = traced
    texts = []
    for name in "report.html", "review.html":
        Page().feed((folder / "study" / name).read_text(encoding="utf-8"))
    assert set(ids) <= set(texts)


def test_hostile_ids_stay_text_in_the_tables(traced):
    folder, ids, *_ = traced
    for path in (folder / "study").glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert not [cell for cell in cells if re.match(r"[=+@]|-(?![\d.e-]+$|inf$)", cell)], path.name
    book = openpyxl.load_workbook(folder / "study/tables.xlsx")
    cells = [cell for sheet in book for row in sheet.rows for cell in row]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    assert set(ids) <= {cell.value for cell in cells}


@linux_only
def test_any_path_works(tmp_path):
    name = os.fsdecode(b"caf\xe9 " + "孕妇".encode())
    top = tmp_path / name
    scans = tiny_study.write_scans(top / name, 3)
    (scans / "s0.vol").rename(scans / f"{name}.vol")
    (scans / f"{name} empty.vol").touch()
    (scans / "s1.vol").rename(scans / f"{'x' * 251}.vol")
    (top / f"{name}.csv").write_text("id,volume_ml\ns2,1\n")
    model, reference = tiny_study.write_model(top / "model"), top / f"{name}.csv"
    volumes = run(scans, top / "study", model=model, reference=reference, subject_from="folder", jobs=1).volumes
    assert volumes["id"][:2].tolist() == ["caf_ 孕妇", "caf_ 孕妇 empty"]
    assert volumes["reason"][volumes["status"] == "failed"].tolist() == ["empty", "name_too_long"]
    assert read_mask(top / "study/masks/caf_ 孕妇.nii.gz").volume_ml() == pytest.approx(
        volumes["volume_ml"][0], abs=1e-3
    )
    assert review(top / "study", reviewer="rater1").study.volumes.equals(volumes)


def test_an_analysis_overwrites_only_its_own_files(tmp_path):
    for _ in range(2):
        claim(tmp_path, ["mom.csv"], [])
        (tmp_path / "mom.csv").touch()
    (tmp_path / "roc.csv").write_text("mine")
    with pytest.raises(PlacvolError, match="roc.csv is not from an analysis"):
        claim(tmp_path, ["mom.csv", "roc.csv"], [])
