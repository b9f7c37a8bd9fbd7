import numpy as np
import pytest

from placvol.convert.sonogram import Sonogram
from placvol.errors import ScanError
from placvol.image import Grid, Image
from placvol.measure.checks import review_reasons
from placvol.measure.postprocess import postprocess
from placvol.measure.settings import QualityLimits
from placvol.measure.status import REASONS, Stamp, read_stamp
from placvol.read.itk import write_image
from placvol.segment.model import Segmentation

GRID = Grid((90, 90, 90), (1.0,) * 3)


def ball(radius, centre=(45, 45, 45)):
    return sum((axis - at) ** 2 for axis, at in zip(np.ogrid[:90, :90, :90], centre, strict=True)) <= radius**2


def reasons(mask=None, fov=None, grey=100, doubt=0.05, position="anterior"):
    fov = ball(44) if fov is None else fov
    raw = Image(((ball(20) if mask is None else mask) & fov).astype(np.uint8), GRID)
    sonogram, cleaned = Sonogram(Image((fov * grey).astype(np.uint8), GRID), fov), postprocess(raw)
    segmentation = Segmentation(raw, {position: 1}, doubt)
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
    ],
)
def test_each_check_trips_alone(change, expected):
    assert reasons(**change) == expected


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
