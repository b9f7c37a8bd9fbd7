"""Reference curves of placental volume: the bundled ones, and a user's own equation or centile table."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from pydantic import Field, PositiveFloat, ValidationError, model_validator
from scipy.special import ndtri

from placvol.clinical.gestation import recorded_columns, recorded_days
from placvol.clinical.records import Records
from placvol.clinical.settings import TableSettings
from placvol.clinical.standards import DATA, within
from placvol.errors import PlacvolError
from placvol.settings import Settings, explain
from placvol.tables.numbers import is_missing
from placvol.tables.read import column_name

BAND_CENTILES = (5.0, 10.0, 50.0, 90.0, 95.0)
_CENTILE_HEADER = re.compile(r"(?:p|c|(?:per)?centile)?_?(\d\d?(?:_\d)?)(?:st|nd|rd|th)?(?:_(?:per)?centile)?(?:_ml)?")
_MEDIAN_HEADERS = ("median", "median_ml", "volume_ml")


class Equation(Settings):
    """A polynomial in x, lowest power first, raised to `power`; or one that gives log10 of the volume."""

    coefficients: tuple[float, ...] = Field(min_length=1)
    gives: Literal["ml", "log10_ml"] = "ml"
    power: PositiveFloat = 1.0
    sd_log10: PositiveFloat | None = None


class Points(Settings):
    """Volumes at each x, by centile. They are joined by straight lines on the log scale."""

    x: tuple[float, ...] = Field(min_length=2)
    centiles_ml: dict[Annotated[float, Field(gt=0, lt=100)], tuple[PositiveFloat, ...]]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if 50 not in self.centiles_ml:
            raise ValueError("the 50th centile is needed")
        if any(len(volumes) != len(self.x) for volumes in self.centiles_ml.values()):
            raise ValueError("each centile needs one volume for each x")
        if (np.diff(self.x) <= 0).any():
            raise ValueError("each GA or CRL must appear once, in ascending order")
        if (np.diff([volumes for _, volumes in sorted(self.centiles_ml.items())], axis=0) < 0).any():
            raise ValueError("the centiles cross: a higher centile has a smaller volume")
        return self


class Curve(Settings):
    """`valid`, `equation` and `points` are in `x_unit`. The methods take days or mm, as `by` says."""

    name: str = Field(pattern=r"^\w+$")
    label: str
    citation: str
    x_unit: Literal["weeks", "days", "crl_mm"]
    valid: tuple[float, float]
    equation: Equation | None = None
    points: Points | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.equation is None) == (self.points is None):
            raise ValueError("give either [equation] or [points]")
        low, high = self.valid
        if low >= high or (self.points and (low < self.points.x[0] or high > self.points.x[-1])):
            raise ValueError("`valid` must be an ascending range that the points cover")
        with np.errstate(all="ignore"):
            volumes = self.volume_ml(np.linspace(*self.valid_range, 200))
        if not (np.isfinite(volumes) & (volumes > 0)).all():
            raise ValueError("the volume must be positive throughout `valid`; check `x_unit` and the order")
        return self

    @property
    def by(self) -> Literal["ga_days", "crl_mm"]:
        return "crl_mm" if self.x_unit == "crl_mm" else "ga_days"

    @property
    def valid_range(self) -> tuple[float, float]:
        """The range in days or mm."""
        return round(self.valid[0] * self._unit, 9), round(self.valid[1] * self._unit, 9)

    @property
    def _unit(self) -> int:
        return 7 if self.x_unit == "weeks" else 1

    def volume_ml(self, x: np.ndarray) -> np.ndarray:
        """Return the central volume, NaN outside the valid range."""
        if self.equation is None:
            return self._interpolated(x)[50]
        value = polyval(within(x, self.valid_range) / self._unit, self.equation.coefficients)
        value = value**self.equation.power
        return 10**value if self.equation.gives == "log10_ml" else value

    def centiles_ml(self, x: np.ndarray) -> dict[float, np.ndarray]:
        """Return volumes by centile (0 to 100), or nothing where no band is published."""
        if self.equation is None:
            centiles = self._interpolated(x)
            return centiles if len(centiles) > 1 else {}
        if (sd := self.equation.sd_log10) is None:
            return {}
        return {centile: self.volume_ml(x) * 10 ** (sd * ndtri(centile / 100)) for centile in BAND_CENTILES}

    def _interpolated(self, x: np.ndarray) -> dict[float, np.ndarray]:
        assert self.points is not None
        at = within(x, self.valid_range) / self._unit
        return {
            centile: np.exp(np.interp(at, self.points.x, np.log(volumes)))
            for centile, volumes in sorted(self.points.centiles_ml.items())
        }


def bundled_curves() -> list[Curve]:
    return [load_curve(path) for path in _bundled().values()]


def load_curve(name_or_path: str | Path) -> Curve:
    """Load a bundled curve by name, a TOML file, or a table of centiles by GA or CRL."""
    path = _bundled().get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise PlacvolError(f"{path} is neither a file nor one of the curves {', '.join(_bundled())}.")
    name = column_name(path.stem) or "reference"
    defaults = {"name": name, "label": path.stem, "citation": f"Supplied by the study ({path.name})"}
    try:
        if path.suffix.lower() == ".toml":
            return Curve.model_validate(defaults | tomllib.loads(path.read_text(encoding="utf-8-sig")))
        return Curve.model_validate(defaults | _read_centile_table(path))
    except ValidationError as error:
        raise PlacvolError(f"{path} is not a usable curve. Correct {explain(error)}.") from error
    except (OSError, ValueError) as error:
        raise PlacvolError(f"{path} cannot be read as a curve: {error}. Correct the file.") from error


def _bundled() -> dict[str, Path]:
    paths = {path.stem.removeprefix("volume_"): path for path in sorted(DATA.glob("volume_*.toml"))}
    return {"leon": paths.pop("leon"), **paths}


def _read_centile_table(path: Path) -> dict[str, object]:
    records = Records(path, TableSettings(), [], ["ga", "ga_days", "ga_weeks", "crl_mm"])
    headers: dict[float, str] = {}
    for header in records.table:
        match = _CENTILE_HEADER.fullmatch(header)
        if match or header in _MEDIAN_HEADERS:
            centile = float(match[1].replace("_", ".")) if match else 50.0
            if headers.setdefault(centile, header) != header:
                records.problems.add(f"{headers[centile]} and {header} are the same centile. Delete one.")
    by_ga = bool(recorded_columns(records, "ga"))
    if 50 not in headers or by_ga == records.has_values("crl_mm"):
        raise PlacvolError(
            f"{path} needs either GA (ga, ga_days or ga_weeks) or crl_mm, and volumes in mL under headers "
            f"such as p10, p50 and p90. Found: {records.headers}."
        )
    for name in [*headers.values(), recorded_columns(records, "ga")[0] if by_ga else "crl_mm"]:
        cells = records.cells(name)
        records.problems.add_cells(cells[cells.map(is_missing)], "a centile table needs every cell. Fill it in.")
    x = (recorded_days(records, "ga", None) if by_ga else records.numbers("crl_mm", "mm")).sort_values()
    volumes = {centile: records.numbers(header).loc[x.index].tolist() for centile, header in headers.items()}
    records.problems.raise_any()
    points = {"x": x.tolist(), "centiles_ml": volumes}
    return {"x_unit": "days" if by_ga else "crl_mm", "valid": (x.min(), x.max()), "points": points}
