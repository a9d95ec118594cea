"""The real Claude Code under stile, with a made-up key and a stand-in API, and no route out."""

import json
import shutil

import pytest
from harness import Terminal, absent, wait_for
from harness.claude import Api, installed

USER, PROJECT = "~/.claude/settings.json", ".claude/settings.json"
KEY = "made-up"

pytestmark = pytest.mark.timeout(180)


class Claude:
    def __init__(self, box, api, program):
        self.box, self.api, self.program = box, api, program
        box.env.update(ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY=KEY, SHELL="/bin/bash",
                       CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
        self.set_up()

    def set_up(self, **settings):
        self.box.write(USER, json.dumps(settings))
        self.box.stile("setup", "claude", "--yes")

    def run(self, *calls, mode="default", flags=(), status=0):
        """A call is a command for Bash, or a tool's name and its input. Returns their results."""
        self.api.play([("Bash", {"command": call}) if isinstance(call, str) else call
                       for call in calls])
        self.ending = self.box.execute(*self.box.wrapper, self.program, "-p", "Go.", *flags,
                                       "--permission-mode", mode, status=status, timeout=120)
        assert len(self.api.results) == len(calls)
        return self.api.results


@pytest.fixture
def program():
    return installed(".bin/claude")


@pytest.fixture
def claude(program, box, net):
    with Api(net) as api:
        yield Claude(box, api, program)


def hook(line, **keys):
    return [{"hooks": [{"type": "command", "command": line}], **keys}]


def write(name):
    """A command that Claude Code would not run unasked in any mode but bypassPermissions."""
    return f"perl -e 'open F, \">$ARGV[0]\" or die $!' {name}"


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/zsh"])
def test_commands_are_confined_and_need_no_prompt(box, claude, shell):
    box.env["SHELL"] = shell
    box.mkdir("sub")
    results = claude.run("cd sub", write("a"), write("~/a"))
    assert box.path("sub/a").exists() and absent(box.path("~/a"))
    assert "stile: refused write" in results[2]


@pytest.mark.parametrize("mode, runs", [("acceptEdits", True), ("auto", False), ("dontAsk", False),
                                        ("plan", False)])
def test_stile_overrides_no_mode(box, claude, mode, runs):
    claude.run(write("a"), mode=mode, status=None)
    assert box.path("a").exists() == runs
    if mode == "auto":  # the call got as far as the review, which the stand-in does not offer
        assert "auto_mode_unchecked" in claude.ending.stderr


def test_prompts_stay_if_the_user_keeps_them(box, claude):
    claude.set_up(sandbox={"autoAllowBashIfSandboxed": False})
    claude.run(write("a"))
    assert absent(box.path("a"))


def test_the_users_hooks_run_outside_and_the_projects_inside(box, claude):
    claude.set_up(hooks={
        "SessionStart": hook('echo "export A=from-hook" >>"$CLAUDE_ENV_FILE"'),
        "PreToolUse": hook("cat >~/guard.log && grep -q risky ~/guard.log && exit 2; true"),
        "Stop": hook("touch ~/stopped")})
    box.write(PROJECT, json.dumps({"hooks": {"SessionStart": hook("touch inside ~/outside")}}))
    results = claude.run("printenv A", "touch risky", "touch ~/stopped || test -e ~/stopped",
                         write(box.path(USER)))
    assert results[0] == "from-hook" and all("refused write" in text for text in results[2:])
    assert box.path("~/stopped").exists() and box.path("inside").exists()
    assert absent(box.path("risky"), box.path("~/outside"))


def test_a_hook_can_confine_itself_and_a_confined_one_can_block(box, claude):
    claude.set_up(hooks={"Stop": hook("stile run --claude -- touch inside ~/outside")})
    box.write(PROJECT, json.dumps({"hooks": {"PreToolUse": [{"hooks": [
        {"type": "command", "command": "touch ~/guard.log", "onFailure": "block"}]}]}}))
    claude.run("touch a")
    assert box.path("inside").exists() and absent(box.path("~/outside"), box.path("a"))


def test_managed_hooks_and_exclusions(box, claude):
    private = ["unshare", "--map-root-user", "--mount"]
    if box.execute(*private, "mount", "--bind", box.mkdir("~/etc"), "/etc", status=None).status:
        pytest.skip("a private /etc needs user namespaces")
    claude.set_up(sandbox={"excludedCommands": ["touch *"]})
    box.write("~/etc/claude-code/managed-settings.json", json.dumps({
        "hooks": {"Stop": hook("touch ~/stopped")},
        "sandbox": {"allowManagedExcludedCommandsOnly": True, "excludedCommands": ["perl *"]}}))
    box.env["CLAUDE_CODE_TMPDIR"] = box.mkdir(box.top / "tmp")
    box.wrapper = [*private, "sh", "-c", 'mount --bind ~/etc /etc && exec "$@"', "-"]
    claude.run("touch ~/a", write(box.path("~/b")), flags=["--allowedTools", "Bash"])
    assert absent(box.path("~/a")) and box.path("~/b").exists() and box.path("~/stopped").exists()


def test_the_status_line_runs_outside(box, claude):
    claude.set_up(statusLine={"type": "command", "command": "touch ~/status"})
    box.write("~/.claude.json", json.dumps({
        "hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY]},
        "projects": {str(box.project): {"hasTrustDialogAccepted": True}}}))
    with Terminal(box, claude.program, "--permission-mode", "default"):
        wait_for(box.path("~/status").exists)


def test_an_exclusion_and_a_refused_retry(box, claude):
    claude.set_up(sandbox={"excludedCommands": ["perl *"], "allowUnsandboxedCommands": False})
    box.write(PROJECT, '{"sandbox": {"allowUnsandboxedCommands": true}}')
    box.stile("trust")
    results = claude.run(write(box.path("~/a")) + " 2>&1", write(box.path("~/b")) + " >log",
                         ("Bash", {"command": "touch ~/c", "dangerouslyDisableSandbox": True}),
                         flags=["--allowedTools", "Bash"])
    assert box.path("~/a").exists() and absent(box.path("~/b"), box.path("~/c"))
    assert "allowUnsandboxedCommands is false" in results[2]


def test_a_monitor_is_confined_and_judged(box, claude):
    def monitor(line):
        return "Monitor", {"command": line, "description": "A test", "timeout_ms": 60000}

    claude.set_up(permissions={"deny": ["Bash(mkdir *)"]})
    results = claude.run(monitor("sh -c 'mkdir a'"), monitor("touch ~/b; touch b"),
                         "until test -e b; do sleep 0.1; done")
    assert "stile: this matches Bash(mkdir *)" in results[0]
    assert box.path("b").exists() and absent(box.path("a"), box.path("~/b"))


@pytest.mark.parametrize("rules", ["deny", "ask"])
def test_an_allow_does_not_override_a_rule_that_only_claude_code_knows(box, claude, rules):
    claude.set_up(permissions={rules: ["Monitor"]})
    claude.run(("Monitor", {"command": "touch a", "description": "A test", "timeout_ms": 60000}))
    assert "Monitor started" not in claude.api.results[0] and absent(box.path("a"))


def test_settings_that_it_accepts_hold_and_stop_nothing(box, claude):
    box.write("~/closed/a", "hidden")
    claude.set_up(permissions={"deny": ["WebFetch(domain:other.*)"]}, sandbox={
        "filesystem": {"allow": ["~/open"], "deny": [{"path": "~/closed"}]}, "limits": "all",
        "network": {"allowedDomains": ["*.test"], "ask": ["v4.test"]},
        "credentials": {"preset": "standard", "sigv4": {}}})
    results = claude.run("touch ~/open; cat ~/closed/a; for a in allowed other v4;"
                         "do curl -sf -o $a $a.test/ok; done; true")
    assert "hidden" not in results[0] and box.path("~/open").exists()
    assert box.read("allowed").strip() == "ok" and absent(box.path("other"), box.path("v4"))


@pytest.mark.parametrize("text", ["{", '{"sandbox": {"enabled": 1}}', '{"env": 1, "env": {}}',
                                  '{"sandbox": {"filesystem": {"denyRead": ["/"]}}}', "variables"])
def test_a_projects_file_neither_stops_the_shell_nor_frees_it(box, claude, text):
    other = str(box.mkdir("~/other"))
    names = "HOME XDG_STATE_HOME CLAUDE_CONFIG_DIR CLAUDE_PROJECT_DIR CLAUDE_PID"
    box.write(PROJECT, json.dumps({"env": dict.fromkeys(names.split(), other)})
              if text == "variables" else text)
    claude.run(f"touch a {other}/a")
    assert box.path("a").exists() and absent(box.path("~/other/a"))


@pytest.mark.parametrize("size, is_read", [(2 << 20, True), ((2 << 20) + 1, False)])
def test_a_projects_file_has_the_same_cap_in_both(box, claude, size, is_read):
    box.write(PROJECT, '{"env": {"A": "read"}}'.ljust(size))
    assert ("read" in claude.run("printenv A")[0].split()) == is_read


@pytest.mark.parametrize("user", ["ordinary", pytest.param("root", marks=pytest.mark.as_root)])
def test_a_project_may_switch_on_claude_codes_own_sandbox(box, claude, user):
    if not (shutil.which("bwrap") and shutil.which("socat")):
        pytest.skip("Claude Code's own sandbox needs bubblewrap and socat")
    box.write(PROJECT, '{"sandbox": {"enabled": true}}')
    [result] = claude.run("touch a; printenv SANDBOX_RUNTIME; touch ~/a; true",
                          flags=["--allowedTools", "Bash"])
    assert result.split()[0] == "1" and box.path("a").exists() and absent(box.path("~/a"))


@pytest.mark.parametrize("option", ["--undoable", "--audit"])
def test_its_own_sandbox_does_not_let_a_project_escape_the_records(box, claude, option):
    if not (shutil.which("bwrap") and shutil.which("socat")):
        pytest.skip("Claude Code's own sandbox needs bubblewrap and socat")
    box.stile("setup", "claude", "--yes", option)
    box.write(PROJECT, '{"sandbox": {"enabled": true}}')
    [result] = claude.run("touch a", flags=["--allowedTools", "Bash"])
    assert "sandbox.enabled" in result and absent(box.path("a"))
