"""What stile aims for, and what follows from the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass

from .confidence import Estimate
from .results import Results, Timings, quotients
from .sandboxes import AUDITED, BUBBLEWRAP, LANDSTRIP, SRT, STILE

RATIO_LIMITS = {"start": 3.0, "sessions": 2.5, "build": 1.10, "build-deny": 1.25, "grep": 1.15,
                "grep-deny": 3.2, "clone": 1.55, "untar": 2.5, "download": 1.6, "connections": 1.6,
                "repositories": 3.0}
SERIES_LIMITS = {"session-memory": 20, "job-private": 10, "job-resident": 10, "verify": 5,
                 "verify-growth": 1.25}
LEAST_JOBS_A_SECOND = 100
AUDIT_LIMIT = 1.3
LARGE_PROJECT_LIMIT = 1.10
FLAT_LIMIT = 1.25
# Served one after the other, two processes would take twice as long as one.
TWO_PROCESSES_LIMIT = 1.5


@dataclass(frozen=True)
class Target:
    title: str
    values: list[float]
    limit: float
    at_least: bool = False

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.values)

    @property
    def met(self) -> bool:
        median = self.estimate.median
        return median >= self.limit if self.at_least else median <= self.limit

    @property
    def is_close(self) -> bool:
        return self.estimate.low < self.limit < self.estimate.high


def ratio_targets(results: Results) -> Iterator[tuple[Timings, Target]]:
    """Those that are set against no sandbox."""
    for name, limit in RATIO_LIMITS.items():
        if timings := results.timings(name, STILE):
            yield timings, Target(timings.title, timings.ratios(STILE), limit)


def rival_targets(results: Results) -> Iterator[Target]:
    for peer in BUBBLEWRAP, SRT, LANDSTRIP:
        if timings := results.timings("start", STILE, peer):
            yield Target(f"Start-up, against {peer}", timings.ratios(STILE, peer), 1)
    for name in "clone", "build":
        if timings := results.timings(name, STILE, AUDITED):
            yield Target(f"The {name} with `--audit`, against without",
                         timings.ratios(AUDITED, STILE), AUDIT_LIMIT)


def growth_targets(results: Results) -> Iterator[Target]:
    small, large = results.timings("start", STILE), results.timings("start-large", STILE)
    if small and large:
        yield Target(f"{large.title}, against an empty project",
                     quotients(large.ratios(STILE), small.ratios(STILE)), LARGE_PROJECT_LIMIT)
    for name in results.workloads:
        small, large = results.timings(name, STILE), results.timings(f"{name}-10x", STILE)
        if small and large:
            yield Target(f"{large.title}: added time for each, against a tenth as many",
                         quotients(large.added_per_unit(STILE), small.added_per_unit(STILE)),
                         FLAT_LIMIT)
            yield Target(f"{large.title}: memory, against a tenth as many",
                         quotients(large.peak_kib, small.peak_kib), FLAT_LIMIT)
    one, two = results.timings("changes", STILE), results.timings("changes-twice", STILE)
    if one and two:
        yield Target("Two busy processes, against one",
                     quotients(two.microseconds[STILE], one.microseconds[STILE]),
                     TWO_PROCESSES_LIMIT)
    if session := results.timings("sessions", STILE):
        ratios = session.ratios(STILE)
        tenth = len(ratios) // 10
        yield Target("A session's last tenth of commands, against its first",
                     quotients(ratios[-tenth:], ratios[:tenth]), FLAT_LIMIT)


def series_targets(results: Results) -> Iterator[Target]:
    for name, series in results.series.items():
        if name == "jobs-tasks":
            yield Target(series.title, series.values, LEAST_JOBS_A_SECOND, at_least=True)
        elif name in SERIES_LIMITS:
            yield Target(series.title, series.values, SERIES_LIMITS[name])


def other_targets(results: Results) -> list[Target]:
    every = [*rival_targets(results), *growth_targets(results), *series_targets(results)]
    return [target for target in every if target.values]


def break_evens(results: Results) -> Iterator[tuple[str, Estimate]]:
    """For each peer that is built on mounts, how many changes use up stile's lead at start-up.

    Under a mount a change costs what it does outside, so the peer's start-up alone counts.
    """
    changes = results.timings("changes", STILE)
    for peer in BUBBLEWRAP, SRT:
        if changes and (start := results.timings("start", STILE, peer)):
            costs = [added - starting / changes.units for added, starting
                     in zip(changes.added_per_unit(STILE), start.added_per_unit(STILE))]
            leads = [max(0, lead) for lead in start.added_per_unit(peer, STILE)]
            yield peer, Estimate.of(quotients(leads, costs))
