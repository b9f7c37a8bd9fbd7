"""`placvol fuse`: from several views of each examination to whole volumes, and on as in a run."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from placvol import __version__
from placvol.cohort.settings import Repeats
from placvol.errors import PlacvolError
from placvol.files import as_paths, checksum
from placvol.fuse.holder import load_holder
from placvol.fuse.outline import GIVEN
from placvol.fuse.settings import Blend, FusionSettings
from placvol.preset import Preset, load_preset
from placvol.read.discover import IMAGE_NAME, VOLUSON_NAME, Source
from placvol.report.folder import clear_analysis
from placvol.segment.card import Card, read_card
from placvol.study.conclude import Study, conclude
from placvol.study.decisions import by_scan, read_log
from placvol.study.folder import RunFolder
from placvol.study.fuse_folder import FusionFolder
from placvol.study.fuse_inputs import Examination, is_manifest, one_examination, read_examinations, wrong_usage
from placvol.study.fuse_job import Job, Setup, process
from placvol.study.journal import Record, read_journal, write_journal
from placvol.study.plan import Plan
from placvol.study.references import References, carried_validation, read_references, validated_method
from placvol.study.scan import Comparison
from placvol.tables.problems import listed
from placvol.workers import Lost, Progress, in_workers, silent, threads_each

Files = str | Path | Sequence[str | Path]


def fuse(
    views: Files,
    output: str | Path,
    *,
    holder: str | Path | None = None,
    transforms: Files = (),
    masks: Files = (),
    model: str | Path | None = None,
    method: Blend | None = None,
    refine: bool = False,
    maps: bool = False,
    clinical: str | Path | None = None,
    reference: str | Path | None = None,
    validated_by: str | Path | None = None,
    slicerheart: bool = False,
    provisional: bool = False,
    repeats: Repeats | None = None,
    pipeline: str | Path | Preset = "zimmer-2023",
    jobs: int | None = None,
    progress: Progress = silent,
    warn: Callable[[str], None] = lambda warning: None,
) -> Study:
    """Fuse one examination's `views`, or every examination of a manifest, into the folder `output`.

    Examinations that an earlier call fused there are not redone. See docs/fusion.md.
    """
    paths, given = as_paths(views), (as_paths(masks), as_paths(transforms))
    if fault := wrong_usage(paths, *given, holder, model):
        raise PlacvolError(fault)
    if reference and validated_by:
        raise PlacvolError("Give --reference or --validated-by, not both.")
    run = RunFolder(Path(output).absolute())
    folder = FusionFolder(run, single=not is_manifest(paths))
    examinations = [one_examination(paths, *given)] if folder.single else read_examinations(paths[0])
    preset = _with_options(load_preset(pipeline), examinations, holder, method, refine)
    settings = preset.fusion
    mounts = load_holder(settings.holder) if settings.holder else None
    model_folder, card, notes = _segmenter(preset, model, examinations)
    if validated_by and card == GIVEN:
        raise PlacvolError("--validated-by carries a model's validation, and no model is run. Give --model too.")
    unfit = _unfit_ages(card, settings)

    sources = tuple(Source(each.id, each.subject, folder.image(each.id)) for each in examinations)
    references = _references(Path(reference), sources, folder, preset) if reference else References()
    plan = Plan(
        sources,
        card,
        preset,
        model_name=str(model or preset.model),
        carried=carried_validation(Path(validated_by), validated_method(card, preset, True)) if validated_by else None,
        clinical=Path(clinical).absolute() if clinical else None,
        reference=Path(reference).absolute() if reference else None,
        provisional=provisional,
        repeats=repeats,
        slicerheart=slicerheart,
        reference_sha256=checksum(Path(reference)) if reference and Path(reference).is_file() else "",
    )
    women, unmatched = plan.read_women()
    plan = replace(plan, clinical_sha256=checksum(plan.clinical) if plan.clinical else "")
    if holder and any(view.transform for each in examinations for view in each.views):
        notes.append("The manifest's transforms are not used, since a holder is given.")
    notes += [] if mounts else _unplaced(examinations)
    warnings = [*notes, *unfit, *references.notes, *unmatched]
    for warning in warnings:
        warn(warning)

    deciding = f"{__version__} {card.identity()} {preset.method!r} {settings!r} {mounts!r} {unfit} {maps} {slicerheart}"
    setup = Setup(
        folder, mounts, model_folder, card, preset.method, settings, ("ga_outside_model",) * bool(unfit), maps,
        slicerheart, folder.key_prefix + hashlib.sha256(deciding.encode()).hexdigest()[:16],
        threads_each(jobs, len(examinations)),
    )  # fmt: skip
    inputs = [*paths, *plan.tables, *(file for each in examinations for file in each.files)]
    folder.refuse_to_overwrite(inputs)
    with run.claimed(inputs):
        run.plan.unlink(missing_ok=True)  # until the fusion ends, there is nothing sound to review
        clear_analysis(run.path, keep=plan.tables)
        records, comparisons = _fuse_all(setup, examinations, references.masks, preset, jobs, progress)
        plan = replace(plan, comparisons=comparisons | dict(references.volumes))
        return conclude(Path(output), plan, records, women, warnings, jobs, progress)


def _with_options(
    preset: Preset, examinations: Sequence[Examination], holder: str | Path | None, method: Blend | None, refine: bool
) -> Preset:
    """A holder that is asked for overrules a manifest's transforms, and those overrule the preset's holder."""
    has_transforms = any(view.transform for each in examinations for view in each.views)
    chosen = {
        "holder": str(holder or ("" if has_transforms else preset.fusion.holder)),
        "method": method or preset.fusion.method,
        "refine": refine or preset.fusion.refine,
    }
    return preset.model_copy(update={"fusion": FusionSettings.model_validate(dict(preset.fusion) | chosen)})


def _segmenter(
    preset: Preset, model: str | Path | None, examinations: Sequence[Examination]
) -> tuple[Path | None, Card, list[str]]:
    """The model's folder and card, and notes. Masks overrule the preset's model, and --model overrules masks."""
    has_masks = any(view.mask for each in examinations for view in each.views)
    if not model and (has_masks or not preset.model):
        return None, GIVEN, []
    folder = preset.model_folder(model)
    card = read_card(folder)
    if not card.measures_volume:
        raise PlacvolError(f"{folder} does not outline one organ in 3D. Give a model trained on 3D placenta masks.")
    notes = ["The manifest's masks are not used, since a model is given."] * has_masks
    return folder, card.model_copy(update={"interval_scale": None}), notes  # its interval holds for single views


def _unplaced(examinations: Sequence[Examination]) -> list[str]:
    stacked = [
        each.id
        for each in examinations
        if sum(not view.transform and bool(VOLUSON_NAME.search(view.image.name)) for view in each.views) > 1
    ]
    return [
        f"A Voluson file does not say where its probe was, so the views of {listed(stacked, 3)} are laid on one "
        "another. Unless the probe stayed still, give --holder or transforms."
    ] * bool(stacked)


def _unfit_ages(card: Card, settings: FusionSettings) -> list[str]:
    """This needs no clinical table, so a first-trimester model cannot pass for want of one."""
    trained, wanted = card.trained_on.ga_days, settings.ga_days
    if not (trained and wanted) or trained[0] <= wanted[1] and wanted[0] <= trained[1]:
        return []
    weeks = [int(days // 7) for days in (*trained, *wanted)]
    return [
        "The model was trained on {} to {} weeks, and the preset is for {} to {}, so every draft is flagged "
        "ga_outside_model. Train one on your views with: placvol train --pipeline zimmer-2023".format(*weeks)
    ]


def _references(path: Path, sources: Sequence[Source], folder: FusionFolder, preset: Preset) -> References:
    if not (folder.single and IMAGE_NAME.search(path.name)):
        return read_references(path, sources, folder.run, preset)
    folder.refuse_to_overwrite([path])
    return References(masks={sources[0].id: path.absolute()})


def _fuse_all(
    setup: Setup,
    examinations: Sequence[Examination],
    references: Mapping[str, Path],
    preset: Preset,
    jobs: int | None,
    progress: Progress,
) -> tuple[list[Record], dict[str, Comparison]]:
    run = setup.folder.run
    records, histories = read_journal(run.journal), by_scan(read_log(run))
    if setup.folder.single:  # fused.nii.gz is about to be this examination's, so no other's result holds
        records = {name: record for name, record in records.items() if name == examinations[0].id}
    write_journal(run.journal, records.values())  # so that no new line joins a broken one
    work = [
        Job(setup, each, records.get(each.id), histories[each.id], references.get(each.id)) for each in examinations
    ]
    comparisons = dict.fromkeys(references, Comparison())
    progress("Fusing", 0, len(work))
    with run.journal.open("a", encoding="utf-8", buffering=1) as journal:
        for done, (index, result) in enumerate(in_workers(process, work, jobs, preset.run.time_limit_s), 1):
            name = examinations[index].id
            if isinstance(result, Lost):
                result = Record(name, setup.key, "", "").failed(result.code, result.message), None
            records[name], comparison = result
            if comparison:
                comparisons[name] = comparison
            journal.write(records[name].line())
            progress("Fusing", done, len(work))
    return [records[each.id] for each in examinations], comparisons
