"""What the study found, with one number for each repeat. The page is made from this file alone."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FORMAT = 1


def quantile(times: list[int], share: float, less: int) -> int:
    return max(1, sorted(times)[int(share * len(times))] - less)


@dataclass(frozen=True)
class Measured:
    """One evaluator on one trace. Times are in nanoseconds."""
    questions: int
    refused: int  # of those that were checked
    rules: int
    memory: int
    compile: list[int]
    mean: list[float]
    p99: list[int]
    cold: list[int]  # the medians

    @classmethod
    def of(cls, result: dict[str, Any], rules: int, clock: int) -> "Measured":
        """From the harness's JSON."""
        repeats = result["repeats"]
        return cls(result["questions"], result["refused"], rules, result["memory"],
                   result["compile"],
                   [round(each["time"] / each["decisions"], 1) for each in repeats],
                   [quantile(each["warm"], 0.99, clock) for each in repeats],
                   [quantile(each["cold"], 0.5, clock) for each in repeats if each["cold"]])


# By the evaluator's name.
Case = dict[str, Measured]


@dataclass
class Study:
    machine: str
    versions: dict[str, str]
    busy: float = 0  # the greatest share of the cores that other work was seen to take
    # By series, and then by the value that is varied; or by "paths" or "hosts", and then by job.
    cases: dict[str, dict[str, Case]] = field(default_factory=dict)
    logged_verdicts: dict[str, dict[str, int]] = field(default_factory=dict)
    # By part of a trapped call: its mean time in each run.
    parts: dict[str, list[int]] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        fields = {"format": FORMAT, **asdict(self)}
        path.write_text(json.dumps(fields, separators=(",", ":")) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Study":
        try:
            fields = json.loads(path.read_text())
            if fields.pop("format") != FORMAT:
                raise ValueError(f"its format is not {FORMAT}")
            for cases in fields["cases"].values():
                for key, case in cases.items():
                    cases[key] = {name: Measured(**one) for name, one in case.items()}
            return cls(**fields)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold a study's results: {error}") from None
