import numpy as np
import pandas as pd
import pytest

from placvol.measure.settings import ValidationLimits
from placvol.study.references import pair
from placvol.study.scan import Comparison
from placvol.study.validation import propose_sample, validate

LIMITS = ValidationLimits()


def pairs(count=30, dice=0.9, ratio=1.0, noise=0.05):
    rng = np.random.default_rng(0)
    reference = 60 * np.exp(rng.normal(0, 0.3, count))
    error = rng.normal(0, noise, count)
    volume = reference * ratio * np.exp(error - error.mean())
    ids = [f"s{number}" for number in range(count)]
    return pd.DataFrame({"id": ids, "volume_ml": volume, "reference_ml": reference, "dice": dice, "simulated": 0})


def scans(count):
    ids = [f"s{number}" for number in range(count)]
    return pairs(count).assign(subject=ids, fingerprint=ids, used_in_training=0)


@pytest.mark.parametrize(
    ("table", "unmet"),
    [
        (pairs(), None),
        (pairs(dice=np.nan), None),
        (pairs(dice=0.8), None),
        (pairs(dice=[0.5] * 3 + [0.9] * 27), None),
        (pairs(29), "Scans with"),
        (pairs(dice=0.79), "Median Dice"),
        (pairs(dice=[0.5] * 4 + [0.9] * 26), "Share with Dice"),
        (pairs(noise=0.35), "Lower 95%"),
        (pairs(ratio=1.101), "Mean ratio"),
        (pairs(ratio=0.899, dice=np.nan), "Mean ratio"),
        (pairs(dice=np.nan, ratio=np.r_[[0] * 4, [1] * 26]), "Share where"),
    ],
)
def test_each_limit_decides_alone(table, unmet):
    validation = validate(table, [], LIMITS)
    assert [each.name[: len(unmet or "")] for each in validation.criteria if not each.met] == [unmet] * bool(unmet)
    assert validation.passed == (unmet is None)


@pytest.mark.parametrize("digits", [0, 1, 3])
def test_copies_of_the_drafts_are_refused_even_when_rounded(digits):
    table = pairs(dice=np.nan)
    validation = validate(table.assign(reference_ml=table["volume_ml"].round(digits)), [], LIMITS)
    assert not validation.passed and "copies" in validation.summary


def test_no_usable_reference_fails_without_an_error():
    assert not validate(pairs().head(0), [], LIMITS).passed


def test_scans_that_prove_nothing_do_not_count_but_an_empty_prediction_does():
    table = scans(6).assign(volume_ml=[50, np.nan, 50, 50, 0, 0], used_in_training=[0, 0, 1, 0, 0, 0])
    table.loc[3, "fingerprint"] = "s0"
    comparisons = dict.fromkeys(["s0", "s2", "s3"], Comparison(50, 0.9)) | {
        "s4": Comparison(0, 1),
        "s5": Comparison(50, 0),
    }
    paired = pair(table, comparisons, table["id"])
    assert paired.loc[paired["not_counted"] == "", "dice"].tolist() == [0.9, 0]


def test_the_proposed_sample_is_seeded_and_has_one_unseen_scan_a_woman():
    table = scans(200).assign(subject=np.arange(200) // 2, used_in_training=np.arange(200) < 20)
    sample = propose_sample(table, LIMITS)
    chosen = table[table["id"].isin(sample)]
    assert chosen["subject"].nunique() == 30 and not chosen["used_in_training"].any()
    assert sample == propose_sample(table[::-1], LIMITS) != propose_sample(table, ValidationLimits(seed=1))
