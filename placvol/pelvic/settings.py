"""The `[pelvic_floor]` section of a preset."""

from pydantic import Field

from placvol.settings import Settings


class PelvicLimits(Settings):
    min_muscle_length_cm: float = Field(default=6, ge=0)
    min_muscle_side_share: float = Field(default=0.25, ge=0, le=0.5)
    max_stray_share: float = Field(default=0.05, ge=0, le=1)
    min_hiatus_area_cm2: float = Field(default=3, ge=0)
    max_hiatus_area_cm2: float = Field(default=70, gt=0)
    min_median_muscle_dice: float = Field(default=0.65, ge=0, le=1)
    min_icc: float = Field(default=0.7, ge=0, le=1)
    min_references_each: int = Field(default=5, ge=1)
