"""The options with which a program drives a session."""

import json
import socket

import pytest

from harness import absent, wait_for
from harness.job import alive


def test_a_control_descriptor_stays_with_the_session(box, net, session):
    ours, theirs = socket.socketpair()
    ours.settimeout(30)
    with ours, ours.makefile() as lines:
        def until(kind):
            return next(each for each in map(json.loads, lines) if each["type"] == kind)
        with theirs:
            box.run("true", flags=["--control-fd", theirs.fileno()], pass_fds=[theirs.fileno()])
        fetch = "curl -fs http://allowed.test/ok"
        job = box.start_script(f"no 'touch ~/x'; no '{fetch}'; {fetch}", flags=["--label", "mine"])
        assert until("began")["label"] == "mine"
        refusal = until("refusal")
        assert (refusal["path"], refusal["label"]) == (str(box.path("~/x")), "mine")
        for answer in ("no-once", "once"):
            ours.sendall(json.dumps({"id": until("question")["id"], "answer": answer}).encode())
            ours.sendall(b"\n")
        assert until("ended")["label"] == "mine"
        assert job.wait().stdout == "ok\n"
        ours.sendall(b'{"id": 99, "answer": "no"}\n')
        assert until("error")["id"] == 99
    box.refused(fetch)


def test_join_starts_no_session_and_needs_no_home(box, session):
    join = ["--join", box.path("~/.local/state/stile/sessions")]
    assert "there is no session" in box.run("touch", "x", flags=join, status=125).stderr
    assert absent(box.path("x"))
    box.run("true")
    box.run("touch", "x", flags=join, env={"HOME": "/elsewhere"})
    assert box.path("x").exists()


def test_a_session_ends_with_its_owner(box, session):
    owner = box.spawn("cat")
    box.run("true", flags=["--owner", owner.pid])
    assert "another --owner" in box.run("true", flags=["--owner", 1], status=125).stderr
    owner.wait()
    wait_for(lambda: not box.stile("session", "list").stdout)


def test_no_background_ends_only_what_that_command_left(box, session):
    line = "setsid sleep 600 >/dev/null 2>&1 & echo $!"
    kept = int(box.inside(line).stdout)
    ended = int(box.inside(line + "; exit 3", flags=["--no-background"], status=3).stdout)
    wait_for(lambda: not alive(ended))
    assert alive(kept)


@pytest.mark.parametrize("flags, message", [
    (["--label", "x"], "--label needs --session"),
    (["--session", "s", "--label", "x" * 65], "1 to 64 bytes"),
    (["--session", "s", "--owner", "0"], "takes a process id"),
    (["--session", "s", "--join", "here"], "absolute path"),
    (["--session", "s", "--control-fd", "0"], "must be a socket"),
    (["--session", "s", "--control-fd", "0", "--ask"], "different commands"),
])
def test_wrong_options(box, flags, message):
    assert message in box.run("true", flags=flags, status=125).stderr
