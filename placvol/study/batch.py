"""Measure every scan that has no current result, and bring masks and pictures up to date."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from placvol import __version__
from placvol.preset import Preset
from placvol.read.discover import Source
from placvol.segment.card import Card
from placvol.study.decisions import History, by_scan, read_log
from placvol.study.folder import RunFolder
from placvol.study.journal import Record, file_state, read_journal, write_journal
from placvol.study.outlines import is_settled, settle_task
from placvol.study.scan import Comparison, Job, process
from placvol.workers import Lost, Progress, all_in_workers, in_workers, threads_each

# These may pass by themselves, so the next run tries again.
_PASSING = {"crashed", "timed_out", "out_of_memory", "unreadable", "missing"}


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
) -> tuple[list[Record], dict[str, Comparison]]:
    """A record for each source, in order, and a comparison for each that has a reference mask."""
    method = preset.method
    deciding = f"{__version__} {card.identity()} {card.interval_scale} {method.model_dump_json()}"
    key = hashlib.sha256(deciding.encode()).hexdigest()[:16]
    records, histories = read_journal(folder.journal), by_scan(read_log(folder))
    write_journal(folder.journal, records.values())  # so that no new line joins a broken one
    pending = [
        source
        for source in sources
        if rehash
        or source.id in references
        or not _is_current(records.get(source.id), source, folder, key, histories[source.id])
    ]
    threads = threads_each(jobs, len(pending))
    work = [
        Job(
            source, folder, model, method, key, threads, records.get(source.id), references.get(source.id),
            histories[source.id], keep_grey, slicerheart,
        )
        for source in pending
    ]  # fmt: skip

    comparisons = dict.fromkeys(references, Comparison())
    progress("Measuring", 0, len(work))
    with folder.journal.open("a", encoding="utf-8", buffering=1) as journal:
        for done, (index, result) in enumerate(in_workers(process, work, jobs, preset.run.time_limit_s), 1):
            source = pending[index]
            if isinstance(result, Lost):
                result = (
                    Record(source.id, key, "", "").failed(result.code, f"{source.path.name}: {result.message}"),
                    None,
                )
            records[source.id], comparison = result
            if comparison:
                comparisons[source.id] = comparison
            journal.write(records[source.id].line())
            progress("Measuring", done, len(work))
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


def _is_current(record: Record | None, source: Source, folder: RunFolder, key: str, history: History) -> bool:
    if not record or record.key != key or record.file_state != file_state(source.path):
        return False
    if record.volume_ml is None:
        return _PASSING.isdisjoint(record.reasons)
    return is_settled(folder, record, history) and folder.draft(record.id).exists()
