"""Whatever befalls a run, running it again gives the files of an unbroken one."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
import tiny_study
from processes import children, have_ended, wait_until

from placvol.errors import PlacvolError
from placvol.files import checksum
from placvol.read.itk import read_mask, write_image
from placvol.study.journal import read_journal
from placvol.study.run import run
from placvol.workers import Lost

SCANS = 8
COMMAND = [sys.executable, "-c", "from placvol_cli.main import main; main()", "run", "--jobs", "1"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    tiny_study.write_scans(folder / "scans", SCANS)
    (folder / "scans/broken.vol").touch()
    finish(folder, folder / "clean", model=tiny_study.write_model(folder / "model"))
    return folder


@pytest.fixture
def in_process(monkeypatch):
    """Workers are this process, for speed. The list gains the id of each scan that they are given."""
    given = []

    def in_workers(function, jobs, *_):
        given.extend(job.source.id for job in jobs)
        return enumerate(map(function, jobs))

    monkeypatch.setattr("placvol.study.batch.in_workers", in_workers)
    return given


def finish(tiny, output, **settings):
    return run(tiny / "scans", output, **{"model": tiny / "model", "jobs": 1} | settings)


def start(tiny, output, **options):
    arguments = [*COMMAND, tiny / "scans", "-o", output, "--model", tiny / "model"]
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def contents(folder):
    """The journal, the plan and the lock hold times, places or process ids."""
    files = (path for path in folder.rglob("*") if path.is_file())
    varying = "scans.jsonl", "plan.json", ".lock"
    return {path.relative_to(folder): path.name in varying or checksum(path) for path in files}


def test_the_tiny_study_measures_its_balls(tiny):
    volumes = pd.read_csv(tiny / "clean/volumes.csv", index_col="id")["volume_ml"].dropna()
    assert volumes.tolist() == pytest.approx([tiny_study.ball(number).volume_ml for number in range(SCANS)], rel=0.15)


def test_a_run_killed_again_and_again_ends_as_a_clean_one(tiny, tmp_path, in_process):
    def files():
        return sum(len(names) for _, _, names in os.walk(tmp_path))

    # Each kill comes when a random number of files is there, counting those that are half written.
    for count in sorted(random.Random(6).sample(range(1, len(contents(tiny / "clean")) - 8), 3)):
        with start(tiny, tmp_path) as process:
            wait_until(lambda: files() >= count)  # noqa: B023
            workers = children(process)
            process.kill()
        assert process.returncode != 0
        wait_until(lambda: have_ended(workers))  # noqa: B023
    (tmp_path / "masks/.placvol-0123abcd.nii.gz").touch()
    finish(tiny, tmp_path)
    assert len(in_process) < SCANS and contents(tmp_path) == contents(tiny / "clean")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(10))
def test_a_change_of_settings_stopped_at_any_write_can_be_taken_back(tiny, tmp_path, in_process, monkeypatch, seed):
    study = shutil.copytree(tiny / "clean", tmp_path / "study")
    (tmp_path / "other.toml").write_text("[postprocess]\nclosing_radius = 0")
    card = json.loads((shutil.copytree(tiny / "model", tmp_path / "model") / "card.json").read_text())
    (tmp_path / "model/card.json").write_text(json.dumps(card | {"threshold": 0.1}))
    writes, replace = iter(range(2 + seed + 8 * (seed // 5))), os.replace

    def replace_or_die(*paths):
        if next(writes, None) is None:
            raise Killed
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("os.replace", replace_or_die)
        finish(tiny, study, model=tmp_path / "model", pipeline=tmp_path / "other.toml")
    finish(tiny, study)
    assert contents(study) == contents(tiny / "clean")


def test_a_killed_worker_changes_nothing(tiny, tmp_path):
    others, killed = set(children()), []

    def kill(task, done, total):
        if done == 2:
            killed.extend(set(children()) - others)
            killed[-1].kill()

    finish(tiny, tmp_path, progress=kill)
    assert killed and (tmp_path / "volumes.csv").read_bytes() == (tiny / "clean/volumes.csv").read_bytes()
    assert set(children()) <= others


@posix_only
def test_ctrl_c_ends_the_workers_and_says_how_to_go_on(tiny, tmp_path, in_process):
    with start(tiny, tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        workers = wait_until(lambda: children(process))
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().startswith("Interrupted.")
    assert process.returncode == 130 and have_ended(workers)
    finish(tiny, tmp_path)
    assert contents(tmp_path) == contents(tiny / "clean")


@posix_only
def test_a_full_disk_stops_the_run_and_blames_no_scan(tiny, tmp_path, in_process):
    import resource

    with start(tiny, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))) as process:
        message = process.stderr.read()
    assert process.returncode == 1 and "the disk" in message and "Traceback" not in message
    finish(tiny, tmp_path)
    assert contents(tmp_path) == contents(tiny / "clean")


def test_a_lost_scan_keeps_no_mask_and_is_tried_again(tiny, tmp_path, in_process, monkeypatch):
    study = shutil.copytree(tiny / "clean", tmp_path / "study")
    os.utime(study / "masks/s1.nii.gz", (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr("placvol.study.batch.in_workers", lambda *_: [(0, Lost("timed_out", "Slow."))])
        row = finish(tiny, study).volumes.set_index("id").loc["s1"]
    assert (row["status"], row["reason"]) == ("failed", "timed_out") and not (study / "masks/s1.nii.gz").exists()
    finish(tiny, study)
    assert in_process == ["s1"] and contents(study) == contents(tiny / "clean")


def test_references_are_compared_again_only_when_they_change(tiny, tmp_path, in_process):
    study, masks = shutil.copytree(tiny / "clean", tmp_path / "study"), tmp_path / "masks"
    for name in "s1", "s2":
        write_image(read_mask(study / f"masks/{name}.nii.gz"), masks / f"{name}.nii")

    def compared(reference=masks, **settings):
        in_process.clear()
        finish(tiny, study, reference=reference, **settings)
        return in_process, pd.read_csv(study / "validation.csv")["dice"].eq(1).tolist()

    assert compared() == (["s1", "s2"], [True, True])
    assert compared() == ([], [True, True])
    write_image(read_mask(study / "masks/s3.nii.gz"), masks / "s2.nii")
    assert compared() == (["s2"], [True, False])
    assert read_journal(study / "scans.jsonl")["s2"].reference_sha256 == checksum(masks / "s2.nii")
    assert compared(slicerheart=True)[0] == ["s1", "s2"]
    assert compared(shutil.copytree(masks, tmp_path / "others"), slicerheart=True)[0] == ["s1", "s2"]


def test_only_rehash_sees_a_change_that_keeps_size_and_time(tiny, tmp_path, in_process):
    shutil.copytree(tiny, tmp_path, dirs_exist_ok=True)
    changed, before = tmp_path / "scans/s1.vol", (tiny / "scans/s1.vol").stat()
    shutil.copy(tmp_path / "scans/s2.vol", changed)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    for rehash in False, True:
        volumes = finish(tmp_path, tmp_path / "clean", rehash=rehash).volumes
        assert volumes["reason"].str.contains("duplicate").any() == rehash


def test_the_folder_records_what_made_it(tiny):
    record = json.loads((tiny / "clean/run.json").read_text())
    assert record["model"]["weights"] == {"bright.onnx": checksum(tiny / "model/bright.onnx")}
    assert record["settings"]["inference"]["seed"] == record["settings"]["validation"]["seed"] == 0
    assert {"placvol", "python", "onnxruntime"} <= record["versions"].keys()
    volumes = pd.read_csv(tiny / "clean/volumes.csv")
    assert volumes["sha256"].tolist() == [checksum(tiny / f"scans/{name}.vol") for name in volumes["id"]]
    assert read_journal(tiny / "clean/scans.jsonl")["s1"].provider.endswith("ExecutionProvider")


def test_a_model_that_is_replaced_during_a_run_stops_it(tiny, tmp_path, in_process):
    card = shutil.copytree(tiny / "model", tmp_path / "model") / "card.json"
    other = card.read_text().replace('"threshold": 0.7', '"threshold": 0.6')
    with pytest.raises(PlacvolError, match="changed during the run"):
        finish(tiny, tmp_path / "study", model=card.parent, progress=lambda *_: card.write_text(other))
