"""A git command that touches a protected name is whole or nothing; `stile approve`."""
import os
import shutil
from pathlib import Path

import pytest
from harness import Terminal, absent

SETTINGS = ".claude/settings.json"
STATE = """git symbolic-ref -q HEAD || true; git for-each-ref refs/heads refs/stash; git ls-files -s
    git --no-optional-locks status; git reflog; git stash list
    ls -A $(git rev-parse --git-dir) | grep -v FETCH_HEAD
    find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum"""


@pytest.fixture
def branches(box):
    """`next` changes, adds and deletes both ordinary and protected files."""
    if "STILE_TEST_GIT" in os.environ:
        box.env["PATH"] = os.environ["STILE_TEST_GIT"] + ":" + box.env["PATH"]
    box.outside(f"""git init -q -b main; mkdir -p .claude old sub/.vscode
        echo 1 | tee a z old/f .envrc {SETTINGS} sub/.vscode/s.json; git add -A; git commit -qm 1
        git switch -qc next; mkdir new .vscode; git rm -qr old .envrc
        echo 2 | tee a z new/f .vscode/tasks.json {SETTINGS} sub/.vscode/s.json
        git add -A; git commit -qm 2; git switch -q main""")


def stopped(box, line, advice="stile approve", **options):
    cwd = options.get("cwd", ".")
    before = box.outside(STATE, cwd=cwd).stdout
    result = box.inside(line, status=None, **options)
    assert result.status != 0 and advice in result.summary, result.stderr
    assert box.outside(STATE, cwd=cwd).stdout == before
    return result


def passes_once_approved(box, line, **options):
    stopped(box, line, **options)
    shown = box.stile("approve", "--yes", cwd=options.get("cwd", ".")).stdout
    assert not box.inside(line, **options).summary
    return shown


OWN_COMMIT = "echo m >m; git add m; git commit -qm m"


@pytest.mark.parametrize("setup, line", [
    ("", "git switch next"),
    ("", "git -c checkout.workers=2 -c checkout.thresholdForParallelism=1 checkout -b t next"),
    ("git config alias.co checkout", "git co next"),
    ("", "git reset --hard next"),
    ("", "git restore -s next -SW .; git commit -qm r"),
    (OWN_COMMIT, "git merge --no-edit next"),
    (OWN_COMMIT, "git pull --rebase . next"),
    (OWN_COMMIT, "git cherry-pick next"),
    ("git switch -q next", "git revert --no-edit HEAD; git revert --no-edit HEAD"),
])
def test_a_command_is_whole_or_nothing(box, branches, setup, line):
    box.outside(setup or "true")
    passes_once_approved(box, line)
    box.outside("""git diff-files --quiet; test -z "$(git status -s)"
        git diff --quiet next -- . :!m""")


def test_restoring_only_the_worktree_and_applying_a_mail(box, branches):
    box.outside(f"""git switch -qc t; echo 3 | tee a {SETTINGS}; git commit -qam 3
        git format-patch -1 --stdout >~/mail; git switch -q main""")
    stopped(box, "git restore -s next .")
    passes_once_approved(box, "git am ~/mail")
    box.outside("git diff --quiet t; git diff-files --quiet")


def test_a_reset_that_trusts_the_index_is_told_to_refresh_it(box, branches):
    stopped(box, "git reset --keep next", "run `git status`")
    box.stile("approve", "--yes")
    box.inside("git status; git reset --keep next; git diff --quiet next")


def test_one_approval_covers_all_steps_of_a_rebase(box, branches):
    box.outside(f"""git switch -qc base; {OWN_COMMIT}; git switch -q main
        for n in 3 4 5; do echo $n | tee a {SETTINGS}; git commit -qam $n; done; echo dirty >z""")
    shown = passes_once_approved(box, "git rebase --autostash base")
    assert all(f"\n+{n}\n" in shown for n in "134")
    assert (box.read(SETTINGS), box.read("m"), box.read("z")) == ("5\n", "m\n", "dirty\n")


def test_a_rebase_that_meets_a_conflict_is_put_back_too(box, branches):
    box.outside(f"echo 3 >a; git commit -qam 3; {OWN_COMMIT}")
    stopped(box, "git rebase next")


def test_a_stash_loses_nothing(box, branches):
    box.outside(f"echo mine | tee a {SETTINGS} .mcp.json untracked")
    passes_once_approved(box, "git stash -u")
    assert box.read(SETTINGS) == "1\n" and absent(box.path(".mcp.json"))
    assert not box.inside("git stash pop").summary
    assert box.read(SETTINGS) == box.read(".mcp.json") == box.read("a") == "mine\n"


def test_versions_that_were_on_disk_need_no_approval(box, branches):
    box.inside("true")
    box.outside(f"echo mine >{SETTINGS}")
    box.inside(f"git stash; grep -x 1 {SETTINGS}; git stash pop; grep -x mine {SETTINGS}")


def test_a_version_that_a_run_wrote_does_not_count(box, branches):
    box.inside("true")
    box.inside(f"echo run >{SETTINGS}; git commit -qam run", flags=["--allow-protected", ".claude"])
    box.inside("git switch -q --detach HEAD~")
    stopped(box, "git switch main")


def test_an_approval_is_of_those_bytes_and_that_mode_at_that_path(box, branches):
    passes_once_approved(box, "git switch next")
    box.inside("git switch main")
    for mode, text, path in [(644, "x", SETTINGS), (755, 2, SETTINGS), (644, 2, ".mcp.json")]:
        commit = box.inside(f"""export GIT_INDEX_FILE=$TMPDIR/i; git read-tree main
            blob=$(echo {text} | git hash-object -w --stdin)
            git update-index --add --cacheinfo 100{mode},$blob,{path}
            git commit-tree -m crafted $(git write-tree)""").stdout.strip()
        stopped(box, f"git reset --hard {commit}")


def test_the_file_stays_in_place_until_its_version_is_known(box, branches):
    box.outside(f"""echo 'z filter=look' >.git/info/attributes
        git config filter.look.smudge 'cat {SETTINGS} .envrc >$TMPDIR/seen; cat'""")
    assert box.inside("no 'git switch next'; cat $TMPDIR/seen").stdout == "1\n1\n"


def test_a_killed_git_is_put_back(box, branches):
    box.outside("""echo 'z filter=end' >.git/info/attributes
        git config filter.end.smudge 'kill -9 $PPID'""")
    stopped(box, "git switch next")


def test_a_known_symlink_brings_no_new_contents(box, branches):
    box.outside("""echo 1 >shared; git add shared; git commit -qm s; git switch -qc link
        ln -sf shared .envrc; git commit -qam l; git switch -q main""")
    assert "symlink to shared" in passes_once_approved(box, "git switch link")
    box.inside("git switch main; git switch link; no 'echo x >shared'; git switch main")
    box.inside("echo 2 >shared")
    stopped(box, "git switch link")


def test_a_known_symlink_waits_until_its_target_is_closed(box, branches):
    box.outside("""echo 1 >shared; git add shared; git commit -qm s; git switch -qc link
        ln -sf shared .envrc; git commit -qam l; git switch -q main""")
    passes_once_approved(box, "git switch link")
    box.inside("git switch main")
    stopped(box, "exec 3>>shared; git switch link", "open for writing")


@pytest.fixture
def paused(box, branches):
    """A rebase runs its editor after it has changed `a`, and is stopped at its next step."""
    box.outside(f"""echo 3 >a; git commit -qam 3; echo 4 >{SETTINGS}; git commit -qam 4
        git branch later; git reset -q --hard HEAD~2; {OWN_COMMIT}""")
    todo = box.write("todo", "reword later~\npick later\n")
    box.env["GIT_SEQUENCE_EDITOR"] = f"cp {todo}"
    return "git rebase -i --autostash HEAD"


def test_an_edit_made_meanwhile_stays_and_so_does_the_stash(box, paused):
    box.outside("echo dirty >a")
    stopped(box, f"GIT_EDITOR=true {paused}")
    result = box.inside(f"GIT_EDITOR='echo edit >a; :' {paused}", status=None)
    assert "another program has changed a file" in result.summary
    assert box.read("a") == "edit\n"
    assert box.outside("git rebase --quit >&2; git show stash:a").stdout == "dirty\n"


def test_a_link_does_not_come_back_to_new_contents(box, branches):
    box.outside(f"""echo 1 >sub/t; ln -s t sub/.envrc; git add -A; git commit -qm l
        git switch -qc t; git rm -q sub/.envrc; echo 2 >{SETTINGS}; git commit -qam t
        git switch -q main; echo 'z filter=edit' >.git/info/attributes
        git switch -q t; echo 2 >z; git commit -qam z; git switch -q main
        git config filter.edit.smudge 'test -z "$EDIT" || echo run >sub/t; cat'""")
    stopped(box, "git switch t")
    assert "not all" in box.inside("EDIT=1 git switch t", status=None).summary
    assert not os.path.lexists(box.path("sub/.envrc"))


def test_a_file_does_not_come_back_into_another_folder(box, branches):
    box.outside("""git switch -q next; git rm -qr sub; git commit -qm r; git switch -q main
        mkdir mine; touch sub/untracked; echo 'z filter=swap' >.git/info/attributes
        git config filter.swap.smudge 'rm -r sub; mv mine sub; cat'""")
    assert "not all" in box.inside("git switch next", status=None).summary
    assert absent(box.path("sub/.vscode/s.json"))


def test_what_is_swapped_in_while_git_writes_is_not_the_users(box, branches):
    passes_once_approved(box, "git switch next")
    box.inside("git switch main")
    box.write("switch", """import os
open(".git/index.lock", "x").close()
os.unlink("sub/.vscode/s.json")
fd = os.open("sub/.vscode/s.json", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
os.write(fd, b"2\\n")
assert os.system("rm -r sub && ln -s $TMPDIR sub") == 0
os.close(fd)
print("closed", flush=True)
os.unlink(".git/index.lock")""")
    result = box.inside("""mkdir $TMPDIR/.vscode; echo run >$TMPDIR/.vscode/s.json
        ln -s /usr/bin/python3 git; ./git switch || true""")
    assert result.stdout == "closed\n", result.stderr
    box.outside("""rm sub; git restore .; git switch -qc t; echo run >sub/.vscode/s.json
        git commit -qam run; git switch -q main""")
    stopped(box, "git switch t")


def test_an_unreadable_file_comes_back_under_no_other_name(box, branches):
    box.filesystem(denyRead=["z"])
    stopped(box, "git reset --hard next", audit=True)
    assert not box.audit(op="rename", to=box.path("z"))


def test_a_folder_named_objects_is_put_back(box, branches):
    box.outside("""git clone -q . x.git/w; cd x.git/w; git switch -q next; mkdir objects
        echo m >objects/m; git add -A; git commit -qm m; git switch -q main""")
    box.filesystem(allowWrite=[str(box.project)])
    passes_once_approved(box, "git switch next", cwd=box.path("x.git/w"))


def test_no_approval_lifts_a_deny(box, branches):
    box.filesystem(denyWrite=["z"])
    assert "approve" not in stopped(box, "git switch next", "was put back").summary
    box.filesystem(denyWrite=[])
    passes_once_approved(box, "git switch next")


def test_what_git_made_under_deny_delete_is_taken_away_again(box, branches):
    box.filesystem(denyDelete=["old", "new"])
    stopped(box, "git switch next", "was put back")


def test_putting_back_makes_no_readable_copy_of_a_denied_file(box, branches):
    box.outside("ln a secret")
    box.filesystem(denyRead=["secret"])
    result = box.inside("no 'git reset --hard next'; cat a", status=None)
    assert result.stdout == "2\n" and "not all could be put back" in result.summary


@pytest.mark.parametrize("setup, path", [
    ("git config core.hooksPath hooks", "hooks/lib/common"),
    ("mkdir -p .husky/_; echo : >.husky/_/pre-push; git config core.hooksPath .husky/_",
     ".husky/pre-push"),
])
def test_tracked_hooks_need_approval(box, branches, setup, path):
    box.outside(f"""{setup}; mkdir -p hooks/lib; echo 1 >{path}; git add -A; git commit -qm h
        git switch -qc t; mkdir hooks/new; echo 2 | tee a hooks/new/f {path}
        git add -A; git commit -qm h; git switch -q main""")
    passes_once_approved(box, "git switch t")
    assert box.read(path) == "2\n"
    box.inside(f"git switch main; echo 2 >{path} || true")
    assert box.read(path) == "1\n"


def test_in_a_linked_worktree(box, branches):
    box.outside("git worktree add -q --detach w")
    box.filesystem(allowWrite=[str(box.project)])
    passes_once_approved(box, "git switch next", cwd=box.path("w"))


def test_undo_and_replay_follow_it(box, branches):
    before = box.outside(STATE).stdout
    passes_once_approved(box, "git switch next", flags=["--undoable"], audit=True)
    assert box.audit(op="rename", verdict="allow", to=box.path(SETTINGS))
    assert SETTINGS not in box.stile("replay", str(box.log)).stdout
    box.stile("undo")
    assert box.outside(STATE).stdout == before


@pytest.mark.parametrize("version, hashes", [(2, "sha1"), (4, "sha256")])
def test_a_refreshed_index_is_no_later_edit(box, version, hashes):
    refresh = "touch -d @$RANDOM a; git status"
    box.outside(f"""git init -q --object-format={hashes}; echo 1 >a; git add a
        git update-index --index-version {version}""")
    for name in "bc":
        box.inside(f"echo {name} >{name}; git add {name}", flags=["--undoable"])
        box.outside(refresh)
    box.outside("git add --chmod=+x a")
    assert ".git/index" in box.stile("undo", status=1).stderr
    box.outside("git add --chmod=-x a")
    box.stile("undo", "--from", "1")
    assert box.outside("git ls-files; ls").stdout == "a\na\n"


def test_an_approval_holds_in_a_live_session(box, branches):
    box.settings = None
    try:
        passes_once_approved(box, "git switch next", flags=["--session", "s"])
    finally:
        box.stile("session", "end", "s")


def test_approve_asks_and_shows_only_text(box, branches):
    assert "nothing to approve" in box.stile("approve").stderr
    box.outside(f"""git switch -q next; printf '\\033[2J\\0hidden\\n' >{SETTINGS}; git commit -qam e
        git switch -q main""")
    stopped(box, "git switch next")
    assert "outside the sandbox" in box.inside("stile approve --yes", status=125).stderr
    assert "+\\x1b[2J\\x00hidden" in box.stile("approve", status=1).stdout
    stopped(box, "git switch next")
    terminal = Terminal(box, "stile", "approve")
    terminal.expect("[y/N]")
    terminal.type("y\n")
    terminal.expect("approved; run")
    box.inside("git switch next")


def test_the_first_format_of_the_store_is_read(box):
    sample = Path(__file__).parent.parent / "samples/checkouts-1"
    store = Path(box.mkdir("~/.local/state/stile/checkouts-1"))
    for record in sample.glob("wanted-*"):
        shutil.copy(record, store)
    assert "+layout node\n" in box.stile("approve", "--yes", cwd="/").stdout
    assert sorted(os.listdir(store)) == [known.name for known in sorted(sample.glob("known-*"))]
