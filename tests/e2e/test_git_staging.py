"""A staged git file is published like any other change, whether or not it is closed."""

import os

import pytest

TEXT = "[user]\n\tname = new\n"
WRITE = """import os, sys
print(os.getpid())
fd = os.open('.git/config', os.O_WRONLY | os.O_TRUNC)
os.write(fd, sys.argv[1].encode())
"""
ENDINGS = pytest.mark.parametrize("ending", ["os.close(fd)", ""], ids=["closed", "never closed"])


@ENDINGS
def test_it_is_logged_in_the_name_of_its_writer(box, ending):
    box.repo(".")
    pid = int(box.python(WRITE + ending, TEXT, audit=True).stdout)
    opened, published = box.audit(op="write", path=box.path(".git/config"))
    assert opened["unlinked"] and "unlinked" not in published
    assert (published["verdict"], published["pid"]) == ("allow", pid)
    assert os.path.basename(published["exe"]).startswith("python")
    assert box.read(".git/config") == TEXT


@ENDINGS
def test_it_can_be_undone(box, ending):
    box.repo(".")
    before = box.read(".git/config")
    box.python(WRITE + ending, TEXT, flags=["--undoable"])
    assert box.read(".git/config") == TEXT
    box.stile("undo")
    assert box.read(".git/config") == before


@pytest.mark.parametrize("ending, status", [("os.close(fd)", 1), ("", 0)])
def test_it_is_refused_if_the_old_file_cannot_be_saved(box, ending, status):
    box.repo(".")
    before = box.read(".git/config")
    result = box.python(WRITE + ending, TEXT, flags=["--undoable", "--undo-limit", "1"],
                        status=status)
    assert "--undo-limit" in result.summary
    assert box.read(".git/config") == before
