"""What stile aims for, and what follows from the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass

from .results import Results
from .sandboxes import AUDITED, BUBBLEWRAP, LANDSTRIP, SRT, STILE

RATIO_LIMITS = {"start": 3.0, "build": 1.10, "grep": 1.15, "clone": 1.55, "untar": 2.5,
                "build-deny": 1.25, "grep-deny": 3.2, "download": 1.6, "connections": 1.6,
                "repositories": 3.0}
AUDIT_LIMIT = 1.3
LARGE_PROJECT_LIMIT = 1.10
FLAT_LIMIT = 1.25
# Served one after the other, two processes would take twice as long as one.
TWO_PROCESSES_LIMIT = 1.5
MANY_RULES_LIMIT = 1.5
ROUND_TRIP_PERCENT_LIMIT = 2.0
VERIFY_SECONDS_LIMIT = 5.0


@dataclass(frozen=True)
class Target:
    title: str
    value: float
    limit: float

    @property
    def met(self) -> bool:
        return self.value <= self.limit


def ratio_targets(results: Results) -> Iterator[Target]:
    for name, limit in RATIO_LIMITS.items():
        if timings := results.timings(name, STILE):
            yield Target(timings.title, timings.ratio(STILE).median, limit)
    for peer in BUBBLEWRAP, SRT, LANDSTRIP:
        if timings := results.timings("start", STILE, peer):
            yield Target(f"Start-up, against {peer}", timings.ratio(STILE, peer).median, 1)
    for name in "clone", "build":
        if timings := results.timings(name, STILE, AUDITED):
            yield Target(f"The {name} with `--audit`, against without",
                         timings.ratio(AUDITED, STILE).median, AUDIT_LIMIT)


def growth_targets(results: Results) -> Iterator[Target]:
    small, large = results.timings("start", STILE), results.timings("start-large", STILE)
    if small and large:
        yield Target(f"{large.title}, against an empty project",
                     large.ratio(STILE).median / small.ratio(STILE).median, LARGE_PROJECT_LIMIT)
    for name in results.workloads:
        small, large = results.timings(name, STILE), results.timings(f"{name}-10x", STILE)
        if small and large:
            if (added := small.added_per_unit(STILE).median) > 0:
                yield Target(f"{large.title}: added time for each, against a tenth as many",
                             large.added_per_unit(STILE).median / added, FLAT_LIMIT)
            if small.peak_kib:
                yield Target(f"{large.title}: memory, against a tenth as many",
                             sum(large.peak_kib) / sum(small.peak_kib), FLAT_LIMIT)
    one, two = results.timings("changes", STILE), results.timings("changes-twice", STILE)
    if one and two:
        yield Target("Two busy processes, against one", two.median(STILE) / one.median(STILE),
                     TWO_PROCESSES_LIMIT)


def decision_targets(results: Results) -> Iterator[Target]:
    means = {point.value: point.mean for point in results.decisions
             if (point.series, point.evaluator) == ("rules", "automaton")}
    if 10 in means and 10_000 in means:
        yield Target("A decision with 10,000 rules, against 10", means[10_000] / means[10],
                     MANY_RULES_LIMIT)
        if trips := results.timings("round-trip", STILE):
            yield Target("The same decision, in percent of a round trip",
                         100 * means[10_000] / (trips.added_per_unit(STILE).median * 1e9),
                         ROUND_TRIP_PERCENT_LIMIT)


def verify_targets(results: Results) -> Iterator[Target]:
    if results.verifications:
        small, large = results.verifications
        title = f"Verifying a log of {large.records:,} records"
        yield Target(f"{title}, in seconds", large.seconds, VERIFY_SECONDS_LIMIT)
        yield Target(f"{title}: memory, against a tenth as many", large.peak_kib / small.peak_kib,
                     FLAT_LIMIT)


def targets(results: Results) -> list[Target]:
    return [*ratio_targets(results), *growth_targets(results), *decision_targets(results),
            *verify_targets(results)]


@dataclass(frozen=True)
class BreakEven:
    """A run takes a fixed time to start, and a fixed time for each change."""
    peer: str
    head_start: float  # seconds by which stile starts sooner
    cost: float  # seconds that a change takes longer under stile

    @property
    def changes(self) -> float:
        if self.head_start <= 0:
            return 0
        return self.head_start / self.cost if self.cost > 0 else float("inf")


def break_evens(results: Results) -> Iterator[BreakEven]:
    """Under a mount a change costs what it does outside, so the peer's start-up alone counts."""
    changes = results.timings("changes", STILE)
    for peer in BUBBLEWRAP, SRT:
        if changes and (start := results.timings("start", STILE, peer)):
            starting = start.added_per_unit(STILE).median / changes.units
            yield BreakEven(peer, start.median(peer) - start.median(STILE),
                            changes.added_per_unit(STILE).median - starting)
