"""An isolated run has loopback ports and abstract Unix names of its own."""

import socket
import textwrap

import pytest

from harness import wait_for
from harness.sockets import SOCKETS

pytestmark = pytest.mark.usefixtures("socket_mode")

ISOLATE = ["--isolate"]
HELPERS = """\
def bound(host, port, type=SOCK_STREAM, *options, v6_only=False):
    sock = socket(AF_INET6 if ":" in host else AF_INET, type)
    sock.settimeout(20)
    if ":" in host:
        sock.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, v6_only)
    for option in options:
        sock.setsockopt(SOL_SOCKET, option, 1)
    sock.bind((host, port))
    if type == SOCK_STREAM:
        sock.listen()
    return sock
"""


def program(code):
    return "python3", "-uS", "-c", SOCKETS + HELPERS + textwrap.dedent(code)


def host_server(net, type, port=8080):
    server = net.socket(socket.AF_INET6, type)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(("::", port))
    if type == socket.SOCK_STREAM:
        server.listen()
    return server


def assert_untouched(*servers):
    for server in servers:
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept() if server.type == socket.SOCK_STREAM else server.recv(1)


def same_as_alone(box, net, code):
    """The program behaves on a port that the host has as it does outside on a free one."""
    expected = box.execute(*program(code)).stdout
    with host_server(net, socket.SOCK_STREAM, 8081) as tcp:
        with host_server(net, socket.SOCK_DGRAM, 8081) as udp:
            inside = box.run(*program(code), flags=ISOLATE)
            assert_untouched(tcp, udp)
    assert expected and inside.stdout == expected
    assert not inside.summary


def test_calls_report_the_port_that_was_asked_for(box, net):
    same_as_alone(box, net, """
        for own, hosts in [("127.0.0.1", ["127.0.0.1", "0.0.0.0", "localhost"]),
                           ("127.0.0.9", ["127.0.0.9"]), ("0.0.0.0", ["127.0.0.2"]),
                           ("::1", ["::1"]), ("::", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])]:
            for asked in 8081, 0:
                with bound(own, asked, SOCK_STREAM, SO_REUSEADDR) as server:
                    port = server.getsockname()[1]
                    print(server.getsockname()[0], port == asked, outcome(server.getpeername))
                    for host in hosts:
                        with create_connection((host, port)) as client:
                            accepted, peer = server.accept()
                            print(client.getpeername()[0], peer[0])
                            assert client.getpeername()[1] == accepted.getsockname()[1] == port
                            assert client.getsockname()[1] == accepted.getpeername()[1] == peer[1]
                print(outcome(create_connection, (hosts[0], port)))
                assert accepted.getsockname()[1] == port
                accepted.close()

            with bound(own, 8081, SOCK_DGRAM) as server:
                for host in hosts:
                    client = udp(AF_INET6 if ":" in host else AF_INET)
                    client.sendto(b"?", (host, 8081))
                    sender = server.recvfrom(1)[1]
                    assert sender[1] == client.getsockname()[1]
                    server.sendto(b"1", sender)
                    server.sendto(b"2", sender)
                    print(server.getsockname(), client.recvfrom(1), client.recvmsg(1))
                    client.connect((host, 8081))
                    client.send(b"3")
                    print(client.getpeername(), server.recv(1))
        """)


def test_binds_conflict_as_they_do_outside(box, net):
    same_as_alone(box, net, """
        pairs = [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "127.0.0.2"), ("127.0.0.1", "0.0.0.0"),
                 ("127.0.0.1", "::1"), ("::", "127.0.0.1"), ("0.0.0.0", "::")]
        for type in SOCK_STREAM, SOCK_DGRAM:
            for options in (), (SO_REUSEADDR,), (SO_REUSEPORT,):
                for first, second in pairs:
                    for asked in 8081, 0:
                        with bound(first, asked, type, *options) as one:
                            port = one.getsockname()[1]
                            print(outcome(bound, second, port, type, *options))
            with bound("::", 8081, type, v6_only=True), bound("0.0.0.0", 8081, type) as one:
                print(outcome(one.bind, ("127.0.0.1", 8082)), one.getsockname())
            again = socket(AF_INET, type)
            print(outcome(again.bind, ("192.0.2.99", 8081)), outcome(again.bind, ("", 8081)))
            again.close()
        """)


def test_a_udp_client_may_connect_before_its_server_binds(box, net):
    same_as_alone(box, net, """
        client = udp()
        client.connect(("127.0.0.1", 8081))
        client.send(b"lost")
        print(client.getpeername(), outcome(client.recv, 9))
        with bound("127.0.0.1", 8081, SOCK_DGRAM) as server:
            client.send(b"found")
            print(server.recv(9))
        """)


def test_two_jobs_each_reach_their_own_servers(box, net):
    box.flags += ISOLATE
    code = program("""
        name = sys.argv[1].encode()
        tcp, datagrams = bound("127.0.0.1", 80), bound("127.0.0.1", 80, SOCK_DGRAM)
        only_mine = bound("127.0.0.1", int(sys.argv[2]))
        def abstract(name):
            server = socket(AF_UNIX)
            server.bind(b"\\0" + name)
            server.listen()
            return server
        unix, only_my_name = abstract(b"shared"), abstract(name)
        print(unix.getsockname(), outcome(abstract, b"shared"))
        other_name, other_port = input().split()
        for server in tcp, unix:
            client = socket(server.family)
            client.connect(server.getsockname())
            client.send(name)
            assert server.accept()[0].recv(9) == name
        udp().sendto(name, ("127.0.0.1", 80))
        assert datagrams.recv(9) == name
        print(outcome(create_connection, ("127.0.0.1", int(other_port))),
              outcome(socket(AF_UNIX).connect, "\\0" + other_name))
        input()
        unix.close()
        abstract(b"shared")
        """)
    jobs = box.start(*code, "a", "3001"), box.start(*code, "b", "3002")
    for job in jobs:
        assert job.readline().strip() == r"b'\x00shared' EADDRINUSE"
    for job, other in zip(jobs, ["b 3002\n", "a 3001\n"]):
        job.send(other)
        assert job.readline().split() == ["ECONNREFUSED"] * 2
    for job in jobs:
        job.send("\n")
        assert job.wait().status == 0


def test_the_hosts_server_needs_a_grant_and_the_runs_own_comes_first(box, net):
    code = program("""
        print(outcome(create_connection, ("127.0.0.1", 8080)))
        udp().sendto(b"host", ("127.0.0.1", 8080))
        server = bound("127.0.0.1", 8080)
        create_connection(("127.0.0.1", 8080)).send(b"own")
        print(server.accept()[0].recv(9).decode())
        """)
    with host_server(net, socket.SOCK_STREAM) as tcp, host_server(net, socket.SOCK_DGRAM) as udp:
        assert box.run(*code, flags=ISOLATE, audit=True).stdout.split() == ["ECONNREFUSED", "own"]
        assert_untouched(tcp, udp)
        assert box.audit(op="bind", verdict="allow", port=8080)
        assert {record["port"] for record in box.audit(op="connect")} == {8080}

        box.networking(allowLocalPorts=[8080])
        assert box.run(*code, flags=ISOLATE).stdout.split() == ["ok", "own"]
        tcp.accept()[0].close()
        assert udp.recv(9) == b"host"
        assert_untouched(tcp, udp)


@pytest.mark.parametrize("is_public", [False, True])
def test_other_machines_reach_a_job_only_with_local_binding(box, net, is_public):
    box.flags += ISOLATE
    box.networking(allowLocalBinding=is_public)
    job = box.start(*program("""
        server = bound("0.0.0.0", 8083)
        inode = str(os.fstat(server.fileno()).st_ino)
        print(inode)
        input()
        """))
    inode = job.readline().strip()
    table = box.execute("cat", "/proc/net/tcp").stdout
    real, = (int(line.split()[1][-4:], 16) for line in table.splitlines() if inode in line.split())
    assert (real == 8083) == is_public
    with net.socket(socket.AF_INET, socket.SOCK_STREAM, side="far") as client:
        assert (client.connect_ex((net.HOST, real)) == 0) == is_public


def test_a_real_port_that_an_outside_socket_aims_at_is_not_used_again(box, net):
    box.flags += ISOLATE
    job = box.start(*program("""
        with bound("127.0.0.1", 8084, SOCK_DGRAM) as server:
            server.sendto(b"?", ("127.0.0.1", 8080))
        input()
        with bound("127.0.0.1", 8084, SOCK_DGRAM) as server:
            server.sendto(b"?", ("127.0.0.1", 8080))
        """), flags=["--allow-domain", "localhost:8080"])
    with host_server(net, socket.SOCK_DGRAM) as host, net.socket(socket.AF_INET6,
                                                                 socket.SOCK_DGRAM) as waiting:
        host.settimeout(20)
        first = host.recvfrom(1)[1]
        waiting.connect(first)
        wait_for(lambda: f":{first[1]:04X} " not in box.execute("cat", "/proc/net/udp").stdout)
        job.send("\n")
        assert host.recvfrom(1)[1] != first


def test_explain_says_whose_port_it_is(box):
    said = box.stile("explain", *ISOLATE, "connect", "localhost:8080", status=None).stdout
    assert "its own server on that port" in said and "looks closed" in said
