"""Times `stile log --verify` on the logs of real runs, of a million records and of a tenth."""

import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from .results import Verification

NAME = "verify"
RECORDS = (100_000, 1_000_000)
PASSES = 3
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


def measure(scale: float) -> Iterator[Verification]:
    for full_size in RECORDS:
        records = max(1, round(full_size * scale))
        log = Path.home() / "logs" / f"verify-{full_size}.jsonl"
        subprocess.run(["stile", "run", "--audit", log, "python3", "-c", CHANGES, str(records)],
                       check=True)
        times = []
        for _ in range(PASSES):
            start = time.perf_counter()
            output = subprocess.check_output(["stile", "log", "--verify", log], text=True)
            times.append(time.perf_counter() - start)
        digest = re.findall(r"^sha256 (\w+)", output, re.MULTILINE)[0]
        yield Verification(records, statistics.median(times), peak_kib(log, digest))
        log.unlink()
