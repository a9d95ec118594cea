"""Runs that try to keep their changes, or to have an undo do what they may not."""

import os

import pytest
from harness import absent, snapshot, wait_for

STORE = "~/.local/state/stile/undo"


@pytest.mark.parametrize("redirection", [">log 2>&1", "2>&1 | cat >log"])
def test_touching_its_own_output_does_not_save_a_scratch_run(box, redirection):
    box.write("a", "old")
    box.execute("bash", "-o", "pipefail", "-c", f': >log; "$@" {redirection}', "bash",
                *box.sandbox("--scratch"), "-c", "rm a; touch new log; ! touch ~/summarized")
    assert box.read("a") == "old" and absent(box.path("new"))


def test_a_scratch_run_spares_an_older_file_that_was_put_in_its_folder(box):
    born = box.write("~/mine", "mine").stat().st_mtime
    # Times of birth are coarse, so the file system's clock must be well past this one.
    wait_for(lambda: box.write("~/clock", "tick").stat().st_mtime > born + 0.05)
    if box.execute("stat", "-c", "%W", box.path("~/mine")).stdout.strip() == "0":
        pytest.skip("this file system keeps no times of birth")
    job = box.start_script("mkdir n; echo ready; read -r _", flags=["--scratch"])
    job.readline()
    box.path("~/mine").rename(box.path("n/mine"))
    result = job.wait(input="\n")
    assert result.status == 125 and "older than the run" in result.stderr
    assert box.read("n/mine") == "mine"
    box.stile("undo", "--force")
    assert absent(box.path("n"))


def start_time(journal):
    """The first number of the first record, after its frame, kind and count."""
    data = journal.read_bytes().split(b"\n", 1)[1][14:]
    length = next(i for i, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7f) << 7 * i for i, byte in enumerate(data[:length]))


def test_taking_the_names_that_an_undo_uses_does_not_stop_it(box):
    box.write("a", "a"), box.write("b", "b")
    before = snapshot(box.project)
    job = box.start_script("""mv a c; mv b d; echo ready; read -r time
                              for i in $(seq 40 79); do : >.stile-undo-$time-$i; done""",
                           flags=["--undoable"])
    job.readline()
    journal, = box.path(STORE).glob("*/new/journal")
    assert job.wait(input=f"{start_time(journal):x}\n").status == 0
    box.stile("undo")
    assert snapshot(box.project) == before


@pytest.mark.as_root
def test_a_run_that_fills_the_disk_through_an_old_file_is_undone(box):
    if os.geteuid() or box.execute("unshare", "-m", "true", status=None).status:
        pytest.skip("a small file system needs root and a mount namespace")
    script = """mount -t tmpfs -o size=1M small ~; mkdir ~/project; cd ~/project
                seq 20000 >a; seq 20000 >b; echo 1 >c; before=$(cksum ./*)
                "$@" -c ': >a; : >>b; rm b; cat /dev/zero >>c; true'
                test "$(cksum ./*)" = "$before" """
    result = box.execute("unshare", "-m", "sh", "-ec", script, "sh", *box.sandbox("--scratch"))
    assert "No space left" in result.stderr


@pytest.mark.parametrize("guarded, below", [
    ("sub/.envrc", ""), ("sub/.vscode", "/deep/tasks.json"), ("sub/.git/config", "")])
def test_a_later_edit_is_not_carried_to_a_protected_name(box, guarded, below):
    box.repo("sub")
    if not box.path(guarded).exists():
        box.write(guarded + below, "harmless")
    before = snapshot(box.project)
    box.inside(f"mv {guarded} x", flags=["--undoable"])
    box.stile("undo")
    assert snapshot(box.project) == before

    box.inside(f"mv {guarded} x", flags=["--undoable"])
    box.inside(f"echo planted >x{below}")
    assert f"x{below}: changed after the run" in box.stile("undo", status=1).stderr
    assert absent(box.path(guarded))
    box.stile("undo", "--force")
    assert snapshot(box.project) == before


@pytest.mark.parametrize("leave, meddle", [
    ("mv sub/.git/config x", "echo planted >>x"),
    ("mv sub/.git/config x", "echo planted >y; mv y x"),
    ("mv sub/.vscode x", "echo planted >x/tasks.json; echo planted >x/launch.json"),
    ("mv sub/.git/config x; mv x y", "echo planted >>y"),
    ("mv bare/config x", "echo planted >>x"),
    ("mv sub/.envrc x", "echo planted >>x"),  # which has a second name
])
def test_the_edit_of_a_concurrent_run_is_not_carried_to_a_protected_name(box, leave, meddle):
    box.repo("sub")
    box.write("sub/.vscode/tasks.json", "harmless"), box.write("sub/.envrc", "harmless")
    box.outside("git init -q --bare bare; ln sub/.envrc sub/twin")
    before = snapshot(box.project)
    job = box.start_script(f"{leave}; echo ready; read -r _", flags=["--scratch"])
    job.readline()
    box.inside(meddle)
    assert job.wait(input="\n").status == 0
    assert snapshot(box.project) == before


@pytest.mark.parametrize("leave", ["mv sub/.git/config x", "rm sub/.git/config"])
def test_a_file_that_is_held_open_does_not_go_back_to_a_protected_name(box, leave):
    box.repo("sub")
    before = snapshot(box.project)
    with box.path("sub/.git/config").open("a") as held:
        box.inside(leave, flags=["--scratch"])
        held.write("planted")
    assert snapshot(box.project) == before


def test_the_objects_of_a_moved_repository_are_not_copied(box):
    box.repo("sub")
    box.outside("cd sub; head -c 1M /dev/urandom >big; git add big")
    before = snapshot(box.project)
    box.inside("mv sub/.git x", flags=["--scratch", "--undo-limit", "500K"])
    assert snapshot(box.project) == before


def test_the_mode_of_a_redirected_output_comes_back(box):
    box.write("out", "", 0o600)
    box.execute("sh", "-c", '"$@" >>out', "sh", *box.sandbox("--scratch"), "-c",
                "chmod 777 /dev/stdout; echo a >>/dev/stdout")
    assert box.read("out") == "a\n" and box.path("out").stat().st_mode & 0o777 == 0o600
