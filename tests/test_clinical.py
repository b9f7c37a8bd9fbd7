import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from placvol.clinical.read import NUMBERS, read_clinical
from placvol.clinical.settings import ClinicalSettings
from placvol.clinical.volumes import read_volumes
from placvol.errors import PlacvolError

NAN = np.nan
BIRTHS = "id,birthweight_g,sex,birth_ga\na,2700,F,40+0\nb,2850,girl,40+0\nc,2850,Male,40+0\nd,1500,M,35+1\n"


@pytest.fixture
def clinical(tmp_path):
    def read(text, asked=(), **settings):
        (tmp_path / "c.csv").write_text(text, encoding="utf-8")
        return read_clinical(tmp_path / "c.csv", ClinicalSettings(**settings), asked)

    return read


@pytest.fixture
def volumes(tmp_path):
    def read(text, **settings):
        (tmp_path / "v.csv").write_text(text, encoding="utf-8")
        return read_volumes(tmp_path / "v.csv", ClinicalSettings(**settings))

    return read


def table_of(name, *cells):
    return f"id\t{name}\n" + "".join(f"w{number}\t{cell}\n" for number, cell in enumerate(cells))


def noted(result, words):
    return any(words in note for note in result.notes)


def test_ids_stay_text_and_other_columns_stay_behind(clinical):
    result = clinical("ID,GA,Name,Site\n0012,12+3,Ann,NA\n012,12+3,Bo,1\n1E3,12+3,Cy,\nNA,12+3,Di,1\n")
    assert list(result.table) == ["id", *NUMBERS, "outcome_note", "site"]
    assert list(result.table["id"]) == ["0012", "012", "1E3", "NA"]
    assert list(result.table["site"].fillna("-")) == ["NA", "1", "-", "1"]
    assert result.sga_definition is None and result.table["sga"].isna().all()


@pytest.mark.parametrize(
    "form", ["{w}+{d}", "{w}w{d}d", "{w} {d}/7", "{w} weeks, {d} days", "{w}W + {d}", "{n}", "{n} d"]
)
def test_every_spelling_of_ga(clinical, form):
    days = np.random.default_rng(4).integers(70, 105, 40)
    result = clinical(table_of("ga", *(form.format(w=n // 7, d=n % 7, n=n) for n in days), ".u"))
    assert_array_equal(result.table["ga_days"], [*days, NAN])


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("id,ga\na,12.3", {"ga_unit": "weeks"}, 86.1),
        ("id;ga\na;12,3", {"ga_unit": "weeks.days"}, 87),
        ("id,ga\na,１２＋３", {}, 87),
        ("id,ga_weeks\na,12.43", {}, 87.01),
        ("id,ga_weeks,ga_days\na,12,3", {}, 87),
        ("id,ga_weeks,ga_days\na,12,87", {}, 87),
        ("id,crl_mm\na,60 mm", {}, 86.75),
        ("id,crl_mm,ga\na,60,11+0", {}, 77),
        ("id,crl_mm,ga\na,60,11+0", {"ga_from": "crl", "dating": "robinson_fleming"}, 87.24),
        ("id,scan_date,due_date\na,01/02/2024,12/08/2024", {"date_order": "dmy"}, 87),
        ("id,scan_date,lmp_date\na,2024-03-28,2024-01-01", {}, 87),
        ("No,Gest\na,87\n", {"columns": {"id": "No", "ga_days": "GEST"}}, 87),
        ("id,ga\na,39+0", {"columns": {"birth_ga": "ga"}}, NAN),
        ("id,crl_mm\na,99", {}, NAN),
    ],
)
def test_sources_of_ga(clinical, text, settings, expected):
    assert_allclose(clinical(text, **settings).table["ga_days"], [expected], atol=0.005)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("id,ga\na,12.3", {}, "`ga_unit`"),
        ("id,ga\na,12.3 weeks", {}, "`ga_unit`"),
        (table_of("ga_weeks", *[12.3, 11.6] * 5), {}, "`ga_unit`"),
        ("id,birth_ga\na,39.4", {"ga_unit": "weeks"}, "`birth_ga_unit`"),
        ("id,ga\na,12+7", {}, "0 to 6 days"),
        ("id,ga\na,12.7", {"ga_unit": "weeks.days"}, "0 to 6"),
        ("id,ga\na,12+3\nb,99", {}, "implausible"),
        ("id,ga_days\na,12", {}, "implausible"),
        ("id,ga_weeks,ga_days\na,12,7", {}, "0 to 6"),
        ("id,ga_weeks,ga_days\na,12.5,3", {}, "whole number"),
        ("id,crl_mm\na,6.1", {}, "in cm"),
        ("id,ga\na,12+3", {"ga_from": "crl"}, "`ga_from`"),
        ("id,scan_date,due_date\na,2024-03-28,2025-10-01", {}, "counted from due_date"),
        ("id,ga,birth_ga\na,39+0,12+3", {}, "less than GA at the scan"),
        ("id,ga\n,12+3", {}, "no ID"),
        ("id,ga\n1.23457E+11,12+3", {}, "rounded this ID"),
        ("id,ga\n", {}, "no rows"),
        ("Study ID,ga\na,12+3", {}, 'clinical.columns.id = "Your header"'),
        ("id,ga,Birth Weight (g)\na,12+3,3000", {}, "needs the column birth_ga.*clinical.columns.birth_ga ="),
        ("id,ga\na,12+3", {"columns": {"sga": "small"}}, "no column small"),
        ("id,ga\na,12+3", {"codes": {"sexx": {"1": "male"}}}, "`codes` names sexx"),
        ("id,ga\na,12+3", {"ignore_events": ["late"]}, "`ignore_events`"),
        ("id,sga\na,9", {}, "not 0/1"),
        ("id,sga\na,1", {"sga_centile": 3}, "`sga_from`"),
        ("id,sga\na,1", {"sga_from": "centile"}, "needs the column birthweight_centile"),
        ("id,sga\na,1", {"term_only": True}, "needs the column birth_ga"),
        ("id,birthweight_centile\na,0.08\nb,0.6", {}, "fractions"),
        ("id,birthweight_centile\na,-1.3\nb,2", {}, "z-score"),
        ("id,birthweight_g,birth_ga\na,3000,40+0", {}, "needs the column sex"),
        ("id,birthweight_g,sex\na,3000,F", {}, "needs the column birth_ga"),
        (BIRTHS.replace(",F,", ",2,"), {}, "codes.sex"),
        (BIRTHS.replace("2700", "2.7"), {}, "`weight_unit`"),
        (BIRTHS + "a,2500,F,40+0", {}, "row 6.*another birthweight_g"),
    ],
)
def test_refusals(clinical, text, settings, message):
    with pytest.raises(PlacvolError, match=message):
        clinical(text, **settings)


def test_all_problems_come_together_in_row_order(clinical):
    with pytest.raises(PlacvolError) as caught:
        clinical("id,ga,sga,maternal_age\na,12+3,maybe,30\nb,12+7,0,9\n", ["maternal_age", "bmi"])
    heading, *lines = str(caught.value).splitlines()
    assert heading.endswith("c.csv has 4 problems:")
    assert [line.strip().split(":")[0] for line in lines] == [
        "The analysis needs the column bmi. Found",
        'row 2, column sga, "maybe"',
        'row 3, column ga, "12+7"',
        'row 3, column maternal_age, "9"',
    ]


def test_doubts_are_noted(clinical):
    assert noted(clinical("id,ga_weeks\na,12.3"), "read as decimal weeks")
    assert noted(clinical("id,crl_mm\na,99"), "15 to 95 mm in row 2")
    assert noted(clinical("id,gest\na,87"), "Found: id, gest")
    assert noted(clinical(BIRTHS.replace("2700", "270")), "extreme")
    assert noted(clinical("id,sga,birthweight_centile\na,1,50"), "differ in row 2")
    assert noted(clinical("id,risk___1\na,0", ["risk___1"]), "checkbox")
    assert noted(clinical("id,ga,crl_mm\na,12+3,60\nb,15+3,60"), "that CRL gives in row 3.")
    assert noted(clinical(table_of("cigarettes", "none", 5, 10), ["cigarettes"]), "codes.cigarettes")
    assert clinical("id,ga,crl_mm,sga\na,12+3,60,1").notes == ()


def test_a_missing_code_that_could_be_a_value_is_noted(clinical):
    result = clinical("id,ga_days,sga\na,80,88\nb,88,0\nc,95,1", missing=[88])
    assert len(result.notes) == 1 and noted(result, "88 in column ga_days, row 3")


def test_the_remedies_for_none_and_for_empty_cells(clinical):
    table = clinical("id,sga,x\n1,1,None\n2,,5", ["x"], codes={"sga": {"": "no"}, "x": {"none": 0}}).table
    assert_array_equal(table[["sga", "x"]], [[1, 0], [0, 5]])


def test_whole_weeks(clinical):
    text = table_of("birth_ga", 38, 39, 40)
    assert noted(clinical(text), "whole weeks")
    assert_array_equal(clinical(text, whole_weeks_add_days=3).table["birth_ga_days"], [269, 276, 283])
    exact = clinical(table_of("birth_ga", 38, "39+1", 40), whole_weeks_add_days=3)
    assert_array_equal(exact.table["birth_ga_days"], [266, 274, 280])


def test_sga_from_a_flag_or_a_centile(clinical):
    flag = clinical(table_of("sga", "Yes", "0", "1.0", "FALSE", "LGA", "9", ""), codes={"sga": {"9": ""}})
    assert_array_equal(flag.table["sga"], [1, 0, 1, 0, 0, NAN, NAN])
    assert flag.table["outcome_note"].iloc[-1] == "no outcome recorded"
    text = table_of("birthweight_centile", "2nd", "4.9", "9.9%", "10", "-99.0")
    assert_array_equal(clinical(text, missing=[-99]).table["sga"], [1, 1, 1, 0, NAN])
    third = clinical(text, missing=[-99], sga_centile=3)
    assert_array_equal(third.table["sga"], [1, 0, 0, 0, NAN])
    assert "3rd centile" in third.sga_definition


def test_sga_from_birth_weight(clinical):
    # The published 10th centiles at 40+0 are 2.78 kg for girls and 2.88 kg for boys.
    result = clinical(BIRTHS + "e,3500,M,43+0\nf,3000,,40+0\ng,,M,40+0\nh,3000,M,\n")
    assert_array_equal(result.table["sga"], [1, 0, 1, 1, NAN, NAN, NAN, NAN])
    assert list(result.table["outcome_note"][3:]) == [
        "",
        "GA at birth outside the standard's range (24+0 to 42+6 weeks)",
        "no sex recorded",
        "no birth weight",
        "no GA at birth",
    ]
    assert "INTERGROWTH" in result.sga_definition
    assert_array_equal(clinical(BIRTHS, sga_standard="fmf").table["sga"], [1, 1, 1, 1])


def test_term_only_and_twins(clinical):
    term = clinical(BIRTHS, term_only=True).table.iloc[3]
    assert term["outcome_note"] == "preterm birth" and term[["sga", "birthweight_centile"]].isna().all()
    assert list(clinical("id,sga,fetuses\na,1,2\nb,1,1").table["outcome_note"]) == ["multiple pregnancy", ""]


def test_declared_units_and_codes(clinical):
    result = clinical(
        "id;kg;sex;birth_date;due_date\na;2,85;1;2024-05-01;2024-05-01\nb;2,85;2;2024-05-01;2024-05-01",
        columns={"birthweight_g": "kg"},
        weight_unit="kg",
        codes={"sex": {"1": "male", "2": "female"}},
    )
    assert_array_equal(result.table[["birthweight_g", "birth_ga_days", "sga"]], [[2850, 280, 1], [2850, 280, 0]])


def test_an_empty_outcome_column_is_no_outcome(clinical):
    assert clinical("id,ga,sga,birthweight_g\na,12+3,NA,").sga_definition is None


def test_label_and_summary_rows_are_skipped(clinical):
    result = clinical("id,ga_days,sga\nStudy ID,GA (days),SGA?\n1,87,1\n2,88,0\nMean,87.5,0.5\nMade on 3 May")
    assert list(result.table["id"]) == ["1", "2"] and len(result.notes) == 3
    assert list(clinical("id,ga\nAnn,12+3\nMax,12+4").table["id"]) == ["Ann", "Max"]
    with pytest.raises(PlacvolError, match="pending"):
        clinical("id,ga_days\nP1,pending\nP2,87")


def test_summaries_are_never_women(clinical):
    text = table_of("ga_days", 80, 90, 85).replace("w2", "Subtotal\t170\nw2") + "Mean GA\t85\nN\t3\n"
    assert list(clinical(text).table["ga_days"]) == [80, 90, 85]


def test_redcap_events_are_merged(clinical):
    text = (
        "id,redcap_event_name,scan_date,due_date,sga\n"
        "a,booking,,2024-08-12,\na,scan,2024-02-01,,\nb,birth,,,0\na,birth,,2024-08-12,1\na,late,2024-04-01,,\n"
    )
    table = clinical(text, ignore_events=["late"]).table
    assert_array_equal(table[["ga_days", "sga"]], [[87, 1], [NAN, 0]])
    assert table["scan_date"][0] == pd.Timestamp("2024-02-01")
    with pytest.raises(PlacvolError, match="row 6.*another scan_date"):
        clinical(text)


def test_covariates(clinical):
    text = "id;PAPP-A;drug;site\na;0,5;None;1\nb;NA;aspirin;2\nc;1;Aspirin;2\nd;2;aspirin;2\ne;2;#N/A;2"
    table = clinical(text, ["PAPP-A", "drug", "site"]).table
    assert_array_equal(table["PAPP-A"], [0.5, NAN, 1, 2, 2])
    assert list(table["drug"].fillna("-")) == ["None", "aspirin", "aspirin", "aspirin", "-"]
    assert table["site"][0] == "1"
    with pytest.raises(PlacvolError, match='"high": is not a number'):
        clinical(table_of("x", 1, 2, "high"), ["x"])


def test_asking_for_a_column_does_not_change_the_outcome(clinical):
    text = "id,birthweight_centile,birth_date,due_date,birth_ga\na,5,2024-05-01,,39+0"
    table = clinical(text, ["birthweight_centile", "birth_date", "due_date"], sga_from="none").table
    assert_array_equal(table[["sga", "birth_ga_days"]], [[NAN, 273]])


@pytest.mark.parametrize("code", [9, 999, -99])
def test_an_undeclared_code_is_not_taken_for_a_value(clinical, code):
    text = table_of("parity", 0, 1, 2, code)
    with pytest.raises(PlacvolError, match="code for unknown"):
        clinical(text, ["parity"])
    assert clinical(text, ["parity"], limits={"parity": (-99, 999)}).table["parity"][3] == code


@pytest.mark.parametrize("settings", [{"encoding": "klingon"}, {"limits": {"bmi": (9, 1)}}, {"sga_centile": 7}])
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        ClinicalSettings(**settings)


def test_every_setting_is_described_and_documented():
    manual = (Path(__file__).parents[1] / "docs" / "tables.md").read_text(encoding="utf-8")
    for name, field in ClinicalSettings.model_fields.items():
        assert field.description and f"| `{name}` |" in manual


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("intergrowth", {}),
        ("intergrowth_ga_plus_3_days", {"whole_weeks_add_days": 3}),
        ("fmf_birthweight_sd", {"sga_standard": "fmf"}),
    ],
)
def test_sga_counts_match_r(shared_data, key, settings):
    expected = json.loads((shared_data / "tables" / "r-results.json").read_text())["cpp_sga_counts"]
    settings = ClinicalSettings(columns={"birth_ga_days": "ga_days"}, **settings)
    table = read_clinical(shared_data / "tables" / "cpp_births.csv", settings).table
    assert (table["sga"].count(), table["sga"].sum()) == (expected["n"], expected[key])
    if key == "intergrowth":
        first_five = [birth["intergrowth_centile"] for birth in expected["first_five"]]
        assert_allclose(table["birthweight_centile"][:5], first_five, rtol=1e-9)


def test_external_volumes(volumes):
    table = volumes("VOCAL\nID;Volume (mL);Operator\n;mL;\n012;59,1 cm³;AB\n012;0;\n13;;AB\nTotal;59,1;")
    assert list(table) == ["id", "subject", "status", "reason", "volume_ml", "operator"]
    assert list(table["subject"]) == ["012", "012", "13"] and set(table["status"]) == {""}
    assert_array_equal(table["volume_ml"], [59.1, 0, NAN])
    assert table.attrs["notes"][0].startswith("v.csv: Row 3 holds labels")


def test_our_own_volumes_ignore_the_clinical_tables_settings(volumes):
    text = "id,subject,status,reason,volume_ml\n1,w,OK,,59.123\ntotal,,Review,uncertain,9000\n"
    assert volumes(text, decimal=",", columns={"id": "No"}).to_numpy().tolist() == [
        ["1", "w", "ok", "", 59.123],
        ["total", "total", "review", "uncertain", 9000],
    ]


def test_volumes_have_their_own_map(volumes):
    table = volumes("No,PV\na,-1\nb,5", volumes={"columns": {"id": "No", "volume_ml": "PV"}, "missing": [-1]})
    assert_array_equal(table["volume_ml"], [NAN, 5])


def test_the_dates_of_repeated_scans_are_read_like_any_others(volumes):
    written = {"columns": {"scan_date": "Seen"}, "date_order": "dmy"}
    table = volumes("id,volume_ml,Seen\na,5,01/03/2024\na,6,2024-02-20 09:30\nb,7,NA", volumes=written)
    assert list(table["scan_date"]) == ["2024-03-01", "2024-02-20 09:30", ""]


def test_volume_problems(volumes):
    with pytest.raises(PlacvolError) as caught:
        volumes("id,volume_ml,status,reason\n1,-3,,\n2,big,,\n3,5,fine,\n4,59000,,\n5,5,,uncertain\n")
    lines = str(caught.value).splitlines()[1:]
    for line, words in zip(lines, ["negative", "not a number", "one of ok", "mm³", "one of ok"], strict=True):
        assert words in line
