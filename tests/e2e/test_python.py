"""The Python package in tools/python, and `stile box` behind it."""

import contextlib
import os
import shutil
import signal
import sys
import textwrap
from pathlib import Path

import pytest

from harness import ROOT, absent, alive, wait_for
from harness.box import EXTRA_FLAGS, WRAPPER

PACKAGE = ROOT / "tools/python"
# Like `kubectl exec -i`, it passes on three streams and no signal, and is not stile's parent.
FAR = ["sh", "-c", 'cat | setsid -f -w "$@" | cat', "far"]
PRELUDE = f"""
import errno, functools, os, sys
import stile
from stile import Limits, SandboxError
Sandbox = functools.partial(stile.Sandbox, options={EXTRA_FLAGS}, prefix={WRAPPER})
AsyncSandbox = functools.partial(stile.AsyncSandbox, options={EXTRA_FLAGS}, prefix={WRAPPER})
FAR = {FAR + WRAPPER}

def error(call, *args, **keys):
    try:
        call(*args, **keys)
    except OSError as failure:
        return errno.errorcode[failure.errno]
    except (SandboxError, ValueError) as failure:
        return str(failure)
    raise AssertionError(f"no error from {{args}}")
"""
# The reason, the status and the verdict of each of the example's submissions.
GRADES = {"adds": "exit 0 right", "subtracts": "exit 0 wrong", "binds_8080": "exit 0 right",
          "loops": "cpu 137 none", "forks": "cpu 137 none", "fills_disk": "disk 137 none",
          "peeks": "exit 0 none", "fakes_result": "exit 124 none"}


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def processes_working_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if Path(os.readlink(link / "cwd")).is_relative_to(folder):
                found.append(link)
    return found


@pytest.fixture
def tmp(box):
    """Where the sandboxes are made. Nothing may be left there, nor any file in the home folder."""
    shutil.copytree(PACKAGE / "stile", box.top / "lib/stile")
    box.env.update(PYTHONPATH=box.top / "lib", TMPDIR=box.mkdir(box.top / "tmp"))
    yield box.env["TMPDIR"]
    assert os.listdir(box.env["TMPDIR"]) == []
    assert files_in(box.path("~/.local")) + files_in(box.path("~/.cache")) == []


def drive(box, code, *args, **options):
    return box.python_outside(PRELUDE + textwrap.dedent(code), *args, **options)


@pytest.mark.parametrize("keys", ["", "prefix=FAR"])
def test_files_go_in_and_out_around_commands(box, tmp, keys):
    box.write("tree/sub/tool", "#!/bin/sh\ncat big -; echo $A$B$SECRET >&2; exit 3", mode=0o755)
    box.mkdir("tree/empty")
    drive(box, f"""
        big = os.urandom(300_000)
        with Sandbox(env=dict(A="a", B="old"), {keys}) as box:
            box.copy_in("tree")
            box.write("big", big)
            assert box.listdir() == ["big", "tree/"] and box.listdir("tree") == ["empty/", "sub/"]
            result = box.run(["tree/sub/tool"], input=big, env=dict(B="b"))
            assert (result.reason, result.status, result.stderr) == ("exit", 3, b"ab\\n"), result
            assert result.stdout == big * 2 and not result.ok and not result.truncated
            assert result.wall_seconds > 0 and result.peak_memory_bytes > 0
            result = box.run("cat /dev/stdin big >copy; pwd >/dev/stdout", input="é")
            assert result.ok and result.stdout.decode() == box.folder + "\\n", result
            assert box.read("copy") == "é".encode() + big
        assert not os.path.exists(box.folder)
        assert error(box.read, "big") == "the sandbox is closed"
    """, env={"SECRET": "made-up"})


def test_what_a_job_leaves_does_not_lead_the_driver_astray(box, tmp):
    secret = box.write("~/secret", "made-up")
    drive(box, """
        home = os.environ["HOME"]
        with Sandbox() as box:
            assert box.run(f"ln -s {home}/secret link; ln -s {home} out; mkfifo fifo; echo >a; "
                           "ln a b; truncate -s 1T huge; mkdir -p d/e; chmod 0 d .").ok
            for path, name in [("link", "ELOOP"), ("out/secret", "ELOOP"), ("fifo", "EINVAL"),
                               ("../work/a", "EXDEV"), (f"{home}/secret", "EXDEV"),
                               ("huge", "EFBIG"), (".", "EISDIR"), ("none", "ENOENT")]:
                assert error(box.read, path) == name, path
            assert error(box.listdir, "out") in ("ELOOP", "ENOTDIR")
            for path in "out/secret", "out/new/x", "../x", "../x/y", f"{home}/secret", "d", "..":
                error(box.write, path, "changed")
            for path in "link", "fifo", "b":
                box.write(path, "new")
                assert box.read(path, max_size=3) == b"new"
            assert box.read("a") == b"\\n" and error(box.read, "b", max_size=2) == "EFBIG"
            assert os.listdir(box.folder + "/..") == ["work"]
            os.symlink(f"{home}/secret", "submitted")
            assert error(box.copy_in, "submitted") == error(box.copy_in, ".", "x") == "EINVAL"
            stile._steps.MAX_NAMES = len(box.listdir()) - 1
            assert error(box.listdir) == "EFBIG"
    """)
    assert secret.read_text() == "made-up" and absent(box.path("~/new"))


def test_a_job_reaches_neither_another_sandbox_nor_the_link_to_its_driver(box, tmp):
    drive(box, """
        with Sandbox() as other, Sandbox(prefix=FAR) as box:
            other.write("answer", "42")
            assert other.run(["cat", f"{other.folder}/answer"]).stdout == b"42"
            result = box.run(f"cat {other.folder}/answer; echo >{other.folder}/x; echo >../x")
            assert result.stdout == b"" and other.listdir() == ["answer"]
            assert os.listdir(box.folder + "/..") == ["work"]
            assert f"{other.folder}/x" in [refusal.target for refusal in result.refusals], result
            assert result.refusal_count >= 2

        with Sandbox() as box:
            pid = box._link._process.pid
            result = box.run(f"for p in {pid} $PPID; do kill -9 $p; for fd in 0 1 3; do "
                             "echo >/proc/$p/fd/$fd && echo reached; done; done; exit 7")
            assert (result.reason, result.status, result.stdout) == ("exit", 7, b""), result
    """)


def test_output_is_streamed_and_capped_and_a_limit_is_told_from_a_status(box, tmp):
    drive(box, """
        with Sandbox(limits=Limits(timeout=50)) as box:
            for size in 100, 101, 3_000_000:
                result = box.run(["head", "-c", str(size), "/dev/zero"], max_output=100)
                assert result.ok and (len(result.stdout), result.truncated) == (100, size > 100)
            pieces = []
            result = box.run("seq 99999 >&2", on_output=pieces.append, max_output=2)
            assert result.stderr == b"1\\n" and {piece.stream for piece in pieces} == {"stderr"}
            assert len(b"".join(piece.data for piece in pieces).split()) == 99999
            assert box.run("exit 124").reason == "exit"
            assert box.run("kill -9 $$").reason == "signal"
            assert box.run("kill -STOP $$", limits=Limits(timeout=0.1)).reason == "timeout"
    """)


def test_kill_ends_the_job_and_an_exception_ends_the_sandbox(box, tmp):
    drive(box, """
        STUBBORN = "exec 2>&-; trap '' TERM; echo kept >a; setsid sleep 60 & echo $!; wait"
        pids = []
        def stop(output):
            pids.append(int(output.data))
            assert "one thing at a time" in error(box.listdir)
            box.kill() if len(pids) == 1 else int("bad")

        with Sandbox(prefix=FAR) as box:
            box.kill()
            assert box.run("true").ok
            result = box.run(STUBBORN, on_output=stop)
            assert result.reason == "killed" and result.wall_seconds > 0, result
            assert not os.path.exists(f"/proc/{pids[0]}") and box.read("a") == b"kept\\n"
            assert "bad" in error(box.run, STUBBORN, on_output=stop)
            assert not os.path.exists(f"/proc/{pids[1]}") and not os.path.exists(box.folder)
    """)


def test_the_asyncio_form_and_its_cancellation(box, tmp):
    drive(box, """
        import asyncio
        async def main():
            pieces = asyncio.Queue()
            async def start(box):
                job = box.run("echo $$; exec sleep 60 2>&-", on_output=pieces.put)
                task = asyncio.create_task(job)
                return task, f"/proc/{int((await pieces.get()).data)}"

            async with AsyncSandbox(prefix=FAR) as box:
                await box.write("d/a", b"x" * 500_000)
                assert (await box.run("cp d/a b")).ok and await box.listdir() == ["b", "d/"]
                task, process = await start(box)
                box.kill()
                assert (await task).reason == "killed" and await box.read("b") == b"x" * 500_000
                task, process = await start(box)
                task.cancel()
                await asyncio.wait([task])
                assert task.cancelled()
                assert not os.path.exists(process) and not os.path.exists(box.folder)

            async with AsyncSandbox() as box:
                task, process = await start(box)
            assert not os.path.exists(process)
            await asyncio.wait([task])
            assert str(task.exception()) == "the sandbox was closed"
        asyncio.run(main())
    """)


@pytest.mark.parametrize("keys, victim, number", [
    ("", "driver", signal.SIGKILL), ("prefix=FAR", "driver", signal.SIGKILL),
    ("", "stile", signal.SIGTERM)])
def test_all_is_gone_after_a_kill(box, tmp, keys, victim, number):
    driver = box.spawn("python3", "-S", "-c", PRELUDE + textwrap.dedent(f"""
        def tell(output):
            if output.stream == "stderr":
                print(int(output.data), box._link._process.pid, flush=True)
        with Sandbox({keys}) as box:
            box.run("mkdir -p a/b $TMPDIR/c; chmod 0 a; echo $$ >&2; exec yes", on_output=tell)
    """))
    job, stile = map(int, driver.readline().split())
    assert alive(job) and os.listdir(tmp)
    os.killpg(os.getpgid(driver.pid if victim == "driver" else stile), number)
    wait_for(lambda: not os.listdir(tmp) and not alive(job) and not alive(stile))


def test_mistakes_are_named(box, tmp):
    drive(box, """
        def opening(**keys):
            return error(Sandbox(**keys).__enter__)
        assert "cannot start no-such" in opening(stile="no-such", prefix=[])
        assert "status 1: no pod" in opening(prefix=["sh", "-c", "echo no pod >&2; exit 1"])
        assert "Welcome" in opening(prefix=["sh", "-c", 'echo Welcome; exec "$@"', "sh"])
        assert "`with`" in error(Sandbox().run, "true")
        with Sandbox() as box:
            assert "--max-disk takes" in error(box.run, "true", limits=Limits(max_disk="lots"))
            assert "NUL" in error(box.run, ["echo", "a\\0--b"])
            assert "1 MiB" in error(box.run, ["echo", "a" * (1 << 20)])
            assert "'='" in error(box.run, "true", env={"A=B": "c"})
            assert box.run(["no-such"]).status == 127
            assert box.run("true").ok
    """)


@pytest.mark.parametrize("request_", ["hello\n", "R\0\0\0\0", "R\0\0\0\2" "1\0", "R\0\0\0\3" "1\0a",
                                      "?\0\0\0\4" "1\0a\0", "W\0\0\0\4" "1\0a\0" "R\0\0\0\0"])
def test_stile_box_ends_at_a_malformed_request(box, tmp, request_):
    assert "other than a request" in box.stile("box", input=request_, status=125).stderr


def grade(box, python, copies):
    shutil.copy(PACKAGE / "examples/grade.py", box.project)
    names = [f"{number}-{kind}.py" for number in range(copies) for kind in GRADES]
    for name in names:
        shutil.copy(PACKAGE / "examples/submissions" / name.partition("-")[2], box.path(name))
    lines = box.execute(python, "grade.py", *names, timeout=600).stdout.splitlines()
    rows = {name: rest for name, *rest in map(str.split, lines)}
    assert {name: " ".join(row[:3]) for name, row in rows.items()} == {
        name: GRADES[name.partition("-")[2][:-3]] for name in names}
    assert rows["0-adds.py"][3] == "0" and processes_working_in(box.env["TMPDIR"]) == []


def test_the_wheel_installs_and_runs_the_example(box, tmp):
    pips = list(Path("/usr/share/python-wheels").glob("pip-*.whl"))
    if not pips or box.execute(sys.executable, "-c", "import build, wheel", status=None).status:
        pytest.skip("needs python3-build, python3-setuptools, python3-venv and python3-wheel")
    source = shutil.copytree(PACKAGE, box.top / "source")
    box.execute(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", ".", source)
    shutil.rmtree(source)
    del box.env["PYTHONPATH"]
    wheel, = box.project.glob("stile_sandbox-*-py3-none-any.whl")
    assert f"stile {wheel.name.split('-')[1]}\n" == box.stile("--version").stdout
    box.execute(sys.executable, "-m", "venv", "--without-pip", "venv")
    # pip runs from its own wheel, since installing it in the venv would take seconds more.
    box.execute("venv/bin/python", pips[0] / "pip", "install", "--no-index", "--no-cache-dir",
                wheel)
    assert len(list(box.project.glob("venv/lib/*/site-packages/stile/py.typed"))) == 1
    grade(box, "venv/bin/python", 1)


@pytest.mark.skipif(not os.environ.get("STILE_TEST_FULL_LOAD"),
                    reason="too large for every run: make test-load")
@pytest.mark.timeout(900)
def test_the_example_grades_200_submissions(box, tmp):
    grade(box, "python3", 200 // len(GRADES))


def test_the_manual_shows_the_example_and_it_is_short():
    example = (PACKAGE / "examples/grade.py").read_text()
    assert example in (ROOT / "docs/python.md").read_text() and example.count("\n") < 30
