"""Reads stay in the kernel when the run can make or remove a granted name beside a read deny."""

import json
import os
import signal

import pytest

from harness import absent, alive, wait_for

SECRET = "the-secret-content"
STORE = "~/.local/state/stile/spares"
HIDDEN = "no 'cat ~/private/key'"


@pytest.fixture(autouse=True)
def grant_beside_a_deny(box):
    box.write("~/private/key", SECRET)
    box.filesystem(denyRead=["~/private"], allowWrite=[".", "~/new"])


def run_judged_by(judge, box, script, *flags):
    result = box.inside(f"{script}\n{HIDDEN}", flags=["--stats", "stats", *flags])
    assert json.loads(box.read("stats"))["reads"] == judge
    assert not list(box.path(STORE).glob("*"))
    return result


def policy_says(box, *flags):
    box.write("settings.json", json.dumps(box.settings))
    listing = box.stile("policy", "--json", "-s", "settings.json", *flags)
    return json.loads(listing.stdout)["reads"]["checkedBy"]


@pytest.mark.parametrize("backend", ["auto", "ptrace"])
def test_what_the_run_makes_there_is_as_it_would_be_outside(box, backend):
    script = """
        [ ! -e ~/new ]; umask 027; touch start
        show() { stat -c '%A %U %G %h' ~/new; [ ! ~/new -ot start ]; }
        for round in 1 2 3; do
            mkdir -p ~/new/a; show; cp /bin/echo ~/new/a; ~/new/a/echo $round
            no 'rmdir ~/new'; rm -r ~/new; [ ! -e ~/new ]
        done
        mkdir -m 1500 ~/new; show; rmdir ~/new
        (umask 277; echo text >~/new); show; cat ~/new; rm -f ~/new
        cp /bin/echo ~/new; show; ~/new program; rm ~/new
        echo moved >file; mv file ~/new; cat ~/new; rm ~/new
        mkdir folder; echo deep >folder/file; mv folder ~/new; cat ~/new/file; rm -r ~/new"""
    expected = box.outside(script).stdout
    result = run_judged_by("kernel", box, script, "--backend", backend)
    assert result.stdout == expected and "~/new" not in result.summary
    assert absent(box.path("~/new"))


def test_a_granted_folder_can_be_removed_and_made_again(box):
    box.write("~/new/old", "old")
    script = """rm -r ~/new; mkdir ~/new; echo one >~/new/file; cat ~/new/file
                mkdir next; echo two >next/file; rm -r ~/new; mv next ~/new; cat ~/new/file"""
    assert run_judged_by("kernel", box, script).stdout == "one\ntwo\n"
    assert os.listdir(box.path("~/new")) == ["file"]


@pytest.mark.parametrize("judge, flags", [
    ("kernel", ["--allow-write", "~/.cache/tool/1.0"]),
    ("supervisor", ["--allow-write", "~/.tool.json"]),
    ("supervisor", ["--allow-write", "~/n*"]),
    ("supervisor", ["--deny-read", "~/new/later"]),
    ("supervisor", ["--allow-write", "~/up/open", "--deny-read", "~/up/closed"])])
def test_policy_names_the_judge_of_the_run(box, judge, flags):
    assert policy_says(box, *flags) == judge
    script = "mkdir ~/new; echo mine >~/new/file; cat ~/new/file"
    assert run_judged_by(judge, box, script, *flags).stdout == "mine\n"


def test_a_folder_that_hands_down_its_group_is_left_to_the_supervisor(box):
    box.outside("chmod g+s ~")
    assert policy_says(box) == "supervisor"
    run_judged_by("supervisor", box, "mkdir ~/new; [ -g ~/new ]")


def test_an_undoable_run_is_left_to_the_supervisor(box):
    run_judged_by("supervisor", box, "mkdir ~/new; echo >~/new/file; cat ~/new/file", "--undoable")


def test_a_folder_that_the_host_makes_meanwhile_is_named(box):
    job = box.start_script("echo ready; read -r; no 'cat ~/new/file'")
    assert job.readline() == "ready"
    box.write("~/new/file", "late")
    result = job.wait(input="\n")
    assert result.status == 0 and f"{box.path('~/new')} was made" in result.summary


@pytest.mark.parametrize("script, words", [
    ("touch file; ln file ~/new; cat ~/new", "EXDEV"),
    ("for i in {1..9}; do rm -f ~/new; echo >~/new; cat ~/new; done", "unreadable")])
def test_what_no_spare_can_serve_is_named_with_advice_that_works(box, script, words):
    advice = ["--allow-write", f"{box.path('~/new')}.tmp"]
    summary = box.inside(script, status=1).summary
    assert words in summary and " ".join(advice) in summary
    box.outside("rm -f ~/new")
    run_judged_by("supervisor", box, script, *advice)


def test_concurrent_runs_read_the_folder_unless_they_deny_it(box):
    sharing = box.start_script("echo ready; read -r; cat ~/new/file")
    assert sharing.readline() == "ready"
    box.settings["filesystem"].update(allowWrite=[".", "~/other"], denyRead=["~/private", "~/new"])
    denying = box.start_script(f"""
        cd {STORE}; exec 3<$(ls -d -- * | head -1); echo ready; read -r
        no 'cat ~/new/file'; no 'cat /dev/fd/3/file'; no 'cat */file'""")
    assert denying.readline() == "ready"
    box.settings["filesystem"].update(allowWrite=[".", "~/new"], denyRead=["~/private"])
    box.inside("mkdir ~/new; echo shared >~/new/file")
    assert denying.wait(input="\n").status == 0
    assert sharing.wait(input="\n").stdout == "shared\n"
    assert not list(box.path(STORE).iterdir())


@pytest.mark.parametrize("victim", ["keeper", "supervisor"])
def test_a_killed_run_leaves_no_spare(box, victim):
    job = box.start_script("echo $PPID; sleep 60")
    supervisor = int(job.readline())
    assert list(box.path(STORE).iterdir())
    os.kill(job.pid if victim == "keeper" else supervisor, signal.SIGKILL)
    job.wait()
    wait_for(lambda: not alive(supervisor))
    assert not list(box.path(STORE).iterdir()) and absent(box.path("~/new"))
