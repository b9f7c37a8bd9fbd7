"""A study against its reference masks: van den Noort's Tables 1 and 2, and whether the model passes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from placvol.evaluate.agreement import bland_altman, icc
from placvol.measure.settings import ValidationLimits
from placvol.pelvic.checks import INCOMPLETE
from placvol.pelvic.job import Result
from placvol.pelvic.measure import MEASUREMENTS, STRUCTURES
from placvol.pelvic.settings import PelvicLimits
from placvol.pelvic.tables import by_manoeuvre
from placvol.study.validation import Criterion, Validation, propose_sample

SCORES = [f"{name}_{metric}" for metric in ("dice", "mad_mm", "hausdorff_mm") for name in STRUCTURES.values()]
_COMPARED = ["not_counted", *SCORES, *(f"reference_{name}" for name in MEASUREMENTS)]


@dataclass(frozen=True, eq=False)
class Agreement:
    pairs: pd.DataFrame  # a row for each image with a reference; `not_counted` is "" for those that count

    @property
    def counted(self) -> pd.DataFrame:
        return self.pairs[self.pairs["not_counted"] == ""]

    @property
    def complete(self) -> pd.DataFrame:
        """As in the paper, measurements are compared where the segmentation succeeded."""
        measured = self.counted.dropna(subset=list(MEASUREMENTS))
        return measured[~measured["reason"].str.contains(INCOMPLETE)]

    def overlap_table(self) -> pd.DataFrame:
        rows = [
            (group, name, part[name].count(), part[name].mean(), part[name].std())
            for group, part in _groups(self.counted)
            for name in SCORES
        ]
        return pd.DataFrame(rows, columns=["manoeuvre", "score", "n", "mean", "sd"])

    def agreement_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"manoeuvre": group, "measurement": name} | _agreement(part[name], part[f"reference_{name}"])
            for group, part in _groups(self.complete)
            for name in MEASUREMENTS
        )


def compare(table: pd.DataFrame, results: Sequence[Result], referenced: Sequence[str]) -> Agreement:
    found = pd.DataFrame([result.comparison for result in results], columns=_COMPARED)
    found = found.astype(dict.fromkeys(_COMPARED[1:], float)).round(3)
    causes = {
        "the image failed": found["not_counted"].isna(),
        "the model was trained on it": table["used_in_training"] == 1,
        "it is a copy of another image": table["content"].duplicated(),
    }
    found["not_counted"] = np.select(list(causes.values()), list(causes), found["not_counted"].to_numpy(object))
    pairs = table[["id", "manoeuvre", "reason", "simulated", *MEASUREMENTS]].join(found)
    return Agreement(pairs[pairs["id"].isin(referenced)])


def propose(table: pd.DataFrame, limits: ValidationLimits) -> list[str]:
    """A random sample for references: one image of each woman, and more if women are few. Misses can be in it."""
    segmented = (table["status"] != "failed") | (table["reason"] == "empty_mask")
    scans = table.assign(volume_ml=np.where(segmented, 1, np.nan), fingerprint=table["content"])
    scans = scans.drop_duplicates("fingerprint")
    first = propose_sample(scans, limits)
    others = scans.assign(subject=scans["id"])[~scans["id"].isin(first)]
    return first + propose_sample(others, limits.model_copy(update={"min_scans": limits.min_scans - len(first)}))


def validate(agreement: Agreement, proposed: Sequence[str], limits: ValidationLimits, own: PelvicLimits) -> Validation:
    counted, complete = agreement.counted, agreement.complete
    poor = (counted["hiatus_dice"] < limits.poor_dice) | ~counted.index.isin(complete.index)
    criteria = [
        _within("Images with a reference", len(counted), limits.min_scans),
        _within("Median Dice of the hiatus", counted["hiatus_dice"].median(), limits.min_median_dice),
        _within("Median Dice of the muscle", counted["muscle_dice"].median(), own.min_median_muscle_dice),
        _within("Share with a poor hiatus or an incomplete muscle", poor.mean(), 0, limits.max_poor_share),
    ]
    for name, title in MEASUREMENTS.items():
        found = _agreement(complete[name], complete[f"reference_{name}"])
        ratio = found["mean"] / found["reference_mean"] if found["reference_mean"] else np.nan
        criteria.append(_within(f"{title}: ICC", found["icc"], own.min_icc))
        criteria.append(_within(f"{title}: ratio of means", ratio, limits.min_ratio, limits.max_ratio))

    unchanged = (counted["hiatus_dice"] >= 0.999) & (counted["muscle_dice"] >= 0.999)
    all_copies = bool(unchanged.any() and unchanged[complete.index].all())
    missed = [each.name for each in criteria if not each.met]
    if all_copies:
        summary = "The references are refused: all are copies of the model's drafts. Draw them afresh."
    elif len(counted) < limits.min_scans:
        summary = f"Only {len(counted)} images have a usable reference, and validation needs {limits.min_scans}."
    elif missed:
        summary = f"The model failed validation on {len(counted)} images. Not met: {'; '.join(missed)}."
    else:
        summary = f"The model passed validation against {len(counted)} reference masks."
    return Validation(
        passed=not (all_copies or missed),
        summary=summary,
        scans=len(counted),
        criteria=tuple(criteria),
        unchanged_drafts=int(unchanged.sum()),
        proposed_used=int(counted["id"].isin(proposed).sum()),
        proposed=len(proposed),
        simulated=bool(counted["simulated"].any()),
    )


def vouched_for(table: pd.DataFrame, agreement: Agreement, limits: PelvicLimits) -> set[str]:
    """The ids that a passed validation covers. Simulated references never vouch for real images."""
    counts = agreement.counted["manoeuvre"].value_counts()
    covered = table["manoeuvre"].isin(counts.index[counts >= limits.min_references_each])
    return set(table["id"][covered & (table["simulated"] >= agreement.counted["simulated"].max())])


def _groups(pairs: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each manoeuvre, and then all together as in the paper."""
    groups = by_manoeuvre(pairs)
    return groups if len(groups) == 1 else [*groups, ("all", pairs)]


def _agreement(values: pd.Series, reference: pd.Series) -> dict[str, float]:
    limits = bland_altman(values, reference)
    return (
        {"n": len(values), **icc(np.c_[values, reference]).columns("icc"), "mean": values.mean(), "sd": values.std()}
        | {"reference_mean": reference.mean(), "reference_sd": reference.std()}
        | {"difference": limits.bias.value, "difference_sd": limits.sd}
        | {"lower_limit": limits.lower_limit.value, "upper_limit": limits.upper_limit.value}
    )


def _within(name: str, value: float, low: float, high: float = np.inf) -> Criterion:
    needs = f"at least {low:g}" if high == np.inf else f"{low:g} to {high:g}"
    return Criterion(name, float(value) if np.isfinite(value) else None, needs, bool(low <= value <= high))
