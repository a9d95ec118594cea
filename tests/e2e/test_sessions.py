"""Many commands in one sandbox: what they share, who may join, and how a session ends."""

import json
import os
import random
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import wait_for
from harness.job import alive, descendants, process_stat
from harness.terminal import Terminal

FULL = bool(os.environ.get("STILE_TEST_FULL_LOAD"))
USER_SETTINGS = "~/.config/stile/settings.json"
SLEEPER = "sleep 600 >/dev/null 2>&1 & echo $!"


def gone(*pids):
    return wait_for(lambda: not any(map(alive, pids)))


def test_a_command_starts_as_in_a_plain_run(box, session):
    box.mkdir("sub")
    box.run("true", env={"ONLY_FIRST": "1"})
    probe = ("cat; pwd; umask; ulimit -Sn; nice; echo ${A-} ${ONLY_FIRST-none}; echo kept >&7;"
             "grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd;"
             "echo again >>/dev/stderr")
    setting = "cd sub; umask 027; ulimit -Sn 200; trap '' USR1; exec 7>&1 8>&1; A=a nice -n 3"
    shared = box.sandbox("--keep-fd", "7")
    plain = [word for word in shared if word not in ("--session", session.name)]
    results = [box.execute("bash", "-c", f'{setting} "$@"', "-", *words, "-c", probe, input="in\n")
               for words in (plain, shared)]
    assert "0027\n200\n" in results[0].stdout
    assert (results[1].stdout, results[1].stderr) == (results[0].stdout, "again\n")


def test_statuses_are_those_of_a_plain_run(box, session):
    box.write("text")
    box.inside("exit 7", status=7)
    box.inside("kill -TERM $$", status=143)
    assert "command not found" in box.run("no-such-program", status=127).stderr
    box.run("./text", status=126)


def test_every_run_has_an_id_and_a_session_has_a_name(box, session):
    line = "echo $STILE_RUN ${STILE_SESSION-none}"
    first, second = (box.inside(line).stdout.split() for _ in range(2))
    plain = box.stile("run", "-c", line, env={"STILE_SESSION": "stale"}).stdout.split()
    assert first == second and first[1] == "day"
    assert plain[1] == "none" and len(plain[0]) == 16 and plain[0] != first[0]


def test_commands_share_files_servers_and_processes(box, socket_mode, session):
    file = box.inside('f=$(mktemp); echo kept >"$f"; echo "$f"').stdout.strip()
    pid, port = box.python("""
        import os, socket
        server = socket.create_server(("127.0.0.1", 0))
        if pid := os.fork():
            print(pid, server.getsockname()[1])
        else:
            os.closerange(0, 3)
            while True:
                server.accept()[0].close()
        """).stdout.split()
    reach = f"exec 3<>/dev/tcp/127.0.0.1/{port}"
    box.stile("run", "-c", f"! ({reach}) && ! kill {pid}")
    assert box.inside(f"{reach}; cat {file}; readlink /proc/{pid}/cwd; kill {pid}").stdout == (
        f"kept\n{box.project}\n")
    gone(int(pid))


def test_signals_and_stops_pass_through_the_client(box, session):
    job = box.start_script("trap 'echo got; exit 3' USR1; echo $$; while :; do read -t1 || :; done")
    command = int(job.readline())
    os.kill(command, signal.SIGSTOP)
    wait_for(lambda: process_stat(job.pid)[0] == "T")
    job.signal(signal.SIGCONT)
    job.signal(signal.SIGUSR1)
    assert job.readline() == "got"
    assert job.wait().status == 3


def test_a_terminal_has_job_control(box, session):
    run = " ".join(box.sandbox())
    box.env["PS1"] = "ready> "
    with Terminal(box, "bash", "--norc", "-i") as terminal:
        terminal.type(f"{run} -c 'echo on-$((1+1)) >/dev/tty; exec sed s/^/got-/'\n")
        terminal.expect("on-2")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("fg\n")
        terminal.expect("got-/")
        terminal.type("line\n")
        terminal.expect("got-line")
        terminal.type("\x03")
        terminal.expect("ready> ")
        terminal.type(f"echo status-$?; {run} -c '{SLEEPER} >pid'; echo done-$?\n")
        terminal.expect("status-130")
        terminal.expect("done-0")
    box.inside("kill $(cat pid)")


def test_a_killed_client_takes_only_its_own_command_along(box, session):
    earlier = int(box.inside(SLEEPER).stdout)
    job = box.start_script(f"{SLEEPER}; wait")
    own = int(job.readline())
    job.signal(signal.SIGKILL)
    gone(own)
    assert alive(earlier)


def test_a_timeout_ends_only_its_own_command(box, session):
    earlier = int(box.inside(SLEEPER).stdout)
    result = box.inside(f"(setsid {SLEEPER}); sleep 600", flags=["--timeout", "1"], status=124)
    assert "--timeout" in result.summary
    gone(*map(int, result.stdout.split()))
    assert alive(earlier)


def test_the_bound_on_processes_counts_all_commands_and_none_of_stiles(box, session):
    box.run("sh", "-c", SLEEPER, flags=["--max-procs", "3"])
    box.run("sh", "-c", SLEEPER)
    assert "fork" in box.run("sh", "-c", SLEEPER, status=2).stderr


def test_the_bound_on_memory_ends_the_session_and_says_so(box, session):
    result = box.python("import signal; held = b'a' * 200_000_000; signal.pause()",
                        flags=["--max-memory", "100M"], status=137)
    assert "--max-memory" in result.summary and session.listing() == []


def test_each_command_hears_its_own_refusals(box, session):
    first = box.start_script("no 'touch ~/one'; echo refused; read -r _")
    first.readline()
    second = box.refused("touch ~/two")
    assert "/two" in second.summary and "/one" not in second.summary
    summary = first.wait(input="\n").summary
    assert "/one" in summary and "/two" not in summary
    assert "/two" in box.refused("touch ~/two").summary
    assert box.refused("touch ~/two", flags=["-q"]).summary == box.run("true").summary == ""


def test_a_background_refusal_comes_with_the_next_command(box, session):
    box.inside("mkfifo go went; (read -r _ <go; touch ~/late || echo >went) >/dev/null 2>&1 &")
    summary = box.inside("echo >go; read -r _ <went").summary
    assert "meanwhile" in summary and "/late" in summary


def test_clients_that_come_at_once_get_one_session(box, session):
    jobs = [box.start("printenv", "STILE_RUN") for _ in range(6)]
    assert len({job.wait().stdout for job in jobs}) == 1
    assert [job.wait().status for job in jobs] == [0] * 6
    assert [entry["project"] for entry in session.listing()] == [str(box.project)]


@pytest.mark.parametrize("other", [["--allow-write", "/srv"], ["--audit", "log"],
                                   ["--max-procs", "9"], ["--scratch"]])
def test_a_later_command_gives_the_same_options_or_none(box, session, other):
    same = ["--allow-write", box.mkdir("~/notes")]
    for flags in same, same, []:
        box.inside("touch ~/notes/a", flags=flags)
    assert "session" in box.run("touch", "ran", flags=other, status=125).summary
    assert not box.path("ran").exists()


@pytest.mark.parametrize("name", ["", "../x", ".x", "a b", "x" * 65])
def test_a_bad_name_is_refused(box, name):
    assert "cannot name" in box.stile("run", f"--session={name}", "true", status=125).summary


def test_changed_lists_hold_from_the_next_command_and_nothing_is_lost(box, session):
    box.write("secret", "text")
    box.mkdir("~/notes")
    pid = int(box.inside(f"cat secret >$TMPDIR/kept; no 'touch ~/notes/a'; {SLEEPER}").stdout)
    box.write(USER_SETTINGS, json.dumps(
        {"filesystem": {"denyRead": [str(box.path("secret"))], "allowWrite": ["~/notes"]}}))
    box.inside("no 'cat secret'; no 'touch ~/b'; touch ~/notes/a b; test -s $TMPDIR/kept")
    box.write(USER_SETTINGS, "{ broken")
    box.run("true", status=125)
    box.write(USER_SETTINGS, "{}")
    box.inside("cat secret; no 'touch ~/notes/c'")
    assert alive(pid)


def test_other_changes_restart_the_session_with_its_options(box, session):
    box.env["TOKEN"] = "secret"
    box.inside("test $TOKEN", flags=["--allow-write", box.mkdir("~/notes")])
    box.write(USER_SETTINGS, json.dumps(
        {"credentials": {"envVars": [{"name": "TOKEN", "mode": "deny"}]}}))
    assert "starts anew" in box.inside("test -z ${TOKEN-}; touch ~/notes/a").summary
    assert box.inside("test -z ${TOKEN-}").summary == ""


def test_a_later_command_does_not_bring_a_masked_value_in(box, session):
    secret = "real-secret-value"
    box.write(USER_SETTINGS, json.dumps({"credentials": {
        "allowPlaintextInject": True, "envVars": [{"name": "TOKEN", "mode": "mask"}]}}))
    stand_in = box.run("printenv", "TOKEN", env={"TOKEN": secret}).stdout.strip()
    later = box.run("sh", "-c", "echo $TOKEN $COPY $0", secret,
                    env={"TOKEN": "a-newer-secret", "COPY": secret})
    assert stand_in != secret and later.stdout.split() == [stand_in] * 3


JOIN = """
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
print(b"/project" in client.recv(65536), flush=True)
"""


def test_no_run_can_join_even_with_every_socket_allowed(box, session):
    sockets = ["-s", json.dumps({"network": {"allowAllUnixSockets": True}})]
    path = session.folder / "day.stile-session"
    box.run("true", flags=sockets)
    assert box.python_outside(JOIN, path).stdout == "True\n"
    box.path("link").symlink_to(path)
    for flags in ["--session", "day"], sockets:
        for name in path, "link":
            result = box.stile("run", *flags, "python3", "-c", JOIN, name, status=1)
            assert "PermissionError" in result.stderr and "no run can join" in result.summary
        box.stile("run", *flags, "ln", path, "hard", status=1)
    # A supervisor that does not know the socket's name connects on one of its threads.
    threaded = "import threading; threading.Timer(1e4, print).start()\n" + JOIN + "os._exit(0)"
    assert box.python_outside("import os\n" + threaded, path).stdout == "False\n"
    for words in ["session", "end", "day"], ["run", "--session", "day", "true"]:
        assert "inside a run" in box.stile("run", *sockets, "stile", *words, status=125).stderr
    if os.geteuid() != box.user.uid:  # root, whom the folder's mode does not stop
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(path))
            assert b"/project" not in client.recv(65536)
    assert len(session.listing()) == 1


def test_a_command_cannot_end_stiles_own_processes(box, session):
    box.run("true")
    supervisor = session.supervisor()
    starter = descendants(supervisor)[0]
    box.refused(*(f"kill -9 {pid}" for pid in (session.keeper(), supervisor, starter)),
                f"head -c1 /proc/{supervisor}/environ")
    box.inside('no "kill -9 $PPID"')
    by_fd = f"import os, signal; signal.pidfd_send_signal(os.pidfd_open({starter}), 9)"
    assert "PermissionError" in box.python(by_fd, status=1).stderr
    assert session.supervisor() == supervisor


@pytest.mark.parametrize("how", ["request", "keeper", "supervisor", "terminated"])
def test_a_session_leaves_nothing_behind(box, session, how):
    folder, pid = box.inside(f"touch $TMPDIR/f; echo $TMPDIR; setsid {SLEEPER}").stdout.split()
    running = box.start_script("echo; sleep 600")
    running.readline()
    keeper, supervisor = session.keeper(), session.supervisor()
    everything = [keeper, *descendants(keeper), int(pid)]
    if how == "request":
        assert "sleep" in session.end().summary + running.wait().summary
    else:
        os.kill(supervisor if how == "supervisor" else keeper,
                signal.SIGTERM if how == "terminated" else signal.SIGKILL)
    assert running.wait().status in (125, 137, 143)
    gone(*everything)
    assert not Path(folder).exists() and not os.listdir(session.folder)
    box.run("true")


def test_a_session_ends_when_it_is_idle_and_empty(box, session):
    pid = int(box.inside(SLEEPER, env={"STILE_SESSION_IDLE": 1}).stdout)
    keeper = session.keeper()
    os.kill(pid, signal.SIGKILL)
    gone(keeper)
    assert session.listing() == []


def test_a_session_of_another_version_is_named(box):
    folder = box.mkdir("~/.local/state/stile/sessions")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "old.stile-session"))
        server.listen()
        server.settimeout(30)
        job = box.spawn("stile", "run", "--session", "old", "touch", "ran")
        with server.accept()[0] as client:
            client.sendall(struct.pack("5I", 0, 0, 0, 0, 0))
            result = job.wait()
    assert result.status == 125 and "another version" in result.summary


def test_a_session_stays_the_size_it_was(box, session):
    def size_after(commands):
        box.execute("bash", "-c", f'for i in $(seq {commands}); do "$@" || exit; done', "-",
                    *box.sandbox(), "sh", "-c", "touch ~/refused $TMPDIR/a 2>&-; rm $TMPDIR/a",
                    timeout=600)
        return len(os.listdir(f"/proc/{supervisor}/fd")), len(descendants(supervisor))

    box.run("true")
    supervisor = session.supervisor()
    before, after = size_after(3), size_after(3000 if FULL else 40)
    assert after[0] <= before[0] + 8 and after[1] <= before[1] + 2


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("victim", ["client", "supervisor"])
def test_a_kill_at_any_point_loses_no_history(box, session, victim):
    """The pause only picks the point. Every point must pass."""
    chance = random.Random()
    names = [f"file{number}" for number in range(20)]
    for name in names:
        box.write(name, name)
    for turn in range(100 if FULL else 3):
        box.inside(f"echo {turn} >>turns", flags=["--undoable"])
        supervisor, keeper = session.supervisor(), session.keeper()
        job = box.start_script(f"for f in file*; do echo {turn} >$f.new; mv $f.new $f; done",
                               flags=["--undoable"])
        time.sleep(chance.uniform(0, 0.06))
        os.kill(job.pid if victim == "client" else supervisor, signal.SIGKILL)
        job.wait()
        if victim == "supervisor":
            gone(keeper)
        wait_for(lambda: not any(entry["running"] for entry in session.listing()))
        first = [run["number"] for run in map(
            json.loads, box.stile("history", "--json").stdout.splitlines())
            if f"echo {turn} >>turns" in run["argv"][-1]]
        box.stile("undo", "--force", "--from", first[-1])
        assert {path.name: path.read_text() for path in box.project.iterdir()} == {
            name: name for name in names}


# Prints the ways in which it can control its own child, one with the name that a leader's child has
# before its exec, its leader and the starter.
CONTROLS = """
import ctypes, errno, json, os, signal
libc = ctypes.CDLL(None, use_errno=True)
def child(name):
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        libc.prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG
        libc.prctl(15, name)  # PR_SET_NAME
        os.close(writer)
        signal.pause()
    os.close(writer)
    os.read(reader, 1)
    return pid
def ways(pid):
    nowhere = (ctypes.c_long * 2)(ctypes.addressof(ctypes.c_int.in_dll(libc, "optind")), 1)
    results = {
        "fd": libc.syscall(438, os.pidfd_open(pid), 0, 0) >= 0,  # pidfd_getfd
        "write": libc.process_vm_writev(pid, nowhere, 1, nowhere, 1, 0) >= 0
                 or ctypes.get_errno() == errno.EFAULT,
        "mem": libc.open(b"/proc/%d/mem" % pid, os.O_WRONLY) >= 0,
        "trace": libc.ptrace(0x4206, pid, None, None) == 0,  # PTRACE_SEIZE
    }
    return [way for way, works in results.items() if works]
leader = os.getppid()
starter = int(open(f"/proc/{leader}/stat").read().split()[3])
print(json.dumps([ways(pid) for pid in (child(b"mine"), child(b"stile-starter"), leader, starter)]))
"""


def test_a_command_cannot_control_the_processes_that_report_its_end(box, session):
    own, *others = json.loads(box.python(CONTROLS).stdout)
    assert "mem" in own and others == [[], [], []]
    plain = [word for word in box.sandbox() if word not in ("--session", session.name)]
    assert own == json.loads(box.execute(*plain, "--", "python3", "-c", CONTROLS.replace(
        ', child(b"stile-starter"), leader, starter', ",")).stdout)[0]


def test_a_process_that_keeps_changing_its_id_is_ended_with_its_command(box, session):
    hopper = "$| = 1; for (1..9000) { fork and exit; print qq(ready\\n) if $_ == 50 } print 'left'"
    for _ in range(5):
        job = box.start("sh", "-c", 'perl -e "$0"; cat', hopper, flags=["--no-background"])
        assert job.readline().strip() == "ready"
        assert "left" not in job.wait().stdout


def test_nothing_outlasts_a_leader_that_is_killed(box, session):
    job = box.start_script("setsid sleep 600 >/dev/null 2>&1 & echo $! $PPID; cat")
    daemon, leader = map(int, job.readline().split())
    os.kill(leader, signal.SIGKILL)
    gone(daemon)
    result = job.wait()
    assert result.status == 125 and "the session ended before the command did" in result.summary


def test_a_session_keeps_its_project_folder(box, session):
    box.inside("mkdir sub; mv sub $TMPDIR/sub")
    result = box.refused('mv -T "$PWD" "$TMPDIR/project"', 'rmdir "$PWD"')
    assert "the working directory" in result.summary and box.project.is_dir()


def test_a_run_with_another_state_folder_cannot_pose_as_a_session(box):
    folder = box.mkdir("~/.local/state/stile/sessions")
    box.filesystem(allowWrite=[".", "~"])
    box.env["XDG_STATE_HOME"] = str(box.mkdir("~/state"))
    box.inside("touch ~/.local/state/other")
    box.refused(f"touch {folder}/day.lock")
    assert not list(folder.iterdir())
