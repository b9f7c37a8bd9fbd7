"""A preset holds every setting of a study."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError, ValidationInfo, field_validator

from placvol.clinical.settings import ClinicalSettings
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError
from placvol.fuse.settings import FusionSettings
from placvol.measure.settings import Method, RunSettings, ValidationLimits
from placvol.pelvic.settings import PelvicLimits
from placvol.segment.card import BUNDLED, model_folder
from placvol.settings import explain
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
        for preset in (*map(load_preset, bundled_presets()), self):
            for recipe in (each for name, each in preset.training.recipes.items() if name == network):
                given = {key: getattr(recipe, key) for key in recipe.model_fields_set}
                settings |= {"epochs": None} | given if "steps" in given else given
        return Recipe(**settings)


def bundled_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("placvol_pipelines"))).glob("*.toml"))}


def load_preset(pipeline: str | Path | Preset = "default") -> Preset:
    """Read a bundled preset by name, or a TOML file. Keys left out keep their defaults."""
    if isinstance(pipeline, Preset):
        return pipeline
    bundled = bundled_presets()
    path = bundled.get(str(pipeline), Path(pipeline))
    if not path.is_file():
        raise PlacvolError(f"There is no preset {pipeline}. Give a TOML file, or one of: {', '.join(bundled)}.")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Preset.model_validate(settings, context={"folder": path.parent})
    except ValidationError as error:
        raise PlacvolError(f"{path} has a wrong setting: {explain(error)}.") from error
    except ValueError as error:
        raise PlacvolError(f"{path} is not valid TOML in UTF-8: {error}.") from error
