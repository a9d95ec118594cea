"""How soon a command starts in a live session, and whether that lasts for 10,000 commands."""

import json
import os
import statistics
import subprocess
import time

from .measure import Failure, process_tree, spawn_and_wait, total
from .results import Results, Series, Timings
from .sandboxes import NATIVE, STILE, session_name

COMMANDS = 10_000
TRUE = ["sh", "-c", "true"]
SETTLING_SECONDS = 1.5
IDLE_SECONDS = 3


def in_session(argv: list[str]) -> list[str]:
    return ["stile", "run", "--session", session_name(), "--", *argv]


def microseconds_of(argv: list[str]) -> int:
    microseconds, status = spawn_and_wait(argv)
    if status:
        raise Failure(f"{' '.join(argv)}: status {status}")
    return microseconds


def processes() -> list[int]:
    """The keeper and all below it."""
    supervisor = json.loads(subprocess.check_output(["stile", "session", "list", "--json"]))["pid"]
    return process_tree(total([supervisor], "status", r"^PPid:\s+(\d+)"))


def settled_descriptors() -> int:
    """Waits until the last command's threads and leader have gone."""
    time.sleep(SETTLING_SECONDS)
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in processes())


def idle_wake_ups() -> int:
    pids = processes()
    before = total(pids, "task/*/status", r"ctxt_switches:\s+(\d+)")
    time.sleep(IDLE_SECONDS)
    return total(pids, "task/*/status", r"ctxt_switches:\s+(\d+)") - before


def measure_live(results: Results, rounds: int) -> None:
    """Each tenth of the commands has `rounds` rounds. A round's time is its commands' median."""
    if spawn_and_wait(in_session(["sh", "-c", "! echo >~/outside && echo >inside"]))[1]:
        raise Failure("the session did not enforce its rules")
    times: dict[str, list[float]] = {NATIVE: [], STILE: []}
    sizes = []
    descriptors = 0
    for tenth in range(10):
        for _ in range(rounds):
            pairs = [(microseconds_of(TRUE), microseconds_of(in_session(TRUE)))
                     for _ in range(max(1, round(COMMANDS * results.scale / 10 / rounds)))]
            for name, values in zip(times, zip(*pairs)):
                times[name].append(statistics.median_low(values))
            if tenth == 9:
                sizes.append(total(processes(), "status", r"^VmRSS:\s+(\d+)") * 1024 / 1e6)
        if tenth == 0:
            descriptors = settled_descriptors()
    results.workloads["sessions"] = Timings("`sh -c true` in a live session", microseconds=times)
    results.series["session-memory"] = Series("A session's memory in its last tenth, in MB", sizes)
    results.counts["Descriptors that a session gained"] = settled_descriptors() - descriptors
    results.counts[f"A session's wake-ups in {IDLE_SECONDS} idle seconds"] = idle_wake_ups()


def measure(results: Results, rounds: int) -> None:
    try:
        measure_live(results, rounds)
    finally:
        subprocess.run(["stile", "session", "end", session_name()], check=False)
