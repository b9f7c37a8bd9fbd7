"""The sections of a preset that turn scans into trusted volumes."""

from pydantic import Field

from placvol.settings import Settings


class InferenceSettings(Settings):
    samples: int = Field(default=0, ge=0, le=200)
    seed: int = Field(default=0, ge=0)


class PostprocessSettings(Settings):
    smallest_part: float = Field(default=0.4, ge=0, le=1)
    closing_radius: int = Field(default=3, ge=0, le=20)
    fill_holes: bool = True


class QualityLimits(Settings):
    min_volume_ml: float = Field(default=8, ge=0)
    max_volume_ml: float = Field(default=300, gt=0)
    max_edge_contact_mm2: float = Field(default=100, ge=0)
    max_saturated_share: float = Field(default=0.1, ge=0, le=1)
    max_doubt: float = Field(default=0.2, ge=0, le=1)
    min_sphericity: float = Field(default=0.3, ge=0, le=1)
    max_novelty: float = Field(default=4.5, gt=0)
    max_dropped_share: float = Field(default=0.1, ge=0, le=1)


class Method(Settings):
    """Every setting, but for the model, that decides a scan's mask, volume and checks."""

    inference: InferenceSettings = InferenceSettings()
    postprocess: PostprocessSettings = PostprocessSettings()
    quality: QualityLimits = QualityLimits()


class RunSettings(Settings):
    time_limit_s: float = Field(default=600, gt=0, le=1e6)


class ValidationLimits(Settings):
    min_scans: int = Field(default=30, ge=3)
    min_median_dice: float = Field(default=0.8, ge=0, le=1)
    poor_dice: float = Field(default=0.6, ge=0, le=1)
    max_poor_share: float = Field(default=0.1, ge=0, le=1)
    min_icc_low: float = Field(default=0.7, ge=0, le=1)
    min_ratio: float = Field(default=0.9, gt=0)
    max_ratio: float = Field(default=1.1, gt=0)
    seed: int = Field(default=0, ge=0)
