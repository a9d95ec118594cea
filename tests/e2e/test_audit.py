"""The audit log and the closing summary."""

import errno
import os
import re
import resource
import stat
from datetime import datetime, timezone

import pytest

from harness import absent

HOSTILE_NAMES = ["new\nline", 'quote"and\\slash', "\x1b]0;title\x07\x1b[2J", "back\rspace\b\x7f",
                 "\x9b31m", "right\u202eleft", "%s%n", "caf\xe9 \U0001f600", "\\udcff",
                 os.fsdecode(b"\xff\xfe"), os.fsdecode(b"cut\xe2\x82"), os.fsdecode(b"\xc0\xaf"),
                 os.fsdecode(b"\xed\xa0\x80"), os.fsdecode(b"\xed\xb3\xbf")]


class TestLog:
    def test_it_opens_with_the_command_and_closes_with_the_status(self, box):
        argv = ["sh", "-c", "exit 3", "", "two words"]
        box.run(*argv, audit=True, status=3)
        start, *_, end = box.audit()
        assert (start["op"], start["format"], start["argv"]) == ("start", 1, argv)
        assert start["cwd"] == str(box.project)
        assert (end["op"], end["status"]) == ("exit", 3)
        assert stat.S_IMODE(box.log.stat().st_mode) == 0o600

    @pytest.mark.parametrize("argv, status", [(["sh", "-c", "kill -9 $$"], 137), (["nil"], 127)])
    def test_it_closes_however_the_command_ends(self, box, argv, status):
        box.run(*argv, audit=True, status=status)
        assert box.audit()[-1]["status"] == status

    def test_changes_come_in_order_with_resolved_paths(self, box):
        box.inside("mkdir d; ln -s d l; echo x >l/../l/f; chmod 600 l/f; ln l/f h; mv l/f g; "
                   "mkfifo p; rm g", audit=True)
        changes = [(record["op"], *(os.path.relpath(record[key], box.project)
                                    for key in ("path", "to") if key in record))
                   for record in box.audit(verdict="allow") if record["op"] != "symlink"]
        assert changes == [("mkdir", "d"), ("write", "d/f"), ("attrib", "d/f"),
                           ("link", "d/f", "h"), ("rename", "d/f", "g"), ("mknod", "p"),
                           ("delete", "g")]
        assert box.audit(op="symlink", path=box.path("l"))

    def test_a_record_names_the_time_the_caller_and_the_rule(self, box):
        box.filesystem(allowWrite=["./"], denyWrite=["**/*.pem"])
        began = datetime.now(timezone.utc)
        pid = box.inside("echo $$; : >a; exec mkdir b.pem", audit=True, status=1,
                         env={"TZ": "Asia/Tokyo"}).stdout
        allowed, = box.audit(verdict="allow", path=box.path("a"))
        denied, = box.audit(verdict="deny")
        assert (allowed["rule"], denied["rule"]) == ("./", "**/*.pem")
        assert allowed["pid"] == denied["pid"] == int(pid)
        assert allowed["exe"].endswith("bin/bash") and denied["exe"].endswith("bin/mkdir")
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", denied["time"])
        time = datetime.fromisoformat(denied["time"].replace("Z", "+00:00"))
        assert began <= time <= datetime.now(timezone.utc)

    def test_an_allowed_call_that_fails_has_its_errno(self, box):
        box.write("full/file")
        box.inside("no 'rmdir full'; rm full/file", audit=True)
        assert box.audit(op="delete", path=box.path("full"))[-1]["errno"] in (
            errno.ENOTEMPTY, "ENOTEMPTY")
        assert "errno" not in box.audit(op="delete", path=box.path("full/file"))[-1]

    def test_a_refused_read_is_logged_and_an_allowed_one_is_not(self, box):
        box.write("a.pem")
        box.write("a.txt")
        box.inside("cat a.txt; no 'cat a.pem'", flags=["--deny-read", "*.pem"], audit=True)
        assert [(record["path"], record["verdict"]) for record in box.audit(op="read")] == [
            (str(box.path("a.pem")), "deny")]

    def test_any_name_comes_back_as_it_was(self, box):
        box.run("touch", *HOSTILE_NAMES, audit=True)
        assert box.audit()[0]["argv"][1:] == HOSTILE_NAMES
        assert [record["path"] for record in box.audit(op="write")] == [
            str(box.path(name)) for name in HOSTILE_NAMES]
        assert rb"\udcff\udcfe" in box.log.read_bytes()

    def test_a_path_longer_than_path_max_is_logged_whole(self, box):
        box.python("""
            import os
            for _ in range(30):
                os.mkdir("d" * 200)
                os.chdir("d" * 200)
        """, audit=True)
        assert box.audit(op="mkdir")[-1]["path"] == str(box.project) + ("/" + "d" * 200) * 30

    def test_a_change_is_on_record_before_the_call_returns(self, box):
        job = box.start_script("mkdir made; echo ready; read -r", audit=True)
        assert job.readline() == "ready"
        assert box.audit(op="mkdir", path=box.path("made"))

    def test_records_of_parallel_processes_stay_whole(self, box):
        box.inside("for p in a b c d; do mkdir $p-{1..200} & done; wait", audit=True)
        assert len({record["path"] for record in box.audit(op="mkdir")}) == 800

    def test_the_run_cannot_touch_it(self, box):
        box.log = box.mkdir("logs") / "run.jsonl"
        box.inside("""
            cd logs; touch other
            no 'echo forged >>run.jsonl'; no 'truncate -s0 run.jsonl'; no 'rm run.jsonl'
            no 'mv other run.jsonl'; no 'ln run.jsonl alias'; no 'chmod 666 run.jsonl'
            no 'mv ../logs ../away'
        """, audit=True)
        assert [record["op"] for record in box.audit(verdict=None, pid=None)] == [
            "start", "content", "exit"]
        assert stat.S_IMODE(box.log.stat().st_mode) == 0o600

    def test_a_second_run_is_appended(self, box):
        box.run("mkdir", "first", audit=True)
        box.run("mkdir", "second", audit=True)
        assert [record["op"] for record in box.audit()] == ["start", "exec", "mkdir", "exit"] * 2

    def test_a_log_that_was_cut_off_does_not_spoil_the_next_run(self, box):
        box.run("true", audit=True)
        os.truncate(box.log, box.log.stat().st_size - 5)
        box.run("mkdir", "second", audit=True)
        box.write(box.log, box.read(box.log).split("\n", 3)[3])
        assert [record["op"] for record in box.audit()] == ["start", "exec", "mkdir", "exit"]

    def test_a_file_that_is_not_a_log_is_left_alone(self, box):
        box.log = box.write("notes.txt", "my notes\n")
        result = box.run("touch", "ran", audit=True, status=125)
        assert "notes.txt" in result.summary
        assert box.read("notes.txt") == "my notes\n"
        assert absent(box.path("ran"))

    @pytest.mark.parametrize("path", ["missing/run.jsonl", ".", "/dev/full"])
    def test_nothing_runs_if_it_cannot_be_written(self, box, path):
        result = box.run("touch", "ran", flags=["--audit", path], status=125)
        assert path in result.summary
        assert absent(box.path("ran"))

    def test_the_run_ends_when_it_can_take_no_more(self, box):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

        result = box.inside("mkdir d{1..200} || true; sleep 60", audit=True, status=125,
                            preexec_fn=limit_file_size)
        assert "audit" in result.summary
        made = {str(path) for path in box.project.iterdir()}
        assert made and made <= {record["path"] for record in box.audit(op="mkdir")}


class TestSummary:
    def test_a_clean_run_prints_nothing(self, box, read_mode):
        assert box.inside("mkdir -p d; touch d/file; cat d/file; rm -r d").stderr == ""

    def test_a_refusal_names_its_target_and_rule(self, box):
        result = box.refused("touch key.pem", flags=["--deny-write", "**/*.pem"])
        assert "key.pem" in result.summary and "**/*.pem" in result.summary

    def test_the_flag_that_it_names_allows_the_call(self, box):
        result = box.refused("touch ~/file")
        assert str(box.path("~/file")) in result.summary
        flag = re.search(r"--allow-write [^\s,;)]+", result.summary)[0]
        box.inside("touch ~/file", flags=flag.split())

    def test_repeats_are_listed_once(self, box):
        result = box.inside("for n in {1..50}; do ! : 2>/dev/null >~/file; done")
        assert len([line for line in result.summary.split("\n") if "/file" in line]) == 1

    def test_many_refusals_are_counted_and_all_logged(self, box):
        result = box.inside("! mkdir ~/d{1..500} 2>/dev/null", audit=True)
        lines = result.summary.split("\n")
        listed = set(re.findall(r"/home/d(\d+)", result.summary))
        assert len(lines) <= 25
        assert re.search(rf"\b{500 - len(listed)}\b", result.summary)
        assert len(box.audit(verdict="deny")) == 500

    @pytest.mark.parametrize("name", HOSTILE_NAMES, ids=ascii)
    def test_a_name_cannot_drive_the_terminal(self, box, name):
        result = box.run("sh", "-c", '! mkdir "$HOME/$1" 2>/dev/null', "sh", name)
        assert str(box.home) in result.summary
        assert result.stderr == result.summary + "\n"
        assert result.stderr.replace("\n", "").isprintable()

    def test_quiet_mutes_it_but_not_the_log(self, box):
        assert box.refused("mkdir ~/d", flags=["-q"], audit=True).summary == ""
        assert box.audit(verdict="deny", path=box.path("~/d"))

    def test_ignored_violations_are_muted_but_logged(self, box):
        box.settings["ignoreViolations"] = {"*": ["/noisy"], "another-command": ["/loud"]}
        result = box.refused("mkdir ~/noisy", "mkdir ~/loud", audit=True)
        assert "/loud" in result.summary and "/noisy" not in result.summary
        assert len(box.audit(verdict="deny")) == 2
