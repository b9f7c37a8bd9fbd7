"""`placvol analyse`: from a table of volumes and a clinical table to MoMs, statistics and a report.

The statistics are imported when they are needed, so `preflight` starts quickly.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from placvol.clinical.curves import Curve, bundled_curves, load_curve
from placvol.clinical.read import Clinical, read_clinical
from placvol.clinical.settings import ClinicalSettings
from placvol.clinical.volumes import read_volumes
from placvol.cohort import link
from placvol.cohort.columns import check_columns, wanted_columns
from placvol.cohort.mom import AXES, AXIS_NAMES, MomModel, load_mom
from placvol.cohort.record import checksums, settings_record, versions
from placvol.cohort.select import as_scans, screen
from placvol.cohort.settings import AnalysisSettings, Repeats
from placvol.errors import PlacvolError
from placvol.preset import Preset, load_preset
from placvol.report.page import Section


@dataclass(frozen=True)
class Analysis:
    """`n` counts the women at the end of the exclusion flow. None stands for what cannot be computed."""

    n: int
    n_sga: int | None
    auc: float | None
    auc_ci: tuple[float, float] | None
    provisional: bool
    warnings: Sequence[str]
    not_computed: Mapping[str, str]
    tables: Mapping[str, pd.DataFrame]
    report: Path


def analyse(
    volumes: str | Path | pd.DataFrame,
    clinical: str | Path | Clinical,
    output: str | Path,
    *,
    pipeline: str | Path | Preset = "default",
    provisional: bool = False,
    repeats: Repeats | None = None,
    compare: str | Path | pd.DataFrame | None = None,
    mom_model: str | Path | None = None,
    sections: Sequence[Section] = (),
    record: Mapping[str, Any] | None = None,
    inputs: Sequence[Path] = (),
    link_scans: bool = False,
) -> Analysis:
    """Analyse a cohort, and write its tables, figures and report into the folder `output`.

    `compare` is a second table of volumes. `sections` join the report, and `record` joins the record
    in results.json; its "methods" opens the methods text. `inputs` are further files, such as the
    one that a `Clinical` was read from, to checksum and to keep from being overwritten. With
    `link_scans`, the points of the plots lead to a run's review page.
    """
    from placvol.cohort.results import compute
    from placvol.report.outputs import write_analysis

    preset = _with_options(pipeline, repeats, mom_model)
    settings = preset.analysis
    study = _read_study(volumes, clinical, compare, preset, provisional)
    results = compute(
        study.scans,
        study.clinical.table,
        settings,
        curves=study.curves,
        saved=study.saved,
        comparison_scans=study.comparison_scans,
        provisional=provisional,
    )
    sources = _sources(
        ("volumes", volumes),
        ("clinical", clinical.table if isinstance(clinical, Clinical) else clinical),
        ("comparison", compare),
        ("mom_model", settings.mom_model),
        *(("curve", path) for path in settings.curves),
        *(("input", path) for path in inputs),
    )
    record = record or {}
    provenance = {
        **record,
        # A median made from drafts or from simulations passes that on to every MoM.
        "provisional": provisional or bool(study.saved and study.saved.provisional),
        "simulated": bool(
            record.get("simulated") or study.scans.simulated.any() or (study.saved and study.saved.simulated)
        ),
        "ga_source": study.clinical.ga_source,
        "sga_definition": study.clinical.sga_definition,
        "versions": {**record.get("versions", {}), **versions()},
        "analysis_inputs": checksums(sources),
        "analysis_settings": settings_record(settings),
        "clinical_settings": preset.clinical.model_dump(mode="json"),
    }
    warnings = [*study.notes, *results.warnings]
    files = [source for _, source in sources if isinstance(source, Path)]
    summary = write_analysis(results, Path(output), provenance, warnings, sections, files, link_scans)
    return Analysis(
        n=summary["n"],
        n_sga=summary["n_sga"],
        auc=summary["auc"],
        auc_ci=summary["auc_ci"] and tuple(summary["auc_ci"]),
        provisional=summary["provisional"],
        warnings=warnings,
        not_computed=results.omitted,
        tables=results.tables,
        report=Path(output) / "report.html",
    )


def preflight(
    scans: pd.DataFrame, clinical: str | Path, preset: Preset, repeats: Repeats | None = None
) -> tuple[Clinical, list[str]]:
    """Raise whatever would stop the analysis of these scans (`id`, `subject`), before any is measured."""
    return dry_run(scans.assign(volume_ml=float("nan")), clinical, pipeline=preset, repeats=repeats)


def dry_run(
    volumes: str | Path | pd.DataFrame,
    clinical: str | Path,
    *,
    pipeline: str | Path | Preset = "default",
    repeats: Repeats | None = None,
    compare: str | Path | pd.DataFrame | None = None,
    mom_model: str | Path | None = None,
) -> tuple[Clinical, list[str]]:
    """Read and check every input of `analyse`, and write nothing. Return the clinical table and warnings."""
    preset = _with_options(pipeline, repeats, mom_model)
    study = _read_study(volumes, clinical, compare, preset, provisional=False)
    screen(study.scans, study.clinical.table, preset.analysis)  # raises where the rule for repeats cannot apply
    unmatched = link.unmatched(study.scans.id, study.clinical.table.id)
    return study.clinical, [*study.notes, *link.describe_unmatched(unmatched)]


@dataclass(frozen=True)
class _Study:
    scans: pd.DataFrame
    comparison_scans: pd.DataFrame | None
    clinical: Clinical
    saved: MomModel | None
    curves: list[Curve]
    notes: list[str]


def _with_options(pipeline: str | Path | Preset, repeats: Repeats | None, mom_model: str | Path | None) -> Preset:
    preset = load_preset(pipeline)
    given = {name: value for name, value in (("repeats", repeats), ("mom_model", mom_model)) if value}
    return preset.model_copy(update={"analysis": AnalysisSettings.model_validate(dict(preset.analysis) | given)})


def _read_study(
    volumes: str | Path | pd.DataFrame,
    clinical: str | Path | Clinical,
    compare: str | Path | pd.DataFrame | None,
    preset: Preset,
    provisional: bool,
) -> _Study:
    settings = preset.analysis
    saved = load_mom(settings.mom_model) if settings.mom_model else None
    by, *covariates = saved.columns if saved else [AXES[settings.mom_by]]
    source = "The clinical table" if isinstance(clinical, Clinical) else str(clinical)
    if not isinstance(clinical, Clinical):
        clinical = read_clinical(clinical, preset.clinical, wanted_columns(settings, covariates))
    women, notes = clinical.table, list(clinical.notes)
    check_columns(women, settings, source, covariates)
    if women[by].isna().all():
        cause = f"{source}: no woman has a {AXIS_NAMES[by]}, which every MoM needs. Add its column, or see `mom_by`."
        raise PlacvolError("\n".join([cause, *notes]))

    def read_scans(table: str | Path | pd.DataFrame, section: str) -> pd.DataFrame:
        frame = table if isinstance(table, pd.DataFrame) else _read_volumes(table, preset.clinical, section)
        notes.extend(frame.attrs.get("notes", ()))
        scans = as_scans(frame, provisional)
        link.require_rule_for_repeats(scans.id, settings.repeats, "The scans" if frame is table else str(table))
        link.require_a_match(
            scans.id, women.id, source if section == "volumes" else f"{source}, against the comparison volumes"
        )
        return scans

    scans, others = read_scans(volumes, "volumes"), None if compare is None else read_scans(compare, "comparison")
    return _Study(scans, others, clinical, saved, _curves(settings), notes)


def _read_volumes(path: str | Path, settings: ClinicalSettings, section: str) -> pd.DataFrame:
    written = getattr(settings, section) or settings.volumes
    try:
        return read_volumes(path, settings.model_copy(update={"volumes": written}))
    except PlacvolError as error:
        raise PlacvolError(f"{error}\nThis table's settings go under [clinical.{section}] in the preset.") from error


def _curves(settings: AnalysisSettings) -> list[Curve]:
    curves = bundled_curves()
    for path in settings.curves:
        curve = load_curve(path)
        if curve.name in ("volume", "expected", *(other.name for other in curves)):
            raise PlacvolError(f"{path}: mom.csv already has a column {curve.name}_ml. Rename this curve.")
        curves.append(curve)
    return curves


def _sources(*given: tuple[str, str | Path | pd.DataFrame | None]) -> list[tuple[str, Path | pd.DataFrame]]:
    return [(role, Path(source) if isinstance(source, str) else source) for role, source in given if source is not None]
