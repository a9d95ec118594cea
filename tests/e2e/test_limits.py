"""--timeout, --max-procs, --max-memory and --max-file-size. Every load here is finite."""

import ctypes
import errno
import os
import select
import shutil
import signal
from pathlib import Path

import pytest

from harness import absent, alive, wait_for
from harness.syscalls import NUMBERS, PRELUDE

IN_OPEN = 0x20


@pytest.fixture(params=["auto", "ptrace", pytest.param("root", marks=pytest.mark.as_root)])
def each_way(box, request):
    if request.param == "ptrace":
        box.flags += ["--backend", "ptrace"]


def ended_by_itself(job):
    """Leaves the input open, which would keep the command going."""
    wait_for(lambda: not alive(job.pid))
    return job.wait()


def await_measurements(job, pid, count):
    """Each measurement opens the list of a process's descriptors once, which inotify reports."""
    libc = ctypes.CDLL(None)
    folder = os.open(f"/proc/{pid}/fd", os.O_PATH)  # keeps procfs from making the inode anew
    try:
        with open(libc.inotify_init1(os.O_CLOEXEC), "rb", 0) as events:
            assert libc.inotify_add_watch(events.fileno(), b"/proc/%d/fd" % pid, IN_OPEN) >= 0
            for _ in range(count):
                wait_for(lambda: select.select([events], [], [], 0)[0] or not alive(job.pid))
                assert alive(job.pid), job.wait()
                events.read(4096)
    finally:
        os.close(folder)


def hold_until_measured(box, load):
    job = box.start("hog", *load.split())
    for _ in range(int((load.split()[2:] or [1])[0])):
        assert job.readline() == "held"
    hog = next(pid for pid in job.descendants() if Path(f"/proc/{pid}/comm").read_text() == "hog\n")
    # The first may have begun too early, and it takes two to end a run. The fourth follows those.
    await_measurements(job, hog, 4)
    return job.wait()


@pytest.mark.parametrize("option, value, words", [
    ("--timeout", "soon", "such as 30"), ("--timeout", "0", "above zero"),
    ("--timeout", "-1", "above zero"), ("--max-procs", "0", "at least 1"),
    ("--max-procs", "2.5", "whole number"), ("--max-memory", "512", "such as 512M"),
    ("--max-memory", "99999999T", "too large"), ("--max-file-size", "1X", "such as 4096"),
    ("--max-cpu", "0", "above zero"), ("--max-disk", "20", "such as 100M")])
def test_a_bad_limit_is_named_and_nothing_runs(box, option, value, words):
    result = box.run("touch", "ran", flags=[option, value], status=125)
    assert option in result.summary and value in result.summary and words in result.summary
    assert absent(box.path("ran"))


def test_a_run_within_its_limits_keeps_its_status_and_hears_nothing(box, each_way):
    flags = ["--timeout", "1h", "--max-procs", "9", "--max-memory", "1.5g", "--max-file-size=2GiB"]
    result = box.inside("echo x | cat >made; exit 7", flags=flags, status=7)
    assert result.stderr == "" and box.read("made") == "x\n"


def test_a_timeout_ends_daemons_and_stopped_and_waiting_processes(box, each_way):
    result = box.inside("""
        trap '' TERM HUP; mkfifo fifo
        setsid sleep 600 & echo $!
        sleep 600 & kill -STOP $!; echo $!
        echo never >fifo & echo $!
        echo $$; kill -STOP $$
    """, flags=["--timeout", "0.7", "-q"], status=124, audit=True)
    assert "timed out after 0.7 s" in result.summary
    assert not any(map(alive, result.stdout.split()))
    last = box.audit()[-1]
    assert (last["op"], last["status"]) == ("exit", 124)


def test_a_timeout_holds_when_a_call_is_stuck_on_the_log(box):
    box.outside("mkfifo ~/log")
    reader = os.open(box.path("~/log"), os.O_RDONLY | os.O_NONBLOCK)
    try:
        result = box.inside("echo $$ $TMPDIR; for i in {1..20000}; do : >file; done; sleep 600",
                            flags=["--timeout", "0.5", "--audit", box.path("~/log")], status=124)
    finally:
        os.close(reader)
    assert result.summary.count("timed out") == 1
    assert all(absent(word) if "/" in word else not alive(word) for word in result.stdout.split())


def test_a_timeout_holds_and_is_logged_when_the_supervisor_is_stuck(box):
    job = box.start_script(": >made; echo $PPID $$; exec sleep 600", audit=True,
                           flags=["--timeout", "2", "--scratch"])
    supervisor, command = map(int, job.readline().split())
    os.kill(supervisor, signal.SIGSTOP)
    result = job.wait()
    assert result.status == 124 and "timed out" in result.summary
    assert not alive(command) and not alive(supervisor) and absent(box.path("made"))
    assert [record["status"] for record in box.audit(op="exit")] == [124]


def test_processes_that_all_fork_at_once_stop_at_the_limit(box, each_way):
    assert box.run("hog", "tree", "6", flags=["--max-procs", "64"]).stdout == "64\n"
    result = box.run("hog", "tree", "7", flags=["--max-procs", "20"])
    assert result.stdout == "20\n"
    assert "limit of 20 (--max-procs)" in result.summary


def test_a_place_is_free_again_once_its_process_is_reaped(box, each_way):
    result = box.inside("for i in {1..40}; do /bin/true; done", flags=["--max-procs", "2"])
    assert result.stderr == ""


def test_orphans_and_threads_count_and_other_processes_of_the_user_do_not(box):
    others = [box.spawn("cat") for _ in range(5)]
    result = box.python(PRELUDE + """
import resource, signal, subprocess, threading
hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
resource.setrlimit(resource.RLIMIT_NPROC, (hard, hard))
for _ in range(2):
    if fork() == 0:
        setsid()
        _exit(0) if fork() else signal.pause()
    wait()
done = threading.Event()
for _ in range(10):
    threading.Thread(target=done.wait).start()
print([outcome(lambda: subprocess.Popen(["sleep", "600"])) for _ in range(2)])
try:
    threading.Thread(target=done.wait).start()
except RuntimeError as error:
    print(error)
done.set()
""", flags=["--max-procs", "14"])
    assert result.stdout == "['ok', 'EAGAIN']\ncan't start new thread\n"
    assert all(alive(job.pid) for job in others)


@pytest.mark.parametrize("load", ["private 48", "private 4 12", "shared 48", "memfd 48",
                                  "segment 48", "thread 48", "thread 20 3"])
def test_memory_of_each_kind_counts(box, load):
    job = box.start("hog", *load.split(), flags=["--max-memory", "32M"], audit=True)
    result = ended_by_itself(job)
    assert result.status == 137 and "over its limit of 32 MiB (--max-memory)" in result.summary
    assert box.audit(op="exit", status=137)


def test_memory_is_limited_each_way(box, each_way):
    job = box.start("hog", "private", "16", "3", flags=["--max-memory", "32M"])
    assert ended_by_itself(job).status == 137


def test_twins_are_told_from_a_vfork_without_kcmp(box):
    box.wrapper = [*box.wrapper, "with_verdict", str(NUMBERS["kcmp"]), str(0x50000 | errno.EPERM)]
    box.flags += ["--max-memory", "32M"]
    assert ended_by_itself(box.start("hog", "private", "4", "12")).status == 137
    assert hold_until_measured(box, "borrowed 20").status == 0


def test_closed_files_in_dev_shm_count(box):
    name = f"/dev/shm/stile-test-{box.top.name}"
    try:
        job = box.start_script(f"mkdir {name}; fallocate -l 48M {name}/file; cat",
                               flags=["--max-memory", "32M"])
        assert ended_by_itself(job).status == 137
    finally:
        shutil.rmtree(name, ignore_errors=True)


@pytest.mark.parametrize("load", ["reserved 100000", "inherited 20 8", "mapped-memfd 20",
                                  "segment 20", "borrowed 20"])
def test_memory_counts_once_and_only_when_used(box, load):
    box.flags += ["--max-memory", "32M"]
    result = hold_until_measured(box, load)
    assert (result.status, result.stderr) == (0, "")


def test_no_call_makes_a_file_too_large_and_the_limit_stays(box, each_way):
    result = box.python(PRELUDE + """
import resource
fd = open("file", O_RDWR | O_CREAT)
print(write(fd, bytes(9000)), outcome(lambda: write(fd, b"x")))
for grow in (lambda: truncate("file", 8193), lambda: ftruncate(fd, 8193),
             lambda: posix_fallocate(fd, 0, 8193), lambda: call("fallocate", fd, 0x20, 0, 4096),
             lambda: call("prlimit64", 0, resource.RLIMIT_FSIZE, struct.pack("qq", -1, -1), 0)):
    print(outcome(grow))
truncate("file", 0)
truncate("file", 8192)
""", flags=["--max-file-size", "8K"])
    assert result.stdout.split() == ["8192", "EFBIG", "EFBIG", "EFBIG", "EFBIG", "ENOTSUP", "EPERM"]
    assert box.path("file").stat().st_size == 8192


def test_the_file_size_limit_is_explained_and_spares_the_log(box):
    result = box.inside("touch {1..50}; exec head -c 2000 /dev/zero >big", audit=True,
                        flags=["--max-file-size", "1k"], status=128 + signal.SIGXFSZ)
    assert "1 KiB (--max-file-size)" in result.summary
    assert box.path("big").stat().st_size == 1024 < box.log.stat().st_size
    assert box.audit(op="exit", status=result.status)
