import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from placvol.errors import PlacvolError, ScanError
from placvol.image import Grid, Image
from placvol.read import labels
from placvol.read.discover import find_masks, find_pictures
from placvol.read.itk import read_mask, write_image
from placvol.read.labels import read_labels, read_picture, write_picture

GREY = np.random.default_rng(0).permutation(256).astype(np.uint8).reshape(8, 32)
MASK = (GREY > 128).astype(np.uint8)


@pytest.fixture
def save(tmp_path):
    def save(array, name="a.png", **options):
        PIL.Image.fromarray(array).save(tmp_path / name, **options)
        return tmp_path / name

    return save


def code_of(read, path):
    with pytest.raises(ScanError, match=path.name) as caught:
        read(path)
    return caught.value.code


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.tiff"])
def test_pictures_read_unchanged(save, name):
    picture = read_picture(save(GREY, name))
    assert np.array_equal(picture.array, GREY) and picture.array.dtype == np.uint8
    assert picture.to_itk().GetSize() == (32, 8)


def test_colour_becomes_luminance_and_depth_is_scaled(save):
    assert read_picture(save(np.eye(3, dtype=np.uint8)[None] * 255)).array.tolist() == [[76, 150, 29]]
    for deep in save(GREY.astype(np.uint16) * 16), save((GREY / 255).astype(np.float32), "a.tif"):
        assert np.array_equal(read_picture(deep).array, GREY)


def test_a_photograph_is_turned_as_a_viewer_shows_it(save):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    assert read_picture(save(GREY, "a.jpg", exif=exif)).array.shape == (32, 8)


def test_bad_pictures(save, tmp_path, monkeypatch):
    assert code_of(read_picture, tmp_path / "absent.png") == "missing"
    assert code_of(read_picture, save(GREY, "a.gif")) == "not_a_picture"
    frames = save(GREY, "a.tif", save_all=True, append_images=[PIL.Image.fromarray(MASK)])
    assert code_of(read_picture, frames) == "cine"
    assert code_of(read_picture, save(np.full((2, 2), np.nan, np.float32), "a.tif")) == "corrupt"
    path = save(GREY)
    path.write_bytes(path.read_bytes()[:150])
    assert code_of(read_picture, path) == "corrupt"
    monkeypatch.setattr(labels, "MAX_PIXELS", 255)
    assert code_of(read_picture, save(GREY)) == "too_large"


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.jpg"])
def test_damage_raises_nothing_but_scan_errors(save, name):
    rng, path = np.random.default_rng(1), save(GREY, name)
    whole, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(60):
        damaged = whole.copy()
        damaged[rng.integers(0, 130, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(damaged)
        try:
            read_picture(path)
        except ScanError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    "array",
    [
        MASK,
        MASK * 255,
        MASK > 0,
        MASK.astype(np.uint16) * 65535,
        MASK[..., None] * np.uint8([255, 255, 255]),
        MASK[..., None] * np.uint8([200, 0, 0, 128]),
    ],
)
def test_binary_masks_read_as_0_and_1(save, array):
    mask = read_labels(save(array)).array
    assert mask.dtype == np.uint8 and np.array_equal(mask, MASK)


def test_label_numbers_are_kept(tmp_path, save):
    picture = PIL.Image.fromarray(GREY % 3)
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    picture.save(tmp_path / "palette.png")
    read = read_labels(tmp_path / "palette.png")
    write_picture(read, tmp_path / "new/copy.png")
    assert np.array_equal(read_labels(tmp_path / "new/copy.png").array, GREY % 3)
    assert np.array_equal(read_labels(save(MASK * 2)).array, MASK * 2)
    with pytest.raises(PlacvolError, match="PNG"):
        write_picture(read, tmp_path / "copy.jpg")


def test_pictures_that_are_not_masks(save):
    black_on_clear = MASK[..., None] * np.uint8([0, 0, 0, 255])
    for array in GREY, np.eye(3, dtype=np.uint8)[None] * 255, black_on_clear:
        assert code_of(read_labels, save(array)) == "not_a_mask"
    assert code_of(read_labels, save((GREY % 3 / 2).astype(np.float32), "a.tif")) == "not_a_mask"
    assert code_of(read_labels, save(MASK, "a.jpg")) == "not_a_mask"


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_label_maps_keep_their_geometry(tmp_path, name):
    path = tmp_path / name
    for grid in Grid((8, 4, 8), (0.5, 0.6, 0.7)), Grid((32, 8), (0.2, 0.3), (4.0, 5.0), (1.0, 0.0, 0.0, 1.0)):
        array = (GREY % 3).reshape(grid.shape)
        sitk.WriteImage(Image(array.astype(np.float32), grid).to_itk(), path)
        read = read_labels(path)
        assert np.array_equal(read.array, array) and read.array.dtype == np.uint8 and read.grid.matches(grid)
    assert code_of(read_mask, path) == "not_3d"


def test_pictures_are_masks_only_where_there_are_no_volumes(tmp_path, save):
    (tmp_path / "maps").mkdir()
    pictures = {"a": save(MASK), "b": save(MASK, "b.TIF")}
    volume = Image(MASK[None], Grid((32, 8, 1), (0.5, 0.5, 0.5)))
    write_image(volume, tmp_path / "maps/a.nii.gz")
    assert find_masks([tmp_path], exclude=[tmp_path / "maps"]) == pictures == find_pictures([tmp_path])
    assert list(find_masks([tmp_path])) == ["maps/a"]
    with pytest.raises(PlacvolError, match="No 2D images"):
        find_pictures([tmp_path / "maps"])
