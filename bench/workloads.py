"""What is timed."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from . import inputs, registry
from .network import SITE
from .sandboxes import AUDITED, BARE, BARE_POOL, BUBBLEWRAP, LANDSTRIP, PTRACE, SRT, STRACE, Needs

GREP_PASSES = 4
PEERS = (BUBBLEWRAP, SRT)
FLOOR = (BARE, BARE_POOL)
# The parts of the benchmark that measure in their own way. Each is a module with a `measure`.
OWN_WAY = ("sessions", "jobs", "verify")
# One turn of an agent: look around, edit, build, test and commit.
AGENT_TURN = (
    "git status --short",
    "ls -R tree",
    "grep -rn unit{unit}_1 tree *.c",
    "cat unit{unit}.c",
    "sed -i 's/sum = 1;/sum = 1 + 1;/' unit{unit}.c",
    "echo 'Changed unit {unit}.' >>NOTES",
    "make -s CFLAGS=-O0 unit{unit}.o",
    "python3 -c 'import json, sys; json.dump(open(\"NOTES\").read(), sys.stdout)'",
    "git diff",
    "git commit -qam 'Change unit {unit}'",
)


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    argv: tuple[str, ...]
    # Shell lines, run untimed and unconfined after each run. One gets the run's output as its input
    # and proves that the work was done; the other takes the work back.
    check: str
    reset: str = ""
    # Makes the input in the working directory, once.
    prepare: Callable[[Path], None] = lambda _: None
    needs: Needs = Needs()
    # Those that it runs under beside stile, unless others are asked for.
    others: tuple[str, ...] = ()
    # How many files, calls or connections it works through.
    units: int = 1
    # After the least number of rounds, more follow until this much time has passed in all.
    seconds: float = 2
    # Whether stile's memory is measured too.
    weighed: bool = False
    # Whether a run without --only includes it, and a published one must.
    published: bool = True


def prints(text: object) -> str:
    return f'test "$(cat)" = "{text}"'


def start(files: int) -> Workload:
    title = f"`sh -c true` among {files:,} files" if files else "`sh -c true`"
    return Workload("start", title, ("sh", "-c", "true"), check="", seconds=12,
                    prepare=lambda folder: inputs.write_empty_files(folder, files),
                    others=(*FLOOR, *PEERS, LANDSTRIP, PTRACE))


def start_among_repositories(count: int) -> Workload:
    return Workload("start-repositories", f"`sh -c true` among {count:,} repositories",
                    ("sh", "-c", "true"), check="",
                    prepare=lambda folder: inputs.write_repositories(folder, count))


def build(files: int) -> Workload:
    return Workload("build", f"`make -j2`, {files} C files", ("make", "-s", "-j2"),
                    prepare=lambda folder: inputs.write_c_project(folder, files),
                    check=f"./program && ls *.o | wc -l | {prints(files)}",
                    reset="rm -f program *.o", others=(AUDITED,), seconds=15)


def grep(files: int) -> Workload:
    line = f"grep -rl {inputs.NEEDLE} tree"
    return Workload("grep", f"`grep -r`, {files:,} files",
                    ("sh", "-c", " && ".join([line] * GREP_PASSES)),
                    prepare=lambda folder: inputs.write_tree(folder, files), others=(LANDSTRIP,),
                    check=f"wc -l | {prints(files * GREP_PASSES)}", units=files * GREP_PASSES)


def clone(files: int) -> Workload:
    return Workload("clone", f"`git clone`, {files:,} files",
                    ("git", "clone", "-q", "--no-local", "tree", "copy"),
                    prepare=lambda folder: inputs.write_repository(folder, files),
                    check="diff -rq -x .git tree copy", reset="rm -rf copy",
                    others=(*FLOOR, *PEERS, AUDITED), units=files)


def untar(files: int) -> Workload:
    return Workload("untar", f"Untar and remove, {files:,} files",
                    ("sh", "-c", "tar -xf tree.tar && rm -rv tree"),
                    prepare=lambda folder: inputs.write_archive(folder, files),
                    check=f"test ! -e tree && grep -c 'file.*txt' | {prints(files)}",
                    others=(*FLOOR, *PEERS, LANDSTRIP), units=files, weighed=True)


def repositories(count: int) -> Workload:
    line = f"for i in $(seq {count}); do git init -q t && mv t r$i || exit; done"
    return Workload("repositories", f"Make and move {count:,} repositories", ("sh", "-c", line),
                    check=f"ls -d r*/.git/HEAD | wc -l | {prints(count)}",
                    reset="rm -rf r[0-9]*", units=count, published=False)


def fetch(name: str, title: str, size: int, times: int) -> Workload:
    """The server closes after each answer, so every request has a connection of its own."""
    argv = ("curl", "-sSf", "-o", "/dev/null", "-w", r"%{size_download}\n",
            f"http://{SITE}/{size}?[1-{times}]")
    return Workload(name, title, argv, check=f"grep -cx {size} | {prints(times)}",
                    needs=Needs(site=SITE), units=times)


def connections(times: int) -> Workload:
    return fetch("connections", f"{times:,} connections", 100, times)


def npm_install(libraries: int) -> Workload:
    def prepare(folder: Path) -> None:
        wanted = {f"lib{number}": registry.VERSION for number in range(libraries)}
        (folder / "package.json").write_text(json.dumps({"dependencies": wanted}))

    packages = libraries * (1 + len(registry.PARTS))
    files = packages * registry.FILES_PER_PACKAGE
    argv = ("npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", "--cache", "cache",
            "--fetch-retries", "0", "--registry", f"http://{SITE}:{registry.PORT}")
    return Workload("npm", f"`npm install`, {packages} packages", argv, prepare=prepare,
                    check=f"find node_modules/lib* -type f | wc -l | {prints(files)}",
                    reset="rm -rf node_modules cache package-lock.json", needs=Needs(site=SITE),
                    others=PEERS)


def agent(turns: int) -> Workload:
    lines = tuple(line.format(unit=turn + 1) for turn in range(turns) for line in AGENT_TURN)
    return Workload("agent", f"An agent's {len(lines)} commands", lines,
                    prepare=lambda folder: inputs.write_agents_project(folder, turns + 1),
                    check=f"git rev-list --count HEAD | {prints(turns + 1)} && "
                          f"ls *.o | wc -l | {prints(turns)}",
                    reset="git reset -q --hard start && rm -f *.o && git reflog expire "
                          "--expire=all --all && git prune",
                    needs=Needs(line_by_line=True), others=PEERS, units=len(lines))


def calls(name: str, title: str, kind: str, count: int, processes: int = 1) -> Workload:
    return Workload(name, title, ("calls", kind, str(count), str(processes)),
                    check=prints(count * processes), units=count)


def with_deny(workload: Workload) -> Workload:
    return replace(workload, name=f"{workload.name}-deny", needs=Needs(hide_env=True),
                   title=f"{workload.title}, `**/.env` denied", others=(*FLOOR, *PEERS))


def tenfold(workload: Workload) -> Workload:
    return replace(workload, name=f"{workload.name}-10x", others=(), weighed=True, published=False)


def workloads(scale: float = 1) -> list[Workload]:
    def sized(count: int) -> int:
        return 2 * math.ceil(count * scale / 2)

    files, changes, vain = sized(2000), sized(4000), sized(10_000)
    return [
        start(0),
        start_among_repositories(sized(500)),
        build(sized(12)),
        with_deny(build(sized(12))),
        grep(files),
        replace(with_deny(grep(files)), weighed=True),
        clone(files),
        untar(files),
        replace(fetch("download", f"{scale:g} GB download", sized(10**9), 1), others=(BUBBLEWRAP,)),
        npm_install(sized(6)),
        agent(sized(20)),
        replace(connections(sized(300)), weighed=True),
        calls("changes", f"{changes:,} changes in a loop", "change", changes),
        calls("changes-twice", "The same in each of two processes", "change", changes, 2),
        replace(calls("round-trip", f"{vain:,} calls that do nothing", "vain", vain),
                others=(PTRACE, STRACE)),
        repositories(sized(500)),
        replace(start(sized(200_000)), name="start-large", others=(), published=False),
        tenfold(untar(10 * files)),
        tenfold(with_deny(grep(10 * files))),
        tenfold(connections(10 * sized(300))),
    ]


def published_parts() -> list[str]:
    return [*(workload.name for workload in workloads() if workload.published), *OWN_WAY]
