"""The clinical columns that the settings name, checked before anything is computed."""

from collections.abc import Sequence

import pandas as pd

from placvol.clinical.columns import YES_NO
from placvol.cohort.covariates import is_categorical, labels
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError
from placvol.tables.problems import listed

MAX_LEVELS = 30


def wanted_columns(settings: AnalysisSettings, also: Sequence[str] = ()) -> list[str]:
    named = [*settings.characteristics, settings.outcome, *also]
    return [column for column in dict.fromkeys(named) if column != "sga"]


def yes_no(values: pd.Series) -> pd.Series:
    """1, 0, or NaN for what is unknown or is neither."""
    return labels(values).map(lambda text: YES_NO.get(text.casefold()), na_action="ignore").astype(float)


def check_columns(women: pd.DataFrame, settings: AnalysisSettings, source: str, also: Sequence[str] = ()) -> None:
    problems = [problem for column in wanted_columns(settings, also) if (problem := _problem(women, column, settings))]
    if problems:
        raise PlacvolError("\n".join(f"{source}: {problem}" for problem in problems))


def _problem(women: pd.DataFrame, column: str, settings: AnalysisSettings) -> str:
    if column not in women:
        return f"there is no column {column!r}. Add it, or take it out of the preset."
    values, text = women[column], labels(women[column])

    def cells(wrong: pd.Series) -> str:
        return listed((f"{value!r} (ID {name})" for name, value in zip(women.id[wrong], text[wrong], strict=True)), 8)

    if column == settings.outcome:
        wrong = text.notna() & yes_no(values).isna()
        remedy = "Correct them, or declare their meaning under `codes` in the preset."
        return f"the outcome {column} must be 1/0 or yes/no, but holds {cells(wrong)}. {remedy}" if wrong.any() else ""
    if column in settings.log10 and (wrong := text.notna() & ~(pd.to_numeric(values, errors="coerce") > 0)).any():
        return f"{column} has no logarithm for {cells(wrong)}. Correct them, or leave them empty."
    if is_categorical(values, settings) and text.nunique() > MAX_LEVELS:
        return f"{column} has {text.nunique()} categories. Group them into at most {MAX_LEVELS}."
    level = settings.reference_levels.get(column)
    if level is not None and not (text == str(level)).any():
        return f"{column} has no category {level!r}. Choose its reference level from {listed(text.dropna().unique())}."
    return ""
