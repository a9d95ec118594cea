"""Redirections into control files, documents among hooks, and hooks that are written back."""

import pytest

from harness import absent

STUB = "#!/bin/sh\ncall_lefthook() { :; }\n"
HOOK = ".git/hooks/pre-commit"
BACKENDS = pytest.mark.parametrize("flags", [[], ["--backend", "ptrace"]], ids=["any", "ptrace"])


@BACKENDS
def test_a_shell_may_add_only_harmless_settings(box, flags):
    box.repo()
    before = box.read(".git/config")
    result = box.inside("""echo '[a "b"]' >>.git/config; echo '[user] name = n' | tee -a .git/config
        [ "$(git config --local user.name)" = n ]
        no "echo '[core] pager = ./x' >>.git/config"; no "echo '[core] editor = ./x' >.git/config"
        no "printf '[core]%b' '\\\\n pager = x\\\\n' >>.git/config"
        no "sh -c '/bin/echo [core] pager = x >>.git/config'"
        { echo '[pull]'; /bin/echo 'ff = only'; } >>.git/config
        no "echo '[core] askpass = ./x' | tee -a .git/config" """, flags=flags)
    assert box.read(".git/config") == before + (
        '[a "b"]\n[user] name = n\n[core]\n[pull]\nff = only\n')
    assert "core.pager" in result.summary


def test_a_redirection_is_published_without_another_call(box):
    box.repo()
    box.inside("echo '# new' >.git/config; until [[ $(<.git/config) = '# new' ]]; do :; done")


@BACKENDS
def test_what_a_shell_wrote_can_be_read_at_once(box, flags):
    box.repo()
    box.inside("""for i in {1..20}; do
            echo "# $i" >>.git/config; [[ $(<.git/config) = *"# $i" ]]
        done
        git commit -q --allow-empty -m b; git commit -q --allow-empty -m c
        no "GIT_SEQUENCE_EDITOR='echo exec touch ran >' git rebase -qi @~2"
        no "GIT_SEQUENCE_EDITOR=': >' git rebase -qi @~2"
        GIT_SEQUENCE_EDITOR="echo pick $(git rev-parse @) >" git rebase -qi @~2""", flags=flags)
    assert box.outside("git log --format=%s").stdout.split()[0] == "c"
    assert box.outside("git rev-list --count @").stdout == "2\n" and absent(box.path("ran"))


def test_other_control_files_take_no_redirection(box):
    box.repo()
    box.refused("mkdir w; echo 'gitdir: ../.git' >w/.git")
    assert absent(box.path("w/.git"))
    box.inside("echo 'gitdir: ../.git' | tee w/.git")


def test_a_large_redirection_is_judged_when_it_ends(box):
    box.repo()
    box.write("good", "# a comment\n" * 100_000)
    box.write("bad", box.read("good") + "[core] pager = x\n")
    result = box.inside("cat good >.git/config; cat bad >.git/config || :")
    assert box.read(".git/config") == box.read("good") and "core.pager" in result.summary


def test_a_redirection_beyond_the_cap_fails(box):
    box.repo()
    before = box.read(".git/config")
    box.refused("head -c 8M /dev/zero >>.git/config")
    assert box.read(".git/config") == before


def test_an_included_file_is_no_document(box):
    box.repo()
    box.outside("git config include.path hooks/settings.txt")
    box.refused("echo '[core] pager = x' >.git/hooks/settings.txt")
    box.inside("""echo '[core] pager = x' >.git/hooks/other.txt
        mkdir h; cp .git/hooks/other.txt h/settings.txt; rm -r .git/hooks; no 'mv h .git/hooks'""")
    assert absent(box.path(".git/hooks/settings.txt"))


def test_no_document_is_allowed_beside_a_hook_that_runs_the_folder(box):
    box.repo()
    box.write(HOOK, '#!/bin/sh\nrun-parts "$(dirname "$0")"\n', 0o755)
    box.refused("cp /bin/true .git/hooks/NOTES")
    assert absent(box.path(".git/hooks/NOTES"))


def test_an_append_does_not_reveal_a_hidden_config(box):
    box.repo()
    box.refused("echo >>.git/config", flags=["--deny-read", ".git/config"])


def test_documents_are_allowed_unless_a_hook_uses_them(box):
    box.repo()
    box.write(HOOK, '#!/bin/sh\nsh "$(dirname "$0")/steps.txt"\n', 0o755)
    box.inside("""cd .git/hooks; echo x | tee README.md notes.txt README
        echo y >README; rm notes.txt""")
    box.refused(*(f"echo x >.git/hooks/{name}"
                  for name in ["steps.txt", "lib.sh", "pre-commit.legacy", "pre-commit.txt"]))
    assert box.read(".git/hooks/README") == "y\n"
    assert absent(box.path(".git/hooks/steps.txt"), box.path(".git/hooks/notes.txt"))


@BACKENDS
def test_a_hook_can_be_rewritten_as_it_is(box, flags):
    box.repo()
    box.write(HOOK, STUB, 0o755)
    box.write("same", STUB, 0o644)
    result = box.inside(f"""cp same {HOOK}; cat same >{HOOK}; cp same new; mv new {HOOK}
        rm {HOOK}; cat same >{HOOK}; chmod 755 {HOOK}""", flags=[*flags, "--undoable"])
    assert "refused" not in result.summary
    assert absent(box.path("new"))
    result = box.inside(f"""no 'cp a {HOOK}'; no 'mv a {HOOK}'; no 'chmod -x {HOOK}'
        no 'echo x >>{HOOK}'; no 'echo x >{HOOK}'""", flags=flags)
    assert "git hooks" in result.summary
    assert "not written back" in box.inside(f"rm {HOOK}", flags=flags).summary
    assert box.read(HOOK) == STUB and box.path(HOOK).stat().st_mode & 0o777 == 0o755


def test_a_hook_that_is_hidden_cannot_be_guessed(box):
    box.repo()
    box.write(HOOK, STUB, 0o755)
    box.write("same", STUB)
    box.refused(f"cp same {HOOK}", flags=["--deny-read", HOOK])
