"""`stile explain`, `stile policy` and `stile doctor`, held to what real runs do."""

import errno
import json
import os
import shutil
import socket

import pytest
from harness import snapshot
from harness.syscalls import NUMBERS
from harness.terminal import Terminal

ACTS = {
    "read": 'head -c1 -- "$1" >/dev/null',
    "write": 'mkdir -p -- "$(dirname -- "$1")" && echo "[x" >>"$1"',
    "delete": 'rm -r -- "$1"',
}

# Deletions come last, since the runs really do these things.
FILE_CASES = [
    ("read", "a", True), ("read", "~/secret/key", False), ("read", "~/secret/public", True),
    ("read", "to-secret", False), ("read", "to-folder/key", False), ("read", "hard-link", False),
    ("read", "/dev/zero", True), ("read", "/proc/self/environ", True),
    ("read", "/proc/1/environ", False),
    ("write", "a", True), ("write", "new/deep/file", True), ("write", "~/other", False),
    ("write", "../other", False), ("write", "to-home", False), ("write", "dangling", False),
    ("write", "sub/new/.env", False), ("write", "locked/new/file", False),
    ("write", "~/missing/grant/file", True), ("write", "~/missing/beside", False),
    ("write", "/dev/null", True), ("write", "/dev/stdout", True),
    ("write", "/proc/self/comm", True),
    ("write", ".bashrc", False), ("write", "sub/.vscode/tasks.json", False),
    ("write", "fresh/.envrc", False), ("write", ".idea/lifted", True),
    ("write", ".claude/settings.json", False), ("write", ".claude/notes", True),
    ("write", ".git/hooks/pre-commit", False), ("write", ".git/hooks/x.sample", True),
    ("write", ".git/config", False), ("write", ".git/description", True),
    ("write", "own-hooks/pre-push", False), ("write", "other/.git/hooks/pre-commit", False),
    ("write", "kept/file", True), ("write", "~/.config/stile/settings.json", False),
    ("delete", "kept/file", False), ("delete", "to-home", True), ("delete", "~/other", False),
    ("delete", ".mcp.json", False), ("delete", "sub/.zshrc", True), ("delete", "a", True),
    ("delete", "holds-locked", False), ("delete", "new", True), ("delete", ".git", False),
]


def options(box):
    """The policy options of the box's runs."""
    if box.settings is None:
        return box.flags
    return ["-s", json.dumps(box.settings, default=str), *box.flags]


def explain(box, *words, status=None, **more):
    return box.stile("explain", *options(box), *words, status=status, **more)


def survey(box, **more):
    return json.loads(box.stile("policy", "--json", *options(box), **more).stdout)


def check_against_a_run(box, action, path, allowed):
    path = box.path(path) if path[0] == "~" else path
    said = explain(box, action, path)
    done = box.run("bash", "-c", ACTS[action], "-", path, status=None)
    assert (said.status, done.status == 0) == (int(not allowed), allowed), f"{said}\n{done}"
    assert said.stdout.startswith("allowed: " if allowed else "denied: ")


def test_verdicts_on_files_are_those_of_real_runs(box):
    box.repo()
    box.outside("""
        git config core.hooksPath own-hooks
        mkdir ~/secret sub kept holds-locked own-hooks
        touch ~/secret/{key,public} ~/other ~/linked kept/file .mcp.json sub/.zshrc
        touch holds-locked/.env
        ln -s ~/secret/key to-secret; ln -s ~/secret to-folder; ln -s ~/other to-home
        ln -s ~/absent dangling; ln ~/linked hard-link""")
    box.filesystem(allowWrite=[".", "~/missing/grant", "~/.config"], denyDelete=["kept"],
                   denyWrite=["**/.env", "locked"], denyRead=["~/secret", "~/linked"],
                   allowRead=["~/secret/public"], allowProtected=[".idea"])
    for case in FILE_CASES:
        check_against_a_run(box, *case)


def test_verdicts_of_the_default_profile_are_those_of_real_runs(box):
    box.settings = None
    box.write("~/.ssh/id", "key")
    older, newer = f"/tmp/stile-older-{box.top.name}", f"/tmp/stile-newer-{box.top.name}"
    box.outside(f"mkdir {older}; touch {older}/file")
    try:
        for case in [("read", "~/.ssh/id", False), ("write", f"{older}/file", False),
                     ("write", f"{older}/new", False), ("delete", older, False),
                     ("write", f"{newer}/deep/file", True), ("delete", "~/project", False)]:
            check_against_a_run(box, *case)
    finally:
        box.outside(f"rm -rf {older} {newer}")


CONNECT = """
import socket, sys
host, _, port = sys.argv[1].rpartition(":")
if host:
    socket.create_connection((host.strip("[]"), int(port)))
else:
    socket.socket(socket.AF_UNIX).connect(sys.argv[1])
"""


def test_verdicts_on_hosts_are_those_of_real_runs(box, net):
    with net.socket() as listed, net.socket() as unlisted, \
            socket.socket(socket.AF_UNIX) as open_one, socket.socket(socket.AF_UNIX) as shut_one:
        for server, address in ((listed, ("127.0.0.1", 0)), (unlisted, ("0.0.0.0", 0)),
                                (open_one, str(box.path("open"))),
                                (shut_one, str(box.path("shut")))):
            server.bind(address)
            server.listen()
        box.path("link").symlink_to("shut")
        port, other = listed.getsockname()[1], unlisted.getsockname()[1]
        net.hosts_file.write_text(f"127.0.0.1 localhost loop.test\n{net.HOST} self.test\n")
        box.networking(allowedDomains=["*.allowed.test", "v4.test:2222", "loop.test", "self.test",
                                       f"[{net.OTHER6}]"], deniedDomains=["no.allowed.test"],
                       allowLocalPorts=[port], allowUnixSockets=["open"])
        cases = {"x.allowed.test:2222": True, "X.Allowed.Test.:2222": True,
                 "allowed.test:2222": False, "no.allowed.test:2222": False, "v4.test:2222": True,
                 "v4.test:80": False, f"[{net.OTHER6}]:2222": True, f"{net.OTHER}:2222": False,
                 f"localhost:{port}": True, f"127.0.0.1:{port}": True, f"0.0.0.0:{port}": True,
                 f"localhost:{other}": False, f"loop.test:{other}": False,
                 f"self.test:{other}": False, "./open": True, "./shut": False, "./link": False}
        said = {target: explain(box, "connect", target).status for target in cases}
        assert net.seen() == []
        assert said == {target: int(not allowed) for target, allowed in cases.items()}
        assert {target: box.python(CONNECT, target, status=None).status == 0
                for target in cases} == cases


def test_the_change_that_explain_names_turns_the_verdict(box):
    box.filesystem(denyRead=["~/secret"])
    box.write("it's here")
    before = snapshot(box.home)
    for words in (["write", "~/out"], ["write", ".vscode/x"], ["read", "~/secret/a b"],
                  ["connect", "a.test:443"], ["write", "it's here"], ["delete", "it's here"],
                  ["read", "it's here"]):
        first = explain(box, *words)
        flag = first.stdout.split(" it with ")[1].split("\n")[0]
        second = box.execute("bash", "-c", f'stile explain "$@" {flag}', "-", *options(box), *words,
                             status=None)
        assert {first.status, second.status} == {0, 1}, f"{first}\n{second}"
    assert snapshot(box.home) == before


def test_explain_names_the_rule_and_its_line(box):
    box.write("s.json", '{"filesystem": {"allowWrite": ".",\n"denyWrite": ["**/.env"]}}')
    result = box.stile("explain", "-s", "s.json", "write", "\033[2J/.env", status=1)
    assert "denyWrite **/.env" in result.stdout and "s.json:2" in result.stdout
    assert "\033" not in result.stdout


@pytest.mark.parametrize("words, cause", [
    (["explain"], "one action and one target"),
    (["explain", "write", "a", "b"], "one action and one target"),
    (["explain", "edit", "a"], "read, write, delete, connect or request"),
    (["explain", "write", ""], "No such file"),
    (["explain", "read", "/dev/null/x"], "Not a directory"),
    (["explain", "write", "new/" + "x" * 300], "too long"),
    (["explain", "connect", "https://a.test/x"], "it is a URL"),
    (["explain", "connect", "*.a.test"], "many hosts"),
    (["explain", "connect", "10.0.0.0/8"], "many hosts"),
    (["explain", "-s", "absent.json", "read", "a"], "absent.json"),
    (["policy", "s.json"], "with -s"),
    (["doctor", "now"], "only options"),
])
def test_bad_input(box, words, cause):
    result = box.stile(*words, status=125)
    assert cause in result.stderr and result.stdout == ""


def test_colour_is_only_for_a_terminal_that_wants_it(box):
    for words, is_coloured in ([], True), (["env", "NO_COLOR=1"], False):
        with Terminal(box, *words, "stile", "explain", "read", "a") as terminal:
            assert ("\033[" in terminal.expect("source:")) == is_coloured


def test_policy_lists_rules_with_sources_and_marks_what_srt_ignores(box):
    box.settings = None
    box.write("s.json", '{"filesystem": {"allowWrite": ["./**",\n"~/absent"],\n'
                        '"denyWrite": ["*.pem", "absent"], "denyRead": "*.key"}}')
    box.flags = ["-s", "s.json", "--allow-domain", "a.test"]
    found = survey(box)
    assert found == survey(box) and found["format"] == 1
    assert [(rule["list"], rule["rule"], rule["source"], bool(rule["srtIgnores"]))
            for rule in found["rules"]
            if rule["source"] not in ("built-in", "settings in use")] == [
        ("allowWrite", "./**", "s.json:1", False), ("allowWrite", "~/absent", "s.json:2", True),
        ("denyWrite", "*.pem", "s.json:3", True), ("denyWrite", "absent", "s.json:3", False),
        ("denyRead", "*.key", "s.json:3", False),
        ("allowedDomains", "a.test", "--allow-domain", False)]
    assert box.stile("policy", *box.flags).stdout.count("srt on Linux ignores") == 2


@pytest.mark.parametrize("denied, judge, why", [
    ("~/secret", "kernel", "no read deny"), ("~/sec*", "supervisor", "is a glob"),
    ("secret", "supervisor", "the run can write"), ("~/linked", "supervisor", "several names"),
])
def test_policy_tells_who_checks_reads(box, denied, judge, why):
    box.outside("touch secret ~/secret ~/linked; ln ~/linked ~/alias")
    box.filesystem(denyRead=[denied])
    reads = survey(box)["reads"]
    assert reads["checkedBy"] == judge and why in reads["why"]
    box.refused(f"cat {denied}", flags=["--no-report-reads"], audit=True)
    assert bool(box.audit(op="read")) == (judge == "supervisor")


def test_policy_shows_no_secret(box):
    box.write("~/token", "file-secret-0123456789")
    box.networking(allowedDomains=["a.test"], tlsTerminate={},
                   parentProxy={"https": "http://me:proxy-secret@proxy.test:3128"})
    box.settings["credentials"] = {"envVars": [{"name": "TOKEN", "mode": "mask"}],
                                   "files": [{"path": "~/token", "mode": "mask"}]}
    box.env.update(TOKEN="variable-secret-0123456789", http_proxy="http://me:env-secret@env.test:1")
    found = survey(box)
    assert found["proxies"]["https"] == {"host": "proxy.test", "port": 3128, "hasCredentials": True}
    assert found["tls"]["terminate"] and found["masks"][0]["name"] == "TOKEN"
    text = box.stile("policy", *options(box)).stdout
    assert "env.test" in text and "TOKEN" in text
    assert "-secret" not in text + json.dumps(found)
    assert "stand-ins" in explain(box, "read", "~/token", status=0).stdout


@pytest.mark.parametrize("grant, word", [
    ("~", "home directory"), ("~/tools", "on PATH"), ("~/.ssh", "authorized_keys"),
    ("~/.config/systemd", "systemd/user"), ("~/.config/autostart", "autostart"),
    ("~/copy", "stile itself"),
])
def test_a_grant_that_undoes_the_sandbox_is_named(box, grant, word):
    box.mkdir("~/tools")
    program = shutil.copy(box.site.bin / "stile", box.mkdir("~/copy"))
    box.env["PATH"] += f":{box.home}/tools"
    assert box.execute(program, "explain", "read", "a").stderr == ""
    flags = ["--allow-write", grant]
    assert word in box.execute(program, "explain", *flags, "read", "a").stderr
    assert word in box.execute(program, "policy", *flags).stderr
    assert box.execute(program, "policy", *flags, "--deny-write", grant).stderr == ""


def test_doctor_warns_of_the_docker_socket(box):
    box.networking(allowUnixSockets=["/var/run/docker.sock"])
    found = json.loads(box.stile("doctor", "--json", *options(box)).stdout)
    assert found["ok"] and any("Docker starts programs" in text for text in found["warnings"])


@pytest.mark.parametrize("wrapper, backend, gap", [
    ([], "notify", None), (["with_listener", "bind"], "ptrace", "seccomp listener"),
    (["without_getfd"], "notify", "pidfd_getfd"),
])
def test_doctor_tests_a_real_run(box, wrapper, backend, gap):
    box.wrapper = wrapper
    found = json.loads(box.stile("doctor", "--json", env={"TMPDIR": box.mkdir("tmp")}).stdout)
    assert found["ok"] and found["backend"] == backend and found["problems"] == []
    assert {test["result"] for test in found["selfTest"]} == {"passed"}
    assert not gap or gap in [item["name"] for item in found["features"] if item["advice"]]
    assert os.listdir(box.path("tmp")) == []


@pytest.mark.parametrize("call, cause", [("landlock_create_ruleset", "Landlock is not available"),
                                         ("landlock_restrict_self", "Landlock")])
def test_doctor_says_why_no_run_can_start(box, call, cause):
    box.wrapper = ["with_verdict", str(NUMBERS[call]), str(0x50000 | errno.ENOSYS)]
    found = json.loads(box.stile("doctor", "--json", status=1).stdout)
    assert not found["ok"] and cause in found["problems"][0]
    assert "does not work here" in box.stile("doctor", status=1).stdout
    explain(box, "write", "a", status=0)
