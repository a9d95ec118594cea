"""The benchmark's machinery, at tiny sizes. Nothing here looks at how long anything takes."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from harness import BUILD, ROOT


def python(*words, status=0):
    result = subprocess.run([sys.executable, "-B", *words], cwd=ROOT, capture_output=True,
                            text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def bench(box, *words, build=BUILD, status=0):
    return python("-m", "bench", "--build", build, "--folder", box.top, "--output", box.path("out"),
                  "--scale", "0.002", "--rounds", "1", *words, status=status)


def test_a_run_gives_tables_json_and_plots(box):
    chosen = ["grep-deny", "clone", "untar", "connections", "round-trip"]
    result = bench(box, "--sandbox", "stile", "--only", *chosen, "decisions", "verify")
    if "leaving out the network" in result.stderr:
        chosen.remove("connections")
    stored = json.loads(box.read("out/results.json"))
    assert set(stored["workloads"]) == set(chosen)
    for timings in stored["workloads"].values():
        assert [set(times) for times in timings["rounds"]] == [{"none", "stile"}]
        assert timings["title"] in result.stdout
    assert {point["series"] for point in stored["decisions"]} == {"rules", "depth", "globs"}
    assert [log["records"] for log in stored["verifications"]] == [200, 2000]
    plots = list(box.path("out").glob("*.svg"))
    assert len(plots) == 5 and all(ElementTree.parse(plot) for plot in plots)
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


def test_publishing_replaces_the_figures_and_works_out_what_follows(tmp_path):
    def timings(title, units, **seconds):
        return {"title": title, "units": units, "rounds": [seconds]}

    results, page = tmp_path / "results.json", tmp_path / "page.md"
    results.write_text(json.dumps({
        "format": 1, "machine": "A machine", "scale": 1, "versions": {}, "decisions": [],
        "workloads": {"start": timings("Start", 1, none=0.001, stile=0.004, bubblewrap=0.009),
                      "changes": timings("Changes", 1000, none=0.010, stile=0.033)}}))
    shutil.copy(ROOT / "docs/performance.md", page)
    for _ in range(2):
        python("-m", "bench.publish", results, page)
    text = " ".join(page.read_text().split())
    assert text.count("A machine") == 1 and "## Method" in text
    assert "| Start | 4.00 | 3.50 | **no** |" in text
    assert "| Start-up, against bubblewrap | 0.44 | 1.00 | yes |" in text
    assert "| bubblewrap | 5.00 ms | 20.0 µs | 250 changes |" in text
    assert "(page-ratios.svg)" in text and (tmp_path / "page-ratios.svg").exists()

    results.write_text('{"format": 2}')
    assert "its format is 2" in python("-m", "bench.publish", results, page, status=1).stderr
    assert " ".join(page.read_text().split()) == text
