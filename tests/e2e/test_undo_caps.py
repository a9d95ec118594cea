"""The caps of an undoable run, and how the work of an undo grows."""

import os
import re

import pytest
from harness import snapshot
from test_caps import cap, large

SCRATCH = ["--scratch"]


def test_the_calls_of_an_undo_grow_with_the_tree_and_not_its_square(box):
    if box.execute("sh", "-c", "strace -o /dev/null true", status=None).status:
        pytest.skip("needs strace")
    comb = """
        import os, sys
        for _ in range(int(sys.argv[1])):
            os.makedirs("a/a/a"); os.makedirs("z/z/z"); os.mkdir("m"); os.chdir("m")"""
    counts = []
    for depth in 25, 100:
        box.python(comb, depth, flags=["--undoable"])
        result = box.execute("strace", "-e", "trace=openat", "stile", "undo",
                             env={"ASAN_OPTIONS": box.env["ASAN_OPTIONS"] + ":detect_leaks=0"})
        counts.append(len(re.findall("^openat", result.stderr, re.M)))
        assert not os.listdir(box.project)
    assert counts[1] < 5 * counts[0]


@large
def test_the_size_of_the_journal(box):
    most = cap("UNDO_MAX_JOURNAL")
    box.python_outside(f"import os\nfor i in range({most // 4000}): os.symlink('x' * 4000, str(i))")
    before = snapshot(box.project)
    result = box.python("import os\nfor name in os.listdir(): os.unlink(name)", flags=SCRATCH,
                        status=1, timeout=600)
    assert f"its cap of {most >> 20} MiB" in result.summary
    assert snapshot(box.project) == before


@large
def test_more_new_files_than_are_remembered(box):
    box.write("old", "old")
    before = snapshot(box.project)
    box.python(f"""
        import os
        os.mkdir("new")
        for i in range({cap("UNDO_MAX_MADE")} + 1): os.mknod(f"new/{{i}}")
        os.rename(f"new/{{i}}", "last"); os.chmod("last", 0); os.rename("last", "old")""",
               flags=SCRATCH, timeout=800)
    assert snapshot(box.project) == before
