import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from placvol.image import Grid, Image
from placvol.measure.postprocess import postprocess
from placvol.measure.settings import PostprocessSettings


def image_of(array):
    return Image(array.astype(np.uint8), Grid(array.shape[::-1], (0.6,) * array.ndim))


def with_itk(array, radius):
    pad = radius + 1
    parts = sitk.GetArrayFromImage(sitk.ConnectedComponent(sitk.GetImageFromArray(np.pad(array, pad)), False))
    sizes = np.bincount(parts.ravel())[1:]
    image = sitk.GetImageFromArray(np.isin(parts, 1 + np.flatnonzero(sizes >= 0.4 * sizes.max())).astype(np.uint8))
    ball = [radius] * array.ndim, sitk.sitkBall
    image = sitk.BinaryFillhole(sitk.BinaryErode(sitk.BinaryDilate(image, *ball), *ball))
    return sitk.GetArrayFromImage(image)[(slice(pad, -pad),) * array.ndim]


@pytest.mark.parametrize("seed", range(24))
def test_equals_itk_on_the_whole_padded_grid(seed):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(
        rng.standard_normal(rng.integers(25, 60, 2 if seed % 6 == 5 else 3)), seed % 4 + 1.5
    )
    field /= field.std()
    array = (abs(field - 0.8) < 0.35 if seed % 2 else field > rng.uniform(0.5, 1.8)).astype(np.uint8)
    radius = 3 if seed < 16 else seed % 5 + 1
    cleaned = postprocess(image_of(array), PostprocessSettings(closing_radius=radius))
    assert np.array_equal(cleaned.mask.array, with_itk(array, radius))


def test_a_part_of_exactly_40_percent_stays_and_corners_do_not_connect():
    array = np.zeros((12, 12, 60))
    array[:10, :10, :10] = array[:10, :10, 30:34] = array[:3, :10, 50:] = array[10, 10, 10] = 1
    cleaned = postprocess(image_of(array))
    assert cleaned.mask.array.sum() == 1400
    assert cleaned.dropped_share == pytest.approx(301 / 1701)
    assert cleaned.mask.volume_ml() == pytest.approx(1400 * 0.216e-3)


def test_a_large_hole_is_filled_and_another_label_is_kept():
    array = np.ones((30, 30, 30))
    array[4:-4, 4:-4, 4:-4] = 0
    array[14:16, 14:16, 14:16] = 2
    assert np.bincount(postprocess(image_of(array)).mask.array.ravel()).tolist() == [0, 27000 - 8, 8]


def test_an_empty_mask_stays_empty():
    assert postprocess(image_of(np.zeros((5, 5, 5)))).mask.volume_ml() == 0
