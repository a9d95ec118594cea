"""`stile cache` lists and removes the caches of presets, whatever a run has left in them."""

import json
import os
import shutil

import pytest
from harness import absent
from harness.files import snapshot
from harness.site import ROOT


def cache(box, *words, **options):
    return json.loads(box.stile("cache", *words, "--json", **options).stdout)["caches"]


def fill(box, project, script="head -c 100000 /dev/urandom >$CARGO_HOME/a"):
    box.inside(script, flags=["--preset", "cargo"], cwd=box.mkdir(project))


def test_list_shows_the_size_and_the_project_as_text(box):
    assert cache(box) == [] and "no such caches" in box.stile("cache").stdout
    fill(box, "a\x1b[2J")
    [found] = cache(box, "list")
    assert (found["preset"], found["project"]) == ("cargo", str(box.path("a\x1b[2J")))
    assert 100000 <= found["bytes"] < 200000 and os.listdir(found["path"]) == ["a"]
    text = box.stile("cache", "list").stdout
    assert "a\\x1b[2J" in text and "KiB" in text


def test_prune_removes_only_what_is_chosen(box):
    for project in "gone", "here", "old", "new":
        fill(box, project)
    box.path("gone").rmdir()
    os.utime(next(box.path("~/.cache/stile/projects").glob("old-*")), (0, 0))
    foreign = box.write("~/.cache/stile/cargo/notes")

    def names(*words, **options):
        return [os.path.basename(found["project"]) for found in cache(box, *words, **options)]
    assert len(names("prune", "--all", "--dry-run")) == 4
    assert names("prune") == ["gone"]
    assert names("prune", "--older-than", "30d") == ["old"]
    assert names("prune", "--here", cwd="here") == ["here"]
    assert names("list") == names("prune", "--all") == ["new"]
    assert list(box.path("~/.cache/stile").glob("*/*")) == [foreign]


def test_prune_copes_with_a_hostile_tree_and_stays_inside_it(box):
    box.write("~/mine/file", "kept", mode=0o400)
    fill(box, ".", """cd $CARGO_HOME; ln -s ~/mine link; mkfifo fifo; mkdir -p 1/2/3 2/1
        touch 3 1/2/3/a; ln -s ~/mine 1/2/link; chmod 0 1/2/3; chmod 500 1/2; chmod 0 1
        python3 -Sc 'import os\nfor _ in range(15): os.mkdir("d" * 200); os.chdir("d" * 200)'""")
    [found] = cache(box)
    box.python_outside("import os\nfor _ in range(1500): os.mkdir('deep'); os.chdir('deep')",
                       cwd=found["path"])
    before = snapshot(box.path("~/mine"))
    box.stile("cache", "prune", "--all")
    assert os.listdir(box.path("~/.cache/stile/cargo")) == []
    assert snapshot(box.path("~/mine")) == before


def test_a_link_in_the_place_of_a_cache_is_removed_and_not_followed(box):
    fill(box, ".")
    [found] = cache(box)
    shutil.rmtree(found["path"])
    os.symlink(box.write("~/mine/file", "kept").parent, found["path"])
    box.stile("cache", "prune", "--all")
    assert absent(found["path"]) and box.read("~/mine/file") == "kept"


def test_a_run_cannot_say_whose_cache_it_is_or_prune(box):
    fill(box, "other")
    fill(box, ".", "no 'touch ~/.cache/stile/projects/*'; no 'stile cache prune --all'")
    assert len(cache(box)) == 2


def test_a_stored_record_is_read_and_a_cache_without_one_is_kept(box):
    name = "app-2b1788bc9707fbbd"
    box.mkdir(f"~/.cache/stile/npm/{name}")
    assert cache(box, "prune") == [] and cache(box)[0]["project"] is None
    box.write(f"~/.cache/stile/projects/{name}",
              (ROOT / "tests/samples/cache-project-1").read_bytes())
    assert [found["project"] for found in cache(box, "prune")] == ["/nonexistent/app"]


@pytest.mark.parametrize("words", [["clean"], ["prune", "npm"], ["prune", "--older-than", "soon"]])
def test_a_wrong_word_is_named(box, words):
    assert f'"{words[-1]}"' in box.stile("cache", *words, status=125).stderr
