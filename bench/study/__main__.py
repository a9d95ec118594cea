"""Records real jobs, times the decisions in them, and writes the figures of docs/latency.md."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .. import machine, network
from ..confidence import LEAST_ROUNDS
from ..options import SYSTEM_PATH
from ..report import table
from . import figures, jobs
from .results import Measured, Study
from .rules import SERIES, write_host_case, write_path_case

ROOT = Path(__file__).resolve().parents[2]
PATIENT_LOOKS = 10  # for a calm half second, before each step
SECONDS = 0.44  # for each evaluator on each trace
COLD_DECISIONS = 15  # in each repeat
NAIVE_CHECKS_EVERY = 10  # with generated rules


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.study", description=__doc__)
    add = parser.add_argument
    add("--draft", action="store_true", help="write the page only into the build folder")
    add("--redraw", action="store_true", help="measure nothing, and use the kept results")
    add("--repeats", type=int, default=LEAST_ROUNDS)
    add("--scale", type=float, default=1, help="multiply sizes and times by this, for a draft")
    add("--build", type=Path, default=Path("build"), metavar="FOLDER")
    add("--output", type=Path, metavar="FOLDER",
        help="for the draft, the logs and the raw samples (default: study in the build folder)")
    add("--folder", type=Path, default=Path("/srv") if os.geteuid() == 0 else Path.home(),
        help="run the jobs below this folder (default: the home directory; /srv for root)")
    options = parser.parse_args()
    if not 1 <= options.repeats <= 1000 or not 0 < options.scale <= 1:
        parser.error("--repeats must be from 1 to 1000, and --scale above 0 and at most 1")
    if not options.draft and (options.repeats < LEAST_ROUNDS or options.scale != 1):
        parser.error(f"the page needs {LEAST_ROUNDS} repeats at full scale; add --draft")
    options.build = options.build.resolve()
    options.output = (options.output or options.build / "study").resolve()
    return options


def note_busy(study: Study, options: argparse.Namespace, share: float) -> None:
    study.busy = max(study.busy, round(share, 3))
    if not options.draft and (reason := machine.why_busy(share)):
        raise ValueError(f"nothing was published: {reason}. Wait, or pass STUDY_FLAGS=--draft")


def wait_for_calm(study: Study, options: argparse.Namespace) -> None:
    """The kernel may still be cleaning up after the study's own jobs."""
    for _ in range(1 if options.draft else PATIENT_LOOKS):
        if not machine.why_busy(share := machine.busy_share(0.5)):
            break
    note_busy(study, options, share)


def run_harness(study: Study, options: argparse.Namespace, words: list[str | Path]) -> None:
    """Whatever the cores did meanwhile, beyond running the harness, was other work."""
    def own_time() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    (idle, ticks), own, began = machine.ticks(), own_time(), time.monotonic()
    done = subprocess.run([options.build / "bench/bin/replay", *words], capture_output=True,
                          text=True)
    if done.returncode:
        raise ValueError(f"the harness ended with {done.returncode}:\n{done.stderr}")
    idle_after, ticks_after = machine.ticks()
    ours = (own_time() - own) / (time.monotonic() - began) / len(os.sched_getaffinity(0))
    note_busy(study, options, 1 - (idle_after - idle) / max(1, ticks_after - ticks) - ours)


def record_jobs(study: Study, options: argparse.Namespace) -> dict[str, Path]:
    """Returns each job's log."""
    has_network = not network.why_unavailable()
    with tempfile.TemporaryDirectory(prefix="stile-study-", dir=options.folder) as name:
        home = Path(name).resolve()
        (home / "bin").mkdir()
        shutil.copy(options.build / "stile", home / "bin")
        subprocess.run([*(network.unshare_words() if has_network else []), sys.executable, "-Bm",
                        "bench.study.jobs", "network" if has_network else "none",
                        str(options.scale), str(options.repeats)], cwd=ROOT, check=True,
                       env={"HOME": str(home), "PATH": f"{home}/bin:{SYSTEM_PATH}",
                            "GIT_CONFIG_NOSYSTEM": "1"})
        for run in json.loads((home / "stats.json").read_text()):
            calls = sum(kind["count"] for kind in run["calls"].values())
            for part in "policy", "lock", "log", "total":
                kinds = run["calls" if part == "total" else "parts"].values()
                spent = sum(kind[part]["mean"] * kind[part]["count"]
                            for kind in kinds if part in kind)
                study.parts.setdefault(part, []).append(spent // calls)
        return {job: Path(shutil.copy(jobs.log_of(home, job), options.output))
                for job in jobs.JOBS if jobs.log_of(home, job).exists()}


def replay(study: Study, options: argparse.Namespace, name: str,
           cases: dict[str, list[str]]) -> None:
    """stile and the rival take turns in one process. The linear scan comes after."""
    is_generated = name in SERIES
    cold = 0 if is_generated and name != "rules" else max(1, round(COLD_DECISIONS * options.scale))
    logs = [word for words in cases.values() for word in ["--and", *words]][1:]
    for which, flags, kept in (
            (options.build / "bench/hyperscan.so", ["--cold", str(cold)], "rival"),
            ("naive", ["-c", str(NAIVE_CHECKS_EVERY if is_generated else 1)], "naive")):
        raw = options.output / f"samples-{name}-{kept}.json"
        raw.unlink(missing_ok=True)
        run_harness(study, options, ["-e", which, *flags, "--repeats", str(options.repeats),
                                     "--seconds", str(SECONDS * options.scale), "--json", raw,
                                     *logs])
        samples = json.loads(raw.read_text())
        study.versions = {"stile": samples["version"], **study.versions}
        for key, trace in zip(cases, samples["traces"], strict=True):
            if not is_generated:
                study.logged_verdicts[key] = trace["logged_verdicts"]
            for result in trace["results"]:
                topic = result["topic"]
                case = study.cases.setdefault(name if is_generated else topic, {})
                case.setdefault(key, {}).setdefault(result["evaluator"], Measured.of(
                    result, trace[f"{topic[:-1]}_rules"], samples["clock"]))


def conduct(options: argparse.Namespace) -> Study:
    study = Study(machine.describe(options.folder), {})
    wait_for_calm(study, options)
    study.versions["Hyperscan"] = subprocess.check_output(["pkg-config", "--modversion", "libhs"],
                                                          text=True).strip()
    options.output.mkdir(parents=True, exist_ok=True)
    print("study: real jobs", file=sys.stderr)
    logs = record_jobs(study, options)
    wait_for_calm(study, options)
    replay(study, options, "jobs", {job: [str(log)] for job, log in logs.items()})
    for name, series in SERIES.items():
        if series.job not in logs:
            continue
        print(f"study: {series.title.lower()}", file=sys.stderr)
        write_case = write_host_case if series.job == jobs.DOWNLOADS else write_path_case
        replay(study, options, name, {
            str(value): write_case(series.point(value), logs[series.job],
                                   options.output / f"{name}-{value}")
            for value in series.values
            if series.point(value).rules <= max(1000, 10_000 * options.scale)})
    return study


def make_page(options: argparse.Namespace) -> None:
    folder = options.output if options.draft else figures.PAGE.parent
    results = (figures.PAGE.parent if options.redraw else folder) / figures.KEPT
    if not options.redraw:
        conduct(options).save(results)
    folder.mkdir(parents=True, exist_ok=True)
    figures.write(results, folder)
    print(table(list(figures.target_rows(Study.load(results)))))
    print(f"study: wrote {folder / figures.PAGE.name}", file=sys.stderr)


def main() -> None:
    options = parse()
    os.umask(0o022)
    try:
        make_page(options)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"study: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
