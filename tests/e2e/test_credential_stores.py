"""The credential stores that the default profile hides, wherever they really are."""

import json
import os
import re

import pytest

from harness import absent
from harness.site import ROOT

LIST = json.loads(re.sub(r"(?m)^ *//.*$", "", (ROOT / "policy/rules/credentials.json").read_text()))
VARIABLES = LIST.pop("variables")
STORES = [f"{folder}/{name}" for section in LIST.values() for folder, names in section.items()
          for name in names if folder.startswith("~")]
NEEDED = ["~/.npmrc", "~/.yarnrc.yml", "~/.config/pip/pip.conf", "~/.config/pypoetry/auth.toml",
          "~/.cargo/config.toml", "~/.m2/settings.xml", "~/.gradle/gradle.properties",
          "~/.nuget/NuGet/NuGet.Config", "~/.bundle/config", "~/.config/composer/auth.json",
          "~/.hex/hex.config", "~/.condarc", "~/.config/git/config"]
READABLE = """
import sys
for path in sys.argv[1:]:
    try:
        open(path).close()
        print(path)
    except PermissionError:
        pass
"""
SUPERVISED = ["--deny-read", "**/.nothing"]


@pytest.fixture(autouse=True)
def default(box):
    box.settings = None


@pytest.fixture(params=[[], SUPERVISED], ids=["kernel", "supervisor"])
def both_modes(box, request):
    box.flags = request.param


def make(box, *names):
    for name in names:
        box.path(name).parent.mkdir(parents=True, exist_ok=True)
        box.path(name).write_text("made-up")
    return [str(box.path(name)) for name in names]


def readable(box, paths, **options):
    return box.python(READABLE, *paths, **options).stdout.splitlines()


def survey(box, *flags):
    return json.loads(box.stile("policy", "--json", *flags).stdout)


@pytest.mark.parametrize("flags", [[], SUPERVISED, ["--claude"], ["--allow-write", "~"]])
def test_every_store_is_hidden_and_what_builds_need_is_not(box, flags):
    stores, needed = make(box, *STORES), make(box, *NEEDED)
    assert len(box.python_outside(READABLE, *stores).stdout.splitlines()) == len(stores) > 200
    assert readable(box, stores + needed, flags=flags) == needed


def test_the_manual_names_the_files_that_stay_readable():
    manual = (ROOT / "docs/settings.md").read_text()
    assert [name for name in NEEDED if f"`{name}`" not in manual] == []


def test_the_kernel_judges_reads_and_the_listing_is_short(box):
    box.mkdir("~/.cache")
    flags = "--allow-write", "~/.cache"
    box.env.update(CARGO_HOME=box.path(".cargo"), XDG_CONFIG_HOME="/tmp/stile-test-absent")
    assert survey(box, *flags)["reads"]["checkedBy"] == "kernel"
    make(box, "~/.aws/config")
    text = box.stile("policy").stdout
    assert "~/.aws" in text and "~/.kube" not in text and "absent credential stores" in text
    assert "~/.kube" in [rule["rule"] for rule in survey(box)["rules"]]
    make(box, *(name for name in STORES if name != "~/.ssh" and name != "~/.aws"), "~/.ssh/a.pub")
    assert survey(box)["reads"]["checkedBy"] == "kernel"


def test_a_store_that_appears_during_the_run_is_hidden(box, both_modes):
    box.mkdir("~/.codex")
    names = "~/.aws/config", "~/.codex/auth.json", "~/.config/doctl/config.yaml"
    job = box.start_script("echo ready; read -r; " + "; ".join(f"no 'cat {n}'" for n in names))
    assert job.readline() == "ready"
    make(box, *names)
    assert job.wait(input="\n").status == 0


def test_symlinks_in_a_store_are_followed(box, both_modes):
    hidden = make(box, "~/dot/aws", "~/dot/age", "~/dot/keys/id", "~/dot/codex")
    others = make(box, "~/dot/vimrc", "file")
    box.outside("""cd; mkdir -p .aws .ssh .config/sops/age .codex
        ln -s ../dot/aws .aws/credentials; ln -s ~/dot/age .config/sops/age/keys.txt
        ln -s ~/dot/keys .ssh/keys; ln -s ../dot/codex .codex/auth.json
        ln -s /dev/null .bash_history; ln -s ~ .aws/home; ln -s /usr/bin/python3 .aws/tool
        ln -s loop .aws/loop; ln -s /tmp/stile-test-absent .ssh/agent""")
    others.append("/dev/null")
    assert readable(box, hidden + others) == others
    flags = ["--allow-read", "~/.aws", "--allow-write", "~/.codex"]
    assert readable(box, hidden, flags=flags) == [hidden[0], hidden[3]]


@pytest.mark.parametrize("target", ["/usr", "/etc", "/etc/ssl/certs/ca-certificates.crt"])
def test_no_link_or_variable_hides_what_every_program_needs(box, target):
    needed = ["/bin/sh", "/etc/passwd", "/etc/ssl/certs/ca-certificates.crt"]
    hidden = make(box, "~/.aws/credentials")
    box.path("~/.aws/link").symlink_to(target)
    assert readable(box, hidden + needed, env={"HISTFILE": target}) == needed


def test_a_run_cannot_cut_the_way_to_a_linked_secret(box):
    make(box, "keys/aws")
    box.outside("mkdir ~/.aws; ln -s keys/aws current; ln -s ~/project/current ~/.aws/credentials")
    box.refused("rm current", "mv keys k", "cat keys/aws", "echo x >keys/aws")
    assert box.read("~/.aws/credentials") == "made-up"
    box.inside("cat keys/aws; rm current", flags=["--allow-write", "~/.aws"])


def test_every_variable_is_followed(box):
    paths = []
    for key, usual in VARIABLES.items():
        name = key.split("/")[0]
        box.env[name] = box.top / "moved" / name
        below = [store[len(usual):] for store in STORES if f"{store}/".startswith(f"{usual}/")]
        assert below or not usual, key
        paths += make(box, *(f"{box.top}/moved/{key}{rest}" for rest in (below if usual else [""])))
    beside = make(box, box.top / "moved/CARGO_HOME/config.toml")
    assert readable(box, paths + beside) == beside
    assert readable(box, paths, flags=["--allow-write", box.env["CODEX_HOME"]]) == [
        path for path in paths if "/CODEX_HOME/" in path]


def test_odd_values_of_variables(box):
    hidden = make(box, "~/a", "~/b", "key.json", "~/history", "~/run/containers/auth.json")
    box.env.update(KUBECONFIG=f"{hidden[0]}::{hidden[1]}", HISTFILE="~/history", NETRC="/dev/null",
                   GOOGLE_APPLICATION_CREDENTIALS="key.json", GH_CONFIG_DIR=box.home, GNUPGHOME="",
                   XDG_CONFIG_HOME=".", PGPASSFILE="/" + "x" * 5000, AZURE_CONFIG_DIR="/",
                   XDG_RUNTIME_DIR=box.path("~/run"))
    others = make(box, "gh/file", "~/c") + ["/dev/null"]
    assert readable(box, hidden + others) == others


@pytest.mark.parametrize("cwd, grant", [("~/.config", []), ("~/project", ["--allow-write", "~"]),
                                        ("~/project", ["--allow-write", "~/.config/*/**"])])
def test_a_broad_grant_uncovers_nothing(box, cwd, grant):
    path, _ = make(box, "~/.config/gh/hosts.yml", "~/.config/other/file")
    result = box.inside(f"""echo x >~/.config/other/file
        no 'echo x >{path}'; no 'cat {path}'; no 'rm {path}'; no 'mv ~/.config/other/file {path}'
        no 'mv ~/.config/gh ~/.config/x'; no 'mkdir ~/.config/gcloud'
        no 'mv ~/.config/other ~/.config/gcloud'""", cwd=cwd, flags=grant)
    assert box.read(path) == "made-up" and absent(box.path("~/.config/gcloud"))
    assert "a credential store" in result.summary and f"--allow-write {path}" in result.summary
    box.inside(f"echo x >{path}; cat {path}", cwd=cwd, flags=[*grant, "--allow-write", path])


def test_a_folder_cannot_bring_a_store_along_or_take_one_away(box):
    make(box, "~/.docker/config.json", "~/new/credentials.toml")
    box.refused("mv ~/.docker ~/d", "mv ~/new ~/.cargo", flags=["--allow-write", "~"])
    box.inside("rm ~/new/*; mv ~/new ~/.cargo", flags=["--allow-write", "~"])


@pytest.mark.parametrize("flags", [
    [], ["--claude"], ["-s", '{"defaultProfile": true, "filesystem": {"allowWrite": ["."]}}']])
@pytest.mark.parametrize("cwd", ["~/.ssh", "~/.ssh/work"])
def test_a_run_started_in_a_store_cannot_use_it(box, cwd, flags):
    path, = make(box, f"{cwd}/id")
    result = box.refused("cat id", "echo x >id", "touch new", cwd=cwd, flags=flags)
    assert box.read(path) == "made-up" and "in the credential store ~/.ssh" in result.summary
    box.inside("cat id; touch new", cwd=cwd, flags=[*flags, "--allow-write", box.path(cwd)])


def test_only_an_agents_own_folder_uncovers_what_is_in_it(box):
    paths = make(box, "~/.codex/auth.json", "~/.pi/agent/auth.json", "~/.cargo/credentials.toml",
                 "~/.claude/.credentials.json", "~/.local/share/opencode/auth.json")
    flags = [f"--allow-write=~/{name}"
             for name in (".codex", ".pi/agent", ".cargo", ".claude", ".local/share")]
    assert readable(box, paths, flags=flags) == [paths[0], paths[1], paths[3]]
    assert readable(box, paths, flags=["--claude", *flags]) == paths[:2]
    assert readable(box, paths, cwd="~/.codex") == []
    assert readable(box, paths, flags=[flags[0], "--deny-read", paths[0]]) == []
    assert survey(box, flags[0])["reads"]["checkedBy"] == "kernel"
    box.inside("cd ~/.codex; echo new >draft; mv draft auth.json; mkdir sessions", flags=flags[:1])
    assert box.read(paths[0]) == "new\n"


def test_the_claude_code_preset_keeps_its_own_login(box):
    box.inside('cd "$CLAUDE_CONFIG_DIR"; echo x >.credentials.json; echo x >settings.json',
               flags=["--preset", "claude-code"])
    box.inside('cat "$CLAUDE_CONFIG_DIR/.credentials.json"', flags=["--preset", "claude-code"])


def test_the_public_files_of_ssh_stay_readable(box, both_modes):
    public = make(box, "~/.ssh/known_hosts", "~/.ssh/allowed_signers", "~/.ssh/id.pub",
                  "~/.ssh/config")
    private = make(box, "~/.ssh/id", "~/.ssh/folder.pub/id", "~/.ssh/old")
    box.outside("cd ~/.ssh; ln -s id soft.pub; ln old hard.pub")
    private += [box.path("~/.ssh/soft.pub"), box.path("~/.ssh/hard.pub")]
    assert readable(box, public + private) == public
    assert readable(box, public, flags=["--deny-read", "~/.ssh"]) == []
    assert readable(box, public, flags=["--deny-read", "~"]) == []
    box.refused("echo x >~/.ssh/known_hosts", flags=["--allow-write", "~"])


@pytest.mark.as_root
def test_the_accounts_own_home_and_a_containers_secrets(box):
    """Both are made up, in a mount namespace of the test's own."""
    unshare = ["unshare", "--mount"] + (["--map-root-user"] if os.getuid() else [])
    if box.execute(*unshare, "true", status=None).status:
        pytest.skip("needs a mount namespace")
    token = "secrets/kubernetes.io/serviceaccount/token"
    key, other, *_ = make(box, box.top / "real/.ssh/id", box.top / "real/notes",
                          box.top / "run" / token, box.top / "run/secrets/db")
    passwd = box.write(box.top / "passwd", f"root:x:0:0::{box.top}/real:/bin/sh\n")
    paths = key, other, "/run/secrets/db", f"/run/{token}"

    def seen(*flags):
        return box.execute(
            *unshare, "sh", "-c", f"""mount --bind {passwd} /etc/passwd &&
                mount -t tmpfs none /run && cp -r {box.top}/run/* /run && exec "$@" """,
            "sh", *box.sandbox(*flags), "--", "python3", "-c", READABLE, *paths).stdout.split()
    assert seen() == [other]
    assert seen("--allow-read", "/run/secrets") == list(paths[1:])
