"""Presets: tools work with them, and leave nothing where it would run outside later."""

import json
import os
import shutil

import pytest
from harness import absent
from harness.files import snapshot

NAMES = ["npm", "pip", "uv", "cargo", "go", "maven", "gradle", "github", "claude-code", "codex",
         "gemini", "opencode", "pnpm", "yarn", "bun", "corepack", "conda", "rubygems", "bundler",
         "composer", "dotnet", "playwright", "pre-commit", "prek", "gitlab"]


def survey(box, *flags):
    result = box.stile("policy", "--json", *flags)
    assert result.stderr == ""
    return json.loads(result.stdout)


def test_a_preset_grants_hosts_and_one_folder_of_stiles_own(box):
    for name in NAMES:
        found = survey(box, "--preset", name)
        rules = [rule for rule in found["rules"] if rule["source"] == f"--preset {name}"]
        assert {rule["list"] for rule in rules} <= {"allowWrite", "allowedDomains"}
        assert any(rule["list"] == "allowedDomains" for rule in found["rules"])
        (cache,) = [rule["path"] for rule in rules if rule["list"] == "allowWrite"]
        assert cache.startswith(f"{box.home}/.cache/stile/")
        assert any(cache in variable["value"] for variable in found["variables"])


def test_an_unknown_preset_lists_the_names(box):
    assert ", ".join(NAMES) in box.stile("run", "--preset", "nmp", "true", status=125).stderr


def test_a_cache_lasts_and_belongs_to_one_folder(box):
    box.flags = ["--preset", "npm"]
    first = box.inside('echo x >"$npm_config_cache/kept"; echo "$npm_config_cache"').stdout.strip()
    box.inside('test -f "$npm_config_cache/kept"')
    box.refused('test -f "$npm_config_cache/kept"', f"touch {first}/planted",
                cwd=box.mkdir("~/elsewhere/project"))
    assert os.listdir(first) == ["kept"]


def test_a_link_in_the_place_of_a_cache_grants_nothing(box):
    box.flags = ["--preset", "cargo"]
    box.outside('cache=$(stile run --preset cargo printenv CARGO_HOME); rmdir "$cache"; '
                'ln -s ~ "$cache"')
    assert "as a cache" in box.run("touch", box.path("~/planted"), status=125).stderr
    assert absent(box.path("~/planted"))


@pytest.mark.parametrize("name, own, file", [
    ("codex", "~/.codex/config.toml", "$CODEX_HOME/config.toml"),
    ("gemini", "~/.gemini/settings.json", "$GEMINI_CLI_HOME/.gemini/settings.json"),
    ("opencode", "~/.cache/opencode/version", "$XDG_CACHE_HOME/opencode/version")])
def test_an_agent_writes_its_new_folder_and_not_its_usual_one(box, name, own, file):
    box.write(own, "mine")
    box.flags = ["--preset", name]
    for _ in range(2):
        box.inside(f'mkdir -p "$(dirname {file})"; echo x >>{file}; no "echo x >{own}"')
    assert box.inside(f"cat {file}").stdout == "x\nx\n" and box.read(own) == "mine"


def test_a_preset_does_not_uncover_a_folder_that_the_user_has_moved(box):
    box.env.update(CODEX_HOME=box.mkdir("codex"), XDG_STATE_HOME=box.mkdir("state"))
    box.flags = ["--preset", "codex", "--preset", "opencode"]
    box.inside("touch codex/log; no 'touch codex/config.toml'; no 'mkdir -p state/stile/a'")
    assert absent(box.path("codex/config.toml"), box.path("state/stile/a"))


def test_claude_code_gets_the_hook_once_and_keeps_its_settings(box):
    box.flags = ["--preset", "claude-code"]
    box.inside("""echo '{"model": "a"}' >$CLAUDE_CONFIG_DIR/settings.json""")
    assert "refused read" in box.run("cat", box.write("~/a"), flags=["--deny-read", "~/a"],
                                     status=1).summary
    settings = json.loads(box.inside("cat $CLAUDE_CONFIG_DIR/settings.json").stdout)
    assert settings["model"] == "a"
    for event in "PostToolUse", "PostToolUseFailure":
        [group] = settings["hooks"][event]
        assert "Usage: stile hook" in box.inside(group["hooks"][0]["command"] + " --help").stdout


@pytest.mark.parametrize("line", ["ln -s ~/mine", "mkfifo", "mkdir", "echo [ >"])
def test_the_hook_is_not_written_through_what_a_run_left(box, line):
    box.write("~/mine", "{}")
    box.flags = ["--preset", "claude-code"]
    box.inside(f"cd $CLAUDE_CONFIG_DIR; rm settings.json; {line} settings.json")
    assert "will not be told of refusals" in box.run("true").stderr and box.read("~/mine") == "{}"


def test_options_are_added_once_to_the_users_own(box):
    box.flags = ["--preset", "maven", "--preset", "gradle"]
    words = box.run("printenv", "MAVEN_OPTS", env={"MAVEN_OPTS": "-Xmx1g"}).stdout.split()
    assert len(words) == 2 and words[0] == "-Xmx1g" and words[1].startswith("-Dmaven.repo.local=/")
    result = box.run("true", env={"XDG_CACHE_HOME": box.path("~/a b")}, status=125)
    assert "without spaces" in result.stderr


def chosen(box, *flags, cwd="."):
    found = json.loads(box.stile("policy", "--json", *flags, cwd=cwd).stdout)
    return {rule["source"].split()[1] for rule in found["rules"]
            if rule["source"].startswith("--preset ")}


NODE = {"npm", "corepack"}


@pytest.mark.parametrize("files, expected", [
    ({}, set()),
    ({"package.json": '\ufeff{"packageManager": "pnpm@10.0.0"}'}, {"pnpm", *NODE}),
    ({"web/yarn.lock": "", "api/App.csproj": "", "requirements-dev.txt": ""},
     {"yarn", "dotnet", "pip", *NODE}),
    ({"node_modules/go.mod": "", ".hidden/go.mod": "", "a/b/go.mod": "", "Cargo.toml/a": ""},
     set()),
    ({"composer.json": "", ".pre-commit-config.yaml": "", ".gitlab-ci.yml": "", "CLAUDE.md": ""},
     {"composer", "pre-commit", "pip", *NODE})])
def test_auto_follows_the_manifests_and_opens_no_source_host(box, files, expected):
    for name, text in files.items():
        box.write(name, text)
    assert chosen(box, "--preset", "auto") == expected


def test_a_preset_that_is_named_brings_the_source_host_that_it_needs(box):
    assert chosen(box, "--preset", "composer") == {"composer", "github"}


def test_auto_looks_up_to_the_top_of_the_repository_and_no_further(box):
    box.write("go.mod")
    box.write("inner/Cargo.toml")
    box.mkdir("inner/a/b")
    settings = "-s", '{"presets": ["auto"]}'
    assert chosen(box, *settings, cwd="inner/a/b") == set()
    box.mkdir("inner/.git")
    assert chosen(box, *settings, cwd="inner/a/b") == {"cargo"}


def test_auto_takes_no_host_from_a_manifest_and_does_not_wait_for_one(box):
    box.flags = ["--preset", "auto"]
    box.inside("mkfifo package.json; echo registry=https://other.test >.npmrc")
    assert "other.test" not in json.dumps(survey(box, *box.flags))
    assert "/stile/npm/" in box.run("printenv", "npm_config_cache").stdout


def test_an_agent_keeps_its_variables_beside_a_tool_that_sets_them_too(box):
    box.write("app.csproj")
    box.write("package.json")
    box.flags = ["--preset", "auto", "--preset", "opencode"]
    values = box.run("printenv", "XDG_DATA_HOME", "XDG_CACHE_HOME").stdout
    assert values.count("/stile/opencode/") == 2


def test_a_session_keeps_what_auto_chose_at_its_start(box, session):
    box.flags += ["--preset", "auto"]
    box.write("go.mod")
    box.inside("touch Cargo.toml")
    box.inside('touch "$(dirname "$GOCACHE")/a"; test -z "${CARGO_HOME-}"')


def test_the_users_installs_are_found_and_stay_unchanged(box):
    box.write("~/.cache/ms-playwright/chromium-1/chrome", "browser")
    box.write("~/.cache/pre-commit/db.db", "hooks")
    box.write("~/.cache/other/file", "other")
    box.write("~/.cache/gh/file", "private")
    before = [snapshot(path) for path in sorted(box.path("~/.cache").iterdir())]
    box.flags = ["--preset", "playwright", "--preset", "pre-commit"]
    assert box.inside("""
        cd $PLAYWRIGHT_BROWSERS_PATH; cat chromium-1/chrome; no 'echo >chromium-1/chrome'; mkdir b-2
        cd $PRE_COMMIT_HOME; cat db.db; echo more >>db.db
        cd $XDG_CACHE_HOME; cat other/file; no 'touch other/new'; mkdir gh
        """).stdout == "browserhooksother"
    assert [snapshot(path) for path in sorted(box.path("~/.cache").iterdir())[:4]] == before
    assert box.inside("cat $PRE_COMMIT_HOME/db.db").stdout == "hooksmore\n"
    os.utime(box.write("~/.cache/pre-commit/db.db", "newer"), (2**32, 2**32))
    shutil.rmtree(box.path("~/.cache/ms-playwright/chromium-1"))
    assert box.inside("mkdir $PLAYWRIGHT_BROWSERS_PATH/chromium-1; "
                      "cat $PRE_COMMIT_HOME/db.db").stdout == "newer"


def test_cargos_config_is_linked_where_cargo_would_not_find_it(box):
    box.write("~/.cargo/config.toml", "mine")
    box.flags = ["--preset", "cargo"]
    box.inside("test ! -e $CARGO_HOME/config.toml")
    assert box.inside("cat $CARGO_HOME/config.toml", cwd=box.mkdir(box.top / "a")).stdout == "mine"


def test_nothing_that_is_denied_is_copied_or_linked(box):
    box.write("~/.cache/pre-commit/db.db", "hooks")
    box.flags = ["--preset", "pre-commit", "--deny-read", "~/.cache/pre-commit"]
    box.inside("test ! -e $PRE_COMMIT_HOME/db.db -a ! -L $XDG_CACHE_HOME/pre-commit")


@pytest.mark.parametrize("line", [
    "rm -r $PRE_COMMIT_HOME; ln -s ~/mine $PRE_COMMIT_HOME",
    "rm -r $PREK_HOME; ln -s ~/mine $PREK_HOME",
    "ln -sf ~/mine/db.db $PRE_COMMIT_HOME/db.db"])
def test_nothing_is_written_through_a_link_that_a_run_left(box, line):
    database = box.write("~/.cache/pre-commit/db.db", "hooks")
    box.mkdir("~/.cache/prek/repos/a")
    box.mkdir("~/mine")
    box.flags = ["--preset", "pre-commit"]
    box.inside(line)
    os.utime(database, (2**32, 2**32))
    box.run("true")
    assert os.listdir(box.path("~/mine")) == []


def test_gh_is_shown_an_empty_folder_while_its_own_is_hidden(box):
    box.settings = None
    box.run("printenv", "GH_CONFIG_DIR", status=1)
    box.write("~/.config/gh/hosts.yml", "github.com: {oauth_token: stored}")
    box.inside('test ! -e "$GH_CONFIG_DIR"; no "cat ~/.config/gh/hosts.yml"')
    box.inside('test -z "${GH_CONFIG_DIR-}"; cat ~/.config/gh/hosts.yml',
               flags=["--allow-read", "~/.config/gh"])
