import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from kretz_files import base_file, compressed_file, wrapper

from placvol.errors import PlacvolError
from placvol.read.itk import read_mask
from placvol.study.folder import RunFolder
from placvol.study.run import run
from placvol.train.manifest import read_manifest


def table(path):
    return pd.read_csv(path, dtype={"id": str, "subject": str}, index_col="id").fillna({"reason": "", "status": ""})


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    """Twelve coarse scans cannot meet the default minimum of 30, and one poor draft would sink their ICC."""
    path = tmp_path_factory.mktemp("preset") / "small.toml"
    path.write_text("[validation]\nmin_scans = 10\nmin_icc_low = 0\nmin_ratio = 0.8\n[analysis]\nresamples = 200\n")
    return path


@pytest.fixture(scope="module")
def drafts(cohort, preset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drafts") / "study"
    run(cohort / "scans", folder, pipeline=preset)
    return folder


@pytest.fixture
def study(drafts, tmp_path):
    """A finished run with no references, to run on again."""
    return shutil.copytree(drafts, tmp_path / "study")


def measured(*arguments, **settings):
    """How many scans a run hands to its workers."""
    totals = []
    run(*arguments, progress=lambda task, done, total: totals.append(total), **settings)
    return totals[0]


def test_without_references_every_volume_is_a_draft(cohort, drafts):
    volumes, truth = table(drafts / "volumes.csv"), table(cohort / "manifest.csv")
    assert (volumes["status"] == "review").all() and volumes["reason"].str.contains("model_not_validated").all()
    assert np.median(abs(np.log(volumes["volume_ml"] / truth["volume_ml"]))) < 0.08
    assert (volumes["position"] == truth["position"]).mean() > 0.7
    assert volumes["volume_ml"].between(volumes["volume_low_ml"], volumes["volume_high_ml"]).all()
    assert read_mask(drafts / "masks/sim0003.nii.gz").volume_ml() == pytest.approx(
        volumes["volume_ml"]["sim0003"], abs=1e-3
    )
    report = (drafts / "report.html").read_text()
    assert "Simulated scans" in report and "--reference" in report and 'src="overlays/sim0003.jpg"' in report
    assert len(table(drafts / "validation_sample.csv")) == 10


def test_drafts_enter_the_statistics_only_as_provisional(cohort, study, preset, placvol):
    command = "run", cohort / "scans", "-o", study, "--clinical", cohort / "clinical.csv", "--pipeline", preset
    assert "--provisional" in placvol(*command)
    assert json.loads((study / "results.json").read_text())["n"] == 0
    assert "PROVISIONAL" in placvol(*command, "--provisional")
    results = json.loads((study / "results.json").read_text())
    unflagged = (table(study / "volumes.csv")["reason"] == "model_not_validated").sum()
    assert results["provisional"] and 0 < results["n"] <= len(table(study / "mom.csv")) == unflagged


def test_references_validate_the_study_and_the_next_one(cohort, study, preset, tmp_path, placvol):
    result = run(cohort / "scans", study, clinical=cohort / "clinical.csv", reference=cohort / "masks", pipeline=preset)
    assert result.validation.passed and result.validation.proposed_used == 10
    assert result.analysis.n == (result.volumes["status"] == "ok").sum() >= 9
    assert table(study / "validation.csv")["dice"].median() > 0.88

    placvol("measure", study / "masks", "-o", tmp_path / "again.csv")
    columns = ["status", "reason", "volume_ml"]
    pd.testing.assert_frame_equal(table(tmp_path / "again.csv")[columns], table(study / "volumes.csv")[columns])
    assert "is an input" in placvol("measure", study / "masks", "-o", study / "volumes.csv", status=1)

    (tmp_path / "other.vol").write_bytes(base_file())
    later = run([cohort / "scans/sim0001.vol", tmp_path / "other.vol"], tmp_path / "later", validated_by=study)
    assert later.validation.carried_from == "study" and not (tmp_path / "later/to_label").exists()
    assert later.volumes.set_index("id")["reason"].str.contains("model_not_validated").to_dict() == {
        "other": True,
        "sim0001": False,
    }
    (tmp_path / "other.toml").write_text("[postprocess]\nclosing_radius = 1")
    with pytest.raises(PlacvolError, match="other inference or postprocessing"):
        run(cohort / "scans", tmp_path / "third", validated_by=study, pipeline=tmp_path / "other.toml")


def test_the_drafts_cannot_be_their_own_references(cohort, study, drafts, preset, tmp_path):
    for own in "masks", "drafts":
        with pytest.raises(PlacvolError, match="own drafts"):
            run(cohort / "scans", study, reference=study / own)
    result = run(cohort / "scans", study, reference=drafts / "masks", pipeline=preset)
    assert "copies" in result.validation.summary and (result.volumes["status"] == "review").all()
    with pytest.raises(PlacvolError, match="no passed validation"):
        run(cohort / "scans", tmp_path / "later", validated_by=study)


@pytest.mark.parametrize(("scale", "passes"), [(1, True), (1.3, False)])
def test_a_table_of_volumes_validates_only_at_the_same_scale(cohort, study, preset, tmp_path, scale, passes):
    (table(cohort / "manifest.csv")[["volume_ml"]] * scale).to_csv(tmp_path / "vocal.csv")
    assert run(cohort / "scans", study, reference=tmp_path / "vocal.csv", pipeline=preset).validation.passed == passes


def test_a_scan_cannot_have_one_volume_by_its_id_and_another_by_its_woman(cohort, tmp_path):
    (tmp_path / "vocal.csv").write_text("id,volume_ml\nsim0001,50\n0001,60\n")
    with pytest.raises(PlacvolError, match="several volumes for sim0001"):
        run(cohort / "scans", tmp_path / "study", reference=tmp_path / "vocal.csv", subject_from=r"sim(\d+)")


def test_references_recalibrate_the_interval_here_and_in_the_next_study(cohort, study, tmp_path, monkeypatch):
    monkeypatch.setattr("placvol.measure.interval.MIN_REFERENCES", 10)
    (preset := tmp_path / "lenient.toml").write_text("[validation]\nmin_scans = 10\nmin_icc_low = 0")
    references = table(study / "volumes.csv")["volume_ml"] * np.exp(np.linspace(-0.1, 0.1, 12))
    references.to_csv(tmp_path / "vocal.csv")
    volumes = run(cohort / "scans", study, reference=tmp_path / "vocal.csv", pipeline=preset).volumes.set_index("id")
    # With so few references, the interval is the narrowest that holds them all.
    room = np.minimum(references / volumes["volume_low_ml"], volumes["volume_high_ml"] / references)
    assert room.min() == pytest.approx(1, abs=1e-3)
    assert "is recalibrated on 1" in (study / "report.html").read_text()
    later = run(cohort / "scans/sim0001.vol", tmp_path / "later", validated_by=study).volumes
    assert later["volume_high_ml"][0] == volumes["volume_high_ml"]["sim0001"]


def test_a_scan_outside_the_models_weeks_needs_review(cohort, study, tmp_path):
    clinical = table(cohort / "clinical.csv")
    clinical.loc["sim0002", "ga_days"] = 140
    clinical.to_csv(tmp_path / "clinical.csv")
    volumes = run(cohort / "scans", study, clinical=tmp_path / "clinical.csv").volumes
    assert volumes["id"][volumes["reason"].str.contains("ga_outside_model")].tolist() == ["sim0002"]


def test_only_what_changed_is_redone(cohort, study, drafts, tmp_path):
    scans = shutil.copytree(cohort / "scans", tmp_path / "scans")
    assert measured(scans, study) == 0
    (scans / "sim0001.vol").touch()
    shutil.copy(scans / "sim0003.vol", scans / "sim0002.vol")
    (scans / "sim0004.vol").write_bytes(b"")
    (study / "masks/sim0005.nii.gz").unlink()
    with (study / "scans.jsonl").open("a") as journal:
        journal.write('{"id": "sim0006", "ke')
    written = (study / "masks/sim0001.nii.gz").stat().st_mtime_ns
    assert measured(scans, study) == 4

    before, after = table(drafts / "volumes.csv"), table(study / "volumes.csv")
    assert (study / "masks/sim0001.nii.gz").stat().st_mtime_ns == written
    assert after["volume_ml"]["sim0002"] == before["volume_ml"]["sim0003"]
    assert after.index[after["reason"].str.contains("duplicate")].tolist() == ["sim0002", "sim0003"]
    assert after["status"]["sim0004"] == "failed" and not (study / "masks/sim0004.nii.gz").exists()
    pd.testing.assert_frame_equal(after.iloc[4:], before.iloc[4:], check_dtype=False)
    (tmp_path / "other.toml").write_text("[postprocess]\nfill_holes = false")
    assert measured(scans / "sim0001.vol", study, pipeline=tmp_path / "other.toml") == 1


def test_the_samples_come_with_images_and_a_manifest_to_train_on(cohort, study, preset, tmp_path, placvol):
    validation, training = (table(study / f"{name}_sample.csv") for name in ("validation", "training"))
    assert len(training) == 2 and set(training["subject"]).isdisjoint(validation["subject"])
    name, image = training.index[0], study / training["image"].iloc[0]
    placvol("convert", cohort / f"scans/{name}.vol", "-o", tmp_path / "converted.nii")
    assert image.read_bytes() == (tmp_path / "converted.nii").read_bytes()
    for each, mask in training["mask"].items():
        shutil.copy(cohort / f"masks/{each}.nii.gz", study / mask)
    assert [case.id for case in read_manifest(study / "training_sample.csv")] == list(training.index)

    training.assign(position="anterior").to_csv(study / "training_sample.csv")
    other = study / validation["image"].iloc[0]
    written = other.stat().st_mtime_ns
    image.unlink()
    advice = run(cohort / "scans", study, pipeline=preset).next_step
    assert "placvol annotate" in advice and "placvol review" in advice and "validation_sample.csv" in advice
    assert image.read_bytes() == (tmp_path / "converted.nii").read_bytes() and other.stat().st_mtime_ns == written
    assert "position" in table(study / "training_sample.csv")

    shutil.copy(cohort / "scans/sim0001.vol", tmp_path)
    (tmp_path / "converted.nii").unlink()
    assert run(tmp_path, tmp_path / "second").volumes["id"].tolist() == ["sim0001"]


def test_bad_files_get_a_row_each_and_nothing_private_gets_out(cohort, tmp_path, placvol):
    scans, content = tmp_path / "scans", (cohort / "scans/sim0001.vol").read_bytes()
    name = b"\x10\x01\x02\x00\x0c\x00\x00\x00Secret^Name\0"
    files = {
        "a.vol": content[:16] + name + content[16:],
        "deep/Müller <b>#1": wrapper(content),
        "=1+1.vol": content[:5000],
        "packed.vol": compressed_file(),
        "notes.txt": b"not a scan",
    }
    (scans / "deep").mkdir(parents=True)
    for file, data in files.items():
        (scans / file).write_bytes(data)
    for _ in range(2):  # the second run must not take its own masks for scans
        output = placvol("run", scans, "-o", scans / "study")
    volumes = table(scans / "study/volumes.csv")
    assert volumes["reason"][volumes["status"] == "failed"].tolist() == ["truncated", "compressed"]
    assert volumes["volume_ml"].isna().sum() == 2 and "ignored: 1" in output
    assert volumes["volume_ml"]["a"] == volumes["volume_ml"]["deep/Müller <b>#1"]
    assert "<b>#1" not in (scans / "study/report.html").read_text()
    written = [path.read_bytes() for path in (scans / "study").rglob("*") if path.is_file()]
    assert not any(b"Secret" in data for data in [*written, output.encode()])
    placvol("run", scans / "packed.vol", "-o", tmp_path / "none", status=1)


def test_a_run_overwrites_nothing_of_the_users_and_shares_no_folder(cohort, study):
    with pytest.raises(PlacvolError, match="already holds masks"):
        run(cohort / "scans", cohort)
    with RunFolder(study).claimed([]), pytest.raises(PlacvolError, match="Another run"):
        run(cohort / "scans", study)
    (study / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(PlacvolError, match="newer placvol"):
        run(cohort / "scans", study)


def test_a_bad_clinical_table_stops_the_run_before_any_scan(cohort, tmp_path):
    (tmp_path / "clinical.csv").write_text("id,ga\nsim0001,12+7\n")
    with pytest.raises(PlacvolError, match=r"12\+7"):
        run(cohort / "scans", tmp_path / "study", clinical=tmp_path / "clinical.csv")
    assert not (tmp_path / "study").exists()


def test_a_killed_run_resumes_to_the_same_table(cohort, drafts, preset, tmp_path):
    script = (
        "import os, sys; from placvol.api import run\n"
        "run(*sys.argv[1:], progress=lambda task, done, total: done == 5 and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, cohort / "scans", tmp_path]).returncode == 9
    assert measured(cohort / "scans", tmp_path, pipeline=preset) == 7
    assert (tmp_path / "volumes.csv").read_bytes() == (drafts / "volumes.csv").read_bytes()


@pytest.mark.parametrize("extension", ["nii.gz", "nrrd"])
def test_the_stages_one_by_one_equal_the_run(cohort, drafts, tmp_path, placvol, extension):
    image, raw, mask = (tmp_path / f"{name}.{extension}" for name in ("image", "raw", "sim0002"))
    placvol("convert", cohort / "scans/sim0002.vol", "-o", image)
    placvol("segment", image, "-o", raw, "--raw")
    placvol("postprocess", raw, "-o", mask)
    placvol("measure", mask, "-o", tmp_path / "volumes.csv")
    expected = read_mask(drafts / "masks/sim0002.nii.gz")
    assert np.array_equal(read_mask(mask).array, expected.array) and read_mask(mask).grid.matches(expected.grid)
    columns = ["status", "reason", "volume_ml", "position", "simulated"]
    assert table(tmp_path / "volumes.csv")[columns].equals(table(drafts / "volumes.csv")[columns][1:2])
