"""Random changes, then an undo, give back the identical tree, wherever either is killed."""

import contextlib
import itertools
import json
import os
import random
import signal
from pathlib import Path

import pytest
from harness import alive, wait_for
from harness.mounts import Mounts
from harness.syscalls import NUMBERS

FIRST_SEED = int(os.environ.get("STILE_TEST_FIRST_SEED", 2))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("STILE_TEST_UNDO_SEEDS", 2)))
SOME_SEEDS = SEEDS[:max(1, len(SEEDS) // 2)]  # for the tests that take several runs
KILLED = 128 + signal.SIGKILL
# Each with what a copy to its upper layer changes for good, also without stile. Random calls
# crash fuse-overlayfs, so test_undo_exact.py gives it chosen ones.
FILE_SYSTEMS = [
    ("overlay index=off", "flags folder-links file-links"),
    ("overlay index=off,redirect_dir=on", "flags folder-links file-links"),
    ("overlay index=on,redirect_dir=on", "flags folder-links"),
    ("bindfs", ""),
]
OPEN_ALL = r"""chmod u+rwx fence/arena; PATH=/usr/bin:/bin find fence ! -type l \
    '(' ! -perm -u+r -o -type d ! -perm -u+x ')' -execdir chmod u+rX {} ';'"""


class Tree:
    def __init__(self, box, seed):
        self.box = box
        self.random = random.Random(seed)
        for name in "file_calls.py", "random_tree.py":
            source = Path(__file__).parent / "harness" / name
            program = box.write(box.top / name, source.read_text())
        self.python = "python3", "-S", "-u", program
        self.change = *self.python, "change", json.dumps(NUMBERS), seed
        box.execute(*self.python, "grow", json.dumps(NUMBERS), seed)
        self.before = self.describe()

    def describe(self):
        return self.box.execute(*self.python, "describe").stdout.splitlines()

    def describe_apart(self, path):
        return self.box.execute(*self.python, "describe", path).stdout.split("--\n")

    def run_once(self, calls, may_close=False):
        """To describe a closed file is to change its ctime, which then counts as a later edit."""
        ending = "chmod u+rwx fence/arena" if may_close else OPEN_ALL
        self.box.run("sh", "-c", f'"$@"; {ending}', "sh", *self.change[:-1],
                     4 * self.random.randrange(10 ** 6), flags=["--undoable"], env={"CALLS": calls})

    def undo_despite_kills(self, *args):
        unwatched = {"ASAN_OPTIONS": self.box.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # traced
        for kills in itertools.count():
            result = self.box.execute("killed_at", self.random.randint(1, 14 + 4 * kills), "stile",
                                      "undo", *args, env=unwatched, status=None)
            if result.status != KILLED:
                return result, kills

    def assert_restored(self):
        assert self.describe() == self.before
        self.box.outside("test ! -e ~/.local/state/stile/undo")


@pytest.fixture(params=SEEDS)
def tree(box, request):
    return Tree(box, request.param)


@pytest.mark.parametrize("who", ["user", pytest.param("root", marks=pytest.mark.as_root)])
def test_an_undo_gives_back_the_tree(box, tree, who):
    assert "for undo" not in box.run(*tree.change, flags=["--undoable"]).summary
    assert "\nmade " in box.stile("diff").stdout
    assert not box.stile("undo").stderr
    tree.assert_restored()


@pytest.mark.parametrize("kind, unsteady", FILE_SYSTEMS)
@pytest.mark.parametrize("seed", SEEDS)
def test_an_undo_gives_back_the_tree_on_other_file_systems(box, kind, unsteady, seed):
    """The tree lies in the lower layer. Odd seeds have the store on the same mount."""
    folder = box.home if seed % 2 else box.project
    with Mounts(box) as mounts:
        mounts.add_disk(folder)
        # Even seeds stay within PATH_MAX, as FUSE must.
        tree = Tree(box, seed if kind.startswith("overlay") else 2 * seed)
        mounts.cover(folder, kind)
        box.env["UNSTEADY"] = unsteady
        tree.before = tree.describe()
        box.run(*tree.change, flags=["--undoable"])
        assert box.stile("diff").stdout.startswith("Changes by")
        assert not box.stile("undo").stderr
        tree.assert_restored()


@pytest.mark.parametrize("small", ["both", "tree", "store"])
@pytest.mark.parametrize("seed", SEEDS)
def test_an_undo_gives_back_the_tree_when_the_disk_fills_up(box, small, seed):
    pick = random.Random(seed)
    state = box.mkdir("~/.local/state")
    with Mounts(box) as mounts:
        disk = {"both": box.home, "tree": box.project, "store": state}[small]
        mounts.add_disk(disk)
        tree = Tree(box, seed)
        mounts.leave_free(disk, pick.randint(10, 60 if small == "store" else 200) * 4096)
        filling = {"FILL_AT": pick.randint(1, 250)} if small != "store" else {}
        result = box.run(*tree.change, flags=["--undoable"], env=filling)
        assert "stile: cannot" not in result.summary
        if small == "store":
            box.outside(f"no 'cat /dev/zero >{state}/filler'")
        assert not box.stile("undo").stderr
        tree.assert_restored()


def test_an_undo_that_is_killed_again_and_again_gives_back_the_tree(box, tree):
    box.run(*tree.change, flags=["--undoable"])
    result, kills = tree.undo_despite_kills()
    assert result.status == 0 and kills, result
    tree.assert_restored()


@pytest.mark.parametrize("victims", ["keeper", "supervisor", "all"])
def test_a_run_that_is_killed_can_be_undone(box, tree, victims):
    job = box.start("sh", "-c", '"$@"; read -r _', "sh", *tree.change, flags=["--undoable"])
    for _ in range(tree.random.randint(1, 250)):
        job.readline()
    below = job.descendants()
    for pid in {"keeper": [job.pid], "supervisor": below[:1], "all": [*below, job.pid]}[victims]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    job.wait()
    wait_for(lambda: not any(map(alive, below)))
    # With no process left to note the end, whether a write was the run's is a matter of timing.
    box.stile("undo", *["--force"] * (victims == "all"))
    tree.assert_restored()


@pytest.mark.parametrize("store", ["beside", "elsewhere"])
@pytest.mark.parametrize("seed", SOME_SEEDS)
def test_an_undo_from_any_run_gives_back_the_tree_of_that_time(box, store, seed):
    with contextlib.ExitStack() as stack:
        if store == "elsewhere":
            stack.enter_context(Mounts(box)).add_disk(box.mkdir("~/.local/state"))
        tree, before = Tree(box, seed), []
        for _ in range(2):
            for _ in range(tree.random.randint(2, 4)):
                before.append(tree.describe())
                tree.run_once(tree.random.choice([20, 60, 150]))
            number = tree.random.randint(2, len(before))
            assert "\nsince " not in box.stile("diff", "--brief", "--from", number).stdout
            assert not box.stile("undo", "--from", number).stderr
            assert tree.describe() == before[number - 1]
            del before[number - 1:]
        assert not box.stile("undo", "--from", 1).stderr
        tree.assert_restored()


def differences(one, other):
    """The lines that only `one` has. A hard link can be changed through a name elsewhere."""
    linked = tuple(line.removesuffix("linked") for line in (one + other).splitlines()
                   if line.endswith(" linked"))
    lines = set(one.splitlines()) - set(other.splitlines())
    return {line for line in lines if not line.startswith(linked)}


@pytest.mark.parametrize("seed", SOME_SEEDS)
def test_an_undo_of_a_path_restores_it_and_nothing_else(box, seed):
    tree = Tree(box, seed)
    paths = ["fence/arena/" + "/".join(tree.random.choices("abce", k=tree.random.randint(1, 2)))
             for _ in range(2)]
    before = []
    for _ in range(3):
        before.append({path: tree.describe_apart(path)[0] for path in paths})
        tree.run_once(25)
    for path in paths[:1] if paths[0] in paths[1] or paths[1] in paths[0] else paths:
        if box.path(path).parent.is_symlink():  # the path would name another place
            continue
        number = tree.random.randint(1, len(before))
        former = before[number - 1][path]
        chosen, others = tree.describe_apart(path)
        result = box.stile("undo", "--from", number, path, status=None)
        now = tree.describe_apart(path)
        if result.status == 0:
            assert not differences(now[0], former) | differences(former, now[0])
            assert not differences(others, now[1])
        else:
            assert result.status == 1 and now == [chosen, others]
            assert " name " in result.stderr or not differences(chosen, former), result
    tree.run_once(25)
    assert not box.stile("undo", "--from", 1).stderr
    tree.assert_restored()


@pytest.mark.parametrize("seed", SOME_SEEDS)
def test_an_undo_of_several_runs_that_is_killed_again_and_again_gives_back_the_tree(box, seed):
    tree = Tree(box, seed)
    tree.run_once(60)
    first = tree.describe()
    for _ in range(3):
        tree.run_once(60, may_close=True)
    result, kills = tree.undo_despite_kills("--from", 2)
    assert kills and (result.status == 0 or "no run 2" in result.stderr), result
    assert tree.describe() == first
    box.stile("undo", "--from", 1)
    tree.assert_restored()
