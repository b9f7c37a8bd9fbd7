"""Scoring folders of predicted masks against references: `placvol evaluate`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from placvol.errors import PlacvolError, ScanError
from placvol.evaluate.case import Case, Outcome, score_case, unscored
from placvol.evaluate.cautions import cautions
from placvol.evaluate.inputs import Folder, read_folder, read_rows
from placvol.evaluate.pairing import pair, paired_positions
from placvol.evaluate.positions import position_metrics
from placvol.evaluate.results import Evaluation, Results, refuse_to_overwrite, write_results
from placvol.evaluate.summary import compare_models, describe, summarise
from placvol.evaluate.tables import labels_found, tabulate
from placvol.files import as_paths
from placvol.read.ids import Entry, absolute, unique_ids
from placvol.read.limits import MAX_SPACING_MM, MIN_SPACING_MM
from placvol.report.evaluation import write_report
from placvol.tables.problems import listed
from placvol.workers import Lost, Progress, in_workers, silent


def evaluate(
    predicted: str | Path,
    references: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    pixel_mm: float | None = None,
    manifest: str | Path | None = None,
    split: str | None = None,
    compare: Sequence[str | Path] = (),
    samples: Sequence[str | Path] = (),
    jobs: int | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score the masks, and write metrics.csv, results.json and report.html if there is an `output`.

    Each folder in `references` is a rater, each in `compare` is another model, and each in `samples` is
    a further draw from the first model. `split` keeps the rows of `manifest` that have it.
    """
    _check(pixel_mm, manifest, split)
    if output is not None:
        refuse_to_overwrite(Path(output), Path(manifest) if manifest else None)
    models = _named([predicted, *compare])
    raters = _named(as_paths(references))
    draws = [read_folder(Path(path)) for path in samples]
    rows = read_rows(Path(manifest), split) if manifest else {}
    pairing = pair(models, raters, draws, rows, only_selected=split is not None, pixel_mm=pixel_mm)
    positions = {
        model: position_metrics(*zip(*pairs, strict=True))
        for model, folder in models.items()
        if (pairs := paired_positions(folder, rows, only_selected=split is not None))
    }
    if not positions and not any(case.predictions for case in pairing.cases):
        raise _nothing_pairs(models, raters, split)

    outcomes = _score(pairing.cases, jobs, progress)
    # Programs differ in the value that they paint, and a mask with one value has one structure.
    if len(labels_found(outcomes)) > 1 and not any(outcome.several_labels for outcome in outcomes):
        outcomes = _score(pairing.cases, jobs, progress, merge_labels=True)
    tables = tabulate(pairing.cases, outcomes)
    paired_tests, anovas = compare_models(tables.models, list(models))
    results = Results(
        simulated=any(each.simulated for each in [*models.values(), *raters.values(), *draws])
        or any(outcome.simulated for outcome in outcomes)
        or any(row.simulated and row.selected for row in rows.values()),
        models=list(models),
        raters=list(raters),
        labels=labels_found(outcomes),
        summaries=summarise(tables.models),
        between_raters=summarise(tables.raters),
        energy_distance={
            int(label): {name: describe(part[name]) for name in ("ged_dice", "ged_iou")}
            for label, part in tables.energy.groupby("label")
        },
        paired_tests=paired_tests,
        anovas=anovas,
        positions=positions,
        unpaired=pairing.unpaired,
        cautions=list(cautions(tables, models, pairing.unpaired, wanted_energy=len(draws) + len(raters) > 1)),
    )
    evaluation = Evaluation(results, tables)
    if output is not None:
        write_results(evaluation, Path(output))
        write_report(evaluation, Path(output))
    return evaluation


def _check(pixel_mm: float | None, manifest: object, split: str | None) -> None:
    if split is not None and not manifest:
        raise PlacvolError("A split is chosen from a manifest. Give the manifest too.")
    if pixel_mm is not None and not MIN_SPACING_MM <= pixel_mm <= MAX_SPACING_MM:
        raise PlacvolError(
            f"A pixel size of {pixel_mm:g} mm is outside {MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm. Check its units."
        )


def _named(paths: Sequence[str | Path]) -> dict[str, Folder]:
    """Each folder under its name, with as many enclosing folders as tell it from the others."""
    if not paths:
        raise PlacvolError("There is nothing to evaluate against. Give a folder of reference masks.")
    names = unique_ids([Entry(absolute(Path(path))) for path in paths])
    return {name: read_folder(Path(path)) for name, path in zip(names, paths, strict=True)}


def _score(cases: Sequence[Case], jobs: int | None, progress: Progress, merge_labels: bool = False) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    progress("Evaluating", 0, len(cases))
    for index, outcome in in_workers(partial(score_case, merge_labels=merge_labels), cases, jobs):
        if isinstance(outcome, Lost):
            outcome = unscored(cases[index], ScanError(outcome.code, outcome.message))
        outcomes[index] = outcome
        progress("Evaluating", len(outcomes), len(cases))
    return [outcomes[index] for index in range(len(cases))]


def _nothing_pairs(models: Mapping[str, Folder], raters: Mapping[str, Folder], split: str | None) -> PlacvolError:
    ids = "; ".join(f"{name} has {listed(each.masks, 3)}" for name, each in (*models.items(), *raters.items()))
    among = f" in the split {split!r}" if split else ""
    return PlacvolError(
        f"No prediction has the id of a reference{among}: {ids}. "
        "Give both masks of a scan the same name, or pair them in a manifest with `image` and `mask`."
    )
