"""How a run scales, on tiny distinct scans and a model of one layer, so that placvol's own costs show.

    python benchmarks/scale.py [--part flat|workers|repeat] [--share 0.1]

flat:    time per scan and peak memory, at 100 and at 1,000 scans
workers: two workers against one single-threaded worker, on simulated scans with the bundled model
repeat:  the same command again over 10,000 finished scans, without references and with a mask for each
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from placvol.files import checksum
from placvol.simulate.cohort import simulate
from placvol.study.folder import RunFolder
from placvol.study.journal import file_state, read_journal, reference_state, write_journal
from placvol.study.run import run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny_study  # noqa: E402

COMMAND = [sys.executable, "-c", "from placvol_cli.main import main; main()", "run"]
SAMPLE_S = 0.05


@dataclass
class Cost:
    wall_s: float = 0
    cpu_s: dict[tuple[int, int], float] = field(default_factory=dict)  # by process and thread
    peak_mb: dict[str, float] = field(default_factory=lambda: {"main": 0, "worker": 0})

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s ({sum(self.cpu_s.values()):.1f} s of CPU)"


def cost(*arguments: object) -> Cost:
    """Of the whole command, from outside it. Memory and CPU time are sampled."""
    spent, started = Cost(), time.perf_counter()
    with psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL) as main:
        while main.poll() is None:
            with suppress(psutil.Error, OSError):
                for process in main, *main.children():
                    role = "main" if process is main else "worker"
                    spent.peak_mb[role] = max(spent.peak_mb[role], process.memory_info().rss / 1e6)
                    for thread in process.threads():
                        key = 0 if process is main else process.pid, thread.id
                        spent.cpu_s[key] = thread.user_time + thread.system_time
            time.sleep(SAMPLE_S)
    spent.wall_s = time.perf_counter() - started
    if main.returncode:
        sys.exit("The run failed.")
    return spent


def flat(folder: Path, share: float) -> None:
    model = tiny_study.write_model(folder / "model")
    for count in round(100 * share), round(1000 * share):
        scans, study = tiny_study.write_scans(folder / f"scans{count}", count), RunFolder(folder / f"study{count}")
        spent = cost(scans, "-o", study.path, "--model", model, "--jobs", 1)
        # The last scans are where a cost that grows would show, and they are clear of the start's fixed cost.
        finished = sorted(path.stat().st_mtime for path in (study.path / "masks").iterdir())[-round(90 * share) :]
        print(
            f"{count} scans: {spent}; {1000 * (finished[-1] - finished[0]) / (len(finished) - 1):.1f} ms a scan over "
            f"the last {len(finished)}; "
            f"peak {spent.peak_mb['main']:.0f} MB main, {spent.peak_mb['worker']:.0f} MB worker"
        )


def workers(folder: Path, share: float) -> None:
    count = round(100 * share)
    simulate(folder / "cohort", count, seed=1, probe=(64, 80, 160))
    one, two = (cost(folder / "cohort/scans", "-o", folder / f"study{jobs}", "--jobs", jobs) for jobs in (1, 2))
    rates = []
    for jobs in 1, 2:
        finished = sorted(path.stat().st_mtime for path in (folder / f"study{jobs}/masks").iterdir())
        rates.append((count - jobs) / (finished[-1] - finished[jobs - 1]))
    assert checksum(folder / "study1/volumes.csv") == checksum(folder / "study2/volumes.csv")
    print(f"{count} simulated scans: one worker {one}, two {two}")
    print(f"Ratio: {one.wall_s / two.wall_s:.2f} for the whole command, {rates[1] / rates[0]:.2f} while measuring")
    busiest = {}
    for (process, _), seconds in one.cpu_s.items():
        busiest[process] = max(busiest.get(process, 0), seconds)
    print(f"With --jobs 1, {sum(busiest.values()) / sum(one.cpu_s.values()):.1%} of the CPU time is in main threads")


def repeat(folder: Path, share: float) -> None:
    """A repeat opens no image, so 50 scans are really measured and the others get copies of their results."""
    count, scans, masks, study = round(10_000 * share), folder / "scans", folder / "masks", RunFolder(folder / "study")
    model = tiny_study.write_model(folder / "model")
    run(tiny_study.write_scans(scans, 50), study.path, model=model)
    run(scans, study.path, model=model, reference=shutil.copytree(study.path / "masks", masks))
    records = list(read_journal(study.journal).values())
    for number in range(50, count):
        like, name = records[number % 50], f"s{number}"
        scan, reference = scans / f"{name}.vol", masks / f"{name}.nii.gz"
        scan.write_bytes((scans / f"{like.id}.vol").read_bytes() + name.encode())
        os.link(masks / f"{like.id}.nii.gz", reference)
        for file in study.mask, study.draft, lambda each: study.pictures(each)[0], lambda each: study.pictures(each)[1]:
            os.link(file(like.id), file(name))
        states = {"file_state": file_state(scan), "reference_state": reference_state(reference, False)}
        content = {"sha256": checksum(scan), "fingerprint": hashlib.sha256(name.encode()).hexdigest()[:16]}
        records.append(replace(like, id=name, **states, **content))
    write_journal(study.journal, records)
    journal = checksum(study.journal)
    for label, more in ("", ()), (", each with a reference", ("--reference", masks)):
        spent = cost(scans, "-o", study.path, "--model", model, *more)
        assert checksum(study.journal) == journal, "some scans were redone"
        print(f"Repeat over {count} finished scans{label}: {spent}; peak {spent.peak_mb['main']:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (flat, workers, repeat)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--share", type=float, default=1, help="of the full number of scans")
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch).resolve(), arguments.share)
