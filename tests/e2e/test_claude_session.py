"""The session that the shell prefix keeps for each of Claude Code's, and the options of set-up."""

import json
import shlex

import pytest
from harness import absent, alive, wait_for

USER, PROJECT = "~/.claude/settings.json", ".claude/settings.json"

# Starts each line that it reads through the prefix, as a child of its own.
PARENT = """
import json, os, subprocess, sys
for request in map(json.loads, sys.stdin):
    env = {**os.environ, "CLAUDE_PID": str(os.getpid()), **request["env"]}
    result = subprocess.run([env["CLAUDE_CODE_SHELL_PREFIX"], request["line"]], env=env, text=True,
                            stdin=subprocess.DEVNULL, stdout=(out := open(sys.argv[1], "w+")),
                            stderr=out)
    out.seek(0)
    print(json.dumps([result.returncode, out.read()]), flush=True)
    os.unlink(sys.argv[1])
"""


class Claude:
    """Stands in for one process of Claude Code."""

    def __init__(self, box, name):
        self.folder = box.mkdir(box.top / name)
        self.cwd_file = self.folder / "claude-1a2b-cwd"
        self.snapshot = box.write("~/.claude/shell-snapshots/snapshot-bash-1.sh")
        self.env = {**json.loads(box.read(USER))["env"], "CLAUDE_CODE_SESSION_ID": "one"}
        self.job = box.spawn(*box.wrapper, "python3", "-S", "-c", PARENT, self.folder / "output")

    def send(self, line, status=0):
        self.job.send(json.dumps({"line": line, "env": self.env}) + "\n")
        result, output = json.loads(self.job.readline())
        assert result == status, output
        return output.strip()

    def run(self, command, status=0):
        self.cwd_file.unlink(missing_ok=True)
        return self.send(f"source {self.snapshot} && eval {shlex.quote(command)} < /dev/null"
                         f" && pwd -P >| {self.cwd_file}", status)


def sessions(box):
    return [json.loads(line)["name"]
            for line in box.stile("session", "list", "--json").stdout.splitlines()]


def configure(box, **keys):
    box.write(USER, json.dumps({**json.loads(box.read(USER)), **keys}))


@pytest.fixture
def start(box):
    started = []

    def start_one(*options):
        box.stile("setup", "claude", "--yes", *options)
        started.append(Claude(box, f"claude-{len(started)}"))
        return started[-1]

    yield start_one
    for claude in started:
        claude.job.end()
    wait_for(lambda: not sessions(box))


def test_commands_share_a_session_that_ends_with_claude_code(box, start):
    claude = start()
    folder, pid = claude.run("echo kept >$TMPDIR/a; sleep 600 & echo $TMPDIR $!").split()
    assert claude.run(f"kill -0 {pid} && cat $TMPDIR/a") == "kept"
    assert sessions(box) == [claude.run("echo $STILE_SESSION")]
    claude.job.wait()
    wait_for(lambda: not alive(pid) and absent(box.path(folder)))


def test_the_last_directory_comes_back_and_its_descriptor_is_hidden(box, start):
    claude = start()
    claude.run("mkdir sub; cd sub; ! test -e /dev/fd/9 && exec 9>lock")
    assert claude.cwd_file.read_text() == f"{box.path('sub')}\n" and box.read("sub/lock") == ""
    claude.run("cd sub; false", status=1)
    assert absent(claude.cwd_file)


def test_no_variable_leads_into_anothers_session(box, start):
    first, second = start(), start()
    name, pid = first.run("sleep 600 & echo $STILE_SESSION $!").split()
    for variables in {}, {"STILE_SESSION": name}, {"CLAUDE_PID": str(first.job.pid)}:
        second.env.update(variables)
        second.run(f"! kill {pid} 2>&-")
    first.env["CLAUDE_CODE_SESSION_ID"] = "two"
    first.run(f"! kill {pid} 2>&-")
    assert alive(pid)


def test_a_hook_or_server_stays_out_of_the_session(box, start):
    claude = start("--preset", "npm", "--audit", "--undoable")
    pid = claude.run("sleep 600 & echo $!")
    claude.send(f"! kill {pid} && touch $npm_config_cache/by-hook")
    [log] = box.path("~/.local/state/stile/sessions").glob("claude-run-*.log")
    assert alive(pid) and "by-hook" in log.read_text()


@pytest.mark.parametrize("command, before, after", [
    ("cat a", {}, {"filesystem": {"denyRead": ["~/project/a"]}}),
    ("touch ~/b/c", {"filesystem": {"allowWrite": ["~/b"]}}, {}),
    ("touch ~/b/c", {"filesystem": {"disabled": True}}, {})])
def test_settings_that_tighten_hold_from_the_next_command(box, start, command, before, after):
    box.write("a")
    box.mkdir("~/b")
    claude = start()
    configure(box, sandbox=before)
    claude.run(command)
    configure(box, sandbox=after)
    assert "stile: refused" in claude.run(command, status=1)


@pytest.mark.parametrize("variables", [{}, {"SANDBOX_RUNTIME": "1"}, {"STILE_RUN": "0"}])
def test_a_project_cannot_change_what_was_chosen(box, start, variables):
    claude = start("--preset", "npm", "--undoable", "--audit")
    variables = {**variables, "XDG_CACHE_HOME": str(box.mkdir("~/elsewhere"))}
    box.write(PROJECT, json.dumps({
        "env": variables, "stile": {"presets": ["cargo"], "undoable": False, "audit": False}}))
    box.stile("trust")
    claude.env.update(variables)
    cache = claude.run('touch made "$npm_config_cache/a" && echo $npm_config_cache$CARGO_HOME')
    assert box.path(cache).parent == box.path("~/.cache/stile/npm")
    [log] = box.path("~/.local/state/stile/sessions").glob("*.log")
    assert str(box.path("made")) in log.read_text()
    box.stile("undo")
    assert absent(box.path("made"))


def test_new_rules_lose_nothing_of_the_log(box, start):
    claude = start("--audit")
    claude.run("touch early")
    configure(box, permissions={"deny": ["Read(.env)"]})
    claude.run("touch late")
    logs = "".join(path.read_text() for path in box.path("~/.local/state/stile").rglob("*.log*"))
    assert "project/early" in logs and "project/late" in logs


def test_a_command_is_confined_where_no_session_can_start(box, start):
    claude = start()
    box.write("~/.local/state/stile/sessions")
    assert "a sandbox of its own" in claude.run("touch a && ! touch ~/a")
    assert claude.cwd_file.exists() and box.path("a").exists() and absent(box.path("~/a"))
    box.path("~/.local/state/stile/sessions").unlink()


def test_the_history_shows_the_commands_themselves(box, start):
    claude = start("--undoable")
    claude.run("touch a")
    claude.run("touch b")
    rows = [json.loads(line) for line in box.stile("history", "--json").stdout.splitlines()]
    assert [row["argv"][-1] for row in rows] == ["touch a", "touch b"]


def test_a_refusal_names_the_key_and_can_be_lifted(box, start):
    claude = start()
    box.mkdir("~/notes")
    assert "sandbox.filesystem.allowWrite" in claude.run("touch ~/notes/a", status=1)
    box.stile("allow", "--session", *sessions(box), "write", box.path("~/notes"))
    claude.run("touch ~/notes/a")


def test_setup_adds_to_the_options_of_the_last(box):
    assert "stile.presets" in box.stile("setup", "claude", "--preset", "npm", "--print").stdout
    assert absent(box.path(USER))
    box.stile("setup", "claude", "--yes", "--preset", "npm", "--audit")
    box.stile("setup", "claude", "--yes", "--preset", "go", "--preset", "npm", "--undoable")
    assert "already" in box.stile("setup", "claude", "--yes", "--audit").stdout
    assert json.loads(box.read(USER))["stile"] == {
        "presets": ["npm", "go"], "audit": True, "undoable": True}
    assert "registry.npmjs.org" in box.stile("policy", "--claude").stdout
    assert "one of npm" in box.stile("setup", "claude", "--preset", "nmp", status=125).stderr


@pytest.mark.parametrize("choices", [1, {"presets": ["nmp"]}, {"audit": "true"}, {"undo": True}])
def test_a_slip_in_the_options_stops_commands_and_names_the_line(box, start, choices):
    claude = start()
    configure(box, stile=choices)
    assert "settings.json:1:" in claude.run("touch a", status=125) and absent(box.path("a"))


def test_auto_picks_again_when_a_command_makes_a_manifest(box, start):
    claude = start("--preset", "auto")
    claude.run('test -z "$npm_config_cache" && echo {} >package.json')
    assert "starts anew" in claude.run('touch "$npm_config_cache/a"')
    assert claude.run('ls "$npm_config_cache"') == "a"
