import sys

import numpy as np
import pytest
from click.testing import CliRunner
from kretz_files import (
    CINE,
    GREY,
    base_file,
    base_records,
    cartesian_records,
    compressed_file,
    doubles,
    stream,
    wrapper,
)

from placvol.image import Grid, Image
from placvol.read.itk import write_image
from placvol_cli.main import main


def inspect(*paths):
    return CliRunner().invoke(main, ["inspect", *map(str, paths)], color=True)


def test_every_file_is_described_or_explained(tmp_path):
    records = base_records() | {(0x0130, 1): b"RAB6-D\0", (0x0110, 2): b"SECRET\0"}
    (tmp_path / "cine").write_bytes(wrapper(stream(records | {CINE: records[GREY] * 2}), PatientName="SECRET"))
    (tmp_path / "export.vol").write_bytes(stream(cartesian_records() | {(0x0010, 0x0022): doubles(0.3)}))
    (tmp_path / "wavelet.vol").write_bytes(compressed_file())
    (tmp_path / "notes.txt").write_text("text")
    result = inspect(tmp_path)
    assert result.exit_code == 0 and "SECRET" not in result.output
    for words in (
        "cine: usable", "inside DICOM", "96 samples x 48 beams x 40 frames", "41.6 to 136.6 mm",
        "-34.4 to 34.4 degrees", "RAB6-D", "cine of 2 volumes",
        "export: needs review (spacing_conflict)", "0.8 x 0.8 x 0.8 mm",
        "wavelet: cannot be used (compressed)", "compression off",
        "2 of 3 scans can be read. Other files ignored: 1.",
    ):  # fmt: skip
        assert words in result.output


def test_masks_and_converted_scans_get_the_verdict_of_a_run(tmp_path, placvol):
    (tmp_path / "a.vol").write_bytes(stream(cartesian_records() | {(0x0010, 0x0022): doubles(0.3)}))
    placvol("convert", tmp_path / "a.vol", "-o", tmp_path / "grey.nii")
    write_image(Image(np.pad(np.ones((9,) * 3, np.uint8), 2), Grid((13,) * 3, (0.6,) * 3)), tmp_path / "mask.nii")
    output = inspect(tmp_path).output
    assert "grey: needs review (spacing_conflict)" in output and "mask: cannot be used (not_a_scan)" in output


def test_exit_status(tmp_path):
    assert inspect(tmp_path / "absent").exit_code == 2
    nothing = inspect(tmp_path)
    assert nothing.exit_code == 1 and "No scans were found" in nothing.output
    (tmp_path / "a.vol").touch()
    unusable = inspect(tmp_path)
    assert unusable.exit_code == 1 and "a: cannot be used (empty)" in unusable.output


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids such names")
def test_names_are_plain_text(tmp_path):
    (tmp_path / "[red]é\x1b[2J.vol").write_bytes(base_file())
    output = inspect(tmp_path).output
    assert r"[red]é\x1b[2J.vol" in output and "\x1b" not in output
