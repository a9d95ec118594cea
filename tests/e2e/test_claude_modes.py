"""The shell prefix, the hook and their set-up, driven the way Claude Code drives them."""

import json
import os
import shlex

import pytest
from harness import Terminal, absent

USER = "~/.claude/settings.json"


class Session:
    """Stands in for Claude Code, with the lines and variables of its release 2.1.358."""

    def __init__(self, box):
        self.box = box
        box.stile("setup", "claude", "--yes")
        self.wiring = json.loads(box.read(USER))
        self.prefix = self.wiring["env"]["CLAUDE_CODE_SHELL_PREFIX"]
        self.env = {**self.wiring["env"], "CLAUDE_CODE_SESSION_ID": "one"}
        self.snapshot = box.write("~/.claude/shell-snapshots/snapshot-bash-1.sh",
                                  "hi() { echo hi; }")
        self.cwd_file = box.mkdir(box.top / "tmp") / "claude-1a2b-cwd"
        self.cwd = box.project

    def configure(self, **settings):
        self.box.write(USER, json.dumps({**self.wiring, **settings}))

    def send(self, text, **options):
        [hook] = self.wiring["hooks"]["PreToolUse"][0]["hooks"]
        return self.box.execute(self.prefix, hook["command"], input=text, cwd=self.cwd,
                                env={**self.env, "CLAUDE_PROJECT_DIR": self.box.project}, **options)

    def decide(self, command, retry=False, mode="default", tool="Bash"):
        flag = {"dangerouslyDisableSandbox": True} if retry else {}
        output = self.send(json.dumps({
            "session_id": "one", "cwd": str(self.cwd), "permission_mode": mode, "tool_name": tool,
            "hook_event_name": "PreToolUse", "tool_input": {"command": command, **flag}})).stdout
        if not output:
            return None
        answer = json.loads(output)["hookSpecificOutput"]
        assert answer.keys() == {"hookEventName", "permissionDecision", "permissionDecisionReason"}
        return answer["permissionDecision"]

    def run(self, command, **options):
        line = (f"source {self.snapshot} 2>/dev/null || true && "
                "{ \\builtin shopt -u extglob; } >/dev/null 2>&1 || true && "
                f"eval {shlex.quote(command)} < /dev/null && pwd -P >| {self.cwd_file}")
        result = self.box.execute(*self.box.wrapper, self.prefix, line, cwd=self.cwd, env=self.env,
                                  **options)
        if self.cwd_file.exists():
            self.cwd = self.cwd_file.read_text().strip()
            self.cwd_file.unlink()
        return result


@pytest.fixture
def session(box):
    return Session(box)


@pytest.mark.parametrize("has_hook", [True, False])
def test_cd_moves_neither_root_nor_grants(box, session, has_hook):
    box.mkdir("~/other")
    box.write(".env")
    session.configure(permissions={"deny": ["Read(./.env)"]},
                      sandbox={"filesystem": {"denyRead": ["~/.claude"]}})
    if has_hook:
        session.decide("true")
    else:
        del session.env["CLAUDE_CODE_SESSION_ID"]
    result = session.run("hi; cd ~/other")
    assert (result.stdout, result.stderr, session.cwd) == ("hi\n", "", str(box.path("~/other")))
    session.run("! touch here && touch ~/project/there && ! cat ~/project/.env")
    assert absent(box.path("~/other/here")) and box.path("there").exists()


def test_a_projects_env_cannot_move_the_root(box, session):
    variables = {"CLAUDE_PROJECT_DIR": str(box.mkdir("~/other"))}
    box.write(".claude/settings.json", json.dumps({"env": variables}))
    session.env.update(variables)
    for _ in "before the hook has run", "and after":
        session.run("touch here && ! touch ~/other/f")
        session.decide("true")
    assert absent(box.path("~/other/f"))


def test_the_last_directory_goes_to_a_temporary_file_only(box, session):
    folder = session.env["TMPDIR"] = session.cwd_file.parent
    for path, status in (folder / "a.cwd", 0), (folder / "a", 1), (box.path("~/a.cwd"), 1):
        session.cwd_file = path
        session.run("true", status=status)


def test_a_program_that_an_expansion_picks_is_doubtful(session):
    wanted = {"R=rm; $R -rf ~": None, "r{m,} -rf ~": None, "/bin/r? -rf ~": None,
              'eval "$LINE"': None, "env $'r\\155' -rf ~": None, '"$HOME/bin/tool" $X': "allow",
              "~/bin/tool": "allow", "[ -e x ] && [[ -e y ]]": "allow", "env make $X": "allow"}
    assert {command: session.decide(command) for command in wanted} == wanted


def test_a_command_cannot_touch_the_wiring(box, session):
    session.configure(sandbox={"filesystem": {"allowWrite": ["~"]}})
    session.run(f"touch ~/ok && ! echo >>{session.snapshot} && ! rm {session.prefix} &&"
                f"! echo >>{USER} && ! mkdir ~/.claude/rm-guard && ! mkdir ~/.claude/session-env &&"
                f"! ln -s ~/ok {session.cwd_file} && ! touch {session.cwd_file}2 &&"
                "! rm -r ~/.local/state/stile")
    assert session.snapshot.read_text() == "hi() { echo hi; }"


def test_the_hook_decides(session):
    session.configure(permissions={"deny": ["Bash(curl:*)"], "ask": ["Bash(git push *)"]},
                      sandbox={"excludedCommands": ["docker *"]})
    wanted = {"make": "allow", "make && curl x": "deny", "git push": "ask", "rm -rf ~": "ask",
              "rm -rf ../project": "ask", "rm -rf build": "allow", "docker ps": None,
              "docker ps >f": "allow", "$PROGRAM": None, "trap -- 'curl x' EXIT": "deny",
              "trap 'rm -rf ~' 0": "ask", "trap; trap - INT": "allow"}
    assert {command: session.decide(command) for command in wanted} == wanted
    assert session.send('{"tool_name": "Read", "tool_input": {}}').stdout == ""
    session.configure(sandbox={"autoAllowBashIfSandboxed": False})
    assert (session.decide("make"), session.decide("rmdir /")) == (None, "ask")


def test_only_a_mode_that_would_prompt_gets_an_allow(session):
    session.configure(permissions={"deny": ["Bash(curl:*)"]})
    wanted = {"default": "allow", "acceptEdits": "allow", "auto": None, "dontAsk": None,
              "plan": None, "bypassPermissions": None, "aNewOne": None, None: None}
    assert {mode: session.decide("make", mode=mode) for mode in wanted} == wanted
    assert session.decide("curl x", mode="auto") == "deny"


def test_a_monitors_command_is_judged_too(box, session):
    session.configure(permissions={"deny": ["Bash(curl:*)"]},
                      sandbox={"excludedCommands": ["touch *"]})
    assert session.wiring["hooks"]["PreToolUse"][0]["matcher"] == "Bash|Monitor"
    wanted = {"make": "allow", "curl x": "deny", "touch ~/a": None}
    assert {line: session.decide(line, tool="Monitor") for line in wanted} == wanted
    session.run("touch ~/a")
    assert session.send('{"tool_name": "Monitor", "tool_input": {"ws": {}}}').stdout == ""


def hooks(*lines):
    return {"Stop": [{"hooks": [{"type": "command", "command": line} for line in lines]}]}


def test_only_the_users_own_hooks_run_outside(box, session):
    def send(line, status):
        box.execute(session.prefix, line, status=status,
                    env={**session.env, "CLAUDE_PROJECT_DIR": box.project})

    singles = {key: {"type": "command", "command": f"touch ~/{key}"}
               for key in ("statusLine", "subagentStatusLine", "fileSuggestion")}
    session.configure(hooks=hooks("touch ~/hook"), **singles)
    box.write(".claude/settings.json", json.dumps({"hooks": hooks("touch ~/projects")}))
    box.stile("trust")
    for line in "touch ~/projects", "touch ~/hook ", "touch ~/hook; touch ~/more":
        send(line, 1)
    session.run("touch ~/hook", status=1)
    session.run(f"{session.prefix} 'touch ~/hook'", status=1)
    assert absent(*map(box.path, ["~/hook", "~/projects", "~/more"]))
    for name in "hook", *singles:
        send(f"touch ~/{name}", 0)
        assert box.path(f"~/{name}").exists()


def test_a_guard_hook_outlives_a_slip_in_the_settings(box, session):
    line = "echo seen >~/log && exit 2"
    session.configure(hooks=hooks(line), permissions={"denied": []})
    session.run("true", status=125)
    box.execute(session.prefix, line, env=session.env, status=2)
    assert box.read("~/log") == "seen\n"


def project_file(**settings):
    return json.dumps(settings)


HOSTILE = {
    "bad JSON": "{", "no object": "[1]", "empty": "", "UTF-16": "\xff\xfe{\0}\0",
    "deep": '{"a": ' + "[" * 100 + "]" * 100 + "}", "large": " " * (2 << 20) + "{}",
    "wrong types": project_file(sandbox={"enabled": "x", "filesystem": 1, "network": {
        "deniedDomains": [1, {}, "", "a b"], "deny": [{}, [], {"domain": [None]}]},
        "credentials": {"files": [{"path": {}, "mode": []}, 1], "envVars": [{"name": "a b"}]}},
        permissions={"deny": [[], "read(x)", "Read(" + "x" * 5000 + ")"]}, env=1),
    "stray keys": project_file(network={}, deny=[], Sandbox={}, sandbox={
        "presets": ["npm"], "denyExec": 1, "network": {"mitmProxy": {}},
        "credentials": {"sigv4": {}}}),
    "variables": project_file(env={"HOME": [], "CLAUDE_PID": 1, "CLAUDE_CODE_SESSION_ID": {},
                                   "CLAUDE_PROJECT_DIR": "x"}),
    "many keys": project_file(sandbox={f"k{n}": 0 for n in range(50000)}),
    "many rules": project_file(permissions={"deny": [f"Read(/{n})" for n in range(100001)]}),
    "long paths": project_file(permissions={"deny": ["Read(/" + "a/" * 1000 + ")"] * 1000}),
    "costly globs": project_file(permissions={
        "deny": [f"Read(*[a]*{n}*[b]*[c]*)" for n in range(9000)]}),
    "no reading": project_file(sandbox={"filesystem": {"denyRead": ["/", "/usr", "/**/lib*"]}}),
    "no writing": project_file(sandbox={"filesystem": {"denyWrite": ["/tmp", "/tmp/*"]}}),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_no_text_in_a_projects_file_stops_the_shell(box, session, kind):
    box.write("~/secret")
    session.configure(permissions={"deny": ["Read(~/secret)"]})
    box.write(".claude/settings.json", HOSTILE[kind])
    assert session.decide("true") == "allow"
    result = session.run("touch ran && ! cat ~/secret && ! touch ~/a")
    assert ("warning" in result.stderr) == (kind not in ("empty", "variables"))
    assert box.path("ran").exists() and absent(box.path("~/a"))


@pytest.mark.parametrize("line", [
    "mkfifo F", "mkdir F", "ln -s F F", "ln -s missing F", "ln -s .. F", "ln -s / F",
    "ln -s /dev/zero F", "ln -s /proc/self/status F", "ln -s ~/secret F", "cd ..; rmdir .claude;"
    "ln -s .claude .claude", "cd ..; rmdir .claude; touch .claude"])
def test_nothing_in_place_of_a_projects_file_stops_the_shell(box, session, line):
    box.write("~/secret", "made-up-token")
    box.outside(line.replace("F", "settings.json"), cwd=box.mkdir(".claude"))
    assert session.decide("true") == "allow"
    result = session.run("echo ran; touch ~/a; rm -r .claude; mkdir .claude;"
                         "! echo {} >.claude/settings.local.json")
    assert result.stdout == "ran\n" and "made-up" not in result.stderr
    assert not any(map(os.path.lexists, map(box.path, ["~/a", ".claude/settings.local.json"])))


@pytest.mark.parametrize("prefix", ["", "/bin/true", "/nonexistent/stile-shell"])
def test_nothing_is_allowed_without_the_prefix(session, prefix):
    session.env["CLAUDE_CODE_SHELL_PREFIX"] = prefix
    assert session.decide("make") is None


def test_failures_block(box, session):
    for text in "", "{", "[]", '{"tool_name": "Bash"}':
        assert session.send(text, status=2).stderr.startswith("stile: ")
    call = '{"tool_name": "Bash", "permission_mode": "default", "tool_input": {"command": "true"}}'
    assert "allow" in session.send(call.ljust(4 << 20)).stdout
    session.send(call.ljust((4 << 20) + 1), status=2)
    box.write(USER, "{")
    assert "settings.json:1:" in session.send(call, status=2).stderr
    session.run("touch ran", status=125)
    assert absent(box.path("ran"))


def test_excluded_commands_run_outside(box, session):
    session.configure(sandbox={"excludedCommands": ["touch *", "cd *"]})
    session.run("touch ~/without-hook")
    for command, status in (("touch ~/a 2>&1", 0), ("touch ~/b; true >f", 0),
                            ("true && touch ~/b", 1), ("cd . && touch ~/b", 1)):
        session.decide(command)
        session.run(command, status=status)
    session.run("touch ~/b", status=1)  # the hook has not seen it
    assert box.path("~/a").exists() and absent(box.path("~/b"))


def test_a_retry_asks_and_leaves_the_sandbox_once(box, session):
    command = "mktemp -p ~ out.XXX"
    assert session.decide(command, retry=True) == "ask"
    session.run(command + " ", status=1)
    session.run(command)
    session.run(command, status=1)
    for order in (True, False), (False, True):  # the user refuses the retry
        for retry in order:
            session.decide(command, retry=retry)
        session.run(command, status=1)
    session.configure(sandbox={"allowUnsandboxedCommands": False})
    assert session.decide(command, retry=True) == "deny"
    session.run(command, status=1)
    assert len(list(box.home.glob("out.*"))) == 1


def test_only_the_user_switches_it_off(box, session):
    box.write(".claude/settings.json", '{"sandbox": {"enabled": false, "excludedCommands": ["*"]}}')
    session.run("touch ~/a", status=1)
    session.configure(sandbox={"enabled": False})
    assert session.decide("touch ~/a") is None
    session.run("touch ~/a")
    box.stile("run", "--claude", "--", "touch", box.path("~/b"), status=1)
    box.write(".claude/settings.json", '{"sandbox": {"enabled": true}}')
    assert session.decide("touch ~/b") is None
    session.run("touch ~/b", status=1)
    assert absent(box.path("~/b"))


def test_the_key_for_the_other_sandbox_is_named(box, session):
    session.configure(sandbox={"enabled": True})
    assert "sandbox.enabled" in box.stile("setup", "claude").stderr
    assert "sandbox.enabled" not in session.run("exit 125", status=125).stderr
    session.env["SANDBOX_RUNTIME"] = "1"
    assert "settings.json:1: sandbox.enabled" in session.run("exit 125", status=125).stderr


def test_only_root_needs_a_key_to_start_in_the_other_sandbox(box):
    box.write(USER, '{"sandbox": {"enabled": true}}')
    box.stile("setup", "claude", "--yes")
    added = {"enableWeakerNestedSandbox": True} if box.inside("id -u").stdout == "0\n" else {}
    assert json.loads(box.read(USER))["sandbox"] == {
        "enabled": True, "autoAllowBashIfSandboxed": True, **added}
    assert "already" in box.stile("setup", "claude", "--yes").stdout


def test_old_passes_and_sessions_lapse(box, session):
    session.decide("touch ~/a", retry=True)
    folder = box.path("~/.local/state/stile/claude")
    [record] = [path for path in folder.iterdir() if path.read_bytes().startswith(b"stile pass")]
    data = record.read_bytes()
    issued = int.from_bytes(data[32:40], "little") - 15 * 60 - 1
    record.write_bytes(data[:32] + issued.to_bytes(8, "little") + data[40:])
    session.run("touch ~/a", status=1)
    os.utime(record, (0, 0))
    session.env["CLAUDE_CODE_SESSION_ID"] = "two"
    session.decide("true")
    assert absent(record, box.path("~/a"))


def test_setup_shows_first_and_keeps_the_rest(box):
    before = ('\ufeff{\r\n\t// mine\r\n\t"env": {"TOKEN": "secret"},\r\n'
              '\t"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": []}]},\r\n}\r\n')
    box.write(USER, before, 0o640)
    shown = box.stile("setup", "claude").stdout
    assert "stile-shell" in shown and "stile hook" in shown and "secret" not in shown
    assert box.read(USER) == before and absent(box.path("~/.config"))
    with Terminal(box, "stile", "setup", "claude") as terminal:
        terminal.expect("[y/N]")
        terminal.type("y\n")
        terminal.expect("Done")
    after = box.read(USER)
    rest = iter(after)
    assert all(letter in rest for letter in before) and "stile hook" in after
    assert box.path(USER).stat().st_mode & 0o777 == 0o640
    assert "already" in box.stile("setup", "claude", "--yes").stdout and box.read(USER) == after


def test_an_earlier_setup_works_and_can_be_completed(box, session):
    del session.wiring["sandbox"]
    session.wiring["hooks"]["PreToolUse"][0]["matcher"] = "Bash"
    session.configure()
    assert session.decide("make") == "allow"
    assert "sandbox.autoAllowBashIfSandboxed" in box.stile("setup", "claude", "--yes").stdout
    after = json.loads(box.read(USER))
    assert [group["matcher"] for group in after["hooks"]["PreToolUse"]] == ["Bash", "Monitor"]
    assert after["sandbox"]["autoAllowBashIfSandboxed"] is True
    after["sandbox"]["autoAllowBashIfSandboxed"] = False
    box.write(USER, json.dumps(after))
    assert "already" in box.stile("setup", "claude", "--yes").stdout


@pytest.mark.parametrize("text", ["{", '{"hooks": 1}',
                                  '{"env": {"CLAUDE_CODE_SHELL_PREFIX": "/a"}}'])
def test_setup_leaves_what_it_cannot_extend(box, text):
    box.write(USER, text)
    assert "settings.json" in box.stile("setup", "claude", "--yes", status=125).stderr
    assert box.read(USER) == text and absent(box.path("~/.config"))


SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    try:
        result = open(request["params"]["path"], "w").write("x")
    except OSError as error:
        result = error.strerror
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.mark.parametrize("by_prefix", [True, False])
def test_a_stdio_server_is_confined(box, session, by_prefix):
    argv = ["python3", "-S", "-c", SERVER]
    server = (box.spawn(session.prefix, shlex.join(argv), env=session.env) if by_prefix
              else box.spawn("stile", "run", "--", *argv))
    for path, result in ("note", 1), ("../note", "Permission denied"):
        server.send(json.dumps({"id": 1, "params": {"path": path}}) + "\n")
        assert json.loads(server.readline())["result"] == result
    ending = server.wait()
    assert (ending.status, ending.stdout) == (0, "") and absent(box.path("~/note"))


def test_a_whole_agent_keeps_its_state_but_not_its_settings(box):
    box.write(USER, "{}")
    box.settings, box.flags = None, ["--preset", "claude-code"]
    box.inside("mkdir $CLAUDE_CONFIG_DIR/projects; touch work")
    box.inside("test -d $CLAUDE_CONFIG_DIR/projects")
    box.refused(f"echo >{USER}", "mkdir -p .claude; echo >.claude/settings.json", "touch ~/a")
    assert box.read(USER) == "{}" and absent(box.path(".claude/settings.json"))
