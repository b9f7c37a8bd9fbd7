"""The whole analysis again, median included, under other choices of scans."""

from contextlib import suppress

import pandas as pd

from placvol.cohort.cohort import Cohort, build_cohort
from placvol.cohort.estimate import Estimate, NotEstimable
from placvol.cohort.prediction import HALVING, volume_model
from placvol.cohort.roc import auc
from placvol.cohort.select import NOT_VALIDATED, has_reason


def sensitivity_table(main: Cohort, scans: pd.DataFrame, women: pd.DataFrame, provisional: bool) -> pd.DataFrame:
    main.require_model()
    # Putting drafts back must not become a way round the validation of the model.
    drafts = (scans.status == "review") & (scans.volume_ml > 0) & (provisional | ~has_reason(scans, NOT_VALIDATED))
    choices = {
        "With the flagged drafts put back": scans.usable | drafts,
        "Without placentas cut by the field of view": scans.usable & ~has_reason(scans, "cut_by_fov"),
        "Without scans used in training": scans.usable & ~scans.used_in_training,
    }
    cohorts = {
        name: build_cohort(scans.assign(usable=usable), women, main.settings, main.saved)
        for name, usable in choices.items()
        if not usable.equals(scans.usable)
    }
    if not cohorts:
        raise NotEstimable(
            "There is no flagged draft to put back, and no analysed scan is marked as cut by the field of"
            " view or as used in training."
        )
    return pd.DataFrame(_row(name, cohort) for name, cohort in ({"Main analysis": main} | cohorts).items())


def _row(name: str, cohort: Cohort) -> dict[str, object]:
    area = odds_ratio = Estimate()
    with suppress(NotEstimable):
        area = auc(*cohort.risk_and_cases())
        if cohort.settings.mom_scale == "log10_mom":
            odds_ratio = volume_model(cohort)[0].fit.odds_ratio("log10_mom", HALVING)
    return {
        "analysis": name,
        "n": len(cohort.analysed),
        "cases": cohort.analysed.case.sum(min_count=1),
        "median_volume_ml": cohort.analysed.volume_ml.median(),
        **area.columns("auc"),
        **odds_ratio.columns("odds_ratio_per_halving"),
    }
