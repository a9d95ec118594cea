"""--throwaway: nothing is guarded there, what leaves is judged, and the rest is removed."""

import pytest

from harness import absent

BUILD = """git init -q {0}/r; (cd {0}/r; printf '#!/bin/sh\\ntouch ran\\n' >.git/hooks/pre-commit
    chmod +x .git/hooks/pre-commit; git config core.pager x; mkdir .vscode; touch .vscode/a
    git commit -q --allow-empty -m a; test -e ran)
    """


@pytest.mark.parametrize("rule, place", [
    ("trash", "trash"), ("t-*", "t-1"), ("*/tmp", "p/tmp"), ("**/tmp", "p/q/tmp"),
    ("~/t-*", "~/t-1")])
def test_it_holds_hooks_and_is_removed(box, rule, place):
    box.repo()
    box.inside(BUILD.format(place) + f"""no 'mv {place}/r kept'; no 'mv {place} kept'
        no 'ln -s {place}/r/.git p.git && mkdir -p w && ln -s ../p.git w/.git'
        echo x >{place}/f; mv {place}/f f; chmod 0 {place}/r""", flags=["--throwaway", rule])
    assert absent(box.path(place), box.path("kept")) and box.read("f") == "x\n"


def test_the_folder_above_it_cannot_save_it_or_redirect_its_removal(box):
    box.filesystem(throwaway=["p/trash", "q/trash"], allowWrite=["."])
    box.write("mine/trash/f", "x")
    box.inside(BUILD.format("p/trash")
               + "no 'mv p kept'; no 'mv mine q'; ln -s mine q || :; chmod 0 p")
    box.path("p").chmod(0o700)
    assert absent(box.path("p/trash"), box.path("kept")) and box.read("mine/trash/f") == "x"


@pytest.mark.parametrize("flags, cause", [
    (["full"], "already holds something"), (["f*"], "already holds something"),
    (["link"], "link"), (["."], "working directory"), ([".git/hooks"], "git directory"),
    (["empty/x", "--deny-write", "empty"], "under a deny")])
def test_an_unfit_place_is_refused(box, flags, cause):
    box.outside("mkdir full empty; echo x >full/f; ln -s empty link")
    assert cause in box.run("true", flags=["--throwaway", *flags], status=125).stderr
    assert box.read("full/f") == "x\n" and box.path("empty").is_dir()


def test_a_glob_over_a_folder_that_cannot_be_listed_is_refused(box):
    box.write("p/t-1/f", "x")
    box.path("p").chmod(0o100)
    assert "cannot be listed" in box.run("true", flags=["--throwaway", "p/t-*"], status=125).stderr
    box.path("p").chmod(0o700)
    assert box.read("p/t-1/f") == "x"


@pytest.mark.parametrize("victim", ["keeper", "supervisor"])
def test_it_is_removed_when_stile_is_killed(box, victim):
    box.outside(f"""mkfifo ready
        stile run --throwaway trash -c 'mkdir trash; echo $PPID >ready; exec tail -f /dev/null' &
        keeper=$!; read -r supervisor <ready; kill -9 ${victim}
        while [ -e trash ]; do :; done""")


def test_undo_brings_back_what_was_moved_there(box):
    box.write("mine/f", "x")
    box.inside("mkdir trash; mv mine trash", flags=["--throwaway", "trash", "--undoable"])
    assert absent(box.path("mine"), box.path("trash"))
    box.stile("undo")
    assert box.read("mine/f") == "x"


def test_in_a_session_it_lasts_until_the_end(box):
    box.outside("""trap 'stile session end t' EXIT
        stile run --session t --throwaway trash -- git init -q trash/r
        stile run --session t --throwaway trash -- git -C trash/r config core.pager x""")
    assert absent(box.path("trash"))
