"""Measure every scan that has no current result, and bring masks and pictures up to date."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from placvol import __version__
from placvol.preset import Preset
from placvol.read.discover import Source
from placvol.segment.card import Card
from placvol.study.decisions import History, by_scan, read_log
from placvol.study.folder import RunFolder
from placvol.study.journal import PASSING, Record, file_state, read_journal, reference_state, write_journal
from placvol.study.outlines import is_edited, is_settled, settle_task
from placvol.study.scan import Comparison, Job, process
from placvol.workers import Lost, Progress, Spread, all_in_workers, in_workers, threads_each


def measure_scans(
    sources: Sequence[Source],
    folder: RunFolder,
    model: Path,
    card: Card,
    preset: Preset,
    references: Mapping[str, Path],
    *,
    keep_grey: bool = False,
    slicerheart: bool = False,
    jobs: int | None,
    rehash: bool,
    progress: Progress,
    spread: Spread | None = None,
) -> tuple[list[Record], dict[str, Comparison]]:
    """A record for each source, in order, and a comparison for each that has a reference mask.

    `spread` takes the place of this computer's workers.
    """
    method, identity = preset.method, card.identity()
    deciding = f"{__version__} {identity} {card.interval_scale} {method.model_dump_json()}"
    key = hashlib.sha256(deciding.encode()).hexdigest()[:16]
    records, histories = read_journal(folder.journal), by_scan(read_log(folder))
    write_journal(folder.journal, records.values())  # so that no new line joins a broken one
    pending = [
        source
        for source in sources
        if rehash
        or not _is_current(records.get(source.id), source, folder, key, histories[source.id])
        or _awaits_comparison(records[source.id], references.get(source.id), slicerheart)
    ]
    threads = 1 if spread else threads_each(jobs, len(pending))
    work = [
        Job(
            source, folder, model, method, key, threads, records.get(source.id), references.get(source.id),
            histories[source.id], keep_grey, slicerheart, identity,
        )
        for source in pending
    ]  # fmt: skip

    progress("Measuring", 0, len(work))
    limit_s = preset.run.time_limit_s
    with folder.journal.open("a", encoding="utf-8", buffering=1) as journal:
        for done, (index, result) in enumerate(
            spread(process, work, limit_s) if spread else in_workers(process, work, jobs, limit_s), 1
        ):
            record = _lost(work[index], result) if isinstance(result, Lost) else result[0]
            records[record.id] = record
            journal.write(record.line())
            progress("Measuring", done, len(work))
    comparisons = {name: Comparison(*records[name].comparison) for name in sorted(references)}
    return [records[source.id] for source in sources], comparisons


def settle_scans(
    sources: Sequence[Source], records: Mapping[str, Record], folder: RunFolder, jobs: int | None, progress: Progress
) -> list[Record]:
    """Make masks/ and the pictures follow the log of decisions. It needs no model."""
    histories, journal = by_scan(read_log(folder)), read_journal(folder.journal)
    tasks = [
        (record, histories[source.id], source.path)
        for source in sources
        if (record := records[source.id]).image_key and not is_settled(folder, record, histories[source.id])
    ]
    for record in all_in_workers(partial(settle_task, folder), tasks, jobs, "Drawing", progress):
        journal[record.id] = record
    write_journal(folder.journal, journal.values())
    return [journal[source.id] for source in sources]


def _lost(job: Job, lost: Lost) -> Record:
    """A scan with no volume keeps no mask, unless that is the user's edit."""
    record = Record(job.source.id, job.key, "", "")
    with suppress(OSError):  # its name may be what failed
        if not is_edited(job.folder, job.earlier or record, job.history):
            job.folder.mask(record.id).unlink(missing_ok=True)
    return record.failed(lost.code, f"{job.source.path.name}: {lost.message}")


def _awaits_comparison(record: Record, reference: Path | None, slicerheart: bool) -> bool:
    if reference is None or record.volume_ml is None:
        return False
    return record.reference_state != reference_state(reference, slicerheart)


def _is_current(record: Record | None, source: Source, folder: RunFolder, key: str, history: History) -> bool:
    if not record or record.key != key or record.file_state != file_state(source.path):
        return False
    if record.volume_ml is None:
        return PASSING.isdisjoint(record.reasons)
    return is_settled(folder, record, history) and folder.draft(record.id).exists()
