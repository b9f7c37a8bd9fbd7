"""IDs, clinical columns and settings, checked before anything is computed."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from placvol.cohort import link
from placvol.cohort.columns import check_columns
from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError


def test_near_matches_are_the_same_number_written_otherwise():
    table = link.unmatched(["012", "p-7", "P101", "same"], ["12.0", "P7", "P102", "same"]).set_index("id")
    assert table.near_match.to_dict() == {
        "012": "12.0",
        "P101": "",
        "p-7": "P7",
        "12.0": "012",
        "P102": "",
        "P7": "p-7",
    }


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        ([0, 2], {"outcome": "x"}, "'2' .ID P1."),
        ([1.5, 0], {"predictors": ("x",), "log10": ("x",)}, "no logarithm for '0'"),
        ([f"v{k}" for k in range(40)], {"predictors": ("x",)}, "40 categories"),
        (["a", "b"], {"predictors": ("x",), "reference_levels": {"x": "c"}}, "no category 'c'"),
        ([0, 1], {"predictors": ("y",)}, "no column 'y'"),
    ],
)
def test_unusable_columns_are_refused(values, settings, message):
    women = pd.DataFrame({"id": [f"P{number}" for number in range(40)], "x": np.resize(values, 40)})
    with pytest.raises(PlacvolError, match=message):
        check_columns(women, AnalysisSettings(**settings), "table")


@pytest.mark.parametrize(
    "settings",
    [
        {"predictors": ["sga"]},
        {"predictors": ["status"]},
        {"predictors": ["age", "age"]},
        {"log10": ["papp_a"]},
        {"predictors": ["x"], "log10": ["x"], "categorical": ["x"]},
        {"ga_range_days": [97, 77]},
    ],
)
def test_contradictory_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        AnalysisSettings(**settings)
