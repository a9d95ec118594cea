"""What a run can learn from inside, with `stile why`, `explain` and `policy`, and refused reads."""

import json
import re
import shlex

import pytest

from harness import wait_for
from test_claude_modes import Session


def ask_why(box, script, **options):
    return json.loads(box.inside(f"{script}\nstile why --json", **options).stdout)


def targets(answer):
    return [item["target"] for item in answer["refusals"]]


@pytest.mark.parametrize("backend", ["auto", "ptrace"])
def test_why_lists_refusals_with_advice_that_works(box, backend):
    flags = [] if backend == "auto" or box.is_traced() else ["--backend", backend]
    box.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # the stile inside may be traced
    answer = ask_why(box, "no 'echo >~/a'; no 'mkdir ~/b'; no 'echo >~/a'", flags=["-q", *flags])
    assert [(item["op"], item["target"], item["count"], item["number"])
            for item in answer["refusals"]] == [("mkdir", str(box.path("~/b")), 1, 2),
                                                ("write", str(box.path("~/a")), 2, 3)]
    assert not box.path("~/a").exists()
    advised = shlex.split(answer["refusals"][1]["remedy"].removeprefix("allow it with "))
    assert "no refusal so far" in box.inside("echo >~/a; stile why", flags=advised).stdout
    assert box.path("~/a").exists()


def test_why_outside_a_run_says_so(box):
    assert "not inside a run" in box.stile("why", status=125).stderr
    assert "takes no" in box.run("stile", "why", "x", status=125).stderr


def test_why_keeps_the_latest_and_prints_names_as_text(box):
    script = r"for i in {1..257}; do ! echo >~/$i$'\e'; done 2>/dev/null; stile why"
    lines = box.inside(script).stdout.splitlines()
    assert len(lines) == 258 and "1 earlier" in lines[0] and "256" in lines[0]
    assert r"/2\x1b: " in lines[1] and r"/257\x1b: " in lines[-2]
    assert "refused reads may be missing" in lines[-1]


def test_explain_inside_answers_for_this_run(box):
    box.settings = None
    box.repo()
    box.write("~/secret")
    out = box.inside("""
        stile explain connect allowed.test:443; no 'stile explain connect other.test:443'
        stile explain write ~/granted/new/file; no 'stile explain write /usr/x'
        stile explain read a; no 'stile explain read ~/secret'
        no 'stile explain write .git/hooks/pre-commit'; no 'stile explain connect /run/x.sock'
        mine=$(mktemp -p /tmp); stile explain write $mine; rm $mine
        mkdir -p d/e; cd d/e; stile explain delete ..; stile explain write ../../a
        no 'stile explain --strict connect allowed.test:443'
        stile why""", flags=["--allow-domain", "allowed.test", "--allow-write", "~/granted",
                             "--deny-read", "~/secret"]).stdout
    assert "allow it with --allow-domain other.test:443" in out
    assert f"allowed: delete {box.path('d')}\n" in out and f"write {box.path('a')}\n" in out
    assert not box.path("~/granted").exists() and "hooks/pre-commit: " not in out


def test_policy_inside_is_the_policy_outside(box):
    box.filesystem(denyRead=["**/.env"], denyDelete=["src"])
    box.networking(allowedDomains=["a.test"], deniedDomains=["b.test"], allowLocalBinding=True)
    box.settings["ignoreViolations"] = {"*": ["/x"]}
    settings, box.settings = box.write("~/s.json", json.dumps(box.settings)), None
    outside = json.loads(box.stile("policy", "--json", "-s", settings).stdout)
    inside = json.loads(box.run("stile", "policy", "--json", flags=["-s", settings]).stdout)
    for key in "cwd", "rules", "switches", "tls", "masks", "ignoreViolations":
        assert inside[key] == outside[key]
    assert inside["inside"] and inside["reads"]["checkedBy"] == "supervisor"
    assert "a.test" in box.run("stile", "policy", flags=["-s", settings]).stdout


def test_answers_hold_no_secret(box):
    box.write("d/hidden/SECRET-name.lock")
    box.filesystem(denyRead=["**/hidden"], denyWrite=["d/**/*.lock"])
    box.networking(allowedDomains=["a.test"],
                   parentProxy={"http": "http://me:SECRET-word@proxy.test:3128"})
    box.settings["credentials"] = {"allowPlaintextInject": True,
                                   "envVars": [{"name": "TOKEN", "mode": "mask"}]}
    result = box.inside("""
        no 'ls d/hidden'; no 'mv d e'
        stile explain delete d; stile policy; stile policy --json; stile why; stile why --json
        """, env={"TOKEN": "SECRET-value"})
    assert "SECRET-name" in result.stderr and "SECRET" not in result.stdout
    for shown in "proxy.test", "TOKEN", "refused rename", "cannot list were not checked":
        assert shown in result.stdout


def test_explain_delete_stops_at_its_cap(box):
    out = box.inside("""
        cd $TMPDIR; mkdir d; touch f; python3 -c 'import os
        for i in range(10000): os.link("f", f"d/{i}")'
        stile explain delete d; echo; touch d/more; stile explain delete d""").stdout
    within, beyond = out.split("\n\n")
    assert "checked" not in within and "only its first 10000 entries" in beyond


def test_a_bad_query_gets_an_error(box):
    out = box.python("""
        import ctypes, errno
        libc = ctypes.CDLL(None, use_errno=True)
        for query, text, room, size in [(0x100, 0, 0, 0), (0x2ff, 0, 0, 0), (0x202, 8, 0, 0),
                                        (0x201, 0, 8, 1 << 30)]:
            assert libc.prctl(0x7374696c, *map(ctypes.c_long, (query, text, room, size))) == -1
            print(errno.errorcode[ctypes.get_errno()])""").stdout
    assert out.split() == ["EPROTO", "EPROTO", "EFAULT", "EFAULT"]


@pytest.mark.parametrize("flags, key, audit, reported", [
    ([], None, False, False), ([], None, True, True), (["--report-reads"], False, False, True),
    (["--no-report-reads"], True, True, False), ([], True, False, True), ([], False, True, False)])
def test_refused_reads_are_reported_when_asked(box, flags, key, audit, reported):
    secret = box.write("~/keys/a", "secret")
    box.write("open", "x")
    box.filesystem(denyRead=["~/keys"], reportReads=key)
    answer = ask_why(box, "no 'cat ~/keys/a'; no 'cat ~/keys/none'; ls ~/keys >&2; cat open >&2",
                     flags=flags, audit=audit)
    assert answer["reportsReads"] == reported and targets(answer) == [str(secret)] * reported
    if audit:
        assert box.audit(op="start")[0]["reads"] == ("reported" if reported else "kernel")
        assert len(box.audit(op="read", path=secret, verdict="deny")) == reported
        assert ("reads may be missing" in box.stile("log", box.log).stdout) != reported


def test_a_file_replaced_beside_a_deny_stays_readable(box):
    box.write("~/keys/a")
    box.write("~/config", "old")
    box.filesystem(denyRead=["~/keys"])
    job = box.start_script("touch started; read -r _; cat ~/config", flags=["--report-reads"])
    wait_for(box.path("started").exists)
    box.write("~/new", "new").rename(box.path("~/config"))
    assert job.wait(input="\n").stdout == "new"


def test_the_hook_tells_each_refusal_once(box):
    box.write("ok.json", json.dumps({"hook_event_name": "PostToolUse", "out": "\0" * (1 << 20)}))
    box.write("failed.json", json.dumps({"hook_event_name": "PostToolUseFailure"}))
    out = box.inside("""
        stile hook <ok.json
        no 'echo >~/a'; stile hook <ok.json; stile hook <ok.json
        no 'echo >~/b'; stile hook <failed.json
        for i in {1..13}; do no "echo >~/c$i"; done; stile hook <ok.json""").stdout
    first, second, third = (json.loads(line)["hookSpecificOutput"] for line in out.splitlines())
    assert first["hookEventName"] == "PostToolUse" and "home/a: " in first["additionalContext"]
    assert second["hookEventName"] == "PostToolUseFailure"
    assert "home/b: " in second["additionalContext"] and "home/a" not in second["additionalContext"]
    assert "and 1 more" in third["additionalContext"]


@pytest.fixture
def session(box):
    box.settings, box.flags = None, [*box.flags, "--session", "day"]
    yield "day"
    box.stile("session", "end", "day")


def test_a_session_advises_grants_that_work_and_explains_them(box, session):
    box.write("~/.aws/config", "key")
    box.refused("echo >~/a", "cat ~/.aws/config", "echo >.bashrc", "echo >/usr/x")
    write, read, protected, outside = (item["remedy"] for item in ask_why(box, "")["refusals"])
    assert protected.endswith("in a new session with --allow-protected .bashrc")
    assert outside.endswith("in a new session with --allow-write /usr/x")
    questions = "stile explain write ~/a", "stile explain read ~/.aws/config", \
        "stile explain connect a.test:443"
    connect = box.refused(*questions).stdout.splitlines()[-1]
    for advice in write, read, connect:
        box.execute(*shlex.split(advice.split("`")[1]))
    box.inside("\n".join(questions) + "\necho >~/a; cat ~/.aws/config")
    rules = json.loads(box.run("stile", "policy", "--json").stdout)["rules"]
    assert {"a.test:443", str(box.path("~/a"))} <= {rule["rule"] for rule in rules}
    assert "--session" in box.run("true", flags=["--no-report-reads"], status=125).stderr
    assert "'stile why' lists them" in box.refused(*(f"echo >~/b{i}" for i in range(5))).stderr


def test_under_claude_code_the_advice_names_keys_that_work(box):
    claude = Session(box)
    line = "echo >~/a; echo >.bashrc"
    told = claude.run(line, status=1).stderr
    assert " --allow-" not in told
    advice = re.findall(r'adding "(.*?)" to sandbox\.filesystem\.(\w+)', told)
    assert advice == [(str(box.path("~/a")), "allowWrite"), (".bashrc", "allowProtected")]
    claude.configure(sandbox={"filesystem": {key: [entry] for entry, key in advice}})
    claude.run(line)
    assert box.path("~/a").exists() and box.path(".bashrc").exists()
