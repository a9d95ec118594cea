"""Git trusts the paths in its index, so none may lead into a .git or out of the worktree."""

import hashlib
import struct

import pytest

from harness import absent

ASTRAY = [".git/hooks/update", "d/.GIT", "../.bashrc", "d/../../x", "/etc/x", "//./etc/x"]


def entries(paths, version=2, digest=hashlib.sha1):
    body, before = bytearray(), b""
    for path in map(str.encode, paths):
        head = struct.pack(">24xI12x", 0o100755) + digest().digest() + struct.pack(">H", len(path))
        if version == 4:
            kept = len(before) if path.startswith(before) else 0
            body += head + bytes([len(before) - kept]) + path[kept:] + b"\0"
        else:
            body += head + path + bytes(8 - len(head + path) % 8)
        before = path
    return bytes(body)


def index(paths, version=2, digest=hashlib.sha1, extensions=b""):
    body = b"DIRC" + struct.pack(">II", version, len(paths)) + entries(paths, version, digest)
    return body + extensions + digest(body + extensions).digest()


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("digest", [hashlib.sha1, hashlib.sha256])
def test_a_forged_path_is_refused(box, version, digest):
    box.outside(f"git init -q --object-format={digest().name}")
    good = [".git.x/a", ".gitignore", "..a/b.git/c", "d/e", "d/ef"]
    box.write("good", index(good, version, digest))
    for n, path in enumerate(ASTRAY):
        box.write(f"bad{n}", index([path[:2], path], version, digest))
    result = box.inside("""cp good .git/index
        for f in bad*; do no "mv $f .git/index"; done; no 'cp bad0 .git/index'""")
    assert "git index" in result.summary
    assert box.outside("git ls-files").stdout.split() == good


def test_no_other_way_brings_one(box):
    box.repo("r")
    for name in "bad", "x/index", "y/sharedindex.1":
        box.write(name, index(ASTRAY[:1]))
    box.inside("""mkdir o; no 'mv x o/.git'; no 'mv y o/.git'; no 'cp bad r/.git/sharedindex.1'
        no 'ln -f bad r/.git/index'; no 'dd if=bad of=r/.git/index conv=notrunc'
        cp r/.git/index lock; exec 3<>lock; mv lock r/.git/index; cat bad >&3""")
    assert absent(box.path("o/.git"), box.path("r/.git/sharedindex.1"))
    assert box.outside("git -C r ls-files").stdout == "a\n"


@pytest.mark.parametrize("hidden, allowed", [("c", True), (ASTRAY[0], False)])
def test_entries_that_only_threads_read_count(box, hidden, allowed):
    box.outside("git init -q; git config index.threads 3")
    end = 12 + len(entries(["a", "b"]))
    blocks = {b"HIDE": entries([hidden]), b"IEOT": struct.pack(">5I", 1, 12, 1, end + 8, 1)}
    heads = {name: name + struct.pack(">I", len(data)) for name, data in blocks.items()}
    extensions = b"".join(heads[name] + blocks[name] for name in blocks)
    extensions += b"EOIE" + struct.pack(">II", 24, end)
    extensions += hashlib.sha1(b"".join(heads.values())).digest()
    box.write("new", index(["a", "b"], extensions=extensions))
    assert box.outside("GIT_INDEX_FILE=new git ls-files").stdout.split() == ["a", hidden]
    box.inside("mv new .git/index", status=int(not allowed))
    assert box.path(".git/index").exists() == allowed


def test_an_index_may_be_larger_than_other_control_files(box):
    box.outside("git init -q")
    box.write("big", index([f"{n:0200}" for n in range(20000)]))
    box.inside("cp big .git/index; mv big .git/index; truncate -s $(((512 << 20) + 1)) huge")
    assert "512 MiB" in box.refused("mv huge .git/index").summary
    assert 4 << 20 < box.path(".git/index").stat().st_size < 8 << 20


def test_too_many_shared_indexes_are_not_taken_in(box):
    box.outside("mkdir x o; touch x/sharedindex.{0..1024}")
    result = box.inside("no 'mv x o/.git'; rm x/sharedindex.0; mv x o/.git")
    assert "1024 shared indexes" in result.summary
    assert absent(box.path("x"))
