import json
import subprocess
import sys

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from click.testing import CliRunner
from pytest import approx

from placvol.errors import PlacvolError
from placvol.evaluate.pairing import match_ids
from placvol.image import Grid, Image
from placvol.measure.status import Stamp
from placvol.read.itk import write_image
from placvol.study.evaluate import evaluate
from placvol.workers import Lost
from placvol_cli.main import main


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def without_workers(monkeypatch, request):
    """Starting processes takes most of the time, so one test does it for all."""
    if request.node.name != "test_volumes_from_a_run":
        monkeypatch.setattr("placvol.study.evaluate.in_workers", lambda f, items, _: enumerate(map(f, items)))


def bar(length, value=1):
    array = np.zeros((8, 24), np.uint8)
    array[2:6, 1 : 1 + length] = value
    return array


@pytest.fixture
def draw(tmp_path):
    """Masks by name. A number stands for a bar of that length, so Dice is 2 min(a, b) / (a + b)."""

    def draw(folder, extension=".png", note="", **masks):
        for name, mask in masks.items():
            array, path = bar(mask) if isinstance(mask, int) else mask, tmp_path / folder / (name + extension)
            path.parent.mkdir(parents=True, exist_ok=True)
            if extension == ".png":
                PIL.Image.fromarray(array).save(path)
            else:
                write_image(Image(np.stack([array] * 5), Grid((24, 8, 5), (0.5, 1.0, 2.0))), path, note)

    return draw


def command(*words):
    return CliRunner().invoke(main, ["evaluate", *map(str, words), "-o", "out", "--jobs", "1"])


def read(name):
    return pd.read_csv(f"out/{name}.csv", index_col="id")


def test_volumes_from_a_run(draw, tmp_path):
    draw("run/masks", ".nii.gz", a=10, b=12, c=0, d=9, stale=10, extra=5)
    draw("truth", ".nrrd", a=10, b=8, c=10, d=12, stale=10, gone=10, unasked=10)
    (tmp_path / "run/volumes.csv").write_text(
        "id,status,reason,position,simulated\na,ok,,anterior,1\nb,review,uncertain,anterior,1\n"
        "c,review,,none,1\nd,ok,,posterior,1\nstale,failed,truncated,,0\ngone,ok,,anterior,1\n"
    )
    (tmp_path / "m.csv").write_text("id,position\na,Anterior\nb,posterior\nc,none\nd,posterior\nstale,none\n")
    result = command("run", "truth", "--manifest", "m.csv")
    assert result.exit_code == 0 and "simulated" in result.output

    metrics = read("metrics")
    assert list(metrics)[:7] == [
        "dice",
        "iou",
        "rvd",
        "hausdorff_mm",
        "mean_hausdorff_mm",
        "hd95_mm",
        "asd_mm",
    ]
    assert metrics["dice"].to_dict() == approx({"a": 1, "b": 0.8, "c": 0, "d": 6 / 7, "gone": 0, "stale": 0})
    assert metrics.loc["b", ["rvd", "hausdorff_mm", "reference_ml"]].tolist() == approx([0.5, 2, 0.16])
    assert metrics["reason"].dropna().to_dict() == {
        "c": "empty_prediction",
        "gone": "missing",
        "stale": "truncated",
    }
    assert np.isnan(metrics.loc["gone", "predicted_ml"])
    assert read("unpaired")["problem"].to_dict() == {"unasked": "no_prediction", "extra": "no_reference"}

    results = json.loads((tmp_path / "out/results.json").read_text(), parse_constant=pytest.fail)
    (summary,) = results["summaries"]
    assert (results["format_version"], summary["n"], summary["n_failed"]) == (1, 6, 2)
    assert summary["by_position"]["posterior"]["dice"]["mean"] == approx((0.8 + 6 / 7) / 2)
    assert summary["size"]["bland_altman"]["bias"]["value"] == approx((0 + 4 - 10 - 3) * 0.02 / 4)
    assert results["positions"]["run"]["balanced_accuracy"] == approx((1 + 0.5 + 0.5) / 3)
    assert "These scans are simulated" in (tmp_path / "out/report.html").read_text()
    assert ["SIMULATED" in path.read_text() for path in tmp_path.glob("out/figures/*.svg")] == [True] * 3


def test_a_masks_header_can_say_that_it_is_simulated(draw):
    draw("truth", ".nii.gz", a=8)
    draw("real", ".nii.gz", a=9)
    draw("made", ".nii.gz", Stamp(simulated=True).note(), a=9)
    assert [evaluate(name, "truth").results.simulated for name in ("real", "made")] == [False, True]


def test_a_pixel_size_is_never_assumed(draw):
    draw("model", a=12)
    draw("truth", a=bar(8, 255))
    unknown = evaluate("model", "truth")
    assert unknown.metrics.loc[0, ["dice", "rvd", "reference_pixels"]].tolist() == approx([0.8, 0.5, 32])
    assert unknown.metrics.filter(like="_mm").isna().all(axis=None)
    assert "--pixel-mm" in unknown.results.cautions[0]
    for size in 0.25, 1:
        known = evaluate("model", "truth", pixel_mm=size)
        assert known.metrics.loc[0, ["hausdorff_mm", "reference_mm2"]].tolist() == approx([4 * size, 32 * size**2])
        assert not known.results.cautions


def test_a_picture_takes_the_spacing_of_its_partner(draw, tmp_path):
    draw("model", a=12)
    write_image(Image(bar(8), Grid((24, 8), (0.5, 2.0), (7.0, 7.0), (1, 0, 0, 1))), tmp_path / "truth/a.mha")
    for folders in ("model", "truth"), ("truth", "model"):
        assert evaluate(*folders).metrics.loc[0, ["dice", "hausdorff_mm"]].tolist() == approx([0.8, 2])


def test_a_volume_of_one_slice_is_a_picture(draw, tmp_path):
    draw("model", a=12)
    for folder, length in ("slice", 12), ("truth", 8):
        write_image(Image(bar(length)[None], Grid((24, 8, 1), (1.0,) * 3)), tmp_path / folder / "a.nii.gz")
    for folder in "model", "slice":
        metrics = evaluate(folder, "truth", pixel_mm=0.25).metrics
        assert metrics.loc[0, ["dice", "hausdorff_mm", "reference_mm2"]].tolist() == approx([0.8, 1, 2])


def test_a_split_of_a_manifest(draw, tmp_path):
    draw("model/images", a=12, b=12, trained=8)
    draw("model/maps", ".nii.gz", a=3)
    draw("masks", a_mask=8, b=8, lost=8, trained=8, unlisted=8)
    (tmp_path / "m.csv").write_text(
        "image,mask,split,spacing_mm\nimages/a.png,masks/a_mask.png,validation,0.5\nimages/b.png,,Validation,\n"
        "images/lost.png,masks/lost.png,validation,0.5\nimages/trained.png,masks/trained.png,train,0.5\n"
        "images/undrawn.png,masks/undrawn.png,validation,0.5\n"
    )
    evaluation = evaluate("model", "masks", manifest="m.csv", split="validation", pixel_mm=0.1)
    metrics = evaluation.metrics.set_index("id")
    assert metrics["dice"].to_dict() == approx({"a_mask": 0.8, "b": 0.8, "lost": 0})
    assert metrics["hausdorff_mm"].dropna().tolist() == approx([2, 0.4])
    assert [(each.id, each.problem) for each in evaluation.results.unpaired] == [
        ("unlisted", "not_in_manifest"),
        ("images/undrawn", "no_reference"),
    ]
    with pytest.raises(PlacvolError, match="splits found are: Validation, train, validation"):
        evaluate("model", "masks", manifest="m.csv", split="test")


def test_ids_pair_only_when_certain():
    assert match_ids(["images/A", "b", "x/c", "y/c"], ["a", "masks/b", "c"]) == {
        "images/A": "a",
        "b": "masks/b",
    }
    assert match_ids(["a", "x/a", "x/b"], ["a", "y/b"]) == {"a": "a"}
    assert match_ids(["a", "b", "c"], ["rest/a", "valsalva/a", "rest/b", "masks/c"]) == {"c": "masks/c"}


def test_masks_that_cannot_be_used(draw, tmp_path):
    draw("model", good=9, cut=8, small=bar(8)[:, :20], undrawn=8, neither=0)
    draw("truth", good=8, cut=8, small=8, undrawn=8, neither=0)
    for name in "model/cut.png", "truth/undrawn.png":
        (tmp_path / name).write_bytes(b"")
    evaluation = evaluate("model", "truth")
    assert evaluation.metrics.fillna(-1)[["id", "dice", "status", "reason"]].to_numpy().tolist() == [
        ["cut", 0, "failed", "not_a_picture"],
        ["good", 16 / 17, "scored", ""],
        ["neither", 1, "scored", "both_empty"],
        ["small", 0, "failed", "size_mismatch"],
        ["undrawn", -1, "failed", "reference_not_a_picture"],
    ]
    for words in "Dice 0: 2 (cut, small)", "Dice 1: 1 (neither)", "left out: 1 (undrawn)":
        assert words in " ".join(evaluation.results.cautions)


def test_a_lost_worker_leaves_a_row(draw, monkeypatch):
    draw("model", a=8)
    monkeypatch.setattr("placvol.study.evaluate.in_workers", lambda *_: [(0, Lost("crashed", "It died."))])
    result = command("model", "model")
    assert result.exit_code == 1 and "worker died" in result.output and "reference that" not in result.output
    assert read("metrics").loc["a", ["status", "reason"]].tolist() == ["failed", "crashed"]


def test_labels_are_scored_one_by_one(draw):
    draw("model", a=bar(12) + bar(4), b=8)
    draw("truth", a=bar(12) + bar(6), b=8)
    rows = evaluate("model", "truth").metrics[["id", "label", "dice", "reason"]].to_numpy().tolist()
    assert rows == [["a", 1, 12 / 14, ""], ["a", 2, 0.8, ""], ["b", 1, 1, ""], ["b", 2, 1, "both_empty"]]


def test_a_lone_value_is_one_structure_and_copies_are_noticed(draw):
    draw("model", a=8)
    draw("truth", a=bar(8, 7))
    evaluation = evaluate("model", "truth")
    assert evaluation.metrics["dice"].tolist() == [1] and "a copy" in evaluation.results.cautions[0]


def test_raters_and_samples(draw, tmp_path):
    draw("model", a=12, b=8)
    draw("again", a=8, b=8)
    draw("ann/masks", a=8, b=8)
    draw("bea/masks", a=4)
    result = command("model", "ann/masks", "bea/masks", "--sample", "again")
    assert "no energy distance: 1 (b)" in result.output
    assert read("metrics").loc["a"].set_index("rater")["dice"].to_dict() == {
        "ann/masks": 0.8,
        "bea/masks": 0.5,
    }
    assert read("raters").loc["a", ["second_rater", "dice", "rvd"]].tolist() == [
        "bea/masks",
        approx(2 / 3),
        -0.5,
    ]
    by_dice = 2 * (0.2 + 0.5 + 0 + 1 / 3) / 4 - 0.2 / 2 - (1 / 3) / 2
    by_iou = 2 * (1 / 3 + 2 / 3 + 0 + 0.5) / 4 - (1 / 3) / 2 - 0.5 / 2
    assert read("energy_distance").to_numpy().tolist() == [[1, approx(by_dice), approx(by_iou)]]

    assert command("model", "ann/masks").exit_code == 0
    assert sorted(path.name for path in tmp_path.glob("out/*.csv")) == ["metrics.csv"]


def test_models_are_compared_on_the_scans_they_share(draw, tmp_path):
    draw("truth", **dict.fromkeys("abcdef", 20))
    draw("good", a=19, b=18, c=17, d=16, e=15, f=1)
    draw("<b>&$x$" if sys.platform != "win32" else "&x", a=14, b=12, c=10, d=8, e=6)
    draw("worst", a=5, b=4, c=3, d=2, e=1, f=9)
    (other,) = tmp_path.glob("*&*")
    results = evaluate("good", "truth", "out", compare=[other, "worst"]).results
    test = results.paired_tests[0]
    assert (test.metric, test.second, test.wilcoxon.n) == ("dice", other.name, 5)
    assert test.wilcoxon.z == approx((15 - 7.5 - 0.5) / 13.75**0.5) and test.median_difference > 0
    assert results.anovas[0].anova.df_within == 12 and results.anovas[0].anova.p < 0.001
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in page and "&amp;" in page and "ANOVA" in page


def test_a_classifier_without_masks(draw, tmp_path):
    draw("truth", a=8)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/segments.csv").write_text("id,status,position\nx,review,none\ny,review,anterior\n")
    (tmp_path / "m.csv").write_text("image,position,split\nx.vol,none,test\ny.vol,posterior,test\nz.vol,none,test\n")
    result = command("model", "truth", "--manifest", "m.csv")
    assert result.exit_code == 0 and "balanced accuracy of position 0.500" in result.output
    positions = evaluate("model", "truth", manifest="m.csv", split="test").results.positions["model"]
    assert positions.confusion["none"]["no answer"] == 1 and positions.balanced_accuracy == 0.25


def test_equal_distances_tie(draw):
    """Each model is wrong by one pixel, at its own end of the bar."""
    lengths = dict(zip("abcdef", range(9, 21, 2), strict=True))
    draw("truth", **lengths)
    draw("right", **{name: length + 1 for name, length in lengths.items()})
    draw("left", **{name: bar(length) - bar(1) for name, length in lengths.items()})
    tests = evaluate("right", "truth", compare=["left"], pixel_mm=0.17931704).results.paired_tests
    assert {each.metric: each.wilcoxon.n_nonzero for each in tests}["hausdorff_mm"] == 0


def test_wrong_use(draw, tmp_path):
    draw("model", a=8)
    draw("truth", b=8)
    assert command("model", "truth", "--split", "test").exit_code == 2
    (tmp_path / "m.csv").write_text("id,spacing_mm\na,120\na,0.1\n")
    for arguments, words in {
        ("truth",): "model has a; truth has b",
        ("model", "--pixel-mm", "120"): "Check its units",
        ("model", "--manifest", "m.csv"): "has 2 problems",
    }.items():
        result = command("model", *arguments)
        assert result.exit_code == 1 and words in result.output


@pytest.mark.parametrize("name", ["report.html", "metrics.csv", "raters.csv", "results.json"])
def test_no_file_of_the_users_is_replaced(draw, tmp_path, name):
    draw("model", a=8)
    (tmp_path / name).write_text("mine")
    with pytest.raises(PlacvolError, match=f"{name} is not from an evaluation"):
        evaluate("model", "model", tmp_path)


def test_a_persons_corrections_do_not_pass_for_the_models_work(draw, tmp_path):
    draw("run/masks", ".nii.gz", a=8, b=9)
    draw("truth", ".nii.gz", a=8, b=8)
    (tmp_path / "run/volumes.csv").write_text("id,status,corrected\na,ok,1\nb,ok,0\n")
    (caution,) = evaluate("run", "truth").results.cautions
    assert "a person corrected" in caution and caution.endswith("1 (a).")


def test_workers_import_nothing_heavy():
    code = "import sys, placvol.evaluate.case; sys.exit(bool({'pandas', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_hc18_masks_pair_with_their_manifest(shared_data, draw):
    folder = shared_data / "hc18"
    rows = pd.read_csv(folder / "manifest.csv").query("split == 'validation'")
    first = rows.iloc[0]
    moved = np.roll(np.array(PIL.Image.open(folder / first["mask"])), 2, axis=1)
    draw("model", **{first["image"].removesuffix(".png"): moved})
    metrics = evaluate("model", folder / "masks", manifest=folder / "manifest.csv", split="validation").metrics
    assert len(metrics) == len(rows)
    assert metrics["hausdorff_mm"].dropna().tolist() == approx([2 * first["spacing_mm"]])
