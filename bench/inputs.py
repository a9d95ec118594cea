"""Generates what the workloads work on, the same on every machine."""

import random
import shutil
import subprocess
from pathlib import Path

FUNCTIONS_PER_FILE = 6
FILES_PER_FOLDER = 20
NEEDLE = "needle"


def write_c_project(folder: Path, files: int) -> None:
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string"))
    for unit in range(1, files):
        functions = (f"""
size_t unit{unit}_{number}(const char *text, char *out, size_t size)
{{
    size_t sum = {number};
    for (size_t i = 0; i < strlen(text); i++)
        sum = sum * {2 * unit + 1} + strtoul(text + i, NULL, 10);
    return sum + snprintf(out, size, "%zu", sum);
}}
""" for number in range(FUNCTIONS_PER_FILE))
        (folder / f"unit{unit}.c").write_text(headers + "".join(functions))
    (folder / "main.c").write_text(headers + "int main(void) { return 0; }\n")
    (folder / "Makefile").write_text(
        "CFLAGS = -O2\nprogram: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n")


def make_folders(top: Path, files: int) -> list[Path]:
    """Returns a name for each file."""
    names = []
    for number in range(files):
        group = number // FILES_PER_FOLDER
        folder = top / f"part{group // 10}" / f"module{group}"
        if number % FILES_PER_FOLDER == 0:
            folder.mkdir(parents=True)
        names.append(folder / f"file{number}.txt")
    return names


def write_tree(folder: Path, files: int) -> None:
    """Text files under `tree`, each with NEEDLE as its last line."""
    generator = random.Random(1)
    words = [generator.randbytes(generator.randint(1, 5)).hex() for _ in range(500)]
    lines = [" ".join(generator.choices(words, k=8)) for _ in range(5000)]
    for path in make_folders(folder / "tree", files):
        chosen = generator.choices(lines, k=generator.randint(10, 200))
        path.write_text("\n".join([*chosen, NEEDLE, ""]))


def write_empty_files(folder: Path, files: int) -> None:
    for path in make_folders(folder / "tree", files):
        path.touch(exist_ok=False)


def commit_all(folder: Path) -> None:
    subprocess.run("git init -q -b main && git config user.name bench && git config gc.auto 0 && "
                   "git config user.email bench@example.invalid && git add . && "
                   "git commit -qm files && git tag start && git gc -q",
                   shell=True, cwd=folder, check=True)


def write_repository(folder: Path, files: int) -> None:
    write_tree(folder, files)
    commit_all(folder / "tree")


def write_repositories(folder: Path, count: int) -> None:
    subprocess.run(["git", "init", "-q", "--template=", folder / "r0"], check=True)
    for number in range(1, count):
        shutil.copytree(folder / "r0", folder / f"r{number}")


def write_agents_project(folder: Path, units: int) -> None:
    write_c_project(folder, units)
    write_tree(folder, 10 * units)
    (folder / "NOTES").touch()
    commit_all(folder)


def write_archive(folder: Path, files: int) -> None:
    write_tree(folder, files)
    subprocess.run(["tar", "-cf", "tree.tar", "tree"], cwd=folder, check=True)
    shutil.rmtree(folder / "tree")
