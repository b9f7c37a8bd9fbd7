"""A study's references, paired with its scans; or another study's validation, carried over."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from placvol.clinical.volumes import read_volumes
from placvol.errors import PlacvolError
from placvol.preset import Preset
from placvol.read.discover import Source, find_masks
from placvol.segment.card import Card
from placvol.study.folder import RunFolder
from placvol.study.scan import Comparison
from placvol.study.validation import Validation, why_not_counted
from placvol.tables.problems import listed


@dataclass(frozen=True)
class References:
    """By scan id: masks still to compare, or volumes measured by other means."""

    masks: Mapping[str, Path] = field(default_factory=dict)
    volumes: Mapping[str, Comparison] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def read_references(path: Path, sources: Sequence[Source], folder: RunFolder, preset: Preset) -> References:
    given_path, own = path.resolve(), folder.path.resolve()
    is_outline = any(given_path.is_relative_to(own / name) for name in ("masks", "drafts", "reviewed"))
    if is_outline or given_path in (own, folder.volumes.resolve()):
        raise PlacvolError(f"{path} holds this run's own drafts, which cannot be its references. Draw them afresh.")
    ids = {source.id for source in sources}
    if path.is_dir():
        masks = find_masks([path])
        given, references = list(masks), References(masks={name: masks[name] for name in ids & masks.keys()})
    else:
        table = read_volumes(path, preset.clinical).dropna(subset="volume_ml")
        # A table typed by hand names the woman, which will do where she has one scan.
        subjects = pd.Series({source.id: source.subject for source in sources}).drop_duplicates(keep=False)
        scan_of = {subject: name for name, subject in subjects.items()} | {name: name for name in ids}
        given = [scan_of.get(name, name) for name in table["id"]]
        if repeated := [name for name, count in Counter(given).items() if count > 1]:
            raise PlacvolError(f"{path} has several volumes for {listed(repeated)}. Keep one for each scan.")
        volumes = zip(given, table["volume_ml"], strict=True)
        references = References(volumes={name: Comparison(ml) for name, ml in volumes if name in ids})
    if ids.isdisjoint(given):
        raise PlacvolError(
            f"No reference in {path} has the id of a scan. It has {listed(given, 3)}; the scans are "
            f"{listed(sorted(ids), 3)}. Name each reference after its scan."
        )
    strays = [name for name in given if name not in ids]
    return replace(references, notes=(f"References with no scan: {listed(strays, 10)}.",) if strays else ())


def pair(scans: pd.DataFrame, comparisons: Mapping[str, Comparison], referenced: Sequence[str]) -> pd.DataFrame:
    """A row for each scan with a reference. `not_counted` is "" for those that count."""
    pairs = scans.assign(not_counted=why_not_counted(scans))[scans["id"].isin(referenced)]
    found = [comparisons.get(name, Comparison()) for name in pairs["id"]]
    for column in "reference_ml", "dice":
        pairs[column] = pd.Series([getattr(each, column) for each in found], pairs.index, float)
    problems = pd.Series([each.problem for each in found], pairs.index, str)
    problems[(pairs["volume_ml"] == 0) & (pairs["reference_ml"] == 0)] = "neither it nor its reference has a placenta"
    pairs["not_counted"] = pairs["not_counted"].where(pairs["not_counted"] != "", problems)
    return pairs[["id", "volume_ml", "reference_ml", "dice", "doubt", "simulated", "not_counted"]]


def validated_method(card: Card, preset: Preset, fused: bool = False) -> dict[str, Any]:
    """What must stay the same for a validation to hold."""
    method = {"model": card.identity()} | preset.model_dump(mode="json", include={"inference", "postprocess"})
    if fused:
        method["fusion"] = preset.fusion.model_dump(include={"outlines", "refine"})
    return method


def carried_validation(study: Path, method: Mapping[str, Any]) -> Validation:
    """The study's validation, if it passed with the same model and method."""
    record = RunFolder(study).read_record()
    try:
        validation = TypeAdapter(Validation).validate_python((record or {}).get("validation"))
    except ValidationError:
        raise PlacvolError(f"{study} is not a finished run. Give the folder of a validated study.") from None
    assert record is not None
    if not validation.passed:
        raise PlacvolError(f"{study} has no passed validation to carry over. {validation.summary}")
    if record["validated_method"] != method:
        raise PlacvolError(
            f"{study} was validated with another model, or other inference or postprocessing settings, "
            "or on images fused otherwise. "
            "Use the same ones, or validate again with --reference."
        )
    return replace(validation, carried_from=validation.carried_from or study.resolve().name)
