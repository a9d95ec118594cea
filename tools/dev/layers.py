"""Holds every #include of the product to the list of layers that the first argument names."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOTS = ("arch", "policy", "supervisor", "tools")


def read_layers(path: Path) -> dict[Path, int]:
    return {Path(folder): number for number, line in enumerate(path.read_text().splitlines())
            for folder in line.partition("#")[0].split()}


def find_headers(source: Path, name: str) -> list[Path]:
    """Where the compiler may find a header: beside the source, at the top, or for one machine."""
    places = [source.parent / name, Path(name), *Path("arch").glob(f"*/{name}")]
    return [place.resolve().relative_to(Path.cwd()) for place in places if place.is_file()]


def find_faults(layers: dict[Path, int]) -> Iterator[str]:
    sources = sorted(path for root in ROOTS for path in Path(root).rglob("*.[ch]"))
    folders = {source.parent for source in sources}
    for folder in sorted(folders - layers.keys()):
        yield f"{folder} is in no layer"
    for folder in sorted(layers.keys() - folders):
        yield f"{folder} is listed, but holds no C"
    for source in sources:
        own = layers.get(source.parent, -1)
        for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', source.read_text(), re.M):
            for header in find_headers(source, name):
                if header.parent != source.parent and layers.get(header.parent, own) >= own:
                    yield f"{source} includes {header}, which is not in a lower layer"


def main() -> int:
    faults = list(find_faults(read_layers(Path(sys.argv[1]))))
    for fault in faults:
        print(f"{sys.argv[1]}: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
