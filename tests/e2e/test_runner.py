"""In CI, tests/run.py fails a test that skips for a reason that is not on the written list."""

import configparser
import os
import subprocess
import sys

import pytest
from harness import ROOT

UNIT = """
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
static void passes(void **state) {}
static void skips(void **state) { print_message("%s\\n", MESSAGE); skip(); }
int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(skips), cmocka_unit_test(passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""
UNLISTED = "this machine lacks something"
FOR_ALL = "too large for every run: make test-load"
FOR_SANITIZED = "a sanitized build needs more address space"


def run_tests(ci_pass, *arguments):
    env = {name: value for name, value in os.environ.items() if name != "STILE_TEST_PASS"}
    return subprocess.run([sys.executable, ROOT / "tests/run.py", *arguments], text=True,
                          env={**env, "STILE_TEST_PASS": ci_pass} if ci_pass else env,
                          capture_output=True)


def skipping_unit(folder, message):
    subprocess.run(["cc", f'-DMESSAGE="{message}"', "-xc", "-", "-o", folder / "unit", "-lcmocka"],
                   input=UNIT, text=True, check=True)
    return "--units", folder / "unit"


def skipping_e2e(folder, message):
    (folder / "test_it.py").write_text("import pytest\ndef test_passes(): pass\n"
                                       f"def test_skips(): pytest.skip({message!r})\n")
    return "--e2e", "-n0", folder / "test_it.py"


@pytest.mark.parametrize("make", [skipping_unit, skipping_e2e])
@pytest.mark.parametrize("ci_pass, message, is_allowed", [
    (None, UNLISTED, True), ("full", UNLISTED, False), ("full", FOR_ALL, True),
    ("sanitized", FOR_SANITIZED, True), ("full", FOR_SANITIZED, False)])
def test_a_skip_fails_ci_unless_it_is_listed_for_the_pass(tmp_path, make, ci_pass, message,
                                                          is_allowed):
    result = run_tests(ci_pass, *make(tmp_path, message))
    lines = result.stdout.splitlines()
    if is_allowed:
        assert (result.returncode, lines[-1]) == (0, "1 passed, 0 failed, 1 skipped")
    else:
        assert (result.returncode, lines[-1]) == (1, "1 passed, 1 failed")
        assert any("skips skipped" in line and "tests/ci/skips.ini" in line and message in line
                   for line in lines)


def test_an_unknown_pass_is_an_error():
    result = run_tests("ful")
    assert result.returncode == 2 and "tests/ci/ful.txt" in result.stderr


def test_each_listed_skip_has_a_reason_and_names_real_passes():
    allowed = configparser.ConfigParser(interpolation=None)
    allowed.read_string((ROOT / "tests/ci/skips.ini").read_text())
    passes = {"all", *(path.stem for path in (ROOT / "tests/ci").glob("*.txt"))}
    for message in allowed.sections():
        assert allowed[message]["why"] and set(allowed[message]["passes"].split()) <= passes
