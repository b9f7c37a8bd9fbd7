"""Whether a model's volumes can be trusted on a study's scans."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from placvol.evaluate.agreement import bland_altman, icc
from placvol.measure.interval import conformal_scale
from placvol.measure.settings import ValidationLimits


@dataclass(frozen=True)
class Criterion:
    name: str
    value: float | None
    needs: str
    met: bool


@dataclass(frozen=True)
class Validation:
    """`passed` is the verdict, and `summary` says it in a sentence."""

    passed: bool = False
    summary: str = "No references were given, so the model is not validated on these scans."
    scans: int = 0
    criteria: tuple[Criterion, ...] = ()
    agreement: dict[str, list[float | None]] = field(default_factory=dict)  # value, low, high
    unchanged_drafts: int = 0
    proposed_used: int = 0
    proposed: int = 0
    simulated: bool = False
    carried_from: str = ""
    scanners: tuple[str, ...] = ()  # those that the references speak for
    interval_scale: float | None = None  # in place of the card's
    interval_scans: int = 0
    appearance: dict[str, Any] | None = None  # of its scans, which the model then counts as knowing


def propose_sample(scans: pd.DataFrame, limits: ValidationLimits) -> list[str]:
    """A random sample of the scans that can count, one for each woman. It ignores how well they went."""
    eligible = scans[why_not_counted(scans) == ""]
    lots = [hashlib.sha256(f"{limits.seed} {each}".encode()).hexdigest() for each in eligible["fingerprint"]]
    drawn = eligible.assign(lot=lots).sort_values("lot").drop_duplicates("subject")
    return sorted(drawn["id"][: limits.min_scans])


def why_not_counted(scans: pd.DataFrame) -> pd.Series:
    """For each scan, "" if its reference can count towards validation."""
    causes = {
        "the scan failed": scans["volume_ml"].isna(),
        "the model was trained on it": scans["used_in_training"] == 1,
        "it is a copy of another scan": scans["fingerprint"].duplicated(),
    }
    return pd.Series(np.select(list(causes.values()), list(causes), ""), scans.index)


def validate(pairs: pd.DataFrame, proposed: Sequence[str], limits: ValidationLimits) -> Validation:
    """`pairs` has a row for each scan that counts: id, volume_ml, reference_ml, doubt, simulated, and dice or NaN."""
    count, has_masks = len(pairs), bool(pairs["dice"].notna().any())
    measured = pairs[(pairs["volume_ml"] > 0) & (pairs["reference_ml"] > 0)]
    ratio = bland_altman(measured["volume_ml"], measured["reference_ml"], ratios=True)
    estimates = {
        "icc": icc(np.log(measured[["volume_ml", "reference_ml"]].to_numpy(float))),
        "ratio": ratio.bias,
        "lower_limit": ratio.lower_limit,
        "upper_limit": ratio.upper_limit,
    }

    def within(name: str, value: float, low: float = -np.inf, high: float = np.inf) -> Criterion:
        needs = f"at least {low:g}" if high == np.inf else f"at most {high:g}" if low < 0 else f"{low:g} to {high:g}"
        return Criterion(name, _finite(value), needs, bool(low <= value <= high))

    criteria = [within("Scans with a reference", count, limits.min_scans)]
    if has_masks:
        poor = (pairs["dice"] < limits.poor_dice).mean()
        criteria.append(within("Median Dice", pairs["dice"].median(), limits.min_median_dice))
        criteria.append(within(f"Share with Dice under {limits.poor_dice:g}", poor, high=limits.max_poor_share))
        unchanged = measured["dice"] > 0.999
    else:
        missed = (count - len(measured)) / max(count, 1)
        criteria.append(within("Share where only one found a placenta", missed, high=limits.max_poor_share))
        # A copy may have been rounded on its way through a spreadsheet.
        draft, given = measured["volume_ml"], measured["reference_ml"]
        unchanged = (draft - given).abs() <= np.where(given % 1 == 0, 0.501, 0.051)
    criteria.append(within("Lower 95% limit of ICC(2,1) on log volume", estimates["icc"].low, limits.min_icc_low))
    criteria.append(within("Mean ratio of volume to reference", ratio.bias.value, limits.min_ratio, limits.max_ratio))

    independent = measured[~unchanged]  # a copy of a draft would narrow the interval
    missed_criteria = [each for each in criteria if not each.met]
    all_copies = bool(len(unchanged) and unchanged.all())
    if all_copies:
        summary = "The references are refused: all are copies of the model's drafts. Draw or measure them afresh."
    elif count < limits.min_scans:
        summary = f"Only {count} scans have a usable reference, and validation needs {limits.min_scans}."
    elif missed_criteria:
        listed = ". ".join(f"{each.name} is {each.value or 0:.2f}, and needs {each.needs}" for each in missed_criteria)
        summary = f"The model failed validation on {count} scans. {listed}."
    else:
        summary = f"The model passed validation against {count} reference {'masks' if has_masks else 'volumes'}."
    return Validation(
        passed=not (all_copies or missed_criteria),
        summary=summary,
        scans=count,
        criteria=tuple(criteria),
        agreement={name: [_finite(x) for x in (each.value, each.low, each.high)] for name, each in estimates.items()},
        unchanged_drafts=int(unchanged.sum()),
        proposed_used=int(pairs["id"].isin(proposed).sum()),
        proposed=len(proposed),
        simulated=bool(pairs["simulated"].any()),
        interval_scale=conformal_scale(independent["volume_ml"], independent["reference_ml"], independent["doubt"]),
        interval_scans=len(independent),
    )


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
