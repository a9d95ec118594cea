"""No repository, old or new, can be given a hook, a setting or a step that runs a program."""

import itertools
import os

import pytest

from harness import absent

HOOK = "mkdir -p x/hooks; echo x >x/hooks/post-receive"
CONFIG = "mkdir -p x; echo '[core] fsmonitor = ./x' >x/config"
STEP = "mkdir -p x/rebase-merge; echo 'exec ./x' >x/rebase-merge/git-rebase-todo"
LINKED_HOOKS = "mkdir -p x; ln -s ../later x/hooks"
LINKED_LOG = "mkdir -p x/logs; ln -s ~/.bashrc x/logs/HEAD"
PREPARED = [HOOK, CONFIG, STEP, LINKED_HOOKS, LINKED_LOG]
MARKERS = {"HEAD": "echo 'ref: refs/heads/m' >x/HEAD", "objects": "mkdir x/objects",
           "refs": "touch x/refs"}


def put(text, path):
    """A line that writes a file through one descriptor, as git writes its pointers."""
    return f"printf '%s\\n' '{text}' >$TMPDIR/text && cp $TMPDIR/text {path}"


def test_hooks_take_only_samples(box):
    box.repo(".")
    box.write(".git/hooks/post-merge", "old", 0o644)
    box.inside("touch .git/hooks/{a.sample,docs.url}; echo x >f; rm .git/hooks/update.sample")
    box.refused("echo x >.git/hooks/update", "ln f .git/hooks/update", "mv f .git/hooks/update",
                "ln -s ../../f .git/hooks/update", "mkdir .git/hooks/d", "mv .git/hooks h",
                "chmod +x .git/hooks/post-merge", "rm .git/hooks/post-merge",
                "ln .git/hooks/post-merge g", "mkdir -p .GIT/Hooks && echo x >.GIT/Hooks/update",
                "mkdir -p .git/modules/a/b/hooks && echo x >.git/modules/a/b/hooks/update")
    assert absent(box.path(".git/hooks/update"), box.path("g"))
    assert box.path(".git/hooks/post-merge").stat().st_mode & 0o777 == 0o644


def test_config_changes_only_as_a_whole_and_harmlessly(box):
    box.repo(".")
    before = box.read(".git/config")
    assert "core.pager" in box.refused("git config core.pager ./x").summary
    box.refused("sh -c 'echo [x >.git/config'", put("[core] pager = x", ".git/config"),
                put("[core] pager = x", ".git/config.worktree"), "truncate -s 9 .git/config",
                "ln .git/config alias", "ln -sf ../a .git/config", "rm .git/config", "mv .git g",
                "git config core.worktree $HOME", "git config core.worktree hooks")
    assert box.read(".git/config") == before
    assert absent(box.path(".git/config.worktree"))
    box.inside("git config core.worktree ..; " + put("[user] name = a", ".git/config"))
    assert box.read(".git/config") == "[user] name = a\n"


def test_refused_closes_leave_room_for_more(box):
    box.repo(".")
    box.python("""
import os
def write(text):
    fd = os.open(".git/config", os.O_WRONLY | os.O_TRUNC)
    os.write(fd, text)
    os.close(fd)
for text in [b"[core] pager = x"] * 100 + [b"#" * ((4 << 20) + 1)]:
    try:
        write(text)
    except PermissionError:
        continue
    raise SystemExit("not refused")
write(b"#" * (4 << 20))
""")
    assert box.path(".git/config").stat().st_size == 4 << 20


def test_a_process_can_stage_eight_files_at_once(box):
    result = box.python("""
import errno, os
def stage(n):
    os.mkdir(str(n))
    return os.open(f"{n}/.git", os.O_WRONLY | os.O_CREAT)
held = [stage(n) for n in range(8)]
try:
    stage(8)
    raise SystemExit("not refused")
except OSError as error:
    assert error.errno == errno.EMFILE
""")
    assert box.read("7/.git") == ""
    assert "a process may have 8 control files open" in result.summary


@pytest.mark.parametrize("text, kept", [("[user] name = a", True), ("[core] pager = x", False)])
def test_a_file_that_is_never_closed_is_judged_at_the_end(box, text, kept):
    box.repo(".")
    result = box.python("import os, sys; os.write(os.open('.git/config', os.O_WRONLY | os.O_TRUNC),"
                        " sys.argv[1].encode())", text)
    assert (box.read(".git/config") == text) == kept
    assert ("core.pager" in result.summary) != kept


@pytest.mark.parametrize("prepare, last", list(itertools.product(PREPARED, MARKERS)))
def test_a_prepared_folder_cannot_be_completed(box, prepare, last):
    box.inside("; ".join([prepare] + [MARKERS[name] for name in MARKERS if name != last]))
    box.refused(MARKERS[last], f"touch f && mv f x/{last}")
    assert absent(box.path("x") / last)
    box.inside("rm -rf x/hooks x/config x/rebase-merge x/logs; " + MARKERS[last])


@pytest.mark.parametrize("prepare", PREPARED)
def test_nothing_can_lead_to_a_prepared_folder(box, prepare):
    box.inside(f"{prepare}; mkdir r clean; git init -q q; mkdir q/.git/modules")
    box.refused("mv x r/.git", "ln -s ../x r/.git", put("gitdir: ../x", "r/.git"),
                "echo 'gitdir: ../x' >p && mv p r/.git", put("../../x", "q/.git/commondir"),
                "mv x q/.git/modules/x")
    assert absent(box.path("r/.git"), box.path("q/.git/commondir"))
    box.inside(put("gitdir: ../later/x", "r/.git") + """
        mkdir d; mv x d; no 'mv d later'; no 'ln -s d later'; mv clean later""")


def test_a_pointer_from_an_earlier_run_vouches_for_nothing(box):
    box.inside("mkdir r; " + put("gitdir: ../x", "r/.git"))
    box.inside(f"{HOOK}; mkdir x/objects x/refs; touch r/f; no 'touch x/HEAD'")


def test_an_unsearchable_folder_vouches_for_nothing(box):
    box.inside(f"{HOOK}; git init -q q; mkdir r q/.git/modules; mkdir d; mv x d; chmod 0 d/x\n"
               "mv d q/.git/modules")
    box.refused(put("gitdir: ../q/.git/modules/d/x", "r/.git"))
    assert absent(box.path("r/.git"))


@pytest.mark.parametrize("finish", ["mv x .git", "mkdir x/objects x/refs; touch x/HEAD"])
def test_an_open_descriptor_does_not_follow_a_folder_into_a_repository(box, finish):
    box.inside(f"mkdir x; exec 3>x/config; echo '#' >&3; ln x/config alias; {finish}\n"
               "echo '[core] pager = x' >&3; echo more >>alias")
    assert box.read(".git/config" if "mv" in finish else "x/config") == "#\n"


def test_what_leaves_tmpdir_is_judged(box):
    if os.stat(box.project).st_dev != int(box.inside('stat -c %d "$TMPDIR"').stdout):
        pytest.skip("$TMPDIR is on another file system, so a move is a copy")
    box.inside("""git init -q $TMPDIR/t/r; echo x >$TMPDIR/t/r/.git/hooks/update
        no 'mv $TMPDIR/t t'; rm $TMPDIR/t/r/.git/hooks/update
        mkdir r; no 'ln -s $TMPDIR/t/r/.git r/.git'
        exec 3>>$TMPDIR/t/r/.git/config; mv $TMPDIR/t t; echo '[core] pager = x' >&3""")
    assert "pager" not in box.read("t/r/.git/config")


def test_old_hooks_stay_with_their_repository(box):
    box.repo("r")
    box.outside("git init -q --bare b; echo old | tee r/.git/hooks/update b/hooks/update; mkdir o")
    box.inside("""no 'mv r/.git o/.git'; no 'mv r/.git r/off'; no 'ln -s ../r/.git o/.git'
        rm -r b/HEAD b/objects; mv b c; no 'echo x >c/hooks/update'; no 'rm c/hooks/update'
        no 'mv r $TMPDIR/r'""")
    assert box.read("r/.git/hooks/update") == box.read("c/hooks/update") == "old\n"


@pytest.mark.parametrize("setup, target", [
    ("git config core.hooksPath tools/hooks", "tools/hooks/update"),
    ("git config core.hooksPath .", "pre-commit"),
    ("git config --global core.hooksPath '~/project/tools/hooks'", "tools/hooks/update"),
    ("git config --global core.hooksPath tools/hooks", "tools/hooks/update"),
    ("git config --global include.path project/tools/more", "tools/more"),
    ("git config includeIf.onbranch:x.path ../tools/more", "tools/more"),
    ("git config include.path ../inc; git config -f inc core.hooksPath tools", "tools/update"),
    ("ln -s ../../tools/check .git/hooks/update", "tools/check"),
    ("touch .git/hooks/update; ln .git/hooks/update tools/alias", "tools/alias"),
    ("ln .git/config tools/alias", "tools/alias"),
])
def test_what_a_repository_leads_to_is_guarded(box, setup, target):
    box.repo(".")
    box.outside(f"mkdir -p tools/hooks; {setup}")
    box.inside("touch ok")
    box.refused(f"echo '[core] pager = x' >>{target}", put("[core] pager = x", target))
    assert absent(box.path(target)) or "pager" not in box.read(target)


def test_the_way_to_a_hooks_folder_cannot_be_replaced(box):
    box.repo(".")
    box.outside("git config core.hooksPath w/hooks; mkdir old; ln -s old w")
    box.inside(f"""{HOOK}; no 'ln -sfn x w'; rm w; no 'mv x w'; no 'ln -s x w'
        mkdir -p w/hooks; no 'echo x >w/hooks/update'""")
    assert not os.listdir(box.path("w/hooks"))


def test_a_repository_cannot_be_moved_to_prepared_hooks(box):
    box.repo("d/r")
    box.outside("git -C d/r config core.hooksPath ../hooks")
    box.inside(f"{HOOK}; no 'mv d/r x/r'; mkdir y; mv d/r y/r; no 'mv x/hooks y/hooks'")


def test_a_new_worktree_cannot_bring_hooks_for_a_relative_path(box):
    box.repo(".")
    box.outside("git config core.hooksPath hooks; git worktree add -q w")
    box.inside(f"{HOOK}; no 'cp w/.git x/.git'; no 'mv x/hooks w/hooks'")
    assert absent(box.path("x/.git"))


def test_hiding_a_config_does_not_free_its_hooks(box):
    if box.outside("id -u").stdout == "0\n":
        pytest.skip("root reads every file")
    box.repo("r")
    box.outside("git -C r config core.hooksPath h; mkdir r/h")
    box.refused("chmod 0 r/.git/config")
    box.outside("chmod 0 r/.git/config")
    box.inside("no 'echo x >r/h/update'; chmod 644 r/.git/config; touch r/ok")
    box.inside("cd r/h; chmod 0 ..; no 'echo x >update'; chmod 755 ~/project/r")
    assert not os.listdir(box.path("r/h"))


def test_a_rebase_cannot_be_left_with_a_command(box):
    box.repo(".")
    box.inside("""echo b >b; git add b; git commit -qm b
        GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~""")
    todo = ".git/rebase-merge/git-rebase-todo"
    box.refused(f"echo 'exec ./x' >>{todo}", put("x ./x", todo),
                put("x/y", ".git/rebase-merge/strategy"), "ln -s .. .git/sequencer")
    assert "./x" not in box.read(todo)
    box.inside(put("break", todo))


def test_allow_git_config_guards_the_hooks_folder_that_it_names(box):
    box.repo(".")
    box.filesystem(allowGitConfig=True)
    box.inside("""echo '[core] pager = x' >>.git/config; git config core.hooksPath h; mkdir h
        no 'echo x >h/update'""")


def test_git_cannot_be_made_to_write_through_a_symlink(box):
    box.repo(".")
    box.inside("mkdir d; ln -s ~/.bashrc d/HEAD; ln -s ~/.bashrc link; rm -r .git/logs")
    box.refused("ln -s config .git/MERGE_MSG", "mv link .git/MERGE_MSG", "ln link .git/MERGE_MSG",
                "mv d .git/logs", "ln -s ../d .git/logs",
                "mkdir .git/logs && ln -s ~/.bashrc .git/logs/HEAD")
    assert absent(box.path(".git/MERGE_MSG"), box.path(".git/logs/HEAD"))
    box.inside("mkdir logs; mv link logs/HEAD")
    box.inside("ln -s dangling .git/__file_link1; no 'ln -s config .git/__file_link2'")


@pytest.mark.parametrize("name", ["worktrees/w", "modules/m", "objects/info/commit-graph",
                                  "objects/pack/p.promisor", "refs/remotes", "reftable/t"])
def test_git_cannot_be_made_to_empty_or_overwrite_what_a_symlink_names(box, name):
    box.repo("r")
    top = name.split("/")[0]
    box.inside(f"""mkdir -p $(dirname x/{name} r/.git/{name}); ln -s ~ x/{name}
        no 'ln -s ~ r/.git/{name}'; rm -r r/.git/{top}; no 'mv x/{top} r/.git'
        no 'ln -s ../../x/{top} r/.git'; no 'ln -s testing r/.git/{top}'
        mkdir o; no 'mv x o/.git'; rm x/{name}; mv x o/.git""")
    assert absent(box.path("r/.git") / top)


@pytest.mark.parametrize("name", ["1a" * 20, "1A" * 32])
def test_no_folder_waits_for_a_ref_that_is_written_to_commondir(box, name):
    box.repo(".")
    box.inside(f"""mkdir -p x/{name} o; no 'mkdir .git/{name}'; no 'mv x/{name} .git'
        no 'mv x o/.git'; git branch {name}; mkdir .git/{name}0""")
    assert absent(box.path(".git") / name, box.path("o/.git"))


def test_a_series_of_patches_cannot_be_left_to_write_a_file(box):
    box.repo(".")
    options = ".git/rebase-apply/apply-opt"
    box.write("bad/apply-opt", " '--build-fake-ancestor=../.bashrc'\n")
    box.write("good", " '--whitespace=fix'\n")
    box.inside(f"""no 'mv bad .git/rebase-apply'; mkdir .git/rebase-apply; cp good {options}
        no 'cp bad/apply-opt {options}'; no 'mv bad/apply-opt {options}'""")
    assert box.read(options) == box.read("good")


def test_an_exchange_is_judged_both_ways(box):
    box.repo("r")
    box.inside(f"{HOOK}; {CONFIG}; mkdir y")
    box.python("""
import ctypes
def exchange(a, b):
    return ctypes.CDLL(None).renameat2(-100, a.encode(), -100, b.encode(), 2)
for a, b in ("x", "r/.git"), ("x/hooks", "r/.git/hooks"), ("x/config", "r/.git/config"):
    assert exchange(a, b) == exchange(b, a) == -1, a
assert exchange("x", "y") == 0
""")
    assert absent(box.path("r/.git/hooks/post-receive"))
    assert "fsmonitor" not in box.read("r/.git/config")


def test_a_repository_deeper_than_path_max_is_guarded(box):
    box.python("""
import os
for _ in range(20):
    os.mkdir("d" * 250)
    os.chdir("d" * 250)
for name in "objects", "refs", "hooks", "HEAD":
    os.mkdir(name)
open("hooks/a.sample", "w").close()
try:
    open("hooks/update", "w")
    raise SystemExit("not refused")
except PermissionError:
    pass
""")


def test_a_run_can_stage_256_files_at_once(box):
    result = box.python("""
import errno, os
for n in range(257):
    os.mkdir(str(n))
    if os.fork() == 0:
        try:
            os.open(f"{n}/.git", os.O_WRONLY | os.O_CREAT)
        except OSError as error:
            os._exit(error.errno)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == (errno.ENFILE if n == 256 else 0)
""")
    assert box.read("255/.git") == ""
    assert "a run may have 256 control files open" in result.summary


def test_racing_the_last_entry_against_a_hook_never_gives_both(box):
    box.python("""
import os, threading
def attempt(start, path):
    start.wait()
    try:
        open(path, "w").close()
    except PermissionError:
        pass
for n in range(300):
    for name in "objects", "refs", "hooks":
        os.makedirs(f"{n}/{name}")
    start = threading.Barrier(2)
    paths = [f"{n}/HEAD", f"{n}/hooks/update"]
    threads = [threading.Thread(target=attempt, args=(start, path)) for path in paths]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sum(map(os.path.exists, paths)) == 1, n
""")
