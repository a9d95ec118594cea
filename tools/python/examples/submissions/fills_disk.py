import signal
from pathlib import Path

for number in range(100):
    Path(f"junk{number}").write_bytes(b"x" * (1 << 20))
signal.pause()
