"""Everything that an evaluation found, and the files that hold it."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from placvol import __version__
from placvol.errors import PlacvolError
from placvol.evaluate.pairing import Unpaired
from placvol.evaluate.positions import PositionMetrics
from placvol.evaluate.summary import Distribution, GroupTest, PairedTest, Summary
from placvol.evaluate.tables import Tables, for_export
from placvol.files import write_text
from placvol.tables.write import write_csv

_FILES = "results.json", "metrics.csv", "raters.csv", "energy_distance.csv", "unpaired.csv", "report.html"


@dataclass(frozen=True)
class Results:
    """The content of results.json."""

    simulated: bool
    models: Sequence[str]
    raters: Sequence[str]
    labels: Sequence[int]
    summaries: Sequence[Summary]
    between_raters: Sequence[Summary]
    energy_distance: Mapping[int, Mapping[str, Distribution]]  # by label
    paired_tests: Sequence[PairedTest]
    anovas: Sequence[GroupTest]
    positions: Mapping[str, PositionMetrics]  # by model
    unpaired: Sequence[Unpaired]
    cautions: Sequence[str]
    format_version: int = 1
    placvol_version: str = __version__


@dataclass(frozen=True, eq=False)
class Evaluation:
    results: Results
    tables: Tables

    @property
    def metrics(self) -> pd.DataFrame:
        """The content of metrics.csv."""
        several = {"model": len(self.results.models) > 1, "rater": len(self.results.raters) > 1}
        return for_export(self.tables.models, always=[key for key, varies in several.items() if varies])

    @property
    def has_result(self) -> bool:
        return bool((self.tables.models["status"] == "scored").any() or self.results.positions)


def refuse_to_overwrite(output: Path, manifest: Path | None) -> None:
    """Only an earlier evaluation's files may be replaced."""
    is_ours = False
    with suppress(OSError, ValueError, TypeError):
        is_ours = "between_raters" in json.loads((output / "results.json").read_bytes())
    for path in filter(Path.exists, (output / name for name in _FILES)):
        if not is_ours or manifest and path.resolve() == manifest.resolve():
            raise PlacvolError(f"{path} is not from an evaluation, and would be lost. Choose another output folder.")


def write_results(evaluation: Evaluation, output: Path) -> None:
    """results.json goes first, since it marks the folder as an evaluation's."""
    write_text(output / "results.json", json.dumps(_without_nan(asdict(evaluation.results)), indent=1) + "\n")
    write_csv(evaluation.metrics, output / "metrics.csv")
    raters = for_export(evaluation.tables.raters, always=("model", "rater"))
    optional = {
        "raters.csv": raters.rename(columns={"model": "second_rater"}),
        "energy_distance.csv": evaluation.tables.energy,
        "unpaired.csv": pd.DataFrame(map(vars, evaluation.results.unpaired)),
    }
    for name, table in optional.items():
        if len(table):
            write_csv(table, output / name)
        else:
            (output / name).unlink(missing_ok=True)  # an earlier evaluation's would pass for this one's


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
