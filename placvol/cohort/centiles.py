"""Centile tables. log10 volume is normal about the median with one SD, so centiles cannot cross."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import ndtri

from placvol.cohort.cohort import Cohort
from placvol.cohort.estimate import NotEstimable
from placvol.cohort.intervals import proportion
from placvol.cohort.mom import AXES, MomModel, fit_mom

CENTILES = (3, 5, 10, 25, 50, 75, 90, 95, 97)


def centile_tables(cohort: Cohort) -> dict[str, pd.DataFrame]:
    model = cohort.require_model()
    tables = {
        "mom_coefficients": pd.DataFrame({"coefficient": model.coefficients, "se": model.standard_errors})
        .rename_axis("term")
        .reset_index(),
        "centiles": centile_table(model),
        "centile_coverage": coverage(cohort.women.centile[cohort.women.in_reference].dropna()),
    }
    other = "crl" if model.by == "ga_days" else "ga"
    if cohort.is_fitted_here and AXES[other] not in model.columns:
        settings = cohort.settings.model_copy(update={"mom_by": other})
        with suppress(NotEstimable):  # most tables have only one of the two
            second = fit_mom(cohort.women, cohort.women.in_reference, model.reference, settings)
            tables[f"centiles_by_{other}"] = centile_table(second)
    return tables


def centile_table(model: MomModel) -> pd.DataFrame:
    """Volumes in mL for each whole day or millimetre of the model's range."""
    x = np.arange(np.ceil(model.valid[0]), np.floor(model.valid[1]) + 1).astype(int)
    log10_median = model.typical_log10_median(x)
    ga = {"ga": [f"{days // 7}+{days % 7}" for days in x]} if model.by == "ga_days" else {}
    volumes = {f"p{k}_ml": 10 ** (log10_median + ndtri(k / 100) * model.residual_sd) for k in CENTILES}
    return pd.DataFrame({model.by: x, **ga, **volumes})


def coverage(centiles: pd.Series) -> pd.DataFrame:
    """The share of reference women below each centile, which should be that centile."""
    below = {k: int((centiles < k).sum()) for k in CENTILES if len(centiles)}
    return pd.DataFrame(
        {
            "centile": k,
            "below": count,
            "n": len(centiles),
            **proportion(count, len(centiles)).columns("share_below"),
        }
        for k, count in below.items()
    )
