"""`placvol pelvic-floor`: from 2D images to the hiatus's and the puborectalis muscle's measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from placvol import __version__
from placvol.errors import PlacvolError, ScanError
from placvol.files import as_paths
from placvol.pelvic.agreement import Agreement, compare, propose, validate, vouched_for
from placvol.pelvic.folder import SUBFOLDERS, claimed, write_record
from placvol.pelvic.inputs import Source, find_images, pair_masks
from placvol.pelvic.job import Job, Result, process
from placvol.pelvic.masks import make_way
from placvol.pelvic.scale import OUT_OF_RANGE, is_in_range
from placvol.pelvic.tables import COLUMNS, image_table, summary_table
from placvol.preset import Preset, load_preset
from placvol.read.frame import Spacing
from placvol.report.pelvic import write_report
from placvol.segment.card import Card, read_card
from placvol.study.validation import Validation
from placvol.tables.problems import listed
from placvol.tables.write import write_csv
from placvol.workers import Lost, Progress, in_workers, silent


@dataclass(frozen=True, eq=False)
class PelvicStudy:
    measurements: pd.DataFrame  # as in measurements.csv
    agreement: Agreement | None  # with references
    validation: Validation | None  # with a model
    ignored_files: int
    warnings: Sequence[str]
    report: Path


def pelvic_floor(
    images: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    model: str | Path | None = None,
    masks: str | Path | None = None,
    pixel_mm: float | Sequence[float] | None = None,
    reference: str | Path | None = None,
    pipeline: str | Path | Preset = "pelvic-floor",
    jobs: int | None = None,
    progress: Progress = silent,
) -> PelvicStudy:
    """Measure every image into the folder `output`, with a `model` or a folder of `masks`.

    `pixel_mm` is one number, or a pixel's width and height. It is for images whose file and manifest state none.
    """
    if bool(model) == bool(masks):
        raise PlacvolError("Give either a model or a folder of masks.")
    preset, folder, fallback_mm = load_preset(pipeline), Path(output).absolute(), _spacing(pixel_mm)
    model_folder = preset.model_folder(model) if model else None
    card = _fitting_card(model_folder) if model_folder else None
    not_images = [folder, *(folder / name for name in SUBFOLDERS), *map(Path, filter(None, (masks, reference)))]
    sources, ignored = find_images(as_paths(images), not_images)
    warnings: list[str] = []
    given, references = (_paired(sources, path, warnings) for path in (masks, reference))

    inputs = [*as_paths(images), *(source.path for source in sources), *given.values(), *references.values()]
    with claimed(folder, inputs, writes_masks=bool(model)):
        if model:
            given = {source.id: folder / "masks" / f"{source.id}.png" for source in sources}
            if moved := [name for name, path in given.items() if make_way(path, folder / "edited" / f"{name}.png")]:
                warnings.append(f"Masks changed by hand were moved to edited/, and not measured: {listed(moved, 10)}.")
        work = [
            Job(
                each.path, each.spacing_mm, fallback_mm, model_folder, given.get(each.id), references.get(each.id),
                folder / "overlays" / f"{each.id}.jpg", preset.method, preset.pelvic_floor,
            )
            for each in sources
        ]  # fmt: skip
        results = _measure_all(work, jobs, preset.run.time_limit_s, progress)

        table = image_table(sources, results)
        agreement = compare(table, results, list(references)) if references else None
        validation = None
        if model:
            proposed = propose(table, preset.validation)
            write_csv(table.loc[table["id"].isin(proposed), ["id", "subject"]], folder / "validation_sample.csv")
            validation = Validation(summary="No references were given, so the model is not validated on these images.")
            if agreement:
                validation = validate(agreement, proposed, preset.validation, preset.pelvic_floor)
            if agreement and validation.passed:
                table = image_table(sources, results, vouched_for(table, agreement, preset.pelvic_floor))

        table = table[COLUMNS]
        _write_tables(folder, table, agreement)
        write_report(folder, table, agreement, validation, warnings)
        settings = preset.model_dump(mode="json", include={"inference", "postprocess", "validation", "pelvic_floor"})
        record = {"placvol": __version__, "model": card and card.identity(), "settings": settings}
        write_record(folder, record | {"validation": validation and asdict(validation)})
    return PelvicStudy(table, agreement, validation, ignored, warnings, Path(output) / "report.html")


def _spacing(pixel_mm: float | Sequence[float] | None) -> Spacing | None:
    if pixel_mm is None:
        return None
    steps = np.ravel(pixel_mm).astype(float).tolist()
    if len(steps) not in (1, 2):
        raise PlacvolError("A pixel size is one number, or the pixel's width and height.")
    if not is_in_range(steps):
        raise PlacvolError(f"A pixel size of {listed(steps)} {OUT_OF_RANGE}")
    return steps[0], steps[-1]


def _fitting_card(model: Path) -> Card:
    card = read_card(model)
    if card.preprocessing.dimensions != 2 or len(card.labels) != 2:
        raise PlacvolError(
            f"{model} does not outline two structures in 2D. Make a model with placvol train --pipeline pelvic-floor."
        )
    return card


def _paired(sources: Sequence[Source], folder: str | Path | None, warnings: list[str]) -> Mapping[str, Path]:
    paired, unused = pair_masks(sources, Path(folder)) if folder else ({}, [])
    if unused:
        warnings.append(f"Masks in {folder} with no image: {listed(unused, 10)}.")
    return paired


def _measure_all(work: Sequence[Job], jobs: int | None, time_limit_s: float, progress: Progress) -> list[Result]:
    results: dict[int, Result] = {}
    progress("Measuring", 0, len(work))
    for index, result in in_workers(process, work, jobs, time_limit_s):
        if isinstance(result, Lost):
            result = Result(error=ScanError(result.code, f"{work[index].image.name}: {result.message}"))
        results[index] = result
        progress("Measuring", len(results), len(work))
    return [results[index] for index in range(len(work))]


def _write_tables(folder: Path, table: pd.DataFrame, agreement: Agreement | None) -> None:
    tables = {"measurements": table, "summary": summary_table(table)}
    if agreement:
        tables["validation"] = agreement.pairs.drop(columns="reason")
        tables |= {"overlap": agreement.overlap_table(), "agreement": agreement.agreement_table()}
    for name, content in tables.items():
        marked = content if "simulated" in content else content.round(4).assign(simulated=table["simulated"].max())
        write_csv(marked, folder / f"{name}.csv")
