"""A preset holds every setting of a study."""

import tomllib
from importlib.resources import files
from pathlib import Path

from pydantic import ValidationError

from placvol.clinical.settings import ClinicalSettings
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError
from placvol.settings import Settings


class Preset(Settings):
    clinical: ClinicalSettings = ClinicalSettings()
    analysis: AnalysisSettings = AnalysisSettings()


def load_preset(pipeline: "str | Path | Preset" = "default") -> Preset:
    """Read a bundled preset by name, or a TOML file. Keys left out keep their defaults."""
    if isinstance(pipeline, Preset):
        return pipeline
    bundled = {path.stem: path for path in Path(str(files("placvol_pipelines"))).glob("*.toml")}
    path = bundled.get(str(pipeline), Path(pipeline))
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Preset.model_validate(settings, context={"folder": path.parent})
    except (OSError, ValueError, ValidationError) as error:
        raise PlacvolError(f"{path}: {error}") from error
