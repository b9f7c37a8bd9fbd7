import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from placvol.clinical.standards import load_dating, load_standard

NAMES = ["intergrowth", "fmf", "hadlock", "hadlock_abstract"]


def brackets(standard, grams, days, male, centile, tolerance_g):
    """Whether each published weight is within the tolerance of the standard's own centile."""
    grams, days = np.asarray(grams, dtype=float), np.asarray(days)
    male = np.broadcast_to(male, days.shape).astype(float)
    low, high = (standard.centile(grams + shift, days, male) for shift in (-tolerance_g, tolerance_g))
    return ((low <= centile) & (centile <= high)).all()


def fmf_fetal():
    return load_standard("fmf").model_copy(update={"added_sd": 0.0})


def test_intergrowth_published_values():
    # Villar et al., Lancet 2014 and 2016, printed to 10 g.
    standard, days, male = load_standard("intergrowth"), [196, 259, 280, 280, 294], [0, 0, 0, 1, 1]
    assert brackets(standard, [790, 2330, 2780, 2880, 3120], days, male, 10, 5)
    assert brackets(standard, [1010, 2800, 3260, 3380, 3620], days, male, 50, 5)


def test_fmf_published_values():
    # Nicolaides et al. 2018, Table 1, which is of fetal weight.
    assert brackets(fmf_fetal(), [1105, 2704, 3115], [199, 262, 283], 0, 10, 1)
    assert brackets(load_standard("fmf"), [1228, 3037, 3512], [199, 262, 283], 0, 50, 1)
    assert brackets(load_standard("fmf"), [2961], [280], 0, 10, 1)  # computed elsewhere, not published


def test_hadlock_published_values():
    assert brackets(load_standard("hadlock"), [1621, 2513, 3004], [224, 259, 280], 0, 10, 2)
    assert brackets(load_standard("hadlock_abstract"), [1953, 3028, 3619], [224, 259, 280], 0, 50, 1)
    assert not brackets(load_standard("hadlock_abstract"), [3004], [280], 0, 10, 20)


def test_dating():
    crl = np.array([14.9, 45, 60, 84, 95.1])
    assert_array_equal(load_dating("intergrowth").ga_days(crl).round(), [np.nan, 78, 87, 100, np.nan])
    crl = np.array([30, 40, 50, 85])
    assert_array_equal(load_dating("robinson_fleming").ga_days(crl).round(), [69, 76, 82, np.nan])


@pytest.mark.parametrize("name", NAMES)
def test_centiles_rise_with_weight_through_the_median(name):
    standard, random = load_standard(name), np.random.default_rng(5)
    days, male = random.uniform(*standard.valid_ga_days, 500), random.integers(0, 2, 500).astype(float)
    median = standard.median_g(days, male)
    centiles = np.array([standard.centile(median * ratio, days, male) for ratio in (0.7, 0.99, 1, 1.01, 1.3)])
    assert_allclose(centiles[2], 50)
    assert (np.diff(centiles, axis=0) > 0).all()


@pytest.mark.parametrize("name", NAMES)
def test_no_extrapolation(name):
    standard = load_standard(name)
    low, high = standard.valid_ga_days
    centiles = standard.centile(np.full(5, 900), np.array([low - 1, low, high, high + 1, np.nan]), np.ones(5))
    assert list(np.isfinite(centiles)) == [False, True, True, False, False]


def test_whole_published_tables(shared_data):
    folder = shared_data / "coefficients"
    newborn = pd.read_csv(folder / "check_intergrowth_birthweight_kg.csv")
    fmf, hadlock = (pd.read_csv(folder / f"check_{name}_g.csv") for name in ("fmf2018_efw", "hadlock1991"))
    for centile in (3, 5, 10, 50, 90, 95, 97):
        grams, male = newborn[f"p{centile}"] * 1000, newborn["sex"] == "male"
        assert brackets(load_standard("intergrowth"), grams, newborn["ga_days"], male, centile, 15)
    for centile in (3, 10, 50, 90, 97):
        assert brackets(fmf_fetal(), fmf[f"p{centile}"], fmf["ga_days"], 0, centile, 1)
        assert brackets(load_standard("hadlock"), hadlock[f"p{centile}"], hadlock["ga_weeks"] * 7, 0, centile, 3)
    dating = pd.read_csv(folder / "check_intergrowth_crl_to_ga.csv")
    days = dating["p50"].str.split("+", expand=True).astype(int) @ [7, 1]
    assert_array_equal(load_dating("intergrowth").ga_days(dating["crl_mm"]).round(), days)


@pytest.mark.parametrize("name", ["hadlock", "hadlock_abstract"])
def test_hadlock_counts_match_r_when_extrapolated_as_there(shared_data, name):
    expected = json.loads((shared_data / "tables" / "r-results.json").read_text())["cpp_sga_counts"]
    births = pd.read_csv(shared_data / "tables" / "cpp_births.csv")
    standard = load_standard(name).model_copy(update={"valid_ga_days": (70, 300)})
    centiles = standard.centile(births["birthweight_g"].to_numpy(), births["ga_days"].to_numpy(), np.nan)
    assert (centiles < 10).sum() == expected[f"hadlock_cv_{standard.cv}"]
