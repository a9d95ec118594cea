"""The folder that a pytest process works in, and the user that its commands run as."""

import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .files import remove_tree

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("STILE_BUILD", ROOT / "build")).resolve()
NOBODY = 65534


@dataclass(frozen=True)
class User:
    uid: int
    gid: int

    @classmethod
    def current(cls):
        return cls(os.geteuid(), os.getegid())

    @classmethod
    def unprivileged(cls):
        return cls(NOBODY, NOBODY) if os.geteuid() == 0 else cls.current()


def _make_top():
    """Avoids /tmp, which the default profile treats specially, and the checkout, a repository."""
    if "STILE_TEST_DIR" in os.environ:
        places = [os.environ["STILE_TEST_DIR"]]
    elif os.geteuid() == 0:
        places = ["/srv", "/var/lib"]
    else:
        places = [Path.home() / ".cache", Path.home(), os.environ.get("XDG_RUNTIME_DIR")]
    for place in filter(None, places):
        if os.access(place, os.W_OK | os.X_OK):
            return Path(tempfile.mkdtemp(prefix="stile-test-", dir=place)).resolve()
    raise RuntimeError("no folder to work in: set STILE_TEST_DIR to a writable one outside /tmp")


class Site:
    """Holds copies of the programs under test, as the checkout may be closed to the test user."""

    def __init__(self):
        os.umask(0o022)
        self.top = _make_top()
        self.top.chmod(0o755)
        self.bin = self.top / "bin"
        self.bin.mkdir()
        sources = (ROOT / "tests/programs").glob("*.c")
        for program in [BUILD / "stile", *(BUILD / "tests/programs" / s.stem for s in sources)]:
            if program.exists():
                shutil.copy(program, self.bin)
                (self.bin / program.name).chmod(0o755)
        # stile confines itself too; /dev/shm is where it can always write a sanitizer's report.
        self.reports = Path(tempfile.mkdtemp(prefix="stile-test-reports-", dir="/dev/shm"))
        self.reports.chmod(0o1777)

    def take_sanitizer_reports(self):
        texts = []
        for report in self.reports.iterdir():
            texts.append(report.read_text(errors="replace"))
            report.unlink()
        # LeakSanitizer says this of a thread that ends during its search. It is no finding.
        remark = r"==\d+==Unable to get registers from thread \d+\.\n"
        return [text for text in texts if not re.fullmatch(f"({remark})+", text)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        remove_tree(self.top)
        remove_tree(self.reports)
