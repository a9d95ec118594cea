"""--max-cpu, --max-disk, the settings key `limits`, and the cgroup. Every load here is finite."""

import os
from pathlib import Path

import pytest

from harness import absent, alive, wait_for
from harness.syscalls import PRELUDE

# Children that each use 4 ms, less than the usual pause between measurements, and 4 s in all.
SHORT_CHILDREN = """
import os, signal, sys, time
if sys.argv[1] != "waited":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(1000):
    if os.fork() == 0:
        while time.process_time() < 0.004:
            pass
        os._exit(0) if sys.argv[2] == "exit" else os.kill(os.getpid(), signal.SIGKILL)
    try:
        os.wait()
    except ChildProcessError:
        pass
"""

# Each takes up 4 MiB and then waits, so the run ends only if stile ends it.
HOLDERS = {
    "reserved": 'call("fallocate", open("f", O_RDWR | O_CREAT), 1, 0, SIZE)',
    "deleted": 'fd = open("f", O_RDWR | O_CREAT); unlink("f"); write(fd, bytes(SIZE))',
    "only read": 'write(fd := open("f", O_RDWR | O_CREAT), bytes(SIZE // 8)); close(fd)\n'
                 'for i in range(7):\n'
                 '    open("f", O_RDONLY); unlink("f")\n'
                 '    write(fd := open("f", O_RDWR | O_CREAT), bytes(SIZE // 8)); close(fd)',
    "nameless": 'write(open(".", O_RDWR | O_TMPFILE), bytes(SIZE))',
    "only mapped": 'fd = open(".", O_RDWR | O_TMPFILE); ftruncate(fd, SIZE)\n'
                   'mmap = ctypes.CDLL(None).mmap; mmap.restype = ctypes.c_void_p\n'
                   'at = mmap(None, SIZE, 3, 1, fd, ctypes.c_long(0)); close(fd)\n'
                   'for i in range(300): close(open(f"f{i}", O_CREAT))\n'
                   'ctypes.memset(at, 1, SIZE)',
    "moved": 'mkdir("a"); fd = open("a/f", O_RDWR | O_CREAT); rename("a", "b")\n'
             'write(fd, bytes(SIZE)); close(fd)',
    "empty files": 'for i in range(1024): close(open(f"f{i}", O_CREAT))',
    "folders": 'for i in range(1024): mkdir(f"f{i}")',
}


@pytest.fixture(params=["auto", "ptrace"])
def each_backend(box, request):
    if request.param == "ptrace":
        box.flags += ["--backend", "ptrace"]


@pytest.fixture
def delegated(box):
    """A cgroup that the box's user owns, and that its commands start in."""
    tops = [top for top in map(Path, ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"])
            if os.access(top / "cgroup.subtree_control", os.W_OK)]
    if not tops:
        pytest.skip("needs root and a writable cgroup of version 2")
    folder = tops[0] / f"stile-test-{os.getpid()}"
    folder.mkdir()
    box.outside("true")
    for path in folder, folder / "cgroup.procs":
        os.chown(path, box.project.stat().st_uid, -1)
    members = folder / "cgroup.procs"
    own = Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()
    members.write_text("0")
    yield folder
    (tops[0] / own / "cgroup.procs").write_text("0")
    wait_for(lambda: not any(path.read_text() for path in folder.rglob("cgroup.procs")))
    for path in [*runs_in(folder), folder]:
        path.rmdir()


def runs_in(folder):
    return list(folder.glob("stile-run-*"))


@pytest.mark.parametrize("children", ["waited kill", "ignored exit", "ignored kill"])
def test_the_cpu_time_of_ended_processes_counts(box, each_backend, children):
    box.env["STILE_CGROUP"] = "none"
    box.write("load.py", SHORT_CHILDREN)
    result = box.run("python3", "load.py", *children.split(), flags=["--max-cpu=0.2"], status=137)
    assert "used up its 0.2 s of CPU time (--max-cpu)" in result.summary


def test_cpu_time_counts_once_and_waiting_is_free(box):
    box.env["STILE_CGROUP"] = "none"
    spin = "python3 -Sc 'import time\nwhile time.process_time() < 0.2: pass'"
    result = box.inside(f"( ({spin}; true); true); exit 7", flags=["--max-cpu", "0.38"], status=7)
    assert result.stderr == ""


def test_signals_do_not_keep_a_process_from_exiting_or_starting_threads(box, each_backend):
    box.env["STILE_CGROUP"] = "none"
    result = box.python("""
import os, signal, threading
signal.signal(signal.SIGALRM, lambda *_: None)
for microseconds in range(5, 155, 5):
    if os.fork() == 0:
        signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
        threading.Thread(target=int).start()
        signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
        os._exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
""", flags=["--max-cpu", "60", "--max-procs", "9"])
    assert result.stdout == "7\n" * 30


def test_the_cpu_time_of_a_sessions_ended_commands_adds_up(box):
    box.env["STILE_CGROUP"] = "none"
    box.settings = None
    box.flags += ["--session", "jobs", "--max-cpu", "0.3"]
    box.write("load.py", SHORT_CHILDREN.replace("range(1000)", "range(15)"))
    try:
        results = (box.run("python3", "load.py", "waited", "kill", status=None) for _ in range(8))
        assert any("--max-cpu" in result.summary for result in results)
    finally:
        box.stile("session", "end", "jobs", status=None)


def test_a_missing_command_is_named_under_a_cpu_limit(box, each_backend):
    assert "not found" in box.run("no-such", flags=["--max-cpu", "9"], status=127).summary


@pytest.mark.parametrize("kind", HOLDERS)
def test_space_of_each_kind_counts(box, kind):
    box.write("load.py", f"{PRELUDE}\nimport ctypes\nSIZE = 4 << 20\n{HOLDERS[kind]}\nread(0, 1)")
    job = box.start("python3", "load.py", flags=["--max-disk", "3M"])
    wait_for(lambda: not alive(job.pid))
    result = job.wait()
    assert result.status == 137 and "over its limit of 3 MiB (--max-disk)" in result.summary


def test_a_run_that_ends_before_a_measurement_is_judged_too(box, each_backend):
    box.inside("head -c 2M /dev/zero >small", flags=["--max-disk", "3M"])
    box.inside("head -c 4M /dev/zero >large", flags=["--max-disk", "3M"], status=137)


def test_space_over_the_limit_is_never_reserved(box, each_backend):
    box.flags += ["--max-disk", "3M"]
    box.inside("fallocate -l 2M a; fallocate -l 2M a; fallocate -p -l 1G a; fallocate -l 2M b")
    for mode in "", "--keep-size":
        box.outside("rm a b")
        result = box.inside(f":>b; fallocate -l 2M a; fallocate {mode} -l 2M b || :",
                            status=137)
        assert "asked for space over its limit of 3 MiB (--max-disk)" in result.stderr
        assert box.path("a").stat().st_blocks and not box.path("b").stat().st_blocks


def test_space_that_a_file_had_before_can_be_reserved_again(box):
    box.outside("fallocate -l 8M old")
    box.inside(":>old; fallocate -l 10M old", flags=["--max-disk", "3M"])
    box.inside(":>old; fallocate -l 14M old", flags=["--max-disk", "3M"], status=137)
    assert not box.path("old").stat().st_blocks


def test_only_space_that_the_run_added_and_still_holds_counts(box):
    box.outside("head -c 4M /dev/zero | tee old >rewritten")
    result = box.inside("""
        echo more >>old; head -c 4M /dev/zero >rewritten; truncate -s 1G sparse
        for i in 1 2 3 4 5 6; do head -c 1M /dev/zero >new; mv new kept; done
        ln kept a; ln kept b; ln kept c
        for i in 1 2 3 4; do mkdir many; touch many/{1..150}; rm -r many; done
    """, flags=["--max-disk", "3M"])
    assert result.stderr == "" and box.path("kept").stat().st_size == 1 << 20


@pytest.mark.parametrize("size, status", [("1M", 0), ("4M", 137)])
def test_what_is_added_to_redirected_output_counts(box, size, status):
    box.outside("head -c 4M /dev/zero >~/out")
    box.execute("bash", "-c", 'exec "$@" >>~/out', "-", *box.sandbox("--max-disk", "3M"), "--",
                "head", "-c", size, "/dev/zero", status=status)


def test_the_audit_log_counts_as_disk(box):
    script = "for i in {1..1000}; do : >file; done"
    box.inside(script, flags=["--max-disk", "64K"])
    box.inside(script, flags=["--max-disk", "64K"], audit=True, status=137)
    assert box.audit(op="exit", status=137)


def test_closed_files_under_a_grant_on_tmpfs_count_as_memory(box):
    granted = Path(f"/dev/shm/stile-test-{box.top.name}")
    box.outside(f": >{granted}")
    try:
        box.flags += ["--allow-write", str(granted), "--max-memory", "32M"]
        box.run("fallocate", "-l", "48M", "on-disk")
        result = box.run("fallocate", "-l", "48M", granted, status=137)
    finally:
        granted.unlink()
    assert "--max-memory" in result.summary


def test_limits_come_from_the_settings_and_a_flag_wins(box):
    box.settings["limits"] = {"maxDisk": "1M", "maxFileSize": 3 << 20, "maxCpu": "1m",
                              "maxProcs": 5, "maxMemory": "1G", "timeout": None}
    box.run("fallocate", "-l", "2M", "a", status=137)
    assert box.inside("fallocate -l 2M b; ulimit -f", flags=["--max-disk", "3M"]).stdout == "3072\n"
    box.settings["limits"] = {"timeout": 0.1}
    box.run("sleep", "600", status=124)


@pytest.mark.parametrize("limits, words", [
    ({"timeout": 0}, "above zero"), ({"maxDisk": True}, "maxDisk takes a size"),
    ({"maxMemory": "99999999T"}, "too large"), ({"maxCPU": 1}, "maxCpu"), (5, "an object")])
def test_a_bad_limit_in_the_settings_is_named_and_nothing_runs(box, limits, words):
    box.settings["limits"] = limits
    assert words in box.run("touch", "ran", status=125).summary
    assert absent(box.path("ran"))


def test_a_session_shares_its_disk_limit_and_times_each_command(box):
    box.write("~/limits.json", '{"defaultProfile": true, '
              '"limits": {"timeout": 0.5, "maxDisk": "3M", "maxCpu": 60}}')
    box.settings = None
    box.flags += ["--session", "jobs", "-s", str(box.path("~/limits.json"))]
    try:
        box.inside("fallocate -l 2M a; echo x >$TMPDIR/kept")
        box.run("sleep", "600", status=124)
        result = box.inside("cat $TMPDIR/kept; fallocate -l 2M b", status=137)
        # fallocate may be killed in the middle of its own message, so stile's may start no line.
        assert result.stdout == "x\n" and "--max-disk" in result.stderr
    finally:
        box.stile("session", "end", "jobs", status=None)


def test_a_cgroup_counts_children_that_die_unseen_and_is_removed(box, delegated):
    box.write("load.py", SHORT_CHILDREN.replace("range(1000)", "range(60)"))
    box.run("python3", "load.py", "ignored", "kill", flags=["--max-cpu", "0.2"], status=137)
    assert not runs_in(delegated)


def test_a_run_cannot_leave_or_edit_its_cgroup(box, delegated):
    box.filesystem(allowWrite=["/"])
    box.outside(f"echo 0 >{delegated}/cgroup.procs")
    box.inside(f"""
        own=$(echo {delegated}/stile-run-*)
        no "echo 0 >{delegated}/cgroup.procs"; no "echo 1 >$own/cgroup.max.depth"; no "mkdir $own/x"
        grep -qx $$ $own/cgroup.procs
    """, flags=["--max-cpu", "9"])


def test_a_cgroup_is_used_only_with_a_limit_and_out_of_the_runs_reach(box, delegated):
    def has_one(*flags):
        return "stile-run-" in box.run("cat", "/proc/self/cgroup", flags=list(flags)).stdout
    assert has_one("--max-procs", "9")
    assert not has_one()
    assert not has_one("--max-procs", "9", "--allow-write", str(delegated))


def test_the_cgroup_of_a_killed_stile_is_removed_by_the_next_run(box, delegated):
    job = box.start_script("echo $$; exec sleep 600", flags=["--max-cpu", "9"])
    command = int(job.readline())
    job.signal(9)
    job.wait()
    wait_for(lambda: not alive(command))
    box.run("true", flags=["--max-cpu", "9"])
    assert not runs_in(delegated)


def test_a_named_cgroup_that_is_none_stops_the_run(box):
    box.env["STILE_CGROUP"] = str(box.project)
    result = box.run("touch", "ran", flags=["--max-cpu", "9"], status=125)
    assert "not a cgroup of version 2" in result.summary and absent(box.path("ran"))
