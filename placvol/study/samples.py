"""The scans that a run asks the user to label: a random sample to validate on, and another to learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from placvol.files import TEMPORARY_PREFIX, checksum
from placvol.measure.settings import ValidationLimits
from placvol.read.discover import Source
from placvol.study.folder import TRAINING_SCANS, RunFolder
from placvol.study.journal import Record
from placvol.study.outlines import write_grey_again
from placvol.study.validation import propose_sample, why_not_counted
from placvol.tables.write import write_csv
from placvol.workers import Progress, all_in_workers


@dataclass(frozen=True)
class Samples:
    validation: list[str]
    training: list[str]


def propose(
    scans: pd.DataFrame, earlier: dict[str, Any], referenced: Sequence[str], limits: ValidationLimits
) -> Samples:
    """What an `earlier` run proposed stands, since the user may be drawing on it. No woman is in both samples."""
    validation = earlier.get("proposed_sample", [])
    if scans["id"].isin(validation).sum() != limits.min_scans:
        validation = propose_sample(scans, limits)
    reserved = scans["subject"][scans["id"].isin([*validation, *referenced])]
    standing = scans["id"].isin(earlier.get("training_sample", []))
    in_validation = scans["subject"].isin(scans["subject"][scans["id"].isin(validation)])
    usable = (why_not_counted(scans) == "") & (scans["decision"] != "reject") & ~scans["subject"].isin(reserved)
    free = scans[(usable | standing) & ~in_validation & scans["volume_ml"].notna()]
    return Samples(validation, informative_sample(free, free["id"][standing[free.index]].tolist()))


def informative_sample(scans: pd.DataFrame, chosen: Sequence[str] = (), count: int = TRAINING_SCANS) -> list[str]:
    """Add to `chosen`, one woman at a time, the scan that is both most doubtful and least like those so far."""
    if scans.empty:
        return []
    kinds = pd.get_dummies(scans[["position", "scanner"]]), scans["reasons"].map(";".join).str.get_dummies(";")
    traits = np.column_stack([2 * scans["volume_ml"].rank(pct=True), *kinds]).astype(float)
    # A model that finds nothing reports no doubt, and may have the most to learn.
    doubt = scans["doubt"].mask(scans["volume_ml"] == 0, 1).rank(pct=True).to_numpy()
    ids, subjects = scans["id"].tolist(), scans["subject"].to_numpy()
    distance, picked = np.full(len(scans), 10.0), [ids.index(name) for name in chosen]
    for turn in range(count):
        if turn == len(picked):
            if not distance.any():
                break
            picked.append(int(np.argmax(distance * doubt**4)))
        distance = np.minimum(distance, np.linalg.norm(traits - traits[picked[turn]], axis=1) + 0.01)
        distance[subjects == subjects[picked[turn]]] = 0
    return sorted(ids[index] for index in picked)


def write_samples(
    folder: RunFolder,
    scans: pd.DataFrame,
    samples: Samples,
    earlier: dict[str, Any],
    image: Callable[[str], Path] | None = None,
) -> dict[str, Any]:
    """Write both tables, and return what the next run must know. A manifest that the user has changed stays.

    `image` finds the image to draw on, if that is not the one in to_label/.
    """

    def listing(ids: list[str], purpose: str) -> pd.DataFrame:
        rows = scans.loc[scans["id"].isin(ids), ["id", "subject"]]
        files: dict[str, Callable[[str], Path]] = {
            "image": image or folder.grey,
            "mask": partial(folder.drawn, purpose),
        }
        return rows.assign(**{
            column: [place(name).relative_to(folder.path).as_posix() for name in rows["id"]]
            for column, place in files.items()
        })  # fmt: skip

    write_csv(listing(samples.validation, "validation"), folder.path / "validation_sample.csv")
    manifest, written = folder.path / "training_sample.csv", earlier.get("training_sample_sha256")
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=folder.path) as scratch:
        write_csv(listing(samples.training, "training"), new := Path(scratch, manifest.name))
        # A run that was killed may have written this same table, and not its checksum.
        if checksum(manifest) in (written, checksum(new)) if manifest.exists() else samples.training:
            written = checksum(new.replace(manifest))
    return {
        "proposed_sample": samples.validation,
        "training_sample": samples.training,
        "training_sample_sha256": written,
    }


def write_images(
    folder: RunFolder,
    samples: Samples,
    sources: Sequence[Source],
    records: Sequence[Record],
    jobs: int | None,
    progress: Progress,
) -> None:
    """The grey images that are not there yet, and the folders for the masks drawn on them."""
    for purpose, ids in vars(samples).items():
        for name in ids:
            folder.drawn(purpose, name).parent.mkdir(parents=True, exist_ok=True)
    wanted = {name for name in (*samples.validation, *samples.training) if not folder.grey(name).exists()}
    tasks: list[tuple[Path, Record]] = [
        (source.path, record)
        for source, record in zip(sources, records, strict=True)
        if source.id in wanted and record.image_key and source.path.exists()
    ]
    if tasks:
        all_in_workers(partial(write_grey_again, folder), tasks, jobs, "Writing images to draw on", progress)
