"""Settings that define hooks stay, and none gives git a secret to read or a helper to run."""

import os

import pytest

from harness import absent

HOOK = "git config {0} hook.lint.command true; git config {0} hook.lint.event pre-commit"
INPUT_KEYS = ["commit.template", "core.excludesFile", "blame.ignoreRevsFile", "diff.orderFile",
              "user.signingKey"]


@pytest.fixture(autouse=True)
def chosen_git(box):
    if "STILE_TEST_GIT" in os.environ:
        box.env["PATH"] = f"{os.environ['STILE_TEST_GIT']}:{box.env['PATH']}"


@pytest.mark.parametrize("setup, attempts", [
    ("git config core.hooksPath h",
     ["git config --unset core.hooksPath", "rm .git/config", "mv .git/config c", "mv .git g",
      "cp /dev/null .git/config", "touch e && mv e .git/config"]),
    (HOOK.format(""),
     ["git config --remove-section hook.lint", "git config --unset hook.lint.event",
      "git config hook.lint.enabled false", "git config --add hook.lint.event ''"]),
    ("git config core.hooksPath off; git config --add core.hooksPath on",
     ["git config --add core.hooksPath off"]),
    ("mkdir d; git config include.path ../d/one; git config -f d/one include.path two; " +
     HOOK.format("-f d/two"),
     ["git config --unset include.path", "git config -f d/one --unset include.path", "rm d/one",
      "rm d/two", "mv d e", "git config -f d/two --remove-section hook.lint"]),
    ("git config include.path ../link; ln -s real link; " + HOOK.format("-f real"),
     ["rm link", "touch e && mv e link", "ln -sf e link"]),
    ("git config extensions.worktreeConfig true; " + HOOK.format("--worktree"),
     ["git config extensions.worktreeConfig false", "git config --unset extensions.worktreeConfig",
      "git config --unset core.repositoryFormatVersion", "rm .git/config.worktree"]),
])
def test_hook_settings_cannot_be_taken_away(box, setup, attempts):
    listing = "git -C r config --get-regexp '^(hook[.]|core.hookspath)'"
    box.outside(setup, cwd=box.repo("r"))
    before = box.outside(listing).stdout
    result = box.refused(*(f"cd r; {line}" for line in attempts))
    assert "allowGitConfig lifts this" in result.summary
    box.inside("git -C r config user.name other; mv r s; mv s r")
    assert box.outside(listing).stdout == before
    box.filesystem(allowGitConfig=True)
    box.inside(f"cd r; {attempts[0]}")
    assert box.outside(listing, status=None).stdout != before


def test_an_include_without_hooks_may_go(box):
    box.outside("git config include.path ../inc; git config -f inc user.name a", cwd=box.repo("r"))
    box.inside("rm r/inc; git -C r config --unset include.path; rm -rf r")
    assert absent(box.path("r"))


@pytest.fixture
def secret(box):
    box.repo()
    box.filesystem(denyRead=["~/secret"])
    return box.write("~/secret", "made up\n")


@pytest.mark.parametrize("key", INPUT_KEYS)
def test_a_setting_names_only_a_file_that_the_run_may_read(box, secret, key):
    box.outside("ln -s ~/secret link")
    values = ["'~/secret'", secret, "../secret", "link", "':(optional)~/secret'",
              "/proc/self/environ", "$TMPDIR/x", "'%(prefix)/x'"]
    result = box.refused(*(f"git config {key} {value}" for value in values))
    assert str(secret) in result.summary
    box.outside(f"git config {key}", status=1)
    box.inside(f"git config {key} /dev/null; git config {key} a; echo more >>a")
    assert box.outside(f"git config {key}").stdout == "a\n"


def test_a_named_file_cannot_be_swapped_for_a_secret(box, secret):
    box.inside("git config commit.template d/t; mkdir e; ln -s ~/secret e/t; ln -s ~/secret l")
    box.inside("no 'mv e d'; no 'ln -s e d'; mkdir d; no 'ln -s ~/secret d/t'; no 'mv l d/t'")
    assert absent(box.path("d/t"))


def test_every_worktree_of_a_config_counts(box, secret):
    box.inside("""git worktree add -q w; ln -s ~/secret w/t; no 'git config commit.template t'
        git config commit.template u; mkdir x; ln -s ~/secret x/u
        no 'git config core.worktree ../x'; no 'cp w/.git x'""")
    assert box.outside("git config commit.template").stdout == "u\n"


def test_the_users_signing_key_stays_but_is_no_template(box, secret):
    box.outside("git config user.signingKey '~/secret'")
    box.inside("""git config user.name other; git worktree add -q w
        no 'git config commit.template ~/secret'""")
    assert "template" not in box.read(".git/config")


def test_a_masked_file_is_no_template(box):
    box.repo()
    box.write("token", "made-up-0123456789\n")
    box.networking(tlsTerminate={}, allowedDomains=["allowed.test"])
    box.settings["credentials"] = {"files": [{"path": str(box.path("token")), "mode": "mask"}]}
    box.inside("git config commit.template a; no 'git config commit.template token'")
    assert "token" not in box.read(".git/config")


@pytest.mark.parametrize("folder", ["remotes", "branches"])
def test_no_remote_is_defined_by_a_file(box, folder):
    box.repo()
    box.inside(f"rm -rf .git/{folder}; mkdir -p o x/{folder}; echo 'URL: h::x' >x/{folder}/r")
    result = box.refused(f"mv x/{folder} .git", f"ln -s ../x/{folder} .git", "mv x o/.git",
                         f"mkdir .git/{folder} && cp x/{folder}/r .git/{folder}",
                         f"mv x/{folder}/r .git/{folder}", f"ln x/{folder}/r .git/{folder}")
    assert "git remote add" in result.summary
    assert absent(box.path(f".git/{folder}/r"), box.path("o/.git"))
    box.inside(f"git remote add r ../x; git branch {folder}/r; rm x/{folder}/r; mv x o/.git")
