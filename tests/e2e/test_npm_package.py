"""The npm package, packed and then installed under srt's name. Its programs are in tests/npm."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import absent, wait_for
from harness.job import alive

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests/npm"
NAME = "@anthropic-ai/sandbox-runtime"
INSTALLED = f"../node_modules/{NAME}"
SRT = os.environ.get("STILE_TEST_SRT")

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")


@pytest.fixture(scope="module")
def modules():
    with tempfile.TemporaryDirectory() as folder:
        def npm(*words):
            return subprocess.run(["npm", "--offline", "--silent", "--cache=cache", *words],
                                  cwd=folder, check=True, text=True, stdout=subprocess.PIPE).stdout
        tarball = npm("pack", ROOT / "tools/npm").strip()
        Path(folder, "package.json").write_text(
            json.dumps({"dependencies": {NAME: f"file:{tarball}"}}))
        npm("install", "--no-audit")
        yield Path(folder, "node_modules")


def install(box, modules):
    shutil.copytree(modules, box.path("~/node_modules"), symlinks=True)
    shutil.copytree(PROGRAMS, box.home, dirs_exist_ok=True)
    box.write("~/package.json", '{"type": "module"}')
    box.env["PATH"] += f":{Path(shutil.which('node')).parent}"


@pytest.fixture
def app(box, modules):
    """A box whose home holds the package. No session may outlast its Node process."""
    install(box, modules)
    yield box
    wait_for(lambda: not box.stile("session", "list").stdout)


def run_case(app, name):
    result = app.execute("node", "../cases.js", name)
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_the_example_runs(app):
    package = json.loads(app.read(f"{INSTALLED}/package.json"))
    assert "dependencies" not in package
    assert app.execute("node", f"{INSTALLED}/dist/cli.js", "-V").stdout.split() == [
        "stile", package["version"]]
    output = app.execute("node", f"{INSTALLED}/examples/run.js").stdout
    assert f"deny openat {app.path('greeting')}\n" in output
    assert app.read("out/greeting") == "hello\n" and absent(app.path("greeting"))


def test_outcomes_are_those_recorded_from_srt(app):
    assert app.execute("node", "../outcomes.js").stdout == (PROGRAMS / "outcomes.txt").read_text()


@pytest.mark.skipif(not SRT, reason="needs srt from npm; see 'make test-srt' in docs/javascript.md")
def test_srt_itself_gives_the_recorded_outcomes(box):
    install(box, Path(SRT, "node_modules"))
    output = box.execute(shutil.which("node"), "../outcomes.js").stdout
    assert output == (PROGRAMS / "outcomes.txt").read_text()


@pytest.mark.parametrize("name", ["reset", "spawnSync", "attribution", "errors", "idleSessions"])
def test_case(app, name):
    run_case(app, name)


@pytest.mark.skipif(not os.environ.get("STILE_TEST_FULL_LOAD"),
                    reason="too large for every run: make test-load")
def test_sessions_have_a_cap(app):
    run_case(app, "tooManySessions")


def test_the_callback_hears_of_names(app, net):
    run_case(app, "names")
    assert [each["host"] for each in net.seen("http")] == ["allowed.test", "other.test"]


def test_a_masked_value_reaches_only_listed_hosts(app, net):
    run_case(app, "masks")
    sent = {each["host"]: "the-real-value" in str(each["headers"]) for each in net.seen("http")}
    assert sent == {"allowed.test": True, "other.test": False}


@pytest.mark.parametrize("words", [
    ["../cases.js", "stay"], [f"{INSTALLED}/dist/cli.js", "-c", "echo $$ $TMPDIR; exec sleep 600"]])
def test_all_ends_when_node_is_killed(app, words):
    job = app.spawn("node", *words)
    pid, folder = job.readline().split()
    assert alive(int(pid)) and not absent(folder)
    job.signal(signal.SIGKILL)
    wait_for(lambda: not alive(int(pid)) and absent(folder))


def test_the_command_line_passes_on_words_status_signals_and_the_control_descriptor(app, net):
    app.write("s.json", json.dumps({"filesystem": {"allowWrite": ["yes"]}}))
    app.write("lists", json.dumps({"network": {"allowedDomains": ["allowed.test"]}}) + "\n")
    srt = "../node_modules/.bin/srt -s s.json"
    app.outside(f"{srt} touch yes no", status=1)
    assert app.path("yes").exists() and absent(app.path("no"))
    fetch = "curl -fs http://allowed.test/ok"
    assert app.outside(f"no '{srt} {fetch}'; {srt} --control-fd 7 {fetch} 7<lists").stdout == "ok\n"
    job = app.spawn(*srt.split(), "-c", "trap 'exit 9' TERM; echo; sleep 600 & wait")
    job.readline()
    job.signal(signal.SIGTERM)
    assert job.wait().status == 9


def test_stile_is_not_taken_from_where_a_command_could_put_it(app):
    app.write("node_modules/.bin/stile", "#!/bin/sh\necho planted\n", mode=0o755)
    words = (shutil.which("node"), f"{INSTALLED}/dist/cli.js", "-V")
    folders = f"{app.path('node_modules/.bin')}:node_modules/.bin"
    assert "stile is not on PATH" in app.execute(*words, env={"PATH": folders}, status=1).stderr
    named = app.execute(*words, env={"STILE_BINARY": "node_modules/.bin/stile"})
    assert named.stdout == "planted\n"
