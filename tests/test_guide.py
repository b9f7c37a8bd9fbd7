"""Every command of docs/first-study.md, as typed but for the minutes of training."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from slicer_files import write_segmentation

from placvol.api import read_mask
from placvol.evaluate.overlap import dice

GUIDE = Path(__file__).parents[1] / "docs/first-study.md"
SCANS = ["p01", "p02", "p03", "p04"]


def draw_strokes(truth, path):
    inside, strokes = truth.array > 0, np.zeros_like(truth.array)
    for y in np.percentile(np.nonzero(inside)[1], [5, 27, 50, 73, 95]).astype(int):
        strokes[:, y][ndimage.distance_transform_edt(inside[:, y]).round() == 4] = 1
        strokes[:, y][ndimage.distance_transform_edt(~inside[:, y]).round() == 8] = 2
    path.parent.mkdir()
    segments = [("Segment_1", 0, 1), ("Segment_2", 0, 2)]
    write_segmentation(path, [strokes], segments, truth.grid.origin_mm, truth.grid.spacing_mm)


def label_training_scans(truths):
    """A study this small has no women left over from validation, so the user lists two."""
    rows = [{"image": f"../scans/{name}.vol", "mask": truths[name]} for name in SCANS[2:]]
    pd.DataFrame(rows).to_csv("study/training_sample.csv", index=False)


def test_the_guide_leads_from_scans_to_a_reviewed_analysis(cohort, tmp_path, monkeypatch, placvol):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    truths = {name: cohort / f"masks/sim00{name[1:]}.nii.gz" for name in SCANS}
    for name in SCANS:
        shutil.copy(cohort / f"scans/sim00{name[1:]}.vol", f"scans/{name}.vol")
    pd.read_csv(cohort / "clinical.csv").head(4).assign(id=SCANS).to_csv("cohort.csv", index=False)
    draw_strokes(read_mask(truths["p01"]), Path("strokes/p01.seg.nrrd"))
    pd.DataFrame({"id": SCANS, "decision": ["accept"] * 3 + ["reject"]}).to_csv("decisions.csv", index=False)

    for command in re.findall(r"^    placvol (.*)$", GUIDE.read_text(), re.MULTILINE):
        if command.startswith("train"):
            label_training_scans(truths)
        placvol(*command.replace("--minutes 15", "--minutes 0.05").split())

    assert dice(read_mask(Path("study/to_label/validation/p01.nii.gz")).array, read_mask(truths["p01"]).array) > 0.8
    volumes = pd.read_csv("study/volumes.csv")
    assert volumes["status"].tolist() == ["ok", "ok", "ok", "rejected"] and volumes["used_in_training"].sum() == 1
    assert pd.read_csv("study/validation.csv")["dice"].item() > 0.7
    assert pd.read_csv("second-analysis/mom.csv")["id"].tolist() == SCANS[:3]
