"""Random changes, then an undo, give back the identical tree, wherever either is killed."""

import contextlib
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
KILLED = 128 + signal.SIGKILL
# Each with what a copy to its upper layer changes for good, also without stile. Random calls
# crash fuse-overlayfs, so test_undo_exact.py gives it chosen ones.
FILE_SYSTEMS = [
    ("overlay index=off", "flags folder-links file-links"),
    ("overlay index=off,redirect_dir=on", "flags folder-links file-links"),
    ("overlay index=on,redirect_dir=on", "flags folder-links"),
    ("bindfs", ""),
]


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
    unwatched = {"ASAN_OPTIONS": box.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # it is traced
    kills = 0
    while (result := box.execute("killed_at", tree.random.randint(1, 14 + kills), "stile", "undo",
                                 env=unwatched, status=None)).status == KILLED:
        kills += 1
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
