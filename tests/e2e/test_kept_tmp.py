"""What an earlier run in the project made in /tmp stays its to change."""

import os
import shutil
import uuid
from pathlib import Path

import pytest

from harness import absent, wait_for
from harness.site import ROOT


@pytest.fixture(params=["/tmp"])
def name(box, request):
    box.settings = None
    path = Path(request.param) / f"stile-test-{uuid.uuid4().hex}"
    yield path
    for made in path.parent.glob(f"{path.name}*"):
        shutil.rmtree(made) if made.is_dir() else made.unlink()


def records(box, kind="temporary"):
    return list(box.path(f"~/.local/state/stile/{kind}").glob("*"))


@pytest.mark.parametrize("name", ["/tmp", "/var/tmp"], indirect=True)
def test_it_is_the_projects_and_no_other(box, name):
    box.inside(f"mkdir {name}.new; mv {name}.new {name}; echo 1 >{name}.file")
    box.inside(f"echo 2 >{name}/a; echo 2 >>{name}.file")
    box.stile("explain", "write", f"{name}/b")
    other = box.mkdir("~/other")
    box.refused(f"touch {name}/b", f"rm {name}.file", cwd=other)
    box.stile("explain", "write", f"{name}/b", cwd=other, status=1)
    box.refused(f"touch {name}/b", flags=["--deny-write", str(name)])
    assert absent(name / "b") and Path(f"{name}.file").read_text() == "1\n2\n"
    box.inside(f"rm -r {name} {name}.file")
    assert absent(name)


def test_a_later_folder_of_that_name_is_not(box, name):
    box.inside(f"mkdir {name}")
    box.outside(f"rmdir {name}; mkdir {name}")
    box.refused(f"touch {name}/a")
    assert absent(name / "a")
    box.inside(f"mkdir {name}.2")
    assert [f"{name}.2/" in os.readlink(record) for record in records(box)] == [True]


def test_a_run_that_is_killed_or_under_way_counts(box, name):
    job = box.start_script(f"mkdir {name}; sleep 60")
    wait_for(lambda: records(box))
    box.inside(f"touch {name}/a")
    job.signal(9)
    job.wait()
    box.inside(f"rm {name}/a")


def test_the_record_is_out_of_reach_and_made_only_when_needed(box, name):
    box.inside('touch a "$TMPDIR/a"')
    assert absent(box.path("~/.local/state/stile/temporary"))
    box.inside(f"mkdir {name}")
    [record] = records(box)
    box.refused(f"rm {record}", f"ln -s x {record}0", flags=["--allow-write", "~"])
    assert records(box) == [record]


def test_the_oldest_records_go_at_the_cap(box, name):
    box.inside(f"mkdir {name}")
    box.python(f"for i in range(1300): open(f'{name}.{{i}}', 'w')")
    assert 768 <= len(records(box)) <= 1024
    box.inside(f"rm {name}.1299")
    box.refused(f"rmdir {name}")


def test_format_1_is_still_read(box, name):
    """The sample's numbers and paths are replaced with those of a folder that exists."""
    def hashed(text):
        value = 0xcbf29ce484222325
        for byte in text.encode():
            value = (value ^ byte) * 0x100000001b3 % 2**64
        return f"{value:016x}"

    def install(kind, path, *pairs):
        [sample] = (ROOT / "tests/samples/ledger-format-1" / kind).iterdir()
        text = os.readlink(sample)
        assert sample.name == hashed(text)
        birth = box.execute("stat", "-c", "%.9W", str(path)).stdout.strip().replace(".", "")
        for old, new in [("1767225600123456789", birth), *pairs]:
            text = text.replace(old, str(new))
        (box.mkdir(f"~/.local/state/stile/{kind}") / hashed(text)).symlink_to(text)

    box.outside(f"mkdir {name} sub; git init -q")
    box.refused(f"touch {name}/a")
    install("temporary", name, ("2049 131077", f"{name.stat().st_dev} {name.stat().st_ino}"),
            ("/tmp/tmux-1000", name), ("/home/ann/app", box.project))
    box.inside(f"touch {name}/a")
    box.inside("touch ../a", flags=["--project"], cwd=box.path("sub"))
    install("repositories", box.project, ("/home/ann/work", box.project))
    box.refused("touch ../b", flags=["--project"], cwd=box.path("sub"))
