"""Apply one stage to a file, or to every file of a folder, and account for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from placvol.errors import PlacvolError, ScanError
from placvol.files import TEMPORARY_PREFIX, clear_leftovers
from placvol.measure.status import Stamp
from placvol.read.manifest import TABLE_EXTENSIONS
from placvol.workers import Lost, Progress, in_workers

_OWN_FOLDER = ".placvol"  # marks a folder whose files a stage may replace


@dataclass(frozen=True)
class Outcome:
    """What became of one input. `status` is empty for a grey image, and for a mask from elsewhere."""

    id: str = ""
    status: str = ""
    reason: str = ""
    volume_ml: float | None = None
    position: str = ""
    simulated: int = 0
    message: str = ""
    more: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, stamp: Stamp | None, volume_ml: float | None = None, **fields: Any) -> "Outcome":
        if stamp:
            fields |= {"status": stamp.status, "reason": ";".join(stamp.reasons), "position": stamp.position}
            fields["simulated"] = int(stamp.simulated)
        return cls(volume_ml=volume_ml and round(volume_ml, 3), **fields)

    def row(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "more"} | dict(self.more)


Stage = Callable[..., Outcome]  # takes the input's path, and then those of its outputs


def is_collection(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in TABLE_EXTENSIONS


def on_file(stage: Stage, source: Path, *targets: Path | None) -> list[Outcome]:
    """A fault of the file is raised."""
    refuse_inputs([source], targets)
    return [replace(stage(source, *targets), id=source.name)]


def on_each(
    stage: Stage,
    sources: Mapping[str, Path],
    folders: Sequence[Path | None],
    extension: str,
    jobs: int | None,
    progress: Progress,
) -> list[Outcome]:
    """A fault of one file becomes its outcome. Each writes `id` + `extension` in each of `folders`."""
    tasks = [(path, *(folder and folder / (name + extension) for folder in folders)) for name, path in sources.items()]
    refuse_inputs(list(sources.values()), [target for _, *targets in tasks for target in targets])
    for folder in filter(None, folders):
        _claim(folder, [folder / (name + extension) for name in sources])

    names, outcomes = list(sources), {}
    progress("Working", 0, len(tasks))
    for index, result in in_workers(partial(_accounted, stage), tasks, jobs):
        if isinstance(result, Lost):
            result = Outcome(status="failed", reason=result.code, message=result.message)
        if result.status == "failed":
            for target in filter(None, tasks[index][1:]):
                target.unlink(missing_ok=True)  # an earlier result must not pass for this one
        outcomes[index] = replace(result, id=names[index])
        progress("Working", len(outcomes), len(tasks))
    return [outcomes[index] for index in range(len(tasks))]


def write_outcomes(outcomes: Sequence[Outcome], path: Path) -> None:
    import pandas as pd  # workers import this module, and need none of these

    from placvol.tables.write import write_csv

    write_csv(pd.DataFrame([outcome.row() for outcome in outcomes]), path)


def _accounted(stage: Stage, paths: tuple[Path | None, ...]) -> Outcome:
    try:
        return stage(*paths)
    except ScanError as error:
        return Outcome(status="failed", reason=error.code, message=str(error))


def refuse_inputs(sources: Sequence[Path], targets: Sequence[Path | None]) -> None:
    taken = {source.resolve() for source in sources}
    for target in filter(None, targets):
        if target.resolve() in taken:
            raise PlacvolError(f"{target} is an input, or another output. Choose a different name for it.")
        taken.add(target.resolve())


def _claim(folder: Path, targets: Sequence[Path]) -> None:
    if not (folder / _OWN_FOLDER).exists() and (taken := next(filter(Path.exists, targets), None)):
        raise PlacvolError(f"{taken} exists, and placvol did not write it there. Choose another output folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _OWN_FOLDER).touch()
    clear_leftovers(folder.rglob(f"{TEMPORARY_PREFIX}*"), older_than_s=3600)  # a newer one may be in use
