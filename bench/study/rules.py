"""Generates rules for the audit log of a job, and moves its paths to any depth."""

import json
import random
import statistics
import string
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .jobs import CLONE, DOWNLOADS

PROJECT = "/nonexistent/folder1/folder2/folder3"
HOSTS = ("{word}.test", "www.{word}.test", "{word}.files.test", "{word}.test:443", "*.{word}.test")
LISTS = ("denyWrite", "denyRead", "allowRead", "denyDelete", "allowWrite")
GLOBS = ("**/*.{word}", "**/{word}", "**/{word}*", "{folder}/*.{word}", "**/{word}/*.txt")


@dataclass(frozen=True)
class Point:
    rules: int = 1000
    depth: int = 8
    globs: int = 20  # percent
    elsewhere: bool = False  # whether the rules name no folder that the clone fills


@dataclass(frozen=True)
class Series:
    title: str
    varied: str
    label: str
    values: tuple[int, ...]
    base: Point = Point()
    job: str = CLONE

    def point(self, value: int) -> Point:
        changes: dict[str, Any] = {self.varied: value}
        return replace(self.base, **changes)


SERIES = {
    "rules": Series("Rules in the job's folders", "rules", "Rules", (10, 100, 1000, 10_000)),
    "elsewhere": Series("Rules in other folders", "rules", "Rules", (10, 100, 1000, 10_000),
                        Point(elsewhere=True)),
    "domains": Series("Rules for hosts", "rules", "Rules", (10, 100, 1000, 10_000), job=DOWNLOADS),
    "depth": Series("Deeper paths", "depth", "Components", (8, 16, 32, 64)),
    "globs": Series("More globs", "globs", "Percent globs", (0, 25, 50, 75, 100)),
}


def make_word(generator: random.Random) -> str:
    return "".join(generator.choices(string.ascii_lowercase, k=generator.randint(3, 10)))


def write_host_case(point: Point, log: Path, stem: Path) -> list[str]:
    """Writes the job's own two rules and generated ones. Returns the harness's words."""
    generator = random.Random(1)
    lists = {"allowedDomains": ["*.files.test"], "deniedDomains": ["*.ads.files.test"]}
    for count in range(2, point.rules):
        rule = HOSTS[count % len(HOSTS)].format(word=make_word(generator))
        lists[generator.choice(list(lists))].append(rule)
    start, *records = log.read_text().splitlines(keepends=True)
    kept, settings = stem.with_suffix(".jsonl"), stem.with_suffix(".json")
    kept.write_text("".join([start, *(line for line in records if "host" in json.loads(line))]))
    settings.write_text(json.dumps({"network": lists}))
    return ["--settings", str(settings), str(kept)]


def make_settings(point: Point, paths: list[Path]) -> dict[str, object]:
    """Literal rules lie in the folders of these paths, and one in fifty names its file."""
    generator = random.Random(1)
    lists: dict[str, list[str]] = {name: [] for name in LISTS}
    lists["allowWrite"].append(".")
    globs = 0
    for count in range(2, point.rules + 1):
        path = generator.choice(paths)
        word = make_word(generator)
        if globs < count * point.globs / 100:
            rule = GLOBS[globs % len(GLOBS)].format(word=word, folder=path.parent)
            globs += 1
        else:
            rule = str(path if path.suffix and generator.random() < 0.02 else path.parent / word)
        lists[generator.choice(LISTS)].append(rule)
    return {"filesystem": lists}


def write_path_case(point: Point, log: Path, stem: Path) -> list[str]:
    """Writes the log's calls in its project, and the rules. Returns the harness's words."""
    start, *records = map(json.loads, log.read_text().splitlines())
    top = start["cwd"] + "/"
    records = [record for record in records
               if "verdict" in record and record.get("path", "").startswith(top)]
    paths = sorted({Path(record["path"].removeprefix(top)) for record in records})
    usual = PROJECT.count("/") + statistics.median_low(len(path.parts) for path in paths)
    added = "".join(f"folder{level}/" for level in range(point.depth - usual))
    for record in records:
        for key in {"path", "to"} & set(record):
            record[key] = record[key].replace(top, f"{PROJECT}/{added}", 1)
    moved, settings = stem.with_suffix(".jsonl"), stem.with_suffix(".json")
    moved.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n"
                             for record in [{**start, "cwd": PROJECT}, *records]))
    above = Path("other" if point.elsewhere else "", added)
    settings.write_text(json.dumps(make_settings(point, [above / path for path in paths])))
    return ["--settings", str(settings), str(moved)]
