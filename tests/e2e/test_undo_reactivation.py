"""An undo does not bring back the name that would make a later run's files take effect."""

import pytest
from harness import snapshot

INCLUDE = "git init -q r; touch one two; git -C r config include.path ../../one"


@pytest.mark.parametrize("prepare, first, second", [
    ("git init -q --bare b", "rm b/HEAD", "echo x >b/hooks/update"),
    ("git init -q --bare b", "mv b c; mv c/refs c/off", "echo x >c/hooks/update"),
    ("git init -q --bare b; mkdir h; git -C b config core.hooksPath ../h", "rm b/HEAD",
     "echo x >h/update"),
    (INCLUDE, "rm -rf r", "echo x >one"),
    (INCLUDE, "git -C r config --unset include.path", "echo x >one"),
    (INCLUDE, "rm -rf r/.git; mv one moved", "echo x >moved"),
    (INCLUDE + "; git config -f one include.path two", "rm r/.git/config", "echo x >two"),
    ("""git init -q r; cd r; git commit -qm a --allow-empty; git worktree add -q ../w
        git config core.hooksPath h""", "rm w/.git", "mkdir w/h; echo x >w/h/pre-commit"),
    ("mkdir d; ln -s d .vscode", "rm .vscode", "echo x >d/tasks.json"),
])
def test_a_place_that_changed_while_it_did_not_count(box, prepare, first, second):
    flags = ["--undoable", "--allow-protected", ".vscode"]
    box.outside(prepare)
    before = snapshot(box.project)
    box.inside(first, flags=flags)
    box.stile("undo")
    assert snapshot(box.project) == before

    box.inside(first, flags=flags)
    box.inside(second)
    changed = snapshot(box.project)
    assert "would take effect again" in box.stile("undo", status=1).stderr
    assert snapshot(box.project) == changed
    box.stile("undo", "--force")


def test_an_edit_elsewhere_does_not_stop_the_undo(box):
    box.outside(f"{INCLUDE}; git init -q --bare b; mkdir objects")
    box.inside("git -C r config user.name x; rm b/HEAD; rmdir objects", flags=["--undoable"])
    box.inside("echo x | tee two r/file")
    box.stile("undo")
    assert box.path("b/HEAD").exists() and box.read("r/file") == "x\n"


@pytest.mark.parametrize("move, edited", [("mv d/shared x", "x"), ("mv d e", "e/shared")])
def test_an_included_config_comes_back_as_it_left(box, move, edited):
    box.repo()
    box.write("d/shared", "[user]\nname = a\n")
    box.outside("git config include.path ../d/shared")
    box.inside(move, flags=["--undoable"])
    box.inside(f"echo 'pager = x' >>{edited}")
    box.stile("undo", status=1)
    box.stile("undo", "--force")
    assert box.read("d/shared") == "[user]\nname = a\n"


def test_a_repository_that_moves_whole_takes_later_edits_back_with_it(box):
    box.repo("r")
    box.inside("mv r s", flags=["--undoable"])
    box.inside("echo later >s/a")
    box.stile("undo")
    assert box.read("r/a") == "later\n"
