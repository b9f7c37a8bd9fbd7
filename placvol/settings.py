"""The base of every section of a preset, and how it is read from a file."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from placvol.errors import PlacvolError


class Settings(BaseModel):
    """Frozen, so that it can go to workers; an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def load(cls, name_or_file: str | Path, bundled: dict[str, Path]) -> Self:
        """Keys that the TOML file leaves out keep their defaults."""
        path, kind = bundled.get(str(name_or_file), Path(name_or_file)), cls.__name__.lower()
        if not path.is_file():
            raise PlacvolError(f"There is no {kind} {name_or_file}. Give a TOML file, or one of: {', '.join(bundled)}.")
        try:
            settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            return cls.model_validate(settings, context={"folder": path.parent})
        except ValidationError as error:
            raise PlacvolError(f"{path} has a wrong setting: {explain(error)}.") from error
        except ValueError as error:
            raise PlacvolError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def bundled_files(folder: str = "") -> dict[str, Path]:
    """The TOML files of pipelines/, or of a folder in it, by name."""
    return {path.stem: path for path in sorted(Path(str(files("placvol_pipelines")), folder).glob("*.toml"))}


def explain(error: ValidationError) -> str:
    """Each problem as `key: what is wrong`."""
    problems = [
        f"{'.'.join(map(str, problem['loc'])) or 'content'}: "
        + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()
    ]
    return "; ".join(problems)
