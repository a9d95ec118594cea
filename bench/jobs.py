"""Isolated jobs a second through the Python package, and each one's memory."""

import asyncio
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stile import AsyncSandbox, Limits, Result, Sandbox

from .measure import Failure, proc_texts, process_tree, total
from .results import Results, Series

AT_ONCE = 16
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


# The title, the function and the number of jobs in a round.
WAYS = {"jobs-tasks": (f"a sandbox each, in {AT_ONCE} tasks", in_tasks, 96),
        "jobs-threads": (f"a sandbox each, in {AT_ONCE} threads", in_threads, 96),
        "jobs-in-turn": ("a sandbox each, one at a time", in_turn, 24),
        "jobs-shared": ("one at a time in one sandbox", in_one_sandbox, 24)}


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
           if any(name.startswith("stile") for name in proc_texts(pid, "comm"))]
    sizes = {"private": total(own, "status", r"^(?:RssAnon|RssShmem|VmPTE):\s+(\d+)"),
             "resident": total(own, "status", r"^VmRSS:\s+(\d+)")}
    for box in boxes:
        box.kill()
    await tasks
    return {name: size * 1024 / 1e6 / AT_ONCE for name, size in sizes.items()}


def measure(results: Results, rounds: int) -> None:
    secret = Path.home() / "secret"
    secret.touch()
    with Sandbox() as box:
        if box.run(["cat", secret]).ok:
            raise Failure("the sandbox did not isolate its job")
    for name, (title, _, _) in WAYS.items():
        results.series[name] = Series(f"Jobs a second from Python: {title}", [])
    for _ in range(rounds):
        for name, (_, way, full_size) in WAYS.items():
            jobs = math.ceil(full_size * results.scale)
            start = time.perf_counter()
            way(jobs)
            results.series[name].values.append(round(jobs / (time.perf_counter() - start), 1))
    sizes = [asyncio.run(memory_of_live_jobs()) for _ in range(rounds)]
    for kind in sizes[0]:
        results.series[f"job-{kind}"] = Series(f"stile's {kind} memory for a live job, in MB",
                                               [round(size[kind], 3) for size in sizes])
