"""`placvol postprocess` and `placvol measure`: the stages that start from masks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from placvol.files import as_paths
from placvol.measure import postprocess as cleaning
from placvol.measure.settings import Method
from placvol.measure.status import read_stamp
from placvol.preset import Preset, load_preset
from placvol.read.discover import find_masks
from placvol.read.itk import read_mask, write_image
from placvol.study.folder import RunFolder
from placvol.study.outcome import Outcome, is_collection, on_each, on_file, refuse_inputs, write_outcomes
from placvol.workers import Progress, silent


def postprocess(
    mask: str | Path,
    output: str | Path,
    *,
    pipeline: str | Path | Preset = "default",
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Clean a mask to a file, or a folder of them to a folder. Each keeps its status."""
    mask, output = Path(mask), Path(output)
    stage = partial(_postprocess, load_preset(pipeline).method)
    if not is_collection(mask):
        return on_file(stage, mask, output)
    return on_each(
        stage, find_masks([mask], exclude=[output, *_not_masks([mask])]), [output], ".nii.gz", jobs, progress
    )


def _postprocess(method: Method, path: Path, output: Path) -> Outcome:
    cleaned, stamp = cleaning.postprocess(read_mask(path), method.postprocess), read_stamp(path)
    if stamp:
        stamp = replace(stamp, voxels=int(np.count_nonzero(cleaned.mask.array)))
    write_image(cleaned.mask, output, stamp.note() if stamp else "")
    dropped = cleaned.dropped_share > method.quality.max_dropped_share
    message = f"Small parts were dropped: {cleaned.dropped_share:.0%} of the mask." if dropped else ""
    return Outcome.of(stamp, cleaned.mask.volume_ml(), message=message)


def measure(
    masks: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write a table of the volume and status of each mask."""
    given, output = as_paths(masks), Path(output)
    sources, run = find_masks(given, exclude=_not_masks(given)), RunFolder(output.parent)
    refuse_inputs([*given, *sources.values(), *[run.volumes] * run.journal.exists()], [output])
    outcomes = on_each(_measure, sources, [], "", jobs, progress)
    verdicts = _verdicts_of_runs(list(sources.values()))
    for index, (outcome, path) in enumerate(zip(outcomes, sources.values(), strict=True)):
        verdict = verdicts.get(path)
        if verdict and outcome.status and verdict["volume_ml"] == outcome.volume_ml:
            outcomes[index] = replace(outcome, status=verdict["status"], reason=verdict["reason"])
    write_outcomes(outcomes, output)
    return outcomes


def _not_masks(folders: Sequence[Path]) -> list[Path]:
    """Where `segment` puts its attention and uncertainty maps, and all of a run's images but those in masks/."""
    runs = [RunFolder(folder) for folder in folders if RunFolder(folder).journal.exists()]
    maps = [folder / "maps" for folder in folders if (folder / "segments.csv").exists()]
    return maps + [each for run in runs for each in run.image_folders if each.name != "masks"]


def _measure(path: Path) -> Outcome:
    return Outcome.of(read_stamp(path), read_mask(path).volume_ml())


def _verdicts_of_runs(masks: Sequence[Path]) -> dict[Path, dict[str, Any]]:
    """A mask's header has its status as a draft. Validation comes later, and is in its run's table."""
    from placvol.clinical.volumes import read_volumes

    runs = {RunFolder(parent.parent) for path in masks for parent in path.parents if parent.name == "masks"}
    return {
        run.mask(row["id"]): row
        for run in runs
        if run.journal.exists() and run.volumes.exists()
        for row in read_volumes(run.volumes).to_dict("records")
    }
