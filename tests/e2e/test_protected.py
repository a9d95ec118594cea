"""Editor, shell and agent files: only the program that made a folder may put them there."""

import pytest

from harness import absent

NAMES = [".bashrc", ".envrc", ".gitmodules", ".mcp.json", ".VSCode/tasks.json", ".idea/a/b.xml",
         ".claude/settings.local.json", ".claude/skills/s/SKILL.md"]


@pytest.fixture
def upstream(box):
    box.write("~/up/.vscode/settings.json", "1")
    box.write("~/up/sub/.mcp.json", "1")
    box.repo("~/up")
    box.outside("cd ~/up; git add -A; git commit -qm files")


@pytest.mark.parametrize("name", NAMES)
def test_a_name_cannot_be_made_in_an_old_folder_until_it_is_lifted(box, name):
    box.mkdir("old")
    line = f"mkdir -p $(dirname old/{name}) && echo x >old/{name}"
    summary = box.refused(line).summary
    assert absent(box.path("old") / name)
    word = summary.split("--allow-protected ")[1].split()[0].rstrip(";,)")
    box.inside(f"{line}; no 'touch .zshrc'", flags=["--allow-protected", word])


def test_no_other_call_makes_or_changes_one(box):
    box.write("old/.envrc", "old")
    box.inside("mkdir d; echo x >d/settings.json; echo x >f")
    box.refused("mv f .envrc", "ln f .envrc", "ln -s f .envrc", "mkfifo .envrc", "mv d .vscode",
                "mv d .claude", "ln -s d .claude", "chmod +x old/.envrc", "ln old/.envrc g",
                "truncate -s 0 old/.envrc")
    assert box.read("old/.envrc") == "old"
    assert absent(box.path(".envrc"), box.path(".claude"), box.path(".vscode"))
    box.inside("mv d/settings.json d/notes.md; mv d .claude")


def test_deleting_is_refused_only_where_they_are_sure_to_be_read(box):
    box.filesystem(allowWrite=["~"])
    for name in ".envrc", ".claude/settings.json", "~/.zshrc", "old/.envrc", "old/.vscode/x":
        box.write(name, "old")
    box.refused("rm .envrc", "mv .envrc e", "mv .claude c", "rm ~/.zshrc", "mv ~/project ~/p")
    box.inside("rm -r old")
    assert box.read(".envrc") == box.read(".claude/settings.json") == "old"


@pytest.mark.parametrize("line", [
    "git clone -q ~/up c", "cp -r ~/up c", "tar -C ~ -c up --transform s/up/c/ | tar -x",
    "git clone -q ~/up $TMPDIR/c && mv $TMPDIR/c c", "mkdir c && git clone -q ~/up c",
])
def test_the_maker_of_a_folder_may_fill_it_unless_strict(box, upstream, line):
    result = box.inside(f"{line}; no 'echo 2 >c/.vscode/settings.json'", audit=True)
    assert box.read("c/.vscode/settings.json") == "1"
    assert box.audit(flagged=True) and result.summary
    box.refused("git -C c checkout -q HEAD -- . && touch c/.vscode/settings.json")
    box.inside("rm -rf c")
    box.refused(line, flags=["--strict"])
    assert absent(box.path("c/.vscode/settings.json"))


def test_tmpdir_does_not_launder_another_programs_file(box):
    box.inside("""mkdir $TMPDIR/a $TMPDIR/b; echo x >$TMPDIR/a/.envrc; mv $TMPDIR/b b
        no "/usr/bin/python3 -c 'import os; os.rename(\\"$TMPDIR/a\\", \\"a\\")'" """)
    assert absent(box.path("a"))


def test_a_checkout_cannot_rewrite_them_in_an_old_folder(box, upstream):
    box.outside("""git clone -q ~/up .; git checkout -qb v2; echo 2 >.vscode/settings.json
        git commit -qam 2; git checkout -q -""")
    result = box.inside("git checkout -q v2", status=None)
    assert result.status and "stile approve" in result.summary
    assert box.read(".vscode/settings.json") == "1"


def test_a_clone_into_the_working_directory_brings_no_agent_files(box, upstream):
    box.outside("cd ~/up; echo 1 >.mcp.json; git add -A; git commit -qm agent")
    box.inside("git clone -q ~/up .", status=None)
    assert box.read(".vscode/settings.json") == box.read("sub/.mcp.json") == "1"
    assert absent(box.path(".mcp.json"))


def test_only_the_real_git_writes_gitmodules(box):
    box.inside("git config -f .gitmodules submodule.a.path a; cp /bin/bash git")
    box.refused("./git -c 'echo x >.gitmodules'")
    assert "submodule" in box.read(".gitmodules")


def test_linked_dotfiles_are_guarded_under_their_other_names(box):
    box.outside("""mkdir -p dot/claude; touch dot/rc dot/zsh; ln -s project/dot/rc ~/.bashrc
        ln dot/zsh ~/.zshrc; ln -s dot/claude .claude""")
    box.refused("echo x >dot/rc", "echo x >dot/zsh", "echo x >dot/claude/settings.json",
                "mv dot d", "rm .claude")
    box.inside("echo x >dot/other; echo x >.claude/notes.md")
    assert box.read("~/.bashrc") == box.read("~/.zshrc") == ""


def test_a_symlink_cannot_replace_the_working_directory(box):
    box.filesystem(allowWrite=["~"])
    box.inside("""cd; python3 -c 'import os; os.mkdir("d"); open("d/.mcp.json", "w")'
        rmdir project; no 'ln -s d project'; ln -s d link; no 'mv link project'; mkdir project""")
    assert absent(box.path(".mcp.json"))


def test_the_advice_for_an_ungranted_protected_name_is_enough(box):
    box.write("~/.bashrc")
    flags = f"--allow-write {box.path('~/.bashrc')} --allow-protected .bashrc"
    assert flags in box.refused("echo x >>~/.bashrc").summary
    assert flags in box.stile("explain", "write", box.path("~/.bashrc"), status=1).stdout
    box.inside("echo x >>~/.bashrc", flags=flags.split())
    assert box.read("~/.bashrc") == "x\n"
