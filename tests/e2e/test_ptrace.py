"""What is particular to the ptrace backend. `make test-hosts` runs every other test under it."""

import os
import signal

import pytest
from harness import absent, alive, wait_for
from harness.job import process_stat
from harness.syscalls import NUMBERS, PRELUDE
from harness.waiting import AWAIT_CALL

TRACE = 0x7FF00000  # SECCOMP_RET_TRACE
CLONE_UNTRACED = 0x800000
FD_CHANNEL = 1023


@pytest.fixture(autouse=True)
def traced(box):
    box.flags += ["--backend", "ptrace"]


def same_as_outside(box, code):
    inside = box.python(PRELUDE + code).stdout
    box.outside("rm -rf ./*")
    assert inside == box.python_outside(PRELUDE + code).stdout
    return inside


class TestDescriptors:
    def test_number_flags_locks_and_signal_mask_are_as_outside(self, box, socket_mode):
        assert same_as_outside(box, """
import fcntl, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
fds = [call("openat", AT_FDCWD, "f", O_RDWR | O_CREAT | flag, 0o600) for flag in (0, O_CLOEXEC, 0)]
close(fds[1])
fcntl.lockf(fds[0], fcntl.LOCK_EX)
print(fds, [open("f", O_RDWR) for _ in range(300)], get_inheritable(3), get_inheritable(4))
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), flush=True)
if fork() == 0:
    print(outcome(lambda: fcntl.lockf(3, fcntl.LOCK_EX | fcntl.LOCK_NB)))
else:
    wait()""").endswith("EAGAIN\n")

    def test_each_thread_gets_its_own_file_amid_signals_and_stops(self, box, socket_mode):
        result = box.python(PRELUDE + """
import signal, threading, time
signal.signal(signal.SIGUSR1, lambda *_: None)
parent, right = getpid(), []
if (child := fork()) == 0:
    while True:
        for number in signal.SIGUSR1, signal.SIGSTOP, signal.SIGCONT:
            kill(parent, number)
        time.sleep(0.005)
def work(name):
    for _ in range(300):
        fd = call("openat", AT_FDCWD, name, O_WRONLY | O_CREAT | O_EXCL, 0o600)
        right.append(fstat(fd).st_ino == stat(name).st_ino)
        close(fd)
        call("unlinkat", AT_FDCWD, name, 0)
threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(sum(right), flush=True)
_exit(0)""")
        assert result.stdout == "900\n"

    def test_the_fd_channel_survives_a_program_that_closes_everything(self, box, socket_mode):
        assert box.python(PRELUDE + f"""
import fcntl, termios
for _ in range(300):
    close(open("f", O_WRONLY | O_CREAT))
for spoil in (lambda: dup2(1, {FD_CHANNEL}), lambda: close({FD_CHANNEL}),
              lambda: fcntl.fcntl({FD_CHANNEL}, fcntl.F_SETFD, fcntl.FD_CLOEXEC),
              lambda: fcntl.ioctl({FD_CHANNEL}, termios.FIOCLEX)):
    outcome(spoil)
    open("f", O_WRONLY)
call("close_range", 3, 0xffffffff, 0)
print(open("f", O_WRONLY), flush=True)
execlp("sh", "sh", "-c", "echo after >f")""").stdout == "3\n"
        assert box.read("f") == "after\n"

    def test_a_full_table_creates_nothing(self, box, socket_mode):
        result = box.python(PRELUDE + """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
count = 0
while (error := outcome(lambda: open(str(count), O_WRONLY | O_CREAT))) == "ok":
    count += 1
print(error, count)""")
        error, count = result.stdout.split()
        assert error == "EMFILE" and len(os.listdir(box.project)) == int(count) >= 12


class TestProcesses:
    @pytest.mark.parametrize("program, status", [("no-such-program", 127), ("/etc", 126)])
    def test_a_command_that_cannot_start(self, box, program, status):
        assert program in box.run(program, status=status).summary

    def test_a_parent_sees_stops_and_exits_as_outside(self, box):
        assert same_as_outside(box, AWAIT_CALL + """
import signal, subprocess, threading, time
mkfifo("f")
if (child := fork()) == 0:
    opener = threading.Thread(target=lambda: _exit(write(open("f", O_WRONLY), b"1234567")))
    opener.start()
    await_call(opener.native_id, "openat")
    kill(getpid(), signal.SIGSTOP)
    time.sleep(60)
print(WSTOPSIG(waitpid(child, WUNTRACED)[1]))
kill(child, signal.SIGCONT)
print(WIFCONTINUED(waitpid(child, WCONTINUED)[1]))
open("f", O_RDONLY)
print(WEXITSTATUS(wait()[1]), subprocess.call(["sh", "-c", "kill -SYS $$"]))
""").split() == [str(int(signal.SIGSTOP)), "True", "7", str(-signal.SIGSYS)]

    def test_stile_stops_and_goes_on_with_the_command(self, box):
        job = box.start_script("kill -STOP $$; touch after; exit 4")
        wait_for(lambda: process_stat(job.pid)[0] == "T")
        assert absent(box.path("after"))
        job.signal(signal.SIGCONT)
        assert job.wait().status == 4 and box.path("after").exists()

    def test_a_thread_can_exec_while_the_leader_waits_in_a_call(self, box):
        box.python(PRELUDE + AWAIT_CALL + """
import threading
mkfifo("f")
def meanwhile():
    await_call(getpid(), "openat")
    execlp("sh", "sh", "-c", "touch ok ~/no; exit 5")
threading.Thread(target=meanwhile).start()
open("f", O_WRONLY)""", status=5)
        assert box.path("ok").exists() and absent(box.path("~/no"))

    @pytest.mark.parametrize("interrupts, expected", [(True, "EINTR"), (False, "ok")])
    def test_a_handler_ends_or_restarts_a_wait(self, box, interrupts, expected):
        """With another thread, which the kernel would pick for the signal."""
        assert box.python(PRELUDE + AWAIT_CALL + f"""
import signal, threading
mkfifo("f")
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, {interrupts})
handled, wakeup = pipe()
set_blocking(wakeup, False)
signal.set_wakeup_fd(wakeup)
def meanwhile():
    await_call(getpid(), "openat")
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    if {not interrupts}:
        for _ in range(3):
            read(handled, 1)
        open("f", O_RDONLY)
    threading.Event().wait()
threading.Thread(target=meanwhile, daemon=True).start()
print(outcome(lambda: call("openat", AT_FDCWD, "f", O_WRONLY)))
signal.setitimer(signal.ITIMER_REAL, 0)""").stdout == f"{expected}\n"

    @pytest.mark.skipif(os.uname().machine != "x86_64", reason="a limit that docs/hosts.md lists")
    def test_an_ignored_signal_does_not_end_a_wait(self, box):
        assert same_as_outside(box, AWAIT_CALL + """
import pathlib, select, signal, time
reader, writer = pipe()
if (child := fork()) == 0:
    poll = select.epoll()
    poll.register(reader, select.EPOLLIN)
    print(outcome(lambda: call("epoll_wait", poll.fileno(), bytes(16), 1, -1)), flush=True)
    _exit(0)
await_call(child, "epoll_wait")
for _ in range(3):
    kill(child, signal.SIGWINCH)
    while "ShdPnd:\\t" + "0" * 16 not in pathlib.Path(f"/proc/{child}/status").read_text():
        time.sleep(0.01)
    await_call(child, "epoll_wait")
write(writer, b"x")
wait()""") == "ok\n"


class TestEscapes:
    def test_nothing_traces_or_goes_untraced(self, box):
        code = PRELUDE + f"""
def clone(flags):
    call("clone", flags | {int(signal.SIGCHLD)}, 0, 0, 0, 0) or _exit(0)
    wait()  # a SIGCHLD after PTRACE_TRACEME would stop this process for good
print(outcome(lambda: clone(0)), outcome(lambda: clone({CLONE_UNTRACED})),
      outcome(lambda: call("ptrace", 0, 0, 0, 0)))"""
        assert box.python(code).stdout == "ok EPERM EPERM\n"
        assert box.python_outside(code).stdout == "ok ok ok\n"

    def test_a_filter_of_the_runs_own_opens_nothing(self, box):
        box.write("in", mode=0o644), box.write("~/out", mode=0o644)
        code = PRELUDE + """
print(*(outcome(lambda: call("fchmodat", AT_FDCWD, name, 0o600)) for name in ("in", "../out")),
      outcome(lambda: call("getppid")))"""
        filters = [word for name in ("fchmodat", "getppid")
                   for word in ("with_verdict", NUMBERS[name], TRACE)]
        assert box.run(*filters, "python3", "-Sc", code).stdout == "ok EACCES ENOSYS\n"
        assert box.path("~/out").stat().st_mode & 0o777 == 0o644

    def test_the_tree_dies_with_its_tracer(self, box):
        job = box.start_script("echo $PPID; setsid sleep 60 & echo $!; wait")
        supervisor, daemon = int(job.readline()), int(job.readline())
        job.signal(signal.SIGSTOP)  # or the keeper would end the tree
        os.kill(supervisor, signal.SIGKILL)
        wait_for(lambda: not alive(daemon))
        job.signal(signal.SIGCONT)
        assert job.wait().status == 125
