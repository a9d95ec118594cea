"""Claude Code's settings: scopes, path conventions, trust and managed keys."""

import contextlib
import json
import os
import socket

import pytest
from harness import absent

USER = "~/.claude/settings.json"
PROJECT, LOCAL = ".claude/settings.json", ".claude/settings.local.json"


@pytest.fixture(autouse=True)
def claude(box):
    box.settings, box.flags = None, ["--claude"]
    box.mkdir("~/extra")


def put(box, name, **settings):
    return box.write(name, json.dumps(settings, indent=1))


def files(**keys):
    return {"filesystem": keys}


def test_permission_rules_follow_gitignore(box):
    names = ".env sub/.env top sub/top sub/keys/k rooted ~/.claude/rooted ~/abs a*b axb"
    for name in names.split():
        box.write(name, "x")
    put(box, USER, theme="dark", permissions={
        "defaultMode": "plan", "allow": ["Edit(.env)", "Edit(~/extra/*)", "Read", "mcp__a__b"],
        "deny": ["Read(.env)", "Read(./top)", "Read(keys/**)", "Read(/rooted)", "Read(a\\*b)",
                 f"Read(/{box.home}/abs)", "Edit(*.lock)", "WebSearch"]})
    assert box.inside("cat sub/top rooted axb; mkdir -p ~/extra/a/b; touch new").stderr == ""
    result = box.refused("cat .env", "cat sub/.env", "cat top", "cat sub/keys/k", "cat 'a*b'",
                         "cat ~/.claude/rooted", "cat ~/abs", "touch sub/a.lock", "touch ~/new")
    assert "Read(.env)" in result.summary and absent(box.path("sub/a.lock"), box.path("~/new"))


def test_sandbox_paths_start_at_the_scope(box):
    put(box, USER, sandbox=files(allowWrite=["./mine", f"{box.home}/extra", f"/{box.home}/more"]))
    put(box, PROJECT, sandbox=files(denyWrite=["locked"]), permissions={"deny": ["Edit(/kept)"]})
    box.mkdir("sub")
    box.inside("touch locked kept ../new ~/.claude/mine ~/extra/f ~/more; no 'touch ../locked';"
               "no 'touch ../kept'", cwd="sub", env={"CLAUDE_PROJECT_DIR": box.project})
    assert absent(box.path("locked"), box.path("kept"))


def test_a_file_of_that_shape_works_alone(box):
    put(box, USER, permissions={"deny": ["Edit(new)"]})
    box.write("sub/.env")
    box.flags, box.settings = [], {"permissions": {"deny": ["Read(.env)"]},
                                   "sandbox": files(allowWrite=["~/extra"])}
    box.inside("touch new ~/extra/f; no 'cat sub/.env'")


def test_the_strongest_scalar_wins(box):
    put(box, USER, sandbox=files(default="allow"))
    box.inside("touch ~/a")
    put(box, PROJECT, sandbox=files(default="deny"))
    box.refused("touch ~/b")
    box.inside("touch ~/b", flags=["-s", json.dumps({"sandbox": files(default="allow")})])


LOOSENING = [
    files(allowWrite=["~/extra"]), files(allowRead=["~/.ssh"]), files(allowProtected=[".vscode"]),
    files(allowGitConfig=True), files(default="allow"), {"ignoreViolations": {"*": ["/"]}},
    {"excludedCommands": ["sh *"]}, {"enabled": False}, {"autoAllowBashIfSandboxed": True},
    files(allow=["~/extra"]),
    *({"network": {key: value}} for key, value in {
        "allowedDomains": ["a.test"], "allowUnixSockets": ["/a"], "allowAllUnixSockets": True,
        "allowLocalBinding": True, "allowLocalPorts": [1], "httpProxyPort": 1, "socksProxyPort": 1,
        "parentProxy": {"http": "http://a.test:1"}, "requireHostMatch": False,
        "deniedDomainReasons": {"a.test": "why"}}.items()),
]


def test_every_loosening_key_waits_for_trust(box):
    put(box, USER, sandbox={"autoAllowBashIfSandboxed": False})
    for settings in [*({"sandbox": block} for block in LOOSENING),
                     {"env": {"https_proxy": "http://a.test:1"}},
                     {"permissions": {"additionalDirectories": ["../extra"]}},
                     {"permissions": {"allow": ["Edit(../extra/**)"]}},
                     {"permissions": {"allow": ["WebFetch(domain:a.test)"]}}]:
        put(box, LOCAL, **settings)
        [line] = box.run("true").stderr.splitlines()
        assert "stile trust" in line and f"{LOCAL}:" in line, settings


def test_trust_is_bound_to_place_and_contents(box):
    put(box, PROJECT, sandbox=files(allowWrite=["~/extra"], denyWrite=["locked"]))
    text = box.read(PROJECT)
    box.refused("touch ~/extra/f", "touch locked")
    assert 'allowWrite: "~/extra"' in box.stile("trust").stdout
    assert box.inside("touch ~/extra/f").stderr == ""
    [record] = box.path("~/.local/state/stile/trust").iterdir()
    assert record.read_text().startswith("stile trust, format 1\n")
    box.write(f"~/copy/{PROJECT}", text)
    box.refused("touch ~/extra/g", cwd="~/copy")
    for name, changed in (LOCAL, "{}"), (PROJECT, text + " "):
        box.write(name, changed)
        box.refused("touch ~/extra/g")
        box.stile("trust")
        box.inside("touch ~/extra/f")
    box.stile("trust", "--revoke")
    box.refused("touch ~/extra/g")
    assert absent(record, box.path("~/extra/g"))


def test_some_keys_never_come_from_a_project(box):
    put(box, PROJECT, sandbox={**files(disabled=True), "network": {"tlsTerminate": {}},
                               "credentials": {"envVars": [{"name": "T", "mode": "mask"}]}})
    box.stile("trust")
    assert box.refused("touch ~/extra/f", env={"T": "t"}).stderr.count("has no effect") == 3


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("name, folder", [("XDG_STATE_HOME", ""), ("HOME", ""),
                                          ("CLAUDE_CONFIG_DIR", ".claude")])
def test_a_project_cannot_move_the_records_or_pass_for_the_user(box, name, folder, as_list):
    value = str(box.project / folder)
    put(box, PROJECT, env={name: [value] if as_list else value},
        sandbox=files(allowWrite=[str(box.path("~/extra"))]))
    result = box.run("touch", box.path("~/extra/f"), env={name: value}, status=125)
    assert f"cannot set {name}" in result.stderr and absent(box.path("~/extra/f"))


def test_a_new_repository_does_not_shed_the_settings_above(box):
    box.mkdir(".git")
    box.write("sub/.env")
    put(box, LOCAL, permissions={"deny": ["Read(.env)"]})
    box.inside("no 'cat .env'; git init -q", cwd="sub")
    box.refused("cat .env", cwd="sub")


def test_a_relative_deny_holds_in_the_working_directory_too(box):
    for name in "key", "sub/key", "sub/rooted":
        box.write(name)
    put(box, PROJECT, permissions={"deny": ["Read(./key)", "Read(/rooted)"]})
    box.inside("cat rooted; no 'cat key'; no 'cat ../key'", cwd="sub",
               env={"CLAUDE_PROJECT_DIR": box.project})


def test_no_run_changes_a_scope_or_a_record(box):
    box.env["CLAUDE_CONFIG_DIR"] = box.mkdir("~/moved")
    put(box, "~/moved/settings.json", sandbox=files(disabled=True, allowProtected=[".claude"]))
    put(box, "shared.json")
    box.mkdir(".claude")
    box.path(PROJECT).symlink_to("../shared.json")
    box.inside("touch ~/moved/other .claude/other")
    box.refused("echo >~/moved/settings.json", "echo >shared.json", f"rm {PROJECT}", "mv .claude a",
                f"touch {LOCAL}", "mv ~/moved ~/away", "stile trust")
    box.flags = ["--allow-write", "~"]
    box.refused("echo >~/moved/settings.json")
    assert absent(box.path(LOCAL), box.path("~/.local/state/stile/trust"))


def test_a_link_cannot_move_a_grant_for_the_next_run(box):
    put(box, USER, permissions={"additionalDirectories": ["out", "~/later"]})
    box.inside("ln -s ~/extra out; no 'ln -s extra ~/later'; mkdir ~/later")
    assert "passes through a link" in box.refused("touch ~/extra/f").stderr
    assert absent(box.path("~/extra/f"))


def test_user_settings_that_are_no_file_stop_the_run(box):
    box.mkdir("~/.claude")
    os.mkfifo(box.path(USER))
    assert "not a regular file" in box.run("true", status=125).stderr
    box.path(USER).unlink()
    box.path(USER).symlink_to("/dev/null")
    box.inside("echo >/dev/null")


@pytest.mark.parametrize("settings, words", [
    ({"Sandbox": {}}, 'did you mean "sandbox"'),
    ({"sandbox": {"allowUnsandboxedCommand": False}}, 'did you mean "allowUnsandboxedCommands"'),
    ({"sandbox": {"denyRead": []}}, 'under "filesystem"'),
    ({"sandbox": {"enabled": "true"}}, "true or false"),
    ({"permissions": {"denied": []}}, 'did you mean "deny"'),
    ({"permissions": {"deny": ["read(.env)"]}}, "would be lost"),
    ({"deny": []}, 'under "permissions"'),
    ({"network": {}}, 'under "sandbox"'),
])
def test_slips_stop_the_run(box, settings, words):
    path = put(box, USER, **settings)
    message = box.run("true", status=125).stderr
    assert words in message and f"{path}:" in message


@pytest.mark.parametrize("settings, words", [
    ({"sandbox": {"excludeCommands": ["touch *"]}}, 'did you mean "excludedCommands"'),
    ({"sandbox": {"network": {"allowedHosts": ["a.test"]}}}, 'did you mean "allowedDomains"'),
    ({"sandbox": {"allowWrite": ["~/extra"]}}, 'under "filesystem"'),
    ({"allowWrite": ["~/extra"]}, 'under "sandbox.filesystem"'),
    ({"sandbox": files(allowWrite=["$X/a", "~/ex**a"], denyRead=[""])}, "left out"),
    ({"sandbox": {"network": {"allowedDomains": ["a.*"], "httpProxyPort": 0}}}, "not a port"),
    ({"sandbox": {"network": {"tlsTerminate": {"extraCaCertPaths": ["~/a.pem"]}}}}, "No such file"),
    ({"sandbox": {"excludedCommands": ["git"]}}, 'write "git *"'),
    ({"sandbox": files(denyRead=["**/.env"])}, ".claude and not in the project"),
])
def test_other_slips_warn(box, settings, words):
    path = put(box, USER, **settings)
    message = box.refused("touch ~/extra/f").stderr
    assert words in message and f"{path}:" in message and absent(box.path("~/extra/f"))


def test_keys_that_ask_nothing_of_stile_pass_in_silence(box):
    box.write("~/.aws/credentials")
    put(box, USER, sandbox={
        "limits": "network", "allowNewRepositories": True, "allowNestedUserNamespaces": True,
        "credentials": {"preset": "none", "sigv4": {"streaming": "deny"}, "awsPairs": [{}]},
        "network": {"covers": "everything", "trustGitOverSsh": ["a.test:22"], "allow": ["a.test"],
                    "tlsTerminate": {"onlyWhereNeeded": True}}})
    assert box.run("true").stderr == ""
    box.refused("cat ~/.aws/credentials", "touch ~/a")


def test_a_file_is_parsed_as_claude_code_parses_it(box):
    box.write(USER, '{"sandbox": {"filesystem": {"allowWrite": ["~/a"]}}, "x": "\\u0000\\ud800",'
                    ' "sandbox": {"filesystem": {"allowWrite": ["~/b"]}}}')
    box.inside("touch ~/b; no 'touch ~/a'")


@pytest.mark.parametrize("alone", [False, True])
def test_lists_of_paths(box, alone):
    for name in "closed/a", "closed/in/a", "closed/open", "kept/a", "asked/a", "hidden/in/a":
        box.write(f"~/{name}")
    settings = {"sandbox": files(
        allow=["~/extra", {"path": ["~/kept", "~/asked", "~/hidden/in"]}], denyRead=["~/hidden"],
        deny=["~/closed", {"path": "~/kept/a", "access": "write"}], allowWrite=["~/closed/in"],
        ask=[{"path": ["~/asked/a"], "reason": "why"}], allowRead=["~/closed/open"])}
    put(box, USER, **settings)
    if alone:
        box.flags, box.settings = [], settings
    box.inside("touch ~/{extra,kept,asked,hidden/in}/new; cat ~/kept/a ~/closed/open")
    box.refused(*(f"cat ~/{name}/a" for name in ("closed", "closed/in", "asked", "hidden/in")),
                *(f"echo x >~/{name}/a" for name in ("closed/in", "kept", "asked")))
    assert box.read("~/kept/a") == box.read("~/asked/a") == ""


@pytest.mark.parametrize("settings", [
    {"permissions": {"deny": ["WebFetch(domain:other.*)"]}},
    *({"sandbox": {"network": {key: [entry]}}} for key, entry in [
        ("deny", "other.test"), ("deny", {"domain": ["O*R.test:80"], "path": "/a"}),
        ("ask", {"domain": "other.test", "access": "write"}),
        ("deniedDomains", "https://me@other.test/a")])])
def test_denies_of_hosts_hold_for_the_whole_host(box, net, settings):
    box.flags += ["--allow-domain", "*.test"]
    box.inside("curl -sf other.test/ok")
    net.reset()
    put(box, USER, **settings)
    box.inside("curl -sf allowed.test/ok; no 'curl -sf other.test/ok'")
    assert not net.seen("http", host="other.test")


def test_a_path_that_stile_cannot_express_denies_more(box):
    for name in "key-1.pem", "id7", "$X/a", "plain":
        box.write(name)
    put(box, PROJECT, sandbox=files(denyRead=["key**.pem", "id[[:digit:]]", "$X/a"]))
    assert "takes it as" in box.inside("cat plain").stderr
    box.refused("cat key-1.pem", "cat id7", "cat '$X/a'")


@pytest.mark.parametrize("network, more", [
    ({}, {}), ({"tlsTerminate": {}}, {"decode": "jwt", "maskClaims": ["a"]}),
    ({"tlsTerminate": {}}, {"injectHosts": ["a.*"]}), ({"tlsTerminate": {}}, {"extract": "(z)"}),
    ({"tlsTerminate": {}}, {"extract": "("}), ({"tlsTerminate": {}}, {})])  # "real" is too short
def test_a_mask_that_cannot_be_made_is_a_deny(box, network, more):
    box.write("~/token", "real")
    put(box, USER, sandbox={"network": {"allowedDomains": ["a.test"], **network}, "credentials": {
        "envVars": [{"name": "T", "mode": "mask", **more}],
        "files": [{"path": "~/token", "mode": "mask", **more}]}})
    box.inside('test "$U ${T-unset}" = "u unset"; no "cat ~/token"', env={"T": "real", "U": "u"})


def test_a_fault_in_a_project_leaves_its_other_restrictions(box):
    for name in "a", "b", "c", "d":
        box.write(name)
    put(box, PROJECT, network={}, permissions={"deny": [1, "Read(a)"]}, sandbox={
        "enabled": "x", **files(denyRead=[{}, "b"]),
        "credentials": {"files": [{"path": "c", "mode": "deny", "denyMore": 1}]}})
    box.write(LOCAL, "{")
    assert f"{LOCAL}:1:2" in box.inside("cat d; no 'cat a'; no 'cat b'; no 'cat c'").stderr


def test_a_projects_deny_of_everything_holds_where_it_can(box):
    box.write("~/mine")
    put(box, PROJECT, sandbox=files(denyRead=["/"], denyWrite=["/"]))
    assert "holds only for" in box.refused("cat ~/mine", "touch new").stderr
    assert absent(box.path("new"))


def test_a_command_cannot_shed_a_projects_restrictions(box):
    box.write(".env")
    put(box, PROJECT, permissions={"deny": [*(f"Read(./a/{n})" for n in range(300)), "Read(.env)"]})
    box.inside("ln -s " + "x/" * 2000 + " a")
    assert "more than 200 components" in box.refused("cat .env").stderr
    if box.inside("id -u").stdout != "0\n":
        box.outside("chmod 0 .claude")
        assert "Permission denied" in box.run("cat", ".env", status=125).stderr


@pytest.mark.parametrize("filler, most, words", [("Read(./a)", 10000, "first 10000 rules"),
                                                 (1, 200, "first 200 faults")])
def test_the_caps_on_a_project(box, filler, most, words):
    box.write(".env")
    put(box, PROJECT, permissions={"deny": [filler] * (most - (filler != 1)) + ["Read(.env)"]})
    assert words not in box.refused("cat .env").stderr
    put(box, PROJECT, permissions={"deny": [filler] * (most + 1) + ["Read(.env)"]})
    assert words in box.inside("cat .env").stderr


def test_the_cap_on_the_size_of_a_projects_file(box):
    box.write(".env")
    text = '{"permissions": {"deny": ["Read(.env)"]}}'
    box.write(PROJECT, text.ljust(2 << 20))
    box.refused("cat .env")
    box.write(PROJECT, text.ljust((2 << 20) + 1))
    assert "larger than 2 MiB" in box.inside("cat .env").stderr


def test_a_project_that_cannot_be_parsed_sets_no_certificates(box):
    line, env = ("sh", "-c", "echo ${SSL_CERT_DIR-none}"), {"SSL_CERT_DIR": "/a"}
    box.write(PROJECT, "{")
    assert box.run(*line, env=env).stdout == "/a\n"
    box.write(PROJECT, '{"env": {"SSL_CERT_DIR": "/a"}, "a": ' + "[" * 99 + "]" * 99 + "}")
    assert box.run(*line, env=env).stdout == "none\n"


def test_a_project_may_repeat_a_variable_that_claude_code_started_with(box):
    put(box, PROJECT, env={"HOME": str(box.home)})
    box.outside("CLAUDE_PID=$$ stile run --claude -- true; true")


def listed(box):
    found = json.loads(box.stile("policy", "--claude", "--json").stdout)
    return {rule["rule"] for rule in found["rules"]}, found["claude"]


def test_the_users_locks_hold_against_a_trusted_project(box):
    put(box, PROJECT, permissions={"allow": ["WebFetch(domain:b.test)"]}, sandbox={
        "allowUnsandboxedCommands": True,
        "network": {"allowedDomains": ["a.test"], "httpProxyPort": 81, "allowLocalPorts": [82]}})
    box.stile("trust")
    for locks in False, True:
        put(box, USER, sandbox={"allowUnsandboxedCommands": not locks, "network": {
            "strictAllowlist": locks, "allowedDomains": ["mine.test"]}})
        rules, modes = listed(box)
        added = {"a.test", "b.test", "81", "82"}
        assert "mine.test" in rules and rules & added == (set() if locks else added)
        assert modes["allowUnsandboxedCommands"] != locks


def use_private_etc(box):
    private = ["unshare", "--map-root-user", "--mount"]
    if box.execute(*private, "mount", "--bind", box.mkdir("~/etc"), "/etc", status=None).status:
        pytest.skip("a private /etc needs user namespaces")
    box.wrapper = [*private, "sh", "-c", 'mount --bind ~/etc /etc && exec "$@"', "-", *box.wrapper]


@pytest.mark.parametrize("locks", [False, True])
def test_new_domain_lists_leave_the_managed_ones(box, locks):
    use_private_etc(box)
    put(box, "~/etc/claude-code/managed-settings.json", sandbox={"network": {
        "allowManagedDomainsOnly": locks, "allowedDomains": ["127.0.0.2"],
        "deniedDomains": ["127.0.0.3"]}})
    lists = box.write("~/lists", '{"network": {"allowedDomains": ["127.0.0.3", "127.0.0.4"]}}\n')
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((f"127.0.0.{n}", 0))) for n in "234"]
        fd = stack.enter_context(lists.open()).fileno()
        line = "".join("(: </dev/tcp/{}/{}) && echo yes || echo no;".format(*each.getsockname())
                       for each in servers)
        result = box.inside(line, flags=["--control-fd", fd], pass_fds=[fd])
    assert result.stdout.split() == ["yes", "no", "no" if locks else "yes"]


@pytest.mark.parametrize("locks", [False, True])
def test_managed_rules_on_requests(box, locks):
    use_private_etc(box)
    put(box, "~/etc/claude-code/managed-settings.json", sandbox={"network": {
        "allowManagedDomainsOnly": locks, "allowedDomains": ["a.test"], "downloadOnly": True}})
    put(box, USER, sandbox={"network": {
        "downloadOnly": False, "allowRead": ["b.test"], "downloadPosts": ["a.test/mine"]}})
    asked = [("GET", "a.test"), ("POST", "a.test"), ("GET", "b.test"), ("POST", "a.test/mine")]
    assert [box.stile("explain", "--claude", "request", *each, status=None).status
            for each in asked] == [0, 1, locks, locks]


def test_no_kind_of_run_changes_the_managed_settings(box):
    use_private_etc(box)
    box.flags = ["--allow-write", "/etc"]
    box.inside("touch /etc/a; no 'mkdir /etc/claude-code'")
    path = put(box, "~/etc/claude-code/managed-settings.json")
    box.refused("echo >/etc/claude-code/managed-settings.json", "mv /etc/claude-code /etc/b")
    assert path.read_text() == "{}"


def test_managed_settings_bind_the_other_scopes(box):
    use_private_etc(box)
    for name in "a b c".split():
        box.write(f"~/closed/{name}")
    put(box, USER, sandbox={**files(allowRead=["~/closed/b"], allowWrite=["~/closed/c", "/etc"]),
                            "network": {"allowedDomains": ["a.test"]}})
    put(box, "~/etc/claude-code/managed-settings.json",
        sandbox=files(denyRead=["~/closed"], allowRead=["~/closed/a"]))
    box.inside("cat ~/closed/{a,b,c}; touch /etc/a; no 'mkdir /etc/claude-code/managed-settings.d'")
    put(box, "~/etc/claude-code/managed-settings.d/1.json",
        sandbox={**files(allowManagedReadPathsOnly=True),
                 "network": {"allowManagedDomainsOnly": True}})
    box.inside("cat ~/closed/a; no 'cat ~/closed/b'; no 'cat ~/closed/c'",
               flags=["--allow-read", "~/closed/b", "-s", json.dumps(files(disabled=True))])
    put(box, USER, sandbox={"network": {"allowedDomains": ["a.test"]}})
    assert 'left out "a.test"' in box.run("true").stderr
    put(box, PROJECT, sandbox=files(allowWrite=["~/extra"]))
    assert "only tighten" in box.stile("trust", status=125).stderr
    for number in range(2, 257):
        box.path(f"~/etc/claude-code/managed-settings.d/{number}.json").write_text("{}")
    box.run("true")
    put(box, "~/etc/claude-code/managed-settings.d/257.json")
    assert "more than 256 files" in box.run("true", status=125).stderr


MANAGED = "~/etc/claude-code/managed-settings.json"


@pytest.mark.parametrize("locks", [False, True])
def test_managed_exclusions_and_hooks(box, locks):
    def settings(name):
        return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": f"echo >~/{name}"}]}]},
                "sandbox": {"excludedCommands": [f"{name} *"],
                            "allowManagedExcludedCommandsOnly": locks and name == "managed"}}

    use_private_etc(box)
    put(box, MANAGED, allowManagedHooksOnly=locks, **settings("managed"))
    put(box, USER, **settings("user"))
    box.stile("setup", "claude", "--yes")
    wanted = {"managed"} if locks else {"managed", "user"}
    assert {each["rule"][:-2] for each in listed(box)[1]["excludedCommands"]} == wanted
    for name in "managed", "user":
        box.execute(*box.wrapper, box.path("~/.config/stile/stile-shell"), f"echo >~/{name}",
                    status=int(name not in wanted))
        assert box.path(f"~/{name}").exists() == (name in wanted)


@pytest.mark.parametrize("managed, dropped", [
    ({}, set()),
    (files(denyRead=["~/closed"]), {"~/closed/a", "~/closed/b"}),
    ({"network": {"deniedDomains": ["b.test"]}}, {"81"}),
    ({"network": {"allowLocalBinding": False}}, {"82"}),
    ({"network": {"strictAllowlist": True}}, {"81", "82", "a.test"}),
    ({"credentials": {"preset": "standard"}}, {"filesystem.disabled"}),
])
def test_managed_restrictions_are_not_got_round(box, managed, dropped):
    use_private_etc(box)
    put(box, MANAGED, sandbox=managed)
    disables = "credentials" in managed
    put(box, USER, sandbox={**files(disabled=disables), "network": {"allowLocalPorts": [82]}})
    put(box, PROJECT, sandbox={
        **files(allowRead=["~/closed/a", "~/other"], allowWrite=["~/closed/b"]),
        "network": {"allowedDomains": ["a.test"], "httpProxyPort": 81}})
    box.stile("trust")
    every = {"~/closed/a", "~/closed/b", "~/other", "81", "82", "a.test"}
    assert listed(box)[0] & (every | dropped) == every - dropped
