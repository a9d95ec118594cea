"""The median of some measurements, and how far it can be trusted."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

# A figure from fewer rounds is not published.
LEAST_ROUNDS = 11
CONFIDENCE = 0.95


def left_out(count: int) -> int:
    """How many values at each end lie outside the interval.

    Each value is below the true median with probability one half, whatever the distribution, so the
    number below it is binomial. Fewer than six values cannot reach CONFIDENCE at all.
    """
    tail = 0
    for below in range(count):
        tail += math.comb(count, below)
        if 2 * tail / 2**count > 1 - CONFIDENCE:
            return max(0, below - 1)
    return 0


@dataclass(frozen=True)
class Estimate:
    """A median, within a distribution-free confidence interval."""
    low: float
    median: float
    high: float
    rounds: int

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate":
        ordered = sorted(values)
        outside = left_out(len(ordered))
        return cls(ordered[outside], statistics.median(ordered), ordered[-1 - outside],
                   len(ordered))

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.low * factor, self.median * factor, self.high * factor, self.rounds)

    def __str__(self) -> str:
        return f"{number(self.median)} ({number(self.low)} to {number(self.high)})"


def number(value: float) -> str:
    """To three digits, and never with an exponent."""
    return f"{value:,.{0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2}f}"
