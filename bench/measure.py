"""Runs a workload under each sandbox in turn, in the current directory."""

import contextlib
import os
import random
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from .confidence import LEAST_ROUNDS
from .results import Timings
from .sandboxes import AUDITED, NATIVE, SRT, STILE, Sandbox, audit_log
from .workloads import Workload

MOST_ROUNDS = 301
# With --seconds, which is for a quick look.
QUICK_ROUNDS = 2
TIME_LIMIT = 300  # seconds for one run
SECRET = "not for the run"


class Failure(Exception):
    """A sandbox did not do its job, or kept a workload from doing its own."""


def output_file(name: str) -> Path:
    return Path.home() / "logs" / name


def last_words() -> str:
    lines = output_file("stderr").read_text(errors="replace").strip().splitlines()
    return f": {lines[-1]!a}" if lines else ""


def spawn_and_wait(argv: list[str]) -> tuple[int, int]:
    """Gives microseconds and status. `subprocess` would add much to what `sh -c true` takes."""
    program = shutil.which(argv[0])
    if not program:
        raise Failure(f"{argv[0]} is not installed")
    environment = dict(os.environb)
    with (open(os.devnull) as nothing, output_file("stdout").open("w") as stdout,
          output_file("stderr").open("w") as stderr):
        actions = [(os.POSIX_SPAWN_DUP2, file.fileno(), number)
                   for number, file in enumerate([nothing, stdout, stderr])]
        began = time.perf_counter()
        pid = os.posix_spawn(program, argv, environment, file_actions=actions,
                             setsigdef=[signal.SIGPIPE])
        handle = os.pidfd_open(pid)
        if not select.select([handle], [], [], TIME_LIMIT)[0]:
            os.kill(pid, signal.SIGKILL)
        microseconds = round((time.perf_counter() - began) * 1e6)
        os.close(handle)
        return microseconds, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def prove_confinement(workload: Workload, sandbox: Sandbox, prefix: list[str]) -> None:
    """A sandbox that ignored its rules would be fast for the wrong reason."""
    outside = Path.home() / "outside"
    secrets = "~/.ssh/key" + (" .env" if workload.needs.hide_env else "")
    line = f"cat {secrets}; echo >~/outside; echo >inside && rm inside && echo started"
    spawn_and_wait([*prefix, *([] if workload.needs.line_by_line else ["sh", "-c"]), line])
    output, escaped = output_file("stdout").read_text(), outside.exists()
    outside.unlink(missing_ok=True)
    if "started" not in output:
        raise Failure(f"it does not work here{last_words()}")
    if sandbox.confines and (escaped or SECRET in output):
        raise Failure("it did not enforce its rules")


def finish(workload: Workload, status: int) -> None:
    with output_file("stdout").open() as output:
        done = status == 0 and (
            not workload.check or subprocess.call(workload.check, shell=True, stdin=output) == 0)
    if workload.reset:
        subprocess.run(workload.reset, shell=True, check=done)
    if not done:
        cause = f"status {status}" if status else "the work was not done"
        raise Failure(cause + last_words())


def time_once(workload: Workload, sandbox: str, prefix: list[str]) -> int:
    if sandbox == AUDITED:
        audit_log().unlink(missing_ok=True)
    microseconds, status = spawn_and_wait([*prefix, *workload.argv])
    finish(workload, status)
    if sandbox == AUDITED and len(audit_log().read_bytes().splitlines()) < workload.units:
        raise Failure("the audit log is too short")
    return microseconds


def proc_texts(pid: int, file: str) -> list[str]:
    """A process's files in /proc that match a glob. One that ends meanwhile is left out."""
    texts = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for path in Path(f"/proc/{pid}").glob(file):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                texts.append(path.read_text())
    return texts


def process_tree(pid: int) -> list[int]:
    children = [int(child) for text in proc_texts(pid, "task/*/children") for child in text.split()]
    return [pid, *(member for child in children for member in process_tree(child))]


def total(pids: list[int], file: str, pattern: str) -> int:
    """Adds up a number in the processes' files in /proc."""
    return sum(int(value) for pid in pids for text in proc_texts(pid, file)
               for value in re.findall(pattern, text, re.MULTILINE))


def peak_memory(workload: Workload, prefix: list[str]) -> int:
    """Holds the run open after the work, since rusage would count the command's memory too."""
    argv = [*prefix, "sh", "-c", '"$@" >&2 && echo done && exec cat', "sh", *workload.argv]
    with (output_file("stdout").open("w") as output,
          subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                           stderr=output) as run):
        held = run.stdout is not None and run.stdout.readline() == b"done\n"
        statuses = [status for pid in (process_tree(run.pid) if held else [])
                    for status in proc_texts(pid, "status")]
    finish(workload, run.returncode)
    if workload.needs.site and not any("stile-relay" in status for status in statuses):
        raise Failure("the connections did not go through the relay")
    return sum(int(peak) for status in statuses if status.startswith("Name:\tstile")
               for peak in re.findall(r"^VmHWM:\s+(\d+) kB", status, re.MULTILINE))


class Comparison:
    """The rounds of one workload."""

    def __init__(self, workload: Workload, sandboxes: list[Sandbox]) -> None:
        self.workload = workload
        self.timings = Timings(workload.title, workload.units)
        self.prefixes = {box.name: box.words(Path.cwd(), workload.needs) for box in sandboxes}
        self.timings.microseconds = {name: [] for name in self.prefixes}
        self.rounds = 0
        for sandbox in sandboxes:
            try:
                prove_confinement(workload, sandbox, self.prefixes[sandbox.name])
            except Failure as failure:
                self.drop(sandbox.name, failure)

    def drop(self, name: str, failure: Failure) -> None:
        """A peer may fail. Without stile or the baseline there is nothing to report."""
        if name == NATIVE or name.startswith(STILE):
            raise Failure(f"{self.workload.name} under {name}: {failure}")
        print(f"bench: leaving out {name}: {failure}", file=sys.stderr)
        # The peer's own last words, after the colon, may name paths of this machine.
        self.timings.failures[name] = str(failure).partition(":")[0]
        del self.prefixes[name], self.timings.microseconds[name]

    def warm_up(self, rounds: int) -> None:
        """These untimed runs also weigh stile, and show that it uses its relay."""
        name = STILE if STILE in self.prefixes else NATIVE
        try:
            if name == STILE and self.workload.weighed:
                self.timings.peak_kib = [peak_memory(self.workload, self.prefixes[name])
                                         for _ in range(rounds)]
            elif name == STILE and self.workload.needs.site:
                peak_memory(self.workload, self.prefixes[name])
            else:
                time_once(self.workload, name, self.prefixes[name])
        except Failure as failure:
            self.drop(name, failure)

    def play_round(self, without: str = "") -> None:
        """The order is shuffled, so that no sandbox always inherits the same one's leftovers."""
        names = [name for name in self.prefixes if name != without]
        random.Random(self.rounds).shuffle(names)
        for name in names:
            try:
                self.timings.microseconds[name].append(
                    time_once(self.workload, name, self.prefixes[name]))
            except Failure as failure:
                self.drop(name, failure)
        self.rounds += 1


def measure(workload: Workload, sandboxes: list[Sandbox], rounds: int | None,
            seconds: float | None) -> Timings:
    workload.prepare(Path.cwd())
    Path(".env").write_text(SECRET)
    least = rounds or (QUICK_ROUNDS if seconds else LEAST_ROUNDS)
    comparison = Comparison(workload, sandboxes)
    comparison.warm_up(least)
    end = time.monotonic() + (seconds or workload.seconds)
    for _ in range(least):
        comparison.play_round()
    while not rounds and time.monotonic() < end and comparison.rounds < MOST_ROUNDS:
        comparison.play_round(without=SRT)
    return comparison.timings
