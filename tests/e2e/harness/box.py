"""One test's fresh home and project, and the ways to run commands there."""

import contextlib
import json
import os
import re
import shlex
import tempfile
import textwrap
from pathlib import Path

from .files import remove_tree, walk
from .job import PATIENCE, Job
from .site import User

EXTRA_FLAGS = shlex.split(os.environ.get("STILE_TEST_FLAGS", ""))
WRAPPER = shlex.split(os.environ.get("STILE_TEST_WRAPPER", ""))
SANITIZER_REPORT = re.compile(r"==\d+==ERROR: |\.[ch]:\d+:\d+: runtime error: ")
GITCONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"

# A line that cannot be parsed, or whose program is missing, has not been refused.
PRELUDE = """\
set -euo pipefail
no() {
    local status=0
    bash -n -c "$1" || exit 98
    bash -o pipefail -c "$1" || status=$?
    case $status in 0 | 127) echo "not refused (status $status): $1" >&2; exit 99 ;; esac
}
"""


def _bash(script):
    return "bash", "-c", PRELUDE + textwrap.dedent(script)


def _python(code):
    return "python3", "-S", "-c", textwrap.dedent(code)


class Box:
    def __init__(self, site, user):
        self.site = site
        self.user = user
        self.top = Path(tempfile.mkdtemp(prefix="", dir=site.top))
        self.top.chmod(0o755)
        self.home = self.top / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self.log = self.top / "audit.jsonl"
        self.settings = {"filesystem": {"allowWrite": [str(self.project)]}, "network": {}}
        self.flags = []
        self.wrapper = WRAPPER
        self.network = None
        self.keep_owner = set()
        sanitizer_options = f"log_path={site.reports}/report:print_stacktrace=1"
        self.env = {"HOME": str(self.home), "PATH": f"{site.bin}:/usr/local/bin:/usr/bin:/bin",
                    "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1", "PYTHONDONTWRITEBYTECODE": "1",
                    "ASAN_OPTIONS": sanitizer_options, "UBSAN_OPTIONS": sanitizer_options}
        self._jobs = []
        self.write("~/.gitconfig", GITCONFIG)

    # Files

    def path(self, name):
        """`~/x` is in the box's home; a relative name is in its project."""
        name = str(name)
        return self.home / name[2:] if name == "~" or name[:2] == "~/" else self.project / name

    def write(self, name, content="", mode=None):
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))
        if mode is not None:
            path.chmod(mode)
        self._hand_over()
        return path

    def read(self, name):
        return os.fsdecode(self.path(name).read_bytes())

    def mkdir(self, name):
        self.path(name).mkdir(parents=True, exist_ok=True)
        self._hand_over()
        return self.path(name)

    def repo(self, name="."):
        """A repository with one commit, which holds the file `a`."""
        self.outside("git init -q; echo a >a; git add a; git commit -qm a", cwd=self.mkdir(name))
        return self.path(name)

    def _hand_over(self):
        """Gives root's files to the test user, so that ownership never passes for a refusal."""
        if self.user == User.current():
            return
        for path in walk(self.top):
            with contextlib.suppress(OSError):  # a background job removed it, or it is too deep
                if os.lstat(path).st_uid == 0 and Path(path) not in self.keep_owner:
                    os.lchown(path, self.user.uid, self.user.gid)

    # Settings

    def filesystem(self, **keys):
        self._configure("filesystem", keys)

    def networking(self, **keys):
        self._configure("network", keys)

    def _configure(self, section, keys):
        self.settings.setdefault(section, {}).update(keys)

    def sandbox(self, *flags, audit=False):
        """The words that put a command in the sandbox, up to but without `--`."""
        words = [*self.wrapper, "stile", "run", *EXTRA_FLAGS]
        if self.settings is not None:
            path = self.top / f"settings-{len(self._jobs)}.json"
            words += ["-s", self.write(path, json.dumps(self.settings, default=str))]
        if audit:
            words += ["--audit", self.log]
        return [str(word) for word in (*words, *self.flags, *flags)]

    def is_traced(self):
        """Whether runs use the ptrace backend, by a flag or because the listener is of no use."""
        return bool({*self.sandbox()} & {
            "ptrace", "with_listener", "with_old_listener", "with_landlock"})

    # Outside the sandbox

    def spawn(self, *argv, cwd=".", env=None, **options):
        self._hand_over()
        cwd = self.path(cwd)
        argv = [str(word) for word in argv]
        if self.network:
            argv = [*self.network.enter(self.user), "env", "-C", str(cwd), *argv]
        elif self.user != User.current():
            options.update(user=self.user.uid, group=self.user.gid, extra_groups=[])
        env = {name: str(value) for name, value in {**self.env, **(env or {})}.items()}
        self._jobs.append(Job(argv, self.user, cwd=cwd, env=env, **options))
        return self._jobs[-1]

    def execute(self, *argv, status=0, input="", timeout=PATIENCE, **options):
        result = self.spawn(*argv, **options).wait(timeout, input)
        if status is not None and result.status != status:
            raise AssertionError(f"expected status {status} from\n{result}")
        return result

    def outside(self, script, **options):
        return self.execute(*_bash(script), **options)

    def python_outside(self, code, *args, **options):
        return self.execute(*_python(code), *args, **options)

    def stile(self, *args, **options):
        return self.execute(*self.wrapper, "stile", *args, **options)

    # Inside the sandbox

    def start(self, *argv, flags=(), audit=False, **options):
        return self.spawn(*self.sandbox(*flags, audit=audit), "--", *argv, **options)

    def start_script(self, script, **options):
        return self.start(*_bash(script), **options)

    def run(self, *argv, flags=(), audit=False, **options):
        return self.execute(*self.sandbox(*flags, audit=audit), "--", *argv, **options)

    def inside(self, script, **options):
        return self.run(*_bash(script), **options)

    def python(self, code, *args, **options):
        return self.run(*_python(code), *args, **options)

    def refused(self, *lines, **options):
        """Each shell line must fail, in a sandbox that starts and ends well."""
        return self.inside("\n".join(f"no {shlex.quote(line)}" for line in lines), **options)

    def audit(self, **fields):
        """The log's records whose fields have these values."""
        records = map(json.loads, self.log.read_bytes().decode().split("\n")[:-1])
        wanted = {name: str(value) if isinstance(value, Path) else value
                  for name, value in fields.items()}
        return [record for record in records
                if all(record.get(name) == value for name, value in wanted.items())]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            stack.callback(remove_tree, self.top)
            for job in self._jobs:
                stack.callback(job.end)
        reports = self.site.take_sanitizer_reports()
        reports += [job.result.stderr for job in self._jobs
                    if SANITIZER_REPORT.search(job.result.stderr)]
        if reports:
            raise AssertionError("a sanitizer reported:\n" + "\n".join(reports))
