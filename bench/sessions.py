"""`make bench-sessions`: how soon a command starts in a live session, and whether that lasts."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from . import options
from .measure import Failure, process_tree, spawn_and_wait
from .report import table
from .targets import FLAT_LIMIT, Target
from .worker import describe_machine, give_up_rights

BARE = ["sh", "-c", "true"]
IN_SESSION = ["stile", "run", "--session", "bench", "--"]
STRETCHES = 10
IDLE_SECONDS = 3
START_LIMIT = 2.5
MEMORY_LIMIT_MB = 20


@dataclass(frozen=True)
class Stretch:
    bare: float  # median seconds
    in_session: float
    memory_mb: float
    descriptors: int

    @property
    def ratio(self) -> float:
        return self.in_session / self.bare


def seconds_of(argv: list[str]) -> float:
    seconds, status = spawn_and_wait(argv)
    if status:
        raise Failure(f"{' '.join(argv)}: status {status}")
    return seconds


def total(pids: list[int], file: str, pattern: str) -> int:
    return sum(int(value) for pid in pids for path in Path(f"/proc/{pid}").glob(file)
               for value in re.findall(pattern, path.read_text(), re.MULTILINE))


def settled_processes() -> list[int]:
    """The keeper and all below it, once the last command's threads and leader have gone."""
    supervisor = json.loads(subprocess.check_output(["stile", "session", "list", "--json"]))["pid"]
    time.sleep(1.5)
    return process_tree(total([supervisor], "status", r"^PPid:\s+(\d+)"))


def measure_stretch(commands: int) -> Stretch:
    pairs = [(seconds_of(BARE), seconds_of(IN_SESSION + BARE)) for _ in range(commands)]
    pids = settled_processes()
    return Stretch(statistics.median(pair[0] for pair in pairs),
                   statistics.median(pair[1] for pair in pairs),
                   total(pids, "status", r"^VmRSS:\s+(\d+)") * 1024 / 1e6,
                   sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids))


def idle_wake_ups() -> int:
    pids = settled_processes()
    before = total(pids, "task/*/status", r"ctxt_switches:\s+(\d+)")
    time.sleep(IDLE_SECONDS)
    return total(pids, "task/*/status", r"ctxt_switches:\s+(\d+)") - before


def measure(commands: int) -> None:
    print(describe_machine(Path.home()), end="\n\n")
    if spawn_and_wait([*IN_SESSION, "sh", "-c", "! echo >~/outside && echo >inside"])[1]:
        raise Failure("the session did not enforce its rules")
    each = max(1, commands // STRETCHES)
    stretches = [measure_stretch(each) for _ in range(STRETCHES)]
    first, last = stretches[0], stretches[-1]
    print(table([{"Commands": f"{(number + 1) * each:,}", "Bare ms": f"{part.bare * 1e3:.2f}",
                  "In the session ms": f"{part.in_session * 1e3:.2f}", "Ratio": f"{part.ratio:.2f}",
                  "MB": f"{part.memory_mb:.1f}", "Descriptors": str(part.descriptors)}
                 for number, part in enumerate(stretches)]), end="\n\n")
    targets = [
        Target("A command, against a bare one",
               statistics.median(part.ratio for part in stretches), START_LIMIT),
        Target("The last tenth, against the first", last.ratio / first.ratio, FLAT_LIMIT),
        Target("Memory at the end, in MB", last.memory_mb, MEMORY_LIMIT_MB),
        Target("Descriptors gained", last.descriptors - first.descriptors, 0),
        Target(f"Wake-ups in {IDLE_SECONDS} idle seconds", idle_wake_ups(), 0)]
    print(table([{"Target": target.title, "Measured": f"{target.value:.2f}",
                  "At most": f"{target.limit:.2f}", "Met": "yes" if target.met else "**no**"}
                 for target in targets]))


def work(home: Path, commands: int) -> None:
    give_up_rights(home)
    for name in "logs", "project":
        (home / name).mkdir()
    os.chdir(home / "project")
    try:
        measure(commands)
    except Failure as failure:
        sys.exit(f"bench: {failure}")
    finally:
        subprocess.run(["stile", "session", "end", "bench"], check=False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench-sessions", description=__doc__)
    options.add_places(parser)
    parser.add_argument("--commands", type=int, default=10_000, help="how many to run")
    parser.add_argument("--home", type=Path, help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.home:
        work(chosen.home, chosen.commands)
        return
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="stile-bench-", dir=chosen.folder) as home:
        shutil.copy(chosen.build / "stile", home)
        sys.exit(subprocess.call(
            [sys.executable, "-Bm", "bench.sessions", "--home", home,
             "--commands", str(chosen.commands)],
            env={"HOME": home, "PATH": f"{home}:{options.SYSTEM_PATH}"}))


if __name__ == "__main__":
    main()
