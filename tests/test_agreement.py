import json
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from placvol.evaluate.agreement import bland_altman, icc, wilcoxon


@pytest.fixture(scope="module")
def r(shared_data):
    return json.loads((shared_data / "tables/r-results.json").read_text())


@pytest.fixture(scope="module")
def pefr(shared_data):
    return pd.read_csv(shared_data / "tables/bland_altman_1986_pefr.csv")


def test_icc_matches_r(shared_data, r, pefr):
    judges = pd.read_csv(shared_data / "tables/shrout_fleiss_1979.csv", index_col=0)
    for ratings, answers in (judges, r["shrout_fleiss"]), (pefr[["wright1", "mini1"]], r["pefr"]["icc"]):
        (form,) = (form for form in answers["forms"] if form["form"] == "ICC2")
        assert astuple(icc(ratings)) == approx((form["icc"], form["lo"], form["hi"]), rel=1e-6)


@pytest.mark.parametrize("key", ["bland_altman_1.96", "bland_altman_natural_log"])
def test_bland_altman_matches_r(r, pefr, key):
    ratios = key.endswith("log")
    found, answer = bland_altman(pefr.wright1, pefr.mini1, ratios=ratios), r["pefr"][key]
    limits = answer["limits_ci95_se_s_sqrt_1_over_n_plus_k2_over_2n_minus_2"]
    expected = np.array([
        [answer["bias"], *answer["bias_ci95"]],
        [answer["limits"][0], *limits["lower"]],
        [answer["limits"][1], *limits["upper"]],
    ])  # fmt: skip
    estimates = np.array([astuple(part) for part in (found.bias, found.lower_limit, found.upper_limit)])
    assert estimates == approx(np.exp(expected) if ratios else expected, rel=1e-6)


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [("wilcoxon", "wright1", "mini1"), ("wilcoxon_mini1_mini2_has_a_zero", "mini1", "mini2")],
)
def test_wilcoxon_matches_r(r, pefr, key, first, second):
    found, answer = wilcoxon(pefr[first], pefr[second]), r["pefr"][key]
    assert (found.n, found.n_nonzero) == (answer["pairs"], answer["nonzero_pairs"])
    assert (found.z, found.p) == approx((answer["z_continuity"], answer["p_continuity"]), rel=1e-6)


def test_a_constant_offset_lowers_absolute_agreement():
    # Subjects' variance 2.5, raters' variance 2, no error.
    found = icc(np.arange(5.0)[:, None] + [0, 2])
    assert found.value == approx(2.5 / 4.5)
    assert 0 < found.low < found.value < found.high < 1


def test_icc_at_its_edges():
    assert astuple(icc([[1, 1], [2, 2], [4, 4]])) == (1, 1, 1)
    assert np.isnan(icc([[3, 3], [3, 3]]).value)
    assert np.isnan(icc([[1, 2]]).value)
    with pytest.raises(ValueError, match="finite"):
        icc([[1, 2], [np.nan, 3]])


def test_bland_altman_by_hand():
    found = bland_altman([11, 22, 33], [10, 20, 30])
    assert astuple(found.bias) == approx((2, 2 - 4.302653 / 3**0.5, 2 + 4.302653 / 3**0.5))
    assert (found.lower_limit.value, found.upper_limit.value) == approx((0.04, 3.96))
    assert bland_altman([11, 22, 33], [10, 20, 30], ratios=True).bias.value == approx(1.1)
    with pytest.raises(ValueError, match="positive"):
        bland_altman([0, 1], [1, 1], ratios=True)


def test_wilcoxon_keeps_its_sign():
    larger, smaller = np.arange(11.0) * 2, np.arange(11.0)
    z = (55 - 27.5 - 0.5) / (10 * 11 * 21 / 24) ** 0.5
    assert wilcoxon(larger, smaller).z == approx(z)
    assert wilcoxon(smaller, larger).z == approx(-z)
    assert wilcoxon(larger, smaller).r == approx(z / 11**0.5)
    assert np.isnan(wilcoxon(larger, larger).p)
