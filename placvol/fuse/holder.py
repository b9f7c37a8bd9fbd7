"""A holder fixes several probes to one another. Each is a data file."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, ValidationError
from scipy.spatial.transform import Rotation

from placvol.errors import PlacvolError
from placvol.fuse.transform import rigid
from placvol.settings import Settings, explain

MAX_VIEWS = 16
Origin = Literal["face", "top", "header"]


class Mount(Settings):
    """Where one probe sits. x runs along the holder, y across it, and z into the body."""

    position_mm: tuple[float, float, float] = (0, 0, 0)
    tilt_degrees: float = 0  # about y; a positive tilt turns the beam towards +x
    spin_degrees: float = 0  # about its own beam, from x towards y; 180 for a probe mounted back to front

    @property
    def to_probe(self) -> np.ndarray:
        turn = Rotation.from_euler("zy", [self.spin_degrees, self.tilt_degrees], degrees=True)
        return np.linalg.inv(rigid(turn.as_matrix(), self.position_mm))


class Holder(Settings):
    format_version: Literal[1] = 1
    source: str = ""
    origin: Origin = "face"  # the point of each view that `position_mm` places
    probes: tuple[Mount, ...] = Field(min_length=2, max_length=MAX_VIEWS)


def bundled_holders() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("placvol_pipelines")), "holders").glob("*.toml"))}


def load_holder(holder: str | Path) -> Holder:
    """A bundled holder by name, or a TOML file."""
    bundled = bundled_holders()
    path = bundled.get(str(holder), Path(holder))
    if not path.is_file():
        raise PlacvolError(f"There is no holder {holder}. Give a TOML file, or one of: {', '.join(bundled)}.")
    try:
        return Holder.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise PlacvolError(f"{path} has a wrong setting: {explain(error)}. See docs/fusion.md.") from error
    except ValueError as error:
        raise PlacvolError(f"{path} is not valid TOML in UTF-8: {error}.") from error
