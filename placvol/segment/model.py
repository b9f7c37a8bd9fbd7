"""Segment a sonogram with a model folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from placvol.convert.interpolation import resize
from placvol.convert.sonogram import Sonogram
from placvol.errors import PlacvolError
from placvol.image import Image
from placvol.segment.appearance import Traits, novelty, traits
from placvol.segment.card import Card, model_folder, read_card
from placvol.segment.dropout import draw_keep
from placvol.segment.engine import Stage, Tensors, load_stage
from placvol.segment.preprocess import View
from placvol.segment.tiles import Tile, tiles
from placvol.workers import usable_cores

_MAX_TILES_AT_ONCE = 8  # each takes memory


@dataclass(frozen=True, eq=False)
class Segmentation:
    mask: Image  # before postprocessing; 0, or a label's number from 1
    positions: dict[str, float]  # the probability of each
    doubt: float  # the share of the mask that the network expects to have wrong
    sample_ratios: tuple[float, ...] = ()  # each dropout sample's volume over the mask's
    attention: Image | None = None
    uncertainty: Image | None = None  # the SD of the samples' probabilities
    traits: Traits = ()
    novelty: float = 0  # in SDs from the scans that the model was trained on
    probability: Image | None = None  # of any label

    @property
    def position(self) -> str:
        return max(self.positions, key=self.positions.__getitem__, default="")


@dataclass(frozen=True, eq=False)
class Model:
    card: Card
    stages: tuple[Stage, ...]
    tiles_at_once: int = field(default=1, kw_only=True)

    def segment(
        self, sonogram: Sonogram, samples: int = 0, seed: int = 0, maps: bool = False, soft: bool = False
    ) -> Segmentation:
        """With `samples`, the mean of that many Monte Carlo dropout passes.

        `maps` adds attention and uncertainty, and `soft` the probability.
        """
        card, grid = self.card, sonogram.image.grid
        view = View.of(sonogram, card.preprocessing)
        image, fov = view.network_input()
        keeps = self._keeps(samples, seed)
        mean = np.zeros((len(card.labels), *image.shape), np.float32)
        spread, attention = np.zeros(image.shape, np.float32), np.zeros(image.shape, np.float32)
        sample_voxels, votes = np.zeros(samples), []
        for tile, tensors in self._encoded(tiles(image, fov, card.tiling)):
            if "position" in tensors:
                votes.append(tensors["position"][0])
                if maps:
                    attention[tile.box] = tile.trim(resize(tensors["attention"][0, 0], tile.image.shape)[None])[0]
            for index, keep in enumerate(keeps if card.labels else ()):
                probability = self._probability(tile, tensors | keep) * fov[tile.box]
                mean[:, *tile.box] += probability / len(keeps)
                if samples:
                    foreground = probability.sum(axis=0)
                    spread[tile.box] += foreground**2 / samples
                    sample_voxels[index] += np.count_nonzero(foreground > card.threshold)

        foreground = mean.sum(axis=0)
        has_attention, looks = maps and bool(votes), traits(image)
        return Segmentation(
            Image(view.labels(mean, card.threshold), grid),
            dict(zip(card.positions, np.mean(votes, axis=0).tolist(), strict=True)) if votes else {},
            doubt(foreground),
            tuple(sample_voxels / (np.count_nonzero(foreground > card.threshold) or 1)),
            Image(view.enlarge(attention / attention.max()), grid) if has_attention else None,
            Image(view.enlarge(np.sqrt(np.abs(spread - foreground**2))), grid) if maps and samples else None,
            looks,
            novelty(looks, card.trained_on.appearances),
            Image(view.enlarge(np.minimum(foreground, 1)), grid) if soft else None,
        )

    def _encoded(self, waiting: Iterator[Tile]) -> Iterator[tuple[Tile, Tensors]]:
        """Each tile in order, with the first stage's outputs."""
        first = self.stages[0]

        def encode(tile: Tile) -> tuple[Tile, Tensors]:
            return tile, first.run({next(iter(first.inputs)): tile.image[None, None]})

        if self.tiles_at_once == 1:
            return map(encode, waiting)
        from joblib import Parallel, delayed  # slow to import

        return Parallel(self.tiles_at_once, "threading", "generator")(map(delayed(encode), waiting))

    def _keeps(self, samples: int, seed: int) -> list[Tensors]:
        """The dropout input of each pass. Every tile of a pass gets the same one."""
        shape = self.stages[-1].inputs.get("keep")
        if samples and not (shape and self.card.dropout):
            raise PlacvolError(f"{self.stages[0].path.parent} has no dropout to sample. Set samples to 0.")
        rate = self.card.dropout if samples else 0
        keeps = draw_keep(np.random.default_rng(seed), samples or 1, shape[1] if shape else 0, rate)
        return [{"keep": keep[None]} for keep in keeps]

    def _probability(self, tile: Tile, tensors: Tensors) -> np.ndarray:
        for stage in self.stages[1:]:
            tensors = tensors | stage.run(tensors)
        output = tile.trim(tensors[self.stages[-1].outputs[0]][0])
        if self.card.output == "sigmoid_logits":
            output = 0.5 + 0.5 * np.tanh(output / 2)
        elif self.card.output == "softmax_logits":
            odds = np.exp(output - output.max(axis=0))
            output = odds[1:] / odds.sum(axis=0)
        expected = (len(self.card.labels), *(side.stop - side.start for side in tile.box))
        if output.shape != expected or not 0 <= output.min() <= output.max() <= 1.001:
            raise PlacvolError(
                f"{self.stages[-1].path} does not give a probability for each label and voxel. "
                "Check output, labels and tiling in its card."
            )
        return output


def doubt(probability: np.ndarray) -> float:
    """The share of the mask that these probabilities expect to have wrong."""
    possible = np.minimum(probability[probability > 0.05], 1)
    return float(np.minimum(possible, 1 - possible).sum() / max(possible.sum(), 1))


def load_model(model: str | Path = "default", threads: int = 0) -> Model:
    """A bundled model by name, or a folder. With 0 threads, it takes one for each core."""
    folder = model_folder(model)
    card = read_card(folder)
    # Valid convolutions mean many small tiles, and each runs best on a core of its own.
    at_once, threads = (min(threads or usable_cores(), _MAX_TILES_AT_ONCE), 1) if card.tiling.offset else (1, threads)
    return Model(card, tuple(load_stage(folder / name, threads) for name in card.weights), tiles_at_once=at_once)


@cache
def workers_model(folder: Path, threads: int = 1) -> Model:
    """Loaded once in each worker, which lives for one run."""
    return load_model(folder, threads)
