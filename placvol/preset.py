"""A preset holds every setting of a study."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationInfo, field_validator

from placvol.clinical.settings import ClinicalSettings
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError
from placvol.fuse.settings import FusionSettings
from placvol.measure.settings import Method, RunSettings, ValidationLimits
from placvol.pelvic.settings import PelvicLimits
from placvol.segment.card import BUNDLED, model_folder
from placvol.settings import bundled_files
from placvol.train.settings import Recipe, TrainingSettings


class Preset(Method):
    format_version: Literal[1] = 1
    model: str = "default"  # a bundled model's name, a folder, or "" for none
    run: RunSettings = RunSettings()
    validation: ValidationLimits = ValidationLimits()
    clinical: ClinicalSettings = ClinicalSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    fusion: FusionSettings = FusionSettings()
    pelvic_floor: PelvicLimits = PelvicLimits()
    training: TrainingSettings = TrainingSettings()

    @field_validator("model")
    @classmethod
    def _beside_the_preset(cls, model: str, info: ValidationInfo) -> str:
        is_folder = model and model_folder(model).parent != BUNDLED
        return str(info.context["folder"] / model) if is_folder and info.context else model

    @property
    def method(self) -> Method:
        return Method(**{name: getattr(self, name) for name in Method.model_fields})

    def model_folder(self, override: str | Path | None = None) -> Path:
        if not (override or self.model):
            raise PlacvolError("This preset has no model of its own. Train one, and give its folder with --model.")
        return model_folder(override or self.model).absolute()

    def recipe(self, network: str) -> Recipe:
        """The network's recipe from the bundled presets, with this preset's keys over it."""
        settings: dict[str, Any] = {}
        for preset in (*map(load_preset, bundled_files()), self):
            for recipe in (each for name, each in preset.training.recipes.items() if name == network):
                given = {key: getattr(recipe, key) for key in recipe.model_fields_set}
                settings |= {"epochs": None} | given if "steps" in given else given
        return Recipe(**settings)


def load_preset(pipeline: str | Path | Preset = "default") -> Preset:
    """Read a bundled preset by name, or a TOML file."""
    return pipeline if isinstance(pipeline, Preset) else Preset.load(pipeline, bundled_files())
