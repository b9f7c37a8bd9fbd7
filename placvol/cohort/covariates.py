"""Clinical columns as terms of a regression."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from placvol.cohort.estimate import NotEstimable
from placvol.cohort.settings import AnalysisSettings
from placvol.settings import Settings


class Numeric(Settings):
    """Enters as its value, or the log10 of its value, less `centre`. `valid` is in the column's units."""

    column: str
    log10: bool
    centre: float
    valid: tuple[float, float]

    @property
    def names(self) -> list[str]:
        name = f"log10({self.column})" if self.log10 else self.column
        return [f"{name} {'-' if self.centre > 0 else '+'} {abs(self.centre):g}" if self.centre else name]

    @property
    def contrasts(self) -> list[tuple[str, str, float]]:
        """What an odds ratio is given for: in words, its term, and the change in that term."""
        if self.log10:
            return [(f"twice the {self.column}", self.names[0], float(np.log10(2)))]
        return [(f"one unit more of {self.column}", self.names[0], 1.0)]

    @property
    def covers(self) -> str:
        return "{:g} to {:g}".format(*self.valid)

    def encode(self, values: pd.Series) -> np.ndarray:
        numbers = pd.to_numeric(values, errors="coerce")
        inside = numbers.where(numbers.between(*self.valid)).to_numpy(float)
        return (np.log10(inside) if self.log10 else inside)[:, None] - self.centre


class Categorical(Settings):
    """Enters as one indicator for each level but the first, which is the reference."""

    column: str
    levels: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [f"{self.column}: {level} (against {self.levels[0]})" for level in self.levels[1:]]

    @property
    def contrasts(self) -> list[tuple[str, str, float]]:
        return [(name, name, 1.0) for name in self.names]

    @property
    def covers(self) -> str:
        return " or ".join(self.levels)

    def encode(self, values: pd.Series) -> np.ndarray:
        codes = pd.Index(self.levels).get_indexer(labels(values))[:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(1, len(self.levels)))


Covariate = Numeric | Categorical


def labels(values: pd.Series) -> pd.Series:
    """Categories as text, NaN when unknown. The code 2.0 is "2", as the user wrote it."""
    text = values.map("{:.15g}".format if is_numeric_dtype(values) else str, na_action="ignore")
    return text.astype(object).where(values.notna() & (text != ""))


def is_categorical(values: pd.Series, settings: AnalysisSettings) -> bool:
    return not is_numeric_dtype(values) or values.name in (*settings.categorical, *settings.reference_levels)


def is_complete(women: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    return (women[list(columns)].notna() & (women[list(columns)] != "")).all(axis=1)


def covariate(values: pd.Series, settings: AnalysisSettings) -> Covariate:
    """The coding of a column that has no missing values."""
    column = str(values.name)
    if is_categorical(values, settings):
        counts = labels(values).value_counts().sort_index()
        reference = str(settings.reference_levels.get(column, counts.idxmax()))
        if reference not in counts:
            raise NotEstimable(f"No woman in the model has {reference!r}, the reference level of {column}.")
        if len(counts) == 1:
            raise NotEstimable(f"Every woman in the model has the same {column}.")
        return Categorical(column=column, levels=(reference, *counts.index.drop(reference)))
    log10 = column in settings.log10
    middle = np.log10(values.median()) if log10 else values.median()
    centre = 0.0 if values.isin([0, 1]).all() else float(f"{middle:.3g}")
    return Numeric(column=column, log10=log10, centre=centre, valid=(values.min(), values.max()))


def design(women: pd.DataFrame, covariates: Sequence[Covariate]) -> pd.DataFrame:
    """An intercept and the covariates. A value that is unknown, or new to its covariate, gives NaN."""
    blocks = [np.ones((len(women), 1)), *(term.encode(women[term.column]) for term in covariates)]
    names = ["intercept", *(name for term in covariates for name in term.names)]
    return pd.DataFrame(np.hstack(blocks), index=women.index, columns=names)


def require_independent(terms: pd.DataFrame) -> None:
    """statsmodels would share a coefficient among collinear terms without a word."""
    values = terms.to_numpy(float)
    remainder = np.zeros(values.shape[1])
    remainder[: min(values.shape)] = abs(np.diag(np.linalg.qr(values, mode="r")))
    redundant = terms.columns[remainder <= 1e-9 * np.linalg.norm(values, axis=0)]
    if len(redundant):
        raise NotEstimable(f"The term “{redundant[0]}” is constant, or repeats what other terms say.")
