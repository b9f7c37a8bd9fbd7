"""What it takes to reproduce an analysis. It holds no time and no folder, so a rerun gives the same bytes."""

import hashlib
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from placvol import __version__
from placvol.cohort.settings import AnalysisSettings

LIBRARIES = ("numpy", "scipy", "pandas", "statsmodels", "matplotlib")


def versions() -> dict[str, str]:
    return {"placvol": __version__, "python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def checksums(inputs: Sequence[tuple[str, Path | pd.DataFrame]]) -> list[Mapping[str, str | None]]:
    """Of each file's bytes, or of a table's values where it never was a file."""
    return [
        {"role": role, "file": source.name, "sha256": hashlib.sha256(source.read_bytes()).hexdigest()}
        if isinstance(source, Path)
        else {
            "role": role,
            "file": None,
            "sha256": hashlib.sha256(source.to_csv(index=False).encode(errors="replace")).hexdigest(),
        }
        for role, source in inputs
    ]


def settings_record(settings: AnalysisSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json") | {
        "mom_model": settings.mom_model and settings.mom_model.name,
        "curves": [path.name for path in settings.curves],
    }
