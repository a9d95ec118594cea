"""What the audit log tells of programs, reads, modes and the files that a run left."""

import errno
import hashlib
import os
import re
from collections import Counter

import pytest

TOKEN = "real-made-up-0123456789"
MAKEFILE = """\
all: a.o main.o ; cc -o program $^ && ./script.sh "two words"
%.o: %.c ; cc -c $<
"""


def digests(box):
    return {os.path.relpath(record["path"], box.project): record.get("sha256")
            for record in box.audit(op="content")}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def mask(box, value):
    box.env["API_TOKEN"] = value
    box.networking(allowedDomains=["allowed.test"], tlsTerminate={})
    box.settings["credentials"] = {"envVars": [{"name": "API_TOKEN", "mode": "mask"}]}


def assert_every_process_is_introduced(box):
    known, roots = set(), set()
    for record in box.audit():
        if record["op"] == "fork" or record.get("new"):
            assert record["pid"] not in known
            known.add(record["pid"])
            roots |= {record["ppid"]} - known
        assert "pid" not in record or record["pid"] in known, record
    assert len(roots) == 1  # the supervisor


class TestPrograms:
    def test_every_exec_that_strace_sees_in_a_build_is_logged(self, box):
        box.write("Makefile", MAKEFILE)
        box.write("a.c", "int a;")
        box.write("main.c", "int main(void) { return 0; }")
        box.write("script.sh", "#!/bin/sh\nenv true\n", mode=0o755)
        box.outside("strace -ffo ~/trace -zxxs 9999 -e trace=execve,execveat make -j2; rm *.o")
        seen = Counter()
        for trace in box.home.glob("trace.*"):
            for words in re.findall(r"^execve.*?\[(.*)\]", trace.read_text(), re.M):
                seen[tuple(bytes.fromhex(word.replace("\\x", "")).decode()
                           for word in re.findall(r'"(.*?)"', words))] += 1
        box.run("make", "-j2", audit=True)

        def steady(commands):
            return sorted([re.sub(r"/[^=]*/cc\w{6}\.", "TEMPORARY.", word) for word in words]
                          for words in commands)
        assert seen.total() > 10
        assert steady(record["argv"] for record in box.audit(op="exec")) == steady(seen.elements())
        assert_every_process_is_introduced(box)

    def test_a_record_has_the_program_its_parent_and_its_folder(self, box):
        box.write("d/script", "#!/bin/sh\necho $$ $PPID\n", mode=0o755)
        output = box.inside("cd d; ln -s script l; (./l '' x; : >f); :", audit=True).stdout
        record, = box.audit(op="exec", argv=["./l", "", "x"])
        assert [record["pid"], record["ppid"]] == list(map(int, output.split()))
        assert (record["path"], record["cwd"]) == (str(box.path("d/script")), str(box.path("d")))
        assert record["exe"].endswith("/bash") and record["new"]
        fork, = box.audit(op="fork")
        assert (fork["pid"], fork["ppid"]) == (record["ppid"], box.audit(op="exec")[0]["pid"])
        assert_every_process_is_introduced(box)

    def test_a_thread_that_runs_a_file_in_memory_is_logged_as_its_process(self, box):
        box.python("""if True:
            import os, threading
            fd = os.memfd_create("dropped")
            os.write(fd, open("/bin/echo", "rb").read())
            threading.Thread(target=os.execve, args=(fd, ["echo", "ran"], {})).start()
            """, audit=True)
        first, *_, last = box.audit(op="exec")
        assert (last["pid"], last["argv"]) == (first["pid"], ["echo", "ran"])
        assert "memfd:dropped" in last["path"] and "new" not in last

    def test_an_exec_that_cannot_work_fails_as_outside_and_is_not_logged(self, box):
        box.write("plain")
        box.outside("ln -s loop loop; mkfifo -m 755 fifo; mkdir -m 0 shut")
        code = """if True:
            import os
            for path in "missing", "plain", "plain/x", ".", "loop", "fifo", "shut/x", "/bin/sh/":
                try:
                    os.execv(path, ["never"])
                except OSError as error:
                    print(path, error.errno)
            """
        assert box.python(code, audit=True).stdout == box.python_outside(code).stdout
        assert not box.audit(argv=["never"])

    @pytest.mark.parametrize("words, kept", [(["x"] * 5000, 4096), (["x" * 100000] * 2, 2)])
    def test_a_huge_list_is_cut_in_the_log_alone(self, box, words, kept):
        assert box.run("echo", *words, audit=True).stdout.split() == words
        record, = box.audit(op="exec")
        assert record["argv_cut"] and record["argv"] == ["echo", *words][:kept]

    def test_the_commands_of_a_session_are_logged(self, box):
        flags = ["--session", "logged"]
        try:
            box.run("touch", "a", flags=flags, audit=True)
            box.stile("run", *flags, "--", "touch", "b")
        finally:
            box.stile("session", "end", "logged", status=None)
        assert box.audit(op="exec", argv=["touch", "a"]) and box.audit(argv=["touch", "b"])
        assert set(digests(box)) == {"a", "b"}
        assert_every_process_is_introduced(box)

    def test_a_refusal_that_stays_in_the_kernel_without_a_log_is_logged(self, box):
        code = "import socket\ntry: socket.socketpair(2)\nexcept OSError as e: print(e.errno)"
        assert box.python(code, audit=True).stdout == box.python(code).stdout
        assert box.audit(op="call", call="socketpair", verdict="deny", routine=True)

    @pytest.mark.parametrize("token", [TOKEN, f'n"{TOKEN}\\'])
    def test_a_masked_value_is_never_logged_even_if_the_run_finds_it(self, box, token):
        mask(box, token)
        box.write("copy", token)
        box.inside(f""": '{token}'; t=$(<copy); mkdir "$t"; cd "$t"; ln -s "a$t$t" l; : >f
            env true $'\\n'"${{t:1}}"
            """, audit=True, flags=["--deny-write", token + ".key"])
        assert box.path(f"{token}/f").exists()
        assert re.fullmatch(r"a\*+", box.audit(op="symlink")[0]["points_to"])
        assert TOKEN not in box.log.read_text()
        box.stile("log", "--verify", box.log)

    def test_a_masked_value_is_not_logged_as_a_host_name(self, box):
        mask(box, TOKEN.title())
        box.write("copy", TOKEN.title())
        box.inside("no 'getent ahosts $(<copy).test'", audit=True)
        assert box.audit(op="resolve", host="*" * len(TOKEN) + ".test")
        assert TOKEN not in box.log.read_text().lower()

    def test_a_mask_cannot_hide_that_the_log_was_changed(self, box):
        box.run("true", audit=True)
        box.log.write_text(box.log.read_text().replace('["true"]', '["else"]'))
        mask(box, "changed")
        box.write("copy", "changed")
        box.inside("env true $(<copy)", audit=True)
        assert box.audit(op="exec", argv=["true", "*******"])
        assert "had been changed" in box.stile("log", "--verify", box.log, status=1).stderr


class TestReads:
    @pytest.mark.parametrize("flags", [[], ["--no-report-reads"], ["--deny-read", "**/.env"]])
    def test_chosen_reads_are_logged_under_their_resolved_names(self, box, flags):
        box.write("~/.npmrc", "a")
        box.write("d/x.pem", "b")
        box.write("other", "c")
        box.filesystem(auditReads=["**/*.pem"])
        result = box.inside("ln -s ~/.npmrc l; cat l d/x.pem other; no 'cat no.pem'", audit=True,
                            flags=["--audit-reads", "~/.npmrc", *flags])
        assert result.stdout == "abc"
        assert [record["path"] for record in box.audit(op="read", verdict="allow")] == [
            str(box.path("~/.npmrc")), str(box.path("d/x.pem"))]

    def test_a_chosen_file_that_is_reopened_after_its_deletion_is_logged(self, box):
        path = box.write("x.pem", "text")
        result = box.python("""if True:
            import os
            pin = os.open("x.pem", os.O_PATH)
            os.unlink("x.pem")
            print(open(f"/proc/self/fd/{pin}").read())
            """, audit=True, flags=["--audit-reads", "x.pem"])
        assert result.stdout == "text\n" and box.audit(op="read", verdict="allow", path=path)

    def test_a_chosen_file_that_gets_an_unchosen_name_counts_as_read(self, box):
        for name in "a.pem", "b.pem", "c.pem", "d/e/key", "d/other", "f/g.pem":
            box.write(name)
        box.inside("ln a.pem a; mv b.pem b; mv c.pem still.pem; mv d moved; mv f h", audit=True,
                   flags=["--audit-reads", "**/*.pem", "--audit-reads", "d/e/key"])
        assert [record["path"] for record in box.audit(op="read", verdict="allow")] == [
            str(box.path(name)) for name in ("a.pem", "b.pem", "d/e/key")]

    def test_a_folder_that_may_hide_a_chosen_file_from_the_search_does_not_move(self, box):
        box.write("d/key")
        box.inside("chmod 300 d; no 'mv d e'; test -e d/key; chmod 700 d; mv d e", audit=True,
                   flags=["--audit-reads", "d/key"])
        assert box.path("e/key").exists() and len(box.audit(op="read", verdict="allow")) == 1

    def test_a_chosen_control_file_cannot_be_read_through_an_open_to_write(self, box):
        box.outside("git init -q .")
        result = box.python("""if True:
            import os
            print(os.pread(os.open(".git/config", os.O_WRONLY | os.O_APPEND), 6, 0))
            """, audit=True, flags=["--audit-reads", ".git/config"])
        assert "[core]" in result.stdout
        assert box.audit(op="read", verdict="allow", path=box.path(".git/config"))

    def test_an_attempt_on_a_chosen_credential_that_is_missing_is_logged(self, box):
        box.settings = None
        result = box.inside("no 'cat ~/.aws/credentials'; no 'cat a.pem'; no 'cat ~/.netrc'",
                            flags=["--audit-reads", "~/.aws", "--audit-reads", "*.pem"], audit=True)
        assert "refused" not in result.stderr
        assert [(record["path"], record["routine"]) for record in box.audit(op="read")] == [
            (str(box.path("~/.aws/credentials")), True)]
        assert ".aws/credentials" in box.stile("log", "--denied", box.log).stdout
        box.stile("replay", "--as-logged", box.log)

    def test_the_flag_needs_a_log(self, box):
        assert "needs a log" in box.run("true", flags=["--audit-reads", "a"], status=125).stderr

    def test_running_a_hidden_program_is_a_refused_read(self, box):
        program = box.write("~/hidden/program", "#!/bin/sh\n", mode=0o755)
        box.inside(str(program))
        box.refused(str(program), flags=["--deny-read", "~/hidden"], audit=True)
        assert box.audit(op="read", verdict="deny", path=program)
        assert not box.audit(op="exec", path=program)


class TestFiles:
    def test_modes_and_link_targets(self, box):
        box.inside(": >f; chmod 4755 f; chmod 0 f; touch f; ln -s ../nowhere l", audit=True)
        assert [record.get("mode") for record in box.audit(op="attrib")] == ["4755", "0000", None]
        assert box.audit(op="symlink", points_to="../nowhere")

    def test_contents_follow_renames_and_leave_out_all_but_files(self, box):
        for name in "old/untouched", "edited", "moved":
            box.write(name, name)
        box.inside("""mkdir -p d/e; printf 1 >d/e/f; printf 2 >old/new; mv d old/; mv old top
            printf + >>edited; mv moved there; ln there linked; printf 3 >$TMPDIR/t
            mv $TMPDIR/t kept; : >$TMPDIR/lost; : >gone; rm gone; : >link; ln -sf edited link
            : >fifo; rm fifo; mkfifo fifo""", audit=True)
        assert digests(box) == {name: sha256(text) for name, text in {
            "top/d/e/f": "1", "top/new": "2", "edited": "edited+", "there": "moved",
            "linked": "moved", "kept": "3"}.items()}
        assert box.audit(op="content", path=box.path("edited"), size=7)

    def test_a_file_without_a_digest_says_why(self, box):
        box.inside("truncate -s 257M large; echo a >shut; chmod 0 shut; echo a >a.key", audit=True,
                   flags=["--deny-read", "*.key"])
        assert digests(box) == {"large": None, "shut": None, "a.key": None}
        hidden, large, shut = box.audit(op="content")
        assert "may not read" in hidden["detail"] and shut["errno"] == errno.EACCES
        assert "too large" in large["detail"] and large["size"] == 257 << 20

    def test_another_name_of_a_hidden_file_gets_no_digest(self, box):
        os.link(box.write("~/hidden", "a"), box.path("alias"))
        os.link(box.write("~/public", "b"), box.path("plain"))
        box.inside("no 'cat alias'; mv alias x; mv plain y", audit=True,
                   flags=["--deny-read", "~/hidden"])
        assert digests(box) == {"x": None, "y": sha256("b")}

    def test_a_kept_diff_has_no_text_of_hidden_files(self, box):
        for name in "a.key", "b.key", "d/e.key", "plain":
            box.write(name, f"text of {name}\n")
        os.link(box.write("~/c.key", "text of c.key\n"), box.path("alias"))
        box.inside("rm a.key alias plain d/e.key; mv d moved; echo >>b.key", flags=[
            "--scratch", "--keep-diff", "kept",
            *(f"--deny-read={name}" for name in ("a.key", "b.key", "d/e.key", "~/c.key"))])
        assert re.findall("text of (.*)", box.read("kept")) == ["plain"]
        assert "Hidden file b.key" in box.read("kept")

    @pytest.mark.parametrize("flags", [["--audit"], ["--scratch", "--keep-diff"]])
    def test_a_symlink_that_a_run_left_does_not_choose_the_file(self, box, flags):
        box.inside("ln -s ~/.bash_aliases out")
        assert "symlink" in box.run("true", flags=[*flags, "out"], status=125).stderr
        assert not box.path("~/.bash_aliases").exists()
        box.path("out").unlink()
        box.run("true", flags=[*flags, "out"])

    def test_a_scratch_run_keeps_its_diff_and_the_digests(self, box):
        box.write("f", "old\n")
        flags = ["--scratch", "--keep-diff", "kept"]
        box.inside("echo earlier >f", flags=flags)
        box.inside("echo new >f; : >made; no 'echo x >kept'", flags=flags, audit=True)
        assert box.read("f") == "old\n" and not box.path("made").exists()
        assert "-old\n+new\n" in box.read("kept") and "earlier" not in box.read("kept")
        assert re.search(r"^made +made$", box.read("kept"), re.M)
        assert digests(box) == {"f": sha256("new\n"), "made": sha256("")}

    @pytest.mark.parametrize("flags, message", [
        (["--keep-diff", "new"], "needs --scratch"),
        (["--scratch", "--keep-diff", "f"], "left alone"),
        (["--scratch", "--keep-diff", "log", "--audit", "log"], "is in use"),
        (["--scratch", "--keep-diff", "missing/diff"], "No such file")])
    def test_a_diff_that_cannot_be_kept_stops_the_run(self, box, flags, message):
        box.write("f", "mine")
        assert message in box.run("echo", "ran", flags=flags, status=125).stderr
        assert box.read("f") == "mine"
