"""Results as Markdown."""

from collections.abc import Callable

from .confidence import Estimate, number
from .results import Results, Timings
from .sandboxes import BARE, BARE_POOL, BUBBLEWRAP, LANDSTRIP, NATIVE, PTRACE, SRT, STILE, STRACE
from .targets import Target, break_evens, other_targets, ratio_targets

Row = dict[str, str]

LEADING = ("start", "agent", "npm", "build-deny", "grep-deny", "clone", "untar", "download")
IN_README = ("start", "agent", "npm", "build-deny", "clone", "untar")
FLOOR = "bare supervisor"
LEADING_COLUMNS = (STILE, FLOOR, BUBBLEWRAP, SRT, LANDSTRIP)


def table(rows: list[Row]) -> str:
    titles = dict.fromkeys(title for row in rows for title in row)
    header = [{title: title for title in titles}, dict.fromkeys(titles, "---")]
    return "\n".join("| " + " | ".join(row.get(title, "") for title in titles) + " |"
                     for row in header + rows)


def ratios_of(timings: Timings) -> dict[str, Estimate]:
    """Under each sandbox, and under FLOOR, which is the quicker of the two bare supervisors."""
    ratios = {name: timings.ratio(name) for name in timings.microseconds if name != NATIVE}
    if bare := [ratios[name] for name in (BARE, BARE_POOL) if name in ratios]:
        ratios[FLOOR] = min(bare, key=lambda ratio: ratio.median)
    return ratios


def ratio_cells(timings: Timings) -> Row:
    return {**{name: str(ratio) for name, ratio in ratios_of(timings).items()},
            **dict.fromkeys(timings.failures, "fails")}


def short_table(results: Results, names: tuple[str, ...], columns: tuple[str, ...]) -> str:
    rows = []
    for timings in (results.workloads[name] for name in names):
        cells = {name: cell.replace(" (", "× (") for name, cell in ratio_cells(timings).items()}
        rows.append({"Workload": timings.title, **{name: cells.get(name, "") for name in columns}})
    return table(rows)


def setting(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    return f"Measured on {results.date}: {results.machine}; {versions}."


def leading(results: Results) -> str:
    return f"{short_table(results, LEADING, LEADING_COLUMNS)}\n\n{setting(results)}"


def for_readme(results: Results) -> str:
    return f"{short_table(results, IN_README, (STILE, SRT, BUBBLEWRAP))}\n\n{setting(results)}"


def ratio_rows(results: Results) -> list[Row]:
    return [{"Workload": timings.title, "Rounds": str(len(timings.microseconds[NATIVE])),
             "No sandbox, ms": str(Estimate.of(timings.microseconds[NATIVE]).times(1e-3)),
             **{name: cell for name, cell in ratio_cells(timings).items() if name != FLOOR}}
            for timings in results.workloads.values()]


def verdict(target: Target) -> Row:
    return {"Target": f"{'at least' if target.at_least else 'at most'} {number(target.limit)}",
            "Met": ("yes" if target.met else "**no**") + (" (close)" if target.is_close else "")}


def ratio_target_rows(results: Results) -> list[Row]:
    return [{"Workload": target.title, STILE: str(target.estimate),
             FLOOR: ratio_cells(timings).get(FLOOR, ""), **verdict(target)}
            for timings, target in ratio_targets(results)]


def other_target_rows(results: Results) -> list[Row]:
    rows = [{"Figure": target.title, "Measured": str(target.estimate), **verdict(target)}
            for target in other_targets(results)]
    return rows + [{"Figure": title, "Measured": str(count), "Target": "0",
                    "Met": "yes" if count <= 0 else "**no**"}
                   for title, count in results.counts.items()]


def other_rows(results: Results) -> list[Row]:
    figures: dict[str, Estimate] = {}
    for name in STILE, PTRACE, STRACE:
        if trips := results.timings("round-trip", name):
            figures[f"A trapped call that does nothing, under {name}, in µs"] = Estimate.of(
                trips.added_per_unit(name))
    for name, unit in (("grep-deny", "open that it judges"), ("changes", "change in a loop"),
                       ("connections", "connection")):
        if timings := results.timings(name, STILE):
            figures[f"What stile adds to each {unit}, in µs"] = Estimate.of(
                timings.added_per_unit(STILE))
    for peer, changes in break_evens(results):
        figures[f"Changes in one command, beyond which {peer} finishes first"] = changes
    for timings in results.workloads.values():
        if timings.peak_kib:
            figures[f"{timings.title}: stile's peak memory, in MiB"] = Estimate.of(
                timings.peak_kib).times(1 / 1024)
    judged = {target.title for target in other_targets(results)}
    figures.update({series.title: Estimate.of(series.values)
                    for series in results.series.values() if series.title not in judged})
    return [{"Figure": title, "Measured": str(value)} for title, value in figures.items()]


SECTIONS: dict[str, Callable[[Results], list[Row]]] = {
    "Targets, as a multiple of no sandbox": ratio_target_rows,
    "Other targets": other_target_rows,
    "Every workload, as a multiple of no sandbox": ratio_rows,
    "Other figures": other_rows,
}


def details(results: Results) -> str:
    return "\n\n".join(f"### {title}\n\n{table(rows)}" for title, make_rows in SECTIONS.items()
                       if (rows := make_rows(results)))
