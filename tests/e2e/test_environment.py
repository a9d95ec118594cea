"""--clear-env, --env and --deny-env, and their keys."""

import json

import pytest

GIVEN = {"A_TOKEN": "a", "B_TOKEN": "b", "TOKENS": "c", "LC_TIME": "C", "TERM": "dumb"}


def variables(box, *flags):
    lines = box.run("env", "-0", flags=flags, env=GIVEN).stdout.split("\0")[:-1]
    found = dict(line.split("=", 1) for line in lines)
    assert len(found) == len(lines)
    return found


@pytest.mark.parametrize("flags, keys", [
    (["--deny-env", "*_TOKEN"], {}), ([], {"denyEnv": ["?_TOKEN"]}),
    ([], {"credentials": {"envVars": [{"name": "*_TOKEN", "mode": "deny"}]}})])
def test_a_pattern_removes_the_names_that_it_matches(box, flags, keys):
    before = set(variables(box))
    box.settings.update(keys)
    assert before - set(variables(box, *flags)) == {"A_TOKEN", "B_TOKEN"}


@pytest.mark.parametrize("flags, keys", [
    (["--clear-env", "--env", "A_*", "--env", "NEW=x=y z", "--env", "UNSET"], {}),
    ([], {"clearEnv": True, "allowEnv": ["A_TOKEN", "NEW=x=y z"]})])
def test_a_cleared_environment_keeps_the_basics_and_what_is_named(box, flags, keys):
    box.settings.update(keys)
    found = variables(box, *flags)
    assert set(found) - {"LANG", "LC_ALL"} == {
        "PATH", "TERM", "LC_TIME", "TMPDIR", "STILE_RUN", "A_TOKEN", "NEW"}
    assert (found["A_TOKEN"], found["NEW"]) == ("a", "x=y z")


def test_the_last_value_counts_and_a_deny_wins(box):
    found = variables(box, "--env", "TOKENS=1", "--env", "TOKENS=", "--env", "A_TOKEN=1",
                      "--deny-env", "A*", "--env", "TERM=x", "--env", "TERM")
    assert (found["TOKENS"], found["TERM"]) == ("", "dumb") and "A_TOKEN" not in found
    assert set(variables(box, "--deny-env", "*", "--env", "X=1")) == {"TMPDIR", "STILE_RUN"}


def test_the_command_is_found_on_the_path_that_it_gets(box):
    box.write("tools/mine", "#!/bin/sh\necho found\n", 0o755)
    box.run("mine", status=127)
    assert box.run("mine", flags=["--env", f"PATH={box.path('tools')}"]).stdout == "found\n"


def test_a_value_is_neither_listed_nor_logged(box):
    listed = box.stile("policy", "--json", "--env", "KEY=made-up").stdout
    assert "KEY" in json.dumps(json.loads(listed)["rules"]) and "made-up" not in listed
    box.run("true", flags=["--env", "KEY=made-up"], audit=True)
    assert "made-up" not in box.log.read_text()


def test_each_command_of_a_session_is_filtered(box):
    box.settings = None
    flags = ["--session", "s", "--clear-env", "--env", "*_TOKEN", "--deny-env", "B_*",
             "--env", "SET=1"]
    try:
        box.run("true", flags=flags)
        found = variables(box, *flags)
        assert (found["A_TOKEN"], found["SET"], found["STILE_SESSION"]) == ("a", "1", "s")
        assert not {"B_TOKEN", "TOKENS", "HOME"} & set(found)
        box.run("true", flags=[*flags[:-1], "SET=2"], status=125)
    finally:
        box.stile("session", "end", "s", status=None)


@pytest.mark.parametrize("flag, value, cause", [
    ("--env", "=1", "not a variable's name"), ("--env", "A*=1", "not a variable's name"),
    ("--env", "TMPDIR=/tmp", "sets TMPDIR itself"), ("--deny-env", "A=1", "or a pattern"),
    ("--deny-env", "$A", "or a pattern"), ("--deny-env", "", "is empty")])
def test_a_bad_name_is_refused(box, flag, value, cause):
    assert cause in box.run("true", flags=[flag, value], status=125).stderr
