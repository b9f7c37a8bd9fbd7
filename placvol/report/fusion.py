"""What a fusion's report has beyond a run's: the alignment of the views, and the volumes against León's curve."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from markupsafe import Markup

from placvol import __version__
from placvol.clinical.curves import load_curve
from placvol.fuse.outline import GIVEN
from placvol.measure.status import NOT_VALIDATED
from placvol.report.page import Section, render
from placvol.study.fuse_folder import FusionFolder
from placvol.tables.write import write_csv

if TYPE_CHECKING:
    from placvol.study.plan import Plan
    from placvol.study.samples import Samples
    from placvol.study.validation import Validation

_COLUMNS = ["id", "view", "overlap_ml", "correlation", "refinement", "moved_mm", "overlap_dice"]
_SHOWN = 60  # views


def fusion_section(folder: FusionFolder, plan: "Plan", scans: pd.DataFrame, ga_days: pd.Series) -> Section:
    """It also writes alignment.csv. `ga_days` is by subject."""
    rows = [
        {"id": name, "view": place} | row
        for name in scans["id"]
        for place, row in enumerate(folder.read_alignment(name), 1)
    ]
    views = pd.DataFrame(rows, columns=_COLUMNS).astype({"correlation": float, "overlap_dice": float}).round(3)
    write_csv(views, folder.run.path / "alignment.csv")
    worst = views.sort_values("correlation", na_position="first", kind="stable").head(_SHOWN)

    path = folder.run.path / "figures" / "leon.svg"
    path.unlink(missing_ok=True)
    dated = scans.assign(ga_days=scans["subject"].map(ga_days).astype(float)).dropna(subset=["ga_days", "volume_ml"])
    dated = dated[dated["status"] != "rejected"]
    html = render(
        "fusion_views.html",
        methods=_how(plan),
        figure=_leon_figure(dated, path) if len(dated) else "",
        views=worst.astype(object).where(worst.notna(), None).to_dict("records"),
        total=len(views),
    )
    return Section("Fusion", html, leads=True)


def fusion_methods(plan: "Plan", of_a_run: str) -> str:
    return _how(plan) if plan.card == GIVEN else f"{of_a_run} {_how(plan)}"


def fusion_next_step(
    scans: pd.DataFrame, validation: "Validation", samples: "Samples", plan: "Plan", folder: Path
) -> str:
    """The shortest way from here to a trusted analysis, a line for each step."""
    if scans["volume_ml"].isna().all():
        return "No volume could be measured. volumes.csv gives the cause and the remedy for each."
    waiting, needed = scans["reason"][scans["status"] == "review"], plan.preset.validation.min_scans
    unvalidated = waiting.str.contains(NOT_VALIDATED).any()
    unfit = plan.card != GIVEN and len(waiting) and waiting.str.contains("ga_outside_model").all()
    tried = validation.scans >= needed and not validation.passed
    steps = {
        "This model does not suit these examinations. Outline some single views, and run: "
        "placvol train MANIFEST --pipeline zimmer-2023 -o MODEL": unfit or unvalidated and tried,
        f"Validating the model takes the examinations of {needed} women, so add more.": (
            unvalidated and not unfit and len(samples.validation) < needed
        ),
        f"Validate the model. Outline the fused images in {folder / 'validation_sample.csv'}, and fuse again with "
        f"--reference {folder / 'to_label' / 'validation'}": (
            unvalidated and not (unfit or tried) and len(samples.validation) >= needed
        ),
        f"To settle those that await review ({len(waiting)}), open {folder / 'review.html'}, save your decisions, "
        f"and run: placvol review {folder} decisions.csv": len(waiting),
        "Fuse again with --clinical TABLE, to set the volumes against gestational age.": (
            not plan.clinical and len(scans) > 1
        ),
    }
    return "\n".join(step for step, applies in steps.items() if applies)


def _how(plan: "Plan") -> str:
    settings = plan.preset.fusion
    context = {"holder": Path(settings.holder).stem, "given": plan.card == GIVEN, "version": __version__}
    return " ".join(render("fusion_methods.html", settings=settings, **context).unescape().split())


def _leon_figure(scans: pd.DataFrame, path: Path) -> Markup:
    """As Figure 9 of Zimmer et al. Drafts are shown too, since a cut placenta explains a low point."""
    from placvol.report.figure import BLUE, GREEN, GREY, RED, name_points, new_figure, publish, style  # slow to import
    from placvol.report.volume_charts import MAX_VECTOR_POINTS, VOLUME, side_legend

    leon, cut = load_curve("leon"), scans["reason"].str.contains("cut_by_fov")
    days = np.linspace(scans["ga_days"].min() - 7, scans["ga_days"].max() + 7, 100)
    kinds = {"anterior": ("o", RED), "posterior": ("^", GREEN), "position unknown": ("s", GREY)}
    position = scans["position"].where(scans["position"].isin(kinds), "position unknown")
    with style():
        figure, (axes,) = new_figure(right=2.5)
        axes.plot(days / 7, leon.volume_ml(days), color=BLUE, linewidth=2, label=f" {leon.label}")
        for (kind, is_ok), group in scans.groupby([position, scans["status"] == "ok"]):
            marker, colour = kinds[kind]
            (dots,) = axes.plot(
                group["ga_days"] / 7, group["volume_ml"], marker, color=colour, markersize=6,
                markerfacecolor=colour if is_ok else "none", label=f" {kind.capitalize()}{'' if is_ok else ', draft'}",
                rasterized=len(scans) > MAX_VECTOR_POINTS,
            )  # fmt: skip
            name_points(dots, group["id"])
        if cut.any():
            at = scans["ga_days"][cut] / 7, scans["volume_ml"][cut]
            axes.plot(*at, "x", color="black", markersize=9, markeredgewidth=0.6, label=" Cut by the field of view")
        axes.set(xlabel="Gestational age (weeks)", ylabel=VOLUME, ylim=(0, None))
        side_legend(axes)
        marks = {"SIMULATED": scans["simulated"].any(), "WITH DRAFTS": (scans["status"] != "ok").any()}
        caption = "Fused volumes against León's curve from MRI. An open symbol is a draft that awaits review."
        return publish(figure, path, caption, " ".join(mark for mark in marks if marks[mark]), link_scans=True)
