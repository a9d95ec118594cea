"""What is compared. Each sandbox lets the working directory be written, and hides `~/.ssh`."""

import json
import os
import shlex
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
EVERY_SANDBOX = (STILE, BARE, BARE_POOL, AUDITED, PTRACE, BUBBLEWRAP, SRT, LANDSTRIP, STRACE)

ENV_GLOB = "**/.env"
SRT_DRIVER = "srt-commands.mjs"


@dataclass(frozen=True)
class Needs:
    """What a workload adds to the policy."""
    hide_env: bool = False
    site: str = ""
    # The workload's words are shell lines, and each enters the sandbox by itself.
    line_by_line: bool = False


def each_line(prefix: list[str], at_exit: str = ":") -> list[str]:
    loop = f'for line; do {shlex.join(prefix)} bash -c "$line" || exit; done'
    return ["sh", "-c", f"trap {shlex.quote(at_exit)} EXIT; {loop}", "sh"]


def session_name() -> str:
    return f"bench-{os.getpid()}"


@dataclass(frozen=True)
class Sandbox:
    name: str
    # The words to put before a command that works in the given folder.
    prefix: Callable[[Path, Needs], list[str]]
    confines: bool = True
    # Turns that prefix into one for shell lines, in the best way that the sandbox has.
    for_lines: Callable[[list[str]], list[str]] = each_line

    def words(self, folder: Path, needs: Needs) -> list[str]:
        prefix = self.prefix(folder, needs)
        return self.for_lines(prefix) if needs.line_by_line else prefix


def audit_log() -> Path:
    return Path.home() / "logs" / "audit.jsonl"


def native() -> Sandbox:
    return Sandbox(NATIVE, lambda _folder, _needs: [], confines=False)


def stile(name: str, *flags: str, program: str = "stile") -> Sandbox:
    def prefix(_folder: Path, needs: Needs) -> list[str]:
        return [program, "run", *flags, *(["--deny-read", ENV_GLOB] if needs.hide_env else []),
                *(["--allow-domain", needs.site] if needs.site else []), "--"]

    def in_session(words: list[str]) -> list[str]:
        return each_line([*words[:-1], "--session", session_name(), "--"],
                         at_exit=f"{program} session end {session_name()}")
    return Sandbox(name, prefix, for_lines=in_session)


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

    def through_library(words: list[str]) -> list[str]:
        return [node, str(Path.home() / "bin" / SRT_DRIVER),
                str(Path(program).with_name("index.js")), words[words.index("-s") + 1]]
    return Sandbox(SRT, prefix, for_lines=through_library)


def landstrip(program: str) -> Sandbox:
    def prefix(folder: Path, needs: Needs) -> list[str]:
        settings = settings_file(LANDSTRIP, needs, [str(folder), "/tmp", "/dev/null"],
                                 [ENV_GLOB, "**/*.pem", "**/*.key"],
                                 {"allowNetwork": bool(needs.site)})
        return [program, "run", "-p", settings, "--"]
    return Sandbox(LANDSTRIP, prefix)
