"""Audit logs written by hand, for what a real run would be too slow or too dangerous to log."""

import itertools
import json
import os

HOSTILE_NAMES = ["new\nline", 'quote"and\\slash', "\x1b]0;title\x07\x1b[2J", "\x9b31m", "%s%n",
                 "right\u202eleft", "<img src=x onerror=hit=1>", "caf\xe9 \U0001f600", "\\udcff",
                 os.fsdecode(b"\xff\xfe"), os.fsdecode(b"\xed\xb3\xbf")]

START = {"op": "start", "format": 1, "argv": ["job"], "cwd": "/p"}

_numbers = itertools.count()


def call(op, path, **fields):
    return {"op": op, "exe": "/bin/job", "path": path, "verdict": "allow", "rule": ".", **fields}


def started(pid, ppid, *argv, **fields):
    return {"op": "exec", "pid": pid, "ppid": ppid, "path": f"/bin/{argv[0]}", "argv": argv,
            "cwd": "/p", **fields}


def refusal(op, rule, **fields):
    return {"op": op, "verdict": "deny", "rule": rule, "source": "built-in", **fields}


def write_log(box, *records):
    text = "".join(json.dumps(record, default=str) + "\n" for record in records)
    return box.write(box.top / f"log-{next(_numbers)}", text)
