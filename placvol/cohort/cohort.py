"""The cohort: every scan with its woman's data, its MoM, and its reason if it is left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from placvol.cohort.covariates import is_complete
from placvol.cohort.estimate import NotEstimable
from placvol.cohort.mom import AXES, MomModel, fit_mom, mom_columns
from placvol.cohort.select import exclude, screen
from placvol.cohort.settings import AnalysisSettings
from placvol.tables.read import column_name

# These women have a good volume, so they keep their row in mom.csv.
NO_MOM = ["no_ga_days", "no_crl_mm", "no_covariate", "outside_mom_model"]


@dataclass(frozen=True)
class Cohort:
    scans: pd.DataFrame
    settings: AnalysisSettings
    model: MomModel | None
    model_note: str  # why there is no model, or why its reference group is not the one asked for

    @cached_property
    def women(self) -> pd.DataFrame:
        """With or without an outcome."""
        return self.scans[(self.scans.exclusion == "") | self.scans.exclusion.str.startswith("no_outcome")]

    @cached_property
    def analysed(self) -> pd.DataFrame:
        """With an outcome, unless no woman has one."""
        return self.scans[self.scans.exclusion == ""]

    @property
    def is_fitted_here(self) -> bool:
        return self.settings.mom_model is None

    @property
    def saved(self) -> MomModel | None:
        """The model that every variant of this cohort must use unchanged."""
        return None if self.is_fitted_here else self.model

    def require_model(self) -> MomModel:
        if self.model is None or self.women.empty:
            raise NotEstimable("No woman has a MoM.")
        return self.model

    def risk_and_cases(self) -> tuple[np.ndarray, np.ndarray]:
        """A small placenta is the risk. That is fixed here, and never chosen by looking at the data."""
        self.require_model()
        cases, outcome = self.analysed.case, self.settings.outcome_label
        if cases.isna().all():
            raise NotEstimable(f"The clinical table gives no outcome ({outcome}) for these women.")
        if min(cases.sum(), (1 - cases).sum()) < 2:
            remedy = (
                f' If an empty cell means no, declare `codes.{column_name(self.settings.outcome)} = {{"" = "no"}}`.'
            )
            raise NotEstimable(
                f"Prediction needs at least two women with {outcome} and two without; "
                f"this cohort has {cases.sum():,.0f} with and {(1 - cases).sum():,.0f} without."
                + (remedy if cases.all() and self.women.case.isna().any() else "")
            )
        return -self.analysed[self.settings.mom_scale].to_numpy(float), cases.to_numpy() == 1


def build_cohort(
    scans: pd.DataFrame, women: pd.DataFrame, settings: AnalysisSettings, saved: MomModel | None = None
) -> Cohort:
    scans = screen(scans, women, settings)
    by, *covariates = saved.columns if saved else [AXES[settings.mom_by], *settings.mom_covariates]
    scans = exclude(scans, scans[by].isna(), f"no_{by}")
    scans = exclude(scans, ~is_complete(scans, covariates), "no_covariate")

    eligible = scans[scans.exclusion == ""]
    model: MomModel | None
    if saved:
        model, note = saved, ""
        in_reference = next(reference_groups(eligible, settings))[0]
    else:
        model, in_reference, note = _fit(eligible, settings)
    scans = scans.join(mom_columns(scans, model, settings.mom_scale))
    if model:
        scans = exclude(scans, scans.mom.isna(), "outside_mom_model")
    scans["in_reference"] = in_reference.reindex(scans.index, fill_value=False) & scans.mom.notna()
    if scans.case[scans.exclusion == ""].notna().any():
        why = scans.outcome_note.fillna("").replace("no outcome recorded", "") if settings.outcome == "sga" else ""
        reason = (pd.Series("no_outcome: ", scans.index) + why).str.removesuffix(": ")
        scans = exclude(scans, scans.case.isna(), reason)
    return Cohort(scans, settings, model, note)


def reference_groups(women: pd.DataFrame, settings: AnalysisSettings) -> Iterator[tuple[pd.Series, str]]:
    """The group that the settings ask for, or the nearest that the data define; then ever wider ones."""
    if settings.mom_reference != "all":
        not_sga, centile = women.sga == 0, women.birthweight_centile
        if settings.mom_reference == "aga" and centile[women.sga.notna()].notna().any():
            unknown = ", or not SGA where no centile is given" if centile[not_sga].isna().any() else ""
            aga = not_sga & ~(centile < 10) & ~(centile > 90)
            yield (
                aga,
                (
                    "pregnancies appropriate for gestational age (AGA: birth weight from the 10th to the"
                    f" 90th centile{unknown})"
                ),
            )
        if women.sga.notna().any():
            yield not_sga, "pregnancies without SGA"
        elif women.case.notna().any():
            yield women.case == 0, f"pregnancies without {settings.outcome_label}"
    yield pd.Series(True, women.index), "pregnancies, whatever their outcome"


def _fit(women: pd.DataFrame, settings: AnalysisSettings) -> tuple[MomModel | None, pd.Series, str]:
    note = reason = ""
    for group, description in reference_groups(women, settings):
        try:
            model = fit_mom(women, group, description, settings)
        except NotEstimable as error:
            reason = str(error)
            note = note or f"The reference group should be {description}. {reason}"
        else:
            return model, group, note and f"{note} It is fitted to {description}."
    return None, pd.Series(False, women.index), reason
