"""The process that measures: an ordinary user's, with a fresh home and a private network."""

import ctypes
import json
import os
import platform
import pwd
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import decisions, network, sandboxes, verify
from .measure import SECRET, Failure, measure
from .results import Results
from .sandboxes import Sandbox
from .workloads import workloads

PR_SET_DUMPABLE = 4
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_CLEAR_ALL = 4


@dataclass(frozen=True)
class Plan:
    workloads: list[str]
    sandboxes: list[str] | None
    rounds: int | None
    scale: float
    has_network: bool
    srt: str | None
    node: str | None
    landstrip: str | None
    seconds: float | None
    builds: int


def describe_machine(folder: Path) -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    file_system = subprocess.check_output(["df", "--output=fstype", folder], text=True).split()[-1]
    release = ".".join(platform.release().split(".")[:2])
    return (f"Linux {release}, {len(os.sched_getaffinity(0))} cores of "
            f"{models[0] if models else platform.machine()}, {file_system}, "
            f"load {os.getloadavg()[0]:.1f} at the start")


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
    found = [sandboxes.stile(sandboxes.STILE, "--backend", "notify"),
             sandboxes.stile(sandboxes.AUDITED, "--backend", "notify",
                             "--audit", str(sandboxes.audit_log())),
             sandboxes.stile(sandboxes.PTRACE, "--backend", "ptrace"),
             sandboxes.bare(sandboxes.BARE), sandboxes.bare(sandboxes.BARE_POOL),
             *(sandboxes.stile(f"stile-{number}", program=f"stile-{number}")
               for number in range(1, plan.builds + 1))]
    node, srt, landstrip = plan.node or "node", plan.srt or "srt", plan.landstrip or "landstrip"
    for peer, argv in [(sandboxes.bubblewrap(), ["bwrap"]), (sandboxes.strace(), ["strace"]),
                       (sandboxes.srt(node, srt), [node, srt]),
                       (sandboxes.landstrip(landstrip), [landstrip])]:
        if plan.sandboxes and peer.name not in plan.sandboxes:
            continue
        if version := version_of(argv):
            results.versions[peer.name] = version
            found.append(peer)
        else:
            print(f"bench: leaving out {peer.name}: `{' '.join(argv)} --version` fails for "
                  f"user {os.getuid()}", file=sys.stderr)
    return found


def enter(project: Path) -> None:
    print(f"bench: {project.name}", file=sys.stderr)
    project.mkdir()
    os.chdir(project)


def work(plan: Plan, home: Path) -> None:
    results = Results(describe_machine(home), plan.scale)
    for name in ".ssh", "logs":
        (home / name).mkdir()
    (home / ".ssh" / "key").write_text(SECRET)
    available = find_sandboxes(plan, results)
    for workload in workloads(plan.scale):
        if workload.name not in plan.workloads or (workload.needs.site and not plan.has_network):
            continue
        enter(home / workload.name)
        wanted = plan.sandboxes or workload.sandboxes
        compared = [sandboxes.native(), *(box for box in available if box.name in wanted)]
        results.workloads[workload.name] = measure(workload, compared, plan.rounds, plan.seconds)
        results.save(home / "results.json")
    if decisions.NAME in plan.workloads:
        enter(home / decisions.NAME)
        results.decisions = list(decisions.measure(plan.scale))
    if verify.NAME in plan.workloads:
        enter(home / verify.NAME)
        results.verifications = list(verify.measure(plan.scale))
    results.save(home / "results.json")


def main() -> None:
    plan, home = Plan(**json.loads(sys.argv[1])), Path.home()
    try:
        far_side = network.set_up(home) if plan.has_network else None
        give_up_rights(home)
        os.chdir(home)
        work(plan, home)
        if far_side:
            far_side.communicate()
    except (OSError, subprocess.CalledProcessError, Failure) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
