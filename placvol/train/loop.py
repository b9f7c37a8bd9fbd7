"""Fit a network to examples, with a checkpoint to resume from."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from placvol.errors import PlacvolError
from placvol.files import replacing
from placvol.train.batches import make_batch
from placvol.train.examples import Example
from placvol.train.losses import batch_loss
from placvol.train.networks.blocks import BATCH_NORM, Network
from placvol.train.optimiser import learning_rate, optimisers
from placvol.train.settings import Recipe
from placvol.workers import Progress

_CHECKPOINT_EVERY_S = 60
_CURVE_POINTS = 20


@dataclass(frozen=True)
class Lesson:
    """What a network is to learn, from what, and for how long."""

    recipe: Recipe
    labels: tuple[int, ...]
    training: Sequence[Example]
    tuning: Sequence[Example]
    seed: int
    seconds: float | None = None  # replaces the recipe's length

    def size(self, done: float) -> tuple[int, ...]:
        return self.recipe.preprocessing.size or (self.recipe.crop if done < 0.8 else self.recipe.final_crop)

    def steps(self, network: Network) -> int:
        recipe = self.recipe
        if not recipe.epochs:
            return recipe.steps
        crops = len(self.training)
        if not recipe.preprocessing.size:  # an epoch is then as many crops as tile the scans
            kept = math.prod(side - 2 * network.margin for side in recipe.crop)
            crops *= math.ceil(np.count_nonzero(self.training[0].image()) / kept)
        return math.ceil(recipe.epochs * crops / recipe.batch_size) * (1 + (recipe.beta or 0))


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    seconds: float = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Any] = field(default_factory=dict)

    def mark(self, network: Network, tuning_loss: float) -> None:
        """Add a point to the learning curve, and keep the weights unless earlier ones did better."""
        if not any(point["tuning_loss"] < tuning_loss for point in self.curve):
            self.best_weights = copy.deepcopy(network.state_dict())
        recent = self.losses[int(self.curve[-1]["step"]) if self.curve else 0 :]
        point = {"step": len(self.losses), "seconds": self.seconds, "training_loss": float(np.mean(recent))}
        self.curve.append(point | {"tuning_loss": tuning_loss})


def fit(network: Network, lesson: Lesson, checkpoint: Path, progress: Progress) -> list[dict[str, float]]:
    """Train in place, and return the learning curve. Each step has its own seed, so resuming changes nothing."""
    network.to("cuda" if torch.cuda.is_available() else "cpu")
    if network.channels_last:
        layout = torch.channels_last_3d if lesson.recipe.preprocessing.dimensions == 3 else torch.channels_last
        network.to(memory_format=layout)  # type: ignore[call-overload]
    steppers = optimisers(network, lesson.recipe)
    parts: list[nn.Module | torch.optim.Optimizer] = [network, *steppers]
    history = History()
    if checkpoint.exists():
        saved, *states = torch.load(checkpoint, map_location="cpu", weights_only=True)
        history = History(**saved)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    steps, saved_at = lesson.steps(network), time.monotonic()
    started = saved_at - history.seconds

    def share_done() -> float:
        return history.seconds / lesson.seconds if lesson.seconds else len(history.losses) / steps

    while (done := share_done()) < 1:
        history.losses.append(_step(network, lesson, steppers, len(history.losses), done))
        history.seconds = time.monotonic() - started
        if int(share_done() * _CURVE_POINTS) > int(done * _CURVE_POINTS):
            history.mark(network, _tuning_loss(network, lesson))
        if time.monotonic() - saved_at > _CHECKPOINT_EVERY_S or share_done() >= 1:
            with replacing(checkpoint) as temporary, temporary.open("wb") as file:
                torch.save([vars(history), *(part.state_dict() for part in parts)], file)
            saved_at = time.monotonic()
        progress("Training", min(int(share_done() * 1000), 1000), 1000)
    network.load_state_dict(history.best_weights)
    network.cpu().eval()
    return history.curve


def _step(network: Network, lesson: Lesson, steppers: list[torch.optim.Optimizer], step: int, done: float) -> float:
    recipe = lesson.recipe
    rng = np.random.default_rng([lesson.seed, step])
    torch.manual_seed(int(rng.integers(2**32)))
    network.train()
    if done >= 0.9 and step >= 100:  # small batches have statistics of their own; end on those of inference
        for module in network.modules():
            if isinstance(module, tuple(BATCH_NORM.values())):
                module.eval()

    masks, position_weight = network.segments, recipe.position_weight * (network.classifier is not None)
    if recipe.beta and masks and position_weight:
        masks = step % (1 + recipe.beta) != 0
        position_weight *= not masks
    pool = [each for each in lesson.training if masks and each.case.mask or position_weight and each.case.position]
    chosen = [pool[index] for index in rng.integers(len(pool), size=recipe.batch_size)]

    # A large batch is taken in parts, so that memory does not grow with it.
    size, total = lesson.size(done), 0.0
    at_once = max(3_000_000 // math.prod(size), 2)
    network.zero_grad()
    for start in range(0, len(chosen), at_once):
        part = chosen[start : start + at_once]
        batch = make_batch(rng, part, lesson.labels, size, recipe.augmentation.at(done))
        loss = batch_loss(network, batch, recipe.loss, masks, position_weight, rng) * len(part) / len(chosen)
        loss.backward()
        total += loss.item()
    if not math.isfinite(total):
        raise PlacvolError(f"Training diverged at step {step + 1}. Lower learning_rate in the preset.")
    if recipe.optimiser == "muon":
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
    for stepper in steppers:
        stepper.param_groups[0]["lr"] = learning_rate(recipe, step, done)
        stepper.step()
    return total


@torch.no_grad()
def _tuning_loss(network: Network, lesson: Lesson) -> float:
    """The loss on the same crops each time, of subjects that are not trained on; NaN if there are none."""
    network.eval()
    rng, losses = np.random.default_rng(lesson.seed), []
    for example in lesson.tuning:
        batch = make_batch(rng, [example], lesson.labels, lesson.size(1), None)
        weight = lesson.recipe.position_weight
        losses.append(batch_loss(network, batch, lesson.recipe.loss, True, weight, rng).item())
    return float(np.mean(losses)) if losses else math.nan
