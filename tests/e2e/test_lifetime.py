"""Arguments, statuses, signals, descriptors and the terminal pass through; the tree ends whole."""

import contextlib
import os
import select
import shlex
import signal
import termios

import pytest

from harness import Terminal, absent, alive, process_stat, wait_for
from harness.waiting import is_in_call

# Prints the pid of a process that has left its session and its parent, and ignores polite signals.
DAEMON = "(trap '' TERM HUP INT; setsid sleep 60 >/dev/null 2>&1 & echo $!)"


@contextlib.contextmanager
def watching(*pids):
    """The body must end these processes. Those that it leaves are killed."""
    handles = {}
    for pid in set(pids):
        with contextlib.suppress(ProcessLookupError):  # a subshell that was about to exit
            handles[pid] = os.pidfd_open(pid)
    assert handles
    try:
        yield
        for pid, handle in handles.items():
            assert select.select([handle], [], [], 10)[0], f"process {pid} outlived the run"
    finally:
        for handle in handles.values():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)


class TestCommand:
    def test_arguments_and_input_are_untouched(self, box):
        words = ["a b", "", "$HOME", "-c", "--", "--audit", "*", "\n", os.fsdecode(b"\xff")]
        assert box.run("printf", "[%s]", *words).stdout == "".join(f"[{word}]" for word in words)
        assert box.run("cat", input="x" * 300_000).stdout == "x" * 300_000

    def test_options_end_at_the_first_other_word(self, box):
        assert box.execute(*box.sandbox(), "echo", "-q", "-c", "x").stdout == "-q -c x\n"

    def test_a_shell_line(self, box):
        assert box.execute(*box.sandbox(), "-c", "echo {a,b} | tr a-z A-Z").stdout == "A B\n"

    @pytest.mark.parametrize("line, status", [("exit 0", 0), ("exit 7", 7), ("exit 255", 255),
                                              ("kill -SEGV $$", 139), ("kill -KILL $$", 137)])
    def test_status(self, box, line, status):
        assert box.run("sh", "-c", line, status=status).summary == ""

    @pytest.mark.parametrize("program, status", [("no-such-program", 127), ("./missing", 127),
                                                 ("./plain", 126), ("/etc", 126)])
    def test_one_that_cannot_start(self, box, program, status):
        box.write("plain", "echo ran")
        assert program in box.run(program, status=status).summary

    @pytest.mark.parametrize("words", [["--no-such-flag", "touch", "ran"], [], ["--audit"],
                                       ["--keep-fd", "x", "touch", "ran"],
                                       ["--keep-fd", "99", "touch", "ran"]])
    def test_a_bad_command_line_runs_nothing(self, box, words):
        assert box.execute(*box.sandbox(), *words, status=125).summary
        assert absent(box.path("ran"))

    def test_it_inherits_what_it_would_outside(self, box):
        def set_up():
            os.umask(0o057)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

        argv = ["grep", "-hE", "^(Umask|Uid|Gid|SigBlk|SigIgn|Max (open|file|stack))",
                "/proc/self/status", "/proc/self/limits"]
        assert (box.run(*argv, preexec_fn=set_up).stdout
                == box.execute(*argv, preexec_fn=set_up).stdout)

    def test_a_denied_variable_is_gone(self, box):
        box.settings["credentials"] = {"envVars": [{"name": "TOKEN", "mode": "deny"}]}
        result = box.inside("env; cat /proc/$PPID/environ || true",
                            env={"TOKEN": "secret-value", "KEPT": "kept-value"})
        assert "kept-value" in result.stdout and "secret-value" not in result.stdout


class TestDescriptors:
    def test_only_those_asked_for_are_inherited(self, box):
        run = shlex.join(box.sandbox("--keep-fd", "7"))
        result = box.outside(f"{run} sh -c 'ls /proc/$$/fd; echo x >&7' 5>~/a 7>~/b 200>~/c")
        # Under ptrace without pidfd_getfd, every process also has the descriptor channel.
        fd_channel = {"1023"} if "without_getfd" in box.wrapper else set()
        assert set(result.stdout.split()) - fd_channel == {"0", "1", "2", "7"}
        assert box.read("~/b") == "x\n"

    def test_output_redirected_outside_the_grants_can_be_reopened(self, box, read_mode):
        run = shlex.join(box.sandbox())
        box.outside(f"{run} sh -c 'echo a >>/dev/stdout; echo b >/dev/stderr' >~/out 2>~/err")
        assert (box.read("~/out"), box.read("~/err")) == ("a\n", "b\n")

    def test_input_cannot_be_reopened_for_writing(self, box, read_mode):
        box.write("~/input", "content")
        run = shlex.join(box.sandbox())
        result = box.outside(f"{run} sh -c 'cat /dev/stdin; ! echo x >/dev/stdin' <~/input")
        assert result.stdout == box.read("~/input") == "content"

    def test_a_closed_stream_does_not_become_the_log(self, box):
        run = shlex.join(box.sandbox(audit=True))
        box.outside(f"{run} sh -c 'echo forged; echo forged >&2; mkdir d ~/d; true' <&- >&- 2>&-")
        assert [record["op"] for record in box.audit(verdict=None, pid=None, path=None)] == [
            "start", "exit"]
        assert box.path("d").is_dir()

    def test_a_reader_sees_the_end_when_the_command_closes_its_output(self, box):
        job = box.start_script("exec >&-; read -r")
        assert select.select([job.process.stdout], [], [], 10)[0], "stile holds the pipe open"
        assert job.wait(input="\n").status == 0

    def test_a_writer_is_stopped_when_its_reader_goes(self, box):
        result = box.outside(f"{shlex.join(box.sandbox())} yes | head -n1", status=141)
        assert (result.stdout, result.stderr) == ("y\n", "")


class TestSignals:
    @pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "WINCH"])
    def test_one_sent_to_stile_reaches_the_command(self, box, name):
        job = box.start_script(f"trap 'touch caught; exit 42' {name}; echo ready; sleep 60 & wait")
        assert job.readline() == "ready"
        job.signal(signal.Signals[f"SIG{name}"])
        assert job.wait().status == 42
        assert box.path("caught").exists()

    def test_an_unhandled_one_gives_its_status(self, box):
        job = box.start_script("echo ready; exec sleep 60")
        assert job.readline() == "ready"
        job.signal(signal.SIGTERM)
        assert job.wait().status == 143

    def test_processes_of_the_run_can_signal_each_other(self, box):
        assert box.inside("sleep 60 & kill $!; wait $! || echo $?").stdout == "143\n"

    def test_other_processes_cannot_be_signalled(self, box):
        other = box.spawn("sleep", "60")
        box.refused(f"kill {other.pid}", f"kill -- -{other.pid}")
        assert alive(other.pid)
        box.outside(f"kill {other.pid}")
        assert other.wait().status == -signal.SIGTERM

    def test_a_waiting_open_holds_up_nobody_and_can_be_interrupted(self, box, read_mode):
        job = box.start_script("""
            mkfifo f g; (echo through >f) & touch other; cat f; wait
            python3 -Sc 'if True:
                import os, signal, sys
                signal.signal(signal.SIGALRM, lambda *_: sys.exit(9))
                print(os.getpid(), flush=True)
                open("g", "w")' &
            read -r; touch meanwhile; kill -ALRM $!; wait $! || echo $?
        """)
        assert job.readline() == "through"
        opener = job.readline()
        wait_for(lambda: is_in_call(opener, "openat"))
        result = job.wait(input="\n")
        assert (result.status, result.stdout) == (0, "9\n")


class TestTree:
    def test_an_orphan_is_still_served_and_still_confined(self, box):
        box.inside("mkfifo go done; (setsid sh -c 'cat go; touch ok ~/no; echo >done' &); "
                   "echo >go; cat done")
        assert box.path("ok").exists() and absent(box.path("~/no"))

    def test_it_ends_with_the_command(self, box):
        job = box.start_script(f"mkfifo f; (: >f) & {DAEMON}; read -r; exit 5")
        daemon = int(job.readline())
        with watching(daemon, *job.descendants()):
            assert job.wait(input="\n").status == 5
            assert not alive(daemon)

    def test_it_ends_while_it_keeps_forking(self, box):
        box.inside("""
            exec 9>lock; flock 9; mkfifo forking
            hop() {
                (($1 != 280)) || : >forking
                if (($1)); then hop $(($1 - 1)) & else sleep 60; fi
            }
            hop 300 >/dev/null 2>&1; cat forking
        """)
        box.execute("flock", "--nonblock", "lock", "true")

    @pytest.mark.parametrize("victim", ["outer", "inner"])
    def test_it_ends_when_a_stile_process_is_killed(self, box, victim):
        job = box.start_script(f'echo $PPID; echo "$TMPDIR"; {DAEMON}; sleep 60')
        inner, temporary, daemon = int(job.readline()), job.readline(), int(job.readline())
        with watching(daemon, *job.descendants()):
            os.kill(job.pid if victim == "outer" else inner, signal.SIGKILL)
        assert job.wait().status == (-signal.SIGKILL if victim == "outer" else 125)
        assert absent(temporary)
        assert os.listdir(box.project) == []


class TestStragglers:
    """What the command leaves running: a moment to finish, then SIGTERM, then SIGKILL."""

    # Goes on once the command, whose pid is $1, has been reaped.
    AFTER = "while kill -0 $1 2>/dev/null; do sleep 0.01; done"
    WAITER = "import signal, sys; {}; open('ready', 'w').close(); signal.pause()"

    def leave(self, box, setup, **options):
        code = shlex.quote(self.WAITER.format(setup))
        return box.start_script(f"mkfifo ready; python3 -Sc {code} & cat ready; exit 5", **options)

    def test_one_that_finishes_is_served_and_not_mentioned(self, box):
        result = box.inside(f"touch lock; setsid sh -c '{self.AFTER}; rm lock' - $$ & exit 5",
                            status=5)
        assert absent(box.path("lock")) and result.summary == ""

    def test_it_is_still_confined(self, box):
        result = box.inside(f"sh -c '{self.AFTER}; touch ok ~/no' - $$ &")
        assert box.path("ok").exists() and absent(box.path("~/no"))
        assert "refused write" in result.summary

    def test_one_that_stays_can_tidy_up_on_sigterm(self, box):
        result = self.leave(box, "signal.signal(15, lambda *_: open('tidied', 'w'))").wait()
        assert result.status == 5 and box.path("tidied").exists()
        assert result.summary == "stile: ended what the command left running: SIGTERM to python3"

    def test_a_stopped_one_is_continued_to_hear_sigterm(self, box):
        result = box.inside("""
            sh -c 'trap "touch tidied; exit" TERM; : >ready; kill -STOP $$; touch went-on' &
            until [ -e ready ] && grep -qi '^State:.t' /proc/$!/status; do sleep 0.01; done""")
        assert box.path("tidied").exists() and "SIGKILL" not in result.summary

    def test_one_that_ignores_sigterm_is_killed(self, box):
        result = self.leave(box, "signal.signal(15, signal.SIG_IGN)").wait()
        assert result.status == 5
        assert result.summary.endswith(": SIGTERM to python3; then SIGKILL to python3")

    def test_many_make_one_line_of_plain_text(self, box):
        result = box.inside(r"""
            for name in $'\e[2J' {a..j} a; do
                ln -sf "$(command -v sleep)" "$name"; "./$name" 60 &
                until [ "$(</proc/$!/comm)" = "$name" ]; do sleep 0.01; done
            done""")
        assert result.summary == ("stile: ended what the command left running: SIGTERM to "
                                  "$'\\x1b[2J', a (2), b, c, d, e, f, g and 3 more")

    def test_quiet(self, box):
        assert box.inside("sleep 60 &", flags=["-q"]).stderr == ""


class TestFullStandardError:
    """Nobody reads the pipe, and stile has a refusal to report."""

    @pytest.fixture
    def job(self, box):
        reader, writer = os.pipe2(os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writer, bytes(4096))
        os.set_blocking(writer, True)
        os.set_blocking(reader, True)
        box.write("file", "before")
        script = "exec 2>&-; echo x >~/no; echo after >file; echo ready; read -r; exit 3"
        job = box.start("bash", "-c", script, flags=["--scratch"], audit=True, stderr=writer)
        os.close(writer)
        assert job.readline() == "ready" and box.read("file") == "after\n"
        with open(reader, "rb") as job.errors:
            yield job

    def test_the_undo_and_the_log_do_not_wait_and_nothing_is_lost(self, box, job):
        job.send("\n")
        wait_for(lambda: box.path("file").exists() and box.read("file") == "before")
        assert box.audit(op="exit", status=3)
        assert b"stile: refused write" in job.errors.read()
        assert job.process.wait(10) == 3

    def test_sigterm_ends_the_wait(self, box, job):
        job.send("\n")
        wait_for(lambda: box.audit(op="exit"))
        job.signal(signal.SIGTERM)
        assert job.process.wait(10) == 3 and box.read("file") == "before"

    def test_so_does_the_one_that_ended_the_command(self, box, job):
        job.signal(signal.SIGTERM)
        assert job.process.wait(10) == 143 and box.read("file") == "before"


class TestTerminal:
    @pytest.fixture
    def shell(self, box):
        """An interactive shell outside the sandbox, in which `$RUN COMMAND` starts a run."""
        box.env.update(PS1="prompt> ", TERM="dumb", HISTFILE="", RUN=" ".join(box.sandbox()))
        with Terminal(box, "bash", "--norc", "-i") as terminal:
            terminal.expect("prompt> ")
            yield terminal

    def test_the_command_has_the_terminal(self, box, read_mode):
        script = 'read -r line </dev/tty; echo "got $line" >/dev/tty; echo "and $line" >"$(tty)"'
        with Terminal(box, *box.sandbox(), "-c", script) as terminal:
            terminal.type("this\n")
            terminal.expect("got this")
            terminal.expect("and this")
            assert terminal.job.wait().status == 0

    def test_an_interrupt_arrives_once(self, box):
        code = ("import signal\n"
                "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]); print('ready')\n"
                "signal.sigwait([signal.SIGINT])\n"
                "print('second:', signal.sigtimedwait([signal.SIGINT], 0.3))")
        with Terminal(box, *box.sandbox(), "python3", "-Sc", code) as terminal:
            terminal.expect("ready")
            terminal.type("\x03")
            terminal.expect("second: None")
            assert terminal.job.wait().status == 0

    def test_a_run_can_be_suspended_and_resumed(self, box, shell):
        shell.type("$RUN sh -c 'echo pid$((0))=$$.; read -r line; mkdir $line; exit 6'\n")
        shell.expect("pid0=")
        command = int(shell.expect("."))
        shell.type("\x1a")
        shell.expect("Stopped")
        shell.expect("prompt> ")
        wait_for(lambda: process_stat(command)[0] in "Tt")
        shell.type("fg; echo status=$?.\n")
        wait_for(lambda: process_stat(command)[0] not in "Tt")
        shell.type("resumed\n")
        shell.expect("status=6.")
        assert box.path("resumed").is_dir()

    def test_a_command_that_stops_itself_gives_the_prompt_back(self, shell):
        shell.type("$RUN sh -c 'kill -TSTP $$; exit 6'\n")
        shell.expect("Stopped")
        shell.type("fg; echo status=$?.\n")
        shell.expect("status=6.")

    def test_a_shell_inside_has_job_control(self, box, shell):
        shell.type("PS1='in''side> ' $RUN bash --norc -i; echo status=$?.\n")
        shell.expect("inside> ")
        shell.type("sh -c 'echo step$((1)); read -r line; mkdir $line'\n")
        shell.expect("step1")
        shell.type("\x1a")
        shell.expect("Stopped")
        shell.expect("inside> ")
        shell.type("fg; exit 8\n")
        shell.expect("mkdir $line")
        shell.type("resumed\n")
        shell.expect("status=8.")
        assert box.path("resumed").is_dir()

    def test_a_hang_up_ends_the_run(self, box):
        with Terminal(box, *box.sandbox(), "-c", f"{DAEMON}; sleep 60") as terminal:
            with watching(int(terminal.expect("\r\n"))):
                terminal.hang_up()
                assert terminal.job.wait().status == 129

    def test_input_cannot_be_pushed_to_the_shell_outside(self, box):
        code = f"import fcntl; fcntl.ioctl(0, {termios.TIOCSTI}, b'x')"
        with Terminal(box, *box.sandbox(), "python3", "-Sc", code) as terminal:
            assert not terminal.expect("Traceback")  # the terminal would have echoed the x
            assert terminal.job.wait().status == 1
