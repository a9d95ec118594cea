"""What a run of the benchmark found, as it is stored. Tables and plots are made from this alone."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .sandboxes import NATIVE

FORMAT = 1


@dataclass(frozen=True)
class Spread:
    low: float  # first quartile
    median: float
    high: float  # third quartile

    @classmethod
    def of(cls, values: list[float]) -> "Spread":
        if len(values) == 1:
            return cls(*values * 3)
        return cls(*statistics.quantiles(values, n=4, method="inclusive"))


@dataclass
class Timings:
    title: str
    units: int
    # For each round, the seconds that each sandbox took. A slow one sits some rounds out.
    rounds: list[dict[str, float]] = field(default_factory=list)
    # The peak resident size of each of stile's processes.
    peak_kib: list[int] = field(default_factory=list)
    # Why a sandbox has no times.
    failures: dict[str, str] = field(default_factory=dict)

    def times(self, sandbox: str) -> list[float]:
        return [times[sandbox] for times in self.rounds if sandbox in times]

    def median(self, sandbox: str) -> float:
        return statistics.median(self.times(sandbox))

    def pairs(self, sandbox: str, base: str) -> list[tuple[float, float]]:
        """Each time is set against one of its own round, so that drift cancels."""
        return [(times[sandbox], times[base]) for times in self.rounds
                if sandbox in times and base in times]

    def ratio(self, sandbox: str, base: str = NATIVE) -> Spread:
        return Spread.of([time / other for time, other in self.pairs(sandbox, base)])

    def added_per_unit(self, sandbox: str) -> Spread:
        pairs = self.pairs(sandbox, NATIVE)
        return Spread.of([(time - other) / self.units for time, other in pairs])


@dataclass(frozen=True)
class Decisions:
    """One evaluator on one set of rules and paths. Times are in nanoseconds."""
    series: str  # what is varied
    value: int
    evaluator: str
    mean: float
    p50: float
    p99: float
    p999: float
    compile: float


@dataclass(frozen=True)
class Verification:
    """`stile log --verify` on one log."""
    records: int
    seconds: float
    peak_kib: int


@dataclass
class Results:
    machine: str
    scale: float
    versions: dict[str, str] = field(default_factory=dict)
    workloads: dict[str, Timings] = field(default_factory=dict)
    decisions: list[Decisions] = field(default_factory=list)
    verifications: list[Verification] = field(default_factory=list)

    def timings(self, workload: str, *sandboxes: str) -> Timings | None:
        """The workload's, if it ran under all of these."""
        found = self.workloads.get(workload)
        return found if found and all(map(found.times, sandboxes)) else None

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format": FORMAT, **asdict(self)}) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            data = json.loads(path.read_text())
            if data["format"] != FORMAT:
                raise ValueError(f"its format is {data['format']}, not {FORMAT}")
            return cls(data["machine"], data["scale"], data["versions"],
                       {name: Timings(**fields) for name, fields in data["workloads"].items()},
                       [Decisions(**fields) for fields in data["decisions"]],
                       [Verification(**fields) for fields in data.get("verifications", [])])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} does not hold the benchmark's results: {error}") from error
