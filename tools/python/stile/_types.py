"""The values that callers give and get."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, Mapping

Reason = Literal["exit", "signal", "timeout", "cpu", "memory", "disk", "error", "killed"]


class SandboxError(Exception):
    """stile could not be reached or could not start a job, or the sandbox is closed."""


@dataclass(frozen=True)
class Limits:
    """For one command and all that it starts. Numbers are seconds or bytes; "2m" and "1G" work."""

    timeout: float | str | None = None
    max_cpu: float | str | None = None
    max_memory: int | str | None = None
    max_disk: int | str | None = None
    max_procs: int | None = None
    max_file_size: int | str | None = None


@dataclass(frozen=True)
class Output:
    """A piece of a running job's output. It can end in the middle of a line or a character."""

    stream: Literal["stdout", "stderr"]
    data: bytes


@dataclass(frozen=True)
class Refusal:
    """Something that the job tried and stile did not allow."""

    op: str
    target: str | None
    count: int
    rule: str | None
    remedy: str | None


@dataclass(frozen=True)
class Result:
    """How a job ended. Only `stdout` and `stderr` are the job's own words."""

    reason: Reason
    status: int
    message: str  # stile's own, where the reason is "error"
    stdout: bytes
    stderr: bytes
    truncated: bool
    wall_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int
    refusals: tuple[Refusal, ...]
    refusal_count: int
    report: Mapping[str, Any] = field(repr=False)  # all that `stile run --result` wrote

    @property
    def ok(self) -> bool:
        return self.reason == "exit" and self.status == 0
