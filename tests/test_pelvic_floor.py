import shutil

import numpy as np
import onnx
import onnx.parser
import pandas as pd
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk
from pelvic_shapes import Canvas, floor

from placvol.errors import PlacvolError, ScanError
from placvol.files import checksum
from placvol.measure.opening import open_sonogram
from placvol.pelvic.masks import is_draft
from placvol.pelvic.scale import pixel_size
from placvol.pelvic.simulate import simulate_pelvic_floor
from placvol.preset import Preset, load_preset
from placvol.read.frame import read_frame
from placvol.segment.card import Card, Preprocessing, TrainedOn
from placvol.study.pelvic_floor import pelvic_floor

RAMP = np.tile(np.arange(256, dtype=np.uint8), (16, 1))
LEVELS = np.arange(256) / 255
SEPIA = np.rint(255 * np.c_[LEVELS**0.7, LEVELS, LEVELS**1.5]).astype(np.uint8)
AMBER = np.rint(255 * LEVELS[:, None] * [1, 0.8, 0.55]).astype(np.uint8)
GREYS = np.array([90, 10, 200], np.uint8)  # of the background, the hiatus and the muscle


def save(array, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(array).save(path)
    return path


def save_dicom(pixels, path, kind="MONOCHROME2", bits=8, regions=(), **elements):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(pixels, kind, bits)
    dataset.SOPClassUID, dataset.PatientName = pydicom.uid.UltrasoundImageStorage, "Secret^Woman"
    dataset.SequenceOfUltrasoundRegions = list(regions)
    dataset.update(elements)
    dataset.save_as(path, enforce_file_format=True)
    return path


def region(x_cm, y_cm, left=0, right=999, units=3):
    item = pydicom.Dataset()
    item.RegionSpatialFormat, item.PhysicalUnitsXDirection, item.PhysicalUnitsYDirection = 1, units, 3
    item.PhysicalDeltaX, item.PhysicalDeltaY = x_cm, y_cm
    item.RegionLocationMinX0, item.RegionLocationMaxX1 = left, right
    item.RegionLocationMinY0, item.RegionLocationMaxY1 = 0, 999
    return item


def table(path):
    return pd.read_csv(path).fillna({"reason": "", "not_counted": ""}).set_index("id")


def test_every_format_gives_the_grey_under_its_tint(tmp_path):
    part, indexed = RAMP[:, 20:200], PIL.Image.fromarray(RAMP[:, 20:200])
    indexed.putpalette(SEPIA.tobytes())
    indexed.save(tmp_path / "indexed.bmp")
    palette = {}
    for colour, levels in zip(("Red", "Green", "Blue"), SEPIA.T, strict=True):
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{colour}PaletteColorLookupTableData"] = (levels.astype("<u2") * 257).tobytes()
    twelve_bits = np.rint(part * (4095 / 255)).astype(np.uint16)
    files = [
        (save(part, tmp_path / "grey.png"), part, "grey"),
        (save(np.dstack([part] * 3), tmp_path / "grey.bmp"), part, "grey"),
        (save(SEPIA[RAMP], tmp_path / "whole.bmp"), RAMP, "colour_map"),
        (tmp_path / "indexed.bmp", part, "colour_map"),
        (save(AMBER[part], tmp_path / "amber.png"), part, "strongest_channel"),
        (save(AMBER[part][..., ::-1], tmp_path / "blue.png"), part, "strongest_channel"),
        (save_dicom(255 - part, tmp_path / "inverted", "MONOCHROME1"), part, "grey"),
        (save_dicom(twelve_bits, tmp_path / "deep.dcm", bits=12), part, "grey"),
        (save_dicom(AMBER[part], tmp_path / "rgb.dcm", "RGB"), part, "strongest_channel"),
        (save_dicom(part, tmp_path / "palette.dcm", "PALETTE COLOR", **palette), part, "colour_map"),
    ]
    for path, grey, how in files:
        frame = read_frame(path)
        assert frame.grey_from == how and np.array_equal(frame.grey, grey), path.name
        assert np.array_equal(open_sonogram(path, 2).image.array, grey)
    assert read_frame(save(AMBER[part], tmp_path / "amber.jpg")).grey.mean() == pytest.approx(part.mean(), abs=1)


def test_pixel_size_comes_from_the_manifest_then_the_file_then_the_option(tmp_path):
    def size(listed=None, fallback=None, **elements):
        found = pixel_size(read_frame(save_dicom(RAMP, tmp_path / "a.dcm", **elements)), RAMP > 200, listed, fallback)
        return *np.round(found.spacing_mm, 6), found.source, found.conflict

    split_screen = [region(0.05, 0.05, right=127), region(0.03, 0.02, left=128), region(0.01, 0.09, units=4)]
    assert size(regions=split_screen, fallback=(1, 1)) == (0.3, 0.2, "dicom", False)
    assert size(PixelSpacing=[0.2, 0.3]) == (0.3, 0.2, "dicom", False)
    assert size(regions=split_screen, PixelSpacing=[1, 1]) == (0.3, 0.2, "dicom", True)
    assert size((0.4, 0.4), PixelSpacing=[0.2, 0.3]) == (0.4, 0.4, "manifest", True)
    assert size(fallback=(0.3, 0.4), PixelAspectRatio=[4, 3]) == (0.3, 0.4, "option", False)
    assert size(fallback=(0.3, 0.3), PixelAspectRatio=[4, 3]) == (0.3, 0.3, "option", True)
    for elements, cause in ({"regions": split_screen[:1]}, "unknown"), ({"PixelSpacing": [30, 30]}, "outside"):
        with pytest.raises(ScanError, match=cause):
            size(**elements)


def test_damaged_dicom_is_refused_without_quoting_it(tmp_path, recwarn):
    whole, rng = (
        save_dicom(RAMP, tmp_path / "a.dcm", regions=[region(0.03, 0.03)]).read_bytes(),
        np.random.default_rng(0),
    )
    for trial in range(100):
        data = bytearray(whole[: rng.integers(len(whole))] if trial % 2 else whole)
        if not trial % 2:
            data[rng.integers(132, len(whole) - RAMP.size)] = rng.integers(256)
        (tmp_path / "a.dcm").write_bytes(data)
        try:
            read_frame(tmp_path / "a.dcm")
            assert not trial % 2
        except ScanError as error:
            assert "a.dcm" in str(error) and "Secret" not in str(error)
    assert not recwarn
    with pytest.raises(ScanError, match="several frames"):
        read_frame(save_dicom(np.stack([RAMP, RAMP]), tmp_path / "clip.dcm"))


def test_given_masks_are_measured_and_every_image_is_accounted_for(tmp_path, placvol):
    images, masks, out = tmp_path / "images", tmp_path / "masks", tmp_path / "images" / "out"
    labels, muscle_mm = floor(Canvas((0.4, 0.3), -15))
    drawn = {"a_Rest": labels, "valsalva/a": labels[::-1], "half": np.where(np.arange(275) < 137, labels, labels % 2)}
    drawn |= {"a&b#1": labels[:, ::-1], "copy": labels[:, ::-1], "empty": 0 * labels, "three": 2 * labels}
    for name, mask in (drawn | {"small": labels[1:], "stray": labels, "broken": labels}).items():
        save(mask, masks / f"{name}.png")
    for name in *drawn, "small", "unmasked":
        save(AMBER[GREYS[labels]], images / f"{name}.bmp")
    (images / "broken.jpg").write_text("no")
    (images / "notes.txt").write_text("no")
    other = floor(Canvas((0.25, 0.35)))[0]
    save_dicom(GREYS[other], images / "IM1", regions=[region(0.025, 0.035)])
    save(other, masks / "IM1.png")

    said = placvol("pelvic-floor", images, "--masks", masks, "--pixel-mm", "0.4x0.3", "-o", out, "--jobs", 1)
    rows = table(out / "measurements.csv")
    assert rows["reason"].to_dict() == {
        "IM1": "", "a_Rest": "", "valsalva/a": "", "half": "incomplete_muscle", "a&b#1": "duplicate",
        "copy": "duplicate", "empty": "empty_mask", "three": "wrong_labels", "small": "size_mismatch",
        "unmasked": "no_mask", "broken": "not_a_picture",
    }  # fmt: skip
    assert "11 (5 failed, 3 ok, 3 review). Other files ignored: 1" in said and "no image: stray" in said
    values = rows.loc[:, "hiatus_length_cm":"muscle_echogenicity"]
    for name in "IM1", "a_Rest":
        assert values.loc[name].tolist() == pytest.approx([5, 3.8, np.pi * 5 * 3.8 / 4, muscle_mm / 10, 200], rel=0.01)
    assert values[rows["status"] == "failed"].isna().all(axis=None) and rows.at["IM1", "measured_by"] == "external"
    summary = pd.read_csv(out / "summary.csv").drop_duplicates("manoeuvre")
    assert summary[["manoeuvre", "n"]].values.tolist() == [["rest", 1], ["valsalva", 1], ["unstated", 1]]
    page = (out / "report.html").read_text()
    assert "overlays/a%26b%231.jpg" in page and "strongest colour channel" in page and "Secret" not in page

    assert "--pixel-mm" in placvol("pelvic-floor", images / "a_Rest.bmp", "--masks", masks, "-o", out, status=1)
    assert table(out / "measurements.csv").at["a_Rest", "reason"] == "no_spacing"
    assert not (out / "overlays/a_Rest.jpg").exists()
    placvol("pelvic-floor", images, "-o", out, status=2)
    placvol("pelvic-floor", images, "-o", out, "--masks", masks, "--pixel-mm", "wide", status=2)
    assert "units" in placvol("pelvic-floor", images, "-o", out, "--masks", masks, "--pixel-mm", 30, status=1)
    (tmp_path / "report.html").write_text("mine")
    assert "overwritten" in placvol("pelvic-floor", images, "-o", tmp_path, "--masks", masks, status=1)


def test_masks_of_mixed_formats_pair_and_a_flipped_one_is_refused(tmp_path):
    labels = floor(Canvas((0.5, 0.5), 12, side=96))[0]
    for shade, name in enumerate("abc"):
        save(GREYS[labels] + shade, tmp_path / f"images/{name}.png")
    save(labels, tmp_path / "masks/a.png")
    sitk.WriteImage(sitk.GetImageFromArray(labels[None]), tmp_path / "masks/b.nii.gz")
    sitk.WriteImage(sitk.Flip(sitk.GetImageFromArray(labels), [False, True]), tmp_path / "masks/c.nrrd")
    rows = pelvic_floor(tmp_path / "images", tmp_path / "out", masks=tmp_path / "masks", pixel_mm=0.5).measurements
    assert rows["muscle_echogenicity"][:2].tolist() == [200, 201] and rows["reason"][2] == "bad_geometry"


def test_a_manifest_lists_all_its_problems(tmp_path):
    (tmp_path / "list.csv").write_text("image,maneuver,spacing_mm,spacing_x_mm\na.png,cough,30,\nb.png,rest,,0.3")
    with pytest.raises(PlacvolError, match=r"(?s)3 problems.*outside.*not rest.*both"):
        pelvic_floor(tmp_path / "list.csv", tmp_path / "out", masks=tmp_path)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Drawn images, references that each add a strip to the muscle, and a model that thresholds."""
    folder, rng = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    rows = ["image,manoeuvre,spacing_mm,subject", "images/blank.png,rest,0.5,"]
    for number, manoeuvre in enumerate(["rest"] * 7 + ["max. Valsalva"] * 5 + ["contraction"]):
        labels = floor(Canvas((0.5, 0.5), rng.uniform(-10, 10), side=96), *rng.uniform([45, 32], [58, 42]))[0]
        save(np.array([90, 10, rng.integers(170, 230)], np.uint8)[labels], folder / f"images/{number}.png")
        labels[1:][(labels[:-1] == 2) & (labels[1:] == 0) & (np.arange(192) % 8 == 0)] = 2
        save(labels, folder / f"references/{number}.png")
        rows.append(f"images/{number}.png,{manoeuvre},0.5,{number % 7}")
    save(0 * labels, folder / "images/blank.png")
    save(labels, folder / "references/blank.png")
    (folder / "manifest.csv").write_text("\n".join(rows))

    graph = """<ir_version: 8, opset_import: ["" : 17]> g (float[1, 1, y, x] image) => (float[1, 2, y, x] logits)
    <float[2, 1, 1, 1] w = {-20, 20}, float[2] b = {-20, -20}> { logits = Conv(image, w, b) }"""
    (folder / "model").mkdir()
    onnx.save(onnx.parser.parse_model(graph), folder / "model/net.onnx")
    card = Card(
        network="threshold",
        weights={"net.onnx": checksum(folder / "model/net.onnx")},
        preprocessing=Preprocessing(size=(192, 192), normalisation="whole"),
        output="sigmoid_logits",
        labels=("1", "2"),
        trained_on=TrainedOn(fingerprints=(open_sonogram(folder / "images/0.png", 2).fingerprint(),)),
    )
    (folder / "model/card.json").write_text(card.model_dump_json())
    return folder


def with_model(clinic, out, reference=None, **limits):
    preset = Preset.model_validate({"validation": {"min_scans": 10} | limits})
    settings = {"model": clinic / "model", "reference": reference, "pipeline": preset, "jobs": 1}
    return pelvic_floor(clinic / "manifest.csv", out, **settings)


def test_a_validation_covers_the_manoeuvres_that_it_saw(clinic, tmp_path):
    study = with_model(clinic, tmp_path, clinic / "references")
    rows, pairs = table(tmp_path / "measurements.csv"), table(tmp_path / "validation.csv")
    assert study.validation.passed and study.validation.scans == 13
    assert rows["reason"][rows["status"] != "ok"].to_dict() == {
        "images/12": "model_not_validated",
        "images/blank": "empty_mask",
    }
    assert pairs.at["images/blank", "hiatus_dice"] == 0 and "trained" in pairs.at["images/0", "not_counted"]

    draft, drawn = (
        np.array(PIL.Image.open(path)) == 2 for path in (tmp_path / "masks/images/3.png", clinic / "references/3.png")
    )
    assert pairs.at["images/3", "muscle_dice"] == round(2 * (draft & drawn).sum() / (draft.sum() + drawn.sum()), 3)
    assert pairs.at["images/3", "muscle_hausdorff_mm"] == 0.5
    rest = pairs.loc[[f"images/{number}" for number in range(1, 7)]]
    differences = rest["muscle_echogenicity"] - rest["reference_muscle_echogenicity"]
    found = pd.read_csv(tmp_path / "agreement.csv", index_col=[0, 1]).loc[("rest", "muscle_echogenicity")]
    assert found["upper_limit"] == pytest.approx(differences.mean() + 1.96 * differences.std(), abs=1e-3)
    assert pd.read_csv(tmp_path / "overlap.csv")["manoeuvre"].unique().tolist() == [
        "rest",
        "contraction",
        "valsalva",
        "all",
    ]

    failed = with_model(clinic, tmp_path, clinic / "references", max_poor_share=0.05)
    assert "Not met: Share with" in failed.validation.summary and "ok" not in failed.measurements["status"].tolist()


def test_drafts_stay_drafts_until_they_are_changed_and_changes_are_kept(clinic, tmp_path):
    out = tmp_path / "out"
    assert set(with_model(clinic, out).measurements["status"]) == {"review", "failed"}
    assert pd.read_csv(out / "validation_sample.csv").nunique().tolist() == [10, 8]  # images, and every woman
    shutil.copytree(out / "masks", tmp_path / "copies")
    with pytest.raises(PlacvolError, match="overwritten"):
        with_model(clinic, out, out / "masks")

    shutil.copy(clinic / "references/1.png", out / "masks/images/1.png")
    rows = pelvic_floor(clinic / "manifest.csv", out, masks=out / "masks", jobs=1).measurements
    assert rows["id"][rows["status"] == "ok"].tolist() == ["images/1"]

    study = with_model(clinic, out, tmp_path / "copies")
    assert "copies" in study.validation.summary and not study.validation.passed
    assert checksum(out / "edited/images/1.png") == checksum(clinic / "references/1.png")
    assert is_draft(out / "masks/images/1.png") and "edited/" in study.warnings[0]


def test_the_masks_of_segment_are_drafts_in_any_subfolder(clinic, tmp_path):
    shutil.copytree(clinic / "references", tmp_path / "segmented/images")
    (tmp_path / "segmented/segments.csv").touch()
    study = pelvic_floor(clinic / "images/1.png", tmp_path / "out", masks=tmp_path / "segmented/images", pixel_mm=0.5)
    assert study.measurements.loc[0, ["reason", "measured_by"]].tolist() == ["model_not_validated", "model"]


def test_the_preset_states_the_defaults_and_needs_a_model():
    preset = load_preset("pelvic-floor")
    assert preset.pelvic_floor == Preset().pelvic_floor and not preset.model


def test_the_papers_network_learns_the_simulated_images(tmp_path):
    import torch

    from placvol.train.examples import prepare_all
    from placvol.train.loop import Lesson, fit
    from placvol.train.manifest import read_manifest
    from placvol.train.networks.catalogue import build
    from placvol.workers import silent

    torch.manual_seed(0)
    network, size = build("noort", width=4, labels=2), Preprocessing(size=(64, 64), normalisation="whole")
    layers = [each for each in network.modules() if isinstance(each, torch.nn.Conv2d | torch.nn.ConvTranspose2d)]
    assert {(each.kernel_size, each.stride) for each in layers} == {((5, 5), (2, 2))}

    examples = prepare_all(read_manifest(simulate_pelvic_floor(tmp_path / "women", 2)), size, tmp_path, 1, silent)
    assert all(each.simulated and each.labels == (1, 2) for each in examples)
    changes = {"preprocessing": size, "steps": 60, "batch_size": 2, "learning_rate": 0.02}
    lesson = Lesson(load_preset("pelvic-floor").recipe("noort").model_copy(update=changes), (1, 2), examples, (), 0)
    curve = fit(network, lesson, tmp_path / "checkpoint.pt", silent)
    assert curve[-1]["training_loss"] < 0.6 * curve[0]["training_loss"]
