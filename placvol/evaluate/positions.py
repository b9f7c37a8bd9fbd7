"""How well the placenta's position is classified."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class ClassMetrics:
    n: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class PositionMetrics:
    n: int
    accuracy: float
    balanced_accuracy: float
    precision: float
    f1: float
    classes: dict[str, ClassMetrics]
    confusion: dict[str, dict[str, int]]  # [true][predicted]


def position_metrics(true: Sequence[str], predicted: Sequence[str]) -> PositionMetrics:
    """Macro averages over the classes that truly occur. One that is never predicted has precision 0."""
    pairs, actual, called = Counter(zip(true, predicted, strict=True)), Counter(true), Counter(predicted)
    classes = {
        name: ClassMetrics(
            n,
            precision=pairs[name, name] / (called[name] or 1),
            recall=pairs[name, name] / n,
            f1=2 * pairs[name, name] / (n + called[name]),
        )
        for name, n in sorted(actual.items())
    }
    answers = [*classes, *sorted(called.keys() - actual.keys())]
    return PositionMetrics(
        len(true),
        accuracy=sum(pairs[name, name] for name in classes) / len(true),
        balanced_accuracy=fmean(each.recall for each in classes.values()),
        precision=fmean(each.precision for each in classes.values()),
        f1=fmean(each.f1 for each in classes.values()),
        classes=classes,
        confusion={name: {answer: pairs[name, answer] for answer in answers} for name in classes},
    )
