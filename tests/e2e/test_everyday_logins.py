"""The recipes that sign, log in over ssh, or keep a folder in /tmp."""

import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from everyday.agents import gpg_key, start_ssh_agent  # noqa: F401
from everyday.fixtures import everyday_network, git_on_path, recipes, slow  # noqa: F401

# flake8 takes an imported fixture that a test names for a redefinition.
# flake8: noqa: F811

pytestmark = slow


def do_signing(box, recipes, job):
    recipes.do(job, lambda _: box.outside("git verify-commit HEAD; git diff --quiet"),
               lambda: box.outside("echo more >>a"))


def test_signing_with_ssh(box, recipes, git_on_path):
    start_ssh_agent(box)
    box.repo(".")
    box.outside("""echo "* $(cat ~/.ssh/id_ed25519.pub)" >~/.ssh/allowed_signers
        git config gpg.format ssh; git config user.signingKey ~/.ssh/id_ed25519.pub
        git config gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers""")
    do_signing(box, recipes, "Sign a commit with ssh, and verify it")


def test_signing_with_gpg(box, recipes, git_on_path, gpg_key):
    box.repo(".")
    box.outside("git config user.signingKey ann@example.test")
    do_signing(box, recipes, "Sign a commit with gpg, and verify it")


@pytest.fixture
def ssh_server(box, recipes):
    """Gives the port of an sshd on allowed.test, which lets the box's user in."""
    start_ssh_agent(box)
    box.outside("ssh-keygen -qt ed25519 -N '' -f ~/host")
    sshd = box.write("~/sshd", f"""#!/bin/sh
        echo "$(id -un):x:$(id -u):$(id -g)::{box.home}:/bin/sh" >~/passwd
        LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=~/passwd NSS_WRAPPER_GROUP=/etc/group \\
        exec /usr/sbin/sshd -if/dev/null -oHostKey=~/host -oStrictModes=no \\
            -oAuthorizedKeysFile={shlex.quote(str(box.home))}/.ssh/id_ed25519.pub""", 0o755)

    def serve():
        while True:
            try:
                connection = listener.accept()[0]
            except OSError:
                return
            with connection:
                box.spawn(str(sshd), stdin=connection, stdout=connection, stderr=subprocess.DEVNULL)

    with recipes.net.socket(side="far") as listener:
        listener.bind((recipes.net.ALLOWED, 0))
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        yield listener.getsockname()[1]
        listener.shutdown(2)
        thread.join()


def test_pushing_over_ssh(box, recipes, git_on_path, ssh_server):
    box.repo(".")
    box.write("~/.config/stile/settings.json", '{"network": {"allowedDomains": ["allowed.test"]}}')
    box.write("~/.ssh/config", f"""Host work
        HostName allowed.test
        Port {ssh_server}
        IdentityFile {box.home}/.ssh/id_ed25519
        IdentitiesOnly yes
        UserKnownHostsFile {box.home}/.ssh/known_hosts
        ControlMaster auto
        ControlPath {box.home}/.ssh/control
        """)
    # ssh finds its files by the account's home, and not by $HOME.
    box.env["GIT_SSH_COMMAND"] = f"ssh -F {box.home}/.ssh/config"
    box.outside(f"""echo "[allowed.test]:{ssh_server} $(cat ~/host.pub)" >~/.ssh/known_hosts
        git init -q --bare ~/remote; git remote add origin work:remote; git push -qu origin HEAD""")
    recipes.do("Pull and push over ssh",
               lambda _: box.outside('git -C ~/remote cat-file -e "$(git rev-parse HEAD)"'),
               lambda: box.outside("git commit -q --allow-empty -m more"))


@pytest.fixture
def fixed_folders(box):
    """Tools name these after the user, so a test can have them only if nobody else does."""
    user, name = box.outside("id -u; id -un").stdout.split()
    folders = {"tmux": Path(f"/tmp/tmux-{user}"), "java": Path(f"/tmp/hsperfdata_{name}")}
    taken = []

    def take(tool):
        if folders[tool].exists():
            pytest.skip(f"{folders[tool]} is in use")
        taken.append(folders[tool])
        return folders[tool]

    yield take
    for folder in taken:
        shutil.rmtree(folder, ignore_errors=True)


def test_tmux(box, recipes, fixed_folders):
    folder = fixed_folders("tmux")
    box.env["SHELL"] = "/bin/sh"
    recipes.do("Start a tmux server", lambda _: box.outside(f"test -S {folder}/default"))


def test_java(box, recipes, fixed_folders):
    folder = fixed_folders("java")
    box.write("Main.java", f"""class Main {{ public static void main(String[] words) {{
        System.exit(new java.io.File("{folder}/" + ProcessHandle.current().pid()).exists() ? 0 : 1);
    }} }}""")
    recipes.do("Run a Java program")
