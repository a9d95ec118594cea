"""`stile log`: the tree of commands, and what is listed under each."""

import hashlib
import json

import pytest

from harness.logs import HOSTILE_NAMES, START, call, refusal, started, write_log


def items(box, log, flags=("--by-command",)):
    lines = box.stile("log", log, "--json", *flags).stdout.split("\n")[:-1]
    return list(map(json.loads, lines))


def tree(box, *records, flags=()):
    return box.stile("log", write_log(box, START, *records), *flags).stdout.split("\n")[4:-3]


def test_each_change_and_read_is_under_the_command_that_made_it(box):
    box.write("~/key")
    box.write("~/token")
    box.inside("""
        (printf abc >f); chmod 4755 f; sh -c 'ln -s /etc/passwd l; cat ~/token; ! cat ~/key'
    """, flags=["--deny-read", "~/key", "--audit-reads", "~/token"], audit=True)
    listed = items(box, box.log)
    commands = {item["command"]: item for item in listed if item["kind"] == "ran"}
    found = {(item["kind"], commands[item["command"]]["argv"][0]): item for item in listed}
    assert commands[found["ran", "ln"]["parent"]]["argv"][0] == "sh"
    assert found["made", "ln"]["points_to"] == "/etc/passwd"
    assert found["setuid", "chmod"]["mode"] == "4755"
    assert found["read", "cat"]["target"] == str(box.path("~/token"))
    assert found["refused", "cat"]["target"] == str(box.path("~/key"))
    digest = hashlib.sha256(b"abc").hexdigest()
    assert (found["made", "bash"]["size"], found["made", "bash"]["sha256"]) == (3, digest)
    shown = box.stile("log", box.log, "--all").stdout
    for part in digest, "(link to /etc/passwd)", "setuid     f", "read       ~/token":
        assert part in shown
    assert shown.endswith("2 made, 1 read, 1 setuid, 1 refused\n")


@pytest.mark.parametrize("script", [
    "cp /bin/true q; ./q; rm q", 'cp /bin/true "$TMPDIR/q"; "$TMPDIR/q"', "echo >q; sh ./q; rm q"])
def test_a_program_that_is_dropped_run_and_deleted_is_shown(box, script):
    box.inside(script, audit=True)
    shown = box.stile("log", box.log).stdout
    assert "(written by this run, and gone at its end)" in shown
    assert shown.endswith("\n1 written and run (1 since deleted), nothing refused\n")


def test_a_routine_refusal_is_never_called_nothing(box):
    log = write_log(box, {**START, "reads": "reported"},
                    refusal("read", "~/.ssh", path="/h/.ssh/id", routine=True))
    assert box.stile("log", log).stdout.endswith("changed, 1 refused as routine (see --denied)\n")


def test_forks_execs_in_place_and_reused_pids(box):
    assert tree(box, started(2, 1, "sh"), {"op": "fork", "pid": 3, "ppid": 2},
                call("mkdir", "/p/a", pid=3), started(3, 2, "env"), started(3, 2, "make"),
                started(4, 3, "cc", path="/bin/other", cwd="/p/a"),
                started(4, 2, "ls", new=True), call("mkdir", "/p/b", pid=4)) == [
        "$ sh", "  made       a/", "  $ env", "    $ make", "      $ cc  [/bin/other]  in a/",
        "  $ ls", "    made       b/"]


def test_a_program_cannot_pass_for_another_of_its_name(box):
    assert tree(box, started(2, 1, "/bin/git", path="/usr/bin/git"),
                started(3, 2, "/bin/git", path="/p/bin/git"), started(4, 2, "git", path="/p/git"),
                started(5, 2, "./git", path="/p/git")) == [
        "$ /bin/git", "  $ /bin/git  [bin/git]", "  $ git  [git]", "  $ ./git"]


def test_requests_and_bytes(box):
    place = {"pid": 2, "exe": "/bin/job", "host": "a.test", "port": 443}
    transfer = {"op": "transfer", **place, "sent": 10, "received": 3 << 30, "server_name": "a.test"}
    records = [started(2, 1, "curl"), *[call("connect", None, **place), transfer] * 2,
               {**transfer, "server_name": "b.test"},
               call("request", None, **place, method="GET", url_path="/x")]
    assert [(item["target"], item.get("server_name"), item["count"], item.get("received"))
            for item in items(box, write_log(box, START, *records))[1:]] == [
        ("a.test:443", None, 2, 6 << 30), ("a.test:443", "b.test", 1, 3 << 30),
        ("GET a.test/x", None, 1, None)]
    assert "a.test:443 as b.test  (10 bytes sent, 3 GiB received)" in tree(box, *records)[2]


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_plain_json_has_one_row_for_a_program_and_no_kind_that_needs_commands(box, flags):
    place = {"exe": "/bin/job", "host": "a.test", "port": 443}
    log = write_log(box, START, *(record for pid in (2, 3) for record in (
        started(pid, 1, "job"), call("connect", None, pid=pid, **place),
        {"op": "transfer", "pid": pid, **place, "server_name": "b.test"},
        call("request", None, pid=pid, **place, method="GET"), call("read", "/k", pid=pid),
        call("write", "/p/a", pid=pid, created=pid == 2), call("attrib", "/p/a", mode="4755"),
        refusal("write", "no", path="/x", pid=pid))))
    assert sorted((item["kind"], item.get("count")) for item in items(box, log, flags)) == [
        ("made", None), ("reached", 2), ("refused", 2)]
    assert {"ran", "read", "request", "setuid"} <= {item["kind"] for item in items(box, log)}
    assert "needs --json" in box.stile("log", log, "--by-command", status=125).stderr


def test_a_crowd_shares_a_line_except_for_what_stands_out(box):
    records = [started(2, 1, "make"), *(started(i, 2, "cc", str(i)) for i in range(10, 30)),
               call("mkdir", "/p/a", pid=15), refusal("write", "no", path="/x", pid=20)]
    assert tree(box, *records) == [
        "$ make", "  $ cc 10  (and 18 more like it or below it)", "    made       a/",
        "  $ cc 20", "    refused    write /x: no (built-in)"]
    assert len(tree(box, *records, flags=["--all"])) == 23
    assert len(tree(box, *records, flags=["--denied"])) == 3


def test_a_tree_can_be_of_any_depth(box):
    records = [*(started(i + 1, i, "sh") for i in range(1, 50_001)),
               refusal("write", "no", path="/x", pid=50_001)]
    lines = tree(box, *records)
    assert len(lines) == 34 and lines[-2].strip() == "$ sh  (at depth 50000)"


def test_hostile_words_stay_text(box):
    log = write_log(box, START, *(record for name in [*HOSTILE_NAMES, "</script>"] for record in (
        started(2, 1, name, name, cwd=f"/{name}"), call("symlink", "/p/l", points_to=name),
        {"op": "content", "path": "/p/l", "sha256": name},
        call("request", None, method=name, host=name, url_path=name),
        {"op": "transfer", "host": "a", "server_name": name})))
    assert box.stile("log", log, "--all").stdout.replace("\n", "").isprintable()
    page = box.stile("log", log, "--html", "-").stdout
    assert page.count("</script>") == 2 and "<img" not in page
