"""--result, --kill-after and --die-with-parent, and records that go to a descriptor."""

import hashlib
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import absent, alive, wait_for
from harness.job import process_stat
from harness.session import Session

SAMPLE = Path(__file__).parent.parent / "samples/result-format-1.json"
RESULT = ["--result", "result.json"]


@pytest.fixture(params=["plain", "session"])
def each_way(box, request):
    if request.param == "plain":
        yield
    else:
        with Session(box):
            yield


def result_of(box, name="result.json"):
    return json.loads(box.read(name))


def ending(box):
    result = result_of(box)
    return result["reason"], result["status"]


def test_each_ending_has_its_reason(box, each_way):
    box.inside("exit 124", flags=[*RESULT, "--timeout", "50"], status=124)
    assert ending(box) == ("exit", 124)
    box.run("sleep", "60", flags=[*RESULT, "--timeout", "0.05"], status=124)
    assert ending(box) == ("timeout", 124) and result_of(box)["wall_seconds"] >= 0.05
    box.inside("exit 137", flags=RESULT, status=137)
    assert ending(box) == ("exit", 137)
    box.inside("kill -KILL $$", flags=RESULT, status=137)
    assert ending(box) == ("signal", 137) and result_of(box)["signal"] == 9
    box.inside("exit 127", flags=RESULT, status=127)
    assert ending(box) == ("exit", 127)
    box.run("no-such-program", flags=RESULT, status=127)
    assert ending(box) == ("error", 127) and "no-such-program" in result_of(box)["message"]


def test_a_limit_is_named(box, each_way):
    box.inside("while :; do :; done", flags=[*RESULT, "--max-cpu", "0.05"], status=137)
    assert ending(box) == ("cpu", 137) and result_of(box)["cpu_seconds"] >= 0.05


def test_a_supervisor_that_is_stuck_still_leaves_a_result(box):
    reader, writer = os.pipe()
    box.inside("for i in {1..2000}; do echo >$i; done", pass_fds=[writer], status=124,
               flags=[*RESULT, "--timeout", "0.5", "--audit", f"/dev/fd/{writer}"])
    os.close(reader)
    os.close(writer)
    assert ending(box) == ("timeout", 124)


@pytest.mark.parametrize("flags, words", [
    (["--no-such-flag"], "unknown option"), (["-s", "missing.json"], "missing.json"),
    (["--kill-after", "0"], "above zero"), (["--audit", "no/folder"], "audit log"),
    (["--audit", "result.json"], "the same file"), (["--stats", "/dev/fd/9"], "not open"),
    (["--keep-fd", "3"], "not open")])
def test_a_run_that_cannot_start_has_a_result(box, flags, words):
    box.run("touch", "ran", flags=[*RESULT, *flags], status=125)
    assert ending(box) == ("error", 125) and words in result_of(box)["message"]
    assert absent(box.path("ran"))


def test_a_result_has_the_fields_of_the_sample_and_replaces_it(box):
    sample = json.loads(box.write("result.json", SAMPLE.read_text()).read_text())
    box.inside("echo >~/notes", flags=[*RESULT, "-q"], audit=True, status=1)
    result = result_of(box)
    assert {key: type(result[key]) for key in sample} == {key: type(sample[key]) for key in sample}
    expected = json.dumps(sample["refused"]).replace("/home/me", str(box.home))
    assert (result["refusals"], result["refused"]) == (1, json.loads(expected))
    assert result["cpu_seconds"] > 0 and result["peak_memory_bytes"] > 100_000


def test_refusals_are_all_counted_and_listed_up_to_a_cap(box, each_way):
    box.inside("for i in {1..300} 1 1; do echo 2>&- >~/$i || :; done", flags=RESULT)
    assert (result_of(box)["refusals"], len(result_of(box)["refused"])) == (302, 100)
    box.inside("for i in {1..90}; do echo 2>&- >~/$(printf %0250d $i) || :; done", flags=RESULT)
    assert result_of(box)["refusals"] == 90 and 20 < len(result_of(box)["refused"]) < 90
    assert len(box.read("result.json")) < 40 << 10


def test_the_run_cannot_change_a_result_in_its_project(box, each_way):
    box.write("out/result.json", "")
    box.outside("ln -s project/out ~/link; ln out/result.json twin; touch out/other")
    box.refused("echo >out/result.json", "rm out/result.json", "mv out/other out/result.json",
                "mv out moved", "echo >twin", "chmod 0 out/result.json",
                flags=["--result", "../link/result.json"])
    assert result_of(box, "out/result.json")["reason"] == "exit"


def test_a_path_that_the_run_could_redirect_is_refused(box, each_way):
    box.outside("mkdir out; ln -s . link; ln -s project/link ~/link")
    for folder in ("link", "out/..", "../link"):
        box.run("touch", "ran", flags=["--result", f"{folder}/result.json"], status=125)
        assert f"name {box.path('result.json')} instead" in result_of(box)["message"]
    assert absent(box.path("ran"))


def test_nor_can_the_later_commands_of_a_session(box, session):
    box.run("true", flags=RESULT)
    box.inside("no 'echo >result.json'; echo >other.json")
    assert ending(box) == ("exit", 0)


@pytest.mark.skipif(not os.environ.get("STILE_TEST_FULL_LOAD"),
                    reason="too large for every run: make test-load")
def test_a_session_lets_go_of_old_results_but_not_of_a_running_commands(box, session):
    job = box.start_script("echo ready; read -r; no 'echo >result.json'", flags=RESULT)
    assert job.readline() == "ready"
    box.execute("bash", "-ec", 'for i in {1..256}; do "$@" --result r$i true; done', "bash",
                *box.sandbox())
    box.inside("echo >r1; no 'echo >r2'")
    assert job.wait(input="\n").status == 0


def test_other_files_are_left_alone(box):
    box.write("notes", "mine")
    box.outside("ln -s notes link; ln -s new dangling")
    assert "left alone" in box.run("true", flags=["--result", "link"], status=125).stderr
    box.run("true", flags=["--result", "dangling"], status=125)
    assert box.read("notes") == "mine" and absent(box.path("new"))


def test_a_result_that_was_replaced_fails_the_run(box):
    job = box.start_script("echo ready; read -r", flags=RESULT)
    assert job.readline() == "ready"
    assert "another run" in box.run("true", flags=RESULT, status=125).stderr
    box.outside("mv result.json moved; cp moved result.json")
    ended = job.wait(input="\n")
    assert ended.status == 125 and "do not trust" in ended.stderr


def test_the_digest_is_that_of_the_whole_log(box, each_way):
    for _ in range(2):  # the failed rmdir amends its record
        box.inside("mkdir -p a/b; no 'rmdir a'", flags=RESULT, audit=True)
        result, log = result_of(box), box.log.read_bytes()
        assert result["log_bytes"] == len(log)
        assert result["log_sha256"] == hashlib.sha256(log).hexdigest()


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def test_records_go_to_sockets_that_the_command_does_not_get(box):
    pairs = {flag: socket.socketpair() for flag in ("--audit", "--stats", "--result")}
    fds = [theirs.fileno() for _, theirs in pairs.values()]
    for _, theirs in pairs.values():
        theirs.setblocking(False)
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    job = box.start_script(
        "".join(f"no 'echo >&{fd}'; " for fd in fds) + "touch f{1..200}", pass_fds=fds,
        flags=[f"{flag}=/dev/fd/{fd}" for flag, fd in zip(pairs, fds)])
    for _, theirs in pairs.values():
        theirs.close()
    with ThreadPoolExecutor(len(pairs)) as pool:
        log, stats, result = pool.map(read_to_end, (ours for ours, _ in pairs.values()))
    assert job.wait().status == 0
    assert json.loads(result)["log_sha256"] == hashlib.sha256(log).hexdigest()
    assert log.count(b'"op":"write"') >= 200 and json.loads(stats)["stileStats"] == 1


def test_the_run_cannot_reach_a_result_pipe_through_proc(box, each_way):
    reader, writer = os.pipe()
    os.fchown(writer, box.user.uid, box.user.gid)
    job = box.start_script("echo ready; read -r; no \"echo forged >/proc/$REPLY\"",
                           flags=["--result", f"/dev/fd/{writer}"], pass_fds=[writer])
    os.close(writer)
    assert job.readline() == "ready" and job.wait(input=f"{job.pid}/fd/{writer}\n").status == 0
    with open(reader) as stream:
        assert json.load(stream)["reason"] == "exit"


def test_a_result_on_standard_output_is_all_that_is_there(box, each_way):
    ended = box.inside("echo one; echo two >/dev/stdout", flags=["--result", "/dev/stdout"])
    assert json.loads(ended.stdout)["reason"] == "exit" and ended.stderr == "one\ntwo\n"


def test_a_descriptor_cannot_be_both_kept_and_written_to(box):
    with open(box.write("kept", ""), "w") as kept:
        fd = kept.fileno()
        box.run("true", flags=["--result", f"/dev/fd/{fd}", "--keep-fd", fd], pass_fds=[fd],
                status=125)
    assert "--keep-fd" in result_of(box, "kept")["message"]


def test_the_result_is_none_of_the_standard_streams(box):
    words = box.sandbox(*RESULT)
    box.execute("sh", "-c", '"$@" true <&- >&- 2>&-', "sh", *words)
    assert ending(box) == ("exit", 0)
    box.execute("sh", "-c", '"$@" echo forged >>result.json', "sh", *words, status=125)
    assert "descriptor 1" in result_of(box)["message"]


def test_a_stile_that_is_told_to_stop_says_so(box, each_way):
    job = box.start_script("trap 'exit 0' TERM; echo ready; read -r", flags=RESULT)
    assert job.readline() == "ready"
    job.signal(signal.SIGTERM)
    wait_for(lambda: not alive(job.pid))
    assert ending(box) == ("error", 0) and "SIGTERM" in result_of(box)["message"]


def test_so_does_one_that_is_still_setting_up(box):
    box.outside("mkfifo log")
    job = box.start("true", flags=[*RESULT, "--audit", "log"])
    wait_for(lambda: box.path("result.json").exists() and process_stat(job.pid)[0] == "S")
    job.signal(signal.SIGTERM)
    assert job.wait().status == -signal.SIGTERM and ending(box) == ("error", 143)


def test_and_one_that_is_killed(box):
    job = box.start_script("echo ready; exec sleep 60", flags=RESULT)
    assert job.readline() == "ready"
    job.signal(signal.SIGKILL)
    wait_for(lambda: box.read("result.json"))
    assert ending(box) == ("error", 137) and "SIGKILL" in result_of(box)["message"]


def test_kill_after_lets_every_process_tidy_up_after_a_timeout(box, each_way):
    box.outside("mkfifo gate idle")
    script = "(trap 'cat gate >tidied; exit' TERM; echo ready; read -r <>idle) & wait"
    job = box.start_script(script, flags=[*RESULT, "--timeout", "2", "--kill-after", "50"])
    assert job.readline() == "ready"
    box.outside("echo done >gate")
    assert job.wait().status == 124 and ending(box) == ("timeout", 124)
    assert box.read("tidied") == "done\n"


def test_kill_after_ends_a_command_that_will_not(box, each_way):
    script = "trap '' TERM; echo ready; exec sleep 60"
    box.inside(script, flags=[*RESULT, "--timeout", "0.1", "--kill-after", "0.05"], status=124)
    assert ending(box) == ("timeout", 124)
    job = box.start_script(script, flags=[*RESULT, "--kill-after", "0.05"])
    assert job.readline() == "ready"
    job.signal(signal.SIGTERM)
    assert job.wait().status == 137 and ending(box) == ("error", 137)


DRIVER = """import subprocess, sys, threading, time
thread = threading.Thread(target=subprocess.Popen, args=[sys.argv[1:]])
thread.start(); thread.join(); print("joined", flush=True); time.sleep(60)"""


def test_a_run_dies_with_its_parent_and_not_with_a_thread(box, each_way):
    script = "read -r; setsid sleep 60 & echo $$ $! $TMPDIR; kill -STOP $$"
    driver = box.spawn("python3", "-c", DRIVER, *box.sandbox(*RESULT, "--die-with-parent"),
                       "-c", script)
    assert driver.readline() == "joined"
    driver.send("\n")
    shell, daemon, tmpdir = driver.readline().split()
    wait_for(lambda: process_stat(int(shell))[0] in "Tt")
    driver.signal(signal.SIGKILL)
    driver.wait()
    assert ending(box) == ("error", 137) and "has ended" in result_of(box)["message"]
    assert not alive(int(shell)) and not alive(int(daemon))
    assert absent(tmpdir) != ("--session" in box.flags)


def test_nothing_runs_if_the_parent_has_already_gone(box):
    words = [*box.sandbox(*RESULT, "--die-with-parent"), "-c", "touch ran; env"]
    box.python_outside("""import os, select, sys
parent = os.pidfd_open(os.getpid())
if os.fork() == 0:
    select.select([parent], [], [])
    os.execvp(sys.argv[1], sys.argv[1:])""", *words)
    assert ending(box) == ("error", 125)
    box.execute(*words, env={"STILE_PARENT_PID": os.getppid()}, status=125)
    assert "has ended" in result_of(box)["message"] and absent(box.path("ran"))
    assert "PARENT" not in box.execute(*words, env={"STILE_PARENT_PID": os.getpid()}).stdout
    assert box.path("ran").exists()
