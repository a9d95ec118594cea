"""A named session in a box."""

import contextlib
import json
import os
import signal

from .job import descendants, process_stat


class Session:
    """Makes each of the box's runs a command of one session, and ends that afterwards."""

    def __init__(self, box, name="day"):
        self.box = box
        self.name = name
        self.folder = box.path("~/.local/state/stile/sessions")
        box.settings = None
        box.flags = [*box.flags, "--session", name]

    def listing(self):
        return [json.loads(line)
                for line in self.box.stile("session", "list", "--json").stdout.splitlines()]

    def supervisor(self):
        return next(entry["pid"] for entry in self.listing() if entry["name"] == self.name)

    def keeper(self):
        return int(process_stat(self.supervisor())[1])

    def end(self):
        return self.box.stile("session", "end", self.name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """A session is detached, so the box cannot find its processes."""
        pids = [pid for entry in self.listing()
                for pid in (entry["pid"], *descendants(entry["pid"]))]
        try:
            self.end()
        except AssertionError:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            raise
