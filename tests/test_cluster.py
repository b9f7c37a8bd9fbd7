"""On a real Dask cluster of separate processes, all held to loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import tiny_study
from processes import children, guarded, have_ended, wait_until

from placvol.errors import PlacvolError
from placvol.study.run import run

pytest.importorskip("distributed")

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
CLIENT = """
import sys
from pathlib import Path
from placvol.cluster import connect
from misbehaving import misbehave
address, shared, limit_s, *orders = sys.argv[1:]
with connect(address, [Path(shared)], print) as spread:
    print(*(getattr(answer, "code", "ok") for _, answer in sorted(spread(misbehave, orders, float(limit_s)))))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    environment, _ = guarded(folder / "guard")
    environment["DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES"] = "0"  # so that one death is enough for blame
    contact = folder / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments, env=environment, **options):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, *arguments], env=env, cwd=folder, **options)
            )
            stack.callback(process.kill)
            return process

        def dask(role, *arguments):
            common = "--scheduler-file", contact, *LOOPBACK
            return start("-m", f"distributed.cli.dask_{role}", *common, *arguments, stderr=subprocess.DEVNULL)

        scheduler = dask("scheduler", "--port", "0")
        address = json.loads(wait_until(lambda: contact.exists() and contact.read_text()))["address"]
        workers = [dask("worker", "--no-nanny", "--nthreads", "1", "--local-directory", folder) for _ in range(2)]

        def client(*orders, shared=folder, limit_s=100):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            return start("-c", CLIENT, address, shared, str(limit_s), *orders, **pipes)

        def busy():
            return [worker for worker in workers if worker.poll() is None and children(worker)]

        yield SimpleNamespace(address=address, scheduler=scheduler, start=start, client=client, busy=busy)


def test_a_run_that_loses_a_dask_worker_equals_a_local_one(cluster, tmp_path):
    scans, model = tiny_study.write_scans(tmp_path / "scans", 6), tiny_study.write_model(tmp_path / "model")
    (scans / "broken.vol").touch()
    run(scans, tmp_path / "local", model=model, jobs=1)

    environment, sockets = guarded(tmp_path / "guard")
    command = "run", scans, "-o", tmp_path / "dask", "--model", model, "--scheduler", cluster.address
    process = cluster.start("-c", "from placvol_cli.main import main; main()", *command, env=environment)
    victim = wait_until(cluster.busy)[0]
    orphans = children(victim)
    victim.kill()
    assert process.wait() == 0
    for name in "volumes.csv", "masks/s3.nii.gz":
        assert (tmp_path / "dask" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()
    reached = {tuple(line.split()[1:]) for line in sockets.read_text().splitlines() if "connect" in line}
    assert reached == {tuple(cluster.address.removeprefix("tcp://").split(":"))}
    assert all(line.split()[1] == "127.0.0.1" for line in sockets.read_text().splitlines())
    wait_until(lambda: have_ended(orphans) and not cluster.busy())


def test_a_crash_or_a_hang_costs_only_its_item(cluster):
    answers = cluster.client("die", "ok", "hang", "bug", limit_s=4).communicate()[0]
    assert answers.split()[-4:] == ["crashed", "ok", "timed_out", "internal_error"]


def test_a_worker_that_cannot_see_the_folder_stops_the_run(cluster, tmp_path):
    assert "A Dask worker cannot see" in cluster.client("ok", shared=tmp_path / "absent").communicate()[0]


def test_no_child_outlives_a_killed_run(cluster):
    wait_until(lambda: not cluster.busy())
    client = cluster.client("hang", limit_s=1000)
    wait_until(cluster.busy)
    client.kill()
    wait_until(lambda: not cluster.busy())


def test_a_run_ends_when_its_scheduler_does(cluster):
    client = cluster.client("hang", limit_s=1000)
    wait_until(cluster.busy)
    cluster.scheduler.kill()
    assert "Run again to resume" in client.communicate(timeout=120)[0]


def test_another_version_on_a_worker_is_refused():
    from placvol.cluster import _checked

    with pytest.raises(PlacvolError, match="Install the same on both"):
        _checked("placvol 0", [], b"")


def test_without_dask_the_command_to_install_it_is_given(tmp_path, monkeypatch, placvol):
    monkeypatch.setitem(sys.modules, "distributed", None)
    scans = tiny_study.write_scans(tmp_path / "scans", 1)
    output = placvol("run", scans, "-o", tmp_path / "study", "--scheduler", "unused", status=1)
    assert 'pip install ".[cluster]"' in output and not (tmp_path / "study").exists()
