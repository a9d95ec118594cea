"""`stile suggest`: settings from a log's refusals, and what it will not propose."""

import json
import socket

import pytest

from harness import absent
from harness.logs import START, refusal, write_log


def suggest(box, log=None):
    result = box.stile("suggest", log or box.log)
    return json.loads(result.stdout), result.stderr


def suggest_for(box, *refusals):
    return suggest(box, write_log(box, {**START, "cwd": box.project, "home": box.home}, *refusals))


def with_suggestion(box):
    return ["-s", json.dumps(suggest(box)[0])]


def unwritable(path, op="write", **fields):
    return refusal(op, "not in allowWrite", path=path, **fields)


def test_past_the_limit_paths_are_counted_and_hosts_still_proposed(box):
    paths = (unwritable(f"/etc/{number}") for number in range(10_003))
    host = refusal("resolve", "not in allowedDomains", host="late.test")
    settings, remarks = suggest_for(box, *paths, host)
    assert settings == {"network": {"allowedDomains": ["late.test"]}}
    assert "left out 3 more refused paths: the limit is 10000" in remarks


def test_the_second_try_passes_and_no_more(box, net):
    box.mkdir("~/out")
    job = ["touch ~/out/a", "mkdir -p ~/new/below", "touch x; mv x ~/out/x",
           "curl -fsS http://allowed.test/ok", f"curl -fsS http://{net.OTHER}:8080/ok"]
    box.refused(*job, audit=True)
    settings, remarks = suggest(box)
    assert settings == {"filesystem": {"allowWrite": ["~/new", "~/out/a", "~/out/x"]},
                        "network": {"allowedDomains": [f"{net.OTHER}:8080", "allowed.test"]}}
    assert "hid what would go in it" in remarks
    box.flags = with_suggestion(box)
    assert box.inside("\n".join(job)).summary == ""
    box.refused("touch ~/out/b", "curl -fsS http://other.test/ok")
    assert absent(box.path("~/out/b"))


def test_a_run_without_settings_keeps_its_profile(box):
    box.settings = None
    box.write("~/.ssh/key", "secret")
    box.write("~/.config/stile/settings.json", '{"filesystem": {"denyWrite": ["mine"]}}')
    box.refused("touch ~/a", audit=True)
    box.flags = with_suggestion(box)
    box.inside("touch ~/a here; no 'cat ~/.ssh/key'; no 'touch mine'")


def test_names_do_not_become_globs(box):
    names = ["*", "**", "?", "[a-z]", "a\\b", "{a,b}", "new\nline", "$HOME", "end "]
    paths = [box.mkdir("~/out") / name for name in names]
    box.run("touch", *paths, audit=True, status=1)
    box.flags = with_suggestion(box)
    box.run("touch", *paths)
    box.refused("touch ~/out/a", "touch ~/out/ab", "touch ~/out/end")


def test_only_a_tools_own_folder_is_granted_for_temporary_names(box):
    box.mkdir("~/.cache/tool")
    box.mkdir("~/documents")
    box.refused("mktemp ~/.cache/tool/tmpXXXXXX", "touch ~/.cache/tmp1 ~/documents/tmp1",
                audit=True)
    assert suggest(box)[0]["filesystem"]["allowWrite"] == [
        "~/.cache/tmp1", "~/.cache/tool", "~/documents/tmp1"]
    box.inside("mktemp ~/.cache/tool/tmpXXXXXX", flags=with_suggestion(box))


def test_what_is_never_proposed_is_told_with_the_reason(box):
    box.write("~/other/.envrc")
    box.path("~/link").symlink_to(box.mkdir("~/elsewhere"))
    reasons = {
        "~": "whole home", box.top: "whole home", "/": "whole file tree",
        "~/.bashrc": "undo the sandbox", "~/x/.vscode/tasks.json": "protected name",
        "~/x/.claude": "protected name", "~/other": "protected name",
        "~/x/.git/hooks/pre-push": "protected name",
        "~/.ssh/known_hosts": "credential store", "~/.config": "undo the sandbox",
        "~/.kube": "credential store", "~/.local/bin/tool": "undo the sandbox",
        "~/.config/autostart": "undo the sandbox", "/usr/local/bin/x": "on PATH",
        "~/.local/state/stile": "stile's own", "/etc/motd": "system", "/dev/sda": "system",
        "/var/tmp": "share", "~/link": "symlink", "~/link/x": "symlink", "~/\udcff": "cannot spell",
        "/" + "long/" * 900 + "x": "longer than a rule",
    }
    for path, reason in reasons.items():
        settings, remarks = suggest_for(box, unwritable(box.path(path)))
        assert settings == {} and "left out write" in remarks and reason in remarks, path
    assert suggest_for(box, unwritable(f"{box.home}/a/.."))[0] == {}


def test_a_run_wins_no_program_start_up_file_or_secret(box):
    box.write("~/scripts/deep/backup", "", 0o755)
    box.write("~/.versions/versions.sh")
    box.write("~/site/deep/.env")
    box.write("~/plain/deep/notes")
    box.refused("touch ~/scripts", "touch ~/scripts/deep/backup", "touch ~/.versions/tmp1234",
                "touch ~/.versions/versions.sh", "touch ~/site", "touch ~/site/deep/.env",
                "touch ~/.vimrc", "touch ~/.tmux.conf", "mkdir ~/bin", "mkdir ~/.emacs.d",
                "touch ~/plain", audit=True)
    settings, remarks = suggest(box)
    assert settings == {"filesystem": {"allowWrite": ["~/plain"]}}
    for reason in "a program", "scripts or settings", "like a credential", "of a credential":
        assert reason in remarks


def test_a_folder_too_large_to_look_through_is_left_out(box):
    folder = box.mkdir("~/large")
    box.write("~/large/0")
    for number in range(1, 10000):
        (folder / str(number)).hardlink_to(folder / "0")
    assert suggest_for(box, unwritable(folder))[0] == {"filesystem": {"allowWrite": ["~/large"]}}
    box.write("~/large/more")
    settings, remarks = suggest_for(box, unwritable(folder))
    assert settings == {} and "too large" in remarks


def test_a_deny_of_the_users_own_stays(box):
    box.filesystem(denyWrite=["*.pem"], denyRead=["**/.env", "~/private"])
    box.write(".env")
    box.write("~/private/diary")
    box.write("~/source")
    box.refused("touch a.pem", "cat .env", "cat ~/private/diary", "touch ~/private/diary",
                "ln ~/source .", audit=True)
    settings, remarks = suggest(box)
    assert settings == {"filesystem": {"blankRead": ["~/project/.env"]}}
    for reason in "deny it with *.pem", "deny it with ~/private", "would reopen", "hard link":
        assert reason in remarks


def test_a_hidden_home_is_reopened_file_by_file(box):
    box.filesystem(denyRead=["~", "**/nothing"])
    box.write("~/.toolrc", "tool")
    box.write("~/.aws/config")
    box.refused("cat ~/.toolrc", "cat ~/.aws/config", audit=True)
    assert suggest(box)[0] == {"filesystem": {"allowRead": ["~/.toolrc"]}}
    assert box.inside("cat ~/.toolrc", flags=with_suggestion(box)).stdout == "tool"


@pytest.mark.parametrize("fields", [
    {"op": "resolve", "host": host} for host in ("*", "*.example.com", "10.0.0.0/8", "10.0.0.1",
                                                 "a.test:22", "localhost")
] + [
    {"address": "169.254.169.254", "port": 80}, {"address": "127.0.0.1", "port": 2375},
    {"host": "*.example.com", "address": "192.0.2.1", "port": 443},
    {"host": "a.localhost", "address": "127.0.0.1", "port": 2375},
    {"address": "127.0.0.1", "port": 9229}, {"path": "/run/user/1000/any"},
    {"path": "/run/WSL/1_interop"},
    {"path": "/var/run/docker.sock"}, {"path": "/tmp/tmux-1000/default"}, {"path": "@*"},
])
def test_a_logged_host_or_socket_opens_nothing_wider(box, fields):
    settings, remarks = suggest_for(box, {**refusal("connect", "not in allowedDomains"), **fields})
    assert settings == {} and "left out" in remarks


def test_a_local_port_and_socket_are_proposed(box, net):
    with net.socket(socket.AF_INET, socket.SOCK_STREAM) as server, \
            socket.socket(socket.AF_UNIX) as local:
        server.bind(("127.0.0.1", 5432))
        server.listen()
        local.bind(str(box.path("~/db")))
        local.listen()
        job = [": </dev/tcp/127.0.0.1/5432",
               "python3 -Sc 'import socket; socket.socket(socket.AF_UNIX).connect(\"../db\")'"]
        box.refused(*job, audit=True)
        assert suggest(box)[0] == {
            "network": {"allowLocalPorts": [5432], "allowUnixSockets": ["~/db"]}}
        box.inside("\n".join(job), flags=with_suggestion(box))


def test_presets_are_named_and_routine_refusals_are_not(box):
    settings, remarks = suggest_for(
        box, refusal("resolve", "not in allowedDomains", host="pypi.org"),
        refusal("resolve", "not in allowedDomains", host="pypi.org.lan", routine=True),
        unwritable(box.path("~/.npm"), "mkdir"))
    assert settings == {"presets": ["npm", "pip"]}
    assert "preset pip" in remarks and ".lan" not in remarks
    box.inside('touch "$npm_config_cache/x"', flags=["-s", json.dumps(settings)])
    assert "no preset" in box.run("true", flags=["-s", '{"presets": "nil"}'], status=125).stderr


def test_a_list_and_the_remarks_are_capped(box):
    settings, remarks = suggest_for(box, *(unwritable(box.path(f"~/f{i}")) for i in range(1001)),
                                    *(unwritable(f"/etc/{i}") for i in range(50)))
    assert len(settings["filesystem"]["allowWrite"]) == 1000
    assert "first 1000 entries" in remarks and "and 11 more left out" in remarks
