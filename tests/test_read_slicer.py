import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from slicer_files import write_segmentation

from placvol.errors import ScanError
from placvol.image import Grid, Image
from placvol.read.discover import find_masks, find_scans
from placvol.read.formats import read_scan
from placvol.read.itk import read_mask, write_image
from placvol.read.labels import read_labels, read_strokes

MAP = np.random.default_rng(0).integers(0, 3, (4, 5, 6)).astype(np.uint8)
A, B = MAP == 1, MAP == 2


@pytest.fixture
def save(tmp_path):
    return lambda *arguments, **options: write_segmentation(tmp_path / "x.seg.nrrd", *arguments, **options)


@pytest.mark.parametrize("ras", [False, True])
def test_layers_and_geometry_are_itks(save, ras):
    segments = [("Jane Doe", 0, 1), ("Placenta", 1, 1)]
    path = save([MAP > 0, A], segments, (3, -4, 5), (0.4, 0.5, 0.7), ras)
    expected = Image.from_itk(sitk.VectorIndexSelectionCast(sitk.ReadImage(path), 1))
    mask = read_mask(path)
    assert np.array_equal(mask.array, expected.array) and mask.grid.matches(expected.grid)
    assert mask.grid.origin_mm == ((-3, 4, 5) if ras else (3, -4, 5))


@pytest.mark.parametrize(
    ("layers", "segments"),
    [
        ([3 * A + B], [("wall", 0, 1), ("placenta_1", 0, 3)]),
        ([A + 2 * B], [("placenta bed", 0, 2), ("PLACENTA", 0, 1)]),
        ([2 * A + B], [("non-placenta", 0, 1), ("anterior placenta", 0, 2)]),
        ([2 * A + B], [("Background", 0, 1), ("Segment_2", 0, 2)]),
        ([B, A], ["fluid", "placenta"]),
    ],
)
def test_names_pick_the_placenta(save, layers, segments):
    path = save(layers, segments)
    assert np.array_equal(read_mask(path).array, A) and np.array_equal(read_labels(path).array, A)
    assert np.array_equal(read_strokes(path).array, MAP)


@pytest.mark.parametrize(
    ("layers", "segments"),
    [
        ([MAP], [("Segment_2", 0, 2), ("Segment_1", 0, 1)]),
        ([A, B], [("Segment_1", 0, 1), ("Segment_2", 1, 1)]),
        ([A, B], ["Segment_1", "Segment_2"]),
        ([MAP], [("placenta by Jane", 0, 1), ("placenta by Joan", 0, 2)]),
    ],
)
def test_without_a_telling_name_the_numbers_decide(save, layers, segments):
    path = save(layers, segments)
    assert np.array_equal(read_strokes(path).array, MAP) and np.array_equal(read_labels(path).array, MAP)
    with pytest.raises(ScanError, match="name one segment placenta") as caught:
        read_mask(path)
    assert "Jane" not in str(caught.value)


def test_a_lone_segment_is_label_1_and_a_lone_voxel_is_empty(save):
    assert np.array_equal(read_labels(save([7 * A], [("Segment_7", 0, 7)])).array, A)
    assert read_mask(save([np.zeros((1, 1, 1))], [("Segment_1", 0, 1)])).volume_ml() == 0


def test_overlap_cancels_strokes_and_refuses_a_mask(save):
    both = MAP == 0
    path = save([A | both, B | both], [("Segment_1", 0, 1), ("Segment_2", 1, 1)])
    assert np.array_equal(read_strokes(path).array, MAP)
    with pytest.raises(ScanError, match="overlap"):
        read_labels(path)


@pytest.mark.parametrize(
    ("segments", "more", "code"),
    [
        ([("a", 0, 1)], "", "corrupt"),
        ([("a", 0, 1), ("b", 1, 2)], "", "corrupt"),
        ([("a", 0, 1), ("b", 0, "two")], "", "corrupt"),
        ([("a", 0, 1), ("b", 0, 0)], "", "corrupt"),
        (["a"], "Segmentation_SourceRepresentation:=Fractional labelmap", "not_a_mask"),
        (["a"] * 256, "", "not_a_mask"),
    ],
)
def test_refusals(save, segments, more, code):
    with pytest.raises(ScanError, match="x.seg.nrrd") as caught:
        read_labels(save([MAP], segments, more=more))
    assert caught.value.code == code


def test_the_size_limit_counts_every_layer(save):
    path = save([A, B], [("placenta", 0, 1)])
    path.write_bytes(path.read_bytes().replace(b"sizes: 2 ", b"sizes: 9000000 "))
    with pytest.raises(ScanError, match="over the limit"):
        read_mask(path)


def test_a_segmentation_may_lie_beside_its_image(save, tmp_path):
    path = save([MAP], [("placenta", 0, 1), ("sac", 0, 2)])
    write_image(
        Image(np.arange(120, dtype=np.uint8).reshape(MAP.shape), Grid((6, 5, 4), (0.5,) * 3)), tmp_path / "x.nii"
    )
    assert [source.id for source in find_scans([tmp_path]).sources] == ["x"]
    assert find_masks([tmp_path]) == {"x": path}
    assert find_masks([renamed := path.rename(tmp_path / "x.nii.seg.nrrd")]) == {"x": renamed}
    with pytest.raises(ScanError, match="segmentation"):
        read_scan(renamed)
    write_image(Image(A.view(np.uint8), Grid((6, 5, 4), (0.5,) * 3)), tmp_path / "x.nii")
    assert len(find_masks([tmp_path])) == 2


def test_measure_and_evaluate_take_a_cropped_layered_ras_file(tmp_path, placvol):
    whole = np.zeros((30, 30, 30), np.uint8)
    whole[4:14, 6:26, 10:20] = 1
    write_image(Image(whole, Grid((30, 30, 30), (0.5,) * 3)), tmp_path / "drafts/x.nii.gz")
    (tmp_path / "drawn").mkdir()
    block, segments = np.ones((10, 20, 10)), [("uterus", 0, 1), ("placenta", 1, 1)]
    write_segmentation(tmp_path / "drawn/x.seg.nrrd", [block, block], segments, (-5, -3, 2), (-0.5, -0.5, 0.5), True)
    placvol("measure", tmp_path / "drawn", "-o", tmp_path / "volumes.csv", "--jobs", 1)
    assert pd.read_csv(tmp_path / "volumes.csv")[["id", "volume_ml"]].to_numpy().tolist() == [["x", 0.25]]
    placvol("evaluate", tmp_path / "drafts", tmp_path / "drawn", "-o", tmp_path / "scores", "--jobs", 1)
    assert pd.read_csv(tmp_path / "scores/metrics.csv")["dice"].tolist() == [1]
