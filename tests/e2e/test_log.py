"""`stile log`: reading audit logs, a run's net effect, and the page."""

import html
import json
import os
import re
import shutil

import pytest

from harness import ROOT, snapshot
from harness.logs import HOSTILE_NAMES, START, call, started, write_log

SAMPLE = (ROOT / "tests/samples/audit-format-1.jsonl").read_text()
SAMPLE_SHOWN = """\
$ make 'two words'
in /home/me/project, 2026-01-02 03:04:05 UTC, 2.4 s, status 2
this log cannot show: commands, sizes and digests, requests, bytes sent and received

/usr/bin/cc
  made       out/a.o
  made       out/caf\\xe9\\x0a

/usr/bin/curl
  reached    example.com:443
  refused    resolve example.org: not in allowedDomains (built-in)

/usr/bin/make
  made       latest
  made       out/
  made       out/.envrc
  made       out/b.o
  made       pipe
  changed    run.sh  (attributes)
  moved      doc/ -> docs/
  deleted    doc/old.md
  flagged    out/.envrc  (a protected name; read it before you use it)
  bound      127.0.0.1:8080
  refused    write /home/me/notes: not in allowWrite (built-in)
  refused    read /home/me/project/.env: **/.env (settings.json:4)
  refused    signal process 1: processes outside the run (built-in)

/usr/bin/sed
  changed    main.c

7 made, 2 changed, 1 moved, 1 deleted, 1 flagged, 4 refused (refused reads may be missing), \
1 routine (see --denied)
"""


def show(box, text, *flags, **options):
    return box.stile("log", box.write("~/log", text), *flags, **options)


def listed(box, log=None):
    lines = box.stile("log", log or box.log, "--json").stdout.split("\n")[:-1]
    return list(map(json.loads, lines))


def effect(box):
    return {(item["kind"], *(os.path.relpath(item[key], box.project)
                             for key in ("from", "path") if key in item))
            for item in listed(box)}


class TestReading:
    def test_a_log_of_format_1_goes_on_opening(self, box):
        result = show(box, SAMPLE)
        assert (result.stdout, result.stderr) == (SAMPLE_SHOWN, "")

    def test_it_takes_a_pipe_and_what_an_editor_saves(self, box):
        saved = "\ufeff" + SAMPLE.replace("\n", "\r\n\r\n").rstrip()
        result = box.stile("log", "-", input=saved)
        assert (result.stdout, result.stderr) == (SAMPLE_SHOWN, "")

    @pytest.mark.parametrize("tail", ["", "\n", "\0" * 100])
    def test_a_cut_off_log_opens_and_says_so(self, box, tail):
        result = show(box, SAMPLE[:SAMPLE.index("example.org")] + tail)
        assert "log:19: the log is cut off" in result.stderr
        assert "example.com:443" in result.stdout and "no end on record" in result.stdout

    def test_a_run_that_follows_a_cut_is_shown_too(self, box):
        box.run("touch", "first", audit=True)
        box.log.write_bytes(box.log.read_bytes()[:-5])
        box.run("touch", "second", audit=True)
        assert [(item["run"], os.path.basename(item["path"])) for item in listed(box)] == [
            (1, "first"), (2, "second")]

    @pytest.mark.parametrize("line, cause", [
        ('{"op":"write",,}', "it is not JSON at column 15"),
        ('{"op":"write","pa', "it breaks off"),
        ('{"op":"write","verdict":"allow"}', 'it has no valid "path"'),
        ('{"op":"write","verdict":"maybe","path":"/a"}', 'it has no valid "verdict"'),
        ('{"op":"write","verdict":"allow","path":7}', 'it has no valid "path"'),
        ('{"op":"write","verdict":"allow","path":"/a\\u0000b"}', "it is not JSON"),
    ])
    def test_a_broken_record_is_named_by_its_line(self, box, line, cause):
        lines = SAMPLE.split("\n")
        result = show(box, "\n".join([*lines[:4], line, *lines[4:]]), status=125)
        assert f"log:5: broken record: {cause}" in result.stderr

    @pytest.mark.parametrize("command", ["log", "suggest", "replay"])
    def test_what_is_no_log_of_ours_is_refused(self, box, command):
        for path, cause in [
            (write_log(box, {**START, "format": 2, "argv": {}}), "format 2"),
            (box.write("empty"), "it is empty"),
            (box.write("text", "hello\n"), "not an audit log"),
            (box.write("packed", os.fsdecode(b"\x1f\x8b\x08\0")), "zcat"),
            (box.write("part", SAMPLE.split("\n", 1)[1]), 'no "start"'),
            ("/dev/zero", "not an audit log"), (".", "Is a directory"), ("nil", "No such file"),
        ]:
            result = box.stile(command, path, status=125)
            assert cause in result.stderr and result.stdout == ""
        assert "name a log" in box.stile(command, status=125).stderr
        assert "Examples:" in box.stile(command, "--help").stdout

    def test_later_fields_and_operations_are_passed_over(self, box):
        log = write_log(box, START, call("write", "/p/a", later={"x": [1.5, None, "]"]}),
                        call("clone", "/p/b"))
        shown = box.stile("log", log).stdout
        assert "1 changed" in shown and "1 that only a newer stile can show" in shown

    def test_a_line_can_be_of_any_length_and_a_path_of_any_depth(self, box):
        path = "/p" + "/dd" * 100_000
        log = write_log(box, START, call("mkdir", path), call("rename", "/p/dd", to="/p/e"))
        assert [item["path"] for item in listed(box, log)] == ["/p/e", "/p/e" + path[5:]]

    def test_memory_follows_the_paths_that_stay(self, box):
        def peak(count):
            log = write_log(box, START, *(call(op, f"/p/{i}") for i in range(count)
                                          for op in ("mkdir", "delete")))
            return int(box.python_outside("""
                import resource, subprocess, sys
                subprocess.run(["stile", "log", sys.argv[1]], stdout=subprocess.DEVNULL, check=True)
                print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
            """, log).stdout)
        box.env["ASAN_OPTIONS"] += ":quarantine_size_mb=0:thread_local_quarantine_size_kb=0"
        assert peak(60_000) < peak(1) + 2048


RANDOM_CHANGES = """
    import ctypes, os, random, shutil, sys
    pick = random.Random(sys.argv[1])
    names = ["a", "b", "c", "a.b", "d\\udcff"]
    def path():
        top = os.environ.get("TMPDIR", ".") if pick.random() < .1 else "."
        return os.path.join(top, *pick.choices(names, k=pick.choice([1, 1, 2, 2, 3])))
    def write(mode):
        with open(path(), mode) as file:
            file.write(str(pick.random()))
    def exchange():
        ctypes.CDLL(None).renameat2(-100, os.fsencode(path()), -100, os.fsencode(path()), 2)
    def chmod_after_unlink():
        with open(name := path()) as file:
            os.unlink(name)
            os.fchmod(file.fileno(), os.fstat(file.fileno()).st_mode)
    steps = [lambda: write("w"), lambda: write("a"), lambda: os.makedirs(path())]
    if sys.argv[2] == "all":
        steps += [lambda: os.rename(path(), path())] * 4 + [
            lambda: os.unlink(path()), lambda: os.rmdir(path()), exchange, chmod_after_unlink,
            lambda: os.link(path(), path(), follow_symlinks=False),
            lambda: os.symlink("/nil/nil", path()), lambda: os.chmod(path(), 0o750),
            lambda: pick.random() < .2 and shutil.rmtree(path())]
    for _ in range(int(sys.argv[3])):
        try:
            pick.choice(steps)()
        except OSError:
            pass
"""


def tree(box):
    return {os.path.join(box.project, name): (entry["mode"], entry["content"])
            for name, entry in snapshot(box.project).items() if name != "."}


class TestEffect:
    @pytest.mark.parametrize("seed", range(int(os.environ.get("STILE_TEST_SEEDS", 12))))
    def test_it_leads_from_the_tree_before_to_the_tree_after(self, box, seed):
        box.python_outside(RANDOM_CHANGES, f"before {seed}", "growth", 80)
        before = tree(box)
        box.python(RANDOM_CHANGES, seed, "all", 60 + seed % 4 * 100, audit=True)
        after = tree(box)
        items = listed(box)
        deleted = {item["path"] for item in items if item["kind"] == "deleted"}
        present = {item["path"]: item for item in items if item["kind"] != "deleted"}
        assert items and set(present) <= set(after)

        # Each entry is new or comes from one entry of the tree before, and nothing else is lost.
        origins = {str(box.project): str(box.project)}
        replaced = set()
        for path, (mode, content) in sorted(after.items()):
            item = present.get(path, {})
            folder, name = os.path.split(path)
            inherited = f"{origins[folder]}/{name}"
            origins[path] = None if item.get("kind") == "made" else item.get("from", inherited)
            if item:
                assert item.get("folder", False) == (mode[0] == "d")
            if item.get("replaces"):
                replaced.add(inherited)
            if origins[path] and not item.get("written"):
                assert content == before[origins[path]][1]
                assert mode == before[origins[path]][0] or item["attributes"]
        kept = [origin for path, origin in origins.items() if origin and path in after]
        told = [*kept, *deleted, *replaced]
        for path in sorted(set(before) - set(told)):
            assert os.path.dirname(path) in deleted
            deleted.add(path)
        assert len(told) == len(set(told)) and set(told) <= set(before)

    def test_what_came_and_went_or_failed_is_left_out(self, box):
        box.write("full/kept")
        box.write("there-and-back")
        box.inside("""
            mkdir -p a/b; touch a/b/c "$TMPDIR/private"; mv a z; rm -r z; no 'rmdir full'
            mv there-and-back x; mv x there-and-back
        """, audit=True)
        assert effect(box) == set()
        assert "no lasting change, nothing refused" in box.stile("log", box.log).stdout

    @pytest.mark.parametrize("deny, reads, total", [
        ("~/secret", "kernel", "no refusal logged (refused reads may be missing)"),
        ("~/secret", "reported", "nothing refused"), ("**/.env", "supervisor", "nothing refused")])
    def test_it_claims_that_nothing_was_refused_only_if_reads_were_watched(self, box, deny, reads,
                                                                           total):
        flag = "--report-reads" if reads == "reported" else "--no-report-reads"
        box.run("true", flags=["--deny-read", deny, flag], audit=True)
        assert box.audit(op="start", reads=reads)
        assert box.stile("log", box.log).stdout.endswith(f"no file changed, {total}\n")

    def test_renames_are_carried_through(self, box):
        for name in ["old/kept", "old/edited", "old/lost", "saved", "binned"]:
            box.write(name, "x")
        box.inside("""
            echo >>old/edited; touch old/added; mv old new; rm new/lost
            sed -i s/x/y/ saved; mv binned "$TMPDIR"
            mkdir "$TMPDIR/stage"; touch "$TMPDIR/stage/file"; mv "$TMPDIR/stage" .
        """, audit=True)
        assert effect(box) == {
            ("moved", "old", "new"), ("changed", "new/edited"), ("made", "new/added"),
            ("deleted", "old/lost"), ("changed", "saved"), ("deleted", "binned"),
            ("made", "stage"), ("made", "stage/file")}

    def test_large_folders_are_folded_unless_all_is_asked_for(self, box):
        packages = [f"/p/node_modules/{i}" for i in range(50)]
        paths = ["/p/lock", "/p/node_modules", *packages, *(f"{name}/x" for name in packages)]
        log = write_log(box, START, *(call("mkdir", path) for path in paths))
        assert box.stile("log", log).stdout.split("\n")[5:] == [
            "  made       lock/", "  made       node_modules/  and 100 in it", "",
            "102 made, no refusal logged (refused reads may be missing); --all lists each", ""]
        assert box.stile("log", log, "--all").stdout.count("  made  ") == 102

    def test_denied_shows_every_refusal_and_nothing_else(self, box):
        shown = show(box, SAMPLE, "--denied").stdout
        assert shown.count("  refused  ") == 5 and "made" not in shown and "reached" not in shown

    def test_hostile_names_are_whole_in_json_and_harmless_on_a_terminal(self, box):
        box.run("touch", *HOSTILE_NAMES, *(f"../{name}" for name in HOSTILE_NAMES), audit=True,
                status=1)
        assert effect_paths(box) == {str(box.path(name)) for name in HOSTILE_NAMES}
        for command in (["log"], ["log", "--denied"], ["suggest"], ["replay", "-s", "{}"]):
            result = box.stile(*command, box.log, status=None)
            assert result.stdout and (result.stdout + result.stderr).replace("\n", "").isprintable()


def effect_paths(box):
    return {item["path"] for item in listed(box) if item["kind"] == "made"}


# Stands in for a user: types into the filter, and reports the rows before and after.
DRIVER = """<script>
const rows = () => [...document.querySelectorAll("#tree .name")].map(e => e.textContent.trim());
const first = rows();
document.getElementById("text").value = "FILE-4321.";
document.getElementById("text").dispatchEvent(new Event("input", {bubbles: true}));
const texts = id => [...document.querySelectorAll(`#${id} .name`)].map(e => e.textContent.trim());
document.body.textContent = JSON.stringify(
    [first, rows(), texts("commands"), document.images.length, window.hit]);
</script>"""


class TestPage:
    def test_it_is_private_self_contained_and_holds_names_as_data(self, box):
        log = write_log(box, START, *(call("mkdir", f"/p/{name}") for name in HOSTILE_NAMES),
                        call("mkdir", "/p/</script><!--"))
        assert box.stile("log", log, "--html", "page.html").stdout == ""
        page = box.read("page.html")
        assert box.path("page.html").stat().st_mode & 0o777 == 0o600
        assert page.count("</script>") == 2 and not re.search(r"<img|<!--|https?:|innerHTML", page)
        run, = json.loads(re.search('application/json">(.*?)</script>', page)[1])
        assert "<img src=x onerror=hit=1>" in [change[4] for change in run["changes"]]

    def test_it_overwrites_neither_the_log_nor_where_a_link_leads(self, box):
        box.write("~/precious", "kept")
        box.inside("ln -s ~/precious page.html", audit=True)
        log = box.log.read_bytes()
        assert "left alone" in box.stile("log", box.log, "--html", "page.html", status=125).stderr
        assert "log itself" in box.stile("log", box.log, "--html", box.log, status=125).stderr
        assert (box.read("~/precious"), box.log.read_bytes()) == ("kept", log)

    @pytest.mark.timeout(180)
    def test_a_browser_shows_and_filters_100000_paths(self, box):
        if not shutil.which("chromium", path=box.env["PATH"]):
            pytest.skip("chromium is not installed; it is too large for CI")
        log = write_log(box, START, started(7, 1, "<img src=x onerror=hit=1>"),
                        call("write", "/p/<img src=x onerror=hit=1>"),
                        *(call("write", f"/p/many/file-{i}.js", pid=7) for i in range(100_000)))
        page = box.stile("log", log, "--html", "-").stdout
        shown = box.execute("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom",
                            "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
                            "--disable-background-networking", "--window-size=1200,900",
                            box.write("page.html", page + DRIVER).as_uri(), timeout=150).stdout
        assert json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.S)[1])) == [
            ["\u25be ./", "<img src=x onerror=hit=1>", "\u25b8 many/"],
            ["\u25be ./", "\u25be many/", "file-4321.js"],
            ["\u25be $ '<img src=x onerror=hit=1>'", "many/file-4321.js"], 0, None]
