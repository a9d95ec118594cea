"""Compares stile with no sandbox and with its peers."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from . import machine, network, options, plots, report
from .results import Results
from .sandboxes import SRT_DRIVER
from .worker import Plan
from .workloads import workloads

PROGRAMS = ("stile", "bench/bin/calls", "bench/bin/bare")


def make_plan(chosen: argparse.Namespace) -> Plan:
    has_network = any(work.needs.site for work in workloads() if work.name in chosen.only)
    if has_network and (reason := network.why_unavailable()):
        if chosen.for_publishing:
            raise OSError(f"publishing needs the network workloads: {reason}")
        print(f"bench: leaving out the network: {reason}", file=sys.stderr)
        has_network = False
    return Plan(chosen.only, chosen.sandbox, chosen.rounds, chosen.seconds, chosen.scale,
                chosen.for_publishing, has_network, len(chosen.stile),
                chosen.srt, chosen.node, chosen.landstrip)


def run(chosen: argparse.Namespace, home: Path) -> int:
    # An ordinary user may not be able to reach root's checkout.
    (home / "bin").mkdir()
    for name in PROGRAMS:
        shutil.copy(chosen.build / name, home / "bin")
    shutil.copy(Path(__file__).with_name("programs") / SRT_DRIVER, home / "bin")
    for number, build in enumerate(chosen.stile, 1):
        shutil.copy(build, home / "bin" / f"stile-{number}")
    # The user's own git, proxy and stile settings, and an outer make, must not affect the figures.
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH=f"{home}/bin:{options.SYSTEM_PATH}",
                      GIT_CONFIG_NOSYSTEM="1")

    plan = make_plan(chosen)
    status = subprocess.call([*(network.unshare_words() if plan.has_network else []),
                              sys.executable, "-Bm", "bench.worker", json.dumps(asdict(plan))],
                             cwd=Path(__file__).parent.parent)
    if (home / "results.json").exists():
        results = Results.load(home / "results.json")
        chosen.output.mkdir(parents=True, exist_ok=True)
        results.save(chosen.output / "results.json")
        if plot := plots.ratios(results):
            (chosen.output / "ratios.svg").write_text(plot, encoding="utf-8")
        print(report.setting(results), report.details(results), sep="\n\n")
        if reason := machine.why_busy(max(results.busy.values())):
            print(f"bench: the machine was busy: {reason}", file=sys.stderr)
        print(f"bench: the results are in {chosen.output}", file=sys.stderr)
    return status


def main() -> None:
    chosen = options.parse()
    os.umask(0o022)
    # So that `timeout` leaves no folder behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="stile-bench-", dir=chosen.folder) as home:
            sys.exit(run(chosen, Path(home).resolve()))
    except OSError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
