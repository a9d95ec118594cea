"""Calls that fail, wait or meet a crowd: they behave as outside, and the log tells the truth."""

import errno
import os
import signal
import socket

import pytest

from harness.peers import Proxy
from harness.sockets import SOCKETS


def program(code, *args):
    return "python3", "-uSc", SOCKETS + "if True:\n" + code, *args


def test_a_bad_send_to_a_vacant_port_fails_as_outside(box, net, socket_mode):
    words = program("""
        for family, to in (AF_INET, ("127.0.0.1", 9)), (AF_INET6, ("::1", 9)):
            sock = udp(family)
            print(sock.sendto(b"x", to), outcome(sock.sendto, b"x", MSG_OOB, to),
                  outcome(sock.sendto, bytes(65530), to),
                  outcome(sock.sendmsg, [b"x"], [(SOL_SOCKET, 999, b"1234")], 0, to))
        sock, to = udp(), struct.pack("=H", AF_INET) + b"\\0\\x09\\x7f\\0\\0\\1" + bytes(8)
        print(outcome(libc, "sendto", sock.fileno(), ctypes.c_void_p(8), 1, 0, to, 16))
        """)
    inside = box.run(*words)
    assert inside.stdout == box.execute(*words).stdout and inside.stdout.endswith("EFAULT\n")
    assert inside.stderr == ""


def test_a_socket_of_no_valid_type(box):
    words = program("""
        print({outcome(libc, "socket", family, type, 0)
               for family in (AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, AF_VSOCK)
               for type in (*range(11, 16), 12345, -1, SOCK_RAW | 64, SOCK_STREAM | 1 << 30)})
        """)
    assert box.run(*words).stdout == box.execute(*words).stdout == "{'EINVAL'}\n"
    assert box.run(*program("""
        print(*(outcome(socket, family, type | SOCK_NONBLOCK) for family, type in (
            (AF_INET, SOCK_RAW), (AF_INET, SOCK_SEQPACKET), (AF_VSOCK, SOCK_STREAM))))
        """)).stdout == "EPERM EPROTONOSUPPORT EAFNOSUPPORT\n"


@pytest.mark.parametrize("is_relayed", [True, False])
def test_a_fast_open_send_is_logged_with_its_outcome(box, net, is_relayed):
    box.networking(allowedDomains=["v4.test" if is_relayed else net.ALLOWED])
    result = box.run(*program("""
        for port in 2222, 1:
            print(outcome(socket().sendto, b"x", MSG_FASTOPEN, (sys.argv[1], port)))
        """, "v4.test" if is_relayed else net.ALLOWED), audit=True)
    assert result.stdout == "ok\nECONNREFUSED\n"
    assert [(record["port"], record.get("errno")) for record in box.audit(op="connect")] == [
        (2222, None), (1, errno.ECONNREFUSED)]


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_an_outsider_on_a_crowded_port_gets_nothing(box, net, address):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    job = box.start(*program("""
        family, to = int(sys.argv[1]), (sys.argv[2], 5000)
        crowd, sender = [udp(family) for _ in range(100)], udp(family)
        for sock in crowd:
            sock.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
            sock.bind(to)
        for _ in range(2):
            print({outcome(sender.sendto, b"x", to) for _ in range(3)})
            input()
        """, int(family), address))
    assert job.readline() == "{'ok'}"
    with net.socket(family, socket.SOCK_DGRAM) as outsider:
        outsider.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        outsider.bind((address, 5000))  # the last one to bind receives
        job.send("\n\n")
        assert job.wait().stdout == "{'EACCES'}\n"
        with pytest.raises(BlockingIOError):
            outsider.settimeout(0)
            outsider.recv(1)


@pytest.mark.parametrize("whose", ["server", "proxy"])
def test_a_lookup_inside_connect_lets_signals_through(box, net, whose):
    """The name server answers only once the program's handler has run."""
    def answer(query):
        is_v4 = query[-4:-2] == b"\0\1"
        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(net.ALLOWED)
        return query[:2] + b"\x81\x80\0\1\0" + bytes([is_v4, 0, 0, 0, 0]) + query[12:] + (
            record * is_v4)

    net.resolv_conf.write_text(f"nameserver {net.OTHER}\n")
    with net.socket(type=socket.SOCK_DGRAM, side="far") as resolver, \
            Proxy(net, address=net.ALLOWED, side="far") as proxy:
        resolver.bind((net.OTHER, 53))
        resolver.settimeout(20)
        # An exception with a port leaves the name its made-up address.
        box.networking(allowedDomains=["v4.test"], parentProxy={
            "https": f"http://slow.test:{proxy.port}",
            "noProxy": "v4.test:2222" if whose == "server" else "x.test"})
        job = box.start(*program("""
            signal.signal(signal.SIGUSR1, lambda *_: None)
            os.set_blocking(1, False)
            signal.set_wakeup_fd(1)  # writes the signal's number, which is a newline
            print(os.getpid())
            print(create_connection(("v4.test", 2222)).recv(5).decode())
            """))
        pid = int(job.readline())
        queries = [resolver.recvfrom(512)]
        os.kill(pid, signal.SIGUSR1)
        assert job.readline() == ""
        for turn in range(2):
            query, asker = queries.pop() if turn == 0 else resolver.recvfrom(512)
            resolver.sendto(answer(query), asker)
        assert job.wait().stdout == "hello\n"
    assert bool(proxy.heads) == (whose == "proxy")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "proxy.test"])
def test_explain_refuses_the_parent_proxy(box, host):
    def explain(port):
        return box.stile("explain", "--allow-domain", "localhost", "--allow-domain", "proxy.test",
                         "connect", f"{host}:{port}", env={"https_proxy": f"http://{host}:3128"},
                         status=None)

    assert explain(3129).status == 0
    refused = explain(3128)
    assert refused.status == 1 and "the parent proxy itself" in refused.stdout
