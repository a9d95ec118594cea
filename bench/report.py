"""Results as Markdown."""

import math

from .results import Results, Spread, Timings
from .sandboxes import NATIVE, PTRACE, STILE, STRACE
from .targets import break_evens, targets

Row = dict[str, str]


def number(value: float) -> str:
    """To three digits, and never with an exponent."""
    return f"{value:,.{0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2}f}"


def spread(values: Spread, factor: float = 1) -> str:
    low, median, high = (number(value * factor)
                         for value in (values.low, values.median, values.high))
    return median if low == high else f"{median} ({low} to {high})"


def table(rows: list[Row]) -> str:
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    header = [{title: title for title in widths}, {title: "-" * widths[title] for title in widths}]
    return "\n".join("| " + " | ".join(row[title].ljust(widths[title]) for title in widths) + " |"
                     for row in header + rows)


def ratio_cell(timings: Timings, sandbox: str) -> str:
    if sandbox in timings.failures:
        return "fails"
    rounds = len(timings.times(sandbox))
    return f"{spread(timings.ratio(sandbox))} ×{rounds}" if rounds else ""


def ratio_rows(results: Results) -> list[Row]:
    shown = dict.fromkeys(name for timings in results.workloads.values()
                          for name in [*timings.rounds[0], *timings.failures] if name != NATIVE)
    return [{"Workload": timings.title, "No sandbox": f"{number(timings.median(NATIVE) * 1e3)} ms",
             **{name: ratio_cell(timings, name) for name in shown}}
            for timings in results.workloads.values()]


def target_rows(results: Results) -> list[Row]:
    return [{"Target": target.title, "Measured": f"{target.value:.2f}",
             "At most": f"{target.limit:.2f}", "Met": "yes" if target.met else "**no**"}
            for target in targets(results)]


def cost_rows(results: Results) -> list[Row]:
    return [{"Workload": timings.title,
             "Added µs for each": spread(timings.added_per_unit(STILE), 1e6),
             "Peak MiB": " + ".join(f"{peak / 1024:.1f}" for peak in timings.peak_kib)}
            for timings in results.workloads.values() if timings.units > 1 and timings.peak_kib]


def round_trip_rows(results: Results) -> list[Row]:
    return [{"Round trip": name, "µs": spread(timings.added_per_unit(name), 1e6)}
            for name in (STILE, PTRACE, STRACE) if (timings := results.timings("round-trip", name))]


def break_even_rows(results: Results) -> list[Row]:
    return [{"Against": even.peer, "stile starts sooner by": f"{number(even.head_start * 1e3)} ms",
             "A change costs stile": f"{number(even.cost * 1e6)} µs",
             "The mount wins beyond": "never" if math.isinf(even.changes)
             else f"{float(f'{even.changes:.2g}'):,.0f} changes"}
            for even in break_evens(results)]


def decision_rows(results: Results) -> list[Row]:
    return [{"Rules": f"{point.value:,}", "Evaluator": point.evaluator, "Mean": number(point.mean),
             "p50": number(point.p50), "p99": number(point.p99), "p99.9": number(point.p999),
             "Compiling": f"{number(point.compile / 1e6)} ms"}
            for point in results.decisions if point.series == "rules"]


SECTIONS = (
    ("Time as a multiple of no sandbox: the median, the middle half, and the number of rounds.",
     ratio_rows),
    ("stile's targets.", target_rows),
    ("What stile adds for each file, connection or call, and the memory of its processes.",
     cost_rows),
    ("A trapped call that does nothing.", round_trip_rows),
    ("How many changes a run must make before a sandbox built on mounts finishes first.",
     break_even_rows),
    ("One decision, in nanoseconds.", decision_rows),
)


def markdown(results: Results) -> str:
    peers = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [f"{results.machine}." + (f" Peers: {peers}." if peers else "")]
    for caption, make_rows in SECTIONS:
        if rows := make_rows(results):
            parts += [caption, table(rows)]
    return "\n\n".join(parts)
