"""`placvol analyse` from files to files."""

import base64
import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from markupsafe import Markup

from placvol.cohort.settings import AnalysisSettings
from placvol.errors import PlacvolError
from placvol.preset import load_preset
from placvol.report.folder import clear_analysis
from placvol.report.page import Section
from placvol.study.analyse import analyse, dry_run, preflight
from placvol_cli.main import main

SITE = "=<b>$x^$</b>"
PRESET = '[analysis]\nresamples = 100\nfalse_positive_rates = [0.025]\npredictors = ["age"]\ncurves = ["local.csv"]\n'


def write_study(folder, n=30, status="ok", reason="", **volume_columns):
    rng, number = np.random.default_rng(0), np.arange(n)
    ids, ga_days, sga = [f"{k:03}" for k in number], 77 + number % 21, 1 * (number % 6 == 1)
    clinical = pd.DataFrame({"id": ids, "ga_days": ga_days, "sga": sga, "age": rng.integers(20, 40, n)})
    clinical.assign(site=np.resize([SITE, "North"], n)).to_csv(folder / "clinical.csv", index=False)
    volume = 10 ** (1.77 + 0.0125 * (ga_days - 87) - 0.1 * sga + rng.normal(0, 0.1, n))
    volumes = pd.DataFrame({"id": ids, "status": status, "reason": reason, "volume_ml": volume, **volume_columns})
    volumes.to_csv(folder / "volumes.csv", index=False)
    volumes[["id"]].assign(volume_ml=volume * rng.lognormal(0, 0.1, n)).to_csv(folder / "manual.csv", index=False)
    return folder / "volumes.csv", folder / "clinical.csv"


def command(volumes, clinical, *options):
    return CliRunner().invoke(main, list(map(str, ["analyse", volumes, "--clinical", clinical, *options])))


def summary(folder):
    return json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


def analyse_everything(folder, output):
    return analyse(
        folder / "volumes.csv", folder / "clinical.csv", folder / output, pipeline=folder / "study.toml",
        provisional=True, compare=folder / "manual.csv", sections=[Section("Scans", Markup("<p>Overlays</p>"))],
        record={"model_sha256": "abc123", "methods": "Volumes came from a network."},
    )  # fmt: skip


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    write_study(folder, 90, "review", ["cut_by_fov", *["model_not_validated"] * 89], simulated=1)
    (folder / "study.toml").write_text(PRESET)
    (folder / "local.csv").write_text("ga_days,p10,p50,p90\n77,30,45,65\n97,55,80,115\n")
    analyse_everything(folder, "out")
    return folder / "out"


def test_the_files_agree_with_each_other(full):
    results, women = summary(full), pd.read_csv(full / "mom.csv", dtype={"id": str})
    assert (results["format_version"], results["n"], results["n_sga"]) == (1, 89, 15)
    assert {"ga_days", "volume_ml", "expected_ml", "log10_mom", "centile", "leon_ml", "local_ml"} < set(women)
    assert women.id[0] == "001" and pd.read_csv(full / "exclusions.csv").remaining.iloc[-1] == len(women)
    curve = pd.read_csv(full / "roc.csv")
    assert np.trapezoid(curve.sensitivity, curve.false_positive_rate) == pytest.approx(results["auc"])
    assert results["auc_ci"][0] < results["auc"] < results["auc_ci"][1]
    assert results["record"]["model_sha256"] == "abc123" and "from a network" in results["methods"]
    assert "<p>Overlays</p>" in (full / "report.html").read_text()


def test_every_output_is_marked_provisional_and_simulated(full):
    sheets = pd.read_excel(full / "tables.xlsx", sheet_name=None, engine="openpyxl")
    assert set(sheets) == {path.stem for path in full.glob("*.csv")}
    for table in *sheets.values(), *map(pd.read_csv, full.glob("*.csv")):
        assert (table[["provisional", "simulated"]] == 1).all(axis=None)
    figures = list(full.glob("figures/*.svg"))
    assert len(figures) == 12 and all("PROVISIONAL, SIMULATED" in path.read_text() for path in figures)
    for name in "results.json", "mom_model.json":
        assert json.loads((full / name).read_text())["provisional"] is True
    assert "provisional" in (full / "methods.txt").read_text()
    assert re.findall(r'class="banner".*?>(\w+)', (full / "report.html").read_text()) == ["PROVISIONAL", "SIMULATED"]


def test_the_report_stands_alone_and_users_text_stays_text(full):
    page = (full / "report.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;$x^$" in page and "<script" not in page
    assert not re.search(r"\bnan\b|\bNone\b(?!\.)", re.sub(r"base64,[^\"]*", "", page))
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    embedded = {base64.b64decode(text) for text in re.findall(r'base64,([^"]*)', page)}
    assert embedded == {path.read_bytes() for path in full.glob("figures/*.svg")}
    assert SITE in "".join(ElementTree.parse(full / "figures/drift.svg").getroot().itertext())
    assert not any(str(full.parent).encode() in data for data in contents(full).values())


def test_a_false_positive_rate_is_shown_as_it_was_set(full):
    page = (full / "report.html").read_text(encoding="utf-8")
    assert "at most 2.5% false positives" in page and ">2.5%<" in page


def test_the_comparison_table_has_its_own_settings(tmp_path):
    volumes, clinical = write_study(tmp_path)
    manual, preset = tmp_path / "manual.csv", tmp_path / "study.toml"
    manual.write_text(manual.read_text().replace("volume_ml", "VOCAL"))
    with pytest.raises(PlacvolError, match=r"under \[clinical.comparison\]"):
        dry_run(volumes, clinical, compare=manual)
    preset.write_text('[clinical.comparison]\ncolumns = { volume_ml = "VOCAL" }')
    assert dry_run(volumes, clinical, compare=manual, pipeline=preset)[1] == []


def test_a_rerun_gives_the_same_bytes(full):
    analyse_everything(full.parent, "again")
    first, second = contents(full), contents(full.parent / "again")
    assert [name for name in first if first[name] != second[name] and name != "tables.xlsx"] == []


def test_a_saved_model_applies_unchanged_and_passes_its_marks_on(full, tmp_path):
    volumes, clinical = write_study(tmp_path)
    pd.read_csv(clinical, dtype=str).drop(columns="sga").to_csv(clinical, index=False)
    result = command(volumes, clinical, "-o", tmp_path / "out", "--mom-model", full / "mom_model.json")
    assert result.exit_code == 0 and "No AUC" in result.output
    new, old = (pd.read_csv(folder / "mom.csv", index_col="id") for folder in (tmp_path / "out", full))
    assert list(new.expected_ml[1:]) == pytest.approx(list(old.expected_ml[:29]))
    results = summary(tmp_path / "out")
    assert [results[key] for key in ("n", "n_sga", "auc", "auc_ci", "provisional")] == [30, None, None, None, True]


@pytest.mark.parametrize(
    ("old", "new"), [('"format_version": 1', '"format_version": 2'), ('"degree": 1', '"degree": 2')]
)
def test_a_model_of_another_format_is_refused(full, tmp_path, old, new):
    (tmp_path / "model.json").write_text((full / "mom_model.json").read_text().replace(old, new))
    result = command(*write_study(tmp_path), "--dry-run", "--mom-model", tmp_path / "model.json")
    assert result.exit_code == 1 and "model.json is not a MoM model" in result.output


def test_with_no_usable_volume_nothing_stale_stays_and_the_report_says_why(tmp_path):
    volumes, clinical = write_study(tmp_path, status="review", reason="model_not_validated")
    assert command(volumes, clinical, "-o", tmp_path, "--provisional").exit_code == 0
    assert (tmp_path / "figures/roc.svg").exists()
    result = command(volumes, clinical, "-o", tmp_path)
    assert result.exit_code == 1 and "no volume can be analysed" in result.output
    assert summary(tmp_path)["n"] == 0 and "--provisional" in (tmp_path / "report.html").read_text()
    assert pd.read_csv(tmp_path / "roc.csv").empty and pd.read_csv(tmp_path / "mom.csv").empty
    assert not {"figures/roc.svg", "mom_model.json", "detection.csv", "sensitivity.csv"} & set(contents(tmp_path))
    clear_analysis(tmp_path, keep=[tmp_path / "mom.csv"])
    assert set(contents(tmp_path)) == {"volumes.csv", "clinical.csv", "manual.csv", "mom.csv"}


def test_an_input_is_never_overwritten(tmp_path):
    volumes, clinical = write_study(tmp_path)
    clinical = clinical.rename(tmp_path / "table1.csv")
    before = contents(tmp_path)
    with pytest.raises(PlacvolError, match="table1.csv is an input"):
        analyse(volumes, clinical, tmp_path)
    assert contents(tmp_path) == before


def test_preflight(tmp_path):
    _, clinical = write_study(tmp_path, n=3)

    def check(subjects, repeats=None):
        scans = pd.DataFrame({"id": [f"scan{k}" for k in range(len(subjects))], "subject": subjects})
        return preflight(scans, clinical, load_preset(), repeats)

    table, warnings = check(["000", "001", "2"])
    assert len(table.table) == 3 and "2 (is it 002?)" in warnings[0] and "002 (is it 2?)" in warnings[1]
    with pytest.raises(PlacvolError, match="more than one scan: 001"):
        check(["001", "001"])
    assert check(["000", "001", "001", "002"], "mean")[1] == []
    with pytest.raises(PlacvolError, match="no ID matches"):
        check(["1", "2"])
    clinical.write_text("id,sga\n001,0\n")
    with pytest.raises(PlacvolError, match="no woman has a gestational age"):
        check(["001"])


def test_a_dry_run_writes_nothing_and_is_the_only_way_to_omit_the_folder(tmp_path):
    tables = write_study(tmp_path)
    result = command(*tables, "--dry-run", "-o", tmp_path / "out")
    assert result.exit_code == 0 and "30 women" in result.output and not (tmp_path / "out").exists()
    assert command(*tables).exit_code == 2


def test_the_manual_names_every_setting_and_file(full, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/analysis.md").read_text(encoding="utf-8")
    names = [*AnalysisSettings.model_fields, *(path.name for path in full.rglob("*.*"))]
    assert [name for name in names if f"`{name}`" not in manual] == []
