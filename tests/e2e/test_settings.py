"""The command line, and settings files as people write and miswrite them."""

import json

import pytest

from harness import absent

WRITABLE = '{"filesystem": {"allowWrite": ["."]}}'


def stops(box, *flags, **options):
    """The message of a run that must not start."""
    result = box.stile("run", *flags, "--", "touch", "ran", status=125, **options)
    assert absent(box.path("ran"))
    assert result.stdout == "" and result.stderr.startswith("stile: ")
    return result.stderr


def test_help_and_version(box):
    assert "run" in box.stile("--help").stdout
    assert box.stile("--version").stdout.startswith("stile ")
    text = box.stile("run", "--help").stdout
    assert all(word in text for word in ("--allow-write PATH", "-q, --quiet", "Examples"))


@pytest.mark.parametrize("words, message", [
    ([], "Usage"),
    (["make"], 'unknown command "make"'),
    (["run"], "no command"),
    (["run", "--allow", "x", "true"], "unknown option --allow"),
    (["run", "-x", "true"], "unknown option -x"),
    (["run", "--audit"], "needs a value"),
    (["run", "--allow-write", "--deny-read=x", "true"], "--allow-write needs a value"),
    (["run", "--allow-write=", "true"], "empty"),
    (["run", "--strict=no", "true"], "takes no value"),
    (["run", "-c", "echo", "a"], "quote the whole line"),
    (["run", "-c", "true", "-c", "true"], "only once"),
    (["run", "--keep-fd", "x", "true"], "number of a descriptor"),
    (["run", "--keep-fd", "99", "true"], "not open"),
    (["run", "--allow-domain", "https://a.test/x", "true"], 'write "a.test"'),
])
def test_a_wrong_command_line_names_the_cause(box, words, message):
    result = box.stile(*words, status=125)
    assert message in result.stderr and result.stdout == ""


def test_options_end_at_the_command(box):
    result = box.stile("run", "-q", "printf", "%s|", "-c", "--help", "--", "", "a b")
    assert result.stdout == "-c|--help|--||a b|"


def test_a_shell_line_runs_in_the_systems_bash(box):
    box.write("bin/bash", "#!/bin/sh\necho planted", mode=0o755)
    result = box.stile("run", "-qc", "[[ a == a ]] && echo real",
                       env={"PATH": f"{box.path('bin')}:{box.env['PATH']}"})
    assert result.stdout == "real\n"


def test_flags_add_to_settings(box):
    box.mkdir("~/extra")
    box.write("kept")
    box.write("keys/private")
    box.write("keys/public")
    box.inside("touch ~/extra/a; echo x >kept; cat keys/public; "
               "no 'touch x.lock'; no 'rm kept'; no 'cat keys/private'",
               flags=["--add-dir=~/extra", "--deny-write", "*.lock", "--deny-delete=kept",
                      "--deny-read", "keys", "--allow-read", "keys/public"])
    assert absent(box.path("x.lock")) and box.read("kept") == "x\n"
    box.inside("touch x.lock; rm kept; cat keys/private; no 'touch ~/extra/b'")


def test_settings_come_from_files_pipes_and_the_command_line(box):
    box.write("~/a.json", WRITABLE)
    box.outside("""
        stile run -s ~/a.json -s <(echo '{"filesystem": {"denyWrite": "piped"}}') \\
            --settings='{"filesystem": {"denyWrite": "inline"}}' \\
            -c 'touch ok && ! touch piped && ! touch inline'
    """)
    assert box.path("ok").exists() and absent(box.path("piped"), box.path("inline"))


def test_settings_as_people_save_them(box):
    box.write("~/s.json", '\ufeff{\r\n // mine\r\n "_note": "é", "allowPty": true,\r\n'
              '"filesystem": {"allowWrite": "$HOME/project/", "denyWrite": ["caf\\u00e9",],},}')
    result = box.stile("run", "-q", "-s", box.path("~/s.json"),
                       "-c", "touch ok && ! touch café 2>/dev/null")
    assert result.stderr == "" and absent(box.path("café"))


@pytest.mark.parametrize("text, message", [
    ("", "bad.json:1:1: the settings are empty"),
    ('{\n"filesystem": {\n"denyRead": ["a" "b"]}}', "bad.json:3:18: expected a comma"),
    ('{"filesystem": {"denyread": []}}', 'did you mean "denyRead"'),
    ('{"filesystem": {"denyRead": 5}}', "bad.json:1:29: denyRead takes"),
    ('{"network": {"requireHostMatch": "x", "requireHostMatch": 1}}', "duplicate key"),
    ('{"network": {"mitmProxy": {}}}', "does not implement network.mitmProxy"),
    ('{"network": {"allowedDomains": ["\\u001b[2J"]}}', '"\\x1b[2J" is not a host'),
])
def test_bad_settings_stop_the_run(box, text, message):
    box.write("bad.json", text)
    assert message in stops(box, "-s", WRITABLE, "-s", "bad.json")


def test_settings_that_cannot_be_read_stop_the_run(box):
    assert "missing.json: cannot read" in stops(box, "-s", "missing.json")
    box.mkdir("~/.config/stile")
    box.path("~/.config/stile/settings.json").symlink_to("gone")
    assert "settings.json: cannot read" in stops(box)


def test_an_unknown_key_warns_and_the_run_goes_on(box):
    result = box.stile("run", "-s", '{"colour": 1}', "echo", "ran")
    assert result.stdout == "ran\n" and 'unknown key "colour"' in result.stderr


def test_stiles_folders_follow_the_xdg_variables(box):
    box.write("config/stile/settings.json", json.dumps({"filesystem": {"denyWrite": "locked"}}))
    box.mkdir("state")
    box.settings = None
    script = "touch locked", "mkdir -p state/stile/new", "touch config/stile/new"
    box.refused(*script, env={"XDG_CONFIG_HOME": box.path("config"),
                              "XDG_STATE_HOME": box.path("state")})
    assert absent(*map(box.path, ("locked", "state/stile/new", "config/stile/new")))
    box.inside("; ".join(script))


def test_denied_credentials(box):
    box.write("token", "secret")
    assert box.inside("cat token; echo $TOKEN", env={"TOKEN": "1"}).stdout == "secret1\n"
    box.settings["credentials"] = {"envVars": [{"name": "TOKEN", "mode": "deny"}],
                                   "files": [{"path": "token", "mode": "deny"}]}
    result = box.inside("no 'cat token'; echo ${TOKEN-unset} $TOKEN2",
                        env={"TOKEN": "1", "TOKEN2": "2"}, flags=["--allow-read", "token"])
    assert result.stdout == "unset 2\n"


def test_a_linked_worktree_can_commit_but_a_copied_pointer_cannot(box):
    box.repo("~/main")
    box.outside("git -C ~/main worktree add -q ~/linked; cp ~/linked/.git .git; mkdir ~/linked/sub")
    box.settings = None
    box.inside("git commit -q --allow-empty -m b; no 'touch ~/main/file'", cwd="~/linked")
    box.refused("touch ~/main/.git/file")
    box.refused("touch ~/main/.git/file", cwd="~/linked/sub")
    assert box.outside("git -C ~/main log -1 --format=%s linked").stdout == "b\n"
    assert absent(box.path("~/main/file"), box.path("~/main/.git/file"))
