"""The process that measures: an ordinary user's, with a fresh home and a private network."""

import ctypes
import datetime
import functools
import importlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import machine, network, sandboxes
from .confidence import LEAST_ROUNDS
from .measure import SECRET, Failure, measure
from .results import Results
from .sandboxes import STILE, Sandbox
from .workloads import OWN_WAY, Workload, workloads

PR_SET_DUMPABLE = 4
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_CLEAR_ALL = 4
LOOK_SECONDS = 0.25
# How often a run for publishing looks for a calm moment, and tries a part that others disturbed.
PATIENT_LOOKS = 60
ATTEMPTS = 3


@dataclass(frozen=True)
class Plan:
    parts: list[str]
    sandboxes: list[str] | None
    rounds: int | None
    seconds: float | None
    scale: float
    for_publishing: bool
    has_network: bool
    # How many programs --stile named.
    builds: int
    srt: str | None
    node: str | None
    landstrip: str | None


def give_up_rights(home: Path) -> None:
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
    if os.geteuid() == 0:
        user = pwd.getpwnam("nobody")
        os.chown(home, user.pw_uid, user.pw_gid)
        os.setgroups([])
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)


def version_of(argv: list[str]) -> str:
    """Empty if the program does not run."""
    try:
        output = subprocess.run([*argv, "--version"], capture_output=True, text=True, check=True,
                                timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    return next(iter(re.findall(r"\d+\.[\d.]+", output)), "unknown")


def find_sandboxes(plan: Plan, results: Results) -> list[Sandbox]:
    results.versions[STILE] = version_of(["stile"])
    found = [sandboxes.stile(STILE, "--backend", "notify"),
             *(sandboxes.stile(f"stile-{number}", program=f"stile-{number}")
               for number in range(1, plan.builds + 1)),
             sandboxes.bare(sandboxes.BARE), sandboxes.bare(sandboxes.BARE_POOL),
             sandboxes.stile(sandboxes.AUDITED, "--backend", "notify",
                             "--audit", str(sandboxes.audit_log())),
             sandboxes.stile(sandboxes.PTRACE, "--backend", "ptrace")]
    node, srt, landstrip = plan.node or "node", plan.srt or "srt", plan.landstrip or "landstrip"
    wanted = plan.sandboxes or [name for workload in workloads() if workload.name in plan.parts
                                for name in workload.others]
    for peer, argv in [(sandboxes.bubblewrap(), ["bwrap"]), (sandboxes.srt(node, srt), [node, srt]),
                       (sandboxes.landstrip(landstrip), [landstrip]),
                       (sandboxes.strace(), ["strace"])]:
        if peer.name not in wanted:
            continue
        if version := version_of(argv):
            results.versions[peer.name] = version
            found.append(peer)
            continue
        cause = f"`{' '.join(argv)} --version` fails for user {os.getuid()}"
        if plan.for_publishing:
            raise Failure(f"publishing needs {peer.name}, but {cause}")
        print(f"bench: leaving out {peer.name}: {cause}", file=sys.stderr)
    return found


def calm_share(looks: int) -> float:
    """The first share that is not busy, or else the last."""
    for _ in range(looks):
        if not machine.why_busy(share := machine.busy_share(LOOK_SECONDS)):
            break
    return share


def run_part(plan: Plan, results: Results, name: str, part: Callable[[], None]) -> None:
    began = time.monotonic()
    for _ in range(ATTEMPTS):
        os.chdir(tempfile.mkdtemp(prefix=name, dir=Path.home()))
        before = calm_share(PATIENT_LOOKS if plan.for_publishing else 1)
        if plan.for_publishing and machine.why_busy(before):
            break
        part()
        # The kernel may still be cleaning up after the part itself.
        results.busy[name] = max(before, calm_share(3 if plan.for_publishing else 1))
        if not (plan.for_publishing and machine.why_busy(results.busy[name])):
            print(f"bench: {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
            return
    raise Failure(f"not published: the machine is busy: "
                  f"{machine.why_busy(max(before, results.busy.get(name, 0)))}")


def work(plan: Plan, home: Path, own_way: dict[str, Callable[[Results, int], None]]) -> None:
    def compare(workload: Workload) -> None:
        wanted = plan.sandboxes or (STILE, *workload.others)
        compared = [sandboxes.native(), *(box for box in available if box.name in wanted)]
        results.workloads[workload.name] = measure(workload, compared, plan.rounds, plan.seconds)

    results = Results(machine.describe(home), str(datetime.date.today()), plan.scale)
    for name in ".ssh", "logs":
        (home / name).mkdir()
    (home / ".ssh" / "key").write_text(SECRET)
    available = find_sandboxes(plan, results)
    parts: dict[str, Callable[[], None]] = {
        workload.name: functools.partial(compare, workload) for workload in workloads(plan.scale)
        if workload.name in plan.parts and (plan.has_network or not workload.needs.site)}
    if "npm" in parts and not shutil.which("npm"):
        if plan.for_publishing:
            raise Failure("publishing needs npm")
        print("bench: leaving out npm: it is not installed", file=sys.stderr)
        del parts["npm"]
    for name, function in own_way.items():
        parts[name] = functools.partial(function, results, plan.rounds or LEAST_ROUNDS)
    for name, part in parts.items():
        run_part(plan, results, name, part)
        results.save(home / "results.json")


def main() -> None:
    plan, home = Plan(**json.loads(sys.argv[1])), Path.home()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imported now, since the user who measures may not be able to read the checkout.
    sys.path.insert(0, str(Path(__file__).parents[1] / "tools/python"))
    own_way = {name: importlib.import_module(f"bench.{name}").measure
               for name in OWN_WAY if name in plan.parts}
    try:
        far_side = network.set_up(home) if plan.has_network else None
        give_up_rights(home)
        os.chdir(home)
        work(plan, home, own_way)
        if far_side:
            far_side.communicate()
    except (OSError, subprocess.CalledProcessError, Failure) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
