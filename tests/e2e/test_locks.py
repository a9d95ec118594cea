"""Calls that run side by side in the supervisor: see docs/locks.md."""

import json

import pytest

from harness.waiting import AWAIT_CALL

FILES = 50


def test_changes_to_plain_files_hold_no_lock_that_others_wait_for(box):
    box.mkdir("folder")
    stats = box.top / "stats.json"
    box.python(f"""
import os
for name in range({FILES}):
    open(f"folder/{{name}}", "w").close()
    os.utime(f"folder/{{name}}")
    os.unlink(f"folder/{{name}}")
""", flags=["--stats", stats])
    assert not list(box.path("folder").iterdir())
    counts = {name: lock["count"] for name, lock in json.loads(stats.read_text())["locks"].items()}
    assert counts["guard.table_lock.shared"] >= 3 * FILES
    assert counts["guard.table_lock.exclusive"] < FILES
    # On overlayfs and the like, a deletion takes the whole tree.
    kind = box.execute("stat", "--file-system", "--format=%T", ".").stdout.strip()
    if kind in ("ext2/ext3", "xfs", "btrfs", "f2fs", "tmpfs"):
        assert counts.get("lock.tree_lock.exclusive", 0) < FILES


def test_a_file_is_not_deleted_between_its_verdict_and_its_open(box):
    """The open would then make a file that was judged as an old one, and with no permissions."""
    box.python("""
import contextlib, os, signal
if not (remover := os.fork()):
    while True:
        with contextlib.suppress(FileNotFoundError):
            os.unlink("file")
try:
    for _ in range(3000):
        fd = os.open("file", os.O_WRONLY | os.O_CREAT, 0o600)
        assert os.fstat(fd).st_mode & 0o777 == 0o600
        os.close(fd)
finally:
    os.kill(remover, signal.SIGKILL)
""")


def test_a_busy_caller_cannot_change_a_file_through_o_path(box):
    """From its second call on, a caller's descriptors are reached in another way."""
    box.write("file", "", 0o644)
    box.python("""
import errno, os
opened, pinned = os.open("file", os.O_RDONLY), os.open("file", os.O_PATH)
for _ in range(3):
    os.fchmod(opened, 0o600)
    try:
        os.fchmod(pinned, 0o666)
    except OSError as error:
        assert error.errno == errno.EBADF
""")
    assert box.path("file").stat().st_mode & 0o777 == 0o600


WAITING_OPEN = """
os.mkfifo(".git/fifo")
waiter = threading.Thread(target=use, args=("fifo", os.O_WRONLY), daemon=True)
waiter.start()
is_warm.wait()
await_call(waiter.native_id, "openat")
"""


@pytest.mark.parametrize("flags, action", [
    (["--max-disk", "100M"], "use('new', os.O_WRONLY | os.O_CREAT)"),
    ([], "use('config', os.O_WRONLY | os.O_APPEND)"),
    ([], WAITING_OPEN)], ids=["disk limit", "staged file", "waiting open"])
def test_closing_a_folder_releases_its_flock(box, flags, action):
    """The supervisor still needs the folder, but must not keep the caller's own descriptor."""
    box.execute("git", "init", "-q")
    box.python(AWAIT_CALL + f"""
import fcntl, os, threading
folder, is_warm = os.open(".git", os.O_RDONLY), threading.Event()
fcntl.flock(folder, fcntl.LOCK_EX)
def use(name, flags):
    for _ in range(20):  # only a busy caller's descriptors are borrowed
        os.utime("HEAD", dir_fd=folder)
    is_warm.set()
    os.open(name, flags, dir_fd=folder)
{action}
os.close(folder)
fcntl.flock(os.open(".git", os.O_RDONLY), fcntl.LOCK_EX)
""", flags=flags)


def test_no_change_overlaps_with_a_hard_link_to_a_symlink(box):
    """It is a new symlink, and the guard must not follow a path through that name meanwhile."""
    stats = box.top / "stats.json"
    box.python("""
import os
os.symlink("target", "one")
os.link("one", "two", follow_symlinks=False)
""", flags=["--stats", stats])
    assert box.path("two").is_symlink()
    assert json.loads(stats.read_text())["locks"]["guard.change_lock.exclusive"]["count"] == 1
