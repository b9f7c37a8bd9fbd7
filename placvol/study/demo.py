"""`placvol demo`: simulate a small cohort, and run a whole study on it."""

from pathlib import Path

from placvol.simulate.cohort import simulate
from placvol.simulate.scan import SMALL
from placvol.study.run import Study, run
from placvol.workers import Progress, silent


def demo(output: str | Path, count: int = 120, *, jobs: int | None = None, progress: Progress = silent) -> Study:
    """The study goes in `output`, and the simulated cohort in its folder `simulated`."""
    cohort = Path(output) / "simulated"
    if not (cohort / "manifest.csv").exists():
        simulate(cohort, count, probe=SMALL, jobs=jobs, progress=progress)
    return run(
        cohort / "scans",
        output,
        clinical=cohort / "clinical.csv",
        reference=cohort / "masks",
        jobs=jobs,
        progress=progress,
    )
