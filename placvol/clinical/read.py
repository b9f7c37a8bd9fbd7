"""Reading the clinical table into one row for each woman."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from placvol.clinical import outcome
from placvol.clinical.columns import covariate, group, is_male, sga_flag
from placvol.clinical.gestation import recorded_columns, recorded_days
from placvol.clinical.records import Records, rename_or_map
from placvol.clinical.settings import DEFAULTS, ClinicalSettings
from placvol.clinical.standards import load_dating, load_standard
from placvol.tables.dates import parse_dates
from placvol.tables.problems import listed
from placvol.tables.read import column_name

NUMBERS = ("ga_days", "crl_mm", "sga", "birthweight_centile", "birthweight_g", "birth_ga_days")
GROUPS = ("site", "operator", "machine")
_DATES = ("scan_date", "birth_date", "due_date", "lmp_date")
_EVENTS = ("redcap_event_name", "redcap_repeat_instrument")
_OTHERS = ("ga", "ga_weeks", "birth_ga", "birth_ga_weeks", "sex", "fetuses")
_UNDERSTOOD = (*NUMBERS, *GROUPS, *_DATES, *_EVENTS, *_OTHERS)
_GRAMS = {"g": 1.0, "kg": 1000.0, "lb": 453.59237, "oz": 28.349523125}
_DAYS_AT_DUE_DATE = 280
# Twice the difference at which a first-trimester pregnancy is redated.
_MOST_DAYS_FROM_CRL = 14


@dataclass(frozen=True)
class Clinical:
    """`table` has id, NUMBERS, outcome_note, the columns asked for, and as given scan_date and GROUPS."""

    table: pd.DataFrame
    sga_definition: str | None
    ga_source: str
    notes: tuple[str, ...]


def read_clinical(path: Path | str, settings: ClinicalSettings = DEFAULTS, columns: Sequence[str] = ()) -> Clinical:
    """Read GA, the outcome and `columns`, which keep the spelling given. Raise all problems together."""
    records = Records(path, settings, ["id"], _UNDERSTOOD, columns, rename_or_map("id"))
    _drop_ignored_events(records, settings)
    ids = records.ids()
    ga_from, sga_from = _choose_ga_source(records, settings), outcome.choose_source(records, settings)

    rows = _read_measurements(records, settings, ga_from, sga_from)
    groups = {name: name for name in GROUPS if name in records}
    rows |= {name: group(records, name) for name in groups}
    asked = {name: column_name(name) for name in columns}
    derived = {"id", "ga_days", "birth_ga_days", "sga"}
    if sga_from == "birthweight" or "birthweight_centile" in records:
        derived.add("birthweight_centile")
    for name in dict.fromkeys(asked.values()):
        if name in rows or name in derived:
            continue
        if name in records:
            rows[name] = covariate(records, name)
        else:
            records.problems.add(f"The analysis needs the column {name}. Found: {records.headers}.")
    women = _merge_rows(pd.DataFrame(rows, index=ids.index), ids, records)
    women = women.assign(**{name: np.nan for name in (*NUMBERS, outcome.MALE, "fetuses") if name not in women})

    ga_source = _complete_ga(women, records, settings, ga_from)
    _check_birth_details(women, records, settings, sga_from)
    women = women.assign(**outcome.outcomes(women, sga_from, settings, records))
    records.problems.raise_any()

    table = women[["id", *NUMBERS, "outcome_note", *(["scan_date"] if "scan_date" in women else [])]]
    table = table.assign(**{name: women[source] for name, source in (asked | groups).items()})
    table = table.reset_index(drop=True)
    table.attrs = {}
    return Clinical(table, outcome.definition(sga_from, settings), ga_source, tuple(records.notes))


def _drop_ignored_events(records: Records, settings: ClinicalSettings) -> None:
    events = pd.DataFrame({name: records.raw(name) for name in _EVENTS if name in records}, records.table.index)
    for event in settings.ignore_events:
        if not (events == event).any(axis=None):
            records.problems.add(f'`ignore_events` names "{event}", which no row has in {" or ".join(_EVENTS)}.')
    records.table = records.table[~events.isin(settings.ignore_events).any(axis=1)]


def _can_date(records: Records, event: str) -> bool:
    return records.has_values(event) and (records.has_values("due_date") or records.has_values("lmp_date"))


def _birth_by_dates(records: Records) -> bool:
    return not recorded_columns(records, "birth_ga") and _can_date(records, "birth_date")


def _choose_ga_source(records: Records, settings: ClinicalSettings) -> str | None:
    available = {
        "recorded": bool(recorded_columns(records, "ga")),
        "dates": _can_date(records, "scan_date"),
        "crl": records.has_values("crl_mm"),
    }
    source = next((name for name, has in available.items() if has and settings.ga_from in ("auto", name)), None)
    if source is None:
        message = (
            "GA at the scan needs ga, ga_days or ga_weeks (recorded), scan_date with due_date or "
            f"lmp_date (dates), or crl_mm (crl). Found: {records.headers}. {rename_or_map('ga')}"
        )
        if settings.ga_from == "auto":
            records.notes.append(message)
        else:
            records.problems.add(f'`ga_from` is "{settings.ga_from}". {message}')
    return source


def _read_measurements(
    records: Records, settings: ClinicalSettings, ga_from: str | None, sga_from: outcome.Source
) -> dict[str, pd.Series]:
    """Parse, row by row, the columns that these sources of GA and SGA call for."""
    rows = {}
    dated = {"scan_date", "due_date", "lmp_date"} if ga_from == "dates" else {"scan_date"}
    if ga_from == "recorded":
        rows["ga_days"] = recorded_days(records, "ga", settings.ga_unit)
    if recorded_columns(records, "birth_ga"):
        rows["birth_ga_days"] = recorded_days(records, "birth_ga", settings.birth_ga_unit)
    if _birth_by_dates(records):
        dated |= {"birth_date", "due_date", "lmp_date"}
    for name in _DATES:
        if name in dated and records.has_values(name):
            rows[name] = parse_dates(records.cells(name), records.problems, settings.date_order)
    for name, unit in (("crl_mm", "mm"), ("fetuses", "")):
        if name in records:
            rows[name] = records.plausible(records.numbers(name, unit), name, records.raw(name))
    if "birthweight_g" in records:
        grams = records.numbers("birthweight_g", settings.weight_unit) * _GRAMS[settings.weight_unit]
        advice = f"It is read as {settings.weight_unit}; see `weight_unit`. "
        rows["birthweight_g"] = records.plausible(grams, "birthweight_g", records.raw("birthweight_g"), advice)
    if sga_from == "flag":
        rows["sga"] = sga_flag(records)
    if sga_from in ("flag", "centile") and "birthweight_centile" in records:
        rows["birthweight_centile"] = _read_centiles(records)
    if sga_from == "birthweight" and load_standard(settings.sga_standard).needs_sex and "sex" in records:
        rows[outcome.MALE] = is_male(records)
    return rows


def _read_centiles(records: Records) -> pd.Series:
    name = "birthweight_centile"
    centiles = records.numbers(name, "%|st|nd|rd|th")
    if centiles.count() > 1 and centiles.max() <= 1:
        records.problems.add(
            f"No value of {records.raw(name).name} is above 1, so it holds fractions or cells formatted as "
            "percentages. Write centiles as plain numbers from 0 to 100."
        )
    return records.plausible(centiles, name, records.raw(name), "Is it a z-score? ")


def _merge_rows(rows: pd.DataFrame, ids: pd.Series, records: Records) -> pd.DataFrame:
    """Merge each woman's rows, as REDCap spreads them over events. She keeps the number of her first row."""
    repeated = ids.duplicated(keep=False) & (ids != "")
    if not repeated.any():
        return rows.assign(id=ids)
    by_woman = rows.groupby(ids.to_numpy(), sort=False)
    merged = by_woman.transform("first") if len(rows.columns) else rows
    for name in rows:
        clash = repeated & rows[name].notna() & (rows[name] != merged[name])
        records.problems.add_cells(
            ids[clash],
            f"an earlier row of this ID has another {name}. Keep one "
            "value for each woman (one row for twins), or leave out a REDCap event with `ignore_events`.",
        )
    records.notes.append(f"{ids[repeated].nunique():,} women have several rows, which agree and are merged.")
    return merged.assign(id=ids)[~ids.duplicated()]


def _complete_ga(women: pd.DataFrame, records: Records, settings: ClinicalSettings, ga_from: str | None) -> str:
    """Fill in both GAs, which may need values from several rows, and name the source of GA at the scan."""
    by_dates = {"scan_date": ga_from == "dates", "birth_date": _birth_by_dates(records)}
    for name, event in (("ga_days", "scan_date"), ("birth_ga_days", "birth_date")):
        if by_dates[event]:
            women[name] = _days_from_dates(women, records, name, event)
        elif (known := women[name].dropna()).size > 2 and (known % 7 == 0).all():
            women[name] += settings.whole_weeks_add_days
            records.notes.append(
                f"GA at {'the scan' if name == 'ga_days' else 'birth'} is in whole weeks, and is read as day "
                f"{settings.whole_weeks_add_days} of the week. Completed weeks are 3 days short on average, "
                "which shifts MoMs and centiles: see `whole_weeks_add_days`."
            )
    dating = load_dating(settings.dating)
    by_crl = dating.ga_days(women["crl_mm"].to_numpy())
    if (apart := (women["ga_days"] - by_crl).abs() > _MOST_DAYS_FROM_CRL).any():
        records.notes.append(
            f"GA at the scan is over {_MOST_DAYS_FROM_CRL} days from the GA that CRL gives in row "
            f"{listed(women.index[apart], 10)}. It is analysed as given: check both, or see `ga_from`."
        )
    if ga_from == "crl":
        women["ga_days"] = by_crl
        if (outside := women["crl_mm"].notna() & women["ga_days"].isna()).any():
            low, high = dating.valid_crl_mm
            records.notes.append(
                f"CRL is outside the dating formula's {low:g} to {high:g} mm in row "
                f"{listed(women.index[outside], 10)}, so GA is missing there."
            )
        if women["crl_mm"].max() < 10:
            records.problems.add("Every CRL is under 10, so the column seems to be in cm. Convert it to mm.")
        return f"estimated from crown-rump length by {dating.label}"
    if ga_from == "dates":
        anchor = "due date" if records.has_values("due_date") else "last menstrual period"
        return f"calculated from the scan date and the {anchor}"
    return "as recorded in the clinical table" if ga_from else "not given"


def _days_from_dates(women: pd.DataFrame, records: Records, name: str, event: str) -> pd.Series:
    anchor, days_then = ("due_date", _DAYS_AT_DUE_DATE) if records.has_values("due_date") else ("lmp_date", 0)
    days = (women[event] - women[anchor]).dt.days.astype(float) + days_then
    shown = women[event].dt.strftime("%Y-%m-%d").rename(records.raw(event).name)
    return records.plausible(days, name, shown, f"It is counted from {anchor}; check `date_order`. ")


def _check_birth_details(
    women: pd.DataFrame, records: Records, settings: ClinicalSettings, sga_from: outcome.Source
) -> None:
    records.problems.add_cells(
        women["id"][women["birth_ga_days"] < women["ga_days"] - 7],
        "GA at birth is less than GA at the scan. Correct one, or check the column map.",
    )
    dated = recorded_columns(records, "birth_ga") or _birth_by_dates(records)
    lacking = []
    if not dated and (sga_from == "birthweight" or (settings.term_only and sga_from != "none")):
        lacking.append("birth_ga (or birth_ga_days, birth_ga_weeks, or birth_date with due_date)")
    if sga_from == "birthweight" and load_standard(settings.sga_standard).needs_sex and "sex" not in records:
        lacking.append("sex")
    for name in lacking:
        records.problems.add(
            f"The SGA definition needs the column {name}. Found: {records.headers}. "
            f'{rename_or_map(name.split()[0])} To go without an outcome, set `sga_from = "none"`.'
        )
