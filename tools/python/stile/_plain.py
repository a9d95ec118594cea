"""The sandbox whose methods block."""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

from . import _steps as steps
from ._link import CHUNK_BYTES, Link, Lost
from ._steps import PathLike, Steps, T
from ._types import Limits, Output, Result, SandboxError


class Sandbox(steps.Base):
    """A temporary folder in which commands run isolated, one at a time. Use it with `with`."""

    def __enter__(self) -> Sandbox:
        self._start()
        self.folder = self._drive(steps.greet())
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        was_open = self._link and not self._link.is_closed
        if (trouble := self._close()) and was_open and kind is None:
            raise SandboxError(trouble)

    def write(self, path: PathLike, data: bytes | str, mode: int = 0o644) -> None:
        """Makes or replaces a file, and makes the folders above it."""
        self._drive(steps.write(path, data, mode))

    def copy_in(self, source: PathLike, path: PathLike | None = None) -> None:
        """Copies a local file or tree to `path`, which is by default the source's last name."""
        self._drive(steps.copy_in(source, path))

    def read(self, path: PathLike, max_size: int = steps.MAX_READ) -> bytes:
        """The contents of a regular file. No symlink is followed."""
        return self._drive(steps.read(path, max_size))

    def listdir(self, path: PathLike = ".") -> list[str]:
        """The sorted names in a folder. Those of folders end in a slash."""
        return self._drive(steps.listdir(path))

    def run(self, command: str | Sequence[PathLike], *, input: bytes | str = b"",
            env: Mapping[str, str] | None = None, limits: Limits | None = None,
            on_output: Callable[[Output], object] | None = None,
            max_output: int = steps.MAX_OUTPUT) -> Result:
        """Runs a list of words, or a shell line, and waits until all of its processes are gone."""
        job = self._run(command, input, env, limits, max_output, on_output is not None)
        return self._drive(job, on_output)

    def _drive(self, operation: Steps[T], on_output: Callable[[Output], object] | None = None) -> T:
        link = self._open_link()
        with link.turn():
            try:
                return _follow(link, operation, on_output)
            except steps.Refused as refused:
                raise refused.error from None
            except Lost:
                raise SandboxError(self._close() or "the sandbox was closed") from None
            except BaseException:
                self._close()
                raise

    def _close(self) -> str:
        assert self._link
        self._link.hang_up()
        return self._link.finish()


def _follow(link: Link, operation: Steps[T], on_output: Callable[[Output], object] | None) -> T:
    frame = None
    while True:
        try:
            step = operation.send(frame)
        except StopIteration as end:
            value: T = end.value
            return value
        frame = None
        if isinstance(step, Output):
            assert on_output
            on_output(step)
            continue
        try:
            if step is not None:
                link.socket.sendall(step)
            while step is None and not (frame := link.next_frame()):
                link.feed(link.socket.recv(CHUNK_BYTES))
        except ConnectionError:
            raise Lost from None
