"""How a finished model does on scans that it never saw, through the same steps as a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from placvol.evaluate.overlap import dice
from placvol.evaluate.positions import position_metrics
from placvol.measure.draft import make_draft
from placvol.measure.interval import conformal_scale
from placvol.measure.opening import open_sonogram
from placvol.measure.settings import Method
from placvol.segment.card import POSITIONS
from placvol.segment.model import workers_model
from placvol.train.examples import Case, reference_labels

Row = dict[str, Any]


def try_case(folder: Path, method: Method, case: Case) -> Row:
    model = workers_model(folder)
    sonogram = open_sonogram(case.image, model.card.preprocessing.dimensions)
    draft = make_draft(sonogram, model, method)
    row: Row = {"id": case.id, "subject": case.subject, "simulated": int(sonogram.simulated)}
    row |= {"true_position": case.position, "position": draft.segmentation.position}
    if case.mask and model.card.labels:
        reference = reference_labels(case, sonogram)
        count = len(model.card.labels)
        truth = reference.array if count > 1 else np.minimum(reference.array, 1)
        if truth.any():  # two empty masks would flatter the result
            row["dice"] = np.mean([dice(draft.mask.array == n, truth == n) for n in range(1, count + 1)])
        if draft.volume_ml is not None:
            row |= {"volume_ml": draft.volume_ml, "reference_ml": reference.volume_ml()}
            row["doubt"] = draft.segmentation.doubt
    return row


def summarise(rows: Sequence[Row]) -> Mapping[str, Any]:
    summary: Row = {"scans": len(rows), "simulated_scans": sum(row["simulated"] for row in rows)}
    scored = [row for row in rows if "dice" in row]
    if scored:
        summary["mean_dice"] = round(float(np.mean([row["dice"] for row in scored])), 4)
    for position in "", *POSITIONS:
        if scores := [row["dice"] for row in scored if position in ("", row["true_position"])]:
            summary[f"median_dice_{position}".rstrip("_")] = round(float(np.median(scores)), 4)
    placed = [row for row in rows if row["position"] and row["true_position"]]
    if placed:
        metrics = position_metrics([row["true_position"] for row in placed], [row["position"] for row in placed])
        summary["position_balanced_accuracy"] = round(metrics.balanced_accuracy, 4)
    return summary


def interval_scale(rows: Sequence[Row]) -> float | None:
    measured = [row for row in rows if "volume_ml" in row]
    return conformal_scale(*([row[name] for row in measured] for name in ("volume_ml", "reference_ml", "doubt")))
