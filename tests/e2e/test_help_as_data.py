"""`stile --help-as-data`, from which the man pages and the shell completions are made."""

import re


def rows(box, kind):
    lines = box.stile("--help-as-data").stdout.splitlines()
    return [line.split("\t")[1:] for line in lines if line.startswith(kind + "\t")]


def test_it_has_every_option_of_every_help(box):
    helps = "".join(box.stile(command, "--help").stdout for command, _ in rows(box, "command"))
    shown = re.findall(r"^  (?:-(\w),?|   ) (--[\w-]+)? ?([][A-Z|=]*)  +(.*)", helps, re.M)
    assert ("q", "--quiet", "", "print no summary of refusals") in shown
    assert rows(box, "option") == [list(option) for option in shown]


def test_its_presets_are_those_that_the_option_takes(box):
    refusal = box.stile("policy", "--preset", "none", status=125).stderr
    assert f"one of {', '.join(name for name, in rows(box, 'preset'))};" in refusal
