"""The `[fusion]` section of a preset."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from placvol.settings import Settings

Blend = Literal["weighted", "mean", "maximum"]


class FusionSettings(Settings):
    holder: str = ""  # a bundled holder's name, or a TOML file
    method: Blend = "weighted"
    signal_power: float = Field(default=2, ge=0, le=4)
    outlines: Literal["weighted", "union"] = "weighted"
    refine: bool = False
    max_refinement_mm: float = Field(default=15, gt=0)
    min_correlation: float = Field(default=0.3, ge=-1, le=1)
    min_overlap_dice: float = Field(default=0.6, ge=0, le=1)
    ga_days: tuple[float, float] | None = None  # the ages that the examinations are taken to lie within

    @field_validator("holder")
    @classmethod
    def _beside_the_preset(cls, holder: str, info: ValidationInfo) -> str:
        return str(info.context["folder"] / holder) if info.context and holder.endswith(".toml") else holder
