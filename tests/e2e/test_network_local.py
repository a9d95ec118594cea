"""Servers on this machine: the run's own, and the host's."""

import os
import socket
import textwrap

import pytest

from harness import BUILD, absent
from harness.sockets import SOCKETS
from harness.waiting import AWAIT_CALL

pytestmark = pytest.mark.usefixtures("socket_mode")


def program(code):
    return "python3", "-S", "-c", SOCKETS + AWAIT_CALL + textwrap.dedent(code)


def host_server(net, address=("127.0.0.1", 0), family=socket.AF_INET, type=socket.SOCK_STREAM):
    server = net.socket(family, type)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(address)
    if type == socket.SOCK_STREAM:
        server.listen()
    return server


def assert_untouched(server):
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept() if server.type == socket.SOCK_STREAM else server.recv(1)


def same_as_outside(box, code):
    inside = box.run(*program(code))
    box.outside("rm -f ./*.sock")
    assert inside.stdout == box.execute(*program(code)).stdout
    assert inside.stdout and not inside.summary


def test_the_runs_own_servers_answer(box, net):
    same_as_outside(box, """
        for family, bound, hosts in [(AF_INET, "127.0.0.1", ["127.0.0.1", "0.0.0.0"]),
                                     (AF_INET, "", ["127.0.0.2", "localhost"]),
                                     (AF_INET, None, ["127.0.0.1"]), (AF_INET6, "::1", ["::1"]),
                                     (AF_INET6, "::", ["127.0.0.1", "::1", "localhost"])]:
            server = socket(family)
            if bound is not None:
                server.bind((bound, 0))
            server.listen()
            for host in hosts:
                with create_connection((host, server.getsockname()[1])):
                    print(server.getsockname()[0], server.accept()[1][0])
            port = server.getsockname()[1]
            server.close()
            print(outcome(create_connection, (hosts[0], port)))

        server, client = udp(AF_INET6), udp()
        server.bind(("::", 0))
        client.sendto(b"ping", ("127.0.0.1", server.getsockname()[1]))
        server.sendto(*server.recvfrom(9))
        print(client.recv(9), client.sendto(b"lost", ("127.0.0.1", 9)))
        """)


def test_the_hosts_servers_answer_only_when_listed(box, net):
    with host_server(net, ("::", 0), socket.AF_INET6) as stream:
        port = stream.getsockname()[1]
        with host_server(net, ("::", port), socket.AF_INET6, socket.SOCK_DGRAM) as datagrams:
            dial = program(f"""
                for host in sys.argv[1:]:
                    family, to = AF_INET6 if ":" in host else AF_INET, (host, {port})
                    print(outcome(socket(family).connect, to),
                          outcome(udp(family).sendto, b"x", to))""")
            hosts = "127.0.0.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"
            assert box.run(*dial, *hosts, "127.1.2.3", net.HOST).stdout.split() == ["EACCES"] * 14
            assert_untouched(stream)
            assert_untouched(datagrams)
            box.networking(allowLocalPorts=[port])
            assert box.run(*dial, *hosts).stdout.split() == ["ok"] * 10


@pytest.mark.parametrize("family, address", [
    (socket.AF_INET, ("127.0.0.1", 24002)), (socket.AF_UNIX, "\0taken")], ids=["tcp", "abstract"])
def test_an_address_that_the_host_took_over_is_the_hosts(box, net, family, address):
    job = box.start(*program(f"""
        with create_server({address!r}, family={int(family)}):
            print(outcome(socket({int(family)}).connect, {address!r}))
        print(flush=True)
        input()
        print(outcome(socket({int(family)}).connect, {address!r}))"""))
    assert (job.readline().strip(), job.readline().strip()) == ("ok", "")
    with host_server(net, address, family) as server:
        job.send("\n")
        assert job.readline().strip() == "EACCES"
        assert_untouched(server)


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_a_port_cannot_be_shared_with_the_host(box, net, kind):
    share = program(f"""
        for family in AF_INET, AF_INET6, AF_INET:
            mine = socket(family, {int(kind)})
            mine.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1)
            print(outcome(mine.bind, ("", 24007)))""")
    with net.socket(type=kind) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        server.bind(("127.0.0.1", 24007))
        if kind == socket.SOCK_STREAM:
            server.listen()
        box.user = type(box.user).current()  # only the same user can share a port
        assert box.run(*share).stdout.split() == ["EADDRINUSE"] * 3
        assert box.execute(*share).stdout.split() == ["ok"] * 3


@pytest.mark.parametrize("allowed", [False, True])
def test_other_machines_reach_a_server_only_with_local_binding(box, net, allowed):
    box.networking(allowLocalBinding=allowed)
    job = box.start(*program(f"""
        bound, unbound, datagrams = socket(AF_INET6), socket(), udp()
        bound.bind(("::", 0)), bound.listen(), unbound.listen(), datagrams.bind(("", 24003))
        libc("connect", datagrams.fileno(), bytes(16), 16)
        print(outcome(socket().bind, ("{net.HOST}", 24004)), bound.getsockname()[1],
              unbound.getsockname()[1], flush=True)
        print(datagrams.recv(9).decode(), flush=True)"""))
    named, *ports = job.readline().split()
    assert named == ("ok" if allowed else "EACCES")
    for port in map(int, ports):
        with net.socket(side="far") as far, net.socket() as near:
            assert (far.connect_ex((net.HOST, port)) == 0) == allowed
            near.connect(("127.0.0.1", port))
    with net.socket(type=socket.SOCK_DGRAM, side="far") as far:
        far.connect((net.HOST, 24003))
        far.send(b"far")
        if allowed:
            assert job.readline().strip() == "far"
        else:
            with pytest.raises(ConnectionRefusedError):
                far.recv(1)


def test_the_runs_own_unix_sockets_answer(box, net):
    same_as_outside(box, r"""
        for kind in SOCK_STREAM, SOCK_SEQPACKET:
            for name in f"{kind}.sock", "\0mine\0", "":
                server, client = socket(AF_UNIX, kind), socket(AF_UNIX, kind)
                server.bind(name), server.listen()
                address = server.getsockname()
                client.connect(address)
                print(name and client.getpeername(), outcome(client.connect, address))
                server.close()
                print(outcome(socket(AF_UNIX, kind).connect, address))
        server, client = udp(AF_UNIX), udp(AF_UNIX)
        server.bind("server.sock"), client.bind("")
        client.sendto(b"ping", "server.sock")
        server.sendto(*server.recvfrom(9))
        print(client.recvfrom(9))
        for name in "missing.sock", ".", "\0nobody":
            print(outcome(socket(AF_UNIX).connect, name))
        print(outcome(socket(AF_UNIX).bind, "server.sock"))
        """)


def test_the_hosts_unix_sockets_answer_only_when_listed(box, net):
    stream, datagrams = str(box.path("stream.sock")), str(box.path("datagram.sock"))
    with (host_server(net, stream, socket.AF_UNIX) as one,
          host_server(net, datagrams, socket.AF_UNIX, socket.SOCK_DGRAM) as two,
          host_server(net, "\0theirs", socket.AF_UNIX) as three):
        os.symlink(stream, box.path("link.sock"))
        dial = program(r"""
            for name in "stream.sock", "link.sock", "\0theirs":
                print(outcome(socket(AF_UNIX).connect, name))
            print(outcome(socketpair(type=SOCK_DGRAM)[0].sendto, b"x", "datagram.sock"))""")
        result = box.run(*dial)
        assert result.stdout.split() == ["EACCES"] * 4 and stream in result.summary
        for server in one, two, three:
            assert_untouched(server)
        box.networking(allowUnixSockets=[stream])
        assert box.run(*dial).stdout.split() == ["ok", "ok", "EACCES", "EACCES"]
        box.networking(allowAllUnixSockets=True)
        assert box.run(*dial).stdout.split() == ["ok"] * 4


def test_a_socket_file_needs_a_write_grant(box, net):
    bind = program("print(outcome(socket(AF_UNIX).bind, sys.argv[1]))")
    assert box.run(*bind, box.path("~/a.sock")).stdout == "EACCES\n"
    assert absent(box.path("~/a.sock"))
    assert box.run(*bind, "a.sock").stdout == "ok\n"


@pytest.mark.parametrize("threads", ["", "with_another_thread()"], ids=["alone", "threads"])
def test_sends_behave_as_outside(box, net, threads):
    same_as_outside(box, f"""
        {threads}
        one, two = socketpair()
        reader, writer = os.pipe()
        me = struct.pack("3i", os.getpid(), os.getuid(), os.getgid())
        one.sendmsg([b"a", b"", b"b"], [(SOL_SOCKET, SCM_RIGHTS, struct.pack("i", writer)),
                                        (SOL_SOCKET, SCM_CREDENTIALS, me)])
        data, (passed,), *_ = recv_fds(two, 9, 1)
        os.write(passed, data), os.close(passed), os.close(writer)
        print(os.read(reader, 9), os.read(reader, 9))
        for fds in [999], [-1], [0] * 253, [0] * 254:
            print(outcome(send_fds, one, [b"x"], fds))
        init = struct.pack("i", 1) + me[4:]
        print(outcome(one.sendmsg, [b"x"], [(SOL_SOCKET, SCM_CREDENTIALS, init)]),
              outcome(one.sendmsg, [b"x"], [(SOL_SOCKET, SCM_RIGHTS, bytes(1 << 20))]),
              outcome(one.sendto, b"x", "elsewhere"), outcome(one.sendmsg, [b""] * 1025))
        two.recv(9)

        large = os.urandom(3 << 20)
        if not os.fork():
            os._exit(two.recv(len(large), MSG_WAITALL) != large)
        print(one.sendmsg([large[:300001], large[300001:]]), os.wait()[1])
        print(0 < one.sendmsg([large], [], MSG_DONTWAIT) < len(large),
              outcome(one.sendmsg, [large], [], MSG_DONTWAIT))

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        sys.stdout.flush()
        if not (sender := os.fork()):
            try:
                one.sendmsg([large])
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            os._exit(0)
        await_call(sender, "sendmsg")
        os.kill(sender, signal.SIGALRM)
        os.wait()

        signal.signal(signal.SIGPIPE, lambda *_: print("SIGPIPE"))
        one.shutdown(SHUT_WR)
        print(outcome(one.sendmsg, [b"x"], [], MSG_NOSIGNAL))
        print(outcome(one.sendmsg, [b"x"]))
        print(outcome(udp().sendto, bytes(70000), ("127.0.0.1", 9)), outcome(udp().sendmsg, [b"x"]),
              outcome(udp(AF_UNIX).sendto, bytes(9 << 20), "nowhere"))
        """)


def test_bad_arguments_get_the_kernels_errors(box, net):
    same_as_outside(box, """
        raw = struct.pack("H", AF_INET) + struct.pack("!H4s200x", 0, inet_aton("127.0.0.1"))
        cases = (raw, -1), (raw, 1), (raw, 15), (raw, 28), (raw, 129), (8, 16)
        for call in "connect", "bind":
            for family in AF_INET, AF_INET6, AF_UNIX:
                for address, length in cases:
                    with socket(family) as sock:
                        print(outcome(libc, call, sock.fileno(), address, length))
            print([outcome(libc, call, fd, raw, 16) for fd in (-1, -100, 99, os.pipe()[0])])
        print(outcome(udp().listen), outcome(socket(AF_UNIX).listen),
              outcome(socket().bind, ("10.77.0.200", 24005)))
        """)


def test_a_blocked_connect_holds_up_nobody_and_can_be_interrupted(box, net):
    same_as_outside(box, """
        server = create_server("full.sock", family=AF_UNIX, backlog=0)
        socket(AF_UNIX).connect("full.sock")
        def meanwhile():
            await_call(os.getpid(), "connect")
            print(outcome(udp().bind, ("127.0.0.1", 0)))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Thread(target=meanwhile).start()
            socket(AF_UNIX).connect("full.sock")
        except KeyboardInterrupt:
            print("interrupted")
        """)


def test_one_socket_can_wait_for_its_server(box, net):
    same_as_outside(box, """
        client, address = socket(), ("127.0.0.1", 24008)
        client.settimeout(20)
        print(outcome(client.connect, address))
        server = create_server(address)
        print("ok" in [outcome(client.connect, address) for _ in range(2)])
        """)


def test_a_closed_socket_frees_its_port(box, net):
    same_as_outside(box, """
        for kind in SOCK_STREAM, SOCK_DGRAM:
            for _ in range(3):
                with socket(type=kind) as sock:
                    print(outcome(sock.bind, ("127.0.0.1", 24006)))
        """)


@pytest.mark.parametrize("mode", ["address", "descriptor"])
def test_a_racing_thread_cannot_redirect_a_send(box, net, mode):
    box.networking(allowedDomains=[net.ALLOWED])
    with host_server(net, type=socket.SOCK_DGRAM) as server:
        arguments = mode, net.ALLOWED, server.getsockname()[1], 3000
        box.run("race_send", *arguments)
        assert_untouched(server)
        box.execute("race_send", *arguments)
        assert server.recv(1) == b"x"


@pytest.mark.timeout(180)
def test_many_connections_leave_the_supervisor_as_it_was(box, net):
    box.networking(allowedDomains=["*.allowed.test"])
    job = box.start(*program("""
        def work(count):
            for number in range(count):
                with create_server(("127.0.0.1", 0)) as server, socket() as client:
                    client.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("2i", 1, 0))
                    client.connect(server.getsockname())
                if number % 20 == 0:
                    gethostbyname(f"n{number}.allowed.test")
            print(os.getppid(), flush=True)
            input()
        work(1000), work(10000)"""))

    def measure():
        supervisor = int(job.readline(seconds=150))
        with open(f"/proc/{supervisor}/statm") as statm:
            resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        counts = len(os.listdir(f"/proc/{supervisor}/fd")), resident
        job.send("\n")
        return counts

    (fds_before, memory_before), (fds_after, memory_after) = measure(), measure()
    assert fds_after <= fds_before + 8
    if BUILD.name != "sanitized":  # AddressSanitizer holds on to freed memory
        assert memory_after <= memory_before + (512 << 10)
    assert job.wait().status == 0
