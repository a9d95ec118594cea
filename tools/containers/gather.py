#!/usr/bin/env python3
"""Reads the logs of run-suites from standard input, and reports every suite's result.

The status is 0 if every suite passed, 1 if one failed or has no result, and 2 if the logs cannot
be used. See docs/kubernetes.md.
"""

import argparse
import json
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

FORMAT = 1


class BadLogs(Exception):
    pass


class Outcome(NamedTuple):
    suite: str
    result: dict[str, Any]
    output: str

    @property
    def passed(self) -> bool:
        return (self.result["reason"], self.result["status"]) == ("exit", 0)


def inert(text: str) -> str:
    """Escapes what a terminal would act on, and the marks that start a CI runner's commands."""
    text = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
    return text.replace("##[", "##\\[").replace("##vso[", "##vso\\[")


def parse(line: str) -> list[str] | Outcome | None:
    """Returns a pod's plan, a suite's outcome, or None for a line that is no record."""
    try:
        record = json.loads(line)
    except ValueError:
        return None
    match record:
        case {"format": version} if version != FORMAT:
            raise BadLogs(f"the logs have format {version!r}, and this program reads {FORMAT}")
        case {"format": _, "plan": list()}:
            return [str(name) for name in record["plan"]]
        case {"format": _, "suite": str(suite), "output": str(output),
              "result": {"reason": str(), "status": int()} as result}:
            return Outcome(suite, result, output)
    return None


def gather(lines: Iterable[str]) -> list[Outcome]:
    """A retried pod runs its suites again. A suite then passes only if it passed every time."""
    plan: list[str] | None = None
    outcomes: dict[str, Outcome] = {}
    for line in lines:
        record = parse(line)
        if record is None:
            print("log:", inert(line.rstrip("\n")), file=sys.stderr)
        elif isinstance(record, Outcome):
            if record.suite not in outcomes or outcomes[record.suite].passed:
                outcomes[record.suite] = record
        elif plan in (None, record):
            plan = record
        else:
            raise BadLogs("the pods found different suites; are the logs from a single Job?")
    if not plan:
        raise BadLogs("no pod has reported its suites")
    if strangers := outcomes.keys() - set(plan):
        raise BadLogs(f"there is a result for {min(strangers)}, which no pod lists as a suite")
    missing = {"reason": "missing", "status": None}
    return [outcomes.get(suite, Outcome(suite, missing, "")) for suite in plan]


def print_text(outcomes: list[Outcome]) -> None:
    for outcome in outcomes:
        if outcome.passed:
            print("ok  ", inert(outcome.suite))
            continue
        reason = outcome.result["reason"]
        detail = f", status {outcome.result['status']}" if reason in ("exit", "signal") else ""
        print(inert(f"FAIL {outcome.suite}: {reason}{detail}"))
        for line in outcome.output.splitlines():
            print("   |", inert(line))
    passed = sum(outcome.passed for outcome in outcomes)
    print(f"{passed} passed, {len(outcomes) - passed} failed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each suite")
    options = parser.parse_args()
    try:
        outcomes = gather(line.decode(errors="replace") for line in sys.stdin.buffer)
    except BadLogs as cause:
        print("gather:", inert(str(cause)), file=sys.stderr)
        return 2
    if options.json:
        for outcome in outcomes:
            print(json.dumps({"format": FORMAT, "passed": outcome.passed, **outcome._asdict()}))
    else:
        print_text(outcomes)
    return 0 if all(outcome.passed for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
