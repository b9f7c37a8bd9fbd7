"""The `[analysis]` section of a preset."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from placvol.settings import Settings

Repeats = Literal["first", "last", "mean"]

# The analysis writes these columns itself, so a clinical column of the same name would be lost.
_TAKEN = {
    "id", "scan", "subject", "status", "reason", "usable", "exclusion", "volume_ml", "expected_ml", "mom",
    "log10_mom", "ratio_of_logs", "centile", "case", "in_reference", "analysed", "note", "n_scans",
    "simulated", "provisional", "used_in_training", "intercept",
}  # fmt: skip


def _beside_preset(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path


def _not_taken(column: str) -> str:
    if column in _TAKEN:
        raise ValueError(f"placvol has its own column called {column!r}; give yours another name")
    return column


File = Annotated[Path, AfterValidator(_beside_preset)]
Column = Annotated[str, Field(min_length=1), AfterValidator(_not_taken)]


class AnalysisSettings(Settings):
    repeats: Repeats | None = Field(default=None, description="The rule for a woman with several scans.")
    ga_range_days: tuple[float, float] | None = Field(
        default=None, description="Only scans in this range of gestational age are analysed, such as [77, 97]."
    )

    mom_by: Literal["ga", "crl"] = Field(default="ga", description="What the median volume is a function of.")
    mom_degree: int = Field(default=1, ge=1, le=3, description="The degree of that polynomial.")
    mom_reference: Literal["aga", "non_sga", "all"] = Field(default="aga", description="Who defines the median.")
    mom_covariates: tuple[Column, ...] = Field(default=(), description="Columns that the median is adjusted for.")
    mom_scale: Literal["log10_mom", "ratio_of_logs"] = Field(
        default="log10_mom", description="The marker: log10(volume / median), or log(volume) / log(median) in mL."
    )
    mom_model: File | None = Field(default=None, description="A saved mom_model.json, applied in place of a new fit.")
    curves: tuple[File, ...] = Field(default=(), description="Your own curves, drawn beside the published ones.")

    outcome: Column = Field(default="sga", description="The yes/no column to predict.")
    predictors: tuple[Column, ...] = Field(
        default=(), description="Columns of the baseline model, over which the added value of volume is tested."
    )
    false_positive_rates: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        default=(0.05, 0.1, 0.2), min_length=1, description="Where the detection rate is read."
    )
    resamples: int = Field(default=2000, ge=100, description="Bootstrap resamples.")
    seed: int = Field(default=1, ge=0, description="The seed of the bootstrap.")

    describe: tuple[Column, ...] = Field(default=(), description="Further columns for Table 1 and mom.csv.")
    categorical: tuple[Column, ...] = Field(default=(), description="Columns whose numbers are codes for categories.")
    reference_levels: dict[str, str | int] = Field(
        default={}, description="The reference category of a column. By default it is the commonest."
    )
    log10: tuple[Column, ...] = Field(default=(), description="Columns that enter models as their log10.")
    min_group: int = Field(default=20, ge=6, description="A smaller site, operator or month is not judged for drift.")
    drift_tolerance: float = Field(
        default=0.05,
        ge=0,
        lt=1,
        description="A group drifts when its whole interval is further than this from 1 MoM.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ga_range_days and self.ga_range_days[0] > self.ga_range_days[1]:
            raise ValueError("ga_range_days is [earliest, latest]")
        if self.outcome in (*self.predictors, *self.mom_covariates):
            raise ValueError(f"the outcome {self.outcome!r} cannot be used to predict itself")
        if (axis := "ga_days" if self.mom_by == "ga" else "crl_mm") in self.mom_covariates:
            raise ValueError(f"the median is already a function of {axis}; take it out of mom_covariates")
        if any(len(set(names)) < len(names) for names in (self.predictors, self.mom_covariates)):
            raise ValueError("a column is listed twice in predictors or mom_covariates")
        if unused := {*self.categorical, *self.log10, *self.reference_levels} - set(self.characteristics):
            raise ValueError(f"{sorted(unused)} must also be in predictors, mom_covariates or describe")
        if both := set(self.log10) & {*self.categorical, *self.reference_levels}:
            raise ValueError(f"{sorted(both)} cannot be both categories and logarithms")
        return self

    @property
    def characteristics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.mom_covariates, *self.predictors, *self.describe)))

    @property
    def outcome_label(self) -> str:
        return "SGA" if self.outcome == "sga" else self.outcome
