"""An ssh-agent and a gpg-agent of the box's user, each with one key."""

import shutil

import pytest
from harness import wait_for


def start_ssh_agent(box, name="~/agent"):
    socket = box.path(name)
    box.spawn("ssh-agent", "-D", "-a", str(socket))
    wait_for(socket.exists)
    box.env["SSH_AUTH_SOCK"] = str(socket)
    box.outside("mkdir -m700 ~/.ssh; cd ~/.ssh; ssh-keygen -qt ed25519 -N '' -f id_ed25519; "
                "ssh-add -q id_ed25519")
    return socket


@pytest.fixture(params=["~/.gnupg"])
def gpg_key(box, request):
    """Gives the GnuPG home."""
    if not shutil.which("gpg-agent"):
        pytest.skip("needs GnuPG")
    home = box.path(request.param)
    if request.param != "~/.gnupg":
        box.env["GNUPGHOME"] = str(home)
    box.outside(f"mkdir -m700 {home}; gpg -q --batch --passphrase '' "
                "--quick-generate-key 'Ann <ann@example.test>' ed25519 sign never")
    yield home
    box.outside("gpgconf --kill all")
