"""Two sets of volumes of the same women, such as automatic and manual (Looney 2018, Figure 5)."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from placvol.cohort.cohort import Cohort, build_cohort
from placvol.cohort.estimate import Estimate, NotEstimable
from placvol.cohort.prediction import Tables, detection_table, roc_table, stack
from placvol.cohort.roc import auc, compare_aucs, corners
from placvol.evaluate.agreement import bland_altman, icc, wilcoxon
from placvol.tables.problems import listed

MIN_PAIRS = 3


def shared_women(main: Cohort, others: pd.DataFrame, women: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The clinical rows of the women who can be compared, and a warning for each kind that cannot."""
    second = build_cohort(others, women, main.settings, main.saved)
    # Each table applies the rule for repeats to its own rows, and so may choose another of her scans.
    crossed = second.women.id.isin(_passed_over(main, second)) | second.women.id.isin(_passed_over(second, main))
    left_out = {
        "IDs of the comparison table that are not in the clinical table": others.id[~others.id.isin(women.id)],
        "Not compared, for want of a usable comparison volume": main.women.id[~main.women.id.isin(second.women.id)],
        "Not compared, because the comparison volume is of another of her scans": second.women.id[crossed],
    }
    shared = women[women.id.isin(main.women.id) & women.id.isin(second.women.id[~crossed])]
    return shared, [
        f"{why} ({ids.nunique():,}): {listed(ids.unique(), 8)}." for why, ids in left_out.items() if len(ids)
    ]


def _passed_over(cohort: Cohort, other: Cohort) -> pd.Series:
    """The women whose scan in `other` is one that `cohort` has, but did not choose."""
    repeats = cohort.scans.scan[cohort.scans.exclusion == "repeat_scan"]
    chosen = other.women[other.women.id.isin(cohort.women.id) & ~other.women.scan.isin(cohort.women.scan)]
    return chosen.id[chosen.scan.isin(repeats)]


def paired_cohorts(
    main: Cohort, scans: pd.DataFrame, others: pd.DataFrame, shared: pd.DataFrame
) -> tuple[Cohort, Cohort]:
    """Each set gets its own median, fitted to the women who are in both."""
    if len(shared) < MIN_PAIRS:
        raise NotEstimable(f"Too few women ({len(shared)}) have a usable volume in both tables.")
    first, second = (
        build_cohort(table.sort_values("id", kind="stable"), shared, main.settings, main.saved)
        for table in (scans, others)
    )
    return first, second


def agreement_tables(first: Cohort, second: Cohort) -> Tables:
    pairs = first.women[["id", "ga_days", "volume_ml", "mom"]].merge(
        second.women[["id", "volume_ml", "mom"]].set_index("id").add_prefix("comparison_"), on="id"
    )
    a, b = pairs.volume_ml, pairs.comparison_volume_ml
    difference, ratio = bland_altman(a, b), bland_altman(a, b, ratios=True)
    estimates: dict[str, Estimate] = {
        "ICC(2,1) of volume": icc(np.column_stack([a, b])),
        "ICC(2,1) of log volume": icc(np.log(np.column_stack([a, b]))),
        "Mean difference, mL": difference.bias,
        "Lower limit of agreement, mL": difference.lower_limit,
        "Upper limit of agreement, mL": difference.upper_limit,
        "Geometric mean ratio": ratio.bias,
        "Lower limit of agreement, ratio": ratio.lower_limit,
        "Upper limit of agreement, ratio": ratio.upper_limit,
    }
    return {
        "comparison_pairs": pairs,
        "comparison_agreement": pd.DataFrame({"measure": name, **e.columns("value")} for name, e in estimates.items()),
        "comparison_wilcoxon": pd.DataFrame([asdict(wilcoxon(a, b))]),
    }


def paired_roc_tables(first: Cohort, second: Cohort) -> Tables:
    (risk, cases), (other_risk, _) = first.risk_and_cases(), second.risk_and_cases()
    risks, settings = {"main": risk, "comparison": other_risk}, first.settings
    test = compare_aucs(risk, other_risk, cases)
    row = {
        "n": len(cases),
        "cases": int(cases.sum()),
        **auc(risk, cases).columns("auc"),
        **auc(other_risk, cases).columns("comparison_auc"),
        **test.difference.columns("difference"),
        "z": test.z,
        "p": test.p,
    }
    return {
        "comparison_auc": pd.DataFrame([row]),
        "comparison_roc": stack(
            {k: corners(roc_table(r, cases, settings.mom_scale)) for k, r in risks.items()}, "volumes"
        ),
        "comparison_detection": stack({k: detection_table(r, cases, settings) for k, r in risks.items()}, "volumes"),
    }
