import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from kretz_files import cartesian_records, doubles, stream

from benchmarks.baseline import published_inference
from placvol.api import Image, PlacvolError, load_model, read_mask, write_image
from placvol.evaluate.overlap import dice
from placvol.files import checksum
from placvol.measure.opening import open_sonogram
from placvol.segment.card import Tiling, model_folder
from placvol.segment.preprocess import View
from placvol.segment.tiles import tiles
from placvol.study.segment import segment


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def sonogram(cohort):
    return open_sonogram(cohort / "scans/sim0001.vol")


@pytest.mark.parametrize("seed", range(12))
def test_tiles_reassemble_the_field_of_view_and_skip_the_rest(seed):
    rng = np.random.default_rng(seed)
    tiling, lost = [
        (Tiling(tile=46, multiple=8, offset=6, margin=10), 10),
        (Tiling(tile=32, multiple=8, margin=5), 0),
        (Tiling(tile=30, margin=3, fixed=True), 0),
    ][seed % 3]
    image = rng.random(rng.integers(20, 90, 3))
    fov = np.zeros(image.shape, bool)
    fov[3:-1, 1:, :9] = True
    whole = np.zeros_like(image)
    for tile in tiles(image, fov, tiling):
        assert fov[tile.box].any() and max(tile.image.shape) <= tiling.tile
        assert all(side == 30 if tiling.fixed else side % 8 == tiling.offset for side in tile.image.shape)
        whole[tile.box] += tile.trim(tile.image[None, *[slice(lost, -lost or None)] * 3])[0]
    assert np.array_equal(whole[fov], image[fov])


def test_oxnnet_equals_the_published_tiling_in_torch(sonogram):
    box = slice(60, 150), slice(0, 100), slice(100, 150)
    part = replace(sonogram, image=sonogram.image.crop(box), fov=sonogram.fov[box])
    oxnnet = load_model("looney-2018")
    view = View.of(part, oxnnet.card.preprocessing)
    expected = view.enlarge(published_inference(*view.network_input())[0])
    assert 0 < part.fov.mean() < 1 and expected.std() > 0.01
    assert np.abs(oxnnet.segment(part, soft=True).probability.array - expected).max() < 0.01  # half-precision weights


@pytest.mark.parametrize(("order", "flips"), [((2, 1, 0), (0, 0, 0)), ((0, 1, 2), (1, 0, 1)), ((1, 2, 0), (0, 1, 1))])
@pytest.mark.parametrize("header_knows", [True, False])
def test_axis_order_and_direction_do_not_change_the_volume(model, sonogram, tmp_path, order, flips, header_knows):
    stored = sitk.Flip(sitk.PermuteAxes(sonogram.image.to_itk(), order), list(map(bool, flips)))
    if not header_knows:
        stored.SetDirection(np.eye(3).ravel())
    sitk.WriteImage(stored, tmp_path / "other.nrrd")
    expected, found = model.segment(sonogram), model.segment(open_sonogram(tmp_path / "other.nrrd"))
    assert found.mask.volume_ml() == expected.mask.volume_ml() > 10 and found.position == expected.position
    if header_knows:
        assert np.array_equal(found.mask.resample(expected.mask.grid).array, expected.mask.array)


@pytest.mark.parametrize("options", [["--normalise"], ["--spacing", "0.8"]])
def test_other_grey_scales_and_spacings_give_nearly_the_same_mask(model, cohort, sonogram, tmp_path, placvol, options):
    placvol(
        "convert", cohort / "scans/sim0001.vol", "-o", tmp_path / "a.nrrd", "--fov", tmp_path / "fov.nrrd", *options
    )
    assert read_mask(tmp_path / "fov.nrrd").volume_ml() == pytest.approx(sonogram.fov.sum() * 0.216e-3, rel=0.005)
    expected, found = model.segment(sonogram).mask, model.segment(open_sonogram(tmp_path / "a.nrrd")).mask
    assert dice(found.resample(expected.grid).array, expected.array) > 0.95


def test_a_doubt_about_the_file_survives_conversion(tmp_path, placvol):
    (tmp_path / "a.vol").write_bytes(stream(cartesian_records() | {(0x0010, 0x0022): doubles(0.3)}))
    placvol("convert", tmp_path / "a.vol", "-o", tmp_path / "a.nii.gz")
    assert "spacing_conflict" in placvol("segment", tmp_path / "a.nii.gz", "-o", tmp_path / "mask.nii.gz")
    assert "it is a mask" in placvol("segment", tmp_path / "mask.nii.gz", "-o", tmp_path / "b.nii.gz", status=1)


def test_dropout_samples_are_seeded_and_run_the_encoder_once(model, sonogram):
    calls = []

    class Counted:
        def __getattr__(self, name):
            calls.append(name)
            return getattr(model.stages[0], name)

    first = replace(model, stages=(Counted(), model.stages[1])).segment(sonogram, samples=4, seed=1, maps=True)
    assert calls.count("run") == 1 and len(set(first.sample_ratios)) > 1
    assert (
        first.sample_ratios
        == model.segment(sonogram, 4, 1).sample_ratios
        != model.segment(sonogram, 4, 2).sample_ratios
    )
    assert np.mean(first.sample_ratios) == pytest.approx(1, abs=0.05)
    assert first.uncertainty.array[first.mask.array > 0].mean() > 5 * first.uncertainty.array.mean() > 0
    assert 0.5 < first.attention.array.max() <= 1 and sum(first.positions.values()) == pytest.approx(1)


def test_folders_go_through_every_stage_and_account_for_each_file(cohort, tmp_path, placvol):
    (tmp_path / "scans/site").mkdir(parents=True)
    shutil.copy(cohort / "scans/sim0001.vol", tmp_path / "scans/site/a.vol")
    (tmp_path / "scans/b.vol").write_bytes(b"")
    assert "b failed (empty)" in placvol("convert", tmp_path / "scans", "-o", tmp_path / "images")
    placvol("segment", tmp_path / "images", "-o", tmp_path / "raw", "--raw", "--samples", 2, "--maps")
    assert (tmp_path / "raw/maps/site/a.uncertainty.nii.gz").exists()
    placvol("postprocess", tmp_path / "raw", "-o", tmp_path / "masks")
    placvol("measure", tmp_path / "masks", cohort / "masks/sim0001.nii.gz", "-o", tmp_path / "volumes.csv")
    volumes = pd.read_csv(tmp_path / "volumes.csv", index_col="id", keep_default_na=False)
    assert volumes["status"].to_dict() == {"site/a": "review", "sim0001": ""}
    assert volumes["volume_ml"]["site/a"] == pytest.approx(volumes["volume_ml"]["sim0001"], rel=0.2)


def test_no_stage_overwrites_its_input_or_the_users_masks(cohort, placvol):
    mask = cohort / "masks/sim0001.nii.gz"
    assert "is an input" in placvol("postprocess", mask, "-o", mask, status=1)
    assert "did not write it" in placvol("segment", cohort / "scans", "-o", cohort / "masks", status=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format_version"),
        ({"weights": {"encoder.onnx": "0" * 64}}, "checksum"),
        ({"weights": {"../encoder.onnx": "0" * 64}}, "weights"),
        ({"treshold": 0.4}, "treshold: unknown key"),
        ({"labels": ["a", "b"]}, "a probability for each label"),
    ],
)
def test_a_wrong_card_is_refused(sonogram, tmp_path, change, cause):
    card = shutil.copytree(model_folder("default"), tmp_path / "model") / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(PlacvolError, match=cause):
        load_model(card.parent).segment(sonogram)


def test_a_monai_export_gives_monais_own_mask(sonogram, tmp_path):
    import torch
    from monai.networks.nets import UNet

    torch.manual_seed(0)
    network = UNet(3, 1, 2, channels=(4, 8, 16), strides=(2, 2), num_res_units=1).eval()
    middle = tuple(slice(side // 2 - 24, side // 2 + 24) for side in sonogram.fov.shape)
    image = sonogram.image.crop(middle)
    image = Image(np.clip(image.array, 2, 255), image.grid)
    image.array[0, 0, 0] = 1  # with no padding round it, the darkest value counts as outside
    write_image(image, tmp_path / "scan.nii.gz")
    torch.onnx.export(network, (torch.zeros(1, 1, 48, 48, 48),), tmp_path / "model.onnx", external_data=False)
    card = {
        "network": "monai-unet",
        "weights": {"model.onnx": checksum(tmp_path / "model.onnx")},
        "preprocessing": {"spacing_mm": 0.6, "normalisation": "whole", "axis_order": "xyz"},
        "tiling": {"tile": 48, "margin": 8, "fixed": True},
        "output": "softmax_logits",
    }
    (tmp_path / "card.json").write_text(json.dumps(card))
    segment(tmp_path / "scan.nii.gz", tmp_path / "mask.nii.gz", model=tmp_path, raw=True)

    grey = torch.tensor(image.array.T, dtype=torch.float32)
    expected = network(((grey - grey.mean()) / grey.std())[None, None])[0].argmax(0).numpy().T
    assert 0.02 < expected.mean() < 0.98
    assert dice(read_mask(tmp_path / "mask.nii.gz").array, expected) > 0.995


def test_the_looney_preset_runs_its_bundled_oxnnet(cohort, sonogram, tmp_path, placvol):
    truth = read_mask(cohort / "masks/sim0001.nii.gz")
    box = tuple(slice(max(axis.min() - 22, 0), axis.max() + 22) for axis in np.nonzero(truth.array))
    write_image(sonogram.image.crop(box), tmp_path / "part.nii.gz")
    placvol("run", tmp_path / "part.nii.gz", "-o", tmp_path / "study", "--pipeline", "looney-2018")
    assert dice(read_mask(tmp_path / "study/masks/part.nii.gz").resample(truth.grid).array, truth.array) > 0.7


def test_the_example_runs_without_torch_and_with_telemetry_off(cohort):
    script = (
        "import os, runpy, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', 0); sys.argv = sys.argv[1:]\n"
        "seen = []; sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'onnxruntime'"
        " and seen.append(os.environ.get('ORT_DISABLE_TELEMETRY')))\n"
        "runpy.run_path(sys.argv[0]); assert seen == ['1'] and 'torch' not in sys.modules"
    )
    example = Path(__file__).parents[1] / "examples/one_scan.py"
    output = subprocess.check_output([sys.executable, "-c", script, example, cohort / "scans/sim0001.vol"], text=True)
    assert "mL" in output and "model_not_validated" in output
