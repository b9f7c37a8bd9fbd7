"""`placvol train`: from a manifest to a model folder."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from placvol.errors import PlacvolError
from placvol.preset import Preset, load_preset
from placvol.read.frame import is_frame
from placvol.read.labels import is_picture
from placvol.segment.card import Card, model_folder, read_card
from placvol.tables.problems import listed
from placvol.tables.write import write_csv
from placvol.train.examples import Case, Example, prepare_all
from placvol.train.manifest import hold_out, part, read_manifest, shuffled_subjects
from placvol.train.settings import FLAT, NETWORKS, TRANSFERRED, Recipe
from placvol.workers import Progress, silent

if TYPE_CHECKING:
    from placvol.train.trainer import Trainer

_SCRATCH = "unfinished"
_FINISHING_S = 40  # kept from a time budget for each model, to export and test it


def train(
    manifest: str | Path,
    output: str | Path,
    *,
    network: str | None = None,
    start_from: str | Path | None = None,
    minutes: float | None = None,
    folds: int | None = None,
    sizes: Sequence[int] = (),
    slicerheart: bool = False,
    pipeline: str | Path | Preset = "default",
    jobs: int | None = None,
    progress: Progress = silent,
) -> Card:
    """Train a model into the folder `output`. The same call resumes one that was interrupted."""
    started, manifest, output, preset = time.monotonic(), Path(manifest), Path(output), load_preset(pipeline)
    if not all(find_spec(package) for package in ("torch", "onnx", "onnxscript")):
        raise PlacvolError('Training needs more packages. In placvol\'s folder, run: pip install ".[train]"')
    if folds and sizes:
        raise PlacvolError("Give --folds or --sizes, not both.")
    if output.exists() and any(output.iterdir()) and not (output / _SCRATCH).is_dir():
        raise PlacvolError(f"{output} is not empty, and training overwrites nothing. Choose a new folder.")
    cases = [replace(case, slicerheart=slicerheart) for case in read_manifest(manifest)]
    parent = model_folder(start_from) if start_from else None
    name, recipe = _choose(network, parent, preset, cases)
    _check_fit(name, recipe, cases, parent, manifest)

    from placvol.report.training import write_training_report
    from placvol.train.trainer import Trainer

    scratch = output / _SCRATCH
    scratch.mkdir(parents=True, exist_ok=True)
    examples = prepare_all(cases, recipe.preprocessing, scratch, jobs, progress)
    trainer = Trainer(name, recipe, preset, _labels(examples, name, manifest), parent, scratch, jobs, progress)
    seconds = None
    if minutes:
        models = 1 + (folds or 0) + len(sizes)
        share = (60 * minutes - (time.monotonic() - started)) / models
        seconds = max(share - _FINISHING_S, 30 * minutes / models)
    _train_all(trainer, examples, output, seconds, folds, sizes)
    write_training_report(output)
    shutil.rmtree(scratch)
    return read_card(output)


def _choose(network: str | None, parent: Path | None, preset: Preset, cases: list[Case]) -> tuple[str, Recipe]:
    card = read_card(parent) if parent else None
    by_content = "unet2d" if is_picture(cases[0].image) else "default"
    name = network or (card.network if card else preset.training.network) or by_content
    if name not in NETWORKS:
        raise PlacvolError(f"placvol cannot train a network named {name}. It has: {', '.join(NETWORKS)}.")
    recipe = preset.recipe(name)
    if card:  # the weights dictate their width and their input
        rate = recipe.learning_rate * (recipe.fine_tuning_rate if name == card.network else 1)
        width = card.trained_on.recipe.get("width", recipe.width)
        recipe = recipe.model_copy(update={"width": width, "preprocessing": card.preprocessing, "learning_rate": rate})
    return name, recipe


def _check_fit(name: str, recipe: Recipe, cases: list[Case], parent: Path | None, manifest: Path) -> None:
    training = [case for case in cases if case.split != "held_out"]
    needs_positions = name in ("encnet", "mtunet", "tmtunet") or name in TRANSFERRED and not parent
    fits = is_frame(cases[0].image) if name in FLAT else not is_picture(cases[0].image)  # DICOM may be either
    if not fits or (recipe.preprocessing.dimensions == 2) != (name in FLAT):
        raise PlacvolError(f"{name} does not fit the images of {manifest}. {listed(FLAT)} are 2D, and the rest 3D.")
    if needs_positions and not any(case.position for case in training):
        raise PlacvolError(f"{name} learns from the position, and no training row of {manifest} has one.")
    if name != "encnet" and not any(case.mask for case in training):
        raise PlacvolError(f"{name} learns from masks, and no training row of {manifest} has one.")


def _labels(examples: list[Example], name: str, manifest: Path) -> tuple[int, ...]:
    labels = sorted({label for example in examples for label in example.labels})
    if not labels and name != "encnet":
        raise PlacvolError(f"Every mask in {manifest} is empty. Check the mask column.")
    if len(labels) > 1 and labels[-1] != len(labels):
        raise PlacvolError(f"The masks of {manifest} have labels {listed(labels)}. Number them 1, 2, 3 and so on.")
    return tuple(labels)


def _train_all(
    trainer: "Trainer",
    examples: list[Example],
    output: Path,
    seconds: float | None,
    folds: int | None,
    sizes: Sequence[int],
) -> None:
    from placvol.train.trainer import with_results, write_card

    settings = trainer.preset.training
    training, held_out = hold_out(examples, 0 if folds else settings.held_out, settings.seed)
    subjects = shuffled_subjects(training, settings.seed + 2)
    if max([folds or 0, *sizes]) > len(subjects):
        raise PlacvolError(f"There are only {len(subjects)} training subjects. Ask for fewer folds or smaller sizes.")
    if sizes and not held_out:
        raise PlacvolError("--sizes needs held-out scans. Mark some as validation in the split column.")

    out_of_fold = []
    for fold in range(folds or 0):
        rows = trainer.make(*part(training, subjects[fold::folds]), output / f"fold-{fold + 1}", seconds)
        out_of_fold += [row | {"fold": fold + 1} for row in rows]
    by_size = []
    for size in sorted(set(sizes)):
        rows = trainer.make(part(training, subjects[:size])[1], held_out, output / f"size-{size}", seconds)
        by_size += [{"size": size} | row for row in rows]
    for name, rows in {"out_of_fold.csv": out_of_fold, "sizes.csv": by_size}.items():
        if rows:
            write_csv(pd.DataFrame(rows), output / name)

    trainer.make(training, held_out, output, seconds)
    if out_of_fold and not held_out:
        write_card(with_results(read_card(output), out_of_fold, output), output)
