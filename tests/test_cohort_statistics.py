"""ROC analysis, logistic regression and the bootstrap, against R, statsmodels and closed forms."""

import json
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from statsmodels.discrete.discrete_model import Logit
from statsmodels.regression.linear_model import OLS

from placvol.cohort import intervals, roc
from placvol.cohort.covariates import covariate, design
from placvol.cohort.estimate import NotEstimable
from placvol.cohort.logistic import fit_logistic, likelihood_ratio
from placvol.cohort.optimism import Median, validate
from placvol.cohort.settings import AnalysisSettings


@pytest.fixture(scope="module")
def r(shared_data):
    return json.loads((shared_data / "tables/r-results.json").read_text())


@pytest.fixture(scope="module")
def asah(shared_data):
    return pd.read_csv(shared_data / "tables/asah.csv").assign(case=lambda table: table.outcome == "Poor")


@pytest.fixture(scope="module")
def birthwt(shared_data):
    return pd.read_csv(shared_data / "tables/birthwt.csv").assign(intercept=1.0)


def binormal(n=300, shift=0.8, seed=0):
    rng = np.random.default_rng(seed)
    cases = np.arange(n) % 5 == 0
    return rng.normal(size=n) + shift * cases, cases


def with_intercept(**columns):
    return pd.DataFrame({"intercept": 1.0, **columns})


@pytest.mark.parametrize("marker", ["s100b", "ndka", "wfns", "minus_lwt"])
def test_roc_matches_proc(r, asah, birthwt, marker):
    if marker == "minus_lwt":
        risk, cases, answer = -birthwt.lwt.to_numpy(), birthwt.low.to_numpy() == 1, r["birthwt"]["roc_minus_lwt"]
    else:
        risk, cases, answer = asah[marker].to_numpy(), asah.case.to_numpy(), r["asah"][marker]
    assert astuple(roc.auc(risk, cases)) == approx((answer["auc"], *answer["delong_ci95"]), rel=1e-6)
    found, attained = roc.detection(risk, cases, 0.1, 2000, 1), answer["sens_at_spec90_attained"]
    assert found.true_positives == attained["true_positives"] == np.sum(risk[cases] > found.threshold.value)
    assert found.rate.value == approx(attained["value"])
    # Two thresholds of ndka detect as many. pROC takes the stricter; ours is the controls' quantile.
    if marker != "ndka":
        assert found.threshold.value == approx(attained["threshold"])
        assert 1 - found.false_positives / answer["controls"] == approx(attained["specificity"])
    value, *limits = astuple(found.interpolated_rate)
    assert value == approx(answer["sens_at_spec90_interpolated"]["value"])
    assert limits == approx(answer["sens_at_spec90_bootstrap"]["ci95"], abs=2 / answer["cases"])
    wilson = intervals.proportion(found.true_positives, answer["cases"])
    assert astuple(wilson)[1:] == approx(attained["wilson_ci95"], rel=1e-6)


@pytest.mark.parametrize("other", ["ndka", "wfns"])
def test_paired_delong_matches_proc(r, asah, other):
    found = roc.compare_aucs(asah.s100b.to_numpy(), asah[other].to_numpy(), asah.case.to_numpy())
    answer = r["asah"][f"s100b_vs_{other}"]
    expected = (answer["difference"], *answer["difference_ci95"], answer["z"], answer["p"])
    assert (*astuple(found.difference), found.z, found.p) == approx(expected, rel=1e-6)


def test_logistic_regression_matches_glm(r, birthwt):
    settings = AnalysisSettings(predictors=("race",), reference_levels={"race": 1})
    race = design(birthwt, [covariate(birthwt.race, settings)])
    multiple = pd.concat(
        [race.intercept, birthwt[["age", "lwt"]], race.iloc[:, 1:], birthwt[["smoke", "ht", "ui"]]], axis=1
    )
    cases = birthwt.low.to_numpy() == 1
    for terms, name in (birthwt[["intercept", "lwt"]], "glm_simple"), (multiple, "glm_multiple"):
        fit, answer = fit_logistic(terms, cases), r["birthwt"][name]
        expected = pd.DataFrame(answer["terms"])[["coef", "se", "p"]].to_numpy()
        assert np.column_stack([fit.coefficients, fit.standard_errors, fit.p_values]) == approx(expected, rel=1e-6)
        assert (fit.log_likelihood, fit.aic) == approx((answer["loglik"], answer["aic"]), rel=1e-6)
        assert roc.area(fit.log_odds, cases) == approx(answer["apparent_auc"], rel=1e-6)
    for name, separating in ("bwt", birthwt.bwt), ("ftv6", 1.0 * (birthwt.ftv == 6)):
        with pytest.raises(NotEstimable, match=f"Separation: {name} "):
            fit_logistic(with_intercept(**{name: separating}), cases)


@pytest.mark.parametrize("seed", range(3))
def test_delong_equals_its_definition_with_ties(seed):
    risk, cases = binormal(seed=seed)
    first, second = risk.round(), (risk + binormal(seed=seed + 9)[0]).round(1)
    wins = [(np.sign(marker[cases, None] - marker[~cases]) + 1) / 2 for marker in (first, second)]

    def interval(pairs):
        variance = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
        return pairs.mean(), *stats.norm.interval(0.95, pairs.mean(), variance**0.5)

    assert astuple(roc.auc(first, cases)) == approx(interval(wins[0]))
    assert astuple(roc.compare_aucs(first, second, cases).difference) == approx(interval(wins[0] - wins[1]))
    for curve in (whole := roc.roc_curve(second, cases)), roc.corners(whole):
        assert np.trapezoid(curve.sensitivity, curve.false_positive_rate) == approx(wins[1].mean())
    assert len(roc.corners(whole)) < len(whole)


def test_auc_is_never_flipped_and_claims_no_certainty():
    risk, cases = binormal()
    assert roc.auc(-risk, cases).high < 0.5
    perfect = roc.auc(1.0 * cases, cases)
    assert perfect.value == 1 and np.isnan(perfect.low)


@pytest.mark.parametrize("step", [0.01, 0.7])
def test_detection_intervals_are_those_of_a_literal_bootstrap(step):
    risk, cases = binormal(n=500)
    risk = (risk / step).round()

    def rates(affected, controls):
        edge = np.sort(controls)[-41]
        fpr, tpr = ([np.mean(group > edge), np.mean(group >= edge)] for group in (controls, affected))
        return np.array([tpr[0], np.interp(0.1, fpr, tpr)])

    groups = risk[cases], risk[~cases]
    literal = stats.bootstrap(groups, rates, n_resamples=3000, method="percentile", random_state=1)
    found = roc.detection(risk, cases, 0.1, 20000, 1)
    expected = np.column_stack([rates(*groups), *literal.confidence_interval])
    assert np.array([astuple(found.rate), astuple(found.interpolated_rate)]) == approx(expected, abs=0.011)


def test_detecting_no_case_is_not_certain():
    cases = np.arange(100) < 5
    assert astuple(roc.detection(np.arange(100.0), cases, 0.1, 500, 1).rate) == approx((0, 0, 0.43448), abs=1e-5)


def test_odds_ratio_and_likelihood_ratio_of_a_two_by_two_table():
    counts = np.array([[30, 70], [10, 90]])
    exposed, cases = (np.repeat(values, counts.ravel()) for values in ([1.0, 1, 0, 0], [True, False] * 2))
    terms = with_intercept(exposed=exposed)
    fit, woolf = fit_logistic(terms, cases), np.exp(1.959964 * np.sqrt((1 / counts).sum()))
    assert astuple(fit.odds_ratio("exposed")) == approx((27 / 7, 27 / 7 / woolf, 27 / 7 * woolf))
    assert astuple(fit.odds_ratio("exposed", -1)) == approx((7 / 27, 7 / 27 / woolf, 7 / 27 * woolf))
    g_test = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    test = likelihood_ratio(fit_logistic(terms[["intercept"]], cases), fit)
    assert astuple(test) == approx((g_test.statistic, 1, g_test.pvalue))


def test_separation_and_collinearity_are_refused_by_name():
    risk, cases = binormal()
    lonely = 1.0 * (np.arange(len(risk)) == 1)
    with pytest.raises(NotEstimable, match="Separation: lonely can"):
        fit_logistic(with_intercept(risk=risk, lonely=lonely), cases)
    with pytest.raises(NotEstimable, match="Separation: risk can"):
        fit_logistic(with_intercept(risk=risk + 50 * cases), cases)
    with pytest.raises(NotEstimable, match="twice"):
        fit_logistic(with_intercept(risk=risk, twice=2 * risk + 1), cases)


@pytest.mark.parametrize("marker_alone", [False, True])
def test_optimism_equals_refitting_everything_with_statsmodels(marker_alone):
    risk, cases = binormal(n=200, shift=-0.5 if marker_alone else 0.8)
    rng = np.random.default_rng(5)
    ga, other, in_model = rng.uniform(-10, 10, 200), rng.normal(size=200), rng.random(200) < 0.9
    log_volume, median_terms = 1.8 + 0.01 * ga - 0.1 * risk, np.column_stack([np.ones(200), ga])

    def refit(drawn):
        reference, rows = drawn[~cases[drawn]], drawn[in_model[drawn]]
        marker = log_volume - OLS(log_volume[reference], median_terms[reference]).fit().predict(median_terms)
        terms = np.column_stack([np.ones(200), *([] if marker_alone else [other]), marker])
        coefficients = Logit(1.0 * cases[rows], terms[rows]).fit(disp=False).params
        return terms, coefficients, terms @ coefficients

    def performance(terms, log_odds, rows):
        score, y = (-terms[:, -1] if marker_alone else log_odds)[rows], cases[rows]
        auc = stats.mannwhitneyu(score[y], score[~y]).statistic / (y.sum() * (~y).sum())
        return np.array([auc, np.mean((stats.logistic.cdf(log_odds[rows]) - y) ** 2)])

    optimism, calibration, draws, y = [], [], np.random.default_rng(3), 1.0 * cases[in_model]
    for drawn in (draws.integers(200, size=200) for _ in range(15)):
        terms, _, log_odds = refit(drawn)
        optimism.append(performance(terms, log_odds, drawn[in_model[drawn]]) - performance(terms, log_odds, in_model))
        slope = Logit(y, with_intercept(x=log_odds[in_model])).fit(disp=False).params.x
        calibration.append((slope, Logit(y, np.ones(len(y)), offset=log_odds[in_model]).fit(disp=False).params[0]))
    terms, coefficients, log_odds = refit(np.arange(200))
    apparent = performance(terms, log_odds, in_model)

    found = validate(
        terms[in_model].T, cases[in_model], in_model, coefficients, marker_alone=marker_alone, resamples=15, seed=3,
        refit_marker=Median(median_terms.T, log_volume, ~cases, "log10_mom").marker,
    )  # fmt: skip
    assert (found.auc_apparent < 0.5) == marker_alone
    assert (found.auc_apparent, found.brier_apparent) == approx(apparent, abs=1e-6)
    assert (found.auc_corrected, found.brier_corrected) == approx(apparent - np.mean(optimism, 0), abs=5e-5)
    assert (found.calibration_slope, found.calibration_intercept) == approx(np.median(calibration, 0), abs=1e-4)


def test_optimism_gives_up_when_most_resamples_separate():
    cases = np.arange(60) % 2 == 0
    terms = with_intercept(**{f"rare{k}": 1.0 * (np.arange(60) // 2 == k) for k in range(3)})
    with pytest.raises(NotEstimable, match="refitted in only"):
        validate(
            terms.to_numpy().T,
            cases,
            np.full(60, True),
            np.zeros(4),
            refit_marker=None,
            marker_alone=False,
            resamples=50,
            seed=1,
        )


def test_median_interval_lies_between_the_order_statistics_that_bracket_95_percent():
    # Of 20 values, the 6th and 15th cover 95.9%, and the 7th and 14th 88.5%.
    found = intervals.median([*range(1, 21), np.nan])
    assert found.value == 10.5 and 6 < found.low < 7 and 14 < found.high < 15
    assert np.isnan(intervals.median([1, 2, 3, 4, 5]).low)
