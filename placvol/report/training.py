"""The report in a model folder: learning curves, held-out results, and the effect of training-set size."""

from pathlib import Path

import pandas as pd
from markupsafe import Markup

from placvol.evaluate.statistics import anova
from placvol.report.figure import BLUE, RED, new_figure, publish, style
from placvol.report.numbers import number, p_value
from placvol.report.page import Section, render, write_page
from placvol.segment.card import read_card


@style()
def write_training_report(folder: Path) -> None:
    card = read_card(folder)
    simulated = card.held_out["simulated_scans"] if card.held_out["scans"] else card.trained_on.simulated_scans
    mark = "SIMULATED" if simulated else ""
    figures = [_learning_curve(folder, mark)]
    if (folder / "sizes.csv").exists():
        figures.append(_by_size(folder, mark))
    banners = ["These results come from simulated scans."] if simulated else []
    section = Section("Training", render("training.html", card=card, figures=figures))
    write_page(folder / "report.html", f"Model: {card.network}", [section], banners)


def _learning_curve(folder: Path, mark: str) -> Markup:
    curve = pd.read_csv(folder / "learning_curve.csv")
    figure, (axes,) = new_figure()
    axes.plot(curve["step"], curve["training_loss"], color=RED, label="Training, augmented")
    if curve["tuning_loss"].notna().any():
        axes.plot(curve["step"], curve["tuning_loss"], color=BLUE, label="Tuning subjects")
    axes.set(xlabel="Step", ylabel="Loss", ylim=(0, None))
    axes.legend()
    caption = "The learning curve. The kept weights have the lowest tuning loss, or else are the last."
    return publish(figure, folder / "learning_curve.svg", caption, mark)


def _by_size(folder: Path, mark: str) -> Markup:
    rows = pd.read_csv(folder / "sizes.csv")
    score = "dice" if "dice" in rows else "correct"
    rows["correct"] = (rows["position"] == rows["true_position"]).astype(float)
    groups = {size: part[score].dropna() for size, part in rows.groupby("size")}
    figure, (axes,) = new_figure()
    axes.boxplot(list(groups.values()), tick_labels=list(map(str, groups)), medianprops={"color": RED})
    axes.set(xlabel="Training subjects", ylabel="Held-out Dice" if score == "dice" else "Position correct")
    test = anova(list(groups.values()))
    caption = f"The same held-out scans at each size. One-way ANOVA: F {number(test.f)}, P {p_value(test.p)}."
    return publish(figure, folder / "sizes.svg", caption, mark)
