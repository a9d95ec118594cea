"""Each operation, as a generator that does no waiting, so that both forms of sandbox can drive it.

It yields bytes to have them sent, None to be given the next frame, or an Output for the caller.
"""

from __future__ import annotations

import dataclasses
import errno
import io
import json
import os
import stat
from pathlib import Path
from typing import Any, BinaryIO, Generator, Iterator, Mapping, Sequence, TypeVar, Union

from . import _link as wire
from ._types import Limits, Output, Refusal, Result, SandboxError

T = TypeVar("T")
Frame = tuple[bytes, bytes]
Steps = Generator[Union[bytes, Output, None], Any, T]
PathLike = Union[str, "os.PathLike[str]"]

MAX_OUTPUT = 1 << 20
MAX_READ = 64 << 20
MAX_NAMES = 100_000
UNLIMITED = 1 << 62
FAILED_STATUS, KILLED_STATUS = 125, 137
CAUSES = {"ELOOP": "Is a symlink, or lies behind one", "EXDEV": "Lies outside the sandbox",
          "EINVAL": "Not a regular file", "EFBIG": "Larger than the limit"}


class Refused(Exception):
    """Carries an error after which the sandbox is still in step, and so can be used further."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _request(kind: bytes, number: int, *words: PathLike) -> bytes:
    encoded = [os.fsencode(word) for word in (str(number), *words)]
    if number < 0:
        raise Refused(ValueError("a limit or a mode cannot be negative"))
    if any(b"\0" in word for word in encoded):
        raise Refused(ValueError("a path, argument or variable cannot hold a NUL"))
    payload = b"\0".join(encoded) + b"\0"
    if len(payload) > wire.MAX_FRAME_BYTES:
        raise Refused(ValueError("the arguments and variables take more than 1 MiB"))
    return wire.frame(kind, payload)


def _send(request: bytes, source: BinaryIO) -> Steps[None]:
    chunk = source.read(wire.CHUNK_BYTES)
    while chunk:
        request += wire.frame(wire.DATA, chunk)
        chunk = source.read(wire.CHUNK_BYTES)
        if chunk:
            yield request
            request = b""
    yield request + wire.frame(wire.DATA)


def _as_file(data: bytes | str) -> BinaryIO:
    return io.BytesIO(data.encode() if isinstance(data, str) else data)


def _check(last: Frame, subject: PathLike) -> None:
    kind, payload = last
    if kind == wire.FAILED:
        name = payload.decode()
        number = getattr(errno, name, errno.EIO)
        raise Refused(OSError(number, CAUSES.get(name) or os.strerror(number), os.fspath(subject)))
    if kind != wire.DONE:
        raise SandboxError(f"stile sent a frame of the unknown kind {kind!r}")


def _answer(path: PathLike) -> Steps[list[bytes]]:
    pieces = []
    while (frame := (yield None))[0] == wire.DATA:
        pieces.append(frame[1])
    _check(frame, path)
    return pieces


def greet() -> Steps[str]:
    kind, payload = yield None
    version, _, folder = os.fsdecode(payload).partition(" ")
    if (kind, version) != (wire.HELLO, "1"):
        raise SandboxError("this stile speaks another version of the protocol than this package")
    return folder


def write(path: PathLike, data: bytes | str, mode: int) -> Steps[None]:
    yield from _send(_request(wire.WRITE, mode, path), _as_file(data))
    yield from _answer(path)


def _walk(source: Path, path: str) -> Iterator[tuple[Path, str, int]]:
    mode = source.lstat().st_mode
    if stat.S_ISREG(mode):
        yield source, path, mode
    elif stat.S_ISDIR(mode):
        yield source, f"{path}/", mode
        for name in sorted(os.listdir(source)):
            yield from _walk(source / name, f"{path}/{name}")
    else:
        raise OSError(errno.EINVAL, "Neither a regular file nor a folder", str(source))


def copy_in(source: PathLike, path: PathLike | None) -> Steps[None]:
    # A submitted symlink could name one of the driver's secrets, so none is followed.
    target = os.path.basename(os.path.abspath(source)) if path is None else os.fspath(path)
    try:
        entries = list(_walk(Path(source), target or "."))
    except OSError as error:
        raise Refused(error) from None
    for local, name, mode in entries:
        with io.BytesIO() if stat.S_ISDIR(mode) else local.open("rb") as file:
            yield from _send(_request(wire.WRITE, mode & 0o777, name), file)
        yield from _answer(name)


def read(path: PathLike, max_size: int) -> Steps[bytes]:
    yield _request(wire.READ, max_size, path)
    return b"".join((yield from _answer(path)))


def listdir(path: PathLike) -> Steps[list[str]]:
    yield _request(wire.LIST, MAX_NAMES, path)
    return sorted(map(os.fsdecode, (yield from _answer(path))))


def _limit_flags(*layers: Limits | None) -> list[str]:
    values = {name: value for limits in layers if limits
              for name, value in dataclasses.asdict(limits).items() if value is not None}
    return [f"--{name.replace('_', '-')}={format(value, 'f' if isinstance(value, float) else '')}"
            for name, value in values.items()]


def _result(report: Mapping[str, Any], stdout: bytes, stderr: bytes, max_output: int) -> Result:
    return Result(
        reason=report["reason"], status=report["status"], message=report.get("message", ""),
        stdout=stdout[:max_output], stderr=stderr[:max_output],
        truncated=max(len(stdout), len(stderr)) > max_output,
        wall_seconds=report.get("wall_seconds", 0.0), cpu_seconds=report.get("cpu_seconds", 0.0),
        peak_memory_bytes=report.get("peak_memory_bytes", 0),
        refusals=tuple(Refusal(item["op"], item["target"], item["count"], item["rule"],
                               item["remedy"]) for item in report.get("refused", ())),
        refusal_count=report.get("refusals", 0), report=report)


class Base:
    """What both forms of sandbox are made with, and the running of a job."""

    def __init__(self, *, limits: Limits | None = None, env: Mapping[str, str] | None = None,
                 options: Sequence[str] = (), prefix: Sequence[str] = (),
                 stile: PathLike = "stile") -> None:
        """`options` are more flags for `stile run`. `prefix` is a command that stile runs under."""
        if isinstance(options, str) or isinstance(prefix, str):
            raise TypeError("options and prefix are lists of words, not strings")
        self.folder = ""  # on the machine where stile runs; known once the sandbox is open
        self._limits, self._env, self._options = limits, dict(env or {}), list(options)
        self._argv = [*prefix, os.fspath(stile), "box"]
        self._link: wire.Link | None = None

    def kill(self) -> None:
        """Ends the running job, whose `run` then returns. Any thread or task may call it."""
        if self._link:
            self._link.kill_job()

    def _start(self) -> wire.Link:
        if self._link:
            raise SandboxError("a sandbox can be opened only once")
        self._link = wire.Link(self._argv)
        return self._link

    def _open_link(self) -> wire.Link:
        if not self._link:
            raise SandboxError("the sandbox is not open; use it in a `with` statement")
        if self._link.is_closed:
            raise SandboxError("the sandbox is closed")
        return self._link

    def _words(self, command: str | Sequence[PathLike], env: Mapping[str, str] | None,
               limits: Limits | None) -> list[PathLike]:
        variables = {**self._env, **(env or {})}
        if any(not name or "=" in name for name in variables):
            raise Refused(ValueError("a variable's name cannot be empty or hold '='"))
        words: list[PathLike] = ["--isolate", "--allow-write=.", "--quiet"]
        words += _limit_flags(self._limits, limits)
        words += [f"--env={name}={value}" for name, value in variables.items()]
        words += self._options
        words += ["-c", command] if isinstance(command, str) else ["--", *command]
        return words

    def _run(self, command: str | Sequence[PathLike], input: bytes | str,
             env: Mapping[str, str] | None, limits: Limits | None, max_output: int,
             streams: bool) -> Steps[Result]:
        link = self._open_link()
        link.expect_job()
        if max_output < 0:
            raise Refused(ValueError("max_output cannot be negative"))
        room = max_output + 1  # one more byte shows that there was more
        words = self._words(command, env, limits)
        yield from _send(_request(wire.RUN, UNLIMITED if streams else room, *words),
                         _as_file(input))
        link.set_has_job(True)
        kept = {wire.STDOUT: bytearray(), wire.STDERR: bytearray(), wire.DATA: bytearray()}
        while (frame := (yield None))[0] in kept:
            kind, data = frame
            kept[kind] += data if kind == wire.DATA else data[:room - len(kept[kind])]
            if streams and kind != wire.DATA:
                yield Output("stdout" if kind == wire.STDOUT else "stderr", data)
        link.set_has_job(False)
        _check(frame, self.folder)
        stdout, stderr, written = map(bytes, kept.values())
        report = json.loads(written) if written.endswith(b"\n") else {}
        # A job that had ended before the kill keeps its own reason.
        if frame[1] == b"killed" and report.get("reason", "error") == "error":
            report.update(reason="killed", status=KILLED_STATUS, message="")
        if not report:
            message = stderr[-wire.MAX_MESSAGE_BYTES:].decode(errors="replace").strip()
            raise Refused(SandboxError(f"stile gave no result: {message}"))
        if (report["reason"], report["status"]) == ("error", FAILED_STATUS):
            raise Refused(SandboxError(report["message"]))
        return _result(report, stdout, stderr, max_output)
