"""Results as a plot."""

from . import report, svg
from .results import Results

TITLE = "Time under each sandbox: the median and its 95% interval"


def ratios(results: Results) -> str:
    """The leading table as SVG. Empty if none of its cells was measured."""
    rows = {}
    for timings in (results.workloads[name] for name in report.LEADING
                    if name in results.workloads):
        if row := {name: ratio for name, ratio in report.ratios_of(timings).items()
                   if name in report.LEADING_COLUMNS}:
            rows[timings.title] = row
    if not rows:
        return ""
    return svg.range_chart(TITLE, "multiple of no sandbox", rows, list(report.LEADING_COLUMNS),
                           logarithmic=True)
