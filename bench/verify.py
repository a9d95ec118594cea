"""Times `stile log --verify` on a log of a million records, and weighs it against a tenth."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

from . import inputs
from .measure import Failure, output_file, spawn_and_wait
from .results import Results, Series, quotients

RECORDS = 1_000_000
CLONED_FILES = 100


def real_records() -> list[bytes]:
    inputs.write_repository(Path.cwd(), CLONED_FILES)
    log = Path.cwd() / "clone.jsonl"
    subprocess.run(["stile", "run", "--audit", log, "git", "clone", "-q", "tree", "copy"],
                   check=True)
    return log.read_bytes().splitlines(keepends=True)


def stretch(records: list[bytes], count: int, log: Path) -> str:
    """Repeats what lies between a run's first record and its last, and returns the log's digest.

    A run that really made so many changes would take longer than all the rounds together.
    """
    first, *middle, last = (re.split(rb'(?<="seq":)\d+', record, maxsplit=1) for record in records)
    chosen = itertools.chain([first], itertools.islice(itertools.cycle(middle), count - 2), [last])
    with log.open("wb") as file:
        file.writelines(b"%s%d%s" % (before, number, after)
                        for number, (before, after) in enumerate(chosen, 1))
    return subprocess.check_output(["sha256sum", log], text=True).split()[0]


def seconds(log: Path, digest: str, count: int) -> float:
    microseconds, status = spawn_and_wait(
        ["stile", "log", "--verify", str(log), "--digest", digest])
    if status or f"verified: {count} records" not in output_file("stdout").read_text():
        raise Failure("the log did not verify")
    return microseconds / 1e6


def peak_kib(log: Path, digest: str) -> float:
    """The log goes through a pipe, so that stile is still there to be measured at its end."""
    with subprocess.Popen(["stile", "log", "--verify", "-", "--digest", digest],
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as verifier:
        assert verifier.stdin
        with log.open("rb") as source:
            shutil.copyfileobj(source, verifier.stdin)
        verifier.stdin.flush()
        status = Path(f"/proc/{verifier.pid}/status").read_text()
    if verifier.returncode:
        raise subprocess.CalledProcessError(verifier.returncode, verifier.args)
    return int(re.findall(r"^VmHWM:\s+(\d+) kB", status, re.MULTILINE)[0])


def measure(results: Results, rounds: int) -> None:
    count = max(100, round(RECORDS * results.scale))
    records, log = real_records(), Path.cwd() / "stretched.jsonl"
    digest = stretch(records, count // 10, log)
    small_peaks = [peak_kib(log, digest) for _ in range(rounds)]
    digest = stretch(records, count, log)
    peaks = [peak_kib(log, digest) for _ in range(rounds)]
    times = [seconds(log, digest, count) for _ in range(rounds)]
    log.unlink()
    title = f"Verifying a log of {count:,} records"
    results.series["verify"] = Series(f"{title}, in seconds", times)
    results.series["verify-memory"] = Series(f"{title}: memory, in KiB", peaks)
    results.series["verify-growth"] = Series(
        f"{title}: memory, against a tenth as many",
        [round(growth, 3) for growth in quotients(peaks, small_peaks)])
