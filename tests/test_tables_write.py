import zipfile

import numpy as np
import pandas as pd
import pytest

from placvol.errors import PlacvolError
from placvol.tables.numbers import parse_numbers
from placvol.tables.read import read_table
from placvol.tables.write import write_csv, write_workbook

WRITERS = {"t.csv": write_csv, "t.xlsx": lambda frame, path: write_workbook({"Data": frame}, path)}


@pytest.mark.parametrize("name", WRITERS)
def test_ids_and_numbers_read_back(tmp_path, name):
    random = np.random.default_rng(3)
    letters = list("'=+-@\",;|\t\r\n 01Eé")
    ids = ["0012", "1E3", "NA", "-5", "'-5", '="7"', "{=A1}"]
    ids += ["".join(random.choice(letters, random.integers(1, 6))).strip() or "x" for _ in range(400)]
    values = random.normal(size=len(ids)) * 10.0 ** random.integers(-9, 9, len(ids))
    WRITERS[name](pd.DataFrame({"id": ids, "value": values}), tmp_path / name)
    table = read_table(tmp_path / name, ["id"])
    assert list(table["id"]) == ids
    np.testing.assert_allclose(parse_numbers(table["value"]), values, rtol=1e-14)


@pytest.mark.parametrize("name", WRITERS)
def test_flags_dates_and_missing(tmp_path, name):
    frame = pd.DataFrame(
        {
            "flag": [True, False],
            "maybe": [np.True_, None],
            "sga": [1.0, np.nan],
            "ratio": [-0.5, np.inf],
            "day": pd.to_datetime(["2024-02-01", None]),
        }
    )
    WRITERS[name](frame, tmp_path / name)
    rows = read_table(tmp_path / name).to_numpy().tolist()
    assert rows == [["1", "1", "1", "-0.5", "2024-02-01"], ["0", "", "", "inf", ""]]


def test_text_is_never_a_formula(tmp_path):
    frame = pd.DataFrame({"=h": ["=1+1", "@x", "-1+2", "-1.5"]})
    write_csv(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["'=h", "'=1+1", "'@x", "'-1+2", "-1.5"]
    write_workbook({"Data": frame}, tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


def test_sheet_names_are_fitted_to_excel(tmp_path):
    frames = {f"a/b{'c' * 40}{n}": pd.DataFrame({"n": [n]}) for n in (1, 2)}
    write_workbook(frames, tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet=f"a_b{'c' * 23}~2")["n"].item() == "2"


@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_is_explained_and_leaves_nothing(tmp_path, name):
    (tmp_path / name).mkdir()
    with pytest.raises(PlacvolError, match="cannot be written"):
        WRITERS[name](pd.DataFrame({"a": [1]}), tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_rows_beyond_a_sheet_are_not_dropped(tmp_path):
    with pytest.raises(PlacvolError, match="more rows than a sheet"):
        write_workbook({"Data": pd.DataFrame(index=range(2**20))}, tmp_path / "t.xlsx")
