"""The public half of ~/.ssh, --allow-socket, and the presets ssh-agent and gpg."""

import errno
import shutil
from socket import AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, socket as Socket

import pytest

from everyday.agents import gpg_key, start_ssh_agent  # noqa: F401
from harness import absent, wait_for

# flake8: noqa: F811

SSH = ["--preset", "ssh-agent"]
GPG = ["--preset", "gpg"]
needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH's client and server")


@pytest.fixture(autouse=True)
def default(box):
    box.settings = None


@pytest.mark.parametrize("mode", [[], ["--deny-read", "**/.nothing"]], ids=["kernel", "supervisor"])
def test_what_ssh_reads_is_public_but_no_secret(box, mode):
    box.flags = mode
    box.write("~/dotfiles/ssh", 'Include conf.d/* config\r\n UserKnownHostsFile="~/.ssh/my hosts"\n'
                                "Include ~/.netrc\n")
    for name in ".ssh/conf.d/work", ".ssh/my hosts", ".ssh/keys/a.pub", ".ssh/password", ".netrc":
        box.write(f"~/{name}", "text\n")
    for name in "odd.pub", "conf.d/key":
        box.write(f"~/.ssh/{name}", "ssh-ed25519 AAAA\n-----BEGIN OPENSSH PRIVATE KEY-----\n")
    box.outside("cd ~/.ssh; ln -s ../dotfiles/ssh config; ln -s password a.pub; ln -s ../.netrc b.pub")
    box.inside("""cd ~/.ssh; cat config conf.d/work 'my hosts' keys/a.pub
        for name in odd.pub conf.d/key password a.pub b.pub ../.netrc; do no "cat $name"; done""")
    box.inside("cat ~/.ssh/config; no 'cat ~/.ssh/keys/a.pub'", flags=["--deny-read", "~/.ssh/keys"])
    for denied in "~/.ssh/config", "~/dotfiles", "~/**/ssh":
        box.refused("cat ~/.ssh/config", flags=["--deny-read", denied])
    box.refused("echo >>ssh", cwd=box.path("~/dotfiles"))
    if not mode:
        assert "no read deny is a glob" in box.stile("policy").stdout


@needs_ssh
def test_ssh_agent(box, socket_mode):
    socket = start_ssh_agent(box)
    box.refused("ssh-add -l")
    box.inside("ssh-add -l", flags=["--allow-socket", str(socket)])
    sign = "echo a | ssh-keygen -Y sign -n a -f ~/.ssh/id_ed25519; no 'cat ~/.ssh/id_ed25519'"
    box.inside(f"{sign}; no 'rm {socket}'", flags=SSH)
    result = box.inside("no 'ssh-add -D'; ssh-keygen -qt ed25519 -N '' -f new; no 'ssh-add new'",
                        flags=SSH)
    assert "only lists keys and signs" in result.summary
    assert len(box.outside("ssh-add -l").stdout.splitlines()) == 1
    box.inside("ssh-add new", flags=[*SSH, "--allow-socket", str(socket)])
    del box.env["SSH_AUTH_SOCK"]
    assert "names an agent" in box.inside("true", flags=SSH).summary
    box.outside(f"ln -s {socket} ~/link; echo 'IdentityAgent %d/link' >~/.ssh/config")
    box.inside("SSH_AUTH_SOCK=~/link ssh-add -l", flags=SSH)


@needs_ssh
def test_connections_to_the_agent_are_capped_and_bad_messages_end_them(box):
    start_ssh_agent(box)
    result = box.python("""if True:
        import os, socket
        def connect():
            client = socket.socket(socket.AF_UNIX)
            return client, client.connect_ex(os.environ["SSH_AUTH_SOCK"])
        clients = [connect() for _ in range(257)]
        assert [bool(error) for _, error in clients] == [False] * 256 + [True]
        for (client, _), length in zip(clients, (0, 2**32 - 1)):
            client.send(length.to_bytes(4, "big"))
            assert client.recv(1) == b""
        """, flags=SSH)
    assert "limit of 256" in result.summary


@needs_ssh
def test_a_link_to_another_socket_or_a_folder_grants_nothing(box):
    socket = start_ssh_agent(box, "~/daemon")
    box.outside("ln -s daemon ~/link")
    for value in box.path("~/link"), box.home:
        box.refused(f"SSH_AUTH_SOCK={socket} ssh-add -l", flags=SSH, env={"SSH_AUTH_SOCK": str(value)})


def test_a_server_that_is_no_ssh_agent_gets_nothing_from_the_run(box, gpg_key):
    main = box.outside("gpgconf --list-dirs agent-socket").stdout.strip()
    box.outside(f"ln -s {main} ~/link")
    box.env["SSH_AUTH_SOCK"] = str(box.path("~/link"))
    send = f"""if True:
        import contextlib, os, socket
        client = socket.socket(socket.AF_UNIX)
        client.connect(os.environ["SSH_AUTH_SOCK"])
        request = b"\\x0d\\nKILLAGENT\\n"
        with contextlib.suppress(ConnectionError):
            client.sendall(len(request).to_bytes(4, "big") + request)
            while client.recv(999):
                pass
        """
    ask = "gpg-connect-agent --no-autostart 'GETINFO pid' /bye"
    box.python(send, flags=SSH)
    assert box.outside(ask).stdout.startswith("D ")
    box.python(send, flags=["--allow-socket", main])
    wait_for(lambda: not box.outside(f"{ask} || true").stdout.startswith("D "))


@pytest.mark.parametrize("kind", [SOCK_DGRAM, SOCK_SEQPACKET])
def test_the_preset_allows_only_streams(box, kind):
    path = box.path("~/agent")
    connect = f"""import socket
print(socket.socket(socket.AF_UNIX, {kind:d}).connect_ex("{path}"))"""
    with Socket(AF_UNIX, kind) as server:
        server.bind(str(path))
        path.chmod(0o777)
        if kind == SOCK_SEQPACKET:
            server.listen()
        box.env["SSH_AUTH_SOCK"] = str(path)
        assert int(box.python(connect, flags=SSH).stdout) == errno.EPROTOTYPE
        assert int(box.python(connect, flags=["--allow-socket", str(path)]).stdout) == 0


@pytest.mark.skipif(not shutil.which("gpg-agent"), reason="needs GnuPG")
def test_a_gnupg_home_that_a_run_made_starts_no_agent_and_gives_no_secret(box):
    box.write("~/.ssh/id_ed25519", "secret")
    box.env["GNUPGHOME"] = str(box.path("g"))
    box.inside("""mkdir -m700 g; ln -s ~/.ssh/id_ed25519 g/pubring.gpg
                  echo "log-file $HOME/log" >g/gpg-agent.conf""")
    try:
        result = box.inside('no "cat $GNUPGHOME/pubring.gpg"', flags=GPG)
        assert "gpg-agent was not started" in result.summary and absent(box.path("~/log"))
        box.outside("gpgconf --launch gpg-agent")
        assert not box.inside("gpg-connect-agent 'GETINFO version' /bye | grep OK", flags=GPG).summary
    finally:
        box.outside("gpgconf --kill gpg-agent")


@pytest.mark.parametrize("gpg_key", ["~/.gnupg", "~/moved"], indirect=True)
def test_gpg_signs_and_gives_no_key_away(box, gpg_key):
    assert box.outside("gpg --export-secret-keys -a").stdout
    box.outside("gpgconf --kill gpg-agent")
    box.refused("echo a | gpg --clearsign")
    result = box.inside("echo a | gpg --clearsign >a.asc; gpg --verify a.asc", flags=GPG)
    assert "[ultimate]" in result.stderr and not result.summary
    assert not box.inside("gpg --export-secret-keys -a || true", flags=GPG).stdout
    box.refused(f"cat {gpg_key}/private-keys-v1.d/*", f"touch {gpg_key}/gpg-agent.conf",
                "gpg-connect-agent 'OPTION ttyname=/dev/null' /bye | grep OK", flags=GPG)
    box.write(f"{gpg_key}/gpg.conf", "armor\npassphrase made-up\n")
    assert box.inside('cat "$GNUPGHOME/gpg.conf"', flags=GPG).stdout.split() == ["armor"]
    box.refused("gpg -k ann", flags=[*GPG, "--deny-read", f"{gpg_key}/pubring.kbx"])
    try:
        box.inside("echo a | gpg --clearsign", flags=[*GPG, "--session", "s"])
    finally:
        box.stile("session", "end", "s")
    assert box.outside("gpg-connect-agent --no-autostart 'GETINFO pid' /bye").stdout.startswith("D ")


@needs_ssh
def test_gpg_agent_as_ssh_agent(box, gpg_key):
    socket = box.outside("gpgconf --list-dirs agent-ssh-socket; gpgconf --kill gpg-agent").stdout
    result = box.inside("ssh-add -l || true", flags=SSH, env={"SSH_AUTH_SOCK": socket.strip()})
    assert "has no identities" in result.stdout
