"""--deny-delete .git keeps every object, and git still works."""

KEEP = ["--deny-delete", ".git"]
OBJECTS = "git cat-file --batch-all-objects --batch-check"


def test_git_works_and_no_object_is_lost(box):
    box.repo()
    box.outside("git clone -q . ~/up; git -C ~/up commit -q --allow-empty -m up")
    before = set(box.outside(OBJECTS).stdout.splitlines())
    result = box.inside("""echo b >b; git add b; git commit -qm b; git commit -q --amend -m c
        git switch -qc x/y HEAD~; echo c >c; git add c; git commit -qm c; git rebase -q @{-1}
        git switch -q -; git merge -q x/y; git branch -m x/y z; git branch -qd z
        echo d >b; git stash -q; git stash pop -q; git tag t; git tag -d t
        git -c fetch.unpackLimit=1 fetch -q ~/up; git worktree add -q w; git worktree remove w
        git gc -q; git gc -q; git repack -qad; git reflog expire --expire=now --all
        git gc -q --prune=now; git fsck --no-dangling; touch .git/index.lock; rm .git/index.lock
        ! ls -A .git/objects/pack | grep tmp""", flags=KEEP, audit=True)
    assert result.stderr == ""
    assert before < set(box.outside(OBJECTS).stdout.splitlines())


def test_objects_cannot_be_destroyed(box):
    box.repo()
    box.outside("git gc -q; git commit -q --allow-empty -m b; git branch old")
    before = box.outside(f"{OBJECTS}; git log --all").stdout
    box.inside("""for f in .git/objects/??/* .git/objects/pack/*.{pack,idx}; do
            chmod u+w $f; echo x >.git/new
            no ": >$f"; no "rm -f $f"; no "mv $f x"; no "mv .git/new $f"; no "ln $f x"
        done
        no 'mv .git/objects .git/o'; no 'mv .git/objects/pack .git/p'; no 'rm -rf .git'
        cp "$(type -P rm)" $TMPDIR/git; $TMPDIR/git -f .git/objects/??/*""", flags=KEEP)
    assert box.outside(f"git fsck; {OBJECTS}; git log --all").stdout == before


def test_a_rule_inside_the_git_directory_binds_git_too(box):
    box.repo()
    box.outside("git branch old")
    box.refused("git branch -d old", flags=[*KEEP, "--deny-delete", ".git/refs/heads"])
    box.inside("git branch -d old", flags=KEEP)
