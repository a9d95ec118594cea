"""`stile history`, and `diff` and `undo` from an earlier run and for chosen paths."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import absent, alive, snapshot, wait_for

UNDOABLE = ["--undoable"]
STORE = "~/.local/state/stile/undo"


def runs(box, *scripts):
    """Returns the state of the project before each."""
    before = []
    for script in scripts:
        before.append(snapshot(box.project))
        box.inside(script, flags=UNDOABLE)
    return before


def history(box):
    return [json.loads(line) for line in box.stile("history", "--json").stdout.splitlines()]


def listed(box, *args):
    return box.stile("diff", "--brief", *args).stdout.splitlines()[1:]


def refuses(box, cause, *args):
    before = snapshot(box.project)
    assert cause in box.stile("undo", *args, status=1).stderr
    assert snapshot(box.project) == before


@pytest.fixture(autouse=True)
def files(box):
    box.outside("mkdir -p src/sub; echo 0 >a; echo 0 >b; echo 1 >src/x; echo 2 >src/sub/y")


def test_the_history_lists_each_run(box):
    assert "no undoable run" in box.stile("history").stderr
    runs(box, "echo 1 >a; sed -i s/0/1/ b; mkdir -p n __pycache__; touch __pycache__/c")
    box.run("sh", "-c", "mv a c; rm -r src; exit 3", "two\nlines", flags=UNDOABLE, status=3)
    box.inside("touch gone", flags=["--scratch"])
    first, second = history(box)
    kinds = "number", "status", "made", "changed", "moved", "deleted", "folded"
    assert [first[kind] for kind in kinds] == [1, 0, 1, 2, 0, 0, 2]
    assert [second[kind] for kind in kinds] == [2, 3, 0, 0, 1, 4, 0]
    assert second["argv"][-1] == "two\nlines" and first["time"] <= second["time"]
    assert len(box.stile("history").stdout.splitlines()) == 3


def test_the_history_can_be_listed_during_a_run(box):
    runs(box, "touch n")
    job = box.start_script("echo ready; read -r _", flags=UNDOABLE)
    job.readline()
    assert [run["number"] for run in history(box)] == [1]
    job.wait(input="\n")


def test_a_diff_shows_the_net_change(box):
    runs(box, "echo 1 >a; touch brief", "mv a c; rm brief; echo 1 >n", "echo 2 >c; mv n m; rm b")
    assert listed(box, "--from", 1) == ["deleted  b", "moved    a -> c  (contents)", "made     m"]
    assert listed(box, "--from", 1, "a") == ["moved    a -> c  (contents)"]
    assert "-0\n+2\n" in box.stile("diff", "c", "--from", 1).stdout
    assert "-1\n+2\n" in box.stile("diff", "c").stdout


def test_a_diff_puts_the_project_first_and_folds_caches(box):
    box.filesystem(allowWrite=[".", str(box.mkdir("~/else"))])
    box.outside("git init -q")
    runs(box, "git hash-object -w a; touch ~/else/e z .git/x",
         "mkdir __pycache__; echo x >__pycache__/c")
    assert listed(box, "--from", 1) == [
        "made     z", "made     .git/x", f"made     {box.home}/else/e",
        "folded   .git/objects/  (2 changed; --all lists each)",
        "folded   __pycache__/  (2 changed; --all lists each)"]
    assert "made     __pycache__/c" in listed(box, "--all")
    assert "made     __pycache__/c" in listed(box, "__pycache__")


def test_a_path_and_then_the_rest_are_taken_back(box):
    before = runs(box, "echo 1 >a", "rm b; echo 2 >a", "ls", "touch c")
    box.stile("undo", "--from", 2, "b")
    assert (box.read("a"), box.read("b")) == ("2\n", "0\n") and box.path("b").stat().st_nlink == 1
    assert listed(box, "--from", 2) == ["changed  a  (contents)", "made     c"]
    box.stile("undo")
    assert absent(box.path("c")) and box.read("b") == "0\n"
    assert "undone already" in box.stile("undo").stderr
    box.stile("undo", "--from", 2)
    assert snapshot(box.project) == before[1] and len(history(box)) == 1
    box.stile("undo", "--from", 1)
    assert snapshot(box.project) == before[0] and absent(box.path(STORE))


@pytest.mark.parametrize("number", [1, 2])
def test_a_file_comes_back_with_its_deleted_folders(box, number):
    before = runs(box, "mkdir -p n/m; echo 3 >n/m/z; touch n/w", "rm -r src n")
    box.stile("undo", "src/sub/y", "n/m/z")
    assert box.read("src/sub/y") + box.read("n/m/z") == "2\n3\n" and absent(box.path("src/x"))
    runs(box, "echo more >>src/sub/y; touch n/m/later")
    box.stile("undo", "--from", number)
    assert snapshot(box.project) == before[number - 1]


def test_a_new_file_goes_and_its_new_folder_stays(box):
    before = runs(box, "mkdir n; touch n/1 n/2", "echo x >n/1")
    box.stile("undo", "--from", 1, "n/1")
    assert os.listdir(box.path("n")) == ["2"]
    box.stile("undo", "--from", 1)
    assert snapshot(box.project) == before[0]


@pytest.mark.parametrize("script, path, cause, enough", [
    ("mv a c", "a", "name both", ["a", "c"]),
    ("mv src lib", "src/x", "name both", ["src", "lib"]),
    ("rm -r src; mkdir src", "src/x", "name that folder", ["src"]),
    ("echo 1 >a", "typo", "no change at", ["a"])])
def test_a_path_that_cannot_be_taken_back_alone_changes_nothing(box, script, path, cause, enough):
    runs(box, script)
    refuses(box, cause, path)
    box.stile("undo", *enough)
    assert not listed(box) and box.read("a") + box.read("src/x") == "0\n1\n"


@pytest.mark.parametrize("edit, cause", [
    ("echo mine >>a", "a: changed before run 2"),
    ("touch -r a ~/t; echo 7 >a; touch -r ~/t a", "a: changed before run 2"),
    ("echo mine >n/mine", "mine: made before run 2")])
def test_an_edit_between_two_runs_is_not_lost(box, edit, cause):
    before = runs(box, "echo 1 >a; mkdir n")
    box.outside(edit)
    runs(box, "echo 2 >>a; rm -r n")
    refuses(box, cause, "--from", 1)
    box.stile("undo", "--from", 1, "--force")
    assert snapshot(box.project) == before[0]


def test_an_edit_between_two_runs_stays_if_the_first_did_not_write_the_file(box):
    runs(box, "mv a c")
    box.outside("echo mine | tee b >c")
    runs(box, "echo 2 | tee b >c")
    box.stile("undo", "--from", 1)
    assert box.read("a") == box.read("b") == "mine\n"


def test_the_checks_cover_the_earlier_runs(box):
    runs(box, "echo 1 >a; touch n", "echo 1 >b")
    box.outside("echo mine >n")
    refuses(box, "n: changed after the run", "--from", 1)
    box.outside(f"rm n; echo 9 | tee {STORE}/*/1/*.copy")
    refuses(box, "a: its saved copy is damaged", "--from", 1)
    box.outside(f"truncate -s 30 {STORE}/*/1/seal")
    assert "run 1" in box.stile("undo", "--from", 1, status=125).stderr
    assert history(box)[0]["unreadable"]
    box.stile("undo", "--from", 2)
    assert box.read("b") == "0\n"


@pytest.mark.parametrize("paths", [[], ["bare/HEAD"]])
def test_a_place_that_would_take_effect_again_must_be_unchanged(box, paths):
    box.outside("git init -q --bare bare")
    runs(box, "rm bare/HEAD", "echo 1 >a")
    box.inside("echo 'touch ~/x' >bare/hooks/post-update")
    refuses(box, "would take effect again", "--from", 1, *paths)
    box.stile("undo", "--force", "--from", 1, *paths)
    assert box.path("bare/HEAD").exists()


def test_a_large_file_is_taken_back_step_by_step(box):
    before = runs(box, "truncate -s 20M big", "echo x >>big", "mv big large")
    for number in 3, 2, 1:
        box.stile("undo", "--from", number)
        assert snapshot(box.project) == before[number - 1]


@pytest.mark.parametrize("args, status, cause", [
    (["--from", "0"], 125, "number of a run"), (["--from", "1x"], 125, "number of a run"),
    (["--from", "2"], 1, "no run 2"), (["--forget", "a"], 125, "no path"), ([""], 125, "empty")])
def test_a_bad_command_line_changes_nothing(box, args, status, cause):
    runs(box, "echo 1 >a")
    assert cause in box.stile("undo", *args, status=status).stderr
    assert box.read("a") == "1\n" and len(history(box)) == 1


@pytest.mark.parametrize("format", [1, 2])
def test_a_store_without_numbers_becomes_the_first_run(box, format):
    runs(box, "true")
    folder, = box.path(STORE).iterdir()
    shutil.copytree(Path(__file__).parent.parent / f"samples/undo-format-{format}", box.top / "old")
    box.outside(f"rm -r {folder}/*; cp -r {box.top}/old {folder}/last; chmod -R u+w {folder}")
    runs(box, "echo 1 >a")
    old, new = history(box)
    assert (old["number"], old["status"], old["moved"], new["number"]) == (1, None, 2, 2)
    assert "deleted  h" in listed(box, "--from", 1)


def test_the_sample_of_a_history_is_read_and_continued(box):
    runs(box, "true")
    folder, = box.path(STORE).iterdir()
    shutil.copytree(Path(__file__).parent.parent / "samples/undo-history-2", box.top / "old")
    box.outside(f"rm -r {folder}/*; cp -r {box.top}/old/* {folder}; chmod -R u+w {folder}")
    runs(box, "echo 1 >a")
    kinds = "number", "status", "made", "changed", "moved", "deleted"
    assert [[run[kind] for kind in kinds] for run in history(box)] == [
        [1, 0, 1, 1, 0, 0], [2, 3, 0, 0, 1, 1], [3, 0, 0, 1, 0, 0]]
    assert history(box)[1]["argv"] == ["sh", "-c", "mv f n; rm g; exit 3"]


def test_a_killed_run_and_a_lost_index_lose_no_history(box):
    before = runs(box, "echo 1 >a")
    job = box.start_script("echo 2 >a; rm b; echo ready; read -r _", flags=UNDOABLE)
    job.readline()
    doomed = [job.pid, *job.descendants()]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in reversed(doomed):
            os.kill(pid, number)
    job.wait()
    wait_for(lambda: not any(map(alive, doomed)))
    box.outside(f"rm {STORE}/*/index")
    runs(box, "echo 3 >a")
    assert [run["status"] for run in history(box)] == [0, None, 0]
    box.stile("undo", "--from", 1)
    assert snapshot(box.project) == before[0]


def test_the_cap_on_runs_is_named(box):
    """Only the two ends of the history are looked at, so the runs between need not exist."""
    runs(box, "true", "true", "echo 1 >a")
    folder, = box.path(STORE).iterdir()
    box.outside(f"cd {folder}; mv 3 19999; rm index")
    assert "cap" not in box.run("true", flags=UNDOABLE).summary
    assert "cap of 20000 runs or 16" in box.run("true", flags=UNDOABLE).summary
    refuses(box, "cap of 20000 runs", "--from", 1)
    box.stile("undo", "--from", 19999)
    assert box.read("a") == "0\n"
