"""The `stile box` process and the frames exchanged with it."""

from __future__ import annotations

import contextlib
import select
import socket
import struct
import subprocess
import tempfile
import threading
import time
from typing import Iterator, Sequence

from ._types import SandboxError

HEADER = struct.Struct(">cI")
MAX_FRAME_BYTES = 1 << 20
CHUNK_BYTES = 1 << 16
MAX_MESSAGE_BYTES = 4096
# How long closing waits for the far side to remove the folder, before it gives up.
CLOSING_SECONDS = 60

HELLO, WRITE, READ, LIST, RUN, KILL = b"H", b"W", b"R", b"L", b"X", b"K"
DATA, STDOUT, STDERR, DONE, FAILED = b"D", b"1", b"2", b"Z", b"F"


class Lost(Exception):
    """The other end has gone, or this end was closed."""


def frame(kind: bytes, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


class Link:
    def __init__(self, argv: Sequence[str]) -> None:
        self.name = " ".join(argv)
        self.is_closed = False
        self._received = bytearray()
        self._trouble: str | None = None  # set once the process has ended
        self._in_use, self._killing = threading.Lock(), threading.Lock()
        self._finishing = threading.Lock()
        self._has_job = self._wants_kill = False
        # Unlike closing a pipe, shutting a socket down works while a forked child has a copy.
        self.socket, far = socket.socketpair()
        with far, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self.socket)
            self._messages = on_failure.enter_context(tempfile.TemporaryFile())
            try:
                # In a session of its own, it outlives a kill of our process group, and tidies up.
                self._process = subprocess.Popen(argv, stdin=far.fileno(), stdout=far.fileno(),
                                                 stderr=self._messages, start_new_session=True)
            except OSError as error:
                raise SandboxError(f"cannot start {argv[0]}: {error.strerror}") from error
            on_failure.pop_all()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Holds the link for one operation."""
        if not self._in_use.acquire(blocking=False):
            raise SandboxError("a sandbox does one thing at a time; use one for each job")
        try:
            yield
        finally:
            self._in_use.release()
            self._close_if_unused()

    def feed(self, data: bytes) -> None:
        if not data or self.is_closed:
            raise Lost
        self._received += data

    def next_frame(self) -> tuple[bytes, bytes] | None:
        if len(self._received) < HEADER.size:
            return None
        kind, length = HEADER.unpack_from(self._received)
        if length > MAX_FRAME_BYTES:
            raise SandboxError(f"`{self.name}` printed {bytes(self._received[:80])!r}, which is "
                               "not from stile; a prefix must add nothing to standard output")
        end = HEADER.size + length
        if len(self._received) < end:
            return None
        payload = bytes(self._received[HEADER.size:end])
        del self._received[:end]
        return kind, payload

    def expect_job(self) -> None:
        """Forgets a kill that was meant for an earlier job."""
        self._wants_kill = False

    def set_has_job(self, has_job: bool) -> None:
        """A kill is held back until the whole request is sent, so as not to land inside it."""
        with self._killing:
            self._has_job = has_job
        if self._wants_kill:
            self.kill_job()

    def kill_job(self) -> None:
        with self._killing, contextlib.suppress(OSError):
            self._wants_kill = True
            if self._has_job:
                self._has_job = False
                self.socket.send(frame(KILL), socket.MSG_DONTWAIT)

    def hang_up(self) -> None:
        """Makes the far side end its job and remove its folder."""
        self.is_closed = True
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def finish(self) -> str:
        """Blocks until it has done so. Returns what went wrong, if anything."""
        with self._finishing:
            if self._trouble is None:
                self._wait()
                self._trouble = self._describe_end()
        self._close_if_unused()
        return self._trouble

    def _wait(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        with contextlib.suppress(ConnectionError):
            while (left := deadline - time.monotonic()) > 0 and poller.poll(left * 1000):
                with contextlib.suppress(BlockingIOError):
                    if not self.socket.recv(CHUNK_BYTES, socket.MSG_DONTWAIT):
                        break
        try:
            self._process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            self._process.terminate()  # which a local stile survives until it has tidied up
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)

    def _describe_end(self) -> str:
        with self._messages as file:
            file.seek(max(0, file.seek(0, 2) - MAX_MESSAGE_BYTES))
            message = file.read().decode(errors="replace").strip()
        status = self._process.returncode
        if status == 0 and "stile: " not in message:
            return ""
        end = f"did not end in {CLOSING_SECONDS} s" if status is None else f"gave status {status}"
        return f"`{self.name}` {end}" + (f": {message}" if message else "")

    def _close_if_unused(self) -> None:
        """Another thread or task may still be waiting on the socket. It then closes it."""
        if self._trouble is not None and not self._in_use.locked():
            self.socket.close()
