"""Grades programs that must write the sum of their input to `answer`: grade.py FILE..."""
import asyncio
import sys

from stile import AsyncSandbox, Limits

LIMITS = Limits(timeout=60, max_cpu=0.5, max_memory="256M", max_disk="20M", max_procs=16)


async def grade(submission: str, slots: asyncio.Semaphore) -> None:
    async with slots, AsyncSandbox(limits=LIMITS) as box:
        await box.copy_in(submission, "main.py")
        result = await box.run(["python3", "main.py"], input="19 23")
        try:
            verdict = "right" if await box.read("answer", max_size=100) == b"42" else "wrong"
        except OSError:
            verdict = "none"
    print(submission, result.reason, result.status, verdict, result.refusal_count, sep="\t")


async def main() -> None:
    slots = asyncio.Semaphore(16)
    await asyncio.gather(*(grade(submission, slots) for submission in sys.argv[1:]))

asyncio.run(main())
