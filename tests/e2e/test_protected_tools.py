"""The configuration of agents, editors and other version control, and what links lead to."""

import os
import shutil

import pytest

from harness import absent
from harness.syscalls import PRELUDE
from test_caps import cap, large

PROJECT = [
    ".claude/workflows/w.js", ".claude/scheduled_tasks.json", ".claude/launch.json",
    ".claude/loop.md", ".claude/routines/r", ".claude/output-styles/s.md", ".codex/config.toml",
    ".cursor/mcp.json", ".gemini/settings.json", ".opencode/plugin/p.js", "opencode.json",
    "OpenCode.jsonc", ".pi/extensions/e.ts", ".agents/skills/s", ".zed/tasks.json",
    ".devcontainer/devcontainer.json", ".devcontainer.json", ".aider.conf.yml", ".hg/hgrc",
    ".hg/hgrc-not-shared", ".hg/sharedpath", ".jj/repo/config.toml", ".jj/repo/config-id",
    ".jj/workspace-config.toml"]
HOME = [
    "~/.codex/config.toml", "~/.codex/rules/r", "~/.cursor/hooks.json", "~/.gemini/settings.json",
    "~/.pi/agent/extensions/e.ts", "~/.config/opencode/opencode.json", "~/.config/zed/tasks.json",
    "~/.hgrc", "~/.config/hg/hgrc", "~/.config/jj/config.toml", "~/.jjconfig.toml"]


def test_each_is_protected_until_it_is_lifted(box):
    box.filesystem(allowWrite=["~"])
    names = PROJECT + HOME
    for name in names:
        box.path(name).parent.mkdir(parents=True, exist_ok=True)
    lines = [f"echo x >{name}" for name in names]
    box.refused(*lines)
    assert absent(*map(box.path, names))
    words = {name.removeprefix("~/").split("/")[0] for name in names}
    result = box.inside("\n".join(lines), flags=[f"--allow-protected={word}" for word in words])
    assert result.summary == ""


@pytest.mark.parametrize("move", ["mkdir ~/.codex", "mkdir -p ~/dot/.codex; ln -s dot/.codex ~"])
def test_an_agent_can_keep_its_state_in_home(box, move):
    box.outside(move)
    box.filesystem(allowWrite=["~/.codex"])
    box.inside("cd ~/.codex; mkdir sessions; echo x >sessions/a; no 'echo x >config.toml'")
    assert absent(box.path("~/.codex/config.toml"))


def test_a_variable_moves_the_protection_along(box):
    box.env.update(XDG_CONFIG_HOME=box.mkdir("config"), CODEX_HOME=box.mkdir(".codex"))
    box.inside("""mkdir config/other; echo x >.codex/log
        no 'mkdir config/jj'; no 'echo x >.codex/config.toml'""")
    assert absent(box.path("config/jj"), box.path(".codex/config.toml"))


def test_the_targets_of_links_in_a_protected_folder(box):
    box.outside("""mkdir -p .claude/hooks .claude/skills/a/scripts .vscode ~/.claude/skills/s tools
        touch hook deep skill tools/real far; ln -s ../../hook .claude/hooks/h
        ln -s ../../../../deep .claude/skills/a/scripts/run; ln -s ../../tools .claude/skills/b
        ln -s ../far tools/link; ln -s ../missing .vscode/tasks.json; ln -s . .vscode/loop
        ln -s /dev/null .vscode/off; ln -s ~/project/skill ~/.claude/skills/s/SKILL.md""")
    targets = "hook", "deep", "tools/real", "far", "missing", "skill"
    lines = [f"echo x >{name}" for name in targets]
    result = box.refused(*lines, "rm hook", "mv tools t")
    assert f"reached as {box.path('.claude/hooks/h')}" in result.summary
    assert box.read("hook") == box.read("far") == "" and absent(box.path("missing"))
    box.inside("echo x >other; echo x >/dev/null")
    box.inside("\n".join(lines), flags=["--allow-protected=.claude", "--allow-protected=.vscode"])


def test_a_file_cannot_point_jj_at_another_repository(box):
    box.write(".jj/repo/store/type")
    box.inside("mkdir d; echo ../other >d/repo; rm -r .jj/repo")
    box.refused("echo ../other >.jj/repo", "mv d/repo .jj/repo", "mv -T d .jj")
    assert absent(box.path(".jj/repo"))
    box.inside("mkdir .jj/repo")


@pytest.mark.parametrize("tool, setup, script", [
    ("hg", "hg init; echo [ui] >.hg/hgrc", """
        echo a >a; hg add a; hg commit -m a; hg status; hg clone . copy
        hg -R copy update null; hg log"""),
    ("jj", "jj git init; jj config set --repo ui.pager cat", """
        echo a >a; jj commit -m a; jj status; jj workspace add second
        jj -R second status; jj log"""),
], ids=["hg", "jj"])
def test_everyday_work_goes_on(box, tool, setup, script):
    if os.environ.get("STILE_TEST_PATH"):
        box.env["PATH"] += ":" + os.environ["STILE_TEST_PATH"]
    if not shutil.which(tool, path=box.env["PATH"]):
        pytest.skip(f"{tool} is not installed; STILE_TEST_PATH may name its folder")
    box.env.update(HGUSER="Test", JJ_USER="Test", JJ_EMAIL="test@example.invalid")
    box.outside(setup)
    assert "protected name (" not in box.inside(script).summary


def test_any_number_of_programs_may_make_folders(box):
    """A new time on its file makes the interpreter another program, as a rebuild would."""
    result = box.inside(f"""cp "$(realpath "$(command -v python3)")" python; ./python -S - <<'END'
{PRELUDE}
for number in range(4200):
    utime("python", (number, number))
    mkdir(str(number))
print(*(outcome(lambda: mknod(f"{{name}}/.envrc")) for name in (4199, 0)))
END""")
    assert result.stdout == "ok EACCES\n"


@large
def test_folders_that_the_run_has_made(box):
    """At the cap the earliest folder is forgotten, so that new work goes on."""
    most = cap("CREATORS_MAX_FOLDERS")
    result = box.python(PRELUDE + f"""
fill = lambda folder, name: outcome(lambda: mknod(f"{{folder}}/{{name}}"))
for number in range({most}):
    mkdir(str(number))
print(fill(0, ".envrc"))
mkdir("last")
print(fill(0, ".zshrc"), fill(1, ".zshrc"), fill("last", ".zshrc"))""", timeout=800)
    assert result.stdout == "ok\nEACCES ok ok\n"
    assert f"more than {most} folders" in result.summary


@pytest.mark.parametrize("link", [".claude/settings.json", ".vscode/top"])
def test_a_link_back_up_to_the_project_does_not_close_it(box, link):
    box.mkdir(os.path.dirname(link))
    box.path(link).symlink_to("..")
    box.inside(f"touch file; no 'rm {link}'")
    assert box.path("file").exists() and box.path(link).is_symlink()
