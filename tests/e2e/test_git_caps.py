"""The git guard's work does not grow with what it knows, and each of its caps is named when met."""

import re

import pytest

from harness import absent
from test_caps import cap, large


def test_a_change_reads_no_more_among_many_repositories(box):
    """Counts the supervisor's read calls, of which tracing a repository makes several."""
    job = box.start_script("""for round in 1 2 3 4; do
        for n in {1..10}; do
            git init -q --template= t; mv t r$round.$n; no "touch r$round.$n/.git/hooks"
            ln -s x r$round.$n/link; rm r$round.$n/link
        done 2>/dev/null; echo $PPID; read -r; done""")
    totals = []
    for _ in range(4):
        try:
            with open(f"/proc/{int(job.readline())}/io") as counts:
                totals.append(int(re.search(r"syscr: (\d+)", counts.read())[1]))
        except (PermissionError, FileNotFoundError):
            pytest.skip("the supervisor's counters cannot be read")
        job.send("\n")
    assert job.wait().status == 0
    assert totals[3] - totals[2] < 1.3 * (totals[1] - totals[0])


def test_a_git_directory_is_found_below_many_folders_named_hooks(box):
    box.inside("""d=$(printf 'hooks/%.0s' {1..50}); mkdir -p $d; touch ${d}update
        git init -q --bare ${d}b; no "touch ${d}b/hooks/update" """)
    assert absent(box.path("hooks/" * 50 + "b/hooks/update"))


def test_the_size_of_a_control_file(box):
    box.repo()
    box.write("large", "#" * (cap("TREE_VIEW_MAX_FILE_SIZE") + 1))
    for command in "cp", "mv":
        assert "4 MiB" in box.refused(f"{command} large .git/config.worktree").summary
    box.inside("truncate -s -1 large; mv large .git/config.worktree")
    assert box.path(".git/config.worktree").stat().st_size == cap("TREE_VIEW_MAX_FILE_SIZE")


@pytest.mark.parametrize("beyond", [0, 1])
def test_the_files_of_one_config(box, beyond):
    config = box.repo() / ".git/config"
    includes = cap("MAX_CONFIG_FILES") - 2 + beyond  # beside config and config.worktree
    box.write(config, config.read_text() + "[include]\n" + "path = more\n" * includes)
    result = box.inside("touch f", status=beyond)
    assert ("1024 files" in result.summary) == absent(box.path("f")) == bool(beyond)


@pytest.mark.parametrize("beyond", [0, 1])
def test_the_depth_of_a_search_for_repositories(box, beyond):
    box.outside(f"mkdir -p old/{'d/' * (cap('SCAN_MAX_DEPTH') + beyond)}")
    result = box.inside("mv old new", status=beyond)
    assert ("depth of 512" in result.summary) == absent(box.path("new")) == bool(beyond)


@large
def test_git_directories_known_at_once(box):
    most = cap("REPOSITORIES_MAX")
    result = box.python(f"""
import os, shutil
def make(n):
    for name in "objects", "refs", "HEAD":
        os.makedirs(f"{{n}}/{{name}}")
for n in range({most}):
    make(n)
os.mkdir("at")
make("one more")
try:
    os.mkdir("beyond")
except PermissionError:
    shutil.rmtree("0")
    os.mkdir("after")
""", timeout=800)
    assert f"{most} git directories" in result.summary
    assert absent(box.path("beyond")) and box.path("after").is_dir()


@large
def test_paths_that_repositories_lead_to(box):
    most, each = cap("TARGETS_MAX"), 1 << 17
    for number in range(most // each):
        config = box.repo(str(number)) / ".git/config"
        count = each - 100 * (number == 0) * (most // each)
        box.write(config, config.read_text() + "[diff]\n" +
                  "".join(f"orderFile=/{number}{n}\n" for n in range(count)))
    config = box.repo("last") / ".git/config"
    box.write(config, "[diff]\n" + "".join(f"orderFile=/x{n}\n" for n in range(1000)))
    result = box.inside("for d in [0-9]; do touch $d/f; done; no 'touch last/f'\n"
                        "rm -rf last; touch after", timeout=800)
    assert f"{most} paths" in result.summary
    assert box.path("after").exists()
