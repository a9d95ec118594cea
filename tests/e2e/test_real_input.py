"""Real jobs: stile's own build, a build held against strace, and an npm install."""

import base64
import hashlib
import json
import os
import re
import shutil
import tarfile

import pytest

from harness import ROOT, absent, snapshot

SOURCES = ["Makefile", "arch", "bench", "policy", "supervisor", "tests", "tools"]


@pytest.mark.timeout(300)
def test_stile_clones_and_builds_itself(box, net):
    # A copy, as the checkout may be shallow, an archive, or closed to the test user.
    origin = box.mkdir("~/origin")
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, origin / name, symlinks=True)
        else:
            shutil.copy(ROOT / name, origin / name)
    box.outside(f"""
        git init -q; git add .; git commit -qm sources
        git clone -q --bare . {net.www}/stile.git; git -C {net.www}/stile.git repack -adq
    """, cwd=origin)

    box.settings = None
    job = "git clone -q https://allowed.test/stile.git && make -sC stile -j2 CFLAGS=-O0 HARDENING="
    result = box.execute(*box.sandbox("--allow-domain", "allowed.test", audit=True), "-c", job,
                         timeout=280)

    assert result.summary == ""
    assert box.audit(verdict="deny") == []
    assert box.audit(op="connect", host="allowed.test", port=443)
    assert box.audit(op="write", path=box.path("stile/build/stile"))
    box.execute("stile/build/stile", "run", "-c", "touch inside && ! touch ~/outside")
    assert box.path("inside").exists() and absent(box.path("~/outside"))


MAKEFILE = """\
all:
\tmkdir -p out/objects stage/bin
\t$(CC) -MD -c main.c -o out/objects/main.o
\t$(CC) -MD -c part.c -o out/objects/part.o
\tar rcs out/libpart.a out/objects/part.o
\t$(CC) out/objects/main.o out/libpart.a -o out/program
\tsed -i s/part/piece/ out/objects/part.d
\tinstall -s -m 750 out/program stage/bin/program
\tln stage/bin/program stage/bin/alias && ln -s program stage/bin/link && mkfifo stage/pipe
\ttar cf out/stage.tar stage && mkdir unpacked && tar xf out/stage.tar -C unpacked
\tcp -p out/program out/copy && truncate -s1 out/copy && mv unpacked out/unpacked
\tgit init -q && git add main.c && git commit -qm main
\trm -r out/objects stage
"""

TRACED_OPS = {
    "write": "open openat openat2 creat truncate",
    "mkdir": "mkdir mkdirat",
    "delete": "unlink unlinkat rmdir",
    "rename": "rename renameat renameat2",
    "link": "link linkat",
    "symlink": "symlink symlinkat",
    "mknod": "mknod mknodat",
    "attrib": "chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat "
              "utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
}
OP_OF_CALL = {call: op for op, calls in TRACED_OPS.items() for call in calls.split()}
# With --decode-fds: a descriptor and its path, a quoted name, or one after the other.
TRACED_PATH = re.compile(r'\w+<(?P<folder>[^>]*)>(?:, "(?P<below>[^"]*)")?|"(?P<name>[^"]*)"')


def traced_changes(trace, cwd):
    """(op, path) for each change in one process's trace; a rename or link gives its new name."""
    for line in trace.splitlines():
        call, arguments = re.fullmatch(r"(\w+)\((.*)\) += .*", line).groups()
        paths = [os.path.join(cwd, match["folder"] or "", match["below"] or match["name"] or "")
                 for match in TRACED_PATH.finditer(arguments)]
        op = OP_OF_CALL.get(call)
        if call.endswith("chdir"):
            cwd = paths[0]
        elif call.startswith("open") and not re.search("O_(WRONLY|RDWR|CREAT|TRUNC)", arguments):
            continue
        elif call.startswith("f") and call.endswith("xattr"):
            yield op, re.search("<([^>]*)>", arguments)[1]
        else:
            path = paths[-1] if op in ("rename", "link", "symlink") else paths[0]
            yield op, os.path.normpath(path)


def test_every_change_that_strace_sees_is_in_the_log(box, read_mode):
    if "TracerPid:\t0\n" not in box.run("cat", "/proc/self/status").stdout:
        pytest.skip("nothing can be traced under the ptrace backend")
    box.write("Makefile", MAKEFILE)
    box.write("main.c", "int part(void);\nint main(void) { return part(); }\n")
    box.write("part.c", "int part(void) { return 0; }\n")
    traces = box.mkdir("~/traces")
    calls = ",".join(f"?{call}" for call in [*OP_OF_CALL, "chdir", "fchdir"])
    box.run("strace", "-ff", "-qq", "--decode-fds=path", "--successful-only", "--signal=none",
            f"--trace={calls}", f"--output={traces}/pid", "make", "-s",
            flags=["--allow-write", traces], audit=True)

    seen = [(int(trace.suffix[1:]), op, path) for trace in traces.iterdir()
            for op, path in traced_changes(trace.read_text(), box.project)]
    assert {op for _, op, _ in seen} == set(TRACED_OPS)
    logged = [(record["pid"], record["op"],
               record["to" if record["op"] in ("rename", "link") else "path"])
              for record in box.audit(verdict="allow") if "path" in record]
    # A device is not changed by being opened, and libc reaches some files through procfs.
    missing = [(pid, op, path) for pid, op, path in seen
               if not path.startswith(("/dev/", "/proc/"))
               and logged.count((pid, op, path)) < seen.count((pid, op, path))]
    assert missing == []
    for pid, op, path in seen:
        if path.startswith("/proc/self/fd/"):
            assert any(record[:2] == (pid, op) for record in logged)


class TestNpm:
    @pytest.fixture
    def install(self, box, net):
        """Publishes the downloaded package on allowed.test, and gives the line to install it."""
        archives = sorted((ROOT / "tests/downloads").glob("semver-*.tgz"))
        if not archives:
            pytest.skip("no package in tests/downloads: `tools/bootstrap install test` gets it")
        if not shutil.which("npm", path=box.env["PATH"]):
            pytest.skip("npm is not installed for all users")
        archive = archives[-1]
        with tarfile.open(archive) as files:
            manifest = json.load(files.extractfile("package/package.json"))
        digest = base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
        manifest["dist"] = {"tarball": f"https://allowed.test/{archive.name}",
                            "integrity": f"sha512-{digest}"}
        version = manifest["version"]
        (net.www / archive.name).write_bytes(archive.read_bytes())
        (net.www / "semver").write_text(json.dumps(
            {"name": "semver", "dist-tags": {"latest": version}, "versions": {version: manifest}}))

        box.write("package.json", "{}")
        box.settings = None
        box.flags += ["--allow-write", "~/.npm"]
        return ["npm", "install", "semver", "--registry=https://allowed.test", "--no-audit",
                "--no-update-notifier", "--fetch-retries=0", f"--cafile={net.ca}",
                f"--globalconfig={box.write('~/global-npmrc')}"]

    def test_it_installs_with_only_the_registry_allowed(self, box, net, install):
        result = box.run(*install, flags=["--allow-domain", "allowed.test"], audit=True)
        assert result.summary == ""
        assert box.run("node_modules/.bin/semver", "-i", "minor", "1.2.3").stdout == "1.3.0\n"
        assert {query["name"] for query in net.seen("dns")} == {"allowed.test"}
        assert box.audit(op="write", path=box.path("node_modules/semver/package.json"))

    def test_the_case_in_the_page_on_logs(self, box, net, install):
        box.flags = []
        before = snapshot(box.project)
        box.run(*install, audit=True, status=None)
        assert absent(box.path("node_modules/semver"))
        more = box.write("~/more.json", box.stile("suggest", box.log).stdout)
        assert json.loads(more.read_text()) == {
            "defaultProfile": True, "presets": ["npm"],
            "network": {"allowedDomains": ["allowed.test"]}}

        box.log.unlink()
        result = box.run(*install, flags=["-s", more, "--undoable"], audit=True)
        assert "refused" not in result.summary
        assert box.execute("node_modules/.bin/semver", "1.2.3").stdout == "1.2.3\n"
        shown = box.stile("log", box.log).stdout
        for line in ("made       node_modules/  and", "made       package-lock.json",
                     "changed    package.json", "reached    allowed.test:443"):
            assert line in shown
        assert shown.count("\n") < 30 and shown.count("reached") == 1
        assert box.stile("replay", box.log, "-s", more).stdout == ""

        box.stile("undo")
        assert snapshot(box.project) == before

    def test_it_fails_clearly_without(self, box, net, install):
        result = box.run(*install, status=1)
        assert "--allow-domain allowed.test" in result.summary
        assert net.seen() == []
        assert absent(box.path("node_modules/semver"))
