"""--project: the repository's top is the project."""

import json

import pytest

from harness import absent

PROJECT = ["--project"]
COMMIT = "echo x >>../new; git add ..; git commit -qm new"


@pytest.fixture
def sub(box):
    box.settings = None
    box.repo(".")
    return box.mkdir("sub")


def test_the_top_is_writable_and_the_command_stays_where_it_was(box, sub):
    box.refused("touch ../new", cwd=sub)
    assert box.inside(f"{COMMIT}; pwd", flags=PROJECT, cwd=sub).stdout == f"{sub}\n"
    box.refused("touch ../../x", "touch ../.git/hooks/pre-commit", "touch ../.mcp.json",
                flags=PROJECT, cwd=sub)
    assert absent(box.project.parent / "x", box.path(".git/hooks/pre-commit"))


def test_relative_paths(box, sub):
    flags = [*PROJECT, "--deny-write", "x", "--deny-write", "**/*.pem"]
    box.refused("touch x", "touch ../a.pem", flags=flags, cwd=sub)
    box.inside("touch ../x", flags=flags, cwd=sub)
    box.write("sub/s.json", json.dumps(
        {"project": True, "filesystem": {"allowWrite": ["."], "denyWrite": ["y"]}}))
    box.inside("touch y ../z; no 'touch ../y'", flags=["-s", "s.json"], cwd=sub)
    assert absent(box.path("y"), sub / "x", box.path("a.pem"))


def test_caches_and_history_belong_to_the_top(box, sub):
    flags = [*PROJECT, "--preset", "npm"]
    line = "echo $npm_config_cache"
    assert box.inside(line, flags=flags, cwd=sub).stdout == box.inside(line, flags=flags).stdout
    box.inside("touch own", flags=["--undoable"], cwd=sub)
    box.inside("touch ../new", flags=[*PROJECT, "--undoable"], cwd=sub)
    assert "new" in box.stile("diff", cwd=box.mkdir("other")).stdout
    for _ in range(2):
        box.stile("undo", cwd=sub)
        assert absent(box.path("new")) and (sub / "own").exists()


def test_a_session_keeps_the_meaning_of_its_flags(box, sub):
    session = ["--session", "p"]
    try:
        box.inside("touch ../a1", flags=[*session, *PROJECT, "--deny-write", "x"], cwd=sub)
        box.write("~/.config/stile/settings.json", '{"filesystem": {"denyWrite": ["y"]}}')
        box.inside("touch x; no 'touch sub/x'; no 'touch y'", flags=session)
        assert f'"{box.project}"' in box.stile("session", "list", "--json").stdout
    finally:
        box.stile("session", "end", "p")


def test_linked_worktrees_and_submodules(box, sub):
    box.repo("~/library")
    box.outside("""git -c protocol.file.allow=always submodule -q add ~/library module
                   git commit -qm module; git worktree add -q ~/linked
                   mkdir module/d ~/linked/d""")
    for folder in "module/d", "~/linked/d":
        box.inside(f"{COMMIT}; no 'touch {box.project}/x'", flags=PROJECT, cwd=box.path(folder))


@pytest.mark.parametrize("top", ["~", "~/.config"])
def test_dotfiles_are_no_project(box, top):
    box.settings = None
    folder = box.mkdir(f"{top}/notes")
    box.outside(f"git init -q {top}")
    result = box.inside("touch a; no 'touch ../a'", flags=PROJECT, cwd=folder)
    assert "home directory" in result.summary


@pytest.mark.parametrize("line", ["git init -q", "git init -q r; mv r/.git ."])
def test_a_git_that_a_run_made_does_not_count(box, line):
    box.settings = None
    sub = box.mkdir("sub")
    box.inside(f"{line}; git init -q fresh; mkdir fresh/sub")
    box.inside("touch ../a", flags=PROJECT, cwd=box.path("fresh/sub"))
    result = box.inside("touch a; no 'touch ../a'", flags=PROJECT, cwd=sub)
    box.outside("rm " + result.summary.split(" delete ")[1].splitlines()[0])
    box.inside("touch ../a", flags=PROJECT, cwd=sub)


def test_nor_does_one_that_it_removed(box, sub):
    box.repo("sub")
    box.inside("rm -rf sub/.git")
    box.refused("touch ../x", flags=PROJECT, cwd=sub)
    assert absent(box.path("x"))
