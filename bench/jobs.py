"""`make bench-jobs`: isolated jobs a second through the Python package, and each one's memory."""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stile import AsyncSandbox, Limits, Result, Sandbox

from . import options
from .measure import Failure, process_tree
from .report import table
from .sessions import total
from .worker import describe_machine, give_up_rights

AT_ONCE = 16
ROUNDS = 3
LEAST_RATE = 100
MEMORY_LIMIT_MB = 10
LIMITS = Limits(timeout=60, max_cpu=10, max_memory="256M", max_disk="20M", max_procs=16)


def check(result: Result) -> None:
    if not result.ok:
        raise Failure(f"a job failed: {result}")


def plain_job(_: int) -> None:
    with Sandbox(limits=LIMITS) as box:
        check(box.run(["true"]))


def in_turn(jobs: int) -> None:
    for number in range(jobs):
        plain_job(number)


def in_threads(jobs: int) -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(plain_job, range(jobs)))


def in_one_sandbox(jobs: int) -> None:
    with Sandbox(limits=LIMITS) as box:
        for _ in range(jobs):
            check(box.run(["true"]))


def in_tasks(jobs: int) -> None:
    async def job(slots: asyncio.Semaphore) -> None:
        async with slots, AsyncSandbox(limits=LIMITS) as box:
            check(await box.run(["true"]))

    async def run_all() -> None:
        slots = asyncio.Semaphore(AT_ONCE)
        await asyncio.gather(*(job(slots) for _ in range(jobs)))

    asyncio.run(run_all())


WAYS = {f"A sandbox each, {AT_ONCE} tasks": in_tasks,
        f"A sandbox each, {AT_ONCE} threads": in_threads,
        "A sandbox each, one at a time": in_turn,
        "One sandbox for all": in_one_sandbox}


async def memory_of_live_jobs() -> dict[str, float]:
    """MB for each job, over stile's processes and without the job's own."""
    started: asyncio.Queue[object] = asyncio.Queue()
    boxes = [AsyncSandbox(limits=LIMITS) for _ in range(AT_ONCE)]

    async def hold(box: AsyncSandbox) -> None:
        async with box:
            await box.run("echo >file; echo; exec sleep 60", on_output=started.put_nowait)

    tasks = asyncio.gather(*map(hold, boxes))
    for _ in boxes:
        await asyncio.wait_for(started.get(), 60)
    own = [pid for pid in process_tree(os.getpid())[1:]
           if Path(f"/proc/{pid}/comm").read_text().startswith("stile")]
    sizes = {"private": total(own, "status", r"^(?:RssAnon|RssShmem|VmPTE):\s+(\d+)"),
             "resident": total(own, "status", r"^VmRSS:\s+(\d+)")}
    for box in boxes:
        box.kill()
    await tasks
    return {name: size * 1024 / 1e6 / AT_ONCE for name, size in sizes.items()}


def cpu_seconds() -> float:
    """Of the driver, stile and the jobs together."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def measure(jobs: int) -> None:
    print(describe_machine(Path.home()), end="\n\n")
    secret = Path.home() / "secret"
    secret.touch()
    with Sandbox() as box:
        if box.run(["cat", secret]).ok:
            raise Failure("the sandbox did not isolate its job")
    rows = []
    for title, way in WAYS.items():
        rates = []
        cpu_before = cpu_seconds()
        for _ in range(ROUNDS):
            start = time.perf_counter()
            way(jobs)
            rates.append(jobs / (time.perf_counter() - start))
        rate = statistics.median(rates)
        rows.append({"Jobs of `true`": title, "Jobs a second": f"{rate:.0f}",
                     "Range": f"{min(rates):.0f} to {max(rates):.0f}",
                     "CPU ms a job": f"{(cpu_seconds() - cpu_before) * 1e3 / jobs / ROUNDS:.1f}",
                     f"At least {LEAST_RATE}": "yes" if rate >= LEAST_RATE else "**no**"})
    print(table(rows), end="\n\n")
    print(table([{"stile's memory for a live job": name, "MB": f"{size:.1f}",
                  f"Under {MEMORY_LIMIT_MB}": "yes" if size < MEMORY_LIMIT_MB else "**no**"}
                 for name, size in asyncio.run(memory_of_live_jobs()).items()]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench-jobs", description=__doc__)
    options.add_places(parser)
    parser.add_argument("--jobs", type=int, default=500, help="how many in each round")
    parser.add_argument("--home", type=Path, help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.home:
        give_up_rights(chosen.home)
        os.chdir(chosen.home)
        try:
            measure(max(1, chosen.jobs))
        except Failure as failure:
            sys.exit(f"bench: {failure}")
        return
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="stile-bench-", dir=chosen.folder) as home:
        shutil.copy(chosen.build / "stile", home)
        sys.exit(subprocess.call(
            [sys.executable, "-Bm", "bench.jobs", "--home", home, "--jobs", str(chosen.jobs)],
            env={"HOME": home, "TMPDIR": home, "PATH": f"{home}:{options.SYSTEM_PATH}",
                 "PYTHONPATH": str(Path(__file__).parents[1] / "tools/python")}))


if __name__ == "__main__":
    main()
