"""The parts of a run's report about its scans: validation, statuses and each scan's picture."""

from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from markupsafe import Markup

from placvol import __version__
from placvol.measure.settings import Method
from placvol.measure.status import NOT_VALIDATED
from placvol.report.overlay import PANEL
from placvol.report.page import Section, render
from placvol.report.review import worst_first
from placvol.segment.card import Card
from placvol.study.volumes import EDITED, MEANINGS

if TYPE_CHECKING:
    from placvol.study.plan import Plan
    from placvol.study.samples import Samples
    from placvol.study.validation import Validation

_OPEN = 5  # pictures that show at once
_PAGE = 50  # pictures under each heading; a browser fetches only those that are opened


def scan_sections(
    folder: Path,
    volumes: pd.DataFrame,
    pairs: pd.DataFrame,
    validation: "Validation",
    card: Card,
    ignored: int,
    advice: str,
) -> list[Section]:
    counted = pairs[pairs["not_counted"] == ""]
    figure_path = folder / "figures" / "validation.svg"
    figure_path.unlink(missing_ok=True)
    failed = volumes[volumes["status"] == "failed"]
    waiting = volumes[volumes["status"] == "review"]
    rows = worst_first(volumes)
    pictures = rows.astype(object).where(rows.notna(), None).to_dict("records")
    starts = [0, *range(_OPEN, len(pictures), _PAGE)]
    codes = Counter(code for reason in waiting["reason"] for code in reason.split(";") if code)
    return [
        Section(
            "Validation",
            render(
                "validation.html",
                validation=validation,
                card=card,
                advice=advice,
                figure=_agreement_figure(counted, figure_path) if len(counted) > 2 else "",
                left_out=pairs[pairs["not_counted"] != ""].to_dict("records"),
            ),
            leads=not validation.passed,
        ),
        Section(
            "Scans",
            render(
                "scans.html",
                statuses=volumes["status"].value_counts().to_dict(),
                ignored=ignored,
                decided=_decided(volumes),
                reasons=[(code, count, MEANINGS[code]) for code, count in codes.most_common()],
                failed=failed.to_dict("records"),
                pages={start: pictures[start:end] for start, end in pairwise([*starts, len(pictures)]) if pictures},
                page_size=_PAGE,
                panel=PANEL,
            ),
        ),
    ]


def banners(volumes: pd.DataFrame) -> list[str]:
    shown = {
        "Simulated scans: nothing here is a measurement of a real placenta.": volumes["simulated"].any(),
        "Volumes that await review are drafts: the model is not validated on their scans.": (
            volumes["reason"].str.contains(NOT_VALIDATED).any()
        ),
    }
    return [banner for banner, applies in shown.items() if applies]


def next_step(volumes: pd.DataFrame, validation: "Validation", samples: "Samples", plan: "Plan", folder: Path) -> str:
    """The shortest way from here to a trusted analysis, a line for each step."""
    if volumes["volume_ml"].isna().all():
        return "No scan could be measured. volumes.csv gives the cause and the remedy for each."
    waiting = volumes["reason"][volumes["status"] == "review"]
    unvalidated, edited = (int(waiting.str.contains(code).sum()) for code in (NOT_VALIDATED, EDITED))
    decide = f"open {folder / 'review.html'}, save your decisions, and run: placvol review {folder} decisions.csv"
    steps = [f"To use the masks that you edited ({edited}), run: placvol review {folder}"] * bool(edited)
    if not unvalidated:
        if flagged := len(waiting) - edited:
            steps.append(f"To settle the scans that await review ({flagged}), {decide}")
        steps += ["Run again with --clinical TABLE for MoMs and a ROC curve."] * (not plan.clinical)
        return "\n".join(steps)
    if validation.passed:
        steps.append("The validation does not cover the scanner of some scans. Validate them with --reference.")
    elif len(samples.validation) < plan.preset.validation.min_scans:
        steps.append(f"Validating the model takes the scans of {plan.preset.validation.min_scans} women, so add more.")
    else:
        steps += _labelling_steps(validation, samples, plan, folder)
    steps.append(f"Or accept or reject each outline by eye: {decide}")
    if not plan.provisional:
        steps.append(f"For a first look, run again with {'' if plan.clinical else '--clinical TABLE '}--provisional.")
    return "\n".join(steps)


def _labelling_steps(validation: "Validation", samples: "Samples", plan: "Plan", folder: Path) -> list[str]:
    """To validate the model; or, once it has had a fair trial and failed, to adapt it."""
    labels = folder / "to_label"

    def outline(purpose: str, count: int) -> str:
        return (
            f"Outline the {count} scans in {folder / f'{purpose}_sample.csv'}. For each, draw a few strokes on its "
            f"image and run: placvol annotate {labels / 'images' / 'ID.nii'} --seeds STROKES "
            f"-o {labels / purpose / 'ID.nii.gz'}"
        )

    if validation.scans < plan.preset.validation.min_scans or validation.unchanged_drafts >= validation.scans / 2:
        return [
            f"Validate the model. {outline('validation', len(samples.validation))}",
            f"Then run again with --reference {labels / 'validation'}, or with a table of their volumes, such as "
            "from VOCAL. Finished scans are not redone.",
        ]
    check = "Check the references against the pictures. If they are right, adapt the model to your scans."
    if not samples.training:
        return [f"{check} That takes other women's scans, so add more."]
    return [
        f"{check} {outline('training', len(samples.training))}",
        f"Then run: placvol train {folder / 'training_sample.csv'} --from {plan.model_name} --minutes 15 -o MODEL",
        "Then run again with --model MODEL and the same --reference.",
    ]


def _decided(volumes: pd.DataFrame) -> dict[str, int]:
    accepted = volumes["decision"] == "accept"
    corrected = int(volumes["corrected"][accepted].sum())
    rejected = int((volumes["decision"] == "reject").sum())
    return {"accepted": int(accepted.sum()) - corrected, "corrected": corrected, "rejected": rejected}


def methods_sentence(card: Card, method: Method, validation: "Validation", volumes: pd.DataFrame) -> str:
    return " ".join(
        render(
            "run_methods.html",
            card=card,
            clean=method.postprocess,
            validation=validation,
            decided=_decided(volumes),
            version=__version__,
        )
        .unescape()
        .split()
    )


def _agreement_figure(pairs: pd.DataFrame, path: Path) -> Markup:
    from placvol.report.figure import BLUE, GREY, name_points, new_figure, publish, style  # slow to import

    has_masks = pairs["dice"].notna().any()
    with style():
        figure, panels = new_figure(1 + has_masks, (7.5 if has_masks else 4.5, 3.8))
        top = 1.05 * pairs[["reference_ml", "volume_ml"]].max(axis=None) or 1
        panels[0].plot([0, top], [0, top], color=GREY, linewidth=1)
        (dots,) = panels[0].plot(pairs["reference_ml"], pairs["volume_ml"], "o", color=BLUE, markersize=4, alpha=0.7)
        name_points(dots, pairs["id"])
        panels[0].set(xlabel="Reference volume (mL)", ylabel="Model's volume (mL)")
        if has_masks:
            panels[1].hist(pairs["dice"], bins=40, range=(0, 1), color=BLUE, histtype="stepfilled")
            panels[1].set(xlabel="Dice", ylabel="Scans")
            panels[1].locator_params(axis="y", integer=True)
        mark = "SIMULATED" if pairs["simulated"].any() else ""
        caption = "The model's drafts against the references. The line marks equal volumes."
        return publish(figure, path, caption, mark, link_scans=True)
