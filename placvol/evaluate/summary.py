"""From tables of scores to the statistics that a paper reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from placvol.cohort.estimate import Estimate
from placvol.evaluate.agreement import BlandAltman, Wilcoxon, bland_altman, icc, wilcoxon
from placvol.evaluate.statistics import Anova, anova, correlation
from placvol.evaluate.tables import DISTANCES, METRICS

# Looney et al. (2018) correlate these four. A relative difference is better the nearer it is to 0.
CORRELATED = ("dice", "abs_rvd", "hausdorff_mm", "mean_hausdorff_mm")
COMPARED = ("dice", "iou", "abs_rvd", *DISTANCES)
# These often tie between models, and the single precision of ITK's maps must not break the ties.
_TIED_DIGITS = {"hausdorff_mm": 4, "hd95_mm": 4}


@dataclass(frozen=True)
class Distribution:
    n: int
    mean: float
    sd: float
    median: float
    q1: float
    q3: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class SizeAgreement:
    unit: str
    icc: Estimate
    bland_altman: BlandAltman


@dataclass(frozen=True)
class Correlation:
    first: str
    second: str
    r: Estimate


@dataclass(frozen=True)
class Summary:
    """Of one model, or a second rater, against one rater, for one label."""

    model: str
    rater: str
    label: int
    n: int
    n_failed: int
    metrics: Mapping[str, Distribution]
    by_position: Mapping[str, Mapping[str, Distribution]]
    size: SizeAgreement
    correlations: list[Correlation]


@dataclass(frozen=True)
class PairedTest:
    rater: str
    label: int
    metric: str
    first: str
    second: str
    median_difference: float  # first minus second
    wilcoxon: Wilcoxon


@dataclass(frozen=True)
class GroupTest:
    rater: str
    label: int
    metric: str
    anova: Anova


def describe(values: pd.Series) -> Distribution:
    known = values.dropna()
    quantiles = known.quantile([0.5, 0.25, 0.75, 0, 1]).tolist()
    return Distribution(len(known), float(known.mean()), float(known.std()), *quantiles)


def summarise(table: pd.DataFrame) -> list[Summary]:
    return [
        Summary(
            model,
            rater,
            int(label),
            n=len(rows),
            n_failed=int((rows["status"] == "failed").sum()),
            metrics=_describe_all(rows),
            by_position={name: _describe_all(part) for name, part in rows.groupby("position") if name},
            size=_size_agreement(sized(rows)),
            correlations=[
                Correlation(first, second, correlation(rows[first], rows[second]))
                for first, second in combinations(CORRELATED, 2)
            ],
        )
        for (model, rater, label), rows in _with_abs_rvd(table).groupby(["model", "rater", "label"], sort=False)
    ]


def sized(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with both sizes, in the commonest unit. Two empty masks say nothing about size."""
    rows = rows[rows["predicted_size"] + rows["reference_size"] > 0]
    return rows[rows["unit"].isin(rows["unit"].mode()[:1])]


def compare_models(table: pd.DataFrame, models: list[str]) -> tuple[list[PairedTest], list[GroupTest]]:
    """Each other model against the first, on the scans both have; three or more also by ANOVA."""
    paired, grouped = [], []
    for (rater, label), rows in _with_abs_rvd(table).groupby(["rater", "label"], sort=False):
        for metric in COMPARED if len(models) > 1 else ():
            wide = rows.pivot(index="id", columns="model", values=metric).reindex(columns=models)
            for other in models[1:]:
                gaps = (wide[models[0]] - wide[other]).dropna().round(_TIED_DIGITS.get(metric, 10))
                if gaps.size:
                    median, test = float(gaps.median()), wilcoxon(gaps, np.zeros(gaps.size))
                    paired.append(PairedTest(rater, int(label), metric, models[0], other, median, test))
            if len(models) > 2 and len(common := wide.dropna()):
                grouped.append(GroupTest(rater, int(label), metric, anova(list(common.to_numpy().T))))
    return paired, grouped


def _describe_all(rows: pd.DataFrame) -> dict[str, Distribution]:
    return {metric: describe(rows[metric]) for metric in METRICS}


def _size_agreement(rows: pd.DataFrame) -> SizeAgreement:
    sizes = rows[["predicted_size", "reference_size"]].to_numpy(float)
    return SizeAgreement(next(iter(rows["unit"]), ""), icc(sizes), bland_altman(*sizes.T))


def _with_abs_rvd(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(abs_rvd=table["rvd"].abs())
