"""Keeps a run's results in docs/, and makes the page's figures and the README's from them."""

import argparse
import sys
from pathlib import Path

from . import machine, plots, report
from .confidence import LEAST_ROUNDS
from .results import Results
from .sandboxes import STILE
from .workloads import published_parts, workloads

KEPT = Path("docs/performance.json")
PAGE = Path("docs/performance.md")
PLOT = Path("docs/performance-ratios.svg")
README = Path("README.md")
END = "<!-- Figures end. -->"


def refuse_unfit(results: Results) -> None:
    if results.scale != 1:
        raise ValueError(f"the run had --scale {results.scale:g}")
    if missing := [name for name in published_parts() if name not in results.busy]:
        raise ValueError(f"the run left out {', '.join(missing)}")
    for workload in workloads():
        if timings := results.workloads.get(workload.name):
            tried = {*timings.microseconds, *timings.failures}
            if missing := [box for box in (STILE, *workload.others) if box not in tried]:
                raise ValueError(f"{workload.name} did not run under {', '.join(missing)}")
    for name, share in results.busy.items():
        if reason := machine.why_busy(share):
            raise ValueError(f"the machine was busy around {name}: {reason}")
    measured = {name: series.values for name, series in results.series.items()}
    for name, timings in results.workloads.items():
        measured |= {f"{name} under {box}": times for box, times in timings.microseconds.items()}
        if timings.peak_kib:
            measured[f"the memory of {name}"] = timings.peak_kib
    for name, values in measured.items():
        if len(values) < LEAST_ROUNDS:
            raise ValueError(f"{name} has {len(values)} rounds, and a figure needs {LEAST_ROUNDS}")


def fill(path: Path, blocks: dict[str, str], command: str = "make bench-publish") -> str:
    """The file's text, with each block between its two markers."""
    text = path.read_text(encoding="utf-8")
    for name, block in blocks.items():
        begin = f"<!-- {name}: `{command}` writes this. -->"
        before, _, rest = text.partition(begin)
        _, end, after = rest.partition(END)
        if not end:
            raise ValueError(f"{path} lacks the lines {begin} and {END}")
        text = f"{before}{begin}\n\n{block}\n\n{END}{after}"
    return text


def documents(results: Results, top: Path) -> dict[Path, str]:
    """What each file that shows figures must hold."""
    details = (f"![{plots.TITLE}]({PLOT.name})\n\n{report.details(results)}\n\n"
               f"Every round is in [`{KEPT.name}`]({KEPT.name}).")
    return {PAGE: fill(top / PAGE, {"Summary": report.leading(results), "Details": details}),
            README: fill(top / README, {"Summary": report.for_readme(results)}),
            PLOT: plots.ratios(results)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.publish", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--top", type=Path, default=Path(), help="the checkout")
    chosen = parser.parse_args()
    try:
        results = Results.load(chosen.results)
        refuse_unfit(results)
        for path, text in documents(results, chosen.top).items():
            (chosen.top / path).write_text(text, encoding="utf-8")
        results.save(chosen.top / KEPT)
    except (OSError, ValueError) as error:
        sys.exit(f"bench: not published: {error}")


if __name__ == "__main__":
    main()
