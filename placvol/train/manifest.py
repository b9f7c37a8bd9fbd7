"""A training manifest: its rows, what is wrong with them, and their split by subject."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from placvol.segment.card import POSITIONS
from placvol.tables.numbers import parse_numbers
from placvol.tables.problems import Problems
from placvol.tables.read import read_table
from placvol.train.examples import Case, Example

_OPTIONAL = ("id", "mask", "subject", "position", "split", "ga_days")
_HELD_OUT = ("validation", "valid", "val", "test")


def read_manifest(path: Path) -> list[Case]:
    """Every problem is reported at once, by row."""
    table = read_table(path, ["image"], _OPTIONAL)
    for name in _OPTIONAL:
        table[name] = table.get(name, "")
    problems = Problems(path)
    ages = parse_numbers(table["ga_days"], problems)
    cases, splits = [], defaultdict(set)
    for row, cells in table.iterrows():
        image, mask = (path.parent / cells[name].replace("\\", "/") for name in ("image", "mask"))
        position, split = cells["position"].lower(), cells["split"].lower()
        subject = cells["subject"] or cells["image"]
        ga_days = float(ages[row]) if ages[row] > 0 else None
        checks = {
            f"there is no image {cells['image']!r}": image.is_file(),
            f"there is no mask {cells['mask']!r}": not cells["mask"] or mask.is_file(),
            "it has neither a mask nor a position": cells["mask"] or position,
            f"position {position!r} is not one of {', '.join(POSITIONS)}": position in ("", *POSITIONS),
            f"split {split!r} is not train, validation or test": split in ("train", "training", *_HELD_OUT)
            or not table["split"].any(),
        }
        for problem in (text for text, passed in checks.items() if not passed):
            problems.add(f"row {row}: {problem}.")
        split = "held_out" if split in _HELD_OUT else "train" if split else ""
        splits[subject].add(split)
        name = cells["id"] or cells["image"]
        cases.append(Case(name, image, mask if cells["mask"] else None, subject, position, split, ga_days))
    for subject in (subject for subject, seen in splits.items() if len(seen) > 1):
        problems.add(f"subject {subject!r} is both in training and held out. Give all her rows one split.")
    if not any(case.split != "held_out" for case in cases):
        problems.add("there is no row to train on.")
    problems.raise_any()
    return cases


def shuffled_subjects(examples: Sequence[Example], seed: int) -> list[str]:
    """The order depends on the seed alone, and not on the order of the rows."""
    subjects = sorted({example.case.subject for example in examples})
    return [subjects[index] for index in np.random.default_rng(seed).permutation(len(subjects))]


def part(examples: Sequence[Example], subjects: Sequence[str]) -> tuple[list[Example], list[Example]]:
    """The examples of all other subjects, and those of the given ones."""
    chosen = set(subjects)
    others = [example for example in examples if example.case.subject not in chosen]
    return others, [example for example in examples if example.case.subject in chosen]


def hold_out(examples: Sequence[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """Training and held-out examples: as the manifest says, or else a random share of the subjects."""
    if any(example.case.split for example in examples):
        return part(examples, [example.case.subject for example in examples if example.case.split == "held_out"])
    subjects = shuffled_subjects(examples, seed)
    return part(examples, subjects[: min(math.ceil(share * len(subjects)), len(subjects) - 1)])
