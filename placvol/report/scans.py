"""The parts of a run's report about its scans: validation, statuses and each scan's picture."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup

from placvol import __version__
from placvol.measure.settings import Method, ValidationLimits
from placvol.measure.status import NOT_VALIDATED, REASONS
from placvol.report.overlay import PANEL
from placvol.report.page import Section, render
from placvol.segment.card import Card

if TYPE_CHECKING:
    from placvol.study.validation import Validation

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
    drawn = volumes.drop(failed.index)
    flags = drawn["reason"].map(lambda reason: len(set(reason.split(";")) - {"", NOT_VALIDATED}))
    rows = drawn.assign(flags=flags, url=drawn["id"].map(quote)).sort_values(["flags", "doubt"], ascending=False)
    pictures = rows.astype(object).where(rows.notna(), None).to_dict("records")
    codes = Counter(code for reason in drawn["reason"] for code in reason.split(";") if code)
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
        ),
        Section(
            "Scans",
            render(
                "scans.html",
                statuses=volumes["status"].value_counts().to_dict(),
                ignored=ignored,
                reasons=[(code, count, REASONS[code]) for code, count in codes.most_common()],
                failed=failed.to_dict("records"),
                pages=[pictures[start : start + _PAGE] for start in range(0, len(pictures), _PAGE)],
                page_size=_PAGE,
                panel=PANEL,
            ),
        ),
    ]


def banners(volumes: pd.DataFrame, validation: "Validation") -> list[str]:
    shown = {
        "Simulated scans: nothing here is a measurement of a real placenta.": volumes["simulated"].any(),
        "These volumes are drafts: the model is not validated on these scans.": not validation.passed,
    }
    return [banner for banner, applies in shown.items() if applies]


def next_step(
    volumes: pd.DataFrame,
    validation: "Validation",
    limits: ValidationLimits,
    has_clinical: bool,
    provisional: bool,
) -> str:
    """The shortest way from here to a trusted analysis."""
    if volumes["volume_ml"].isna().all():
        return "No scan could be measured. volumes.csv gives the cause and the remedy for each."
    if not volumes["reason"].str.contains(NOT_VALIDATED).any():
        return "" if has_clinical else "Run again with --clinical TABLE for MoMs and a ROC curve."
    if validation.passed:
        return "Some scans are from a scanner that the validation does not cover. Validate them with --reference."
    look = "" if provisional else f" For a first look, add {'' if has_clinical else '--clinical TABLE '}--provisional."
    if validation.scans >= limits.min_scans and validation.unchanged_drafts < validation.scans / 2:
        return (
            "Check the references against the pictures. If they are right, adapt the model to your scans with "
            f"placvol train MANIFEST --from default, and validate that on other scans.{look}"
        )
    short = "" if validation.proposed >= limits.min_scans else f" It needs {limits.min_scans} scans, so add more first."
    return (
        "To validate the model, measure the scans in validation_sample.csv yourself, as masks or as a table of "
        f"volumes, and run again with --reference.{short} Finished scans are not redone.{look}"
    )


def methods_sentence(card: Card, method: Method, validation: "Validation") -> str:
    return " ".join(
        render(
            "run_methods.html",
            card=card,
            clean=method.postprocess,
            validation=validation,
            version=__version__,
        )
        .unescape()
        .split()
    )


def _agreement_figure(pairs: pd.DataFrame, path: Path) -> Markup:
    from placvol.report.figure import BLUE, GREY, new_figure, publish, style  # matplotlib is slow to import

    has_masks = pairs["dice"].notna().any()
    with style():
        figure, panels = new_figure(1 + has_masks, (7.5 if has_masks else 4.5, 3.8))
        top = 1.05 * pairs[["reference_ml", "volume_ml"]].max(axis=None) or 1
        panels[0].plot([0, top], [0, top], color=GREY, linewidth=1)
        panels[0].plot(pairs["reference_ml"], pairs["volume_ml"], "o", color=BLUE, markersize=4, alpha=0.7)
        panels[0].set(xlabel="Reference volume (mL)", ylabel="Model's volume (mL)")
        if has_masks:
            panels[1].hist(pairs["dice"], bins=40, range=(0, 1), color=BLUE, histtype="stepfilled")
            panels[1].set(xlabel="Dice", ylabel="Scans")
        mark = "SIMULATED" if pairs["simulated"].any() else ""
        return publish(figure, path, "The model against the references. The line marks equal volumes.", mark)
