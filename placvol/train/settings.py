"""The `[training]` section of a preset."""

from typing import Literal, get_args

from pydantic import Field, PositiveInt

from placvol.segment.card import Preprocessing
from placvol.settings import Settings

NetworkName = Literal["default", "unet2d", "oxnnet", "encnet", "unet", "tunet", "mtunet", "tmtunet", "noort"]
NETWORKS: tuple[str, ...] = get_args(NetworkName)
FLAT = ("unet2d", "noort")  # these take 2D images
CLASSIFIERS = ("default", "encnet", "mtunet", "tmtunet")
TRANSFERRED = ("tunet", "tmtunet")  # these start from a trained encnet


class Augmentation(Settings):
    flip: tuple[Literal["x", "y", "z"], ...] = ("x", "y")
    swap_xy: bool = True
    warp_share: float = Field(default=0.2, ge=0, le=1)
    rotation_degrees: tuple[float, float, float] = (10, 10, 60)  # about x, y and z; a 2D image turns about z
    scale: float = Field(default=0.15, ge=0, lt=1)
    shift: float = Field(default=0, ge=0, lt=1)  # as a share of the side
    shade: float = Field(default=1, ge=0)  # strength of the changes to contrast, brightness and the grey map
    retexture_share: float = Field(default=0.6, ge=0, le=1)  # of crops given other blur, noise and blotches
    camouflage_share: float = Field(default=0, ge=0, le=1)  # of 3D crops whose placenta is made harder to tell
    camouflage_after: float = Field(default=0, ge=0, le=1)  # a share of the schedule, to learn plain cases first
    wide_beam_share: float = Field(default=0, ge=0, le=1)  # of crops whose bright tissue is spread sideways

    def at(self, done: float) -> "Augmentation":
        return self if done >= self.camouflage_after else self.model_copy(update={"camouflage_share": 0})


class Recipe(Settings):
    """How one network is trained. The defaults are those of the default network."""

    width: int = Field(default=16, ge=2, le=64)
    preprocessing: Preprocessing = Preprocessing(spacing_mm=1.2, standard_pose=True)
    threshold: float = Field(default=0.5, gt=0, lt=1)
    steps: PositiveInt = 6000
    epochs: float | None = Field(default=None, gt=0)  # replaces `steps`
    batch_size: PositiveInt = 2
    crop: tuple[PositiveInt, ...] = (80, 80, 80)  # ignored where preprocessing has a `size`
    final_crop: tuple[PositiveInt, ...] = (96, 112, 112)  # for the last fifth, to learn whole scans
    optimiser: Literal["muon", "adam", "amsgrad"] = "muon"
    learning_rate: float = Field(default=0.004, gt=0)
    fine_tuning_rate: float = Field(default=0.25, gt=0)  # a factor on it, when starting from the same network
    weight_decay: float = Field(default=0.03, ge=0)
    # Shares of the schedule at which the rate falls tenfold; or a warm-up, a plateau and a line to zero.
    decay: tuple[float, ...] | Literal["linear"] = "linear"
    loss: Literal["cross_entropy", "dice", "squared_dice"] = "squared_dice"  # the last two add cross-entropy
    position_weight: float = Field(default=0.1, ge=0)
    beta: PositiveInt | None = None  # mask steps after each position step; without it, one joint step
    augmentation: Augmentation = Augmentation()


class TrainingSettings(Settings):
    network: NetworkName | None = None  # by default "default", or "unet2d" for 2D images
    held_out: float = Field(default=0.1, gt=0, lt=1)  # share of subjects, where the manifest has no `split`
    tuning: float = Field(default=0.03, ge=0, lt=1)  # share of training subjects that pick the checkpoint
    seed: int = Field(default=0, ge=0)
    recipes: dict[NetworkName, Recipe] = {}
