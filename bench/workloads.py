"""What is timed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from . import inputs
from .network import SITE
from .sandboxes import AUDITED, EVERY_SANDBOX, PTRACE, STILE, STRACE, Needs

GREP_PASSES = 8


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    argv: tuple[str, ...]
    # Rounds go on for about this long.
    seconds: float
    # Shell lines, run untimed and unconfined after each run. One gets the run's output as its input
    # and proves that the work was done; the other takes the work back.
    check: str
    reset: str = ""
    # Makes the input in the working directory, once.
    prepare: Callable[[Path], None] = lambda _: None
    needs: Needs = Needs()
    # Those that it runs under, unless others are asked for.
    sandboxes: tuple[str, ...] = EVERY_SANDBOX
    # How many files, calls or connections it works through.
    units: int = 1


def prints(text: object) -> str:
    return f'test "$(cat)" = "{text}"'


def start(files: int) -> Workload:
    title = f"`sh -c true` among {files:,} files" if files else "`sh -c true`"
    return Workload("start", title, ("sh", "-c", "true"), seconds=5, check="",
                    prepare=lambda folder: inputs.write_empty_files(folder, files))


def build(files: int) -> Workload:
    return Workload("build", f"`make -j2`, {files} C files", ("make", "-s", "-j2"), seconds=32,
                    prepare=lambda folder: inputs.write_c_project(folder, files),
                    check=f"./program && ls *.o | wc -l | {prints(files)}",
                    reset="rm -f program *.o", sandboxes=(*EVERY_SANDBOX, AUDITED))


def grep(files: int) -> Workload:
    line = f"grep -rl {inputs.NEEDLE} tree"
    return Workload("grep", f"`grep -r`, {files:,} files, {GREP_PASSES} times",
                    ("sh", "-c", " && ".join([line] * GREP_PASSES)), seconds=14,
                    prepare=lambda folder: inputs.write_tree(folder, files),
                    check=f"wc -l | {prints(files * GREP_PASSES)}", units=files * GREP_PASSES)


def clone(files: int) -> Workload:
    return Workload("clone", f"`git clone`, {files:,} files",
                    ("git", "clone", "-q", "--no-local", "tree", "copy"), seconds=28,
                    prepare=lambda folder: inputs.write_repository(folder, files),
                    check="diff -rq -x .git tree copy", reset="rm -rf copy",
                    sandboxes=(*EVERY_SANDBOX, AUDITED), units=files)


def untar(files: int) -> Workload:
    return Workload("untar", f"untar and remove, {files:,} files",
                    ("sh", "-c", "tar -xf tree.tar && rm -rv tree"), seconds=18,
                    prepare=lambda folder: inputs.write_archive(folder, files),
                    check=f"test ! -e tree && grep -c 'file.*txt' | {prints(files)}", units=files)


def repositories(count: int) -> Workload:
    line = f"for i in $(seq {count}); do git init -q t && mv t r$i || exit; done"
    return Workload("repositories", f"make and move {count:,} repositories", ("sh", "-c", line),
                    seconds=20, check=f"ls -d r*/.git/HEAD | wc -l | {prints(count)}",
                    reset="rm -rf r[0-9]*", sandboxes=(STILE,), units=count)


def fetch(name: str, title: str, size: int, times: int, seconds: float) -> Workload:
    """The server closes after each answer, so every request has a connection of its own."""
    argv = ("curl", "-sSf", "-o", "/dev/null", "-w", r"%{size_download}\n",
            f"http://{SITE}/{size}?[1-{times}]")
    return Workload(name, title, argv, seconds, check=f"grep -cx {size} | {prints(times)}",
                    needs=Needs(site=SITE), units=times)


def connections(times: int) -> Workload:
    return fetch("connections", f"{times:,} connections", 100, times, seconds=7)


def calls(name: str, title: str, kind: str, count: int, processes: int = 1) -> Workload:
    return Workload(name, title, ("calls", kind, str(count), str(processes)), seconds=6,
                    check=prints(count * processes), units=count)


def with_deny(workload: Workload) -> Workload:
    return replace(workload, name=f"{workload.name}-deny", needs=Needs(hide_env=True),
                   sandboxes=EVERY_SANDBOX,
                   title=f"{workload.title}, `**/.env` denied")


def tenfold(workload: Workload) -> Workload:
    return replace(workload, name=f"{workload.name}-10x", sandboxes=(STILE,), seconds=5)


def workloads(scale: float = 1) -> list[Workload]:
    def sized(count: int) -> int:
        return 2 * math.ceil(count * scale / 2)

    files, changes, vain = sized(2000), sized(6000), sized(30_000)
    return [
        start(0),
        build(sized(40)),
        grep(files),
        clone(files),
        untar(files),
        repositories(sized(500)),
        with_deny(build(sized(40))),
        with_deny(grep(files)),
        fetch("download", f"{scale:g} GB download", sized(10**9), 1, seconds=18),
        connections(sized(300)),
        replace(start(sized(200_000)), name="start-large"),
        tenfold(untar(10 * files)),
        tenfold(with_deny(grep(10 * files))),
        tenfold(connections(10 * sized(300))),
        calls("changes", f"{changes:,} changes in a loop", "change", changes),
        replace(calls("changes-twice", "the same in each of two processes", "change", changes, 2),
                sandboxes=(STILE, PTRACE)),
        replace(calls("round-trip", f"{vain:,} calls that do nothing", "vain", vain),
                sandboxes=(STILE, PTRACE, STRACE)),
    ]
