"""From the records of a study's scans to their statuses, validation, analysis and pages."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from placvol import __version__
from placvol.clinical.read import Clinical
from placvol.fuse.outline import GIVEN
from placvol.measure.status import NOT_VALIDATED
from placvol.report.folder import claim, clear_analysis
from placvol.report.page import Section, write_page
from placvol.report.review import write_review_page
from placvol.report.scans import banners, methods_sentence, scan_sections
from placvol.segment.appearance import Appearance
from placvol.study.analyse import Analysis, analyse
from placvol.study.decisions import by_scan, read_log
from placvol.study.folder import RunFolder
from placvol.study.journal import Record
from placvol.study.kinds import kind_of
from placvol.study.plan import Plan, write_plan
from placvol.study.references import pair
from placvol.study.samples import propose
from placvol.study.validation import Validation, validate
from placvol.study.volumes import (
    COLUMNS,
    familiarised,
    recalibrated,
    review_table,
    scan_table,
    with_reasons,
    with_status,
)
from placvol.workers import Progress, silent

_LIBRARIES = "numpy", "scipy", "onnxruntime", "SimpleITK", "pydicom"


@dataclass(frozen=True, eq=False)
class Study:
    volumes: pd.DataFrame  # as in volumes.csv
    validation: Validation
    analysis: Analysis | None
    ignored_files: int
    warnings: Sequence[str]
    next_step: str
    report: Path


def conclude(
    output: Path,
    plan: Plan,
    records: Sequence[Record],
    women: Clinical | None,
    warnings: Sequence[str] = (),
    jobs: int | None = None,
    progress: Progress = silent,
) -> Study:
    """Write all that follows from `records`, one for each of the plan's sources. The caller has claimed the folder."""
    folder, limits = RunFolder(output.absolute()), plan.preset.validation
    earlier, log = folder.read_record() or {}, read_log(folder)
    kind = kind_of(folder, plan, records)
    write_plan(folder, plan)
    clear_analysis(folder.path, keep=plan.tables)

    # Until `with_status`, every volume is the model's own, and that is what validation judges.
    drafts = scan_table(plan.sources, records, plan.card).join(review_table(records, by_scan(log)))
    pairs = pair(drafts, plan.comparisons, list(plan.comparisons))
    samples = propose(drafts, earlier, list(plan.comparisons), limits)
    validation = plan.carried or _validated(drafts, pairs, samples.validation, plan)
    covered = drafts["scanner"].isin(validation.scanners)
    ga_days = women.table.set_index("id")["ga_days"] if women else pd.Series()
    drafts = recalibrated(drafts, covered, validation.interval_scale)
    drafts = familiarised(drafts, validation.appearance, plan.preset.quality.max_novelty)
    external = drafts["reasons"].map(lambda own: plan.card == GIVEN and NOT_VALIDATED not in own).astype(bool)
    scans = with_status(with_reasons(drafts, covered & validation.passed | external, ga_days, plan.card))
    volumes = scans[COLUMNS]

    record = _record(plan, kind.settings()) | {"validation": asdict(validation), "proposed_sample": samples.validation}
    folder.write_record(record | kind.store(scans, samples, validation.passed, earlier))
    folder.write_tables(volumes, pairs, pd.DataFrame(map(vars, log)))
    if not validation.passed:
        kind.prepare_labelling(samples, jobs, progress)

    scans = scans.assign(pictured=[folder.pictures(name)[0].exists() for name in scans["id"]])
    write_review_page(folder.path / "review.html", scans)
    advice = kind.next_step(scans, validation, samples, Path("STUDY"))
    sections = scan_sections(folder.path, scans, pairs, validation, plan.card, plan.ignored_files, advice)
    if external.all() and pairs.empty:
        sections = [each for each in sections if each.title != "Validation"]
    record["methods"] = kind.methods(methods_sentence(plan.card, plan.preset, validation, volumes))
    analysis = _report(folder, plan, volumes, women, [*kind.own_sections(scans, ga_days), *sections], record)
    advice = kind.next_step(scans, validation, samples, output)
    return Study(volumes, validation, analysis, plan.ignored_files, warnings, advice, output / "report.html")


def _validated(drafts: pd.DataFrame, pairs: pd.DataFrame, proposed: list[str], plan: Plan) -> Validation:
    """Simulated references never vouch for real scans."""
    if pairs.empty and plan.card == GIVEN:
        return Validation(summary="No model was run. Masks from elsewhere count as externally measured.")
    if pairs.empty:
        return Validation(proposed=len(proposed))
    counted = pairs[pairs["not_counted"] == ""]
    validation = validate(counted, proposed, plan.preset.validation)
    if validation.passed and (traits := [each for each in drafts.loc[counted.index, "traits"] if each]):
        validation = replace(validation, appearance=Appearance.of(traits).model_dump())
    covered = drafts[drafts["volume_ml"].notna() & (drafts["simulated"] >= validation.simulated)]
    return replace(validation, scanners=tuple(sorted(set(covered["scanner"]))))


def _report(
    folder: RunFolder,
    plan: Plan,
    volumes: pd.DataFrame,
    women: Clinical | None,
    sections: Sequence[Section],
    record: dict[str, Any],
) -> Analysis | None:
    if women is None:
        claim(folder.path, ["report.html"], plan.tables)
        write_page(folder.path / "report.html", "Placental volumes", sections, banners(volumes))
        return None
    return analyse(
        volumes, women, folder.path, pipeline=plan.preset, provisional=plan.provisional, repeats=plan.repeats,
        sections=sections, record=record, inputs=plan.tables, link_scans=True,
    )  # fmt: skip


def _record(plan: Plan, settings: set[str]) -> dict[str, Any]:
    versions = {"placvol": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "platform": f"{platform.system()} {platform.machine()}",
        "model": plan.card.model_dump(mode="json", exclude={"trained_on": {"fingerprints", "recipe"}}),
        "settings": plan.preset.model_dump(mode="json", include=settings),
    }
