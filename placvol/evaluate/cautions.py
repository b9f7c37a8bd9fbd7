"""Sentences on whatever could make an evaluation's figures mislead."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from placvol.evaluate.inputs import Folder
from placvol.evaluate.pairing import Unpaired
from placvol.evaluate.tables import Tables
from placvol.tables.problems import listed

_UNPAIRED = {
    "no_prediction": "References with no prediction in {}, left out of its figures",
    "no_reference": "Scans with no reference ({}), left out",
    "not_in_manifest": "References in {} that the manifest does not list, left out",
}


def cautions(
    tables: Tables, models: Mapping[str, Folder], unpaired: Sequence[Unpaired], wanted_energy: bool
) -> Iterator[str]:
    for model, rows in tables.models.groupby("model", sort=False):
        yield from _of_model(model, rows, models[model])
    groups: dict[tuple[str, str], list[str]] = {}
    for each in unpaired:
        groups.setdefault((each.problem, each.folder), []).append(each.id)
    for (problem, folder), ids in groups.items():
        yield _naming(_UNPAIRED[problem].format(folder), ids)

    rows = pd.concat([table for table in (tables.models, tables.raters) if len(table)] or [tables.models])
    unscored = rows["dice"].isna()
    lost = unscored & rows["reason"].isin(["crashed", "timed_out", "out_of_memory"])
    findings = {
        "Scans with a reference that cannot be used, left out": unscored & ~lost,
        "Scans whose worker died, or ran out of time or memory, left out": lost,
        "Pictures with no pixel size, whose distances are left empty; give --pixel-mm, or a manifest with "
        "spacing_mm": rows["unit"] == "pixels",
        "Scans whose masks lie on different grids, compared in physical space": rows["resampled"],
    }
    if wanted_energy:
        sentence = "Scans that lack a usable sample or rater, and so have no energy distance"
        findings[sentence] = ~rows["id"].isin(tables.energy["id"])
    yield from _sentences(rows, findings)


def _of_model(model: str, rows: pd.DataFrame, folder: Folder) -> Iterator[str]:
    failed = (rows["status"] == "failed") & (rows["dice"] == 0)
    one_empty = rows["reason"].isin(["empty_prediction", "empty_reference"])
    findings = {
        f"Predictions of {model} that are missing or unusable, counted as Dice 0": failed,
        f"Scans where only one mask is empty ({model}), with Dice 0 and no distances": one_empty,
        f"Scans where both masks are empty ({model}), counted as Dice 1": rows["reason"] == "both_empty",
    }
    yield from _sentences(rows, findings)
    if folder.corrected:
        sentence = f"Masks of {model} that a person corrected, which flatter the model; its own are in drafts/"
        yield _naming(sentence, folder.corrected)
    for rater, dices in rows[rows["reason"] == ""].groupby("rater")["dice"]:
        if (dices == 1).all():
            yield f"Every mask of {model} equals that of {rater}. Check that one is not a copy of the other."


def _sentences(rows: pd.DataFrame, findings: dict[str, pd.Series]) -> list[str]:
    return [_naming(text, rows["id"][found].unique()) for text, found in findings.items() if found.any()]


def _naming(sentence: str, ids: Sequence[str]) -> str:
    return f"{sentence}: {len(ids):,} ({listed(ids, most=3)})."
