"""Numbers as a journal prints them. A missing one is a dash."""

from math import isfinite

from placvol.cohort.estimate import Estimate

MISSING = "–"


def number(value: float | None, digits: int = 2) -> str:
    if value is None or not isfinite(value):
        return MISSING
    return f"{value:z,.{digits}f}".replace("-", "−")


def percent(share: float | None, digits: int = 0) -> str:
    return MISSING if share is None or not isfinite(share) else f"{number(100 * share, digits)}%"


def interval(estimate: Estimate, digits: int = 2, as_percent: bool = False) -> str:
    show = percent if as_percent else number
    value, low, high = (show(part, digits) for part in (estimate.value, estimate.low, estimate.high))
    return value if MISSING in (value, low, high) else f"{value} ({low} to {high})"


def p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else number(p, 3)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
