"""On random trees, settings and calls, a run, `explain` and `replay` give one verdict and rule.

STILE_TEST_SEEDS=N tries N seeds. A case is a few calls in a folder of its own, so that a call
which other settings judge differently changes nothing for the other cases.
"""

import errno
import json
import os
import random
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

SEEDS = range(int(os.environ.get("STILE_TEST_SEEDS", 3)))
CASES = 60
FOLDERS = ["d", "keep", "secret", ".vscode", ".claude"]
FILES = ["a", "b.key", "c.env", ".envrc", "settings.json"]
PROTECTED = [".vscode", ".claude", ".envrc"]
OPS = ["read", "write", "write", "delete", "delete", "mkdir", "symlink", "fifo", "chmod", "link",
       "rename", "rename", "rename", "exchange", "save"]

# Makes each call in a process of its own, whose id then picks out the call's record in the log.
CALLER = """
    import ctypes, json, os, sys
    libc = ctypes.CDLL(None, use_errno=True)
    def exchange(path, to):
        if libc.renameat2(-100, path.encode(), -100, to.encode(), 2):
            raise OSError(ctypes.get_errno(), "")
    calls = {
        "read": lambda path: os.open(path, os.O_RDONLY | os.O_NONBLOCK),
        "write": lambda path: os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o644),
        "delete": lambda path: (os.rmdir if os.path.isdir(path) else os.unlink)(path),
        "symlink": lambda path: os.symlink("nowhere", path),
        "chmod": lambda path: os.chmod(path, 0o755),
        "link": lambda path, to: os.link(path, to, follow_symlinks=False),
        "mkdir": os.mkdir, "fifo": os.mkfifo, "rename": os.rename, "exchange": exchange}
    for op, *paths in json.load(sys.stdin):
        if not (pid := os.fork()):
            try:
                calls[op](*paths)
            except OSError as error:
                os._exit(error.errno)
            os._exit(0)
        print(pid, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


class Case:
    """A random tree at `top`, and random calls on it."""

    def __init__(self, rng, top, exists):
        self.rng, self.top = rng, top
        self.tree = {top: "folder"} if exists else {}
        for _ in range(rng.randint(3, 8) if exists else 0):
            kind = rng.choice(["file", "file", "folder", "symlink"])
            self.tree.setdefault(self.new_path(self.tree, kind == "folder"), kind)
        self.calls = [] if exists else [("mkdir", top)]
        expected = {top: "folder", **self.tree}
        for _ in range(rng.randint(1, 4)):
            self.add_call(rng.choice(OPS), expected)

    def new_path(self, tree, is_folder):
        folder = self.rng.choice([path for path, kind in tree.items() if kind == "folder"])
        return f"{folder}/{self.rng.choice(FOLDERS if is_folder else FILES)}"

    def add_call(self, op, tree):
        old, other = (self.rng.choice([*tree][1:] or [f"{self.top}/a"]) for _ in range(2))
        new = self.new_path(tree, op == "mkdir" or op == "rename" and tree.get(old) == "folder")
        if op == "save":
            self.calls += [("write", f"{other}.new"), ("rename", f"{other}.new", other)]
        elif op in ("link", "rename", "exchange"):
            replaces = op == "exchange" or op == "rename" and self.rng.random() < 0.4
            self.calls.append((op, old, other if replaces else new))
        elif op in ("mkdir", "symlink", "fifo") or op == "write" and self.rng.random() < 0.5:
            self.calls.append((op, new))
            tree.setdefault(new, {"mkdir": "folder", "write": "file"}.get(op, op))
        else:
            self.calls.append((op, old))

    def build(self, user):
        shutil.rmtree(self.top, ignore_errors=True)
        for path, kind in self.tree.items():
            if kind == "symlink":
                os.symlink(f"{self.top}/a" if path != f"{self.top}/a" else "nowhere", path)
            else:
                (Path.mkdir if kind == "folder" else Path.touch)(Path(path))
            os.lchown(path, user.uid, user.gid)

    def question(self):
        """The first call, if `explain` means the same by it: for a folder it means the contents."""
        op, path = self.calls[0][:2]
        if op in ("read", "write", "delete") and not os.path.isdir(path):
            return [op, path]


def random_flags(rng, box, cases):
    flags = ["--allow-write", str(box.project), *["--strict"] * (rng.random() < 0.2)]
    for name in PROTECTED:
        flags += ["--allow-protected", name] * (rng.random() < 0.3)
    for flag, globs in {"--deny-write": ["**/*.key", "*/d/a"], "--deny-delete": ["**/keep", "*/d"],
                        "--deny-read": ["**/*.env", "**/secret"]}.items():
        for glob in globs:
            flags += [flag, glob] * (rng.random() < 0.4)
    for case in cases:
        paths = [case.top, *(path for call in case.calls for path in call[1:])]
        paths += [os.path.dirname(path) for path in paths if path != case.top]
        for _ in range(rng.randint(0, 2)):
            path = rng.choice(paths)
            # A rule on a symlink follows it as it is when the rules are read, not as it was.
            if case.tree.get(path) != "symlink":
                flags += [rng.choice(["--allow-write", "--deny-write", "--deny-delete",
                                      "--deny-delete", "--deny-read", "--allow-read"]), path]
    return flags


def verdict_of(record):
    return record["verdict"], record["rule"], record["source"]


def explain(box, flags, questions):
    command = shlex.join(["stile", "explain", *flags])
    script = "".join(f"{command} {shlex.join(words)}\n" for words in questions)
    text = box.execute("bash", input=script + "true").stdout
    found = re.findall(r"^(allowed|denied): .*\n +rule: +(.*)\n +source: +(.*)", text, re.M)
    assert len(found) == len(questions), text
    return [("allow" if word == "allowed" else "deny",
             re.sub(r"^(?:allow|deny|allowed|denied)[A-Z]\w+ |^scratch ", "", rule), source)
            for word, rule, source in found]


def replay(box, flags, records):
    """The calls that are listed, each with its new verdict; and the reasons for doubt."""
    log = "".join(json.dumps(record) + "\n" for record in records)
    result = box.stile("replay", "-", *flags, input=log, status=None)
    assert result.status in (0, 1), result
    found = re.findall(r"^would (\w+) +(\w+ .*?): (.*) \((.*)\)(?:; by .*)?$", result.stdout, re.M)
    assert len(found) == len(result.stdout.splitlines())
    return ({(call, ("allow" if word == "allow" else "deny", rule, source))
             for word, call, rule, source in found},
            re.findall("cannot be replayed in full: (.*)", result.stderr))


def describe(record):
    if "path" in record:
        target = " to ".join(record[key] for key in ("path", "to") if key in record)
    else:
        target = record.get("host", record.get("address"))
        target += f":{record['port']}" if record.get("port") else ""
    return f"{record['op']} {target}"


def move_doubts(record):
    """What docs/logs.md says that a log may not tell of a rename."""
    if record["op"] != "rename":
        return []
    return (["moved folder"] * (record["type"] == "folder" or "to_folder" in record)
            + ["replaced a symlink"] * ("replaces" in record or "exchange" in record))


def run_cases(box, flags, cases):
    """Gives the log's first and last record, and for each case each call's errno and record."""
    for case in cases:
        case.build(box.user)
    box.log.unlink(missing_ok=True)
    calls = [call for case in cases for call in case.calls]
    lines = box.python(CALLER, flags=flags, audit=True, input=json.dumps(calls)).stdout.splitlines()
    start, *records, end = box.audit()
    by_pid = {record["pid"]: record for record in records if "verdict" in record}
    outcomes = ((int(error), by_pid.get(int(pid))) for pid, error in map(str.split, lines))
    for case in cases:
        case.build(box.user)
    return start, end, [[next(outcomes) for _ in case.calls] for case in cases]


@pytest.fixture
def scratch():
    """The start of names in a shared temporary folder."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as unique:
        yield unique.name
        for path in Path("/dev/shm").glob(f"{Path(unique.name).name}-*"):
            shutil.rmtree(path)


@pytest.mark.parametrize("seed", SEEDS)
def test_files(box, scratch, seed):
    rng = random.Random(seed)
    places = [f"{box.project}/"] * 4 + [f"{box.home}/", f"{scratch}-"]
    cases = [Case(rng, f"{rng.choice(places)}{i}", rng.random() < 0.8) for i in range(CASES)]
    box.settings = None
    base = ["-s", str(box.write("~/settings.json", '{"filesystem": {}, "network": {}}'))]
    flags = base + random_flags(rng, box, cases)
    start, end, live = run_cases(box, flags, cases)

    asked = [(case.question(), *calls[0]) for case, calls in zip(cases, live) if case.question()]
    answers = explain(box, flags, [question for question, _, _ in asked])
    for (question, error, record), answer in zip(asked, answers):
        if record:
            assert answer == verdict_of(record), question
        elif error in (0, errno.EACCES):  # an allowed read, or one that Landlock refused
            assert answer[0] == ("deny" if error else "allow"), question

    records = [record for calls in live for _, record in calls if record]
    assert {record["verdict"] for record in records} == {"allow", "deny"}
    assert replay(box, flags, [start, *records, end])[0] == set()

    looser = [word for case in cases for word in ("--allow-write", case.top)]
    looser += [word for name in PROTECTED for word in ("--allow-protected", name)]
    for other in looser, ["--allow-write", str(box.path("~/unused"))]:
        start, end, logged = run_cases(box, base + other, cases)
        log, differences = [], {}
        for then, now in zip(logged, live):
            history = []
            for (old_error, old), (new_error, new) in zip(then, now):
                history += [old] if old else []
                if old and new and old["verdict"] != new["verdict"]:
                    differences[describe(new), verdict_of(new)] = history
                    break  # from here on, the two runs have different trees
                if old_error != new_error and (old or new or {}).get("op", "read") != "read":
                    break
            log += history
        listed = replay(box, flags, [start, *log, end])[0]
        assert listed and dict(listed).keys() <= dict(differences.keys()).keys()
        for call, verdict in differences.keys() - listed:
            history = differences[call, verdict]
            if call in dict(listed):  # another rule refuses it too, and the first is not known
                assert verdict[0] == "deny" and move_doubts(history[-1]), (call, verdict)
                continue
            allowed = move_doubts(history[-1])
            allowed += ["made its folder"] * any(name in call for name in PROTECTED)
            doubts = "\n".join(replay(box, flags, [start, *history, end])[1])
            assert any(words in doubts for words in allowed), (call, verdict, history)


@pytest.mark.parametrize("seed", SEEDS)
def test_hosts(box, net, seed):
    rng = random.Random(seed)
    hosts = ["v4.test", "allowed.test", "a.allowed.test", "other.test", net.ALLOWED, net.OTHER]
    targets = [f"{host}:{rng.choice([80, 443])}" for host in rng.sample(hosts, 4)]
    rules = [*hosts, *targets, "*.allowed.test", "*.other.test"]
    flags = [word for flag, count in [("--allow-domain", 5), ("--deny-domain", 2)]
             for rule in rng.sample(rules, count) for word in (flag, rule)]
    box.settings = None

    def connect(flags):
        """One run for each target, so that no lookup opens an address for a later call."""
        for target in targets:
            box.log.unlink(missing_ok=True)
            box.python("""
                import socket, sys
                host, port = sys.argv[1].split(":")
                try:
                    socket.socket().connect((host, int(port)))
                except OSError:
                    pass
            """, target, flags=flags, audit=True)
            start, *records, end = box.audit()
            yield start, [record for record in records if record["op"] == "resolve"
                          or record["op"] == "connect" and record.get("port")], end

    live = [*connect(flags)]
    # A run that is refused the lookup has not come to name a port.
    asked = [target if now[-1]["op"] == "connect" else now[-1]["host"]
             for target, (_, now, _) in zip(targets, live)]
    answers = explain(box, flags, [["connect", target] for target in asked])
    looser = connect([word for host in hosts for word in ("--allow-domain", host)])
    for target, (start, now, end), answer, then in zip(targets, live, answers, looser):
        verdict = verdict_of(now[-1])
        # `explain` looks up no name, so it cannot know of a rule for the address behind one.
        if target[0].isdigit() or not verdict[1][0].isdigit():
            assert answer == verdict, target
        assert replay(box, flags, [start, *now, end])[0] == set(), target
        listed = replay(box, flags, [then[0], *then[1], then[2]])[0]
        if verdict[0] == "allow":
            assert not listed, target
        else:
            assert (describe(now[-1]), verdict) in listed, target


def test_replay_knows_that_a_rename_over_a_symlink_deletes_it(box):
    script = "cd keep; ln -s x made; touch 1 2; mv -T 1 made || true; mv -T 2 old || true"
    flags = ["-s", json.dumps(box.settings), "--deny-delete", "keep"]
    logs = []
    for run_flags in flags[2:], []:
        box.outside("rm -rf keep; mkdir keep; ln -s x keep/old")
        box.log.unlink(missing_ok=True)
        box.inside(script, flags=run_flags, audit=True)
        logs.append(box.audit())
    refused = [(describe(record), verdict_of(record)) for record in logs[0]
               if record.get("verdict") == "deny"]
    assert [call.rsplit("/")[-1] for call, _ in refused] == ["made", "old"]
    # A log tells the type of what the run made, but not of an older file that a rename replaced.
    doubts = ["a rename may have replaced a symlink, which is not logged"]
    assert replay(box, flags, logs[1]) == ({refused[0]}, doubts)
    assert replay(box, flags, logs[0]) == (set(), doubts)
