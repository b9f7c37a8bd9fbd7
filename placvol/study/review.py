"""`placvol review`: apply a person's decisions and corrected masks to a run, and refresh all that follows."""

import getpass
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from placvol.errors import PlacvolError, ScanError
from placvol.files import TEMPORARY_PREFIX, checksum
from placvol.measure.settings import QualityLimits
from placvol.read.discover import IMAGE_NAME
from placvol.study.batch import settle_scans
from placvol.study.conclude import Study, conclude
from placvol.study.corrections import Correction, take_correction
from placvol.study.decisions import (
    ACCEPT,
    CLEAR,
    REJECT,
    Decision,
    History,
    by_scan,
    read_log,
    standing,
    write_log,
)
from placvol.study.folder import RunFolder
from placvol.study.journal import Record, read_journal
from placvol.study.outlines import copy_file, is_edited, key_in_force, outline_file, set_aside
from placvol.study.plan import Plan, read_plan
from placvol.study.verdicts import Verdict, read_verdicts
from placvol.study.volumes import duplicates, scan_table
from placvol.tables.problems import Problems, listed
from placvol.workers import Progress, silent

_CHANGED = "These decisions were not applied, since the scan or its outline has changed. Review them again"
_UNREAD = "These files in masks/ were not read. Save a correction as <id>.nii.gz, or name it under corrected_mask"


@dataclass(frozen=True, eq=False)
class Review:
    study: Study
    applied: list[Decision]  # those that changed something
    skipped: list[str]  # ids whose rows could not be applied; the study's warnings say why


def review(
    run: str | Path,
    decisions: str | Path | None = None,
    *,
    reviewer: str | None = None,
    clinical: str | Path | None = None,
    slicerheart: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Review:
    """Apply the table `decisions`, and the masks that were edited in the run's masks/. If any is faulty, none is.

    `reviewer` signs the rows that name nobody; by default it is the login name. `clinical` is the run's clinical
    table, if that has moved.
    """
    folder = RunFolder(Path(run).absolute())
    read_plan(folder)  # a folder that is no run's must not be claimed
    with folder.claimed([Path(decisions)] if decisions else []):
        plan, warnings = _with_clinical(read_plan(folder), clinical)
        women, _ = plan.read_women()
        log, records = read_log(folder), _records(folder, plan)
        image_keys = {name: record.image_key for name, record in records.items()}
        verdicts, notes = read_verdicts(Path(decisions), image_keys) if decisions else ({}, [])

        with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=folder.path) as scratch:
            table = scan_table(plan.sources, list(records.values()), plan.card)
            copies, scans = set(table["id"][duplicates(table)]), {each.id: each.path for each in plan.sources}
            sitting = _Sitting(
                folder, Path(scratch), reviewer or _login(), copies, scans, slicerheart, plan.preset.quality
            )
            sitting.consider(records, by_scan(log), verdicts, Problems(decisions or folder.path))
            sitting.keep_files()
        if sitting.applied:
            write_log(folder, [*log, *sitting.applied])
        settled = settle_scans(plan.sources, records, folder, jobs, progress)

        for decision in sitting.applied:
            if not folder.pictures(decision.id)[0].exists():
                sitting.remarks["These have no picture until a run finds their scans"].append(decision.id)
        if unread := _unread_masks(folder, verdicts):
            sitting.remarks[_UNREAD] = unread
        warnings += stranded([*log, *sitting.applied], settled)
        warnings += [*notes, *(f"{remark}: {listed(ids, 10)}." for remark, ids in sitting.remarks.items())]
        return Review(
            conclude(Path(run), plan, settled, women, warnings, jobs, progress), sitting.applied, sitting.skipped
        )


def stranded(log: Sequence[Decision], records: Iterable[Record]) -> list[str]:
    """A warning of scans whose decision stayed behind under an earlier id. A rejected one could now count again."""
    histories, keys = by_scan(log), {record.id: record.image_key for record in records}
    gone = [each for each in log if each.id not in keys]
    decided = {each.image_key for each in gone if standing(histories[each.id], each.image_key)}
    names = [name for name, key in keys.items() if key in decided and not standing(histories[name], key)]
    warning = f"These scans were reviewed under another id, so that decision does not apply: {listed(names, 10)}."
    return [f"{warning} Give them their earlier ids, or review them again."] * bool(names)


@dataclass
class _Sitting:
    """Turns verdicts into decisions. Nothing in the run folder changes until `keep_files`."""

    folder: RunFolder
    scratch: Path
    reviewer: str
    duplicates: set[str]
    scans: Mapping[str, Path]
    slicerheart: bool
    limits: QualityLimits
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    applied: list[Decision] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    outlines: dict[str, Path] = field(default_factory=dict)
    unused_edits: list[str] = field(default_factory=list)

    def consider(
        self,
        records: Mapping[str, Record],
        histories: Mapping[str, History],
        verdicts: Mapping[str, Verdict],
        problems: Problems,
    ) -> None:
        for name, record in records.items():
            edited = record.volume_ml is not None and is_edited(self.folder, record, histories[name])
            if edited or name in verdicts:
                try:
                    self._decide(record, histories[name], verdicts.get(name, Verdict()), edited)
                except ScanError as error:
                    problems.add(f"scan {name}: {error}")
        problems.raise_any()

    def keep_files(self) -> None:
        for key, file in self.outlines.items():
            if not self.folder.kept(key).exists():
                copy_file(file, self.folder.kept(key))
                if file.parent == self.scratch:  # it may soon be the only copy of a person's work
                    with self.folder.kept(key).open("rb+") as kept:
                        os.fsync(kept.fileno())
        for name in self.unused_edits:
            set_aside(self.folder, name)
            self.remarks["The table overrules these edits in masks/, which were moved to edited/"].append(name)

    def _decide(self, record: Record, history: History, verdict: Verdict, edited: bool) -> None:
        if record.volume_ml is None:
            return self._skip(record, "These scans failed, so there is nothing to decide")
        before, key = standing(history, record.image_key), key_in_force(record, history)
        kept = before if before and before.keeps_outline else None
        previous = Correction(key, (kept or record).volume_ml or 0, outline_file(self.folder, record, key))
        in_place = self.folder.mask(record.id)
        named = verdict.mask if verdict.mask and not (in_place.exists() and verdict.mask.samefile(in_place)) else None
        drawn = named or (in_place if edited and verdict.decision != CLEAR else None)
        if verdict.outline_key not in ("", key):
            if not verdict.outline_key.startswith(record.image_key):
                return self._skip(record, _CHANGED)
            if not drawn:  # a corrected mask holds whatever the draft is
                is_repeat = before and (before.previous_key, before.decision) == (verdict.outline_key, verdict.decision)
                return None if is_repeat else self._skip(record, _CHANGED)

        outline = previous
        if verdict.decision == CLEAR:
            outline = Correction(record.draft_key, record.volume_ml, self.folder.draft(record.id))
        elif drawn:
            try:
                scan = self.scans[record.id]
                outline = take_correction(drawn, self.folder, record, scan, self.scratch, self.slicerheart)
            except ScanError:
                if named or verdict.decision != REJECT:
                    raise
                drawn = None  # an unfit edit must not stand in the way of rejecting its scan
        if verdict.decision == ACCEPT and not outline.volume_ml:
            return self._skip(record, "An empty outline cannot be accepted. Reject these, or correct their masks")
        if edited and drawn != in_place:
            self.unused_edits.append(record.id)
        if outline.is_elsewhere:
            self.remarks["These corrected masks do not touch the draft. Check their pictures"].append(record.id)
        if drawn and not self.limits.min_volume_ml <= outline.volume_ml <= self.limits.max_volume_ml:
            self.remarks["These corrected masks have an implausible volume. Check them"].append(record.id)

        corrected = bool(kept and kept.corrected) if outline.key == key else outline.key != record.draft_key
        decision = Decision(
            self.time, verdict.reviewer or self.reviewer, record.id, verdict.decision, corrected, previous.volume_ml,
            outline.volume_ml, record.id in self.duplicates, verdict.note, record.image_key, outline.key, key,
        )  # fmt: skip
        if not (history and _says_the_same(history[-1], decision)):
            self.applied.append(decision)
            if before and _overrules(decision, before):
                self.remarks["These replace an earlier decision or correction; see review_log.csv"].append(record.id)
            if decision.keeps_outline:
                self.outlines[outline.key] = outline.file
        return None

    def _skip(self, record: Record, why: str) -> None:
        self.skipped.append(record.id)
        self.remarks[why].append(record.id)


def _says_the_same(last: Decision, new: Decision) -> bool:
    return last == replace(new, time=last.time, previous_ml=last.previous_ml, previous_key=last.previous_key)


def _overrules(new: Decision, before: Decision) -> bool:
    """As an old table does when it is applied again, or a second reviewer's."""
    differs = new.decision != before.decision or (before.corrected and new.outline_key != before.outline_key)
    return differs and new.decision != CLEAR


def _unread_masks(folder: RunFolder, verdicts: Mapping[str, Verdict]) -> list[str]:
    """3D Slicer offers to save an edit under another name, such as <id>.nii.seg.nrrd."""
    masks, own = folder.path / "masks", set(map(folder.mask, read_journal(folder.journal)))
    named = {each.mask.resolve() for each in verdicts.values() if each.mask}
    others = [path for path in masks.rglob("[!.]*") if path not in own and IMAGE_NAME.search(path.name)]
    return sorted(path.relative_to(masks).as_posix() for path in others if path.resolve() not in named)


def _records(folder: RunFolder, plan: Plan) -> dict[str, Record]:
    journal = read_journal(folder.journal)
    if any(source.id not in journal for source in plan.sources):
        raise PlacvolError(f"{folder.journal} lacks some scans. Repeat the placvol run command; decisions are kept.")
    return {source.id: journal[source.id] for source in plan.sources}


def _with_clinical(plan: Plan, given: str | Path | None) -> tuple[Plan, list[str]]:
    path = Path(given).absolute() if given else plan.clinical
    if path is None:
        return plan, []
    if not path.is_file():
        raise PlacvolError(f"{path}, the run's clinical table, is not there. Give its new place with --clinical.")
    sha256 = checksum(path)
    differs = plan.clinical_sha256 not in ("", sha256)
    warnings = [f"{path} differs from the clinical table that was last analysed, and is used as it is now."] * differs
    return replace(plan, clinical=path, clinical_sha256=sha256), warnings


def _login() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError) as error:
        raise PlacvolError("This account has no login name to record. Give your name with --reviewer.") from error
