"""Deciding which masks belong to the same scan, and listing those that have no partner."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from placvol.errors import ScanError
from placvol.evaluate.case import Case
from placvol.evaluate.inputs import Folder, Row
from placvol.read.ids import id_key


@dataclass(frozen=True)
class Unpaired:
    id: str
    folder: str  # the model or the rater
    problem: str  # no_prediction, no_reference or not_in_manifest


@dataclass(frozen=True)
class Pairing:
    cases: Sequence[Case]
    unpaired: Sequence[Unpaired]


def match_ids(ids: Collection[str], others: Collection[str]) -> dict[str, str]:
    """Equal ids pair. Of the rest, `images/a` pairs with `a`, if neither could be anything else.

    Where `rest/a` and `valsalva/a` compete for `a`, their folders matter, and `rest/b` does not pair with `b` either.
    """
    left, right = set(ids) - set(others), set(others) - set(ids)
    links = _endings(left, right) | {(name, other) for other, name in _endings(right, left)}
    firsts, seconds = Counter(name for name, _ in links), Counter(other for _, other in links)
    torn = {(name, other) for name, other in links if firsts[name] > 1 or seconds[other] > 1}
    telling = {_dropped(*link) for link in torn} - {()}
    certain = dict(link for link in links - torn if _dropped(*link) not in telling)
    return {name: name for name in ids if name not in left} | certain


def _dropped(name: str, other: str) -> tuple[str, ...]:
    """The leading folders that only the longer id has."""
    shorter, longer = sorted((name.split("/"), other.split("/")), key=len)
    return tuple(longer[: -len(shorter)])


def _endings(longer: set[str], shorter: set[str]) -> set[tuple[str, str]]:
    by_key = defaultdict(list)
    for name in shorter:
        by_key[id_key(name)].append(name)
    return {(name, other) for name in longer for tail in _tails(id_key(name)) for other in by_key.get(tail, ())}


def _tails(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.partition("/")[2]


def pair(
    models: Mapping[str, Folder],
    raters: Mapping[str, Folder],
    samples: Sequence[Folder],
    rows: Mapping[str, Row],
    *,
    only_selected: bool,
    pixel_mm: float | None,
) -> Pairing:
    """A case for each reference. With `only_selected`, the manifest says which scans must be predicted."""
    references = _references(raters)
    row_names = _row_names(references, rows)
    found = {model: _find(references, row_names, folder) for model, folder in models.items()}
    first = next(iter(models))
    sampled = [
        (models[first], found[first]),
        *((each, _find(references, row_names, each)) for each in samples),
    ]

    cases, unpaired = [], []
    for name, drawn in sorted(references.items()):
        row = rows.get(row_names.get(name, ""))
        if only_selected and not (row and row.selected):
            unpaired += [] if row else [Unpaired(name, rater, "not_in_manifest") for rater in drawn]
            continue
        unpaired += [Unpaired(name, rater, "no_reference") for rater in raters if rater not in drawn]
        predictions = {model: models[model].masks[ids[name]] for model, ids in found.items() if name in ids}
        for model in (model for model in models if model not in predictions):
            if only_selected:
                predictions[model] = ScanError("missing", f"{model} has no mask for {name}.")
            else:
                unpaired.append(Unpaired(name, model, "no_prediction"))
        if not predictions and len(drawn) == 1:
            continue
        files = [folder.masks.get(ids.get(name, "")) for folder, ids in sampled]
        paths = [file for file in files if isinstance(file, Path)]
        complete = len(paths) == len(files) and len(drawn) == len(raters)
        cases.append(
            Case(
                name,
                {model: predictions[model] for model in models if model in predictions},
                drawn,
                samples=paths if complete and len(paths) + len(drawn) > 2 else (),
                pixel_mm=row.pixel_mm if row and row.pixel_mm else pixel_mm,
                position=row.position if row else "",
            )
        )

    # The scans of a split that have no reference are listed whether or not they were predicted.
    undrawn = {name for name, row in rows.items() if only_selected and row.selected} - set(row_names.values())
    unpaired += [Unpaired(name, rater, "no_reference") for name in sorted(undrawn) for rater in raters]
    for model, folder in models.items():
        accounted = {*found[model].values(), *(match_ids(folder.masks, rows) if only_selected else ())}
        unpaired += [Unpaired(name, model, "no_reference") for name in sorted(folder.masks.keys() - accounted)]
    return Pairing(cases, unpaired)


def paired_positions(model: Folder, rows: Mapping[str, Row], *, only_selected: bool) -> list[tuple[str, str]]:
    """True and predicted positions, of scans with or without a mask. Empty if the model gives none."""
    if not any(model.positions.values()):
        return []
    answers = {name: model.positions[other] for name, other in match_ids(rows, model.positions).items()}
    return [
        (row.position, answers.get(name) or "no answer")
        for name, row in rows.items()
        if row.position and (row.selected if only_selected else name in answers)
    ]


def _references(raters: Mapping[str, Folder]) -> dict[str, dict[str, Path]]:
    references: dict[str, dict[str, Path]] = {}
    for rater, folder in raters.items():
        known = match_ids(folder.masks, references)
        for name, file in folder.masks.items():
            if isinstance(file, Path):
                references.setdefault(known.get(name, name), {})[rater] = file
    return references


def _row_names(references: Mapping[str, Mapping[str, Path]], rows: Mapping[str, Row]) -> dict[str, str]:
    """A reference's row is the one that names its file, or else the one with its id."""
    by_file = {row.mask: name for name, row in rows.items() if row.mask}
    files = ((name, file.resolve()) for name, drawn in references.items() for file in drawn.values())
    listed = {name: by_file[file] for name, file in files if file in by_file}
    return listed | match_ids(references.keys() - listed, rows.keys() - listed.values())


def _find(references: Collection[str], row_names: Mapping[str, str], folder: Folder) -> dict[str, str]:
    """Each reference's id in the folder. A manifest can pair `a.png` with `a_mask.png`."""
    by_row = match_ids(row_names.values(), folder.masks)
    found = {name: by_row[row_name] for name, row_name in row_names.items() if row_name in by_row}
    return found | match_ids(set(references) - found.keys(), folder.masks.keys() - found.values())
