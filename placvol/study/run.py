"""`placvol run`: from a folder of scans to volumes, and with a clinical table to the whole analysis."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from placvol import __version__
from placvol.cohort.settings import Repeats
from placvol.errors import PlacvolError
from placvol.files import as_paths
from placvol.preset import Preset, load_preset
from placvol.read.discover import find_scans
from placvol.report.folder import claim, clear_analysis
from placvol.report.page import write_page
from placvol.report.scans import banners, methods_sentence, next_step, scan_sections
from placvol.segment.card import Card, read_card
from placvol.study.analyse import Analysis, analyse, preflight
from placvol.study.batch import measure_scans
from placvol.study.folder import RunFolder
from placvol.study.references import References, carried_validation, pair, read_references
from placvol.study.validation import Validation, propose_sample, validate
from placvol.study.volumes import scan_table, with_status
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


def run(
    scans: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    clinical: str | Path | None = None,
    reference: str | Path | None = None,
    validated_by: str | Path | None = None,
    provisional: bool = False,
    pipeline: str | Path | Preset = "default",
    model: str | Path | None = None,
    subject_from: str = "name",
    repeats: Repeats | None = None,
    rehash: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
    warn: Callable[[str], None] = lambda warning: None,
) -> Study:
    """Measure every scan into the folder `output`. Scans that an earlier run there measured are not redone.

    Every table and setting is checked before the first scan, and `warn` hears then of what looks amiss.
    """
    preset, folder = load_preset(pipeline), RunFolder(Path(output).absolute())
    model = preset.model_folder(model)
    card = read_card(model)
    if not card.measures_volume:
        raise PlacvolError(f"{model} does not outline one organ in 3D. Use it with placvol segment.")
    if reference and validated_by:
        raise PlacvolError("Give --reference or --validated-by, not both.")
    own = [folder.path, *(folder.path / name for name in ("masks", "edited"))]
    found = find_scans(as_paths(scans), subject_from=subject_from, exclude=[*own, *as_paths(reference or [])])
    references = read_references(Path(reference), found.sources, folder, preset) if reference else References()
    method = {"model": card.identity()} | preset.model_dump(mode="json", include={"inference", "postprocess"})
    carried = carried_validation(Path(validated_by), method) if validated_by else None
    women, warnings = None, [*found.notes, *references.notes]
    if clinical:
        listing = pd.DataFrame({"id": source.id, "subject": source.subject} for source in found.sources)
        women, unmatched = preflight(listing, clinical, preset, repeats)
        warnings += unmatched
    for warning in warnings:
        warn(warning)

    inputs = [Path(path) for path in (clinical, reference) if path and Path(path).is_file()]
    with folder.claimed(inputs):
        clear_analysis(folder.path, keep=inputs)
        records, comparisons = measure_scans(
            found.sources,
            folder,
            model,
            card,
            preset,
            references.masks,
            jobs=jobs,
            rehash=rehash,
            progress=progress,
        )
        if (folder.path / "edited").is_dir():
            warnings.append("Masks changed by hand were moved to edited/. The volumes are the model's own.")
            warn(warnings[-1])
        table = scan_table(found.sources, records, card)
        proposed = _proposed(table, folder, preset)
        pairs = pair(table, comparisons | dict(references.volumes), [*references.masks, *references.volumes])
        validation, scanners = carried or _validated(table, pairs, proposed, preset)
        ga_days = women.table.set_index("id")["ga_days"] if women else pd.Series()
        volumes = with_status(table, table["scanner"].isin(scanners), ga_days, card)

        record = _record(card, preset) | {"validation": asdict(validation), "proposed_sample": proposed}
        folder.write_tables(volumes, pairs, proposed)
        folder.write_record(record | {"validated_method": method, "validated_scanners": scanners})

        advice = next_step(volumes, validation, preset.validation, bool(clinical), provisional)
        sections = scan_sections(folder.path, volumes, pairs, validation, card, found.ignored, advice)
        analysis = None
        if women:
            record["methods"] = methods_sentence(card, preset, validation)
            analysis = analyse(
                volumes, women, folder.path, pipeline=preset, provisional=provisional, repeats=repeats,
                sections=sections, record=record, inputs=inputs,
            )  # fmt: skip
        else:
            claim(folder.path, ["report.html"], inputs)
            write_page(folder.path / "report.html", "Placental volumes", sections, banners(volumes, validation))
    return Study(volumes, validation, analysis, found.ignored, warnings, advice, Path(output) / "report.html")


def _proposed(table: pd.DataFrame, folder: RunFolder, preset: Preset) -> list[str]:
    """A full sample stands once it is proposed, since the user may be drawing on it."""
    earlier = (folder.read_record() or {}).get("proposed_sample", [])
    stands = table["id"].isin(earlier).sum() == preset.validation.min_scans
    return earlier if stands else propose_sample(table, preset.validation)


def _validated(
    table: pd.DataFrame, pairs: pd.DataFrame, proposed: list[str], preset: Preset
) -> tuple[Validation, list[str]]:
    """The validation, and the scanners that it covers. Simulated references never vouch for real scans."""
    if pairs.empty:
        return Validation(proposed=len(proposed)), []
    validation = validate(pairs[pairs["not_counted"] == ""], proposed, preset.validation)
    covered = table[table["volume_ml"].notna() & (table["simulated"] >= validation.simulated)]
    return validation, sorted(set(covered["scanner"])) if validation.passed else []


def _record(card: Card, preset: Preset) -> dict[str, Any]:
    versions = {"placvol": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "platform": f"{platform.system()} {platform.machine()}",
        "model": card.model_dump(mode="json", exclude={"trained_on": {"fingerprints", "recipe"}}),
        "settings": preset.model_dump(mode="json", include={"inference", "postprocess", "quality", "validation"}),
    }
