"""The card of a model folder: all that is needed to run the weights and to judge them. Data only."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from placvol.errors import PlacvolError
from placvol.files import checksum
from placvol.segment.appearance import Appearance
from placvol.settings import Settings, explain

CARD = "card.json"
BUNDLED = Path(__file__).parents[1] / "models"
POSITIONS = ("anterior", "posterior", "none")


class Preprocessing(Settings):
    spacing_mm: float | None = Field(default=None, ge=0.3, le=5)
    size: tuple[PositiveInt, ...] | None = Field(default=None, min_length=2, max_length=3)  # [z,] y, x
    normalisation: Literal["fov", "above_mean", "whole"] = "fov"
    standard_pose: bool = False
    axis_order: Literal["zyx", "xyz"] = "zyx"

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        if (self.spacing_mm is None) == (self.size is None):
            raise ValueError("give either spacing_mm, or the size that every image is stretched to")
        return self

    @property
    def dimensions(self) -> int:
        return len(self.size) if self.size else 3


class Tiling(Settings):
    """An input's sides are `multiple` x n + `offset`, and at most `tile`; with `fixed`, exactly `tile`."""

    tile: int = Field(default=256, ge=8, le=1024)
    multiple: PositiveInt = 16
    offset: NonNegativeInt = 0
    margin: NonNegativeInt = 0  # voxels of context on each side of a tile, whose output is lost or dropped
    fixed: bool = False

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.fixed and (self.tile - self.offset) % self.multiple or self.tile <= 2 * self.margin:
            raise ValueError("tile must be multiple x n + offset, and over twice the margin")
        return self


class TrainedOn(Settings):
    scans: int = 0
    simulated_scans: int = 0
    ga_days: tuple[float, float] | None = None
    recipe: dict[str, Any] = {}
    appearances: tuple[Appearance, ...] = ()  # one for each round of training
    fingerprints: tuple[str, ...] = ()


class Card(Settings):
    format_version: Literal[1] = 1
    network: str
    weights: dict[Annotated[str, Field(pattern=r"^[\w-][\w.-]*$")], str] = Field(min_length=1)  # file: SHA-256
    preprocessing: Preprocessing
    tiling: Tiling = Tiling()
    output: Literal["probability", "sigmoid_logits", "softmax_logits"] = "probability"
    labels: tuple[str, ...] = ("placenta",)
    positions: tuple[str, ...] = ()
    threshold: float = Field(default=0.5, gt=0, lt=1)
    dropout: float = Field(default=0, ge=0, lt=1)
    interval_scale: float | None = Field(default=None, ge=0)  # half the 90% interval of ln volume, per unit of doubt
    held_out: dict[str, Any] = {}
    trained_on: TrainedOn = TrainedOn()

    @property
    def measures_volume(self) -> bool:
        return self.preprocessing.dimensions == 3 and len(self.labels) == 1

    def identity(self) -> str:
        """A checksum of all that decides a mask."""
        deciding = self.model_dump_json(exclude={"network", "held_out", "trained_on", "interval_scale"})
        return hashlib.sha256(deciding.encode()).hexdigest()


def model_folder(model: str | Path) -> Path:
    """The folder of a bundled model's name, or the given folder."""
    is_bundled = isinstance(model, str) and model in {folder.name for folder in BUNDLED.glob("*")}
    return BUNDLED / model if is_bundled else Path(model)


def read_card(folder: Path) -> Card:
    """The folder's card, after checking that the weights are the ones it describes."""
    if not (folder / CARD).is_file():
        raise PlacvolError(f"{folder} is not a model: it has no {CARD}. Give a folder made by placvol train.")
    try:
        card = Card.model_validate_json((folder / CARD).read_bytes())
    except ValidationError as error:
        raise PlacvolError(f"{folder / CARD} is not a card that this placvol reads: {explain(error)}.") from error
    for name, expected in card.weights.items():
        if not (folder / name).is_file() or checksum(folder / name) != expected.lower():
            raise PlacvolError(
                f"{folder / name} is missing or does not match the checksum in its card. Copy the model again."
            )
    return card
