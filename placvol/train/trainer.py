"""From prepared examples to one model folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd
import torch

from placvol.errors import PlacvolError
from placvol.files import write_text
from placvol.preset import Preset
from placvol.segment.appearance import Appearance
from placvol.segment.card import CARD, POSITIONS, Card, Tiling, TrainedOn, read_card
from placvol.tables.write import write_csv
from placvol.train.examples import Example
from placvol.train.export import export, stored_weights
from placvol.train.held_out import Row, interval_scale, summarise, try_case
from placvol.train.loop import Lesson, fit
from placvol.train.manifest import part, shuffled_subjects
from placvol.train.networks.blocks import Network
from placvol.train.networks.catalogue import build
from placvol.train.settings import TRANSFERRED, Recipe
from placvol.workers import Progress, all_in_workers

_PRETRAINING_SHARE = 0.3  # of a time budget, for the classifier that tunet and tmtunet start from


@dataclass(frozen=True)
class Trainer:
    network: str
    recipe: Recipe
    preset: Preset
    labels: tuple[int, ...]
    start_from: Path | None
    scratch: Path
    jobs: int | None
    progress: Progress

    def make(
        self, training: Sequence[Example], held_out: Sequence[Example], folder: Path, seconds: float | None
    ) -> list[Row]:
        """Train, export and test one model, and return its result on each held-out scan."""
        subjects = shuffled_subjects(training, self.preset.training.seed + 1)
        fitted, tuning = part(training, subjects[: int(self.preset.training.tuning * len(subjects))])
        lesson = Lesson(self.recipe, self.labels, fitted, tuning, self.preset.training.seed, seconds)
        parent = read_card(self.start_from) if self.start_from else None
        network = self._new(self.network)
        if self.start_from:
            _copy_matching(stored_weights(self.start_from), network, self.start_from)
        elif self.network in TRANSFERRED:
            lesson = self._pretrain(network, lesson)
        curve = self._fit(self.network, network, lesson)

        card = self._card(network, export(network, self.recipe.preprocessing.dimensions, folder))
        trained_on = self._trained_on(training, int(curve[-1]["step"]), parent)
        card = card.model_copy(update={"trained_on": trained_on, "interval_scale": parent and parent.interval_scale})
        write_card(card, folder)
        seen = set(trained_on.fingerprints)
        unseen = [example.case for example in held_out if example.fingerprint not in seen]
        rows = all_in_workers(
            partial(try_case, folder, self.preset.method), unseen, self.jobs, "Testing", self.progress
        )
        write_csv(pd.DataFrame(curve), folder / "learning_curve.csv")
        write_card(with_results(card, rows, folder), folder)
        return rows

    def _new(self, name: str) -> Network:
        torch.manual_seed(self.preset.training.seed)
        return build(name, self.recipe.width, len(self.labels))

    def _pretrain(self, network: Network, lesson: Lesson) -> Lesson:
        """Give the network a classifier's encoder, and return the lesson for the time that is left."""
        classifier, seconds = self._new("encnet"), lesson.seconds
        recipe = self.preset.recipe("encnet").model_copy(update={"preprocessing": self.recipe.preprocessing})
        self._fit(
            "encnet",
            classifier,
            replace(lesson, recipe=recipe, seconds=seconds and seconds * _PRETRAINING_SHARE),
        )
        network.load_state_dict(classifier.state_dict(), strict=False)
        return replace(lesson, seconds=seconds and seconds * (1 - _PRETRAINING_SHARE))

    def _fit(self, name: str, network: Network, lesson: Lesson) -> list[dict[str, float]]:
        """A checkpoint is named by all that it depends on, so that only the same job resumes from it."""
        data = [(each.fingerprint, each.case.mask and each.mask_voxels, each.case.position) for each in lesson.training]
        start = self.start_from and read_card(self.start_from).weights
        job = repr((name, lesson.recipe, lesson.seed, lesson.labels, bool(lesson.seconds), start, data))
        checkpoint = self.scratch / f"{hashlib.sha256(job.encode()).hexdigest()[:16]}.pt"
        return fit(network, lesson, checkpoint, self.progress)

    def _card(self, network: Network, weights: dict[str, str]) -> Card:
        size = self.recipe.preprocessing.size
        if network.margin:
            tiling = Tiling(tile=86, multiple=network.size_multiple, offset=network.size_offset, margin=network.margin)
        else:
            tile = max(size) if size else 208
            tiling = Tiling(tile=tile, multiple=network.size_multiple, margin=0 if size else 32)
        one_label = ("placenta",) if self.recipe.preprocessing.dimensions == 3 else ("1",)
        labels = one_label if len(self.labels) == 1 else tuple(map(str, self.labels))
        return Card(
            network=self.network,
            weights=weights,
            preprocessing=self.recipe.preprocessing,
            tiling=tiling,
            labels=labels if network.segments else (),
            positions=POSITIONS if network.classifier is not None else (),
            threshold=self.recipe.threshold,
            dropout=network.dropout,
        )

    def _trained_on(self, training: Sequence[Example], steps: int, parent: Card | None) -> TrainedOn:
        before = parent.trained_on if parent else TrainedOn()
        ages = [*(before.ga_days or ()), *(each.case.ga_days for each in training if each.case.ga_days)]
        recipe = self.recipe.model_dump(mode="json") | {"steps": steps, "seed": self.preset.training.seed}
        seen = set(before.fingerprints)
        new = [each for each in training if each.fingerprint not in seen]
        return TrainedOn(
            scans=before.scans + len(new),
            simulated_scans=before.simulated_scans + sum(each.simulated for each in new),
            ga_days=(min(ages), max(ages)) if ages else None,
            recipe=recipe | ({"started_from": parent.identity()} if parent else {}),
            appearances=(*before.appearances, Appearance.of([each.traits for each in training])),
            fingerprints=tuple(sorted(seen | {each.fingerprint for each in new})),
        )


def with_results(card: Card, rows: Sequence[Row], folder: Path) -> Card:
    """Write the held-out rows, and return the card with their summary."""
    if rows:
        write_csv(pd.DataFrame(rows), folder / "held_out.csv")
    scale = interval_scale(rows) or card.interval_scale  # with too few scans, that of the model it started from
    return card.model_copy(update={"held_out": summarise(rows), "interval_scale": scale})


def write_card(card: Card, folder: Path) -> None:
    write_text(folder / CARD, card.model_dump_json(indent=1) + "\n")


def _copy_matching(weights: dict[str, torch.Tensor], network: Network, source: Path) -> None:
    own = network.state_dict()
    matching = {name: value for name, value in weights.items() if name in own and own[name].shape == value.shape}
    first_level = [name for name, _ in network.named_parameters() if name.startswith("down.0.")]
    if not all(name in matching for name in first_level):
        raise PlacvolError(f"The weights in {source} do not fit this network. Leave out --network, or --from.")
    network.load_state_dict(matching, strict=False)
