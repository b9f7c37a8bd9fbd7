"""A number with its 95% confidence interval."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """NaN stands for whatever the data cannot give."""

    value: float = nan
    low: float = nan
    high: float = nan

    @classmethod
    def around(cls, value: float, half_width: float) -> "Estimate":
        return cls(float(value), float(value - half_width), float(value + half_width))

    def map(self, monotonic: Callable[[float], float]) -> "Estimate":
        low, high = sorted((float(monotonic(self.low)), float(monotonic(self.high))))
        return Estimate(float(monotonic(self.value)), low, high)

    def columns(self, name: str) -> dict[str, float]:
        """The three cells that this takes in a table."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class NotEstimable(Exception):
    """The data cannot support a statistic. The message says why, and goes into the report."""
