"""How often each 95% interval holds the truth in simulated cohorts, and the mean AUC of pure noise.

python benchmarks/coverage.py [RUNS]

log10 MoM is normal with one SD, and lower by SHIFT SDs in cases, so every truth has a closed form.
Each cohort gets its own median, as in a real analysis. Exits with 1 if a coverage is outside 93-97%.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from placvol.cohort import intervals, roc
from placvol.cohort.logistic import fit_logistic
from placvol.cohort.mom import fit_mom, mom_columns
from placvol.cohort.prediction import HALVING
from placvol.cohort.settings import AnalysisSettings
from placvol.evaluate.agreement import LIMIT_SDS, bland_altman, icc

COHORTS = {"2,393 women, 6.6% SGA": (2393, 0.066), "500 women, 10% SGA": (500, 0.10)}
SETTINGS = AnalysisSettings()
SD, SHIFT = 0.128, 0.545  # an AUC of 0.65
ERROR_SD = 0.06  # of a second measurement, in log10
FAILURE_RATE = 0.1
PAIRS = 60


def true_log10_median(ga_days):
    return np.log10(59) + 0.0125 * (ga_days - 87)


def fitted(ga_days, true_log10_mom, cases):
    women = pd.DataFrame({"ga_days": ga_days, "volume_ml": 10 ** (true_log10_median(ga_days) + true_log10_mom)})
    model = fit_mom(women, pd.Series(~cases), "controls", SETTINGS)
    return mom_columns(women, model, "log10_mom").log10_mom.to_numpy()


def one_cohort(n, prevalence, seed):
    """Each interval with its truth, and the AUC of noise."""
    rng = np.random.default_rng([n, seed])
    ga_days, cases = rng.integers(77, 98, n), rng.random(n) < prevalence
    noise = rng.normal(0, SD, n)
    true = noise - SHIFT * SD * cases
    marker, second = fitted(ga_days, true, cases), fitted(ga_days, true + rng.normal(0, ERROR_SD, n), cases)
    # A cut-off or a median in MoM is a statement about the equation that was fitted.
    offset = np.mean(marker - true)
    auc, second_auc = (ndtr(SHIFT * SD / np.sqrt(2 * variance)) for variance in (SD**2, SD**2 + ERROR_SD**2))
    logistic = fit_logistic(pd.DataFrame({"intercept": 1.0, "marker": marker}), cases)
    site = ~cases & (np.arange(n) % 5 == 0)
    checks = {
        "AUC": (roc.auc(-marker, cases), auc),
        "Difference of paired AUCs": (roc.compare_aucs(-marker, -second, cases).difference, auc - second_auc),
        "Odds ratio per halving": (
            logistic.odds_ratio("marker", HALVING),
            np.exp(-SHIFT / SD * HALVING),
        ),
        "Median MoM of a site": (intervals.median(10 ** marker[site]), 10**offset),
        "Failure rate": (intervals.proportion(rng.binomial(n, FAILURE_RATE), n), FAILURE_RATE),
    }
    for fpr in SETTINGS.false_positive_rates:
        found = roc.detection(-marker, cases, fpr, SETTINGS.resamples, seed)
        checks[f"Detection at {fpr:.0%}"] = (found.rate, ndtr(SHIFT + ndtri(fpr)))
        checks[f"Interpolated at {fpr:.0%}"] = (found.interpolated_rate, ndtr(SHIFT + ndtri(fpr)))
        checks[f"Cut-off at {fpr:.0%}"] = (found.threshold, -(SD * ndtri(fpr) + offset))

    pairs = noise[:PAIRS, None] + rng.normal(0, ERROR_SD, (PAIRS, 2))
    ratios, limit = bland_altman(*10**pairs.T, ratios=True), LIMIT_SDS * ERROR_SD * np.sqrt(2)
    checks |= {
        f"ICC(2,1), {PAIRS} pairs": (icc(pairs), SD**2 / (SD**2 + ERROR_SD**2)),
        f"Bias, {PAIRS} pairs": (ratios.bias, 1.0),
        f"Lower limit of agreement, {PAIRS} pairs": (ratios.lower_limit, 10**-limit),
        f"Upper limit of agreement, {PAIRS} pairs": (ratios.upper_limit, 10**limit),
    }
    covered = {name: estimate.low <= truth <= estimate.high for name, (estimate, truth) in checks.items()}
    return covered | {"noise": roc.area(-fitted(ga_days, noise, cases), cases)}


def main(runs=1000):
    table = pd.DataFrame(
        {
            name: pd.DataFrame(one_cohort(*cohort, seed) for seed in range(runs)).mean()
            for name, cohort in COHORTS.items()
        }
    )
    coverage = (100 * table.drop("noise")).round(1)
    print(
        f"Coverage in % over {runs:,} runs\n{coverage}\n\nMean AUC of pure"
        f" noise\n{table.loc['noise'].round(3).to_string()}"
    )
    return int(((coverage < 93) | (coverage > 97)).any(axis=None))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
