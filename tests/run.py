"""Runs the cmocka programs and pytest, and adds their results up in one last line.

STILE_TEST_PASS names a pass of CI. The pass runs its own share of the end-to-end tests, and a test
fails if it skips for a reason that tests/ci/skips.ini does not allow there.
"""

import argparse
import configparser
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
UNIT_SECONDS = 120
MAX_WORKERS = 8
CI_FOLDER = ROOT / "tests/ci"
CI_PASS = os.environ.get("STILE_TEST_PASS")


def share_of_pass() -> list[str]:
    """The arguments that make pytest select the tests of this pass."""
    if not CI_PASS:
        return []
    return shlex.split((CI_FOLDER / f"{CI_PASS}.txt").read_text(), comments=True)


def outcome_of_skip(test: str, message: str) -> str:
    if not CI_PASS:
        return "skipped"
    allowed = configparser.ConfigParser(interpolation=None)
    allowed.read_string((CI_FOLDER / "skips.ini").read_text())
    if {CI_PASS, "all"} & set(allowed.get(message, "passes", fallback="").split()):
        return "skipped"
    print(f"FAIL {test} skipped, which tests/ci/skips.ini does not allow in the {CI_PASS} pass:",
          message, flush=True)
    return "failed"


def run_unit(program: str) -> Counter[str]:
    """A program that crashes, leaks, hangs or runs no case counts as a failure."""
    with tempfile.TemporaryDirectory(prefix="stile-unit-") as scratch:
        done = subprocess.run(
            ["timeout", "--verbose", "--kill-after=5", str(UNIT_SECONDS), program],
            env={**os.environ, "TMPDIR": scratch, "CMOCKA_MESSAGE_OUTPUT": "STDOUT"},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, errors="replace", check=False)

    counts: Counter[str] = Counter()
    cases = done.stdout.split("[ RUN      ] ")[1:]
    for case in cases:
        name, _, output = case.partition("\n")
        end = re.search(rf"\[ +(OK|SKIPPED) +\] {re.escape(name)}$", output, re.MULTILINE)
        if not end:
            counts["failed"] += 1
        elif end[1] == "OK":
            counts["passed"] += 1
        else:  # what the case printed before it skipped is its message
            counts[outcome_of_skip(f"{program}: {name}", output[:end.start()].strip())] += 1
    if done.returncode != 0 or not cases:
        counts["failed"] = max(counts["failed"], 1)

    if counts["failed"] or counts["skipped"]:
        print(done.stdout)
    print("FAIL" if counts["failed"] else "ok  ", f"{program} ({len(cases)} cases)", flush=True)
    return counts


def run_e2e(flags: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    workers = min(len(os.sched_getaffinity(0)) + 1, MAX_WORKERS)
    with tempfile.TemporaryDirectory(prefix="stile-results-") as scratch:
        report = Path(scratch, "results.xml")
        status = subprocess.call(
            [sys.executable, "-m", "pytest", "-q", f"-n{workers}", f"--junitxml={report}",
             *share_of_pass(), *flags], cwd=ROOT)
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            if {child.tag for child in case} & {"failure", "error"}:
                counts["failed"] += 1
            elif (skip := case.find("skipped")) is not None:
                test = f"{case.get('classname')}: {case.get('name')}"
                counts[outcome_of_skip(test, skip.get("message", ""))] += 1
            else:
                counts["passed"] += 1
    if status != 0:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", nargs="*", default=[], metavar="PROGRAM")
    parser.add_argument("--e2e", nargs=argparse.REMAINDER, help="the rest goes to pytest")
    options = parser.parse_args()
    if CI_PASS and not (CI_FOLDER / f"{CI_PASS}.txt").exists():
        parser.error(f"STILE_TEST_PASS names no pass: there is no tests/ci/{CI_PASS}.txt")

    total: Counter[str] = Counter()
    for program in options.units:
        total.update(run_unit(program))
    if options.e2e is not None:
        total.update(run_e2e(options.e2e))

    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
