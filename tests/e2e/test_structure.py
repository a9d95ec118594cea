"""The layers of the source hold, and the architecture page's reading order is true."""

import re
import subprocess
import sys

import pytest

from harness import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()


def files_of_sitting(heading):
    text = PAGE.partition(f"### {heading}\n")[2].partition("\n#")[0]
    folder = re.search(r"^In `(.*?)`", text, re.M)
    base = ROOT / (folder[1] if folder else "")
    names = [name for cell in re.findall(r"^\| (`.*?`) \|", text, re.M)
             for name in re.findall(r"`(.*?)`", cell)]
    assert len(names) > 10
    return [base / f"{name}{ending}" for name in names
            for ending in ([""] if name.endswith((".c", ".h", "/")) else [".h", ".c"])]


@pytest.mark.parametrize("heading", ["The git guard", "The network", "The relay", "Undo"])
def test_the_further_sittings_name_real_files(heading):
    assert [path for path in files_of_sitting(heading) if not path.exists()] == []


def test_the_way_of_an_open_is_short_and_includes_no_feature():
    reached = files_of_sitting("From a trapped `open` to its answer")
    assert 5000 < sum(path.read_text().count("\n") for path in reached) < 6600
    for path in reached:
        included = {ROOT / name for name in re.findall(r'#include "(.*/.*)"', path.read_text())}
        reached += included - set(reached)
    features = {"guard", "undo", "limits", "relay"}
    assert [path for path in reached if features & set(path.relative_to(ROOT).parts)] == []


@pytest.mark.parametrize("includer, header, fault", [
    ("tools/top", "policy/low/a.h", None),
    ("policy/low", "tools/top/a.h", "not in a lower layer"),
    ("policy/low", "../beside/a.h", "not in a lower layer"),
    ("tools/new", "policy/low/a.h", "tools/new is in no layer")])
def test_the_check_of_layers(tmp_path, includer, header, fault):
    (tmp_path / "layers").write_text("policy/low policy/beside\ntools/top\n")
    for folder in "policy/low", "policy/beside", "tools/top", includer:
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "a.h").touch()
    (tmp_path / includer / "a.c").write_text(f'#include "{header}"\n')
    result = subprocess.run([sys.executable, ROOT / "tools/dev/layers.py", "layers"], cwd=tmp_path,
                            capture_output=True, text=True, check=False)
    assert result.returncode == bool(fault) and (fault or "") in result.stderr
