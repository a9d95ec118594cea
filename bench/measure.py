"""Runs a workload under each sandbox in turn, in the current directory."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from .results import Timings
from .sandboxes import AUDITED, NATIVE, OURS, STILE, Sandbox, audit_log
from .workloads import Workload

MIN_ROUNDS = 2
TIME_LIMIT = 300  # seconds for one run
SECRET = "not for the run"
# These run in every round. The others run while they have used less than this share of their time.
FAVOURED = (NATIVE, STILE, AUDITED)
OTHERS_SHARE = 0.5


class Failure(Exception):
    """A sandbox did not do its job, or kept a workload from doing its own."""


def output_file(name: str) -> Path:
    return Path.home() / "logs" / name


def last_words() -> str:
    lines = output_file("stderr").read_text(errors="replace").strip().splitlines()
    return f": {lines[-1]!a}" if lines else ""


def spawn_and_wait(argv: list[str]) -> tuple[float, int]:
    """Gives seconds and status. `subprocess` would add a good part of what `sh -c true` takes."""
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
        seconds = time.perf_counter() - began
        os.close(handle)
        return seconds, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def prove_confinement(workload: Workload, sandbox: Sandbox, prefix: list[str]) -> None:
    """A sandbox that ignored its rules would be fast for the wrong reason."""
    outside = Path.home() / "outside"
    secrets = "~/.ssh/key" + (" .env" if workload.needs.hide_env else "")
    line = f"cat {secrets}; echo >~/outside; echo >inside && rm inside && echo started"
    spawn_and_wait([*prefix, "sh", "-c", line])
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


def time_once(workload: Workload, sandbox: str, prefix: list[str]) -> float:
    if sandbox == AUDITED:
        audit_log().unlink(missing_ok=True)
    seconds, status = spawn_and_wait([*prefix, *workload.argv])
    finish(workload, status)
    if sandbox == AUDITED and len(audit_log().read_bytes().splitlines()) < workload.units:
        raise Failure("the audit log is too short")
    return seconds


def process_tree(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return [pid, *(member for child in children for member in process_tree(child))]


def peak_memory(workload: Workload, prefix: list[str]) -> list[int]:
    """Holds the run open after the work, since rusage would count the command's memory too."""
    argv = [*prefix, "sh", "-c", '"$@" >&2 && echo done && exec cat', "sh", *workload.argv]
    with (output_file("stdout").open("w") as output,
          subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                           stderr=output) as run):
        held = run.stdout is not None and run.stdout.readline() == b"done\n"
        statuses = [Path(f"/proc/{pid}/status").read_text()
                    for pid in (process_tree(run.pid) if held else [])]
    finish(workload, run.returncode)
    if workload.needs.site and not any("stile-relay" in status for status in statuses):
        raise Failure("the connections did not go through the relay")
    return [int(peak) for status in statuses if status.startswith("Name:\tstile")
            for peak in re.findall(r"^VmHWM:\s+(\d+) kB", status, re.MULTILINE)]


class Session:
    """The rounds of one workload."""

    def __init__(self, workload: Workload, sandboxes: list[Sandbox]) -> None:
        self.workload = workload
        self.timings = Timings(workload.title, workload.units)
        self.prefixes = {box.name: box.prefix(Path.cwd(), workload.needs) for box in sandboxes}
        self.spent = dict.fromkeys(self.prefixes, 0.0)
        for sandbox in sandboxes:
            try:
                prove_confinement(workload, sandbox, self.prefixes[sandbox.name])
            except Failure as failure:
                self.drop(sandbox.name, failure)

    def drop(self, name: str, failure: Failure) -> None:
        """A peer may fail. Without stile or the baseline there is nothing to report."""
        if name == NATIVE or name in OURS:
            raise Failure(f"{self.workload.name} under {name}: {failure}")
        print(f"bench: leaving out {name}: {failure}", file=sys.stderr)
        self.timings.failures[name] = str(failure)
        del self.prefixes[name]
        for times in self.timings.rounds:
            times.pop(name, None)

    def warm_up(self) -> None:
        name = STILE if STILE in self.prefixes else NATIVE
        try:
            if name == STILE:
                self.timings.peak_kib = peak_memory(self.workload, self.prefixes[name])
            else:
                time_once(self.workload, name, [])
        except Failure as failure:
            self.drop(name, failure)

    def has_time_left(self, name: str) -> bool:
        allowance = OTHERS_SHARE * max(self.spent.get(other, 0) for other in FAVOURED)
        return name in FAVOURED or self.spent[name] < allowance

    def play_round(self, everyone: bool) -> None:
        names = [name for name in self.prefixes if everyone or self.has_time_left(name)]
        first = len(self.timings.rounds) % len(names)
        times = {}
        for name in names[first:] + names[:first]:
            try:
                times[name] = time_once(self.workload, name, self.prefixes[name])
                self.spent[name] += times[name]
            except Failure as failure:
                self.drop(name, failure)
        self.timings.rounds.append(times)


def measure(workload: Workload, sandboxes: list[Sandbox], rounds: int | None,
            seconds: float | None) -> Timings:
    Path(".env").write_text(SECRET)
    workload.prepare(Path.cwd())
    session = Session(workload, sandboxes)
    session.warm_up()
    end = time.monotonic() + (seconds or workload.seconds)
    for _ in range(rounds or MIN_ROUNDS):
        session.play_round(everyone=True)
    while not rounds and time.monotonic() < end:
        session.play_round(everyone=bool(seconds))
    return session.timings
