"""The policy library as it is installed, and the harness that replays a log through it."""

import json
import os
import re
import subprocess

import pytest
from harness import BUILD, ROOT

STAGE = BUILD / "library/stage"
HARNESS = BUILD / "bench/bin/replay"
RULES = {"allowWrite": ["."], "denyWrite": ["**/*.pem"]}
CONSTANT = """
#include <stile/evaluator.h>
static void *prepare(const struct plain_rule *rules, size_t count) { return 0; }
static bool allows(const void *state, enum access access, const char *path) { return ANSWER; }
static void release(void *state) {}
const struct evaluator evaluator = {"constant", prepare, allows, release};
"""


def call(*argv, status=0, **options):
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_example_in_the_manual_works_with_the_installed_library(linking):
    example = BUILD / f"library/example-{linking}"
    output = call(example, json.dumps({"filesystem": RULES}), "/project/a.c", "/project/k/a.pem")
    assert output.stdout == "allow /project/a.c: .\ndeny /project/k/a.pem: **/*.pem\n"
    assert "settings:1:" in call(example, "{", status=1).stderr
    needed = call("readelf", "--dynamic", example).stdout
    assert ("[libstile-policy.so.0]" in needed) == (linking == "shared")


@pytest.mark.parametrize("name, table", [("so", "--dynamic"), ("a", "--extern-only")])
def test_exactly_what_the_headers_declare_is_exported(name, table):
    headers = "".join(path.read_text() for path in (STAGE / "include").rglob("*.h"))
    listing = call("nm", table, "--defined-only", STAGE / f"lib/libstile-policy.{name}").stdout
    exported = set(re.findall(r"^\w+ \w (\S+)", listing, re.M))
    assert "policy_check_path" in exported
    assert exported == set(re.findall(r"\b(policy_\w+)\(", headers))


def replay(*words, status=0):
    result = call(HARNESS, *words, status=status)
    header, *rows = map(str.split, result.stdout.splitlines())
    return {row[0]: dict(zip(header[1:], map(float, row[1:]))) for row in rows}, result.stderr


@pytest.fixture
def logged(box):
    box.write("secret")
    box.filesystem(**RULES, denyRead=["secret"])
    box.inside("mkdir d; echo >d/a; mv d/a d/b; ln -s b d/c; ln d/b d/e; rm d/c; echo >$TMPDIR/t\n"
               "cat d/b; no 'cat secret'; no 'echo >d/k.pem'; no 'echo >~/outside'", audit=True,
               flags=["--audit-reads", "d", "--allow-domain", "*.a.test"])
    return box.log


def add_records(log, *records):
    *lines, last = log.read_text().splitlines(keepends=True)
    added = [json.dumps({"pid": 1, "rule": "*.a.test", "source": "--allow-domain", **record}) + "\n"
             for record in records]
    log.write_text("".join([*lines, *added, last]))


def test_a_log_is_replayed_under_its_own_rules(box, logged):
    add_records(logged, {"op": "resolve", "host": "x.a.test", "verdict": "allow"},
                {"op": "connect", "host": "b.test", "port": 80, "verdict": "deny"})
    rows, said = replay("-e", BUILD / "library/naive.so", "-t", "0.01", "-r", "2", "--cold", "1",
                        "--json", box.path("raw.json"), logged)
    assert list(rows) == ["automaton", "naive", "automaton/hosts", "naive/hosts"]
    assert "and 0 differ" in said
    for name, row in rows.items():
        assert (row["differ"], row["failed"]) == (0, 0)
        assert row["refused"] == (1 if "hosts" in name else 3)
        assert row["timed"] > 0 and row["mean"] > 0 and row["p50"] <= row["p99"] <= row["p999"]

    raw = json.loads(box.read("raw.json"))
    assert raw["stileHarness"] == 1 and raw["version"] in call(HARNESS, "--version").stdout
    assert raw["machine"]["kernel"] == os.uname().release and raw["peak_memory"] > raw["sweep"]
    [trace] = raw["traces"]
    assert trace["logged_verdicts"]["by_rules"] >= 13
    for result in trace["results"]:
        assert [(len(each["warm"]), len(each["cold"])) for each in result["repeats"]] == 2 * [
            (len(range(0, result["questions"], result["stride"])), 1)]
    assert "File exists" in call(HARNESS, "--json", logged, logged, status=2).stderr


def test_a_verdict_that_the_logged_rules_do_not_give_is_found(logged):
    add_records(logged, {"op": "resolve", "host": "b.test", "verdict": "allow"})
    _, said = replay("-t", "0", logged, status=1)
    assert 'the log has "allow" for this resolve' in said and "and 1 differ" in said


def test_settings_replace_the_rules_of_one_log(box, logged):
    settings = box.write("~/rules.json", json.dumps({"filesystem": RULES}))
    output = call(HARNESS, "-t0", "-s", settings, logged, "--and", logged).stdout
    assert re.findall(r"^automaton +\d+ +(\d+)", output, re.MULTILINE) == ["2", "3"]


@pytest.mark.parametrize("answer", ["true", "false"])
def test_an_evaluator_with_one_answer_fails_whatever_the_log(box, answer):
    plugin = box.path("constant.so")
    call("cc", "-shared", "-fPIC", f"-DANSWER={answer}", "-I", STAGE / "include", "-xc", "-", "-o",
         plugin, input=CONSTANT)
    box.inside("mkdir d", audit=True)
    rows, said = replay("-e", plugin, "-t", "0", box.log, status=1)
    assert (rows["constant"]["differ"] == 0) == (answer == "true")
    assert rows["constant"]["failed"] > 50 and "in the conformance set (no rules)" in said
    assert re.fullmatch(r"automaton: (\d+) of \1 right\nconstant: \d+ of \d+ right\n",
                        call(HARNESS, "--conformance", "-e", plugin, status=1).stdout)


def test_too_many_traces_are_refused(tmp_path):
    run = ('{"op":"start","format":1,"cwd":"/","policy":{}}\n'
           '{"op":"read","path":"/a","verdict":"allow"}\n{"op":"exit","status":0}\n')
    (tmp_path / "log").write_text(run * 1001)
    assert "more than 1000 sets" in call(HARNESS, tmp_path / "log", status=2).stderr


@pytest.mark.parametrize("words, cause", [
    (["/nonexistent"], "/nonexistent"),
    ([ROOT / "Makefile"], "Makefile:1: "),
    (["--evaluator", "/nonexistent.so", "log"], "no evaluator"),
    (["--check-every", "0", "log"], "is not a number from 1"),
    (["log", "--and"], "Usage"),
])
def test_the_harness_names_what_is_wrong(words, cause):
    assert cause in call(HARNESS, *words, status=2).stderr
