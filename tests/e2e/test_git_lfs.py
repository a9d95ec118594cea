"""git-lfs installs its own hooks and settings, and nothing else passes for them."""

import shutil

import pytest

from harness import absent

NOTICE = ("This repository is configured for Git LFS but 'git-lfs' was not found on your path. If "
          "you no longer wish to use Git LFS, remove this hook by deleting ")
WHERE = "the 'NAME' file in the hooks directory (set by 'core.hookspath'; usually '.git/hooks')."
MESSAGES = [rf'echo >&2 "\n{NOTICE}.git/hooks/NAME.\n"',
            f"echo >&2 \"\\n{NOTICE}'.git/hooks/NAME'.\\n\"",
            rf'echo >&2 "\n{NOTICE}{WHERE}\n"',
            rf'printf >&2 "\n%s\n\n" "{NOTICE}{WHERE}"']
NAMES = ["pre-push", "post-checkout", "post-commit", "post-merge"]


def hook(name="pre-push", message=MESSAGES[-1]):
    return (f"#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || {{ {message}; exit 2; }}\n"
            'git lfs NAME "$@"\n').replace("NAME", name)


@pytest.mark.parametrize("outside, inside", [("git lfs install --skip-repo", ":"),
                                             (":", "git lfs install --local")])
def test_a_push_carries_its_objects(box, outside, inside):
    if not shutil.which("git-lfs", path=box.env["PATH"]):
        pytest.skip("needs git-lfs")
    box.outside(f"{outside}; git init -q --bare o.git")
    result = box.inside(f"""git clone -q "file://$PWD/o.git" c; cd c; {inside}
        git lfs track '*.bin'; echo data >a.bin; git add -A; git commit -qm a
        git push -q origin main; cd ..; cp -a c d; mv d e; rm -rf c""")
    assert not result.summary
    objects = [path for path in box.path("o.git/lfs/objects").rglob("*") if path.is_file()]
    assert [path.read_text() for path in objects] == ["data\n"]
    assert absent(box.path("c")) and box.path("e/.git/hooks/pre-push").exists()


def test_each_release_may_replace_the_hooks_of_the_last(box):
    box.repo()
    for number, message in enumerate(MESSAGES):
        for name in NAMES:
            box.write(f"{number}/{name}", hook(name, message), 0o755)
    box.inside("for n in 0 1 2 3; do cp $n/* .git/hooks; diff $n/pre-push .git/hooks; done")
    assert all(box.read(f".git/hooks/{name}") == hook(name) for name in NAMES)


def test_nothing_else_passes_for_a_hook_of_git_lfs(box):
    box.repo()
    box.write(".git/hooks/post-merge", "mine")
    for name in "pre-push", "post-merge", "pre-commit":
        box.write(name, hook(name))
    box.write("longer", hook() + "./x\n")
    box.write("hidden", hook() + "\0./x\n")
    box.inside("cp pre-push .git/hooks")
    result = box.refused("cp longer .git/hooks/pre-push", "mv hidden .git/hooks/pre-push",
                         "echo ./x >>.git/hooks/pre-push", "ln .git/hooks/pre-push alias",
                         "cp post-merge .git/hooks", "cp pre-commit .git/hooks",
                         "cp pre-push .git/hooks/post-commit", "mkdir .git/hooks/post-commit",
                         "ln -s ../../longer .git/hooks/post-commit")
    assert "git hooks" in result.summary
    assert box.read(".git/hooks/pre-push") == hook() and box.read(".git/hooks/post-merge") == "mine"
    assert absent(box.path(".git/hooks/pre-commit"), box.path(".git/hooks/post-commit"))


@pytest.mark.parametrize("arrive, place", [
    ("mv x .git", ".git/hooks"),
    ("mkdir x/objects x/refs; touch x/HEAD", "x/hooks"),
    ("git init -q --template=; mv x/hooks .git", ".git/hooks"),
])
def test_an_open_descriptor_does_not_follow_a_hook_into_place(box, arrive, place):
    box.write("x/hooks/pre-push", hook())
    box.inside(f"exec 3>>x/hooks/pre-push; {arrive}; echo ./x >&3")
    assert box.read(f"{place}/pre-push") == hook()
