"""A day's work by a real agent, offline: Vite from the test's registry, a refusal, and an undo."""

import hashlib
import json
import tarfile

import pytest
from harness import absent, snapshot, wait_for
from harness.agents import Model
from harness.claude import installed

pytestmark = pytest.mark.timeout(600)

REGISTRY = "http://registry.npmjs.org"
PAGE = "http://127.0.0.1:5173/src/main.js"


def publish(net, modules, name):
    """Puts an installed package, and what it depends on, in the test's registry."""
    folder, index = modules / name, net.www / name
    if index.exists() or not folder.exists():  # optional packages for other machines are missing
        return
    manifest = json.loads((folder / "package.json").read_text())
    index.parent.mkdir(exist_ok=True)
    archive = net.www / f"{name}.tgz"
    with tarfile.open(archive, "w:gz", compresslevel=1) as packing:
        packing.add(folder, "package")
    dist = {"tarball": f"{REGISTRY}/{name}.tgz",
            "shasum": hashlib.sha1(archive.read_bytes()).hexdigest()}
    index.write_text(json.dumps({"name": name, "dist-tags": {"latest": manifest["version"]},
                                 "versions": {manifest["version"]: {**manifest, "dist": dist}}}))
    for key in "dependencies", "optionalDependencies":
        for needed in manifest.get(key, {}):
            publish(net, modules, needed)


@pytest.fixture
def registry(box, net):
    for name in "create-vite", "vite":
        publish(net, installed(name).parent, name)
    net.add_name("registry.npmjs.org", A=[net.ALLOWED])
    box.write("~/.npmrc", f"registry={REGISTRY}\naudit=false\nupdate-notifier=false\n")
    box.env["npm_config_globalconfig"] = "/dev/null"
    box.repo()
    box.mkdir("~/notes")


def succeed(model, command):
    result = model.shell(f"{command} && echo step' 'passed")
    assert "step passed" in result and "stile: refused" not in result, result
    return result


def rows(box, *words):
    return [json.loads(line) for line in box.stile(*words, "--json").stdout.splitlines()]


def work(box, model, between):
    """Calls `between` where the user would type a new request. Returns the session's name."""
    succeed(model, "npm create -y vite app -- --template vanilla --no-interactive")
    succeed(model, "npm install --prefix app")
    succeed(model, f"(cd app; setsid node_modules/.bin/vite --host 127.0.0.1 >$TMPDIR/log 2>&1 &"
                   f" echo $! >$TMPDIR/pid); curl -fso /dev/null --retry 20 --retry-connrefused"
                   f" --retry-delay 1 {PAGE}")
    between()
    [session] = [row["name"] for row in rows(box, "session", "list")]
    before, last = snapshot(box.project), rows(box, "history")[-1]["number"]
    assert box.path("app/node_modules/vite/package.json").exists()

    succeed(model, f"curl -fso fetched.js {PAGE}")
    assert "setupCounter" in box.read("fetched.js")
    between()
    succeed(model, "xargs kill <$TMPDIR/pid")
    wait_for(lambda: box.execute("curl", "-s", PAGE, status=None).status == 7)
    between()
    succeed(model, "git add . && git commit -qm app")
    assert "app/index.html" in box.outside("git ls-tree -r HEAD").stdout
    between()
    note = f"cp fetched.js {box.path('~/notes')}"
    assert "Permission denied" in model.shell(note) and absent(box.path("~/notes/fetched.js"))
    box.stile("allow", "--session", session, "write", box.path("~/notes"))
    succeed(model, note)
    assert box.read("~/notes/fetched.js") == box.read("fetched.js")
    model.finish()

    fetch = next(row for row in rows(box, "history") if row["number"] > last)
    box.stile("undo", "--from", fetch["number"])
    assert snapshot(box.project) == before and absent(box.path("~/notes/fetched.js"))
    assert box.outside("git log --format=%s").stdout == "a\n"
    return session


def test_claude_code(box, net, registry):
    box.stile("setup", "claude", "--yes", "--preset", "npm", "--undoable", "--audit")
    with Model(box, net, "claude") as model:
        model.start(line="claude")
        session = work(box, model, between=lambda: None)
    wait_for(lambda: not rows(box, "session", "list"))
    assert "notes/fetched.js" in box.stile("log", "--session", session).stdout


def test_codex_wrapped_whole(box, net, registry):
    """All that one start of the agent does is one command, so each request is a new start."""
    line = ("stile run --session day --undoable --preset codex --preset npm --"
            " codex --sandbox danger-full-access")

    def restart():
        model.finish()
        model.start(line=line)

    with Model(box, net, "codex") as model:
        try:
            model.start(line=line)
            work(box, model, between=restart)
        finally:
            box.stile("session", "end", "day", status=None)
