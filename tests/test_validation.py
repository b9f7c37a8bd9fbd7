import numpy as np
import pandas as pd
import pytest

from placvol.measure.interval import conformal_scale, interval_ml
from placvol.measure.settings import ValidationLimits
from placvol.study.references import pair
from placvol.study.samples import informative_sample, propose
from placvol.study.scan import Comparison
from placvol.study.validation import propose_sample, validate
from placvol.study.volumes import recalibrated

LIMITS = ValidationLimits()


def pairs(count=30, dice=0.9, ratio=1.0, noise=0.05, spread=0.3):
    rng = np.random.default_rng(0)
    reference = 60 * np.exp(rng.normal(0, spread, count))
    error = rng.normal(0, noise, count)
    volume = reference * ratio * np.exp(error - error.mean())
    ids = [f"s{number}" for number in range(count)]
    return pd.DataFrame({"id": ids, "volume_ml": volume, "reference_ml": reference, "dice": dice}).assign(
        doubt=rng.uniform(0.05, 0.2, count), simulated=0
    )


def scans(count):
    ids = [f"s{number}" for number in range(count)]
    table = pairs(count).assign(subject=ids, fingerprint=ids, used_in_training=0)
    return table.assign(position="anterior", scanner="", reasons=[()] * count, decision="")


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
        (pairs(ratio=1.101, spread=1.5, noise=0.2), "Mean ratio"),
        (pairs(ratio=0.899, spread=1.5, noise=0.2, dice=np.nan), "Mean ratio"),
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
    assert not validation.passed and "copies" in validation.summary and validation.interval_scale is None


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


def test_the_training_sample_shares_no_woman_with_validation_and_stands_as_scans_are_added():
    table = scans(400).assign(subject=np.arange(400) // 2)
    first = propose(table[:200], {}, ["s0"], LIMITS)
    women = table.set_index("id")["subject"]
    assert women[first.training].nunique() == 10 and not women[first.training].isin([0, *women[first.validation]]).any()
    assert propose(table, {"proposed_sample": first.validation, "training_sample": first.training}, [], LIMITS) == first


def test_the_training_sample_is_doubtful_and_varied():
    table = scans(200)
    rare = table["doubt"].sort_values().index[150]
    table.loc[rare, "scanner"] = "another"
    chosen = table[table["id"].isin(informative_sample(table))]
    assert chosen["doubt"].min() > table["doubt"].median() and rare in chosen.index
    quartiles = table["volume_ml"].quantile([0.25, 0.75])
    assert chosen["volume_ml"].min() < quartiles[0.25] and chosen["volume_ml"].max() > quartiles[0.75]


@pytest.mark.parametrize(("count", "expected"), [(19, None), (20, 19), (29, 27), (30, 28), (99, 90)])
def test_the_conformal_scale_is_the_right_order_statistic(count, expected):
    volumes = [0, *np.exp(-np.arange(count, 0, -1) / 100)]
    assert conformal_scale(volumes, np.ones(count + 1), np.full(count + 1, 0.01)) == expected


def test_the_interval_covers_nine_in_ten_further_scans_whatever_the_errors_are_like():
    rng = np.random.default_rng(0)
    doubt = rng.uniform(0.02, 0.3, (4000, 30))
    volume = 60 * np.exp(doubt * (rng.standard_t(2, doubt.shape) + 0.5))
    scales = np.array([conformal_scale(v[1:], np.full(29, 60), d[1:]) for v, d in zip(volume, doubt, strict=True)])
    low, high = interval_ml(volume[:, 0], doubt[:, 0], scales)
    assert np.mean((low <= 60) & (high >= 60)) == pytest.approx(0.9, abs=0.015)


def test_only_scans_that_the_references_cover_are_recalibrated():
    table = scans(3).assign(volume_ml=[50, 50, 0], doubt=0.1, volume_low_ml=np.nan, volume_high_ml=[51, 51, np.nan])
    highs = recalibrated(table, pd.Series([True, False, True]), 10 * np.log(2))["volume_high_ml"]
    np.testing.assert_array_equal(highs, [100, 51, np.nan])
