"""The benchmark's machinery, at tiny sizes. Nothing here looks at how long anything takes."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from harness import BUILD, ROOT

sys.path.append(str(ROOT))
from bench import publish  # noqa: E402
from bench.confidence import Estimate  # noqa: E402
from bench.results import Results, Timings  # noqa: E402
from bench.workloads import published_parts, workloads  # noqa: E402


def python(*words, status=0):
    result = subprocess.run([sys.executable, "-B", *words], cwd=ROOT, capture_output=True,
                            text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def bench(box, *words, build=BUILD, status=0):
    return python("-m", "bench", "--build", build, "--folder", box.top, "--output", box.path("out"),
                  "--scale", "0.002", "--rounds", "1", *words, status=status)


def test_a_run_gives_tables_json_and_a_plot(box):
    chosen = ["grep-deny", "agent", "connections"]
    result = bench(box, "--sandbox", "stile", "bare", "bare-pool", "--only", *chosen, "verify")
    if "leaving out the network" in result.stderr:
        chosen.remove("connections")
    stored = json.loads(box.read("out/results.json"))
    assert set(stored["workloads"]) == set(chosen) and set(stored["busy"]) == {*chosen, "verify"}
    for timings in stored["workloads"].values():
        rounds = {name: len(times) for name, times in timings["microseconds"].items()}
        assert rounds == {"none": 1, "stile": 1, "bare": 1, "bare-pool": 1}
        assert timings["title"] in result.stdout
    assert stored["series"]["verify"]["title"] in result.stdout
    assert str(box.top) not in box.read("out/results.json")
    assert ElementTree.parse(box.path("out/ratios.svg")).findall("{*}circle")
    assert not list(box.top.glob("stile-bench-*"))


@pytest.mark.parametrize("script, cause", [
    ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "did not enforce its rules"),
    ("echo started", "the work was not done"),
])
def test_a_sandbox_that_only_pretends_is_caught(box, script, cause):
    shutil.copytree(BUILD / "bench/bin", box.path("fake/bench/bin"))
    box.write("fake/stile", f"#!/bin/sh\n{script}\n", 0o755)
    result = bench(box, "--sandbox", "stile", "--only", "grep", build=box.path("fake"), status=1)
    assert cause in result.stderr and "grep" not in result.stdout


@pytest.mark.parametrize("rounds, low, high",
                         [(1, 1, 1), (8, 1, 8), (11, 2, 10), (20, 6, 15), (100, 40, 61)])
def test_the_interval_has_the_ranks_of_the_sign_test(rounds, low, high):
    assert Estimate.of(range(rounds, 0, -1)) == Estimate(low, (rounds + 1) / 2, high, rounds)


@pytest.fixture
def top(tmp_path):
    (tmp_path / "docs").mkdir()
    for path in publish.PAGE, publish.README:
        shutil.copy(ROOT / path, tmp_path / path)
    return tmp_path


def fit_results():
    """The stored sample, filled up to what a whole run on a calm machine gives."""
    results = Results.load(ROOT / "tests/samples/bench-results-format-2.json")
    results.scale, results.busy = 1, dict.fromkeys(published_parts(), 0.01)
    for series in results.series.values():
        series.values[:] = series.values[:1] * 11
    results.workloads = {
        work.name: Timings(work.name, 1000, {"none": [10_000] * 11, **{
            name: [33_000] * 11 for name in ("stile", *work.others)}})
        for work in workloads() if work.published}
    results.workloads["start"] = Timings("start", 1, {
        "none": [1000] * 11, "stile": list(range(3500, 4600, 100)), "bubblewrap": [9000] * 11,
        "bare": [2500] * 11, "bare-pool": [2000] * 11},
        failures=dict.fromkeys(["srt", "landstrip", "stile-ptrace"], "status 1"))
    return results


def run_publish(top, results, status=0):
    results.save(top / "results.json")
    return python("-m", "bench.publish", top / "results.json", "--top", top, status=status)


def test_publishing_keeps_the_results_and_writes_the_page_and_the_readme(top):
    for _ in range(2):
        run_publish(top, fit_results())
    assert Results.load(top / publish.KEPT) == fit_results()
    page, readme = (top / publish.PAGE).read_text(), (top / publish.README).read_text()
    assert page.count("Measured on") == readme.count("Measured on") == 1 and "## Method" in page
    ours, bare, peer = "4.00× (3.60 to 4.40)", "2.00× (2.00 to 2.00)", "9.00× (9.00 to 9.00)"
    assert f"| start | {ours} | {bare} | {peer} | fails |" in page
    assert f"| start | {ours} | fails | {peer} |" in readme
    assert f"| start | {ours} | {bare} | at most 3.00 | **no** |".replace("×", "") in page
    assert "| Start-up, against bubblewrap | 0.44 (0.40 to 0.49) | at most 1.00 | yes |" in page
    assert "bubblewrap finishes first | 250 (" in page
    assert ElementTree.parse(top / publish.PLOT).findall("{*}circle")


@pytest.mark.parametrize("spoil, cause", [
    (lambda run: run.busy.update(clone=0.4), "busy around clone: other work took 40%"),
    (lambda run: run.workloads["npm"].microseconds["stile"].pop(), "npm under stile has 10 rounds"),
    (lambda run: run.series["verify"].values.pop(), "verify has 10 rounds"),
    (lambda run: run.busy.pop("agent"), "left out agent"),
    (lambda run: run.workloads["npm"].microseconds.pop("srt"), "npm did not run under srt"),
    (lambda run: setattr(run, "scale", 0.5), "--scale 0.5"),
])
def test_unfit_results_are_not_published(top, spoil, cause):
    results = fit_results()
    spoil(results)
    assert cause in run_publish(top, results, status=1).stderr
    assert not (top / publish.KEPT).exists() and not (top / publish.PLOT).exists()
    for path in publish.PAGE, publish.README:
        assert (top / path).read_text() == (ROOT / path).read_text()


def test_results_of_another_format_are_refused(top):
    (top / "old.json").write_text('{"format": 1}')
    result = python("-m", "bench.publish", top / "old.json", "--top", top, status=1)
    assert "its format is 1, not 2" in result.stderr


def test_the_published_figures_are_those_of_the_kept_results():
    if not (ROOT / publish.KEPT).exists():
        for path in publish.PAGE, publish.README:
            assert "Measured on" not in (ROOT / path).read_text()
        return
    results = Results.load(ROOT / publish.KEPT)
    publish.refuse_unfit(results)
    for path, text in publish.documents(results, ROOT).items():
        assert (ROOT / path).read_text() == text, f"make bench-docs BENCH_RESULTS={publish.KEPT}"
