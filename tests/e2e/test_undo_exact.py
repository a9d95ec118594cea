"""An undo is exact, or it changes nothing and says why."""

import os

import pytest
from harness import BUILD, absent, snapshot
from harness.mounts import Mounts

UNDOABLE = ["--undoable"]
SCRATCH = ["--scratch"]
STORE = "~/.local/state/stile/undo"
LISTING = "find . -type f -printf '%p %m ' -exec cksum {} ';' -o -printf '%p %y %l\\n' | sort"


@pytest.fixture
def mounts(box):
    with Mounts(box) as made:
        yield made


def test_a_rename_onto_git_config_that_fails_loses_nothing(box):
    if os.geteuid() or not box.user.uid:
        pytest.skip("needs a file of another user")
    box.repo()
    sticky = box.top / "sticky"
    box.keep_owner |= {sticky, sticky / "cfg"}
    box.write(sticky / "cfg", "[user]\nname = other\n", 0o644)
    sticky.chmod(0o1777)
    before = snapshot(box.project)
    result = box.python("import os, sys; os.rename(sys.argv[1], '.git/config')", sticky / "cfg",
                        flags=[*UNDOABLE, "--allow-write", sticky], status=1)
    assert "PermissionError" in result.stderr
    box.stile("undo")
    assert snapshot(box.project) == before and (sticky / "cfg").exists()


@pytest.mark.parametrize("kind", ["overlay index=off", "overlay index=on", "bindfs",
                                  "fuse-overlayfs"])
@pytest.mark.parametrize("store", ["beside", "apart"])
def test_hard_links_and_folders_of_a_lower_layer(box, mounts, kind, store):
    changes = ["echo 1 >a; echo 2 >b", "mv a x; mv b y; echo 3 >>y", "echo 4 >>a; rm a; rm b",
               "rm a; echo 5 >b; chmod 600 c",
               "exec 3<b; python3 -Sc \"import os; os.rename('a', 'b')\"",
               "ln a x; echo 6 >>x; echo 7 >>c", "mv d e; echo 8 >>e/a; rm e/b"]
    folder = box.home if store == "beside" else box.project
    mounts.add_disk(folder)
    box.outside(f"""for i in $(seq {len(changes)}); do
                        mkdir -p $i/d; cd $i; echo 0 >a; ln a b; ln a c
                        echo 9 >d/a; ln d/a d/b; cd ..
                    done""")
    mounts.cover(folder, kind)
    before = box.outside(LISTING).stdout
    box.inside("\n".join(f"(cd {i}; {line})" for i, line in enumerate(changes, 1)), flags=UNDOABLE)
    assert box.outside(LISTING).stdout != before
    assert "\nsince " not in box.stile("diff").stdout
    box.stile("undo")
    assert box.outside(LISTING).stdout == before


def test_a_run_that_fills_the_store_is_told_so_and_undone(box, mounts):
    box.outside("for i in $(seq 60); do head -c 100000 /dev/urandom >old$i; done")
    before = snapshot(box.project)
    state = box.mkdir("~/.local/state")
    mounts.add_disk(state)
    mounts.leave_free(state, 1 << 20)
    result = box.inside("""for name in old{1..60} new{1..3000}; do echo x >$name || true; done 2>&-
                           test "$(cat old1)" = x; test -e new1; rm new1""", flags=SCRATCH)
    assert "a full disk" in result.summary and "XDG_STATE_HOME" in result.summary
    assert snapshot(box.project) == before


def test_copies_make_room_for_the_files_on_their_own_disk(box, mounts):
    mounts.add_disk(box.home)
    box.outside("for i in $(seq 20); do head -c 100000 /dev/urandom >$i; done")
    mounts.leave_free(box.home, 200000)
    before = box.outside(LISTING).stdout
    box.inside("for i in $(seq 20); do : >$i; done; no 'cat /dev/zero >full'", flags=SCRATCH)
    assert box.outside(LISTING).stdout == before


@pytest.mark.parametrize("block, clear, cause", [
    ("no 'cat /dev/zero >filler'", "rm filler", "its disk is full"),
    ("chmod 555 d", "chmod 755 d", "d: it cannot be written")], ids=["full", "closed"])
def test_an_undo_that_could_not_finish_does_not_start(box, mounts, block, clear, cause):
    mounts.add_disk(box.project)
    box.outside("mkdir d; seq 20000 >a; seq 20000 >d/b")
    mounts.leave_free(box.project, 8192)
    before = box.outside(LISTING).stdout
    box.inside("echo x >a; rm d/b; touch new", flags=UNDOABLE)
    box.outside(block)
    left = box.outside(LISTING).stdout
    assert cause in box.stile("undo", status=1).stderr
    assert box.outside(LISTING).stdout == left
    box.outside(clear)
    box.stile("undo")
    assert box.outside(LISTING).stdout == before


@pytest.mark.parametrize("saved, spoil", [
    ("copy", "truncate -s -1"), ("copy", "truncate -s +1"), ("copy", "rm"),
    ("copy", "sed -i s/7/8/"), ("kept", "truncate -s -1"), ("kept", "rm"),
    ("kept", "sed -i s/7/8/")])
def test_what_was_saved_is_checked_before_it_is_used(box, saved, spoil):
    box.outside("seq 9999 >copy; seq 9999 >kept; touch -d 2001-01-01 kept")
    before = snapshot(box.project)
    box.inside("echo x >copy; rm kept; touch new", flags=UNDOABLE)
    left = snapshot(box.project)
    box.outside(f"{spoil} {STORE}/*/[0-9]*/*.{saved}")
    result = box.stile("undo", status=1)
    assert f"{box.path(saved)}: " in result.stderr and "nothing was undone" in result.stderr
    assert snapshot(box.project) == left

    assert "undone except for" in box.stile("undo", "--force", status=1).stderr
    box.stile("undo", "--forget")
    other = "kept" if saved == "copy" else "copy"
    assert snapshot(box.project)[other] == before[other] and absent(box.path("new"))
    assert saved == "kept" or box.read("copy") == "x\n"


@pytest.mark.parametrize("name", ["journal", "seal"])
@pytest.mark.parametrize("size", ["3G", "1023M"])
def test_a_huge_file_in_the_store_gets_a_message(box, name, size):
    if BUILD.name == "sanitized":
        pytest.skip("a sanitized build needs more address space")
    box.inside("touch new", flags=UNDOABLE)
    box.outside(f"truncate -s {size} {STORE}/*/[0-9]*/{name}")
    result = box.execute("prlimit", f"--as={1 << 30}", "stile", "undo", status=125)
    assert "what was saved of the run" in result.stderr and box.path("new").exists()
    box.stile("undo", "--forget")


@pytest.mark.parametrize("old", ["file", "folder"])
def test_what_the_run_moved_and_another_took_away_is_not_lost_in_silence(box, old):
    box.write("file", "1"), box.write("folder/file", "2")
    job = box.start_script(f"mv {old} x; touch new; echo ready; read -r _", flags=SCRATCH)
    job.readline()
    box.path("x").rename(box.path("~/x"))
    result = job.wait(input="\n")
    assert result.status == 125 and f"{box.path(old)}: " in result.stderr
    assert box.path("new").exists()
    box.stile("undo", "--force", status=1)
    assert absent(box.path("new"))


def test_a_hard_link_out_of_reach_is_told_of(box, mounts):
    mounts.add_disk(box.mkdir("~/.local/state"))
    box.outside("echo 1 >a; ln a ~/twin")
    assert "no longer joined" in box.inside("rm a", flags=SCRATCH).stderr
    assert box.read("a") == "1\n"

    box.outside("ln -f a ~/twin")
    box.inside("echo 2 >a; rm a", flags=UNDOABLE)
    assert "other hard links cannot be found" in box.stile("undo", status=1).stderr
    box.stile("undo", "--force", status=1)
    assert (box.read("a"), box.read("~/twin")) == ("1\n", "2\n")


def test_an_owner_or_time_that_cannot_be_set_is_told_of(box):
    if os.geteuid() or not box.user.uid:
        pytest.skip("needs a file of another user")
    box.keep_owner |= {box.path("a"), box.path("b")}
    os.utime(box.write("a", "a", 0o666), (1, 1)), box.write("b", "b", 0o644)
    result = box.inside('echo x >a; mv b "$TMPDIR"', flags=SCRATCH)
    assert "/a: the former time" in result.stderr and "/b: the former owner" in result.stderr
    assert (box.read("a"), box.read("b")) == ("a", "b")
