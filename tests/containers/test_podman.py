"""stile in real containers, with no capability, no network and a read-only root."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

import pytest

from outcomes import IMAGE, LIMITS, ROOT, check_logs, run

PODMAN = shlex.split(os.environ.get("PODMAN", "podman"))
BUILD = Path(os.environ.get("STILE_BUILD", ROOT / "build"))
RESTRICTED = ["--rm", "--read-only", "--cap-drop=all", "--security-opt=no-new-privileges",
              "--network=none", "--user=10001:10001", "--timeout=1500"]

# Calls that Podman's profile allows, and Docker's only with a capability or not at all.
REFUSED_BY_DOCKER = set("""
    fsconfig fsmount fsopen fspick get_mempolicy keyctl mbind mount mount_setattr move_mount
    open_tree pidfd_getfd pivot_root reboot set_mempolicy setns syslog umount umount2 unshare
    """.split())
NAMESPACE_FLAGS = 0x7E020000
ENOSYS = 38


def with_dockers_restrictions(profile: dict[str, Any]) -> dict[str, Any]:
    """Docker also answers EPERM to calls that it does not know, and refuses new namespaces."""
    rules: list[dict[str, Any]] = []
    for rule in profile["syscalls"]:
        if names := sorted(set(rule["names"]) - REFUSED_BY_DOCKER - {"clone", "clone3"}):
            rules.append({**rule, "names": names})
    rules += [{"names": ["clone"], "action": "SCMP_ACT_ALLOW",
               "args": [{"index": 0, "value": NAMESPACE_FLAGS, "op": "SCMP_CMP_MASKED_EQ"}]},
              {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS}]
    return {**profile, "defaultErrnoRet": 1, "defaultErrno": "EPERM", "syscalls": rules}


@pytest.fixture(params=["default-profile", "docker-profile"])
def container(request: pytest.FixtureRequest, tmp_path: Path) -> list[str]:
    """The start of a command line that runs a container."""
    words = [*PODMAN, "run", *RESTRICTED]
    if request.param == "docker-profile":
        default = run(*PODMAN, "info", "--format={{.Host.Security.SECCOMPProfilePath}}").stdout
        profile = with_dockers_restrictions(json.loads(Path(default.strip()).read_text()))
        (tmp_path / "seccomp.json").write_text(json.dumps(profile))
        words.append(f"--security-opt=seccomp={tmp_path}/seccomp.json")
    return words


def test_doctor_passes_and_sees_the_profile(container: list[str]) -> None:
    report = run(*container, "localhost/stile-test").stdout
    line = next(line for line in report.splitlines() if "pidfd_getfd" in line)
    assert ("missing" in line) == ("seccomp=" in container[-1]), report


def test_the_suites_get_their_results(container: list[str]) -> None:
    check_logs("".join(
        run(*container, "--env=SHARDS=3", f"--env=JOB_COMPLETION_INDEX={index}", IMAGE,
            "run-suites", "/suites", *LIMITS).stdout for index in range(3)))


def test_a_share_of_the_end_to_end_tests(container: list[str]) -> None:
    share = shlex.split((ROOT / "tests/containers/share.txt").read_text(), comments=True)
    done = run(*container, f"--volume={ROOT}:/src:ro", "--workdir=/src",
               f"--volume={BUILD}/tests/programs:/build/tests/programs:ro",
               "--env=STILE_TEST_DIR=/boxes", "--env=STILE_BUILD=/build",
               "localhost/stile-test-tools",
               "bash", "-c", '"$@"; exit', "-",  # as the first process, Bash reaps orphans
               "python3", "-m", "pytest", "-q", "-n2", "-p", "no:cacheprovider", *share)
    print(done.stdout.splitlines()[-1])
