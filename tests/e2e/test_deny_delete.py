"""A folder that may be edited, but not removed or moved."""

import os

import pytest

from harness import absent, snapshot
from harness.syscalls import PRELUDE

REMOVALS = [
    "unlink('top/data/file')", "unlink('top/data/link')", "rmdir('top/data/empty')",
    "rename('top/data/file', 'away')", "rename('top/data/file', 'top/data/renamed')",
    "rename('top/data/file', 'top/data/second')", "rename('top/data', 'top/away')",
    "rename('top', 'away')", "rename('top', environ['TMPDIR'] + '/away')",
    "rename('folder', 'top/data/empty')", "rename('link', 'top/data/file')",
    "rename('file', 'top/data/link')", "exchange('file', 'top/data/file')",
    "exchange('top/data', 'folder')", "exchange('folder', 'top')", "exchange('top', 'folder')",
    "unlink('alias/file')",
]
EXCHANGE = "exchange = lambda a, b: call('renameat2', AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE)\n"
TREE = """
    mkdir -p top/data/empty folder; echo old >top/data/file; touch top/data/second file
    ln -s file top/data/link; ln -s file link; ln -s top/data alias
"""


@pytest.fixture(params=["flag", "key"])
def kept(box, request):
    box.outside(TREE)
    if request.param == "flag":
        box.flags += ["--deny-delete", "top/data"]
    else:
        box.filesystem(denyDelete=["top/data"])


def test_no_way_of_removing_works(box, kept):
    before = snapshot(box.project)
    lines = "".join(f"print(outcome(lambda: {removal}))\n" for removal in REMOVALS)
    result = box.python(PRELUDE + EXCHANGE + lines)
    assert dict(zip(REMOVALS, result.stdout.split())) == dict.fromkeys(REMOVALS, "EACCES")
    assert snapshot(box.project) == before
    assert "top/data" in result.summary


def test_each_way_works_without_the_rule(box):
    box.outside(f"for i in {{0..{len(REMOVALS)}}}; do (mkdir $i; cd $i; {TREE}); done")
    lines = "".join(f"chdir('{box.project}/{index}'); print(outcome(lambda: {removal}))\n"
                    for index, removal in enumerate(REMOVALS))
    result = box.python(PRELUDE + EXCHANGE + lines, env={"TMPDIR": box.mkdir("~/tmp")})
    assert result.stdout.split() == ["ok"] * len(REMOVALS)


def test_saving_by_rename_is_an_edit(box, kept):
    result = box.inside("""
        cd top/data
        sed -i s/old/new/ file; sed -i s/new/newer/ file
        echo made >.draft; mv .draft .draft2; mv .draft2 made
        echo beside >../draft; mv ../draft second
    """)
    assert result.stderr == ""
    assert [box.read(f"top/data/{name}") for name in ("file", "made", "second")] == [
        "newer\n", "made\n", "beside\n"]
    assert sorted(path.name for path in box.path("top/data").iterdir()) == [
        "empty", "file", "link", "made", "second"]


def test_a_saved_file_is_still_kept_and_a_new_one_cannot_leave(box, kept):
    box.inside("""
        cd top/data; sed -i s/old/new/ file; touch made
        no 'rm file'; no 'mv file renamed'; no 'mv file made'; no 'rm made'; no 'mv made ../made'
    """)
    assert box.read("top/data/file") == "new\n" and box.read("top/data/made") == ""
    assert absent(box.path("top/data/renamed"), box.path("top/made"))


@pytest.mark.skipif(not os.environ.get("STILE_TEST_FULL_LOAD"),
                    reason="too large for every run: make test-load")
def test_new_files_beyond_the_cap_cannot_be_renamed(box):
    box.mkdir("data")
    result = box.python(PRELUDE + """
for i in range(65537):
    mknod(f"data/{i}")
print(outcome(lambda: rename("data/65536", "data/a")), outcome(lambda: rename("data/0", "data/b")))
""", flags=["--deny-delete", "data"], timeout=55)
    assert result.stdout == "EACCES ok\n"


def test_an_old_file_does_not_pass_for_a_new_one_that_had_its_path(box):
    box.write("old/data/x", "old")
    box.inside("""mkdir -p a/data; touch a/data/x; mv a b; mv old a
                  no 'mv a/data/x a/data/y'; mv b/data/x b/data/y""",
               flags=["--deny-delete", "**/data"])
    assert box.read("a/data/x") == "old" and box.read("b/data/y") == ""
