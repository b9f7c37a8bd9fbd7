from collections import Counter

import numpy as np
import onnxruntime
import pandas as pd
import PIL.Image
import PIL.ImageDraw
import pytest
import torch
from torch import nn

from placvol.api import PlacvolError, Preset, evaluate, load_model, load_preset, segment, train
from placvol.measure.opening import open_sonogram
from placvol.segment.card import Preprocessing, model_folder, read_card
from placvol.train import loop
from placvol.train.appearance import widen_beam
from placvol.train.batches import make_batch
from placvol.train.examples import prepare_all
from placvol.train.export import stored_weights
from placvol.train.manifest import hold_out, read_manifest
from placvol.train.networks.catalogue import build
from placvol.train.optimiser import learning_rate
from placvol.train.rewrite import quickened
from placvol.train.settings import Augmentation, Recipe
from placvol.workers import silent

CUBE = Preprocessing(size=(32, 32, 32), normalisation="above_mean")


def preset(**recipes):
    return Preset.model_validate({"training": {"recipes": recipes, "held_out": 0.2}})


@pytest.fixture(scope="module")
def examples(cohort, tmp_path_factory):
    return prepare_all(read_manifest(cohort / "manifest.csv")[:6], CUBE, tmp_path_factory.mktemp("cubes"), None, silent)


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    """2D images of a bright disc, label 1, and a dark square, label 2; two to a subject."""
    folder, rng = tmp_path_factory.mktemp("drawings"), np.random.default_rng(0)
    for name in "images", "masks":
        (folder / name).mkdir()
    for number in range(24):
        mask = PIL.Image.new("L", (100, 80))
        x, y, top = rng.integers(0, 20), *rng.integers(5, 40, 2)
        PIL.ImageDraw.Draw(mask).ellipse([x, y, x + 34, y + 34], 1)
        PIL.ImageDraw.Draw(mask).rectangle([x + 45, top, x + 75, top + 30], 2)
        grey = np.array([110, 200, 30])[np.array(mask)] + rng.normal(0, 8, (80, 100))
        PIL.Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(folder / f"images/{number}.png")
        mask.save(folder / f"masks/{number}.png")
    rows = [f"images/{n}.png;masks/{n}.png;{n // 2}" for n in range(24)]
    (folder / "manifest.csv").write_text("\n".join(["Image;Mask;Subject", *rows]))
    return folder


def test_the_networks_have_their_published_shapes():
    def weights(name):
        return sum(each.numel() for each in build(name).parameters())

    oxnnet = build("oxnnet").eval()
    assert oxnnet.decode(oxnnet.encode(torch.zeros(1, 1, 86, 86, 86)), torch.ones(1, 16)).shape == (1, 1, 42, 42, 42)
    assert weights("oxnnet") == pytest.approx(0.90e6, rel=0.01)
    assert weights("unet") == 7_135_249
    # The authors' 40,724,250, less the global vector that cancels and the layer norm on the three outputs.
    assert weights("tmtunet") == 40_724_250 - 33_555_200 - 6


@pytest.mark.parametrize("name", ["default", "oxnnet", "encnet", "unet", "mtunet"])  # the rest only start elsewhere
def test_each_3d_network_lowers_its_loss(name, examples, tmp_path):
    torch.manual_seed(0)
    network = build(name, width=4)
    size = Preprocessing(size=(54, 54, 54)) if name == "oxnnet" else CUBE
    changes = {"preprocessing": size, "steps": 40, "epochs": None, "batch_size": 2, "learning_rate": 3e-3}
    recipe = load_preset().recipe(name).model_copy(update=changes | {"augmentation": Augmentation(warp_share=0)})
    lesson = loop.Lesson(recipe, (1,), examples, examples, 0)
    before = loop._tuning_loss(network, lesson)
    loop.fit(network, lesson, tmp_path / "checkpoint", silent)
    assert loop._tuning_loss(network, lesson) < 0.97 * before


def test_an_interrupted_fit_resumes_to_the_same_weights(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    lesson = loop.Lesson(Recipe(preprocessing=CUBE, steps=8), (1,), examples, [], 3)

    def fitted(name, progress=silent):
        torch.manual_seed(0)
        network = build("default", width=4)
        loop.fit(network, lesson, tmp_path / name, progress)
        return network.state_dict()

    with pytest.raises(ZeroDivisionError):
        fitted("broken", lambda task, done, total: 1 / (done < total / 2))
    steps = []
    resumed, unbroken = fitted("broken", lambda *call: steps.append(call)), fitted("unbroken")
    assert len(steps) == 4 and all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)


def test_multi_task_steps_alternate_one_position_to_four_masks(examples, tmp_path, monkeypatch):
    tasks, real = [], loop.batch_loss
    monkeypatch.setattr(loop, "batch_loss", lambda *call: tasks.append((call[3], call[4])) or real(*call))
    recipe = load_preset().recipe("mtunet").model_copy(update={"preprocessing": CUBE, "epochs": 1})
    loop.fit(build("mtunet", width=2), loop.Lesson(recipe, (1,), examples[:2], [], 0), tmp_path / "checkpoint", silent)
    assert tasks == [(False, 1), *[(True, 0)] * 4] * 2
    rates = [learning_rate(recipe, 0, epoch / 50) for epoch in (19, 20, 30, 40)]
    assert rates == pytest.approx([5e-5, 5e-6, 5e-7, 5e-8])


def test_augmentation_moves_the_mask_with_the_image(drawings, tmp_path):
    flat = Preprocessing(size=(64, 96), normalisation="whole")
    examples = prepare_all(read_manifest(drawings / "manifest.csv")[:8], flat, tmp_path, 1, silent)
    batch = make_batch(np.random.default_rng(0), examples, (1, 2), (64, 96), Augmentation(warp_share=1, shift=0.1))
    assert batch.images[batch.masks[:, :1] > 0.99].min() > 0 > batch.images[batch.masks[:, 1:] > 0.99].max()
    training, held_out = hold_out(examples, 0.3, 0)
    assert len(held_out) == 4 and not {e.case.subject for e in training} & {e.case.subject for e in held_out}


@pytest.mark.parametrize("seed", range(4))
def test_changes_of_appearance_keep_the_mask_and_the_field_of_view(examples, seed):
    still = {"flip": (), "swap_xy": False, "warp_share": 0}
    plain, changed = (
        make_batch(np.random.default_rng(seed), examples, (1,), (32, 32, 32), augmentation)
        for augmentation in (None, Augmentation(**still, retexture_share=1, camouflage_share=1, wide_beam_share=1))
    )
    assert torch.equal(plain.masks, changed.masks) and torch.equal(plain.images == 0, changed.images == 0)
    assert 0.5 < np.corrcoef(plain.images.flatten(), changed.images.flatten())[0, 1] < 0.99


def test_a_wide_beam_moves_an_edge_sideways_into_the_dark():
    image = torch.full((9, 9, 9), -2.0)
    image[3:6, 3:6, 3:6] = 1
    widened = torch.stack([widen_beam(np.random.default_rng(seed), image) for seed in range(8)]).mean(0)
    assert widened[4, 4, 2] > -1.25 and widened[2, 4, 4] == pytest.approx(-2)  # a blur of the greys stays under -1.25


def test_rewriting_for_speed_changes_no_result_and_leaves_no_slow_step():
    network = nn.Sequential(
        nn.Conv3d(8, 8, 3), nn.PReLU(8), nn.Upsample(scale_factor=2.0), nn.Conv3d(8, 8, 3, padding=1, bias=False),
        nn.PReLU(8, init=1.5), nn.Conv3d(8, 2, 3, stride=2),
    ).eval()  # fmt: skip
    image = torch.randn(1, 8, 6, 7, 8)
    model = quickened(torch.onnx.export(network, (image,), input_names=["image"], verbose=False).model_proto)
    steps = Counter(node.op_type for node in model.graph.node)
    assert (steps["Conv"], steps["Max"], steps["PRelu"], steps["Concat"]) == (3 + 3 + 1, 1, 1, 1)
    [found] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": image.numpy()})
    assert found == pytest.approx(network(image).detach().numpy(), abs=1e-5)


def test_2d_images_train_segment_and_evaluate_with_two_labels(drawings, tmp_path):
    recipe = {"width": 8, "steps": 150, "batch_size": 4, "preprocessing": {"size": [64, 128], "normalisation": "whole"}}
    card = train(
        drawings / "manifest.csv", tmp_path / "model", pipeline=preset(unet2d=recipe | {"learning_rate": 0.02})
    )
    assert (card.network, card.labels, card.trained_on.scans) == ("unet2d", ("1", "2"), 18)
    assert card.held_out["scans"] == 6 and card.held_out["mean_dice"] > 0.9
    segment(drawings / "images", tmp_path / "masks", model=tmp_path / "model")
    metrics = evaluate(tmp_path / "masks", [drawings / "masks"]).metrics
    assert len(metrics) == 48 and metrics["dice"].mean() > 0.9
    assert not any(b"site-packages" in path.read_bytes() for path in (tmp_path / "model").iterdir())
    with pytest.raises(PlacvolError, match="overwrites nothing"):
        train(drawings / "manifest.csv", tmp_path / "model")


def test_fine_tuning_starts_from_the_bundled_model_and_cross_validates(cohort, tmp_path, placvol):
    manifest = pd.read_csv(cohort / "manifest.csv").head(4)
    manifest[["image", "mask"]] = manifest[["image", "mask"]].map(lambda path: cohort / path)
    manifest.to_csv(tmp_path / "manifest.csv")
    (tmp_path / "p.toml").write_text("[training.recipes.default]\nsteps = 2\ncrop = [64, 64, 64]")
    model = tmp_path / "model"
    placvol(
        "train",
        tmp_path / "manifest.csv",
        "-o",
        model,
        "--from",
        "default",
        "--folds",
        2,
        "--pipeline",
        tmp_path / "p.toml",
    )
    rows, card, parent = pd.read_csv(model / "out_of_fold.csv"), read_card(model), read_card(model_folder("default"))
    assert sorted(rows["id"]) == list(manifest["id"]) and rows["fold"].tolist() == [1, 1, 2, 2]
    assert card.held_out["median_dice"] > 0.8 and card.identity() != parent.identity()
    assert card.interval_scale == parent.interval_scale
    assert card.trained_on.appearances[:-1] == parent.trained_on.appearances
    assert len(set(card.trained_on.fingerprints) - set(parent.trained_on.fingerprints)) == 4
    placvol("run", cohort / "scans/sim0001.vol", "-o", tmp_path / "study", "--model", model)
    assert pd.read_csv(tmp_path / "study/volumes.csv")["used_in_training"].tolist() == [1]


def test_tmtunet_takes_over_a_classifier_and_uses_rows_with_no_mask(cohort, tmp_path):
    manifest = pd.read_csv(cohort / "manifest.csv").head(6).assign(split=["train"] * 4 + ["test"] * 2)
    manifest[["image", "mask"]] = manifest[["image", "mask"]].map(lambda path: str(cohort / path))
    manifest.loc[[0], "mask"] = ""
    manifest.to_csv(tmp_path / "manifest.csv")
    tiny = {"width": 2, "preprocessing": CUBE, "steps": 5, "batch_size": 2, "learning_rate": 0.01}
    recipes = preset(encnet=tiny, tmtunet=tiny | {"learning_rate": 1e-12})
    train(tmp_path / "manifest.csv", tmp_path / "encnet", network="encnet", pipeline=recipes)
    train(tmp_path / "manifest.csv", tmp_path / "both", network="tmtunet", pipeline=recipes, sizes=[3])

    classifier, both = stored_weights(tmp_path / "encnet"), stored_weights(tmp_path / "both")
    assert all(torch.allclose(both[name], value, atol=1e-3) for name, value in classifier.items())
    assert pd.read_csv(tmp_path / "both/sizes.csv")["size"].tolist() == [3, 3]
    assert "ANOVA" in (tmp_path / "both/report.html").read_text()
    sonogram = open_sonogram(cohort / "scans/sim0001.vol")
    alone, joint = (load_model(tmp_path / name).segment(sonogram, maps=True) for name in ("encnet", "both"))
    assert alone.positions == pytest.approx(joint.positions, abs=1e-3) and not alone.mask.array.any()
    assert joint.attention.array.shape == sonogram.fov.shape


def test_every_fault_of_a_manifest_is_listed_before_training(cohort, tmp_path):
    scan, mask = cohort / "scans/sim0001.vol", cohort / "masks/sim0001.nii.gz"
    rows = [f"{scan},{mask},a,left,train", f"gone.vol,{mask},a,,test", f"{scan},,b,,"]
    (tmp_path / "manifest.csv").write_text("\n".join(["image,mask,subject,position,split", *rows]))
    with pytest.raises(PlacvolError) as error:
        train(tmp_path / "manifest.csv", tmp_path / "model")
    for problem in (
        "row 2: position 'left'",
        "row 3: there is no image",
        "row 4: it has neither",
        "row 4: split",
        "'a' is both",
    ):
        assert problem in str(error.value)
    assert not (tmp_path / "model").exists()


def test_training_without_its_extra_names_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setattr("placvol.study.train.find_spec", lambda name: None)
    with pytest.raises(PlacvolError, match=r'pip install ".\[train\]"'):
        train(tmp_path / "manifest.csv", tmp_path / "model")
