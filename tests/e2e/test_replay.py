"""`stile replay`: a log under the settings that it was made with, and under others."""

import json
import os
import re

import pytest

from harness import ROOT
from harness.remote import Remote


def replay(box, *flags, settings=None, **options):
    settings = settings or box.settings
    words = ["-s", json.dumps(settings, default=str)] if settings else []
    return box.stile("replay", box.log, *words, *flags, **options)


def differences(result):
    return set(re.findall(r"^would (\w+) +(\w+) (.*?): ", result.stdout, re.M))


@pytest.mark.parametrize("cut", ["in a line", "between lines", "before another run"])
def test_a_cut_log_does_not_pass(box, cut):
    box.run("touch", "a", "b", audit=True)
    replay(box)
    whole = box.log.read_text()
    start = whole[:whole.rindex("{")]
    box.log.write_text({"in a line": whole[:-9], "between lines": start}.get(cut, start + whole))
    assert "the log is incomplete" in replay(box, status=125).summary
    assert differences(replay(box, "--deny-write", "a", status=1))


@pytest.mark.parametrize("default_profile", [False, True])
def test_the_same_settings_list_nothing(box, net, default_profile):
    if default_profile:
        box.settings = None
    box.flags = ["--allow-domain", "allowed.test", "--allow-domain", "rebind.test",
                 "--deny-write", "**/*.pem", "--deny-read", "**/.env"]
    box.write("old/a.pem")
    box.write(".env")
    box.outside("ln old/a.pem alias; ln .env other-name")
    box.inside(f"""
        git clone -q https://allowed.test{Remote(net).path} clone; cd clone
        echo 'int main(void) {{ return 0; }}' >main.c; make -s main; git add .; git commit -qm b
        git push -q; cd ..; curl -fsS http://allowed.test/ok
        python3 -Sc 'import os; os.mkdir("new"); open("new/.envrc", "w")'
        rm $(mktemp /dev/shm/XXXXXX); rm $(mktemp /tmp/XXXXXX) || true; echo >/dev/stderr
        python3 -Sc 'import socket; server = socket.create_server(("", 0))
        socket.create_connection(server.getsockname())'
        for line in 'touch ~/x' 'touch .bashrc' 'touch new/.zshrc' 'touch b.pem' 'mv old $TMPDIR' \\
            'echo >old/a.pem' 'echo >alias' 'cat .env' 'cat other-name' \\
            'mv .env open' 'echo >{box.log}' \\
            'touch clone/.git/hooks/pre-push' 'git -C clone config core.pager x' \\
            'curl -fsS http://other.test' 'curl -fsS http://rebind.test' 'curl -fsS {net.OTHER}' \\
            'curl -fsS -H "Host: other.test" allowed.test/ok' 'kill -0 {os.getpid()}'
        do no "$line"; done
    """, audit=True)
    result = replay(box, *box.flags)
    assert result.stdout == "" and "none would be judged differently" in result.stderr
    assert "git's control files" in result.stderr and "hard link" in result.stderr


JOB = """
    try() { bash -c "$1" 2>/dev/null || true; }
    try 'echo >a.key'; try 'echo >b.txt'; try 'echo >~/outside'; try 'rm keep/file'
    try 'mv hidden shown'; try 'echo >.envrc'; try 'echo >/dev/shm/$$; rm /dev/shm/$$'
    python3 -Sc 'import os; os.mkdir("new"); open("new/.zshrc", "w")' 2>/dev/null || true
"""


@pytest.mark.parametrize("first, second", [(0, 1), (1, 0)])
def test_it_lists_what_a_live_run_then_does(box, first, second):
    choices = [["--allow-write", "~/outside", "--allow-protected", ".envrc"],
               ["--deny-write", "*.key", "--deny-delete", "keep", "--deny-read", "hidden",
                "--strict"]]

    def verdicts(flags):
        box.outside("rm -rf ./* .envrc ~/outside; mkdir keep; touch keep/file hidden")
        box.log.unlink(missing_ok=True)
        box.inside(JOB, flags=flags, audit=True)
        return {({"deny": "refuse"}.get(record["verdict"], "allow"), record["op"],
                 " to ".join(record[key] for key in ("path", "to") if key in record))
                for record in box.audit() if "verdict" in record
                if record["path"].startswith(str(box.home)) and record["op"] != "read"}

    live = verdicts(choices[second])
    logged = verdicts(choices[first])
    assert len(live - logged) == 6
    result = replay(box, *choices[second], status=1)
    untold = {("allow", "write", str(box.path("new/.zshrc")))} & live
    assert differences(result) == live - logged - untold
    assert ("the program that made its folder" in result.stderr) == bool(untold)


def test_saving_is_no_deletion(box):
    for name in ("keep/saved", "keep/moved"):
        box.write(name, "a")
    box.inside("sed -i s/a/b/ keep/saved; mv keep/moved keep/other", audit=True)
    assert differences(replay(box, "--deny-delete", "keep", status=1)) == {
        ("refuse", "rename", f"{box.path('keep/moved')} to {box.path('keep/other')}")}


def test_a_save_that_deny_delete_allowed_is_not_listed(box):
    box.write("keep/file", "a")
    box.inside("""cd keep; sed -i s/a/b/ file; sed -i s/b/c/ file; touch .1; mv .1 .2; mv .2 new
                  no 'mv file other'; no 'rm new'""", flags=["--deny-delete", "keep"], audit=True)
    assert replay(box, "--deny-delete", "keep", status=0).stdout == ""


def test_hosts_are_judged_by_name_address_and_port(box, net):
    box.inside(f"curl -fsS v4.test/ok; no 'curl -fsS other.test'; no 'curl -fsS {net.OTHER}'",
               flags=["--allow-domain", "v4.test"], audit=True)
    assert differences(replay(box, "--allow-domain", "v4.test:443", "--allow-domain", "other.test",
                              "--allow-domain", net.OTHER, status=1)) == {
        ("refuse", "connect", "v4.test:80"), ("allow", "resolve", "other.test"),
        ("allow", "connect", f"{net.OTHER}:80")}


def test_rules_start_in_each_runs_folder_and_files_in_this_one(box):
    for name in ("one", "two"):
        box.run("touch", "a.key", "b.txt", cwd=box.mkdir(name), audit=True)
    box.write("~/other.json", '{"filesystem": {"allowWrite": ["."], "denyWrite": ["*.key"]}}')
    result = box.stile("replay", box.log, "-s", "other.json", cwd="~", status=1)
    assert {path for _, _, path in differences(result)} == {
        str(box.path("one/a.key")), str(box.path("two/a.key"))}


def test_what_a_log_cannot_tell_is_said(box):
    box.write("~/repository/.git/hooks/pre-push.sample")
    box.refused("echo >~/repository/.git/hooks/pre-push", audit=True)
    result = replay(box, "--allow-write", "~/repository", "--deny-read", "x")
    assert "1 cannot be replayed in full: the guard on git's" in result.stderr
    assert "allowed reads are not logged" in result.stderr


def test_a_log_of_format_1_replays_where_it_was_not_made(box):
    log = box.write("log", (ROOT / "tests/samples/audit-format-1.jsonl").read_text())
    flags = ["--allow-domain", "example.com", "--deny-read", "**/.env"]
    assert box.stile("replay", log, *flags).stdout == ""
    assert differences(box.stile("replay", log, *flags, "--allow-write", "~/notes", status=1)) == {
        ("allow", "write", "/home/me/notes")}
