"""The latency study's page and its refusals. Nothing here looks at how long anything takes."""

import json
import subprocess
import sys
from xml.etree import ElementTree

from harness import ROOT

WRITE_PAGE = """
import sys
from pathlib import Path
from bench.study import figures, results, rules

def case(ours):
    return {name: results.Measured(5, 1, 9, 2048, [10**6], [mean + i for i in range(11)], [1], [1])
            for name, mean in (("automaton", ours), ("hyperscan", 295), ("naive", 9000))}

study = results.Study("A machine", {}, parts={"total": [2000] * 11})
study.cases = {name: {str(value): case(195 if value == 10_000 else 95) for value in series.values}
               for name, series in rules.SERIES.items()} | {"paths": {"clone": case(95)}}
folder = Path(sys.argv[1])
study.save(folder / "latency.json")
figures.write(folder / "latency.json", folder)
"""
REDRAW = """
import sys
from pathlib import Path
from bench.study import figures
figures.write(*map(Path, sys.argv[1:]))
"""
ON_A_BUSY_MACHINE = """
from bench import machine
from bench.study.__main__ import main
machine.busy_share = lambda seconds: 0.5
main()
"""


def python(*words, status=0):
    result = subprocess.run([sys.executable, "-B", *words], cwd=ROOT, capture_output=True,
                            text=True)
    assert result.returncode == status, result.stderr
    return result.stderr


def test_the_page_gets_intervals_verdicts_and_plots(tmp_path):
    python("-c", WRITE_PAGE, tmp_path)
    page = " ".join((tmp_path / "latency.md").read_text().split())
    assert page.count("Measured on") == 1 and "## Method" in page
    assert "| 10,000 | 200 (196 to 204) | 300 (296 to 304) |" in page
    assert "10,000 rules, against 10 | 2.00 (1.96 to 2.04) | 1.50 | **no** |" in page
    assert "(10,000 rules) | 0.67 (0.66 to 0.67) | 1.00 | yes |" in page
    plots = list(tmp_path.glob("*.svg"))
    assert len(plots) == 5
    assert all(ElementTree.parse(plot) and f"({plot.name})" in page for plot in plots)
    assert json.loads((tmp_path / "latency.json").read_text())["format"] == 1


def test_the_page_is_made_from_the_kept_results(tmp_path):
    python("-c", REDRAW, ROOT / "tests/samples/latency-format-1.json", tmp_path)
    assert "| `git clone` | 265 |" in (tmp_path / "latency.md").read_text()
    for kept in ROOT.glob("docs/latency.json"):
        python("-c", REDRAW, kept, tmp_path)
        for made in tmp_path.iterdir():
            assert made.read_text() == (kept.parent / made.name).read_text(), "run make study-docs"


def test_nothing_is_published_from_a_busy_machine_or_from_few_repeats(tmp_path):
    before = (ROOT / "docs/latency.md").read_text()
    said = python("-c", ON_A_BUSY_MACHINE, "--output", tmp_path, status=1)
    assert "nothing was published: other work took 50%" in said
    assert "needs 11 repeats" in python("-m", "bench.study", "--repeats", "10", status=2)
    assert (ROOT / "docs/latency.md").read_text() == before and not list(tmp_path.iterdir())
