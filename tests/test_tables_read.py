from datetime import date, datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from placvol.errors import PlacvolError
from placvol.tables import formats
from placvol.tables.dates import parse_dates
from placvol.tables.numbers import parse_numbers
from placvol.tables.problems import Problems
from placvol.tables.read import read_table


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def column(*cells):
    return pd.Series(cells, index=range(2, len(cells) + 2), name="x", dtype=str)


@pytest.mark.parametrize(
    "text",
    [
        "id,volume_ml\n0012,5\nNA,6\n",
        "\ufeffID;Volume (mL)\r\n0012;5\r\nNA;6\r\n",
        "id\tvolume_ml\r0012\t5\rNA\t6",
        "sep=|\nid|volume_ml\n0012|5\nNA|6\n",
        'Study A, 2024; draft\n\n id , "volume_ml"\n0012\u00a0, 5\n,\n\nNA,6\n',
        'id,volume_ml,\n="0012",5,\nid,volume_ml,\nNA,6,\n',
        "id,volume_ml\n0012,5,\nNA,6,\n",
    ],
)
def test_text_is_read_however_it_was_saved(saved, text):
    table = read_table(saved(text), ["id", "volume_ml"])
    assert table.to_dict("list") == {"id": ["0012", "NA"], "volume_ml": ["5", "6"]}


def test_rows_are_numbered_as_a_spreadsheet_shows_them(saved):
    table = read_table(saved('Title\n\nid,note\na,"two\nlines"\n\nb\n'))
    assert table["note"].to_dict() == {4: "two\nlines", 6: ""}


def test_names_under_a_row_of_labels_are_the_header(saved):
    assert list(read_table(saved("ID,Gestation\nid,ga\n1,12+3\n"), ["id"], ["ga"])) == ["id", "ga"]


def test_a_table_above_a_fuller_one_is_not_lost(saved):
    with pytest.raises(PlacvolError, match="different headers in rows 1 and 4"):
        read_table(saved("id,ga\na,87\n\nid,ga,site\nb,88,North\n"), ["id"], ["ga", "site"])
    assert len(read_table(saved("ID,GA,Hospital\n,days,\nid,ga,site\nb,88,North\n"), ["id"], ["ga", "site"])) == 1


def test_one_column_is_not_split(saved):
    assert list(read_table(saved("image\nSmith, A.vol\n"), ["image"])["image"]) == ["Smith, A.vol"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("Study No,GA\n1,2\n", "t.csv", "no column id.*Study No, GA"),
        ("", "t.csv", "is empty"),
        ("id,v\na,59,1\n", "t.csv", "row 2: more cells"),
        ("id,v,note\na,60,\nb,59,1,\n", "t.csv", "row 3: more cells"),
        ('id,v\na,"1\nb,2\n', "t.csv", "row 2: a quotation mark"),
        ("id,v,V\na,1,2\n", "t.csv", "two different columns named v"),
        ("id\nZoë".encode("cp1252"), "t.csv", "not utf-8.*`encoding`"),
        ("id\na".encode("utf-16"), "t.csv", "not utf-8"),
        ("id\na", "t.xlsx", "cannot be opened as a workbook"),
        ("id\na", "t.sav", "cannot be read"),
        ("id\na", "t.dta", "cannot be read"),
    ],
)
def test_refusals_name_the_cause(saved, content, name, message):
    with pytest.raises(PlacvolError, match=message):
        read_table(saved(content, name), ["id"])


def test_absent_file(tmp_path):
    with pytest.raises(PlacvolError, match="cannot be read"):
        read_table(tmp_path / "absent.csv")


def test_repeated_names_matter_only_when_used(saved):
    path = saved("id,note,note\na,1,2\n")
    assert list(read_table(path, ["id"], [])) == ["id", "note", "note.2"]
    with pytest.raises(PlacvolError, match="named note"):
        read_table(path, ["id"], ["note"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_declared_encoding(saved, encoding):
    assert read_table(saved("id\nZoë".encode(encoding)), encoding=encoding)["id"].item() == "Zoë"


@pytest.mark.parametrize("limit", ["MAX_FILE_MB", "MAX_UNPACKED_MB"])
def test_size_limit(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(formats, limit, 0.001)
    with pytest.raises(PlacvolError, match="too large"):
        read_table(workbook(tmp_path / "t.xlsx", Data=[["id"], ["a"]]))


def test_workbook(tmp_path):
    rows = [[], ["Title"], [None, "ID", "kg", "day"], [None, "0012", 3.125, date(2024, 2, 1)]]
    rows.append([None, 12, 0.1 + 0.2, datetime(2024, 2, 1, 9, 30)])
    table = read_table(workbook(tmp_path / "t.xlsx", Notes=[["Read me"]], Data=rows), ["id"])
    assert table.to_dict("index") == {
        4: {"id": "0012", "kg": "3.125", "day": "2024-02-01"},
        5: {"id": "12", "kg": "0.3", "day": "2024-02-01 09:30:00"},
    }
    assert parse_numbers(table["kg"].iloc[:1]).item() == 3.125


def test_two_likely_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Old=[["id"], ["a"]], New=[["id"], ["b"]])
    assert read_table(path, ["id"], sheet="New")["id"].item() == "b"
    for sheet in (None, "Newer"):
        with pytest.raises(PlacvolError, match="Old, New"):
            read_table(path, ["id"], sheet=sheet)


@pytest.mark.parametrize(
    ("suffix", "write", "missing"),
    [
        ("sav", pyreadstat.write_sav, {"missing_ranges": {"sex": [9]}}),
        ("dta", pyreadstat.write_dta, {"missing_user_values": {"sex": ["u"]}}),
    ],
)
def test_spss_and_stata(tmp_path, monkeypatch, suffix, write, missing):
    path = tmp_path / f"t.{suffix}"
    sex = [2, 9 if suffix == "sav" else "u"]
    frame = pd.DataFrame({"ID": ["0012", "b"], "sex": sex, "day": [date(2024, 2, 1), None]})
    write(frame, str(path), variable_value_labels={"sex": {1: "Male", 2: "Female"}}, **missing)
    assert read_table(path).to_dict("index") == {
        1: {"id": "0012", "sex": "Female", "day": "2024-02-01"},
        2: {"id": "b", "sex": "", "day": ""},
    }
    assert read_table(path, value_labels=False)["sex"][1] == "2"
    monkeypatch.setattr(formats, "MAX_CELLS", 5)
    with pytest.raises(PlacvolError, match="over 5 cells"):
        read_table(path)


def test_stata_single_precision_keeps_the_typed_digits(tmp_path):
    pd.DataFrame({"ga": np.float32([12.3])}).to_stata(tmp_path / "t.dta", write_index=False)
    assert read_table(tmp_path / "t.dta")["ga"].item() == "12.3"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["59,1", "3,250", "7"], [59.1, 3.25, 7]),
        (["59.1", "3.250"], [59.1, 3.25]),
        (["1,102.5", "3,250"], [1102.5, 3250]),
        (["1.102,5", "3.250"], [1102.5, 3250]),
        (["59.1", "60,2", "0,125"], [59.1, 60.2, 0.125]),
        (["3 250", "3'250", "−1.5e2", "+.5"], [3250, 3250, -150, 0.5]),
        (["", "NA", "#N/A", ".u", "."], [np.nan] * 5),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(parse_numbers(column(*cells)), expected)


@pytest.mark.parametrize("cells", [["3,250", "980"], ["3.250"], ["3,250", "59.1"], ["3.250", "1.5", "1,5"]])
def test_thousands_are_never_guessed(cells):
    with pytest.raises(PlacvolError, match=f'row 2, column x, "{cells[0]}".*`decimal`'):
        parse_numbers(column(*cells))


def test_the_decimal_mark_can_be_declared_or_implied_by_the_file(saved):
    assert parse_numbers(column("3,250"), decimal=".").item() == 3250
    assert parse_numbers(column("3,250"), decimal=",").item() == 3.25
    assert parse_numbers(read_table(saved("id,v\na,3.250\n"))["v"]).item() == 3.25
    for text in ("id;v\na;3.250\n", 'id,v\na,"3,250"\n'):
        with pytest.raises(PlacvolError, match="thousands"):
            parse_numbers(read_table(saved(text))["v"])
    with pytest.raises(PlacvolError, match="decimal mark"):
        parse_numbers(column("59.1"), decimal=",")


@pytest.mark.parametrize("cell", ["inf", "1e999", "1_000", "<3", "5 6", "1.2.3", "59 kg", "#DIV/0!"])
def test_what_is_not_a_number(cell):
    with pytest.raises(PlacvolError, match="is not a number"):
        parse_numbers(column(cell), unit="ml")


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_any_locale_gives_the_same_numbers(marks):
    values = (np.random.default_rng(1).normal(size=300) * 10.0 ** (np.arange(300) % 7)).round(2)
    cells = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    np.testing.assert_array_equal(parse_numbers(column(*cells)), values)


def test_a_spoilt_column_does_not_bury_other_problems():
    problems = Problems("t.csv")
    parse_numbers(column(*["x"] * 1000), problems)
    with pytest.raises(PlacvolError, match="(?s)1,000 problems.*950 more rows") as caught:
        problems.raise_any()
    assert len(str(caught.value).splitlines()) == 52


def dates(*cells, order=None):
    problems = Problems("t.csv")
    parsed = parse_dates(column(*cells), problems, order)
    problems.raise_any()
    return parsed


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%Y%m%d", "%d-%b-%y", "%d%b%Y:00:00:00", "%A, %B %d, %Y"]
    + ["%Y-%m-%dT23:10:00+02:00", "%m/%d/%Y 9:05 PM"],
)
def test_dates_in_any_form(form):
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(np.random.default_rng(2).integers(0, 2000, 50), "D")
    assert list(dates(*days.strftime(form))) == list(days)


def test_excel_serials_and_missing_dates():
    assert list(dates("45323", "NA")) == [pd.Timestamp("2024-02-01"), pd.NaT]


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    converted = ["2024-03-01", "2024-08-01", "2024-05-02"]  # typed as 03/01, 08/01 and 05/02
    with pytest.raises(PlacvolError, match="(?s)3 problems.*swapped day and month"):
        dates(*converted, "25/01/2024", order="dmy")
    assert dates(*converted, "2024-01-20", "25/01/2024")[2] == pd.Timestamp("2024-03-01")


def test_date_order_is_never_guessed():
    assert dates("01/02/2024", order="mdy").item() == pd.Timestamp("2024-01-02")
    for cells in (["01/02/2024"], ["13/01/2024", "01/13/2024"], ["24-03-15"]):
        with pytest.raises(PlacvolError, match="date_order"):
            dates(*cells)
    for cell in ("30/02/2024", "soon", "1900-01-01"):
        with pytest.raises(PlacvolError, match="is not a date"):
            dates(cell)
