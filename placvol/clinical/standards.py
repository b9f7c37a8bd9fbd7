"""Published birth-weight standards and dating formulas. Outside its range, each gives NaN."""

import tomllib
from abc import ABC, abstractmethod
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import ndtr, stdtr, stdtrit

from placvol.settings import Settings

DATA = Path(str(files("placvol_reference_curves")))


class Dating(Settings):
    """GA in days, as a polynomial in the square root of the scaled CRL."""

    label: str
    citation: str
    valid_crl_mm: tuple[float, float]
    crl_factor: float = 1.0
    days: tuple[float, ...]

    def ga_days(self, crl_mm: np.ndarray) -> np.ndarray:
        return polyval(np.sqrt(self.crl_factor * within(crl_mm, self.valid_crl_mm)), self.days)


class Standard(Settings, ABC):
    """Arguments are arrays of one length. `male` is 1, 0 or NaN, and matters only if `needs_sex`."""

    label: str
    citation: str
    valid_ga_days: tuple[int, int]
    needs_sex: bool = False

    @abstractmethod
    def centile(self, weight_g: np.ndarray, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        """Return centiles from 0 to 100."""

    @abstractmethod
    def median_g(self, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray: ...

    @property
    def range_text(self) -> str:
        return " to ".join(f"{days // 7}+{days % 7}" for days in self.valid_ga_days) + " weeks"

    def covers(self, ga_days: np.ndarray) -> np.ndarray:
        return np.isfinite(self._days(ga_days))

    def _days(self, ga_days: np.ndarray) -> np.ndarray:
        # Births are dated to the day, and decimal weeks such as 39.4 are that day rounded.
        return within(np.round(ga_days), self.valid_ga_days)


class Intergrowth(Standard):
    """Log-normal for very preterm births; after that skew-t type 3, with parameters by sex and day."""

    parameters: str
    preterm_ln_kg: tuple[float, float]
    preterm_ln_kg_male: float
    preterm_variance: float

    def centile(self, weight_g: np.ndarray, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        kg = np.asarray(weight_g) / 1000
        mu, sigma, nu, tau = self._skew_t(ga_days, male)
        z = (kg - mu) / sigma
        below = 2 * stdtr(tau, nu * z) / (1 + nu**2)
        above = 1 - 2 * nu**2 * stdtr(tau, -z / nu) / (1 + nu**2)
        preterm = ndtr((np.log(kg) - self._preterm_mean(ga_days, male)) / np.sqrt(self.preterm_variance))
        return 100 * np.where(np.isnan(mu), preterm, np.where(z < 0, below, above))

    def median_g(self, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        mu, sigma, nu, tau = self._skew_t(ga_days, male)
        # mu is the mode: the median lies on the side of the longer tail.
        below = stdtrit(tau, (1 + nu**2) / 4) / nu
        above = -nu * stdtrit(tau, (1 + nu**2) / (4 * nu**2))
        kg = mu + sigma * np.where(nu < 1, below, above)
        return 1000 * np.where(np.isnan(mu), np.exp(self._preterm_mean(ga_days, male)), kg)

    def _preterm_mean(self, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        return polyval(np.sqrt(self._days(ga_days) / 7), self.preterm_ln_kg) + self.preterm_ln_kg_male * male

    def _skew_t(self, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        """Return the rows mu, sigma, nu and tau, NaN where the table has none."""
        days = self._days(ga_days)
        known = np.isfinite(days + male)
        found = np.full((len(days), 4), np.nan)
        found[known] = self._by_sex_and_day[male[known].astype(int), days[known].astype(int)]
        return found.T

    @cached_property
    def _by_sex_and_day(self) -> np.ndarray:
        rows = np.loadtxt(DATA / self.parameters, dtype=str, delimiter=",", quotechar='"', skiprows=1)
        table = np.full((2, self.valid_ga_days[1] + 1, 4), np.nan)
        table[(rows[:, 0] == "male").astype(int), rows[:, 1].astype(int)] = rows[:, 2:].astype(float)
        return table


class Fmf(Standard):
    """Log-normal. Birth weight has the SD of fetal weight, with a term added in quadrature."""

    centre_days: float
    log10_median_g: tuple[float, ...]
    fetal_sd: tuple[float, ...]
    added_sd: float

    def centile(self, weight_g: np.ndarray, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        sd = np.hypot(polyval(self._days(ga_days), self.fetal_sd), self.added_sd)
        return 100 * ndtr(np.log10(weight_g / self.median_g(ga_days, male)) / sd)

    def median_g(self, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        return 10 ** polyval(self._days(ga_days) - self.centre_days, self.log10_median_g)


class Hadlock(Standard):
    """Normal, with an SD that is a fixed fraction of the median."""

    ln_median_g: tuple[float, ...]
    cv: float

    def centile(self, weight_g: np.ndarray, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        return 100 * ndtr((weight_g / self.median_g(ga_days, male) - 1) / self.cv)

    def median_g(self, ga_days: np.ndarray, male: np.ndarray) -> np.ndarray:
        return np.exp(polyval(self._days(ga_days) / 7, self.ln_median_g))


_FORMS: dict[str, type[Standard]] = {"intergrowth": Intergrowth, "fmf": Fmf, "hadlock": Hadlock}


def within(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Blank what lies outside `limits`, so that nothing computed from it is an extrapolation."""
    values = np.asarray(values, dtype=float)
    return np.where((values >= limits[0]) & (values <= limits[1]), values, np.nan)


@cache
def load_standard(name: str) -> Standard:
    fields = _read("birthweight.toml")[name]
    return _FORMS[fields.pop("form")].model_validate(fields)


@cache
def load_dating(name: str) -> Dating:
    return Dating.model_validate(_read("dating.toml")[name])


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / name).read_text(encoding="utf-8"))
