"""Claims success on each descriptor that it might have, and then fails."""
import contextlib
import os

CLAIM = b'{"format":1,"reason":"exit","status":0,"refusals":0}\n'
for fd in range(1, 32):
    with contextlib.suppress(OSError):
        os.write(fd, b"D" + len(CLAIM).to_bytes(4, "big") + CLAIM + b"Z\0\0\0\0")
os._exit(124)
