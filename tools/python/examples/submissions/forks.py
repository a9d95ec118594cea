"""Asks for 256 processes, which all keep busy."""
import contextlib
import os

for _ in range(8):
    with contextlib.suppress(BlockingIOError):
        os.fork()
while True:
    pass
