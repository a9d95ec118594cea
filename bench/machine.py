"""What the figures were measured on, and whether anything else was running there."""

import os
import platform
import re
import subprocess
import time
from pathlib import Path

# The share of the cores' time that other work may take on a machine whose figures are published.
BUSY_LIMIT = 0.10


def describe(folder: Path) -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    file_system = subprocess.check_output(["df", "--output=fstype", folder], text=True).split()[-1]
    release = ".".join(platform.release().split(".")[:2])
    return (f"Linux {release}, {len(os.sched_getaffinity(0))} cores of "
            f"{models[0] if models else platform.machine()}, {file_system}")


def ticks() -> tuple[int, int]:
    """Idle and all, over the cores that we may use. Time that a hypervisor took is not idle."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [[int(cell) for cell in cells[1:9]]
            for cells in map(str.split, Path("/proc/stat").read_text().splitlines())
            if cells[0] in ours]
    return sum(row[3] + row[4] for row in rows), sum(sum(row) for row in rows)


def busy_share(seconds: float = 0.5) -> float:
    """Sleeps, and returns the share of the cores' time that went to others meanwhile.

    The load average would not do: for minutes it goes on counting the benchmark's own work.
    """
    idle_before, all_before = ticks()
    time.sleep(seconds)
    idle_after, all_after = ticks()
    return round(1 - (idle_after - idle_before) / max(1, all_after - all_before), 3)


def why_busy(share: float) -> str:
    """Empty if figures taken at this `busy_share` may be published."""
    if share <= BUSY_LIMIT:
        return ""
    return f"other work took {share:.0%} of the cores, and at most {BUSY_LIMIT:.0%} is allowed"
