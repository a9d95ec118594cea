"""Runs real jobs under stile, as an ordinary user with a fresh home, and keeps their audit logs.

Run as a program, with the network's namespaces if its first argument is "network".
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .. import inputs, network
from ..worker import give_up_rights

CLONE = "clone"
DOWNLOADS = "downloads"
# What a careful user adds to the default profile.
FLAGS = ("--deny-read", "**/.env", "--deny-write", "**/*.pem", "--deny-delete", "**/*.lock",
         "--allow-domain", "*.files.test", "--deny-domain", "*.ads.files.test")


@dataclass(frozen=True)
class Job:
    title: str
    script: str
    set_up: Callable[[Path, int], None] = lambda folder, size: None
    size: int = 0
    needs: str = "sh"


def write_tree_with_secrets(folder: Path, files: int) -> None:
    inputs.write_tree(folder, files)
    for module in folder.glob("tree/*/*"):
        (module / ".env").write_text("TOKEN=1\n")


def write_package(folder: Path, files: int) -> None:
    inputs.write_tree(folder / "package", files)
    (folder / "package/package.json").write_text('{"name": "texts", "version": "1.0.0"}')
    (folder / "package.json").write_text("{}")
    subprocess.run(["tar", "-czf", "texts.tgz", "--remove-files", "package"], check=True)


JOBS = {
    CLONE: Job("`git clone`", "git clone -q --no-local tree copy", inputs.write_repository, 2000),
    "build": Job("`make -j2`", "make -s -j2 CFLAGS=-O0", inputs.write_c_project, 20),
    "search": Job("`grep -r`, with refusals",
                  f"grep -rls {inputs.NEEDLE} tree | grep -c . >/dev/null",
                  write_tree_with_secrets, 2000),
    "untar": Job("untar and remove", "tar -xf tree.tar && rm -r tree", inputs.write_archive, 500),
    "python": Job("Python compiles its `email` and `xml`",
                  "for name in email xml; do cp -r $(python3 -c \"import $name; "
                  "print(*$name.__path__)\") .; done; python3 -m compileall -qf .",
                  needs="python3"),
    "npm": Job("`npm install` of an archive",
               "npm install --offline --silent --no-audit --cache cache ./texts.tgz",
               write_package, 500, needs="npm"),
    DOWNLOADS: Job("`curl` to 100 hosts, with refusals",
                   "! curl -s 'http://host[1-20].ads.files.test/1' && "
                   "curl -sf 'http://host[1-80].files.test/100' >/dev/null", needs="curl"),
}


def log_of(home: Path, name: str) -> Path:
    return home / "logs" / f"{name}.jsonl"


def run(job: Job, *flags: str | Path) -> None:
    subprocess.run(["stile", "run", "-q", *FLAGS, *flags, "sh", "-c", job.script], check=True)


def time_calls(home: Path, repeats: int) -> None:
    """Keeps the --stats of each of several runs."""
    os.chdir(home / "untar")
    runs = []
    for _ in range(repeats):
        run(JOBS["untar"], "--stats", home / "stats.json", "--audit", log_of(home, "timed"))
        runs.append(json.loads((home / "stats.json").read_text()))
        log_of(home, "timed").unlink()
    (home / "stats.json").write_text(json.dumps(runs))


def record(home: Path, has_network: bool, scale: float) -> None:
    (home / "logs").mkdir()
    for name, job in JOBS.items():
        if not shutil.which(job.needs) or (name == DOWNLOADS and not has_network):
            print(f"study: leaving out {job.title}: it cannot run here", file=sys.stderr)
            continue
        (home / name).mkdir()
        os.chdir(home / name)
        job.set_up(home / name, max(2, round(job.size * scale)))
        run(job, "--audit", log_of(home, name), "--audit-reads", "/")


def main() -> None:
    home, has_network = Path.home(), sys.argv[1] == "network"
    try:
        far_side = network.set_up(home) if has_network else None
        give_up_rights(home)
        record(home, has_network, float(sys.argv[2]))
        time_calls(home, int(sys.argv[3]))
        if far_side:
            far_side.communicate()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"study: {error}")


if __name__ == "__main__":
    main()
