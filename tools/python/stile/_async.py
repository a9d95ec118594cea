"""The sandbox for asyncio."""

from __future__ import annotations

import asyncio
import inspect
from typing import Callable, Mapping, Sequence

from . import _steps as steps
from ._link import CHUNK_BYTES, Link, Lost
from ._steps import PathLike, Steps, T
from ._types import Limits, Output, Result, SandboxError


class AsyncSandbox(steps.Base):
    """Like Sandbox, for `async with`. `on_output` may be a coroutine function."""

    async def __aenter__(self) -> AsyncSandbox:
        self._start().socket.setblocking(False)
        self.folder = await self._drive(steps.greet())
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        was_open = self._link and not self._link.is_closed
        if (trouble := await self._close()) and was_open and kind is None:
            raise SandboxError(trouble)

    async def write(self, path: PathLike, data: bytes | str, mode: int = 0o644) -> None:
        """Makes or replaces a file, and makes the folders above it."""
        await self._drive(steps.write(path, data, mode))

    async def copy_in(self, source: PathLike, path: PathLike | None = None) -> None:
        """Copies a local file or tree to `path`, which is by default the source's last name."""
        await self._drive(steps.copy_in(source, path))

    async def read(self, path: PathLike, max_size: int = steps.MAX_READ) -> bytes:
        """The contents of a regular file. No symlink is followed."""
        return await self._drive(steps.read(path, max_size))

    async def listdir(self, path: PathLike = ".") -> list[str]:
        """The sorted names in a folder. Those of folders end in a slash."""
        return await self._drive(steps.listdir(path))

    async def run(self, command: str | Sequence[PathLike], *, input: bytes | str = b"",
                  env: Mapping[str, str] | None = None, limits: Limits | None = None,
                  on_output: Callable[[Output], object] | None = None,
                  max_output: int = steps.MAX_OUTPUT) -> Result:
        """Runs a list of words, or a shell line, and waits until all of its processes are gone."""
        job = self._run(command, input, env, limits, max_output, on_output is not None)
        return await self._drive(job, on_output)

    async def _drive(self, operation: Steps[T],
                     on_output: Callable[[Output], object] | None = None) -> T:
        link = self._open_link()
        with link.turn():
            try:
                return await _follow(link, operation, on_output)
            except steps.Refused as refused:
                raise refused.error from None
            except Lost:
                raise SandboxError(await self._close() or "the sandbox was closed") from None
            except BaseException:
                await self._close()
                raise

    async def _close(self) -> str:
        assert self._link
        self._link.hang_up()
        # Shielded, so that the process is reaped even if this task is cancelled again.
        return await asyncio.shield(asyncio.to_thread(self._link.finish))


async def _follow(link: Link, operation: Steps[T],
                  on_output: Callable[[Output], object] | None) -> T:
    loop = asyncio.get_running_loop()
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
            if inspect.isawaitable(handled := on_output(step)):
                await handled
            continue
        try:
            if step is not None:
                await loop.sock_sendall(link.socket, step)
            while step is None and not (frame := link.next_frame()):
                # sock_recv does not yield while there is data, so a flood would starve other tasks.
                await asyncio.sleep(0)
                link.feed(await loop.sock_recv(link.socket, CHUNK_BYTES))
        except ConnectionError:
            raise Lost from None
