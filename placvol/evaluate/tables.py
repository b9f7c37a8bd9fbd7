"""The scores of every case as tables, with one row for each pair of masks and label."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from placvol.evaluate.case import ABSENT, Case, Comparison, Outcome
from placvol.evaluate.score import Score

DISTANCES = ("hausdorff_mm", "mean_hausdorff_mm", "hd95_mm", "asd_mm")
METRICS = ("dice", "iou", "rvd", *DISTANCES)
_COLUMNS = (
    "id", "model", "rater", "label", *METRICS, "predicted_size", "reference_size", "unit", "position",
    "resampled", "status", "reason", "message",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Tables:
    models: pd.DataFrame
    raters: pd.DataFrame  # the same columns, with the second rater as `model`
    energy: pd.DataFrame


def labels_found(outcomes: Sequence[Outcome]) -> list[int]:
    comparisons = (each for outcome in outcomes for each in (*outcome.models, *outcome.raters))
    return sorted({label for each in comparisons for label in each.scores} - {ABSENT}) or [1]


def tabulate(cases: Sequence[Case], outcomes: Sequence[Outcome]) -> Tables:
    labels = labels_found(outcomes)
    models, raters, energy = [], [], []
    for case, outcome in zip(cases, outcomes, strict=True):
        models += [_row(case, each, label) for each in outcome.models for label in labels]
        raters += [_row(case, each, label) for each in outcome.raters for label in labels]
        if distances := outcome.energy:
            energy += [(case.id, label, *distances.get(label, distances[ABSENT])) for label in labels]
    return Tables(
        pd.DataFrame(models, columns=_COLUMNS),
        pd.DataFrame(raters, columns=_COLUMNS),
        pd.DataFrame(energy, columns=["id", "label", "ged_dice", "ged_iou"]),
    )


def for_export(table: pd.DataFrame, always: Sequence[str] = ()) -> pd.DataFrame:
    """Sizes take their unit into their name, and `model`, `rater` and `label` stay only if they vary."""
    sizes = {
        f"{side}_{unit}": table[f"{side}_size"].where(table["unit"] == unit)
        for unit in sorted(set(table["unit"]) - {""})
        for side in ("predicted", "reference")
    }
    keys = [key for key in ("model", "rater", "label") if key in always or table[key].nunique() > 1]
    position = ["position"] if (table["position"] != "").any() else []
    return table.assign(**sizes)[["id", *keys, *METRICS, *sizes, *position, "status", "reason"]]


def _row(case: Case, comparison: Comparison, label: int) -> dict[str, object]:
    score, error = comparison.scores.get(label, comparison.scores[ABSENT]), comparison.error
    return (
        vars(score)
        | asdict(score.distances)
        | {
            "id": case.id,
            "model": comparison.first,
            "rater": comparison.rater,
            "label": label,
            "iou": score.iou,
            "position": case.position,
            "status": "failed" if error else "scored",
            "reason": error.code if error else _emptiness(score),
            "message": error.message if error else "",
        }
    )


def _emptiness(score: Score) -> str:
    if score.predicted_size:
        return "" if score.reference_size else "empty_reference"
    return "empty_prediction" if score.reference_size else "both_empty"
