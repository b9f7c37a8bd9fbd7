import json
import shutil

import numpy as np
import pandas as pd
import pytest

from placvol.annotate.mirror import mirrored
from placvol.errors import PlacvolError
from placvol.image import Grid, Image
from placvol.read.itk import read_mask, write_image
from placvol.study.masks import measure
from placvol.study.review import review
from placvol.study.run import run
from placvol.study.verdicts import Verdict, read_verdicts

IDS = ["sim0001", "sim0002", "sim0003", "sim0004"]


def table(path):
    return pd.read_csv(path, index_col="id", dtype={"reason": str, "reviewer": str}).fillna(
        {"reason": "", "reviewer": ""}
    )


@pytest.fixture(scope="module")
def finished(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    (folder / "scans").mkdir()
    for name in IDS:
        shutil.copy(cohort / f"scans/{name}.vol", folder / "scans")
    (folder / "scans/broken.vol").touch()
    run(folder / "scans", folder / "study", jobs=1)
    # Moved, so that a copy of it cannot lean on the original.
    return folder.rename(folder.with_name("moved"))


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    """A run of four scans and a broken file, in the working folder. Its workers are this process, for speed."""
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for module in "placvol.workers", "placvol.study.batch":
        monkeypatch.setattr(f"{module}.in_workers", lambda function, items, *_: enumerate(map(function, items)))
    return tmp_path / "study"


def decide(study, text, **settings):
    (study.parent / "decisions.csv").write_text(text)
    return review(study, study.parent / "decisions.csv", **{"reviewer": "rater1"} | settings)


def draw_box(study, name, path, side=40):
    """A cube in the middle of the scan. Returns its volume."""
    grid = read_mask(study / f"drafts/{name}.nii.gz").grid
    array = np.zeros(grid.shape, np.uint8)
    array[tuple(slice(length // 2, length // 2 + side) for length in grid.shape)] = 255
    write_image(Image(array, grid), path)
    return pytest.approx(side**3 * 0.6**3 / 1000, abs=1e-3)


def outline_of(study, name):
    records = map(json.loads, (study / "scans.jsonl").read_text().splitlines())
    return [record["shown_key"] for record in records if record["id"] == name][-1]


def test_decisions_and_corrections_reach_every_output_and_outlast_a_run(cohort, study, tmp_path, placvol):
    shutil.copy(cohort / "clinical.csv", tmp_path)
    command = "run", "scans", "-o", study, "--clinical", "clinical.csv"
    placvol(*command)
    drafts, picture = table(study / "volumes.csv"), (study / "overlays/sim0003.jpg").read_bytes()
    box_ml = draw_box(study, "sim0003", tmp_path / "box.nrrd")
    (tmp_path / "d.csv").write_text(
        "id,decision,corrected_mask,reviewer\nsim0001,accept,,rater2\nsim0002,Reject,,\nsim0003,,box.nrrd,\nsim0004,,,\n"
    )
    assert "2 accepted, 1 rejected" in placvol("review", study, "d.csv", "--reviewer", "rater1")

    volumes = table(study / "volumes.csv")
    assert volumes["status"].tolist() == ["failed", "ok", "rejected", "ok", "review"]
    assert volumes["reviewer"].tolist() == ["", "rater2", "rater1", "rater1", ""]
    assert volumes["volume_ml"]["sim0003"] == box_ml and np.isnan(volumes["volume_low_ml"]["sim0003"])
    assert volumes["draft_ml"].equals(drafts["volume_ml"])
    assert (study / "overlays/sim0003.jpg").read_bytes() != picture
    assert table(study / "mom.csv")["volume_ml"].to_dict() == {
        "sim0001": drafts["volume_ml"]["sim0001"],
        "sim0003": box_ml,
    }
    assert "1 accepted as drafted, 1 corrected and 1 rejected" in (study / "methods.txt").read_text()
    log = table(study / "review_log.csv")
    assert log["previous_ml"]["sim0003"] == drafts["volume_ml"]["sim0003"] and log["time"].str.endswith("+00:00").all()
    measured = [(each.status, each.volume_ml) for each in measure(study, tmp_path / "again.csv")]
    assert measured == list(zip(volumes["status"], volumes["volume_ml"], strict=True))[1:]

    before = (study / "volumes.csv").read_bytes()
    assert "0 accepted, 0 rejected" in placvol("review", study, "d.csv", "--reviewer", "rater1")
    (tmp_path / "box.nrrd").unlink()
    shutil.rmtree(study / "masks")
    placvol(*command)
    assert (study / "volumes.csv").read_bytes() == before
    assert read_mask(study / "masks/sim0003.nii.gz").volume_ml() == box_ml

    (tmp_path / "clinical.csv").rename(tmp_path / "elsewhere.csv")
    assert "--clinical" in placvol("review", study, status=1)


def test_a_mask_edited_in_place_waits_for_review_and_can_be_cleared(study):
    draft_ml = table(study / "volumes.csv")["volume_ml"]
    decide(study, "id,decision\nsim0001,accept")
    box_ml = draw_box(study, "sim0001", study / "masks/sim0001.nii.gz")
    write_image(read_mask(study / "masks/sim0002.nii.gz"), study / "masks/sim0002.nii.gz")  # only saved again
    result = run("scans", study)
    assert result.volumes["id"][result.volumes["reason"].str.contains("mask_edited")].tolist() == ["sim0001"]
    assert result.volumes["status"][1] == "review" and "masks that you edited (1)" in result.next_step

    (applied,) = review(study, reviewer="rater2").applied
    assert applied.corrected and table(study / "volumes.csv")["volume_ml"]["sim0001"] == box_ml
    second_ml = draw_box(study, "sim0001", study / "masks/sim0001.nii.gz", side=30)
    volumes = decide(study, "id,decision\nsim0001,clear").study.volumes
    assert volumes["status"][1] == "review" and volumes["volume_ml"][1] == draft_ml["sim0001"]
    assert read_mask(study / "masks/sim0001.nii.gz").volume_ml() == pytest.approx(draft_ml["sim0001"], abs=1e-3)
    assert read_mask(study / "edited/sim0001.nii.gz").volume_ml() == second_ml
    assert read_mask(study / f"reviewed/{applied.outline_key}.nii.gz").volume_ml() == box_ml


def test_a_new_method_keeps_what_was_accepted_and_takes_no_decision_on_an_old_draft(study, tmp_path):
    before, shown = table(study / "volumes.csv")["volume_ml"], outline_of(study, "sim0003")
    decide(study, "id,decision\nsim0001,accept\nsim0002,reject")
    (tmp_path / "other.toml").write_text("[postprocess]\nclosing_radius = 0\nsmallest_part = 0")
    after = run("scans", study, pipeline="other.toml").volumes.set_index("id")
    assert (after["draft_ml"][IDS] != before[IDS]).all()
    assert after["status"][IDS].tolist() == ["ok", "rejected", "review", "review"]
    assert after["volume_ml"]["sim0001"] == before["sim0001"] and "new draft" in after["message"]["sim0002"]
    assert read_mask(study / "masks/sim0001.nii.gz").volume_ml() == pytest.approx(before["sim0001"], abs=1e-3)

    result = decide(study, f"id,decision,outline\nsim0003,accept,{shown}\nsim0004,accept,{shown}\nbroken,accept,")
    assert result.skipped == ["broken", "sim0003", "sim0004"] and not result.applied


def test_a_decision_holds_only_while_the_id_names_the_same_image(cohort, study, tmp_path):
    box_ml = draw_box(study, "sim0001", tmp_path / "box.nii.gz")
    decide(study, "id,decision,mask\nsim0001,accept,box.nii.gz\nsim0002,accept,")
    edit_ml = draw_box(study, "sim0003", study / "masks/sim0003.nii.gz", side=30)
    shutil.copy(cohort / "scans/sim0005.vol", "scans/sim0001.vol")
    shutil.copy(cohort / "scans/sim0002.vol", "scans/sim0003.vol")
    volumes = run("scans", study).volumes.set_index("id")
    assert (volumes["status"][IDS] == "review").all() and volumes["volume_ml"]["sim0001"] != box_ml
    assert "changed_since_review" in volumes["reason"]["sim0001"] and "duplicate" in volumes["reason"]["sim0002"]
    assert read_mask(study / "edited/sim0003.nii.gz").volume_ml() == edit_ml

    shutil.copy(cohort / "scans/sim0001.vol", "scans")
    volumes = run("scans", study).volumes.set_index("id")
    assert volumes["status"]["sim0001"] == "ok" and volumes["volume_ml"]["sim0001"] == box_ml


def test_validation_judges_the_drafts_even_when_the_references_correct_them(cohort, study):
    first = run("scans", study, reference=cohort / "masks").validation
    pairs = (study / "validation.csv").read_bytes()
    result = decide(study, "id,mask\n" + "\n".join(f"{name},{cohort}/masks/{name}.nii.gz" for name in IDS))
    assert result.study.volumes["corrected"].sum() == 4
    assert result.study.validation == first == run("scans", study, reference=cohort / "masks").validation
    assert (study / "validation.csv").read_bytes() == pairs


def test_without_the_scan_a_correction_counts_and_shows_no_old_picture(study, tmp_path):
    box_ml = draw_box(study, "sim0001", tmp_path / "box.nii.gz")
    (tmp_path / "scans").rename(tmp_path / "away")
    result = decide(study, "id,mask\nsim0001,box.nii.gz").study
    assert result.volumes["volume_ml"][1] == box_ml and any("no picture" in each for each in result.warnings)
    assert not (study / "overlays/sim0001.jpg").exists()
    run("away", study)
    assert (study / "overlays/sim0001.jpg").exists()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("sim9,accept,", 'no scan "sim9"'),
        ("sim0002,maybe,", '"maybe" is not accept'),
        ("sim0001,reject,", "earlier row"),
        ("sim0002,accept,absent.nii", "no file"),
        ("sim0002,clear,empty.nii", "takes no mask"),
        ("sim0002,accept,empty.nii", "it is empty"),
        ("sim0002,accept,far.nii", "outside its scan"),
        ("sim0002,accept,scans/sim0002.vol", "not a NIfTI"),
    ],
)
def test_one_faulty_row_and_nothing_is_applied(study, tmp_path, row, cause):
    far = Grid((9, 9, 9), (1, 1, 1), (500, 0, 0))
    for name, value in ("empty", 0), ("far", 1):
        write_image(Image(np.full(far.shape, value, np.uint8), far), tmp_path / f"{name}.nii")
    with pytest.raises(PlacvolError, match=cause):
        decide(study, f"id,decision,mask\nsim0001,accept,\n{row}\n")
    assert not (study / "reviewed").exists()


def test_an_erased_mask_cannot_be_accepted_and_can_be_rejected(study):
    draw_box(study, "sim0001", study / "masks/sim0001.nii.gz", side=0)
    with pytest.raises(PlacvolError, match="or reject the scan"):
        review(study, reviewer="rater1")
    volumes = decide(study, "id,decision\nsim0001,reject").study.volumes
    assert volumes["status"][1] == "rejected" and volumes["volume_ml"][1] == volumes["draft_ml"][1] > 0
    assert read_mask(study / "edited/sim0001.nii.gz").volume_ml() == 0


def test_an_edit_in_place_is_checked_like_any_correction(cohort, study):
    path, truth = study / "masks/sim0001.nii.gz", read_mask(cohort / "masks/sim0001.nii.gz")
    slices = np.zeros_like(truth.array)
    slices[:, ::10], slices[..., ::10] = truth.array[:, ::10], truth.array[..., ::10]
    for mask, cause in (Image(slices, truth.grid), "only strokes or slices"), (mirrored(truth), "outside masks/"):
        write_image(mask, path)
        with pytest.raises(PlacvolError, match=cause):
            review(study, reviewer="rater1", slicerheart=True)
    box_ml = draw_box(study, "sim0001", path, side=20)
    result = decide(study, "id,mask\nsim0001,study/../study/masks/sim0001.nii.gz", slicerheart=True).study
    assert result.volumes["volume_ml"][1] == box_ml and "implausible volume" in " ".join(result.warnings)
    assert result.volumes["status"][1] == "ok" and not (study / "edited").exists()


def test_work_that_would_be_passed_over_is_named(study, tmp_path):
    assert not decide(study, "id,decision\nsim0001,reject\nsim0002,reject").study.warnings
    draw_box(study, "sim0003", study / "masks/sim0003.nii.seg.nrrd")
    (tmp_path / "scans/sim0002.vol").rename(tmp_path / "scans/renamed.vol")
    assert "does not apply: renamed." in run("scans", study).warnings[0]
    warnings = " ".join(decide(study, "id,decision\nsim0001,accept").study.warnings)
    for words in "does not apply: renamed.", "corrected_mask: sim0003.nii.seg.nrrd.", "review_log.csv: sim0001.":
        assert words in warnings


def test_a_damaged_or_newer_log_is_never_passed_over(study, tmp_path):
    with pytest.raises(PlacvolError, match="not the folder of a finished run"):
        review(tmp_path / "scans")
    (applied,) = decide(study, "id,decision\nsim0001,accept").applied
    (study / f"reviewed/{applied.outline_key}.nii.gz").unlink()
    log = study / "reviewed/decisions.json"
    for text, cause in (log.read_text(), "is missing"), ("{", "damaged"), ('{"format_version": 2}', "newer"):
        log.write_text(text)
        with pytest.raises(PlacvolError, match=cause):
            run("scans", study)
    shutil.rmtree(study / "reviewed")
    with pytest.raises(PlacvolError, match="decisions.json is missing"):
        run("scans", study)
    assert len(table(study / "review_log.csv")) == 1


def test_a_table_that_a_spreadsheet_saved_again(tmp_path):
    rows = [
        "ID;Decision;Corrected mask;Reviewer;Note;Outline",
        "7;ACCEPT ;;équipe;;va-1",
        ";;;;;",
        "'=1;reject;NA;;a, b;",
    ]
    (tmp_path / "d.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    verdicts, notes = read_verdicts(tmp_path / "d.csv", {"007": "va", "=1": "vb"})
    assert verdicts == {"007": Verdict("accept", None, "équipe", "", "va-1"), "=1": Verdict("reject", note="a, b")}
    assert "7 as 007" in notes[0]
    (tmp_path / "d.csv").write_text("\r\n".join(rows), encoding="cp1252")
    with pytest.raises(PlacvolError, match='Save it as "CSV UTF-8" or as .xlsx.$'):
        read_verdicts(tmp_path / "d.csv", {})
