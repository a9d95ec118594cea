"""Calls that run side by side in the supervisor: see docs/locks.md."""

import json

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
