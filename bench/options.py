"""The benchmark's command line."""

import argparse
import os
import shutil
from pathlib import Path

from .confidence import LEAST_ROUNDS
from .sandboxes import EVERY_SANDBOX
from .workloads import OWN_WAY, published_parts, workloads

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def program(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return os.path.realpath(found)


def add_places(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), metavar="FOLDER",
        help="where the programs were built")
    add("--folder", type=Path, default=Path("/srv") if os.geteuid() == 0 else Path.home(),
        help="make the temporary folder here (default: the home directory; /srv for root)")
    for name in "srt", "node", "landstrip":
        add(f"--{name}", type=program, default=name if shutil.which(name) else None,
            metavar="PROGRAM", help="(default: the one on PATH)")


def parse() -> argparse.Namespace:
    names = [*(workload.name for workload in workloads()), *OWN_WAY]
    parser = argparse.ArgumentParser(
        prog="bench", description="Compares stile with no sandbox and with its peers.")
    add = parser.add_argument
    add("--only", action="extend", nargs="+", choices=names, metavar="WORKLOAD",
        help=f"run only these: {', '.join(names)}")
    add("--sandbox", action="extend", nargs="+", choices=EVERY_SANDBOX, metavar="NAME",
        help=f"compare only these with no sandbox: {', '.join(EVERY_SANDBOX)}")
    add("--rounds", type=int, help="this many for every sandbox, however long they take")
    add("--seconds", type=float, metavar="N",
        help=f"give each workload this long, even if that is under {LEAST_ROUNDS} rounds")
    add("--for-publishing", action="store_true",
        help="stop if a peer is missing or the machine is busy")
    add("--stile", action="extend", nargs="+", type=program, default=[], metavar="PROGRAM",
        help="compare these builds of stile, as stile-1, stile-2 and so on")
    add("--scale", type=float, default=1, help="multiply every size by this")
    add("--output", type=Path, metavar="FOLDER",
        help="for the JSON and the plot (default: bench/results in the build folder)")
    add_places(parser)
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.seconds is not None and not options.seconds > 0:
        parser.error("--seconds must be above 0")
    if not 0 < options.scale <= 100:
        parser.error("--scale must be above 0 and at most 100")
    if not options.folder.is_dir():
        parser.error(f"--folder: {options.folder} is not a folder")
    if options.stile:
        options.sandbox = [*(f"stile-{n + 1}" for n in range(len(options.stile))),
                           *(options.sandbox or [])]
    options.only = options.only or published_parts()
    options.output = options.output or options.build / "bench" / "results"
    return options
