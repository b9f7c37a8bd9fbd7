"""From scans and women to tables, without files."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from placvol.clinical.curves import load_curve
from placvol.cohort import flow
from placvol.cohort.cohort import build_cohort
from placvol.cohort.results import compute
from placvol.cohort.select import as_scans
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError


def study(n=200, seed=0):
    rng = np.random.default_rng(seed)
    ga_days, sga = 77.0 + np.arange(n) % 21, 1.0 * (np.arange(n) % 8 == 3)
    ids = [f"P{number}" for number in range(n)]
    volumes = pd.DataFrame({"id": ids, "status": "ok", "reason": ""})
    volumes["volume_ml"] = 10 ** (1.77 + 0.0125 * (ga_days - 87) - 0.1 * sga + rng.normal(0, 0.1, n))
    women = pd.DataFrame({"id": ids, "ga_days": ga_days, "sga": sga, "outcome_note": ""})
    return volumes, women.assign(crl_mm=np.nan, birthweight_centile=np.nan)


def cohort_of(volumes, women, saved=None, provisional=False, **settings):
    return build_cohort(as_scans(volumes, provisional), women, AnalysisSettings(**settings), saved)


def results_of(volumes, women, provisional=False, comparison=None, **settings):
    return compute(
        as_scans(volumes, provisional), women, AnalysisSettings(resamples=100, **settings), provisional=provisional,
        curves=[load_curve("leon")], comparison_scans=None if comparison is None else as_scans(comparison, False),
    )  # fmt: skip


def warned(results, words):
    return any(words in warning for warning in results.warnings)


@pytest.mark.parametrize("reference", ["aga", "non_sga", "all"])
def test_the_median_is_least_squares_in_the_reference_group(reference):
    volumes, women = study()
    women["birthweight_centile"] = np.where(women.sga == 1, 5, np.resize([10, 50, 90, 95, 50], 200))
    group = {"aga": women.birthweight_centile.between(10, 90), "non_sga": women.sga == 0, "all": women.sga >= 0}[
        reference
    ]
    line = np.polyfit(women.ga_days[group], np.log10(volumes.volume_ml[group]), 1)
    residuals = np.log10(volumes.volume_ml) - np.polyval(line, women.ga_days)
    cohort = cohort_of(volumes, women, mom_reference=reference)
    assert cohort.women.mom.to_numpy() == approx(10 ** residuals.to_numpy())
    assert cohort.women.centile.to_numpy() == approx(100 * stats.norm.cdf(residuals / residuals[group].std(ddof=2)))
    assert cohort.risk_and_cases()[1].size == 200  # large babies are controls too


def test_ratio_of_logs_is_looneys_literal_reading_and_needs_millilitres():
    volumes, women = study()
    cohort = cohort_of(volumes, women, mom_scale="ratio_of_logs")
    assert -cohort.risk_and_cases()[0] == approx(
        (np.log(volumes.volume_ml) / np.log(cohort.women.expected_ml)).to_numpy()
    )
    with pytest.raises(PlacvolError, match="in mL"):
        cohort_of(volumes.assign(volume_ml=volumes.volume_ml / 1000), women, mom_scale="ratio_of_logs")


def test_covariates_are_recovered_and_a_saved_model_never_extrapolates():
    volumes, women = study()
    women = women.assign(
        crl_mm=45.0 + np.arange(200) % 40, smoker=np.resize(["no", "no", "yes"], 200), weight=50.0 + np.arange(200) % 37
    )
    x = women.crl_mm - 60
    volumes["volume_ml"] = (
        60 * 10 ** (0.01 * x - 1e-4 * x**2 - 0.05 * (women.smoker == "yes")) * (women.weight / 66) ** 0.3
    )
    cohort = cohort_of(
        volumes, women, mom_by="crl", mom_degree=2, mom_covariates=("smoker", "weight"), log10=("weight",)
    )
    assert (cohort.women.mom == 1).all()
    assert list(cohort.model.coefficients.values())[2:] == approx([-1e-4, -0.05, 0.3])

    women.loc[0, "crl_mm"], women.loc[1, "smoker"], women.loc[2, "weight"], women.loc[3, "weight"] = (
        90,
        "ex",
        150,
        np.nan,
    )
    new = cohort_of(volumes.assign(volume_ml=2 * volumes.volume_ml), women.assign(sga=np.nan), cohort.model)
    assert list(new.scans.exclusion[:5]) == [*["outside_mom_model"] * 3, "no_covariate", ""]
    assert new.scans.mom[:4].isna().all() and new.women.mom.to_numpy() == approx(2)


def test_a_case_just_beyond_the_reference_group_stays_but_a_distant_one_does_not():
    volumes, women = study()
    women.loc[[3, 11], "ga_days"] = 99, 200
    assert list(cohort_of(volumes, women).scans.exclusion[[3, 11]]) == ["", "outside_mom_model"]


def test_every_scan_is_counted_once_and_in_order():
    volumes, women = study()
    volumes.loc[0:4, "status"] = ["failed", "rejected", "review", "review", ""]
    volumes.loc[0:3, "reason"] = ["compressed", "", "model_not_validated;cut_by_fov", "model_not_validated"]
    volumes.loc[[0, 5, 6], "volume_ml"] = np.nan, np.nan, 0
    volumes.loc[7, "id"] = "p07"
    women.loc[[0, 8, 9], "ga_days"] = np.nan, np.nan, 120
    women.loc[[10, 12, 13], "sga"] = np.nan
    women.loc[[10, 12], "outcome_note"] = "multiple pregnancy", "preterm birth"
    cohort = cohort_of(volumes, women, ga_range_days=(77, 97))
    table = flow.flow_table(cohort)
    assert list(table.reason[1:]) == [
        "failed: compressed", "rejected", "review: cut_by_fov", "review: model_not_validated", "no_volume",
        "zero_volume", "not_in_clinical", "multiple_pregnancy", "ga_outside_window", "no_ga_days", "no_outcome",
        "no_outcome: preterm birth",
    ]  # fmt: skip
    assert list(table.remaining) == list(range(200, 187, -1)) and len(cohort.analysed) == 188
    per_woman = flow.mom_table(cohort, []).set_index("id")
    assert per_woman.note.P8 == "no_ga_days" and np.isnan(per_woman.mom.P8) and per_woman.mom.P13 > 0
    assert per_woman.analysed.sum() == 188
    reasons = flow.by_reason(cohort).set_index("group")
    assert list(reasons.loc["model_not_validated", ["women", "cases"]]) == [2, 1]
    assert reasons.median_mom.cut_by_fov == cohort.scans.mom[2]
    assert flow.excluded_against_analysed(cohort).p[0] == approx(stats.fisher_exact([[8, 164], [1, 24]]).pvalue)
    provisional = cohort_of(volumes, women, provisional=True)
    assert list(provisional.scans.exclusion[2:4]) == ["review: cut_by_fov", ""]
    groups = set(flow.by_reason(provisional, provisional=True).group)
    assert "cut_by_fov" in groups and "model_not_validated" not in groups


def repeated(**columns):
    volumes, women = study(30)
    again = pd.DataFrame(
        {"id": ["a", "b", "c"], "subject": "P0", "volume_ml": [40.0, 50, 90], "status": "ok", **columns}
    )
    return pd.concat([again, volumes[1:]], ignore_index=True), women


@pytest.mark.parametrize(
    ("rule", "columns", "expected"),
    [
        ("first", {}, [40]),
        ("last", {}, [90]),
        ("mean", {}, [60]),
        ("first", {"scan_date": ["2024-02-01", "2024-01-20", "2024-01-25"]}, [50]),
        ("first", {"status": ["failed", "ok", "ok"]}, []),  # another scan may have another gestational age
        ("mean", {"status": ["review", "ok", "ok"]}, [70]),
    ],
)
def test_rules_for_repeats(rule, columns, expected):
    analysed = cohort_of(*repeated(**columns), repeats=rule).analysed
    assert list(analysed.volume_ml[analysed.id == "P0"]) == expected and analysed.id.is_unique


def test_repeats_that_cannot_be_ordered_or_averaged_are_refused():
    with pytest.raises(PlacvolError, match="different days"):
        cohort_of(*repeated(scan_date=["2024-01-01", "2024-01-01", "2024-01-15"]), repeats="mean")
    with pytest.raises(PlacvolError, match="cannot order the scans of P0"):
        cohort_of(*repeated(scan_date=["2024-01-01", "", "3/4/24"]), repeats="last")


def test_tables_of_a_full_analysis():
    volumes, women = study()
    women["age"] = np.where(np.arange(200) < 10, np.nan, 20.0 + np.arange(200) % 17)
    women.loc[0, "ga_days"] = 60
    results = results_of(volumes, women, predictors=("age",))
    tables, per_woman = results.tables, results.tables["mom"]
    cases = women.sga == 1
    assert results.auc.value == approx(
        stats.mannwhitneyu(per_woman.mom[~cases], per_woman.mom[cases]).statistic / (25 * 175)
    )
    for row in tables["detection"].itertuples():
        positive = per_woman.mom < row.mom_cutoff
        assert (positive[cases].sum(), positive[~cases].sum()) == (row.detected, row.false_positives)
        assert row.false_positives == int(175 * row.target_false_positive_rate)
    slope = tables["coefficients"].coefficient[1]
    assert list(tables["odds_ratios"].odds_ratio[:2]) == approx(
        np.exp(-slope * np.array([per_woman.log10_mom.std(), np.log10(2)]))
    )
    assert list(tables["models"].n) == [200, 190, 190] and tables["added_value"].p[0] < 0.01
    assert tables["table1"].set_index("characteristic").missing.age == 10
    assert list(tables["calibration"].groupby("model", sort=False).n.sum()) == [200, 190, 190]
    centiles = tables["centiles"].set_index("ga_days").drop(columns="ga")
    assert (centiles.diff(axis=1).iloc[:, 1:] > 0).all(axis=None)
    assert centiles.p50_ml[84] == approx(per_woman.expected_ml[7])
    below = (per_woman.volume_ml < centiles.p10_ml[per_woman.ga_days].to_numpy())[~cases].sum()
    assert tables["centile_coverage"].set_index("centile").below[10] == below
    assert np.isnan(per_woman.leon_ml[0]) and per_woman.leon_ml[7] == approx(44.54)
    assert per_woman.leon_ratio[7] == approx(volumes.volume_ml[7] / 44.54)


def test_another_outcome_in_the_wrong_direction_is_reported_as_it_is():
    volumes, women = study()
    results = results_of(volumes, women.assign(healthy=np.where(women.sga == 1, "No", "Yes")), outcome="healthy")
    assert results.auc.high < 0.5 and warned(results, "under 0.5")
    assert results.tables["models"].auc[0] == results.auc.value
    assert results.tables["internal_validation"].auc_corrected[0] < 0.5


def test_drift_flags_a_biased_site_and_does_not_judge_a_small_one():
    volumes, women = study(400)
    women["site"] = ["tiny"] * 5 + ["biased"] * 45 + ["fine"] * 350
    women["scan_date"] = pd.to_datetime(np.resize(["2024-01-31", "2024-02-01"], 400))
    volumes.loc[:49, "volume_ml"] *= 0.7
    volumes.loc[5:9, "status"] = "failed"
    results = results_of(volumes, women)
    drift = results.tables["drift"].set_index("group")
    assert drift.flag.to_dict() == {
        "biased": "low",
        "fine": "",
        "tiny": "too few to judge",
        "2024-01": "",
        "2024-02": "",
    }
    assert drift.failure_rate.biased == 5 / 45 and warned(results, "site biased")


def test_sensitivity_analyses_equal_analyses_of_the_changed_table():
    volumes, women = study()
    volumes["used_in_training"] = 1 * (volumes.index >= 170)
    volumes.loc[:19, "status"] = "review"
    volumes.loc[:24, "reason"] = ["uncertain"] * 15 + ["model_not_validated"] * 5 + ["cut_by_fov"] * 5
    results = results_of(volumes, women)
    table = results.tables["sensitivity"]
    assert list(table.n) == [180, 195, 175, 150] and warned(results, "trained on the scans of 30")
    assert table.auc[1] == results_of(volumes.drop(range(15, 20)).assign(status="ok"), women).auc.value


def test_two_sets_of_volumes_are_paired_by_woman():
    volumes, women = study()
    manual = volumes.assign(volume_ml=volumes.volume_ml * 1.25)[:150].sample(frac=1, random_state=0)
    tables = results_of(volumes[10:], women, comparison=manual).tables
    assert tables["comparison_agreement"].set_index("measure").value["Geometric mean ratio"] == approx(0.8)
    row = tables["comparison_auc"].iloc[0]
    assert (row.n, row.difference) == (140, 0) and row.auc > 0.6
    assert "Too few women (2)" in results_of(volumes[:30], women, comparison=volumes[28:]).omitted["comparison"]


@pytest.mark.parametrize(
    ("n", "sga", "part", "why"),
    [
        (40, np.nan, "roc", "no outcome"),
        (40, 0.0, "roc", "0 with and 40 without"),
        (40, 1.0, "roc", "40 with and 0 without"),
        (40, None, "validation: volume", "the smaller has 5"),
        (3, None, "centiles", "No woman has a MoM"),
    ],
)
def test_too_little_data_gives_what_is_possible_and_says_why(n, sga, part, why):
    volumes, women = study(n)
    results = results_of(volumes, women if sga is None else women.assign(sga=sga))
    assert why in results.omitted[part] and len(results.cohort.analysed) == n
    assert "table1" in results.tables and results.tables["centiles"].empty == (n == 3)
    assert warned(results, "whatever their outcome") == (sga == 1)


def test_only_the_same_scan_is_compared_and_the_unpaired_are_named():
    volumes, women = study(30)
    first = volumes.assign(subject=volumes.id, id=volumes.id + "_1")
    second = volumes.assign(subject=volumes.id, id=volumes.id + "_2", volume_ml=2 * volumes.volume_ml)
    both, some = pd.concat([first, second]), pd.concat([second[:4], first[4:]])
    for main, other in (both, some), (some, both):
        results = results_of(main, women, comparison=other.replace("P29", "p29"), repeats="first")
        pairs = results.tables["comparison_pairs"]
        assert len(pairs) == 25 and (pairs.volume_ml == pairs.comparison_volume_ml).all()
        for words in "another of her scans (4): P0, P1", "clinical table (1): p29", "comparison volume (1): P29":
            assert warned(results, words)


def test_warnings_name_the_cause():
    volumes, women = study(42)
    assert warned(results_of(volumes, women.assign(ga_days=women.ga_days + 180)), "not at birth")
    assert "codes.sga" in results_of(volumes, women.replace({"sga": {0: np.nan}})).omitted["roc"]
    women["smoker"] = np.resize(["no", "yes"], 42)
    women.loc[3, "smoker"], women.loc[11, "ga_days"] = "ex", 120  # both are cases
    results = results_of(volumes, women, mom_covariates=("smoker",))
    assert warned(results, "smoker of no or yes, so there is no MoM for ex (ID P3).")
    assert warned(results, "ga_days of 77 to 97, so there is no MoM for 120 (ID P11).")
    assert not warned(results, "not at birth")


def test_a_measure_can_be_empty_or_a_covariate():
    volumes, women = study(42)
    table = results_of(volumes, women, describe=("crl_mm",)).tables["table1"]
    assert table.set_index("characteristic").missing["crl_mm"] == 42
    women["crl_mm"] = 45.0 + np.arange(42) % 13
    assert results_of(volumes, women, mom_covariates=("crl_mm",)).cohort.model.columns == ["ga_days", "crl_mm"]
    with pytest.raises(ValueError, match="already a function of ga_days"):
        AnalysisSettings(mom_covariates=("ga_days",))


def test_wild_values_are_named():
    volumes, women = study()
    volumes.loc[5, "volume_ml"] *= 10
    women.loc[6, "ga_days"] = 178
    results = results_of(volumes, women)
    assert warned(results, "Check them: P5") and warned(results, "77 to 178 days")
