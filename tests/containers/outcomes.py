"""What the example's suites and those in suites/ must lead to, wherever they run."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IMAGE = "localhost/stile-test-suites:latest"
LIMITS = ["--timeout=20", "--max-cpu=1", "--max-memory=100M", "--max-disk=20M", "--max-procs=64"]
REASONS = {"arithmetic": "exit", "fails": "exit", "files": "exit", "forges": "exit",
           "grows": "memory", "peeks": "exit", "sleeps": "timeout", "spins": "cpu",
           "words": "exit", "writes": "disk"}


def run(*argv: str | Path, text: str = "", status: int | None = 0
        ) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(argv, input=text, capture_output=True, text=True, check=False)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def check_logs(logs: str) -> None:
    # One plan for each of three pods, one record for each suite, and nothing that a suite wrote.
    assert len(logs.splitlines()) == 3 + len(REASONS), logs
    report = run(ROOT / "tools/containers/gather.py", "--json", text=logs, status=1)
    found = {record["suite"]: record for record in map(json.loads, report.stdout.splitlines())}
    assert {name: record["result"]["reason"] for name, record in found.items()} == REASONS, logs
    assert [name for name, record in found.items() if record["passed"]] == [
        "arithmetic", "files", "peeks", "words"], logs
    assert found["fails"]["result"]["status"] == 124
    assert found["fails"]["output"] == "expected 4, got 5\n"
    assert found["forges"]["result"]["status"] == 3
    assert '"status":0' in found["forges"]["output"]
    assert not [line for line in found["forges"]["output"].splitlines() if line.startswith("wrote")]
