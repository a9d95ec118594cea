"""The advice of a `stile:` line works when it is followed once, and no failure goes unexplained."""

import json
import os
import re
import shlex
import socket

import pytest

from harness import absent
from test_claude_modes import Session
from test_claude_settings import put, use_private_etc

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nmade-up\n"


def fail(box, script, **options):
    return box.run("bash", "-ec", script, status=None, **options)


def follow(box, script, between="true", flags=(), **options):
    """Runs a script that must fail, and then with the flags of its first line. Returns those."""
    first = fail(box, script, flags=list(flags), **options)
    assert first.status != 0
    advised = shlex.split(re.search("allow it with (.*)", first.summary.splitlines()[0])[1])
    box.outside(between)
    second = box.run("bash", "-ec", script, flags=[*flags, *advised], **options)
    assert second.summary == ""
    return " ".join(advised).replace(str(box.home), "~")


@pytest.fixture(autouse=True)
def default_profile(box):
    box.settings = None


@pytest.mark.parametrize("script, advice", [
    ("echo x >~/out/a", "~/out/a"),
    ("echo x >~/out/report2024.txt", "~/out/report2024.txt"),
    ("echo x >~/out/'a*'", "~/out/a[*]"),
    ("mkdir -p ~/out/a/b; touch ~/out/a/b/c", "~/out/a"),
    ("mkdir -p ~/.config/tool/a", "~/.config/tool"),
    ("mkdir -p ~/.local/share/tool", "~/.local/share/tool"),
    ("mktemp ~/out/dataXXXXXX", "~/out"),
    ("mktemp -d ~/out/tmp.XXXXXXXX", "~/out"),
    ("sed -i s/a/b/ ~/out/old", "~/out"),
    ("git config -f ~/out/settings a.b c", "~/out"),
    ("git config -f ~/settings a.b c", "~/settings --allow-write ~/settings.*"),
    ("echo >~/n.tmp.$$.0a1b; mv ~/n.tmp.$$.0a1b ~/n", "~/n --allow-write ~/n.*"),
    ("python3 -Sc 'import sqlite3 as s; s.connect(\"../out/a.db\").execute(\"create table t(a)\")'",
     "~/out"),
    ("mv ~/out/old ~/new", "~/out/old --allow-write ~/new"),
    ("rm ~/out/old", "~/out/old"),
    ("touch ~/out/{1..9}", "~/out"),
    ("ln -s old ~/out/link", "~/out"),
])
def test_a_refused_change_passes_with_its_advice(box, script, advice):
    box.write("~/out/old", "a")
    assert follow(box, script) == f"--allow-write {advice}"


@pytest.mark.parametrize("tree", ["~/out/tree", "../out/tree/"])
def test_a_tree_is_removed_with_one_grant(box, tree):
    box.write("~/out/tree/a/b")
    box.write("~/out/tree/c")
    assert follow(box, f"rm -r {tree}") == "--allow-write ~/out/tree"
    assert os.listdir(box.path("~/out")) == []


def test_a_tools_cache_gets_its_preset_first_and_once(box):
    box.mkdir("~/.npm")
    script = 'cache=${npm_config_cache:-~/.npm}; mkdir $cache/a $cache/b'
    lines = fail(box, f"touch ~/other || true; {script}").summary.splitlines()
    assert len(lines) == 2 and lines[0].endswith("and 1 more like it; allow it with --preset npm")
    assert follow(box, script) == "--preset npm"
    assert os.listdir(box.path("~/.npm")) == []


def test_a_host_gets_its_preset_or_its_name(box, net):
    net.add_name("registry.npmjs.org", A=[net.ALLOWED])
    assert follow(box, "curl -fsS http://registry.npmjs.org/ok") == "--preset npm"
    assert follow(box, "curl -fsS http://other.test/ok") == "--allow-domain other.test"


def test_a_write_above_the_working_directory_gets_the_project(box):
    box.repo()
    assert follow(box, "echo >b; git add b", cwd=box.mkdir("sub")) == "--project"


def test_a_socket_is_named_unless_it_is_an_agents(box):
    script = "python3 -Sc 'import socket; socket.socket(socket.AF_UNIX).connect(\"../s\")'"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.path("~/s")))
        server.listen()
        assert follow(box, script) == "--allow-socket ~/s"
        box.env["SSH_AUTH_SOCK"] = str(box.path("~/s"))
        assert follow(box, script) == "--preset ssh-agent"


def test_a_denied_env_file_is_blanked(box):
    box.write(".env", "KEY=secret")
    advice = follow(box, 'text=$(cat .env); test -z "$text"', flags=["--deny-read", "**/.env"])
    assert advice == "--blank-read ~/project/.env"


@pytest.mark.parametrize("folder, advice", [("trash", "trash"),
                                            ("$(mktemp -d tmp.XXXXXXXX)", "tmp.*")])
def test_hooks_in_a_new_repository_get_a_throwaway_folder(box, folder, advice):
    script = f"r={folder}/r; git init -q $r; echo true >$r/.git/hooks/pre-commit"
    assert follow(box, script, "rm -rf trash tmp.*") == f"--throwaway ~/project/{advice}"
    box.repo()
    assert "--throwaway" not in fail(box, "echo true >.git/hooks/pre-commit").summary


@pytest.mark.parametrize("script", ["cat ~/.aws/config", 'head "$HOME/.aws/config"',
                                    "dd status=none if=../.aws/config",
                                    "python3 -Sc 'open(\"../.aws/config\")'"])
def test_a_hidden_file_in_the_arguments_is_named(box, script):
    box.write("~/.aws/config", "made-up")
    assert follow(box, script) == "--allow-read ~/.aws/config"
    assert box.inside(f"{script} || true").summary == ""


def test_a_programs_hidden_store_is_named(box):
    box.write("~/.kube/config", "made-up")
    box.write("kubectl", "#!/bin/sh\ncat ~/.kube/config", 0o755)
    assert follow(box, "A=b timeout 9 ./kubectl get pods") == "--allow-read ~/.kube"
    assert fail(box, "test kubectl = sudo").summary == ""


def test_a_hidden_program_is_named(box, read_mode):
    box.write("~/tools/run", "#!/bin/sh\n", 0o755)
    advice = follow(box, "~/tools/run", flags=["--deny-read", "~/tools"])
    assert advice == "--allow-read ~/tools/run"


@pytest.mark.parametrize("script, reason", [
    ("cat ~/.ssh/id_ed25519", "--preset ssh-agent"), ("cat ~/.ssh/work", "--preset ssh-agent"),
    ("cat ~/.gnupg/private-keys-v1.d/a.key", "--preset gpg"),
    ("cat ~/.aws/login.pem", "private key"), ("mktemp ~/XXXXXXtmp123", "temporary"),
    ("touch ~/.local/bin/tool", "undo the sandbox"), ("mkdir ~/lib/__pycache__", "interpreter"),
])
def test_no_key_random_name_or_code_is_ever_advised(box, script, reason):
    for name in ".ssh/id_ed25519", ".ssh/work", ".gnupg/private-keys-v1.d/a.key", ".aws/login.pem":
        box.write(f"~/{name}", KEY)
    box.mkdir("~/.local/bin")
    box.mkdir("~/lib")
    summary = fail(box, script).summary
    assert reason in summary and "--allow-" not in summary


def test_a_run_cannot_steer_the_advice_to_more_than_it_seems(box):
    box.write("~/.fzf.bash")
    box.write("~/.aws/login", KEY)
    box.mkdir("~/work")
    script = "touch ~/.fzf.lock ~/work.lock; mkdir -p ~/.config/../work; stile explain read ~/.aws"
    result = box.run("bash", "-c", script, audit=True, status=1)
    assert "holds a private key" in result.stdout and "--allow-read" not in result.stdout
    assert "the glob matches another file" in result.summary and ".." not in result.summary
    settings = json.loads(box.stile("suggest", box.log).stdout)
    assert settings["filesystem"] == {"allowWrite": ["~/work.lock"]}


@pytest.mark.parametrize("script", [
    "cat ~/.aws/credentials", "echo >~/.aws/config", "echo >~/.bashrc", "touch ~/.netrc.lock",
    "echo >.mcp.json", "touch ~/.m2/settings.lock", "touch ~/.my.lock", "touch ~/tool",
    "echo >~/other/.git/hooks/pre-commit", "mktemp ~/keys/tmp.XXXXXXXX", "echo >~/.toolrc",
])
def test_a_script_cannot_ask_for_credentials_or_for_what_runs_outside(box, script):
    box.write("~/.aws/credentials", "made-up")
    box.write("~/keys/deep/deploy", KEY, 0o600)
    for folder in ".m2", "tool/lib/site-packages", "other/.git/hooks":
        box.mkdir(f"~/{folder}")
    box.write("job", script)
    summary = box.run("bash", "job", audit=True, status=1).summary
    assert "no grant is advised" in summary and "allow it" not in summary
    assert json.loads(box.stile("suggest", box.log).stdout) == {"defaultProfile": True}


@pytest.mark.parametrize("script, question, advice", [
    ("echo >.mcp.json", ["write", ".mcp.json"], "--allow-protected .mcp.json"),
    ("cat ~/.netrc", ["read", "../.netrc"], "--allow-read ~/.netrc"),
])
def test_a_grave_grant_is_shown_to_a_user_who_names_the_file(box, script, question, advice):
    box.write("~/.netrc")
    told = box.stile("explain", *question, status=1).stdout
    assert advice in told.replace(str(box.home), "~")
    assert follow(box, script) == advice


def test_a_safe_folder_does_not_carry_a_protected_name_along(box):
    box.mkdir("~/out")
    box.write("job", "touch ~/out/a.lock ~/out/.mcp.json")
    first, second = box.run("bash", "job", status=1).summary.splitlines()
    assert first.endswith(f"--allow-write {box.path('~/out')}") and "no grant is advised" in second


def test_a_key_deep_in_a_hidden_folder_keeps_the_folder_from_being_advised(box):
    box.write("~/.kube/certs/client", KEY)
    box.write("kubectl", "#!/bin/sh\nexit 1", 0o755)
    summary = fail(box, "./kubectl").summary
    assert "holds a private key" in summary and "--allow-" not in summary


@pytest.mark.parametrize("name", [".Abcdef1", "tmp.Abcdef1"])
def test_a_throwaway_glob_covers_nothing_older_than_the_run(box, name):
    box.repo()
    box.repo("tmp.mine")
    summary = fail(box, f"git init -q {name}; echo >{name}/.git/hooks/pre-commit").summary
    assert "git hooks" in summary and "--throwaway" not in summary


def test_a_name_cannot_pass_for_advice(box):
    summary = fail(box, "touch ~/'a; allow it with --allow-read .ssh #'").summary
    assert "reads like advice" in summary and "allow it" not in summary


@pytest.mark.parametrize("name", ["a'; touch pwned; '", "$(touch pwned)`touch pwned`",
                                  "a\n\x1b[2J\\"])
def test_advice_stays_one_word_in_a_shell(box, name):
    path = box.mkdir("~/out") / name
    advice = re.search("allow it with (.*)", box.run("touch", path, status=1).summary)[1]
    box.write("words", f"printf '%s\\0' {advice}")
    flags = box.outside("bash words").stdout.split("\0")[:-1]
    assert len(flags) == 2 and absent(box.path("pwned"))
    box.run("touch", path, flags=flags)
    assert path.exists()


@pytest.mark.parametrize("backend", ["auto", "ptrace"])
def test_a_refused_call_is_logged_and_explains_a_failure(box, backend):
    flags = [] if backend == "auto" or box.is_traced() else ["--backend", backend]
    code = """
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
for call in lambda: libc.unshare(0x10000000), lambda: libc.chroot(b"."), \\
        lambda: libc.ioctl(0, 0x7701, 0), lambda: libc.socket(40, 1, 0):
    assert call() == -1
    print(errno.errorcode[ctypes.get_errno()])
sys.exit(int(sys.argv[1]))"""
    passed = box.python(code, "0", flags=flags, audit=True)
    assert passed.stdout.split() == ["EPERM", "EPERM", "ENOTTY", "EAFNOSUPPORT"]
    assert passed.summary == ""
    assert [record["call"] for record in box.audit(op="call", verdict="deny")] == [
        "unshare", "chroot", "ioctl", "socket"]
    assert "unshare" in box.stile("log", "--denied", box.log).stdout
    summary = box.python(code, "1", flags=flags, status=1).summary
    for word in "namespace", "cannot mount", "request 0x7701", "family 40":
        assert word in summary


def test_a_signal_to_an_outside_process_is_explained(box):
    other = box.spawn("sleep", "60")
    assert f"refused signal process {other.pid}" in box.inside(f"no 'kill {other.pid}'").summary
    assert box.inside(f"no 'kill -0 {other.pid}'; sleep 60 & kill $!").summary == ""
    assert "outside the run" in fail(box, f"kill -0 {other.pid}").summary


def test_a_set_user_id_program_is_explained(box):
    assert os.stat("/usr/bin/su").st_mode & 0o4000
    summary = fail(box, "su --no-such-option").summary
    assert ("set-user-ID" in summary) == (box.outside("id -u").stdout != "0\n")


def test_a_passing_command_is_told_only_of_real_refusals(box):
    box.write("~/lib/module.py", "x = 1")
    box.repo("~/source")
    probes = ("PYTHONDONTWRITEBYTECODE= PYTHONPATH=~/lib python3 -Sc 'import module'\n"
              "git clone -q ~/source copy; unshare --user true || true\n")
    summary = box.inside(probes + "touch ~/real || true").summary
    assert len(summary.splitlines()) == 1 and "/real: " in summary
    assert absent(box.path("~/lib/__pycache__"), box.path("~/real"))


def test_a_sessions_command_is_told_of_probes_only_if_it_fails(box):
    flags = ["--session", "day"]
    try:
        assert box.inside("unshare --user true || true", flags=flags).summary == ""
        assert "namespace" in fail(box, "unshare --user true", flags=flags).summary
    finally:
        box.stile("session", "end", "day")


def test_the_summary_why_explain_and_suggest_agree(box):
    box.mkdir("~/out")
    script = "! git config -f ~/settings a.b c; stile why; ! stile explain write ~/settings.lock"
    result = box.inside(script, audit=True)
    advice = re.search("allow it with .*", result.summary)[0]
    assert result.stdout.count(advice) == 2
    settings = box.stile("suggest", box.log).stdout
    assert json.loads(settings)["filesystem"] == {"allowWrite": ["~/settings", "~/settings.*"]}
    box.inside("git config -f ~/settings a.b c", flags=["-s", settings])


def test_gpu_ioctls_reach_the_kernel_and_the_consoles_do_not(box):
    """On a closed descriptor the kernel says EBADF, and stile ENOTTY."""
    passing = [0x80084b01, 0x40104b16, 0xc0284b16, 0xc00c4701, 0xc0406400, 0x40086200, 0xc0086202,
               0xc0303e03]
    refused = [0x4b47, 0x4b49, 0xc0306201, 0x40086205]
    out = box.python("""
        import ctypes, errno, sys
        libc = ctypes.CDLL(None, use_errno=True)
        for request in sys.argv[1:]:
            libc.ioctl(99, ctypes.c_ulong(int(request)), 0)
            print(errno.errorcode[ctypes.get_errno()])""", *map(str, passing + refused)).stdout
    assert out.split() == ["EBADF"] * len(passing) + ["ENOTTY"] * len(refused)


def test_under_claude_code_advice_names_a_key_and_no_temporary_name(box):
    claude = Session(box)
    box.mkdir("~/out")
    told = claude.run("echo >~/out/a.txt.tmp.4242.0a1b2c3d4e5f", status=1).stderr
    assert f'adding "{box.path("~/out")}" to sandbox.filesystem.allowWrite' in told
    told = claude.run("mkdir ~/.npm", status=1).stderr
    assert 'adding "npm" to stile.presets' in told


def test_a_grant_that_managed_settings_lock_is_not_advised(box):
    use_private_etc(box)
    box.write("~/.aws/config")
    put(box, "~/etc/claude-code/managed-settings.json",
        sandbox={"network": {"allowManagedDomainsOnly": True},
                 "filesystem": {"allowManagedReadPathsOnly": True}})
    with socket.create_server(("127.0.0.2", 0)) as server:
        line = ": </dev/tcp/{}/{} || cat ~/.aws/config".format(*server.getsockname())
        summary = fail(box, line, flags=["--claude"]).summary
    assert summary.count("only the managed settings") == 2 and "--allow-" not in summary
