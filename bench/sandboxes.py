"""What is compared. Each sandbox lets the working directory be written, and hides `~/.ssh`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

NATIVE = "none"
STILE = "stile"
PTRACE = "stile-ptrace"
AUDITED = "stile-audit"
BUBBLEWRAP = "bubblewrap"
STRACE = "strace"
SRT = "srt"
LANDSTRIP = "landstrip"
BARE = "bare"
BARE_POOL = "bare-pool"
EVERY_SANDBOX = (STILE, BARE, BARE_POOL, PTRACE, BUBBLEWRAP, STRACE, SRT, LANDSTRIP)
OURS = (STILE, PTRACE, AUDITED)

ENV_GLOB = "**/.env"


@dataclass(frozen=True)
class Needs:
    """What a workload adds to the policy."""
    hide_env: bool = False
    site: str = ""


@dataclass(frozen=True)
class Sandbox:
    name: str
    # The words to put before a command that works in the given folder.
    prefix: Callable[[Path, Needs], list[str]]
    confines: bool = True


def audit_log() -> Path:
    return Path.home() / "logs" / "audit.jsonl"


def native() -> Sandbox:
    return Sandbox(NATIVE, lambda _folder, _needs: [], confines=False)


def stile(name: str, *flags: str, program: str = "stile") -> Sandbox:
    def prefix(_folder: Path, needs: Needs) -> list[str]:
        return [program, "run", *flags, *(["--deny-read", ENV_GLOB] if needs.hide_env else []),
                *(["--allow-domain", needs.site] if needs.site else []), "--"]
    return Sandbox(name, prefix)


def bare(name: str) -> Sandbox:
    def prefix(_folder: Path, needs: Needs) -> list[str]:
        return ["bare", "pool" if name == BARE_POOL else "one",
                "reads" if needs.hide_env else "writes"]
    return Sandbox(name, prefix, confines=False)


def bubblewrap() -> Sandbox:
    def prefix(folder: Path, needs: Needs) -> list[str]:
        return ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
                "--tmpfs", "/tmp", "--ro-bind", str(Path.home()), str(Path.home()),
                "--tmpfs", str(Path.home() / ".ssh"), "--bind", str(folder), str(folder),
                *(["--ro-bind", "/dev/null", str(folder / ".env")] if needs.hide_env else []),
                "--unshare-all", *(["--share-net"] if needs.site else []),
                "--die-with-parent", "--"]
    return Sandbox(BUBBLEWRAP, prefix)


def strace() -> Sandbox:
    words = ["strace", "-fqq", "--seccomp-bpf", "-e", "trace=%file,connect,bind", "-o", "/dev/null"]
    return Sandbox(STRACE, lambda _folder, _needs: words, confines=False)


def settings_file(name: str, needs: Needs, writable: list[str], denied: list[str],
                  network: dict[str, object]) -> str:
    hidden = [str(Path.home() / ".ssh"), *([ENV_GLOB] if needs.hide_env else [])]
    path = Path.home() / f"{name}.json"
    path.write_text(json.dumps({
        "filesystem": {"allowWrite": writable, "denyWrite": denied, "denyRead": hidden},
        "network": network}))
    return str(path)


def srt(node: str, program: str) -> Sandbox:
    def prefix(folder: Path, needs: Needs) -> list[str]:
        network: dict[str, object] = {"allowedDomains": [needs.site] if needs.site else [],
                                      "deniedDomains": []}
        settings = settings_file(SRT, needs, [str(folder), "/tmp"], [], network)
        return [node, program, "-s", settings, "--"]
    return Sandbox(SRT, prefix)


def landstrip(program: str) -> Sandbox:
    def prefix(folder: Path, needs: Needs) -> list[str]:
        settings = settings_file(LANDSTRIP, needs, [str(folder), "/tmp", "/dev/null"],
                                 [ENV_GLOB, "**/*.pem", "**/*.key"],
                                 {"allowNetwork": bool(needs.site)})
        return [program, "run", "-p", settings, "--"]
    return Sandbox(LANDSTRIP, prefix)
