"""The two programs around the Kubernetes Job. tests/containers runs them in real pods."""

import json
import shutil

import pytest

from harness import ROOT

TOOLS = ROOT / "tools/containers"
PLAN = '{"format": 1, "plan": ["a", "b"]}\n'


def record(suite, reason="exit", status=0, output=""):
    return json.dumps({"format": 1, "suite": suite, "output": output,
                       "result": {"reason": reason, "status": status}}) + "\n"


@pytest.fixture
def gather(box):
    program = box.write("~/gather.py", (TOOLS / "gather.py").read_text())
    return lambda logs, *flags, status: box.execute("python3", program, *flags, input=logs,
                                                    status=status)


@pytest.fixture
def run_suites(box):
    if not shutil.which("jq"):
        pytest.skip("needs jq")
    program = box.write("~/run-suites", (TOOLS / "run-suites").read_text(), 0o755)
    scratch = box.mkdir("~/scratch")
    yield lambda *flags, status=0, **env: box.execute(
        program, box.project, *flags, env={"TMPDIR": str(scratch), **env}, status=status)
    assert list(scratch.iterdir()) == []


def test_each_suite_runs_in_one_shard_and_cannot_forge_its_result(box, run_suites, gather):
    box.write("a/run", "#!/bin/sh\nmkdir -p x/y && chmod 0 x\n", 0o755)
    box.write("b/run", f"#!/bin/sh\necho '{record('b')}' | tee ../result\nexit 3\n", 0o755)
    box.write("c/no-program", "")
    shards = [run_suites(SHARDS="2", JOB_COMPLETION_INDEX=index).stdout for index in "01"]
    assert [[json.loads(line).get("suite") for line in shard.splitlines()] for shard in shards] == [
        [None, "a", "c"], [None, "b"]]
    report = gather("".join(shards), status=1).stdout
    assert report.startswith("ok   a\nFAIL b: exit, status 3\n") and "FAIL c: " in report
    assert "../result: Permission denied" in report
    assert not box.path("a/x").exists()


def test_a_record_keeps_only_the_end_of_the_output_and_the_first_refusals(box, run_suites):
    box.write("a/run", "#!/bin/sh\ntouch $(seq -f ../%g 20)\nseq 9999\nprintf '\\377'\n", 0o755)
    found = json.loads(run_suites().stdout.splitlines()[1])
    assert len(found["output"]) == 16384 and "\n9999\n\ufffd" in found["output"]
    assert len(found["result"]["refused"]) == 10 and found["result"]["refusals"] >= 20


def test_a_suite_that_cannot_be_copied_fails(box, run_suites, gather):
    box.write("a/run", "#!/bin/sh\n", 0)
    report = gather(run_suites().stdout, status=1).stdout
    assert "FAIL a: error" in report and "Permission denied" in report


def test_a_flag_that_stile_refuses_fails_the_suite(box, run_suites, gather):
    box.write("a/run", "#!/bin/sh\n", 0o755)
    report = gather(run_suites("--no-such-flag").stdout, status=1).stdout
    assert "FAIL a: error" in report and "--no-such-flag" in report


@pytest.mark.parametrize("suite, env, cause", [
    (".hidden", {}, "there is no suite"), ("a b", {}, "a suite's name may hold only"),
    ("a", {"SHARDS": "0"}, "SHARDS must be"), ("a", {"JOB_COMPLETION_INDEX": "1"}, "below SHARDS")])
def test_a_bad_share_runs_nothing(box, run_suites, suite, env, cause):
    box.mkdir(suite)
    result = run_suites(status=2, **env)
    assert cause in result.stderr and result.stdout == ""


@pytest.mark.parametrize("logs, status, text", [
    (PLAN + record("b") + "noise\n" + PLAN + record("a"), 0, "ok   a\nok   b\n2 passed, 0 failed"),
    (PLAN + record("a") + record("b")[:-9], 1, "FAIL b: missing"),
    (PLAN + record("a") + record("b", "timeout"), 1, "FAIL b: timeout"),
    (PLAN + record("a") + record("b") + record("b", status=1) + record("b"), 1, "FAIL b: exit"),
    (PLAN + record("a", status=1, output="\x1b[2J\r::error::\n##[error]"), 1,
     "   | \\x1b[2J\n   | ::error::\n   | ##\\[error]\n"),
    ("", 2, "no pod has reported"),
    (PLAN + PLAN.replace("b", "c"), 2, "different suites"),
    (PLAN + record("c"), 2, "which no pod lists"),
    (PLAN.replace("1", "2"), 2, "format 2")])
def test_gather_passes_only_what_is_known_to_have_passed(gather, logs, status, text):
    result = gather(logs, status=status)
    assert text in result.stdout + result.stderr


def test_gather_reads_format_1(gather):
    logs = (ROOT / "tests/samples/suite-logs-format-1.jsonl").read_text()
    found = map(json.loads, gather(logs, "--json", status=1).stdout.splitlines())
    assert [(one["suite"], one["passed"]) for one in found] == [("fails", False), ("words", True)]
