"""Run a model on a simulated cohort, and set each result beside the truth."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from placvol.api import run
from placvol.evaluate.agreement import icc


def scored(cohort: Path, **options: Any) -> pd.DataFrame:
    """volumes.csv of a run with no references, and each scan's true values, Dice and flags."""
    with tempfile.TemporaryDirectory() as study:
        scans = run(cohort / "scans", study, **options).volumes
        run(cohort / "scans", study, reference=cohort / "masks", **options)
        scans["dice"] = pd.read_csv(Path(study, "validation.csv"))["dice"]
    assert not scans["used_in_training"].any()
    scans["flags"] = [set(reason.split(";")) - {"model_not_validated"} for reason in scans["reason"]]
    return scans.join(pd.read_csv(cohort / "manifest.csv").set_index("id").add_prefix("true_"), on="id")


def print_accuracy(scans: pd.DataFrame) -> None:
    sites = scans.groupby("true_site") if "true_site" in scans else scans.groupby("true_position")
    for site, rows in [("all", scans), *sites]:
        low, median, high = rows["dice"].quantile([0.25, 0.5, 0.75])
        print(f"Median Dice, {site} ({len(rows)}): {median:.3f} (quartiles {low:.3f} to {high:.3f})")
    volumes = scans[["volume_ml", "true_volume_ml"]].to_numpy(float)
    agreement, ratio = icc(volumes), np.median(volumes[:, 0] / volumes[:, 1])
    print(f"Volume ICC(2,1): {agreement.value:.3f} ({agreement.low:.3f} to {agreement.high:.3f}); ratio {ratio:.3f}")
    print(f"Dice under 0.7: {(scans['dice'] < 0.7).sum()}")
    if scans["position"].any():
        print(f"Position correct: {(scans['position'] == scans['true_position']).mean():.0%}")
    ends = scans["volume_low_ml"].astype(float), scans["volume_high_ml"].astype(float)
    if ends[0].notna().any():
        print(f"The model's own 90% interval covers: {scans['true_volume_ml'].between(*ends).mean():.0%}")
    print_flags("all", scans)


def print_flags(name: str, scans: pd.DataFrame) -> None:
    counts = Counter(flag for flags in scans["flags"] for flag in flags)
    print(f"Flagged, {name}: {scans['flags'].map(bool).sum()} of {len(scans)}", dict(counts.most_common()))
