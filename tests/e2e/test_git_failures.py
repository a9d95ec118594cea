"""A call on a control file that reports failure has changed nothing, and the log agrees."""

import errno
import os

import pytest

from harness import absent

RENAME = """
import os, sys
try:
    os.rename(*sys.argv[1:])
    print(0)
except OSError as error:
    print(error.errno)
"""


@pytest.mark.parametrize("flags", [[], ["--undoable"]])
def test_a_rename_from_a_sticky_folder_leaves_the_config(box, flags):
    if os.geteuid() != 0 or box.user.uid == 0:
        pytest.skip("needs root to make a file that the test's user does not own")
    before = box.repo().joinpath(".git/config").read_text()
    box.keep_owner |= {box.path("sticky"), box.path("sticky/theirs")}
    box.write("sticky/theirs", "[user] name = theirs\n")
    box.write("sticky/mine", "[user] name = mine\n")
    box.path("sticky").chmod(0o1777)
    result = box.python(RENAME, "sticky/theirs", ".git/config", flags=flags)
    assert int(result.stdout) == errno.EPERM
    assert box.read(".git/config") == before and box.path("sticky/theirs").exists()
    assert int(box.python(RENAME, "sticky/mine", ".git/config", flags=flags).stdout) == 0
    assert "mine" in box.read(".git/config") and absent(box.path("sticky/mine"))


@pytest.mark.parametrize("finish", ["mv x .git", "touch x/HEAD"])
def test_a_refused_folder_keeps_its_very_files(box, finish):
    box.outside("mkdir -p x/{objects,refs,logs}; echo '#' >x/config; ln x/config alias\n"
                "ln -s ~/.bashrc x/logs/HEAD")
    box.refused(finish)
    assert box.path("x/config").samefile(box.path("alias"))
    box.inside(f"rm x/logs/HEAD; {finish}")
    assert box.path("alias").stat().st_nlink == 1


def test_asking_about_a_change_replaces_no_file(box):
    box.outside("mkdir -p x/{objects,refs}; echo '#' >x/config; ln x/config alias")
    assert "allowed" in box.stile("explain", "write", "x/HEAD").stdout
    assert box.path("x/config").samefile(box.path("alias"))


@pytest.mark.parametrize("name, change", [("config.worktree", "made"), ("config", "changed")])
@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("text, passes", [("[user] name = a", True), ("[core] pager = x", False)])
def test_the_log_shows_a_staged_file_only_if_it_was_published(box, name, change, closes, text,
                                                              passes):
    box.repo()
    box.python(f"""
import os
fd = os.open(".git/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
os.write(fd, {text.encode()!r})
if {closes}:
    os.close(fd)
""", audit=True, status=int(closes and not passes))
    lines = box.stile("log", box.log).stdout.splitlines()
    assert any(change in line.split() and f".git/{name}" in line for line in lines) == passes
    assert bool(box.audit(verdict="deny", path=box.path(f".git/{name}"))) != passes
