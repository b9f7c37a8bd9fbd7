import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from misbehaving import misbehave
from processes import children, have_ended, wait_until

from placvol.errors import PlacvolError
from placvol.segment.engine import CPU, load_stage
from placvol.workers import Lost, all_in_workers, in_workers, silent, usable_cores

CUDA = "CUDAExecutionProvider"


def test_a_worker_that_dies_or_hangs_loses_only_its_item():
    results = dict(in_workers(misbehave, ["ok", "ok", "die", "ok", "hang", "ok"], jobs=1, time_limit_s=5))
    assert {index: each.code for index, each in results.items() if isinstance(each, Lost)} == {
        2: "crashed",
        4: "timed_out",
    }
    assert "status 7" in results[2].message
    assert results[0] == results[1] != results[3] != results[5]


def test_a_bug_loses_one_item_and_quotes_nothing():
    (_, lost), (_, result) = in_workers(misbehave, ["bug", "ok"], jobs=1)
    assert lost.code == "internal_error" and "Secret" not in lost.message and result > 0


def test_an_error_is_raised_in_the_caller_and_stops_the_other_workers():
    with pytest.raises(PlacvolError, match="as asked"):
        list(in_workers(misbehave, ["hang", "raise", "hang"], jobs=2))


def test_work_that_needs_every_item_keeps_their_order_or_stops():
    assert all_in_workers(abs, [-3, 2, -1], 2, "Counting", silent) == [3, 2, 1]
    with pytest.raises(PlacvolError, match="Counting stopped at item 2"):
        all_in_workers(misbehave, ["ok", "die"], 1, "Counting", silent)


def test_running_out_of_memory_loses_one_item():
    assert [lost.code for _, lost in in_workers(misbehave, ["fill", "fill_in_c"], jobs=1)] == ["out_of_memory"] * 2


@pytest.mark.parametrize("platform", [sys.platform, "another"])
def test_a_worker_that_is_stuck_in_c_does_not_outlive_its_parent(tmp_path, platform):
    disguise = f"import sys; sys.path[:] = sys.argv[1:]; import placvol.workers as w; sys.platform = {platform!r}"
    script = (
        "import sys, placvol.workers as w; from misbehaving import misbehave\n"
        f"w._START = {disguise!r} + '; w._GRACE_S = -99; w.serve()'\n"
        "list(w.in_workers(misbehave, ['stick ' + sys.argv[1]], 1, float(sys.argv[2])))"
    )
    limit_s = "1000" if platform == "linux" else "100"
    arguments = [sys.executable, "-c", script, tmp_path / "stuck", limit_s]
    with subprocess.Popen(arguments, cwd=Path(__file__).parent) as parent:
        wait_until((tmp_path / "stuck").exists)
        workers = children(parent)
        parent.kill()
    wait_until(lambda: have_ended(workers))


@pytest.mark.parametrize(("granted", "cores"), [("3", 3), ("64", 8), ("", 8), ("2(x3)", 8)])
def test_a_jobs_share_of_the_cores_is_respected(monkeypatch, granted, cores):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", granted)
    assert usable_cores() == cores


@pytest.mark.parametrize(
    ("fault", "switch", "asked"),
    [("", "", [CUDA]), ("load", "", [CUDA, CPU]), ("run", "", [CUDA, CPU]), ("", "1", [CPU])],
)
def test_a_gpu_is_used_while_it_works_and_nothing_remote_ever(monkeypatch, fault, switch, asked):
    """With a stand-in for onnxruntime."""
    requests = []

    def session(_, options, providers, **settings):
        names = [each if isinstance(each, str) else each[0] for each in providers]
        requests.append(names)

        def step(name):
            if name == fault and CUDA in names:
                raise RuntimeError
            return []

        step("load")
        return SimpleNamespace(
            get_providers=lambda: names, get_inputs=list, get_outputs=list, run=lambda *_: step("run")
        )

    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("PLACVOL_CPU_ONLY", switch)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["AzureExecutionProvider", CUDA, CPU])
    monkeypatch.setattr("onnxruntime.InferenceSession", session)
    stage = load_stage(Path(__file__), 1)
    assert stage.run({"image": np.zeros(1)}) == {} and stage.provider == asked[-1]
    assert [names[0] for names in requests] == asked and all(set(names) <= {CUDA, CPU} for names in requests)
