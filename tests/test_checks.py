from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from placvol.api import load_model, load_preset, make_draft, read_scan, to_sonogram
from placvol.convert.sonogram import Sonogram
from placvol.errors import ScanError
from placvol.image import Grid, Image
from placvol.measure.checks import review_reasons, sphericity
from placvol.measure.postprocess import postprocess
from placvol.measure.settings import QualityLimits
from placvol.measure.status import REASONS, Stamp, read_stamp
from placvol.read.itk import write_image
from placvol.segment.appearance import Appearance
from placvol.segment.model import Segmentation
from placvol.study.volumes import familiarised

GRID = Grid((90, 90, 90), (1.0,) * 3)


def ball(radius, centre=(45, 45, 45)):
    return sum((axis - at) ** 2 for axis, at in zip(np.ogrid[:90, :90, :90], centre, strict=True)) <= radius**2


def reasons(mask=None, fov=None, grey=100, doubt=0.05, position="anterior", novelty=2):
    fov = ball(44) if fov is None else fov
    raw = Image(((ball(20) if mask is None else mask) & fov).astype(np.uint8), GRID)
    sonogram, cleaned = Sonogram(Image((fov * grey).astype(np.uint8), GRID), fov), postprocess(raw)
    segmentation = Segmentation(raw, {position: 1}, doubt, novelty=novelty)
    return review_reasons(sonogram, segmentation, cleaned, cleaned.mask.volume_ml(), QualityLimits())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"mask": ball(20, (45, 45, 65))}, []),
        ({"mask": ball(20, (45, 45, 76))}, ["cut_by_fov"]),
        ({"mask": ball(20, (45, 45, 76)), "fov": np.ones(GRID.shape, bool)}, ["cut_by_fov"]),
        ({"mask": np.zeros(GRID.shape, bool)}, ["no_placenta"]),
        ({"position": "none"}, ["no_placenta"]),
        ({"grey": np.where(ball(25), 255, 100)}, ["high_gain"]),
        ({"doubt": 0.4}, ["uncertain"]),
        ({"mask": ball(9)}, ["implausible_volume"]),
        ({"mask": ball(16, (45, 45, 30)) | ball(9, (45, 45, 68))}, ["lobe_dropped"]),
        ({"mask": ball(35) & ~ball(33, (45, 45, 46)) & (np.arange(90) < 60)}, ["implausible_shape"]),
        ({"novelty": 9}, ["unfamiliar"]),
    ],
)
def test_each_check_trips_alone(change, expected):
    assert reasons(**change) == expected


def test_sphericity_agrees_with_closed_forms():
    assert sphericity(ball(30)) == pytest.approx(1, abs=0.01)
    assert sphericity(ball(30) & ~ball(20)) == pytest.approx((30**3 - 20**3) ** (2 / 3) / (30**2 + 20**2), abs=0.01)


@pytest.mark.parametrize("content", ["noise", "blank", "black", "too_small", "scan"])
def test_what_is_no_scan_is_unfamiliar_to_the_bundled_model(cohort, content):
    scan = read_scan(cohort / "scans/sim0001.vol")
    fan, shape = scan.geometry, scan.voxels.shape
    changes = {
        "noise": {"voxels": np.random.default_rng(0).integers(0, 256, shape, np.uint8)},
        "blank": {"voxels": np.full(shape, 120, np.uint8)},
        "black": {"voxels": np.zeros(shape, np.uint8)},
        "too_small": {"geometry": replace(fan, radius_mm=fan.radius_mm / 3, axis_mm=fan.axis_mm / 3)},
        "scan": {},
    }
    draft = make_draft(to_sonogram(replace(scan, **changes[content])), load_model(), load_preset())
    assert ("unfamiliar" in draft.stamp.reasons) == (content != "scan")


def test_a_validation_makes_only_scans_like_its_own_familiar():
    validated = Appearance.of(np.random.default_rng(0).normal(5, 0.2, (30, 12)).tolist())
    scans = pd.DataFrame({"reasons": [("uncertain", "unfamiliar")] * 2, "traits": [[5.3] * 12, [5] * 11 + [7]]})
    assert familiarised(scans, validated.model_dump(), 6)["reasons"].tolist() == [("uncertain",), scans["reasons"][1]]


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd", ".mha"])
def test_a_status_travels_in_the_header(tmp_path, extension):
    path, image = tmp_path / f"mask{extension}", Image(ball(5).astype(np.uint8), GRID)
    for stamp in Stamp(), Stamp(tuple(REASONS), True, "posterior", 400_000_000):
        write_image(image, path, stamp.note())
        assert read_stamp(path) == stamp
    write_image(image, path)
    assert read_stamp(path) is None


def test_the_stored_form_of_a_status_keeps_its_meaning(tmp_path):
    path, image = tmp_path / "mask.nii.gz", Image(ball(5).astype(np.uint8), GRID)
    write_image(image, path, "placvol 1 1105 0 anterior 515")
    expected = "model_not_validated", "cut_by_fov", "spacing_conflict", "duplicate"
    assert read_stamp(path) == Stamp(expected, False, "anterior", 515)
    for newer in "placvol 2 anything", "placvol 1 10000000 0 - -":
        write_image(image, path, newer)
        with pytest.raises(ScanError, match="newer placvol"):
            read_stamp(path)
