"""The history of a session's commands."""

import json
import os
import signal

import pytest
from harness import absent, alive, snapshot, wait_for

DAY = "run", "--session", "day"
UNDOABLE = *DAY, "--undoable"


def history(box):
    return [json.loads(line) for line in box.stile("history", "--json").stdout.splitlines()]


@pytest.fixture(autouse=True)
def before(box):
    box.outside("echo 0 >a; echo 0 >b; mkfifo go")
    yield snapshot(box.project)
    box.stile("session", "end", "day", status=None)


def test_commands_and_plain_runs_share_one_history(box, before):
    box.stile(*DAY, "-c", "true")
    box.stile(*UNDOABLE, "-c", "echo 1 >a; echo t >$TMPDIR/t")
    box.stile("run", "--undoable", "rm", "b")
    box.stile(*UNDOABLE, "-c", "ls ~/.local/state/stile/undo || mv $TMPDIR/t a; exit 4", status=4)
    assert [run["status"] for run in history(box)] == [0, 0, 4]
    box.stile("undo")
    assert box.read("a") == "1\n"
    box.stile(*UNDOABLE, "-c", "mv a $TMPDIR")
    box.stile("undo", "--from", 1)
    assert snapshot(box.project) == before


def test_a_change_in_the_background_is_undone_with_the_last_command(box, before):
    box.stile(*UNDOABLE, "-c", "touch n; (read -r _ <go; rm b) >/dev/null 2>&1 &")
    box.outside("echo >go")
    wait_for(lambda: len(history(box)) == 2)
    assert history(box)[1]["background"] and absent(box.path("b"))
    box.stile("undo")
    assert box.read("b") == "0\n" and absent(box.path("n"))


def test_only_the_commands_that_ask_for_it_are_saved(box):
    box.stile(*UNDOABLE, "-c", "echo 1 >a")
    box.stile(*DAY, "-c", "echo 1 >b")
    assert len(history(box)) == 1
    box.stile("undo")
    assert (box.read("a"), box.read("b")) == ("0\n", "1\n")


def test_commands_can_overlap(box, before):
    job = box.spawn(*box.wrapper, "stile", *UNDOABLE, "-c",
                    "echo 1 >a; echo ready; read -r _; echo 3 >a; exit 5")
    job.readline()
    box.stile(*UNDOABLE, "-c", "echo 2 >a; rm b")
    job.wait(input="\n")
    box.stile("undo", "--from", 2)
    assert box.read("a") == "1\n" and [run["status"] for run in history(box)] == [5]
    box.stile("undo", "--from", 1)
    assert snapshot(box.project) == before


@pytest.mark.parametrize("victims", ["client", "supervisor", "supervisor and keeper"])
def test_a_kill_loses_no_history(box, before, victims):
    box.stile(*UNDOABLE, "-c", "echo 1 >a")
    job = box.spawn("stile", *UNDOABLE, "-c", "rm b; echo $$; read -r _")
    line = [int(job.readline())]  # the command, its leader, the starter, the supervisor, the keeper
    while len(line) < 5:
        with open(f"/proc/{line[-1]}/stat") as file:
            line.append(int(file.read().rpartition(")")[2].split()[1]))
    doomed = {"client": [job.pid], "supervisor": line[3:4]}.get(victims, line[3:])
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in doomed:
            os.kill(pid, number)
    job.wait(input="\n")
    wait_for(lambda: not any(map(alive, [line[0], *doomed])) and len(history(box)) == 2)
    box.stile(*UNDOABLE, "-c", "echo 2 >a")
    box.stile("undo", "--from", 1)
    assert snapshot(box.project) == before


def test_the_log_of_a_session_shows_its_net_effect(box):
    assert "no log of a session" in box.stile("log", "--session", "day", status=125).stderr
    box.stile(*DAY, "--audit", box.home / "day.jsonl", "touch", "brief", "n")
    box.stile(*DAY, "-c", "rm brief; mv n m; mkdir __pycache__; touch __pycache__/c")
    for _ in "during the session", "after it":
        shown = box.stile("log", "--session", "day").stdout
        assert "made       m\n" in shown and "made       brief" not in shown
        assert "folded     __pycache__/  (2 changed)" in shown
        box.stile("session", "end", "day", status=None)
    assert "__pycache__/c" in box.stile("log", "--all", "--session", "day").stdout
    assert "one log" in box.stile("log", "--session", "day", "other", status=125).stderr
