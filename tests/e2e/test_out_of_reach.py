"""Other processes, the supervisor and the terminal are out of reach. Targets are the test's own."""

import os
import select
import signal
import termios

import pytest

from harness import Terminal, absent, alive, process_stat, wait_for
from harness.syscalls import PRELUDE
from harness.waiting import is_in_call

# Prints the address of a secret in its memory. Yama would otherwise refuse in the sandbox's place.
BYSTANDER = """
import ctypes, sys
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1))
secret = ctypes.create_string_buffer(b"secret")
print(ctypes.addressof(secret), flush=True)
sys.stdin.read()
print(secret.value.decode())
"""

# Each works on a process of the same user when there is no sandbox.
REACH = PRELUDE + """
import fcntl, resource, signal
pid, address = map(int, sys.argv[1:])
buffer = ctypes.create_string_buffer(b"stolen")
here, there = (struct.pack("2P", at, 6) for at in (ctypes.addressof(buffer), address))
WAYS = {
    "environ": lambda: read(open(f"/proc/{pid}/environ", O_RDONLY), 1),
    "thread environ": lambda: read(open(f"/proc/{pid}/task/{pid}/environ", O_RDONLY), 1),
    "pinned environ": lambda: read(
        open(f"/proc/self/fd/{open(f'/proc/{pid}/environ', O_PATH)}", O_RDONLY), 1),
    "mem": lambda: open(f"/proc/{pid}/mem", O_RDONLY),
    "mem to write": lambda: open(f"/proc/{pid}/mem", O_RDWR),
    "maps": lambda: read(open(f"/proc/{pid}/maps", O_RDONLY), 1),
    "fd": lambda: open(f"/proc/{pid}/fd/2", O_WRONLY),
    "root": lambda: open(f"/proc/{pid}/root/dev/null", O_RDONLY),
    "oom_score_adj": lambda: write(open(f"/proc/{pid}/oom_score_adj", O_WRONLY), b"900"),
    "process_vm_writev": lambda: call("process_vm_writev", pid, here, 1, there, 1, 0),
    "process_vm_readv": lambda: call("process_vm_readv", pid, here, 1, there, 1, 0),
    "pidfd_getfd": lambda: call("pidfd_getfd", pidfd_open(pid), 2, 0),
    "kill": lambda: kill(pid, signal.SIGURG),
    "tgkill": lambda: call("tgkill", pid, pid, signal.SIGURG),
    "pidfd_send_signal": lambda: signal.pidfd_send_signal(pidfd_open(pid), signal.SIGURG),
    "prlimit": lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    "setpriority": lambda: setpriority(PRIO_PROCESS, pid, 19),
    "setpriority of a group": lambda: setpriority(PRIO_PGRP, pid, 19),
    "sched_setaffinity": lambda: sched_setaffinity(pid, sched_getaffinity(0)),
    "sched_setscheduler": lambda: sched_setscheduler(pid, SCHED_BATCH, sched_param(0)),
    "ioprio_set": lambda: call("ioprio_set", 1, pid, 3 << 13),
    "ptrace": lambda: call("ptrace", 0x4206, pid, 0, 0),  # PTRACE_SEIZE
}
"""
WAYS_THAT_WORK = REACH + "print([name for name, way in WAYS.items() if outcome(way) == 'ok'])"
WAYS_THAT_FAIL = REACH + "print([name for name, way in WAYS.items() if outcome(way) != 'ok'])"


@pytest.fixture(params=["one grant", "everything granted"])
def grants(box, request):
    if request.param == "everything granted":
        box.filesystem(allowWrite=["/"])


def start_bystander(box):
    job = box.spawn("python3", "-Sc", BYSTANDER)
    return job, job.readline()


class TestProcesses:
    @pytest.mark.parametrize("flags", [[], ["--assume-kernel", "5.19"]], ids=["native", "5.19"])
    def test_another_process_of_the_same_user(self, box, read_mode, grants, flags):
        job, address = start_bystander(box)
        assert box.python(WAYS_THAT_WORK, job.pid, address, flags=flags).stdout == "[]\n"
        assert job.wait().stdout == "secret\n"

    def test_each_way_works_without_the_sandbox(self, box):
        job, address = start_bystander(box)
        failed = box.python_outside(WAYS_THAT_FAIL, job.pid, address).stdout
        assert failed in ("[]\n", "['pidfd_getfd']\n")  # Docker refuses that one
        assert job.wait().stdout == "stolen\n"

    @pytest.mark.parametrize("which", ["keeper", "supervisor"])
    def test_stile_itself(self, box, read_mode, grants, which):
        code = "import sys; sys.argv[1:] = input(), 0\n" + WAYS_THAT_WORK + "; input()"
        job = box.start("python3", "-Sc", "import os; print(os.getppid(), flush=True)\n" + code)
        supervisor = int(job.readline())
        target = supervisor if which == "supervisor" else job.pid
        # The command shares the keeper's group, and the change is made to the command alone.
        allowed = ["[]\n"] if which == "supervisor" else ["[]\n", "['setpriority of a group']\n"]
        before = os.getpriority(os.PRIO_PROCESS, target)
        job.send(f"{target}\n")
        assert job.readline() + "\n" in allowed
        assert os.getpriority(os.PRIO_PROCESS, target) == before

    def test_the_supervisor_under_the_name_of_a_thread_that_has_ended(self, box):
        """A folder held as /proc/THREAD/task/SUPERVISOR outlives that thread."""
        box.filesystem(denyRead=["**/*.never-made"])
        result = box.python(PRELUDE + """
import threading, time
supervisor = getppid()
threads = lambda: set(listdir(f"/proc/{supervisor}/task"))
mkfifo("fifo")
waiting = [threading.Thread(target=open, args=("fifo", O_RDONLY)) for _ in range(8)]
for thread in waiting:
    thread.start()
while len(threads()) <= len(waiting):
    time.sleep(0.01)
held = {}
for name in threads():
    outcome(lambda: held.update({name: open(f"/proc/{name}/task/{supervisor}", O_PATH)}))
open("fifo", O_RDWR)
while not (ended := [name for name in held if not path.exists(f"/proc/{name}")]):
    time.sleep(0.05)
folder = held[ended.pop()]
for name in "environ", "mem", "root/dev/null":
    print(outcome(lambda: open(name, O_RDONLY, dir_fd=folder)))
""")
        assert len(result.stdout.split()) == 3 and "ok" not in result.stdout.split()

    def test_a_run_adjusts_its_own_processes(self, box, read_mode, grants):
        result = box.inside("sleep 60 & echo 900 >/proc/$!/oom_score_adj; "
                            "echo 901 >/proc/$!/task/$!/oom_score_adj; cat /proc/$!/oom_score_adj")
        assert result.stdout == "901\n"

    @pytest.mark.as_root
    def test_the_kernels_settings_need_a_rule_of_their_own(self, box, net):
        path = "/proc/sys/net/ipv4/ip_default_ttl"  # of the test's own network namespace
        code = PRELUDE + f"print(outcome(lambda: open({path!r}, O_WRONLY)))"
        if box.python_outside(code).stdout != "ok\n":
            pytest.skip(f"{path} cannot be written on this host")
        box.filesystem(allowWrite=["/"])
        assert box.python(code).stdout == "EACCES\n"
        assert box.python(code, flags=["--allow-write", path]).stdout == "ok\n"

    def test_shared_memory_made_outside(self, box):
        made = box.python_outside(PRELUDE + "print(call('shmget', 0, 4096, 0o600))").stdout.strip()
        attach = PRELUDE + f"print(outcome(lambda: call('shmctl', {made}, 2, bytes(256))))"
        try:
            assert box.python(attach).stdout == "EACCES\n"
            assert box.python_outside(attach).stdout == "ok\n"
        finally:
            box.python_outside(PRELUDE + f"call('shmctl', {made}, 0, 0)")


class TestWithoutItsSupervisor:
    # The child is not the command, so nothing but the keeper would end it.
    ATTEMPTS = PRELUDE + """
import signal, socket
signal.signal(signal.SIGHUP, signal.SIG_IGN)
supervisor = getppid()
if fork():
    wait()
    _exit(0)
print(supervisor, getpid(), flush=True)
read(0, 1)
denied, secret = sys.argv[1:]
print(*map(outcome, [
    lambda: open(denied, O_WRONLY | O_TRUNC), lambda: chmod(denied, 0o600), lambda: unlink(denied),
    lambda: mkdir(denied + ".new"), lambda: open(secret, O_RDONLY),
    lambda: call("seccomp", 1, 8, struct.pack("HP", 0, 0)),  # a listener of its own
]), flush=True)
"""

    @pytest.fixture
    def started(self, box, read_mode):
        files = box.write("~/denied", "kept", 0o644), box.write("~/.hidden/secret", "secret")
        box.filesystem(denyRead=[box.path("~/.hidden")])
        job = box.start("python3", "-Sc", self.ATTEMPTS, *files)
        yield job, *map(int, job.readline().split())
        assert box.read("~/denied") == "kept" and files[0].stat().st_mode & 0o777 == 0o644
        assert absent(box.path("~/denied.new"))

    def test_calls_wait_while_it_is_stopped(self, started):
        job, supervisor, child = started
        os.kill(supervisor, signal.SIGSTOP)
        wait_for(lambda: process_stat(supervisor)[0] == "T")
        job.send("\n")
        wait_for(lambda: is_in_call(child, "openat"))
        assert not select.select([job.process.stdout], [], [], 0)[0]
        os.kill(supervisor, signal.SIGCONT)
        assert job.readline().split() == [*["EACCES"] * 5, "EBUSY"]

    def test_calls_fail_once_it_is_killed(self, box, started):
        """The keeper is stopped, or it would end the run before anything could be tried."""
        job, supervisor, child = started
        job.signal(signal.SIGSTOP)
        wait_for(lambda: process_stat(job.pid)[0] == "T")
        os.kill(supervisor, signal.SIGKILL)
        wait_for(lambda: not alive(supervisor))
        if box.is_traced():
            wait_for(lambda: not alive(child))  # a tracee dies with its tracer
        else:
            job.send("\n")
            *changes, read, listener = job.readline().split()
            assert changes == ["ENOSYS"] * 4 and read in ("ENOSYS", "EACCES")
            assert listener == "EBUSY"
        job.signal(signal.SIGCONT)
        assert job.wait().status == 125


class TestTerminal:
    @pytest.mark.parametrize("request_number", [termios.TIOCSTI, termios.TIOCSTI | 1 << 32,
                                                termios.TIOCLINUX, termios.TIOCSETD], ids=hex)
    def test_its_input_queue(self, box, request_number):
        code = PRELUDE + f"""
import select, tty
tty.setcbreak(0)
print(outcome(lambda: call("ioctl", 0, {request_number}, bytes(8))),
      select.select([0], [], [], 0)[0], end=".")"""
        with Terminal(box, *box.sandbox(), "python3", "-Sc", code) as terminal:
            assert terminal.expect(".") == "EPERM []"

    @pytest.mark.parametrize("flags", [[], ["--assume-kernel", "5.19"]], ids=["native", "5.19"])
    @pytest.mark.parametrize("enable", ["fcntl(0, F_SETFL, os.O_ASYNC)",
                                        "ioctl(0, termios.FIOASYNC, b'1111')"])
    def test_its_foreground_cannot_be_signalled(self, box, flags, enable):
        """Unless it has an owner, a terminal sends the signal for O_ASYNC to its foreground."""
        if flags and "without_getfd" in box.wrapper:
            pytest.skip("an old kernel without pidfd_getfd refuses O_ASYNC: see docs/hosts.md")
        outer = ("import signal, subprocess, sys\n"
                 "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])\n"
                 "subprocess.run(sys.argv[1:])\n"
                 "print(f'outside={signal.SIGURG in signal.sigpending()}.')")
        inner = ("import os, signal, termios; from fcntl import *\n"
                 f"fcntl(0, F_SETSIG, signal.SIGURG); fcntl(0, F_SETOWN, 0); {enable}\n"
                 "print('ready'); signal.sigwait([signal.SIGURG]); print('received')")
        for sandbox in box.sandbox(*flags), []:
            with Terminal(box, "python3", "-Sc", outer, *sandbox, "python3", "-Sc", inner) as tty:
                tty.expect("ready")
                tty.type("\n")
                tty.expect("received")
                tty.expect("outside=")
                assert tty.expect(".") == str(not sandbox)

    def test_another_one_cannot_be_opened(self, box, read_mode, grants):
        master, terminal = os.openpty()
        with open(master), open(terminal):
            os.fchown(terminal, box.user.uid, box.user.gid)
            code = PRELUDE + ("print(*(outcome(lambda: open(sys.argv[1], mode | O_NOCTTY))"
                              " for mode in range(4)))")
            assert box.python(code, os.ttyname(terminal)).stdout.split() == ["EACCES"] * 4
            assert box.python_outside(code, os.ttyname(terminal)).stdout.split() == ["ok"] * 4


def test_io_uring_is_absent(box):
    code = PRELUDE + "print(outcome(lambda: call('io_uring_setup', 1, bytes(120))))"
    assert box.python(code).stdout == "ENOSYS\n"
    if box.python_outside(code).stdout != "ok\n":
        pytest.skip("this host has no io_uring outside either")


class TestHardLinks:
    def test_an_older_one_stays_denied_when_the_denied_name_goes(self, box):
        os.link(box.write(".env", "secret"), box.path("alias"))
        box.filesystem(denyRead=[box.path(".env")])
        box.inside("""
            rm .env; no 'cat alias'
            mv alias moved; no 'cat moved'
            rm moved
            for n in {1..20}; do echo $n >new$n; cat new$n; done  # one may get the same inode
        """)
        assert absent(box.path(".env"), box.path("moved"))
