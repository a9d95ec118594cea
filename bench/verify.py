"""Times `stile log --verify` on the logs of real runs, of a million records and of a tenth."""

import re
import shutil
import subprocess
import time
from pathlib import Path

from .results import Results, Series, quotients

RECORDS = 1_000_000
CHANGES = """
import os, sys
fd = os.open("file", os.O_WRONLY | os.O_CREAT)
for _ in range(int(sys.argv[1])):
    os.fchmod(fd, 0o644)
"""


def peak_kib(log: Path, digest: str) -> int:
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


def verify_rounds(records: int, rounds: int) -> tuple[list[float], list[float]]:
    """The seconds and the peak KiB of each round."""
    log = Path.home() / "logs" / f"verify-{records}.jsonl"
    subprocess.run(["stile", "run", "--audit", log, "python3", "-c", CHANGES, str(records)],
                   check=True)
    seconds: list[float] = []
    peaks: list[float] = []
    for _ in range(rounds):
        start = time.perf_counter()
        output = subprocess.check_output(["stile", "log", "--verify", log], text=True)
        seconds.append(round(time.perf_counter() - start, 4))
        peaks.append(peak_kib(log, re.findall(r"^sha256 (\w+)", output, re.MULTILINE)[0]))
    log.unlink()
    return seconds, peaks


def measure(results: Results, rounds: int) -> None:
    records = max(10, round(RECORDS * results.scale))
    _, small_peaks = verify_rounds(records // 10, rounds)
    seconds, peaks = verify_rounds(records, rounds)
    title = f"Verifying a log of {records:,} records"
    results.series["verify"] = Series(f"{title}, in seconds", seconds)
    results.series["verify-memory"] = Series(f"{title}: memory, in KiB", peaks)
    results.series["verify-growth"] = Series(
        f"{title}: memory, against a tenth as many",
        [round(growth, 3) for growth in quotients(peaks, small_peaks)])
