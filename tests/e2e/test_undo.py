"""--undoable, --scratch and `stile undo`."""

import json
import os
import signal
import subprocess

import pytest
from harness import Terminal, absent, alive, snapshot, wait_for

UNDOABLE = ["--undoable"]
SCRATCH = ["--scratch"]
STORE = "~/.local/state/stile/undo"

TREE = """
    mkdir -p d/sub empty; echo 1 >d/f; echo 2 >d/sub/g; echo 3 >g; chmod 640 g; ln -s g l
    echo 4 >one; ln one d/twin; mkfifo fifo
    python3 -Sc 'import os; os.setxattr("g", "user.a", b"1"); os.setxattr("d", "user.b", b"")'
"""
CHANGES = {
    "edits": "echo x >>g; chmod 755 g; : >d/f; touch -d 2001-01-01 d d/sub/g l; truncate -s 9 one",
    "deletion": "rm -r ./*",
    "moves": "mv d e; echo y >e/f; mkdir d; mv e/sub d; mv e d/sub/e; mv g l",
    "replacing": "sed -i s/3/4/ g; rm -r d; echo x >d; rm l; mkdir l; rmdir empty; ln -s g empty",
    "closed folders": "mkdir -p n/m; mv g n/m; touch n/m/o; chmod 0 n/m/o n/m d/sub; chmod 500 n d",
    "a closed file": "chmod 200 g; echo x >g; chmod 0 g",
    "an older link": "rm one; echo x >>d/twin",
    "a written link": "echo x >>one; rm one",
    "a new link": "ln g h; rm g; echo x >>h",
    "procfs": "exec 3<g; rm g; echo x >/proc/self/fd/3; chmod 600 /proc/self/fd/3",
    "an open file": "exec 3>>g; rm g; echo x >&3",
    "the private folder": 'mv d g one "$TMPDIR"; cd "$TMPDIR"; echo x >d/f; mv d/sub "$OLDPWD/s"',
    "descriptors": """python3 -Sc 'import os, socket
fd = os.open("g", os.O_RDONLY); os.fchmod(fd, 0o600); os.removexattr(fd, "user.a")
os.setxattr(os.open("d", 0), "user.c", b"3"); os.utime(os.open("d/f", 0), (1, 1))
fd = os.open("d", os.O_TMPFILE | os.O_RDWR); os.write(fd, b"x")
os.link(f"/proc/self/fd/{fd}", "named", src_dir_fd=fd); os.fchmod(fd, 0o700)
socket.socket(socket.AF_UNIX).bind("d/socket")'""",
}


@pytest.fixture
def before(box):
    box.outside(TREE)
    return snapshot(box.project)


@pytest.fixture
def store_place(box, request):
    """Files can be linked into the store only from its own file system."""
    if request.param == "beside":
        yield
        return
    folder = box.execute("mktemp", "-d", "-p", "/dev/shm").stdout.strip()
    box.env["XDG_STATE_HOME"] = folder
    yield
    subprocess.run(["rm", "-r", folder], check=True)


def saved_bytes(box):
    return sum(path.lstat().st_blocks * 512 for path in box.path(STORE).glob("*/*/*"))


@pytest.mark.parametrize("kind, store_place", [
    *((kind, "beside") for kind in CHANGES),
    *((kind, "apart") for kind in ("deletion", "replacing", "an older link", "procfs")),
], indirect=["store_place"])
def test_undo_gives_back_the_tree(box, before, kind, store_place):
    assert not box.inside(CHANGES[kind], flags=UNDOABLE).summary
    assert box.stile("diff").stdout.startswith("Changes by")
    assert not box.stile("undo").stderr
    assert snapshot(box.project) == before
    assert box.path("one").samefile(box.path("d/twin"))


def test_what_the_guards_publish_is_undone(box):
    box.repo()
    before = snapshot(box.project)
    box.inside("""git config user.name other; git worktree add -q w; git init -q new
                  git clone -q . copy; git worktree move w v; echo b >a; git commit -qam b
                  git gc -q""", flags=UNDOABLE)
    assert "other" in box.read(".git/config")
    box.stile("undo")
    assert snapshot(box.project) == before


@pytest.mark.as_root
def test_owners_come_back(box, before):
    box.inside("chown -h 7:8 g l d; rm one", flags=SCRATCH)
    assert snapshot(box.project) == before


def test_the_cost_follows_the_changes(box):
    box.outside("""mkdir big; for i in $(seq 200); do echo $i >big/$i; done
                   truncate -s 8G holes; echo x >>holes; head -c 1M /dev/urandom >file""")
    inode, blocks = box.path("file").stat().st_ino, box.path("holes").stat().st_blocks
    box.inside("mv big moved; for _ in 1 2 3; do echo y >>holes; done; chmod 600 file",
               flags=UNDOABLE)
    assert saved_bytes(box) < 64 << 10
    box.stile("undo")
    assert (box.path("holes").stat().st_size, box.path("holes").stat().st_blocks) == (
        (8 << 30) + 2, blocks)
    box.inside("rm file", flags=SCRATCH)
    assert box.path("file").stat().st_ino == inode


def test_a_change_beyond_the_limit_is_refused(box):
    box.write("a", "a" * 4096), box.write("b", "b"), box.write("c", "c")
    result = box.inside("echo x >a; no 'echo x >b'; no 'rm c'; echo x >>a; echo x >new",
                        flags=[*UNDOABLE, "--undo-limit", "4096"])
    assert "refused write" in result.summary and "--undo-limit" in result.summary
    assert (box.read("a"), box.read("b"), box.read("c")) == ("x\nx\n", "b", "c")
    box.stile("undo")
    assert box.read("a") == "a" * 4096


def test_a_change_that_cannot_be_saved_is_refused(box):
    box.write("a", "a" * 200000)
    words = *box.sandbox(*UNDOABLE), "-c", "echo x >a || echo y >b"
    result = box.execute("prlimit", "--fsize=100000", *words)
    assert "cannot be saved for undo" in result.summary and "too large" in result.summary
    assert box.read("a") == "a" * 200000
    box.stile("undo")
    assert absent(box.path("b"))


@pytest.mark.as_root
def test_a_run_that_fills_the_disk_is_undone(box):
    if os.geteuid() or box.execute("unshare", "-m", "true", status=None).status:
        pytest.skip("a small file system needs root and a mount namespace")
    script = """mount -t tmpfs -o size=1M small ~; mkdir ~/project; cd ~/project
                for i in $(seq 150); do ln -s x $i; echo $i >f$((i % 9)); done; before=$(ls -l)
                "$@" -c 'rm ./*; cat /dev/zero >full; true'; test "$(ls -l)" = "$before" """
    result = box.execute("unshare", "-m", "sh", "-ec", script, "sh", *box.sandbox(*SCRATCH))
    assert "No space left" in result.stderr


@pytest.mark.parametrize("edit, name", [
    ("echo mine >>g", "g"), ("chmod 600 g", "g"), ("rm g", "g"), ("sed -i s/x/y/ g", "g"),
    ("cp -p g ~/g; echo X >g; touch -r ~/g g", "g"), ("echo mine >n/o", "n/o"),
    ("touch n/mine", "n/mine"), ("echo mine >one", "one"), ("rm n/o; ln -s x n/o", "n/o"),
])
def test_a_later_edit_needs_force(box, before, edit, name):
    box.inside("echo x >g; rm one; mkdir n; touch n/o; mv d e", flags=UNDOABLE)
    box.outside(edit)
    edited = snapshot(box.project)
    result = box.stile("undo", status=1)
    assert f"{box.path(name)}: " in result.stderr and "--force" in result.stderr
    assert f"since    {name} " in box.stile("diff").stdout
    assert snapshot(box.project) == edited
    box.stile("undo", "--force")
    assert snapshot(box.project) == before


def test_later_edits_that_an_undo_does_not_lose_stay(box, before):
    box.inside("mv d e; rm one; touch new", flags=UNDOABLE)
    box.outside("echo mine >e/f; echo mine >e/more; echo mine >e/twin; rm new")
    box.stile("undo")
    assert [box.read(name) for name in ("d/f", "d/more", "d/twin")] == ["mine\n"] * 3
    assert box.read("one") == "4\n"


def test_an_edit_after_a_run_was_killed_whole_needs_force(box, before):
    job = box.start_script("echo x >g; echo ready; read -r _", flags=UNDOABLE)
    job.readline()
    pids = [job.pid, *job.descendants()]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in pids[::-1]:
            os.kill(pid, number)
    wait_for(lambda: not any(map(alive, pids)))
    journal, = box.path(STORE).glob("*/new/journal")
    os.utime(journal, (1, 1))  # as if that was long ago
    box.write("g", "mine")
    assert "g: changed after the run was killed" in box.stile("undo", status=1).stderr
    box.stile("undo", "--force")
    assert snapshot(box.project) == before


def test_a_planted_symlink_is_not_followed(box, before):
    box.write("~/other/f", "theirs"), box.write("~/other/sub/g", "theirs")
    other = snapshot(box.path("~/other"))
    box.inside("""echo x >d/f; echo x >g; rm -r d g; ln -s ~/other d; ln -s ~/other/f g
                  mkdir n; ln -s ~/other n/l; touch empty/f""", flags=UNDOABLE)
    box.inside("rm -r empty; ln -s ~/other empty")
    assert "theirs" not in box.stile("diff").stdout
    box.stile("undo", status=1)
    box.stile("undo", "--force")
    assert snapshot(box.project) == before and snapshot(box.path("~/other")) == other


def test_a_tree_deeper_than_paths_and_descriptors_reach_is_removed(box, before):
    if box.is_traced() and "without_getfd" in box.wrapper:
        pytest.skip("this host needs descriptor 1023, which is beyond the test's limit")
    code = "import os\nfor _ in range(150): os.mkdir('d' * 40); os.chdir('d' * 40)"
    box.execute("prlimit", "--nofile=100", *box.sandbox(*SCRATCH), "python3", "-Sc", code)
    assert snapshot(box.project) == before


@pytest.mark.parametrize("ending, flags, status", [
    ("exit 7", [], 7), ("kill -TERM $$", [], 143), ("sleep 60", ["--timeout", "0.5"], 124)])
def test_a_scratch_run_leaves_nothing_and_keeps_its_status(box, before, ending, flags, status):
    result = box.inside(f"rm -r d; echo x >g; {ending}", flags=SCRATCH + flags, status=status)
    assert snapshot(box.project) == before and "undo" not in result.stderr
    assert absent(box.path(STORE))


@pytest.mark.parametrize("victim", ["keeper", "supervisor", "terminal"])
def test_a_scratch_run_is_undone_when_it_is_cut_short(box, before, victim):
    script = "rm -r d; echo x >g; echo ready; read -r _"
    if victim == "terminal":
        terminal = Terminal(box, *box.sandbox(*SCRATCH), "-c", script.replace("ready", "rea''dy"))
        terminal.expect("ready")
        terminal.type("\x03")
    else:
        job = box.start_script(script, flags=SCRATCH)
        job.readline()
        os.kill(job.pid if victim == "keeper" else job.descendants()[0], signal.SIGKILL)
    wait_for(lambda: not list(box.path(STORE).glob("*/new")))
    assert snapshot(box.project) == before


def test_the_output_of_a_scratch_run_stays(box):
    box.execute("sh", "-c", '"$@" >>out', "sh", *box.sandbox(*SCRATCH), "-c",
                "echo a; echo b >>/dev/stdout")
    assert box.read("out") == "a\nb\n"


def test_only_the_last_run_is_undone_and_only_once(box, before):
    assert "no undoable run" in box.stile("undo", status=1).stderr
    box.inside("echo first >g", flags=UNDOABLE)
    first = snapshot(box.project)
    box.inside("mv d e; echo second >g; touch new", flags=UNDOABLE)
    box.inside("rm -r e g; echo x >new", flags=SCRATCH)
    box.run("no-such-program", flags=UNDOABLE, status=127)
    box.stile("undo", cwd="e", status=1)
    box.stile("undo")
    assert snapshot(box.project) == first
    assert "undone already" in box.stile("undo").stderr
    assert snapshot(box.project) == first


def test_a_run_can_be_forgotten(box):
    box.inside("touch new", flags=UNDOABLE)
    box.stile("undo", "--forget")
    box.stile("undo", status=1)
    assert box.path("new").exists() and absent(box.path(STORE))


def test_a_live_run_holds_its_folder(box, before):
    job = box.start_script("echo x >g; echo ready; read -r _", flags=UNDOABLE)
    job.readline()
    undo, second = box.spawn("stile", "undo"), box.start("touch", "new", flags=SCRATCH)
    box.inside("touch new", cwd="empty", flags=SCRATCH)
    assert (undo.wait().status, second.wait().status) == (1, 125)
    assert "under way" in undo.result.stderr and "under way" in second.result.stderr
    assert job.wait(input="\n").status == 0 and box.read("g") == "x\n"
    box.stile("undo")
    assert snapshot(box.project) == before


@pytest.mark.parametrize("grant", ["~/project", "~"])
def test_no_run_reaches_the_store(box, before, grant):
    box.filesystem(allowWrite=[grant])
    box.inside(f"echo x >g; rm one; no 'cat {STORE}/*/new/*.copy'; no 'rm -r {STORE}'",
               flags=UNDOABLE)
    copy, *_ = box.path(STORE).glob("*/[0-9]*/*.copy")
    box.execute("cat", copy)
    box.refused(f"cat {copy}", f"echo x >{copy}", f"ln {copy} mine", "mv ~/.local ~/moved")
    box.inside("cat d/twin; : >>d/twin")  # of which the store has a link
    assert box.path(STORE).stat().st_mode & 0o777 == 0o700
    box.stile("undo")
    assert snapshot(box.project) == before


def test_a_store_leaves_reads_to_the_kernel(box):
    box.inside("touch new", flags=UNDOABLE)
    with_store = json.loads(box.stile("policy", "--json").stdout)
    box.stile("undo")
    without = json.loads(box.stile("policy", "--json").stdout)
    assert with_store != without and with_store["reads"] == without["reads"]


def test_old_runs_are_pruned(box):
    for number in range(21):
        box.run("touch", "new", cwd=box.mkdir(str(number)), flags=UNDOABLE)
        for shelf in box.path(STORE).iterdir():
            os.utime(shelf, (0, shelf.stat().st_mtime - 3600))
    box.stile("diff", cwd="0", status=1)
    box.stile("diff", cwd="1")
    for shelf in box.path(STORE).iterdir():
        os.utime(shelf, (0, shelf.stat().st_mtime - 30 * 24 * 3600))
    box.run("true", flags=UNDOABLE)
    assert len(list(box.path(STORE).iterdir())) == 1


@pytest.mark.parametrize("spoil, cause", [
    (lambda data: data.replace(b"format 2", b"format 3"), "later stile"),
    (lambda data: data.replace(b"project", b"pr0ject"), "damaged"),
    (lambda data: data[:-20], "damaged")], ids=["later", "altered", "short"])
def test_a_store_that_cannot_be_read_changes_nothing(box, before, spoil, cause):
    box.inside("echo x >g", flags=UNDOABLE)
    journal, = box.path(STORE).glob("*/[0-9]*/journal")
    journal.write_bytes(spoil(journal.read_bytes()))
    assert cause in box.stile("undo", "--force", status=125).stderr
    assert box.read("g") == "x\n"
