"""SGA, from the study's own flag or centile, or from a named birth-weight standard."""

from typing import Literal

import numpy as np
import pandas as pd

from placvol.clinical.records import Records
from placvol.clinical.settings import DEFAULTS, ClinicalSettings
from placvol.clinical.standards import load_standard
from placvol.tables.problems import listed

Source = Literal["flag", "centile", "birthweight", "none"]

TERM_DAYS = 259
# The column of 1 for a boy and 0 for a girl. With its space, no covariate can have this name.
MALE = "newborn sex"
_COLUMNS: dict[Source, str] = {
    "flag": "sga",
    "centile": "birthweight_centile",
    "birthweight": "birthweight_g",
}
_ORDINALS = {10: "10th", 5: "5th", 3: "3rd"}
# Beyond these multiples of the median, a slipped digit is likelier than a true weight.
_USUAL_WEIGHT_RATIO = (0.4, 2.0)


def choose_source(records: Records, settings: ClinicalSettings) -> Source:
    if settings.sga_from != "auto":
        if settings.sga_from != "none" and _COLUMNS[settings.sga_from] not in records:
            records.problems.add(
                f"`sga_from` needs the column {_COLUMNS[settings.sga_from]}. Found: {records.headers}."
            )
            return "none"
        return settings.sga_from
    available = [source for source, name in _COLUMNS.items() if records.has_values(name)]
    if not available:
        records.notes.append(
            f"The table has no outcome: no values in {listed(_COLUMNS.values())}. Found: {records.headers}."
        )
        return "none"
    source = available[0]
    if (source == "flag" and settings.sga_centile != DEFAULTS.sga_centile) or (
        source != "birthweight" and settings.sga_standard != DEFAULTS.sga_standard
    ):
        records.problems.add(
            f"SGA would come from the column {_COLUMNS[source]}, despite `sga_standard` or `sga_centile`. "
            'Set `sga_from` to "flag", "centile" or "birthweight" in the preset.'
        )
    return source


def definition(source: Source, settings: ClinicalSettings) -> str | None:
    if source == "none":
        return None
    below = f"birth weight below the {_ORDINALS[settings.sga_centile]} centile"
    phrase = {
        "flag": "the SGA flag recorded in the clinical table",
        "centile": f"{below} as recorded in the clinical table",
        "birthweight": f"{below} of {load_standard(settings.sga_standard).label}",
    }[source]
    return f"{phrase}, among births from 37+0 weeks" if settings.term_only else phrase


def outcomes(women: pd.DataFrame, source: Source, settings: ClinicalSettings, records: Records) -> pd.DataFrame:
    """Return sga, birthweight_centile and outcome_note. The note is "" for a woman with an outcome."""
    centile, birth_days = women["birthweight_centile"], women["birth_ga_days"]
    reasons = {"multiple pregnancy": women["fetuses"] > 1}
    if settings.term_only:
        reasons["preterm birth"] = birth_days.round() < TERM_DAYS
    if source == "birthweight":
        reasons["no birth weight"] = women["birthweight_g"].isna()
    if settings.term_only or source == "birthweight":
        reasons["no GA at birth"] = birth_days.isna()
    if source == "birthweight":
        standard = load_standard(settings.sga_standard)
        weight, days, male = (women[name].to_numpy() for name in ("birthweight_g", "birth_ga_days", MALE))
        centile = pd.Series(standard.centile(weight, days, male), index=women.index)
        outside = ~standard.covers(days) & birth_days.notna()
        reasons["no sex recorded"] = women[MALE].isna() & standard.needs_sex
        reasons[f"GA at birth outside the standard's range ({standard.range_text})"] = outside
        if outside.any():
            records.notes.append(
                f"{outside.sum():,} births lie outside the range of {standard.label}, {standard.range_text}, "
                "and have no outcome."
            )
        ratio = weight / standard.median_g(days, male)
        if (odd := (ratio < _USUAL_WEIGHT_RATIO[0]) | (ratio > _USUAL_WEIGHT_RATIO[1])).any():
            records.notes.append(
                f"Check the birth weight and GA at birth in row {listed(women.index[odd], 10)}: "
                "the weight is extreme for that age. It is analysed as given."
            )

    by_centile = (centile < settings.sga_centile).astype(float).where(centile.notna())
    sga = women["sga"] if source == "flag" else by_centile
    if source == "flag" and (differ := (sga - by_centile).abs() == 1).any():
        records.notes.append(
            f"sga and birthweight_centile differ in row {listed(women.index[differ], 10)}. sga is used."
        )
    reasons["no outcome recorded"] = sga.isna()
    note = pd.Series(np.select(list(reasons.values()), list(reasons), ""), index=women.index, dtype=str)
    known = note == ""
    return pd.DataFrame({"sga": sga.where(known), "birthweight_centile": centile.where(known), "outcome_note": note})
