import json
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from pytest import approx
from scipy import ndimage

from placvol.errors import ScanError
from placvol.evaluate.overlap import dice, energy_distance
from placvol.evaluate.positions import position_metrics
from placvol.evaluate.score import score
from placvol.evaluate.statistics import anova, correlation
from placvol.image import Grid, Image


def image(array, spacing=(1.0, 1.0, 1.0), origin=(0.0, 0.0, 0.0)):
    n = array.ndim
    return Image(array.astype(np.uint8), Grid(array.shape[::-1], spacing[:n], origin[:n], tuple(np.eye(n).flat)))


def blobs(rng, shape, margin):
    return np.pad(ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0.02, margin)


def itk_metrics(first, second):
    overlap, hausdorff = sitk.LabelOverlapMeasuresImageFilter(), sitk.HausdorffDistanceImageFilter()
    overlap.Execute(first, second)
    hausdorff.Execute(first, second)
    pooled = []
    for source, target in (first, second), (second, first):
        distance = sitk.Abs(sitk.SignedMaurerDistanceMap(target, squaredDistance=False, useImageSpacing=True))
        pooled += list(sitk.GetArrayFromImage(distance)[sitk.GetArrayFromImage(sitk.LabelContour(source)) > 0])
    return (
        overlap.GetDiceCoefficient(),
        overlap.GetJaccardCoefficient(),
        hausdorff.GetHausdorffDistance(),
        hausdorff.GetAverageHausdorffDistance(),
        np.percentile(pooled, 95),
        np.mean(pooled),
    )


@pytest.mark.parametrize("margin", [0, 4])
@pytest.mark.parametrize("shape", [(40, 50), (14, 20, 17)])
@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_itk_on_the_whole_grid(seed, shape, margin):
    rng = np.random.default_rng(seed)
    spacing = tuple(rng.uniform(0.2, 2, 3))
    first, second = (image(blobs(rng, shape, margin), spacing) for _ in range(2))
    result = score(first, second)
    expected = itk_metrics(first.to_itk(), second.to_itk())
    assert (result.dice, result.iou, *astuple(result.distances)) == approx(expected, rel=1e-5)


def test_a_case_worked_by_hand():
    predicted, reference = np.zeros((2, 3, 3, 9))
    predicted[1, 1, 1:7], reference[1, 1, 1:5] = 1, 1
    result = score(image(predicted, (0.5, 2.0, 3.0)), image(reference, (0.5, 2.0, 3.0)))
    assert (result.dice, result.iou, result.rvd) == approx((0.8, 4 / 6, 0.5))
    assert (result.predicted_size, result.unit) == (approx(0.018), "ml")
    # Two voxels stand out, by 0.5 and 1 mm, among 6 predicted and 4 drawn.
    assert astuple(result.distances) == approx((1, (1.5 / 6 + 0) / 2, 0.775, 1.5 / 10))


@pytest.mark.parametrize("origin", [(0.0, 0.0, 0.0), (9.0, 0.5, 0.0)])
def test_empty_masks(origin):
    some, none = np.eye(4)[None], np.zeros((1, 4, 4))
    for first, second, expected in (
        (none, none, (1, np.nan)),
        (none, some, (0, -1)),
        (some, none, (0, np.nan)),
    ):
        result = score(image(first, origin=origin), image(second))
        assert (result.dice, result.rvd) == approx(expected, nan_ok=True)
        assert np.isnan(astuple(result.distances)).all()


def test_a_mask_that_fills_its_grid_has_no_surface():
    result = score(image(np.ones((3, 3))), image(np.pad([[1]], 1)))
    assert astuple(result.distances) == approx((2**0.5, (4 + 4 * 2**0.5) / 18, np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SLA", "AIR"])
def test_the_grid_that_a_mask_is_stored_on_changes_nothing(orientation):
    rng = np.random.default_rng(3)
    first, second = (np.pad(blobs(rng, (12, 14, 16), 0), sides) for sides in ((2, 8), (8, 2)))
    first, second = image(first, (0.5, 0.7, 1.1)), image(second, (0.5, 0.7, 1.1))
    # Each grid holds its own mask, and misses part of the other.
    turned = Image.from_itk(sitk.DICOMOrient(first.to_itk()[2:18, 2:16, 2:14], orientation))
    result, expected = score(turned, Image.from_itk(second.to_itk()[8:, 8:, 8:])), score(first, second)
    assert result.resampled and 0 < result.dice < 1
    assert (result.dice, result.rvd) == approx((expected.dice, expected.rvd))
    assert astuple(result.distances) == approx(astuple(expected.distances), rel=1e-5)


def test_the_finer_grid_keeps_a_thin_part():
    fine = np.zeros((6, 6, 12))
    fine[:, :, :6], fine[0, 0, 6:] = 1, 1
    masks = image(fine), image(np.ones((2, 2, 2)), (3.0, 3.0, 3.0), (1.0, 1.0, 1.0))
    for result in score(*masks), score(*masks[::-1]):
        assert (result.dice, result.distances.hausdorff_mm) == approx((2 * 216 / (216 + 222), 6))


def test_masks_a_long_way_apart():
    cube = image(np.ones((2, 2, 2)))
    apart = score(cube, Image(cube.array, replace(cube.grid, origin_mm=(50.0, 0.0, 0.0))))
    assert (apart.dice, apart.distances.hausdorff_mm) == (0, 50)
    with pytest.raises(ScanError, match="too far apart"):
        score(cube, Image(cube.array, replace(cube.grid, origin_mm=(1e4, 1e4, 1e4))))


def test_dice_takes_any_value_as_inside_and_never_broadcasts():
    assert dice(np.array([1, 1, 0]), np.array([2, 0, 0])) == approx(2 / 3)
    with pytest.raises(ValueError):
        dice(np.ones((2, 1)), np.ones((1, 2)))


def test_energy_distance_counts_self_pairs():
    overlaps = [[1, 0.8, 0.6], [0.8, 1, 0.5], [0.6, 0.5, 1]]
    assert energy_distance(overlaps, samples=1) == approx(2 * 0.3 - 0 - 0.25)
    assert energy_distance(np.tile([[1, 0.4], [0.4, 1]], (2, 2)), samples=2) == approx(0)


def test_position_metrics():
    result = position_metrics("aaaappn", "aaapp?a")
    assert result.confusion["p"] == {"a": 0, "n": 0, "p": 1, "?": 1}
    assert result.accuracy == approx(4 / 7)
    assert result.balanced_accuracy == result.precision == result.f1 == approx((3 / 4 + 1 / 2 + 0) / 3)
    uneven = position_metrics("aaap", "appp")
    assert (uneven.balanced_accuracy, uneven.precision, uneven.f1) == approx((2 / 3, 2 / 3, 0.5))
    assert astuple(uneven.classes["a"]) == approx((3, 1, 1 / 3, 0.5))


def test_statistics_agree_with_r():
    """R's anova(lm(y ~ group)) and cor.test(a, b)."""
    a, b = [0.71, 0.78, 0.69, 0.81, 0.74, 0.66], [0.80, 0.77, 0.85, 0.83, 0.79, 0.74]
    result = anova([a, b, [0.86, 0.82, 0.88, 0.79, 0.9]])
    assert astuple(result) == approx((8.50944, 2, 14, 0.0038152, 0.03867745 / 0.07049412), rel=2e-5)
    expected = 0.27022247119598, -0.69340368828392, 0.88721552669022
    assert astuple(correlation([*a, np.nan], [*b, 1])) == approx(expected)


def test_statistics_that_the_data_cannot_give():
    assert np.isnan([anova([[0.1] * 3, [0.2] * 3]).p, anova([[1, 2], []]).p]).all()
    assert np.isnan([correlation([1, 2, 3], [1, 3, 2]).value, correlation([0.1] * 6, range(6)).value]).all()


def test_anova_agrees_with_r_on_birth_weights(shared_data):
    expected = json.loads((shared_data / "tables/r-results.json").read_text())["birthwt"]["anova_bwt_by_race"]
    births = pd.read_csv(shared_data / "tables/birthwt.csv")
    result = anova([weights for _, weights in births.groupby("race")["bwt"]])
    assert astuple(result)[:4] == approx((expected["F"], *expected["df"], expected["p"]))
