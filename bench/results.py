"""What a run of the benchmark found, as it is stored. Tables and plots are made from this alone."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .confidence import Estimate
from .sandboxes import NATIVE

FORMAT = 2


def quotients(above: list[float], below: list[float]) -> list[float]:
    """Each value is set against the one of its own round, so that drift cancels."""
    return [value / other for value, other in zip(above, below) if other]


@dataclass
class Timings:
    title: str
    # How many files, calls or connections the workload works through.
    units: int = 1
    # For each sandbox, its time in each round. A slow one sits out the last rounds.
    microseconds: dict[str, list[float]] = field(default_factory=dict)
    # For each round, the sum of the peak resident sizes of stile's processes.
    peak_kib: list[float] = field(default_factory=list)
    # Why a sandbox has no times.
    failures: dict[str, str] = field(default_factory=dict)

    def ratios(self, sandbox: str, base: str = NATIVE) -> list[float]:
        return quotients(self.microseconds[sandbox], self.microseconds[base])

    def ratio(self, sandbox: str, base: str = NATIVE) -> Estimate:
        return Estimate.of(self.ratios(sandbox, base))

    def added_per_unit(self, sandbox: str, base: str = NATIVE) -> list[float]:
        pairs = zip(self.microseconds[sandbox], self.microseconds[base])
        return [(time - other) / self.units for time, other in pairs]


@dataclass(frozen=True)
class Series:
    """A figure that is not set against no sandbox, with its value in each round."""
    title: str
    values: list[float]


@dataclass
class Results:
    machine: str
    date: str
    scale: float
    versions: dict[str, str] = field(default_factory=dict)
    # For each part that ran, the larger `machine.busy_share` of before and after it.
    busy: dict[str, float] = field(default_factory=dict)
    workloads: dict[str, Timings] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)
    # Exact, and meant to be zero.
    counts: dict[str, int] = field(default_factory=dict)

    def timings(self, workload: str, *sandboxes: str) -> Timings | None:
        """The workload's, if it ran under all of these."""
        found = self.workloads.get(workload)
        return found if found and all(name in found.microseconds for name in sandboxes) else None

    def save(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
        one_line_a_list = re.sub(r"\[\n[^]]*\]", lambda found: "".join(found[0].split()), text)
        path.write_text(one_line_a_list + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            data = json.loads(path.read_text())
            if data["format"] != FORMAT:
                raise ValueError(f"its format is {data['format']}, not {FORMAT}")
            return cls(data["machine"], data["date"], data["scale"], data["versions"], data["busy"],
                       {name: Timings(**fields) for name, fields in data["workloads"].items()},
                       {name: Series(**fields) for name, fields in data["series"].items()},
                       data["counts"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} does not hold the benchmark's results: {error}") from error
