"""The relay: what it checks, and that clients cannot tell it is there."""

import os
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness.job import alive, wait_for
from harness.peers import Peer, read_all
from harness.sockets import SOCKETS

CLIENT = SOCKETS + r"""
import select, time
def dial(port, host="v4.test"):
    return create_connection((host, int(port)))
def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))
def vector(size, data):
    return len(data).to_bytes(size, "big") + data
def hello(name, padding=0, record_size=16384):
    extensions = b"\0\x15" + vector(2, bytes(padding)) + b"\xfe\x0d" + vector(2, b"encrypted")
    if name:
        extensions += b"\0\0" + vector(2, vector(2, b"\0" + vector(2, name)))
    message = b"\1" + vector(3, b"\3\3" + bytes(33) + b"\0\2\x13\1\1\0" + vector(2, extensions))
    return b"".join(b"\x16\3\1" + vector(2, message[at:at + record_size])
                    for at in range(0, len(message), record_size))
DENIED = b"\x15\3\3\0\2\2\x31"
"""


@pytest.fixture(autouse=True)
def allow(box, net):
    box.networking(allowedDomains=["allowed.test", "v4.test"])


def python(box, code, *args, **options):
    return box.python(CLIENT + "if True:\n" + code, *args, **options)


def start_python(box, code, *args):
    return box.start("python3", "-uS", "-c", CLIENT + "if True:\n" + code, *args)


def relays(job):
    return [pid for pid in job.descendants()
            if Path(f"/proc/{pid}/comm").read_text() == "stile-relay\n"]


def echo(sock):
    while data := sock.recv(65536):
        sock.sendall(data)


@pytest.mark.parametrize("checks", [True, False])
def test_a_neighbour_is_refused_by_server_name_and_by_host(box, net, checks):
    box.networking(requireHostMatch=checks)
    result = box.inside("""
        curl -fsS https://allowed.test/ok; curl -fsS -H 'Host: V4.test.:80' allowed.test/ok
        curl -fs --connect-to ::allowed.test: https://neighbour.test/ok || true
        curl -fs allowed.test/ok --next -fs -H 'Host: neighbour.test' allowed.test/ok || true
        """, audit=True)
    assert result.stdout.count("ok") == (3 if checks else 5)
    assert len(net.seen("sni", name="neighbour.test")) == (not checks)
    assert len(net.seen("http", host="neighbour.test")) == (0 if checks else 2)
    refusals = box.audit(op="connect", verdict="deny", host="neighbour.test", exe="/usr/bin/curl")
    assert [record["port"] for record in refusals] == ([443, 80] if checks else [])
    assert ("--allow-domain neighbour.test:443" in result.summary) == checks


def test_a_hello_is_judged_whole_however_it_comes(box, net):
    with Peer(net, echo) as server:
        python(box, r"""
        for before in b"", b"\0\0\0\x08\x04\xd2\x16\x2f":
            for shape, piece in ((0, 16384), 7), ((0, 1), 9999), ((60000, 999), 9999):
                for name in b"v4.test", b"Allowed.Test.", None, b"neighbour.test", b"v4.test\0":
                    sock, data = dial(sys.argv[1]), hello(name, *shape)
                    sock.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
                    sock.sendall(before)
                    assert sock.recv(len(before), MSG_WAITALL) == before
                    for at in range(0, len(data), piece):
                        sock.sendall(data[at:at + piece])
                    is_bad = name in (b"neighbour.test", b"v4.test\0")
                    assert sock.recv(len(data), MSG_WAITALL) == (DENIED if is_bad else data), name
        """, server.port)


def test_no_record_that_a_server_would_skip_hides_a_hello(box, net):
    with Peer(net, echo) as server:
        python(box, r"""
        for record in b"\x15\3\1\0\2\1\x5a", b"\x14\3\3\0\1\1", b"\x16\3\1\0\0", b"\x17\3\3\0\0":
            sock = dial(sys.argv[1])
            sock.sendall(record + hello(b"neighbour.test"))
            assert sock.recv(99) == DENIED, record
        """, server.port)


def test_a_server_that_speaks_first_is_no_way_round(box, net):
    python(box, r"""
        for parts in ([b"x", b"yz\n"], [hello(b"neighbour.test")],
                      [b"GE", b"T / HTTP/1.1\r\nHost: neighbour.test\r\n\r\n"]):
            sock = dial(2222)
            assert sock.recv(9) == b"hello\n"
            for part in parts:
                sock.sendall(part)
                reply = sock.recv(999)
                assert (reply == part) == (b"neighbour" not in part), reply
        """)


def test_keep_alive_pipelining_and_websocket(box, net):
    python(box, r"""
        get = b"GET /ok HTTP/1.1\r\nHost: %s\r\n\r\n"
        sock = dial(80)
        sock.sendall(b"".join(get % host for host in (b"v4.test", b"10.77.0.2", b"10.77.0.3")))
        lines = read_all(sock).split(b"\n")
        assert [line[9:12] for line in lines if line[:5] == b"HTTP/"] == [b"200", b"200", b"403"]

        sock = dial(80)
        sock.sendall(b"GET /websocket HTTP/1.1\r\nHost: v4.test\r\nUpgrade: websocket\r\n"
                     b"Connection: Upgrade\r\nSec-WebSocket-Key: a\r\n\r\n")
        assert b" 101 " in sock.recv(999)
        sock.sendall(b"\x88\x82\0\0\0\0hi")
        assert read_all(sock) == b"\x88\2hi"
        """)
    assert not net.seen("http", host=net.OTHER)


def test_bulk_data_survives_a_half_close_and_many_connections(box, net):
    with Peer(net, lambda sock: sock.sendall(read_all(sock))) as server:
        python(box, r"""
        data = b"\1" + os.urandom(1 << 20)
        socks = [dial(sys.argv[1]) for _ in range(24)]  # more than there are pipes
        for sock in socks:
            sock.sendall(data)
            sock.shutdown(SHUT_WR)
        assert all(read_all(sock) == data for sock in socks)
        """, server.port)


def test_a_reset_stays_a_reset_and_follows_the_last_bytes(box, net):
    def reset(sock):
        sock.recv(1)
        sock.sendall(b"bye")
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))

    with Peer(net, reset) as rude, Peer(net, lambda sock: sock.recv(1)) as waiting:
        python(box, r"""
        sock = dial(sys.argv[1])
        sock.send(b"\1")
        assert sock.recv(9) == b"bye" and outcome(sock.recv, 9) == "ECONNRESET"
        dial(sys.argv[2]).setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("2i", 1, 0))
        """, rude.port, waiting.port)
        assert isinstance(wait_for(lambda: waiting.results)[0], ConnectionResetError)


def test_what_was_written_last_still_gets_out(box, net):
    server = Peer(net, read_all)
    server.narrow()
    job = start_python(box, r"""
        sock, sent = dial(sys.argv[1]), 0
        while select.select([], [sock], [], 0)[1]:
            sent += sock.send(b"\1" * 65536, MSG_DONTWAIT)
        print(sent)
        os._exit(0)
        """, server.port)
    sent = int(job.readline())
    with server:
        assert job.wait().status == 0
        assert len(wait_for(lambda: server.results)[0]) == sent


@pytest.mark.usefixtures("socket_mode")
def test_connects_look_as_they_do_outside(box, net):
    net.add_name("far.test", A=["10.99.0.1"], AAAA=["fd99::1"])
    box.networking(allowedDomains=["allowed.test", "far.test"])
    code = CLIENT + """if True:
        def connect(sock, to):
            error = sock.connect_ex(to)
            if error == errno.EINPROGRESS:
                select.select([], [sock], [])
                error = sock.getsockopt(SOL_SOCKET, SO_ERROR)
            return error
        for name, port in ("allowed.test", 2222), ("allowed.test", 1), ("far.test", 80):
            for family, kind, _, _, to in getaddrinfo(name, port, type=SOCK_STREAM):
                for flags in 0, SOCK_NONBLOCK:
                    sock = socket(family, kind | flags)
                    print(to, error := connect(sock, to), outcome(sock.getpeername))
                    if not error:
                        print(sock.getpeername(), sock.getsockname()[0])
        """
    inside = box.python(code)
    assert inside.stdout == box.python_outside(code).stdout and not inside.summary
    assert f"('{net.ALLOWED}', 2222) {net.HOST}" in inside.stdout


def test_a_connect_by_sendto_is_checked_too(box, net):
    python(box, r"""
        for name, reply in (b"v4.test", b"HTTP/1.1 200"), (b"neighbour.test", b"HTTP/1.1 403"):
            sock = socket()
            sock.sendto(b"GET /ok HTTP/1.1\r\nHost: %s\r\n\r\n" % name, MSG_FASTOPEN,
                        (gethostbyname("v4.test"), 80))
            assert sock.recv(12) == reply
        """)


@pytest.mark.usefixtures("socket_mode")
@pytest.mark.parametrize("answers", [True, False])
def test_a_connect_is_in_progress_while_the_server_is_silent(box, net, answers):
    server = Peer(net, echo)
    server.listener.setsockopt(socket.IPPROTO_IP, 21, 255)  # IP_MINTTL: it hears no SYN
    job = start_python(box, r"""
        to = gethostbyname("v4.test"), int(sys.argv[1])
        eager, limited, interrupted = socket(type=SOCK_STREAM | SOCK_NONBLOCK), socket(), socket()
        limited.setsockopt(SOL_SOCKET, SO_SNDTIMEO, struct.pack("2l", 0, 20000))
        assert eager.connect_ex(to) == limited.connect_ex(to) == errno.EINPROGRESS
        assert eager.connect_ex(to) == errno.EALREADY and outcome(eager.getpeername) == "ENOTCONN"
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        raw = struct.pack("H", AF_INET) + struct.pack("!H4s8x", to[1], inet_aton(to[0]))
        assert outcome(libc, "connect", interrupted.fileno(), raw, len(raw)) == "EINTR"
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(select.select([], [eager, limited, interrupted], [], 0)[1])
        for sock in eager, limited, interrupted:
            select.select([], [sock], [])
            error = sock.getsockopt(SOL_SOCKET, SO_ERROR)
            if not error:
                sock.setblocking(True)
                sock.sendall(b"\1")
                assert sock.recv(1) == b"\1" and sock.getpeername() == to
            print(errno.errorcode.get(error, "ok"))
        """, server.port)
    assert job.readline() == "[]"
    with server:
        if answers:
            server.listener.setsockopt(socket.IPPROTO_IP, 21, 0)
            assert job.wait().stdout.split() == ["ok"] * 3
    assert answers or job.wait().stdout.split() == ["ECONNREFUSED"] * 3


def test_quic_fails_at_once_unless_the_address_is_listed(box, net):
    code = """
        to, sock = (gethostbyname("v4.test"), 443), udp()
        print(outcome(udp().sendto, b"x", to), outcome(sock.connect, to), outcome(sock.send, b"x"),
              outcome(udp().sendto, b"x", (to[0], 9999)))
        """
    assert python(box, code).stdout.split() == ["EACCES", "ok", "EPIPE", "ok"]
    box.networking(allowedDomains=["v4.test", net.ALLOWED])
    assert python(box, code).stdout.split() == ["ok"] * 4


def test_the_relay_starts_late_is_confined_and_opens_nothing_by_dying(box, net):
    box.networking(allowedDomains=["v4.test", net.OTHER])
    job = start_python(box, r"""
        print(dial(2222, sys.argv[1]).recv(5).decode())
        input()
        sock = dial(2222)
        print(sock.recv(6).decode().strip())
        relay = int(input())
        print(outcome(os.kill, relay, 0), outcome(open, f"/proc/{relay}/mem"))
        print(outcome(sock.recv, 1), outcome(lambda: dial(2222).recv(1)))
        """, net.OTHER)
    assert job.readline() == "hello" and not relays(job)
    job.send("\n")
    assert job.readline() == "hello"
    relay, = relays(job)
    status = Path(f"/proc/{relay}/status").read_text()
    assert all(line in status for line in ("NoNewPrivs:\t1", "Seccomp:\t2", "CapPrm:\t" + "0" * 16))
    job.send(f"{relay}\n")
    assert "ok" not in job.readline()
    os.kill(relay, signal.SIGKILL)
    wait_for(lambda: not alive(relay))
    first, second = job.readline().split()
    assert first == "ECONNRESET" and second != "ok"
    assert job.wait().status == 0


def test_a_stranger_at_the_relays_port_gets_nothing(box, net):
    job = start_python(box, """
        for _ in range(2):
            print(dial(2222).recv(5).decode())
            input()
        """)
    assert job.readline() == "hello"
    relay, = relays(job)
    rows = [line.split() for line in Path(f"/proc/{job.pid}/net/tcp").read_text().splitlines()]
    port, = [int(row[1][9:], 16) for row in rows if row[3] == "0A"]
    with net.socket() as stranger:
        stranger.connect(("127.0.0.1", port))
        job.send("\n")
        assert job.readline() == "hello" and read_all(stranger) == b""
    assert job.wait(input="\n").status == 0 and not alive(relay)
    assert len(net.seen("tcp", port=2222)) == 2


def test_ssh(box, net):
    sshd = shutil.which("sshd", path="/usr/sbin:/usr/bin")
    if not sshd or not shutil.which("ssh"):
        pytest.skip("needs OpenSSH's client and server")
    box.outside("ssh-keygen -qt ed25519 -N '' -f host; ssh-keygen -qt ed25519 -N '' -f client")
    options = [f"-oHostKey={box.path('host')}", f"-oAuthorizedKeysFile={box.path('client.pub')}",
               "-oStrictModes=no"]
    name = box.execute("id", "-un", status=None).stdout.strip()
    with net.socket(side="far") as listener:
        listener.bind((net.ALLOWED, 0))
        listener.listen()
        job = box.start("ssh", "-vF/dev/null", "-iclient", "-oUserKnownHostsFile=known",
                        "-oStrictHostKeyChecking=no", "-oBatchMode=yes", "-N",
                        f"-p{listener.getsockname()[1]}", f"{name}@v4.test")
        with listener.accept()[0] as sock:
            box.spawn(sshd, "-if/dev/null", *options, stdin=sock, stdout=sock,
                      stderr=subprocess.DEVNULL)
    lines = iter(job.process.stderr.readline, b"")
    assert any(line.startswith(b"Authenticated to v4.test ([10.77.0.2]") for line in lines)


def test_a_short_name_stands_for_the_allowed_one_that_it_resolved_to(box, net):
    net.resolv_conf.write_text(f"nameserver {net.RESOLVER}\nsearch allowed.test\n")
    box.networking(allowedDomains=["*.allowed.test"], deniedDomains=["shut"])
    box.inside("""curl -fsS http://wiki/ok; curl -fsSk https://wiki/ok
        no 'curl -fsS http://shut/ok'; no 'curl -fsS -H "Host: unseen" http://wiki/ok'
        getent hosts neighbour.test.allowed.test
        no 'curl -fsS -H "Host: neighbour.test" http://wiki/ok'""")
    assert [seen["host"] for seen in net.seen("http")] == ["wiki"] * 2


@pytest.mark.parametrize("checks", [True, False])
def test_records_that_lead_to_encrypted_hellos_are_withheld(box, net, checks):
    box.networking(requireHostMatch=checks)
    result = python(box, r"""
        for name, kind in (b"\2v4", 64), (b"\2v4", 65), (b"\2v4", 16), (b"\5other", 65):
            sock = udp()
            sock.sendto(struct.pack("!3H6x", 7, 0x100, 1) + name + b"\4test" +
                        struct.pack("!BHH", 0, kind, 1), (sys.argv[1], 53))
            print(sock.recv(512)[3] & 15)
        """, net.RESOLVER)
    assert result.stdout.split() == ["0", "0", "0", "3"]
    assert [seen["type"] for seen in net.seen("dns")] == ([16] if checks else [64, 65, 16])


def test_the_run_cannot_pose_as_the_hosts_name_server(box, net):
    box.networking(allowLocalBinding=True)
    result = python(box, """
        print(*(outcome(socket(type=kind).bind, ("127.0.0.1", port))
                for port in (53, 5353) for kind in (SOCK_DGRAM, SOCK_STREAM)))
        """, audit=True)
    assert result.stdout.split() == ["EACCES", "EACCES", "ok", "ok"]
    # Docker lets every user bind low ports, so the refusal must be stile's own.
    assert len(box.audit(op="bind", verdict="deny", port=53)) == 2
