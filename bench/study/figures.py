"""The study's tables and plots."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from .. import svg
from ..confidence import LEAST_ROUNDS, Estimate, number
from ..publish import fill
from ..report import table
from .jobs import DOWNLOADS, JOBS
from .results import Case, Measured, Study
from .rules import SERIES, Series

PAGE = Path(__file__).resolve().parents[2] / "docs/latency.md"
KEPT = "latency.json"
OURS, RIVAL, NAIVE = "automaton", "hyperscan", "naive"
NAMES = {OURS: "stile", RIVAL: "Hyperscan", NAIVE: "linear scan"}
GROWTH_LIMIT = 1.5


def cell(values: Iterable[float], factor: float = 1) -> str:
    return str(Estimate.of(values).times(factor))


def ratio(one: Measured, other: Measured) -> Estimate:
    """Each time is set against the one from the same repeat, so that drift cancels."""
    return Estimate.of(a / b for a, b in zip(one.mean, other.mean))


def series_of(study: Study) -> dict[str, Series]:
    """A series is missing if its job could not run."""
    return {name: series for name, series in SERIES.items() if name in study.cases}


def target_rows(study: Study) -> Iterator[dict[str, str]]:
    for name, series in series_of(study).items():
        if series.varied != "rules":
            continue
        cases, title = study.cases[name], series.title
        most = max(cases, key=int)
        growth = ratio(cases[most][OURS], cases["10"][OURS])
        worst, size = max(((ratio(case[OURS], case[RIVAL]), size) for size, case in cases.items()),
                          key=lambda pair: pair[0].median)
        for words, found, limit in (
                (f"{int(most):,} rules, against 10", growth, GROWTH_LIMIT),
                (f"against Hyperscan, where stile does worst ({int(size):,} rules)", worst, 1)):
            met = "yes" if found.high <= limit else "**no**" if found.low > limit else "unclear"
            yield {"stile's mean time": f"{title}: {words}", "Ratio": str(found),
                   "At most": f"{limit:.2f}", "Met": met}


def time_cells(case: Case) -> dict[str, str]:
    return {NAMES[name]: cell(case[name].mean) for name in NAMES if name in case}


def detail_rows(label: str, cases: dict[str, Case]) -> list[dict[str, str]]:
    return [{label: title, "Evaluator": NAMES[name], "p99, ns": cell(one.p99),
             "Cold, ns": cell(one.cold),
             "Compiling, ms": cell(one.compile, 1e-6) if len(one.compile) >= LEAST_ROUNDS else "",
             "KiB": number(one.memory / 1024)}
            for title, case in cases.items() for name, one in case.items() if name != NAIVE]


def job_rows(cases: dict[str, Case]) -> list[dict[str, str]]:
    return [{"Job": JOBS[name].title, "Rules": f"{case[OURS].rules:,}",
             "Questions": f"{case[OURS].questions:,}", "Refused": f"{case[OURS].refused:,}",
             **time_cells(case), "stile over Hyperscan": str(ratio(case[OURS], case[RIVAL]))}
            for name, case in cases.items()]


def plot(series: Series, cases: dict[str, Case]) -> str:
    lines = {NAMES[name]: [(float(value), Estimate.of(case[name].mean))
                           for value, case in cases.items()] for name in NAMES}
    return svg.line_chart(f"{series.title}: nanoseconds for a decision", series.label, lines,
                          logarithmic_x=series.varied == "rules")


def sections(study: Study) -> Iterator[str]:
    versions = ", ".join(f"{name} {version}" for name, version in study.versions.items())
    repeats = len(study.parts["total"])
    yield (f"Measured on {study.machine}, with {versions}. A time is the median of {repeats} "
           "repeats, with its 95% interval in brackets.")
    yield table(list(target_rows(study)))

    checks = study.logged_verdicts.values()
    yield "### Real jobs, under their own rules"
    yield (f"Mean nanoseconds for a path. Of the {sum(sum(each.values()) for each in checks):,} "
           f"logged verdicts, {sum(each['by_rules'] for each in checks):,} follow from the rules, "
           f"{sum(each['otherwise'] for each in checks):,} from other checks, and "
           f"{sum(each['differ'] for each in checks):,} differ.")
    yield table(job_rows(study.cases["paths"]))
    yield table(detail_rows("Job", {JOBS[name].title: case
                                    for name, case in study.cases["paths"].items()}))
    if DOWNLOADS in study.cases.get("hosts", {}):
        yield "Mean nanoseconds for a host name."
        yield table(job_rows({DOWNLOADS: study.cases["hosts"][DOWNLOADS]}))

    for name, series in series_of(study).items():
        cases = {f"{int(value):,}": case for value, case in study.cases[name].items()}
        yield f"### {series.title}"
        yield f"![{series.title}: nanoseconds for a decision](latency-{name}.svg)"
        yield table([{series.label: value, **time_cells(case)} for value, case in cases.items()])
        if name == "rules":
            yield table(detail_rows(series.label, cases))

    yield "### A whole trapped call"
    yield "The supervisor's mean time for a call of untar and remove, with `--audit` and `--stats`."
    yield table([{"Part": f"`{part}`", "µs": cell(times, 1e-3)}
                 for part, times in study.parts.items()])


def write(results: Path, folder: Path) -> None:
    """Writes the page and its plots into a folder, from a file of results."""
    study = Study.load(results)
    text = fill(PAGE, {"Figures": "\n\n".join(sections(study))}, "make study")
    for name, series in series_of(study).items():
        (folder / f"latency-{name}.svg").write_text(plot(series, study.cases[name]), "utf-8")
    (folder / PAGE.name).write_text(text, "utf-8")
