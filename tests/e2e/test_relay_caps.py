"""The network's caps. Beyond one, the new call fails, the others go on, and stile names it."""

import contextlib
import socket

import pytest

from harness.peers import Peer, Proxy
from harness.secure import make_pair
from harness.sockets import SOCKETS
from test_caps import cap, large, need_descriptors
from test_network import ASK

CLIENT = SOCKETS + """
import resource, select
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
to, most = (gethostbyname("v4.test"), int(sys.argv[1])), int(sys.argv[2])
"""


@large
def test_connections(box, net):
    most = cap("RELAY_MAX_CONNECTIONS")
    need_descriptors(2 * most + 100)
    box.networking(allowedDomains=["v4.test"])
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(Peer(net, None, backlog=2048).listener).getsockname()[1]
                 for _ in range(1 + most // 1024)]
        result = box.python(CLIENT + f"""if True:
            socks = [create_connection((to[0], {ports}[at // 1024])) for at in range(most + 1)]
            watch = select.poll()
            for sock in socks:
                watch.register(sock, select.POLLIN)
            print(len(watch.poll()), len(watch.poll(0)))
            """, 0, most, timeout=600)
    assert result.stdout == "1 1\n" and f"{most} connections open" in result.summary


@large
def test_connects_in_progress(box, net):
    most = cap("RELAYED_MAX_PENDING")
    need_descriptors(3 * most)
    box.networking(allowedDomains=["v4.test"])
    with Peer(net, None).listener as deaf:
        deaf.setsockopt(socket.IPPROTO_IP, 21, 255)  # IP_MINTTL: it hears no SYN
        result = box.python(CLIENT + """if True:
            socks = [socket(type=SOCK_STREAM | SOCK_NONBLOCK) for _ in range(most + 1)]
            errors = [sock.connect_ex(to) for sock in socks]
            print(errors.count(errno.EINPROGRESS), errno.errorcode[errors[-1]])
            """, deaf.getsockname()[1], most, timeout=600)
    assert result.stdout == f"{most} ENOBUFS\n" and f"{most} relayed connects" in result.summary


@large
@pytest.mark.parametrize("kind, bind", [
    ("AF_UNIX", "''"), ("AF_INET, SOCK_DGRAM", "(f'127.0.0.{1 + at % 4}', 0)")],
    ids=["unix", "udp"])
def test_bound_sockets(box, net, kind, bind):
    most = cap("WATCH_MAX_SOCKETS")
    result = box.python(SOCKETS + f"""if True:
        socks = []
        for at in range({most + 1}):
            if len(socks) == 512:  # a child keeps these open
                if os.fork() == 0:
                    signal.pause()
                socks = []
            socks.append(socket({kind}))
            if (answer := outcome(socks[-1].bind, {bind})) != "ok":
                print(at, answer)
        """, timeout=600)
    assert result.stdout == f"{most} ENOBUFS\n" and f"{most} open sockets" in result.summary


def test_lookups_in_flight(box, net):
    most = cap("DNS_CLIENT_MAX_PENDING")
    box.networking(allowedDomains=["*.allowed.test"])
    net.resolv_conf.write_text(f"nameserver {net.OTHER}\n")
    with net.socket(type=socket.SOCK_DGRAM, side="far") as silent:
        silent.bind((net.OTHER, 53))
        result = box.python(ASK + f"""if True:
            sock = create_connection(("{net.OTHER}", 53))
            asked = [query([b"n%d" % at, b"allowed", b"test"]) for at in range({most + 1})]
            sock.sendall(b"".join(struct.pack("!H", len(one)) + one for one in asked))
            reply = sock.recv(2 + len(asked[-1]))[2:]
            assert code_and_count(reply) == (2, 0) and b"n{most}" in reply
            """)
    line, = result.summary.splitlines()
    assert f"n{most}.allowed.test" in line and f"{most} lookups in flight" in line


@large
def test_made_up_addresses(box, net):
    most = cap("NAMES_MAX_SYNTHETIC")
    box.networking(allowedDomains=["*.allowed.test"], parentProxy={"https": "http://127.0.0.1:1"})
    result = box.python(ASK + f"""if True:
        sock = udp()
        sock.connect(("{net.RESOLVER}", 53))
        for at in *range({most + 1}), 0:
            sock.send(query([b"n%d" % at, b"allowed", b"test"]))
            if (answer := code_and_count(sock.recv(512))) != (0, 1):
                print(at, answer)
        """, timeout=600)
    assert result.stdout == f"{most} (2, 0)\n" and f"{most} names" in result.summary


def test_names_of_one_address(box, net):
    most = cap("NAMES_PER_ADDRESS")
    box.networking(allowedDomains=["v4.test:2222", "*.allowed.test:80"])
    result = box.python(CLIENT + """if True:
        for at in range(most):
            before = outcome(create_connection, to)
            gethostbyname(f"n{at}.allowed.test")
        print(before, outcome(create_connection, to), outcome(create_connection, ("v4.test", 2222)))
        """, 2222, most)
    assert result.stdout == "ok EACCES ok\n"
    assert f"{cap('NAMES_MAX_ADDRESSES'):,} addresses, and {most} names" in result.summary


@pytest.mark.parametrize("beyond", [0, 1])
def test_addresses_that_are_tried(box, net, beyond):
    """An exception with a port leaves the name its made-up address."""
    most = cap("ASYNC_LOOKUP_MAX_ADDRESSES")
    net.add_name("many.test", A=[net.OTHER] * (most - 1 + beyond) + [net.ALLOWED])
    with Peer(net, None).listener as server:
        port = server.getsockname()[1]
        box.networking(allowedDomains=["many.test"], parentProxy={
            "https": "http://127.0.0.1:1", "noProxy": f"many.test:{port}"})
        result = box.inside(f"exec 3<>/dev/tcp/many.test/{port}", status=beyond)
    assert (f"first {most} addresses" in result.summary) == bool(beyond)


@large
@pytest.mark.parametrize("name", ["TUNNEL_TIMEOUT_SECONDS", "HANDSHAKE_SECONDS"])
def test_the_wait_for_a_silent_proxy_or_tls_server(box, net, name):
    box.networking(allowedDomains=["v4.test"], tlsTerminate={})
    with Peer(net, None).listener as silent:
        port = silent.getsockname()[1]
        proxy = {"https_proxy": f"http://{net.ALLOWED}:{port}"} if "TUNNEL" in name else {}
        result = box.refused(f"curl -fsS https://v4.test:{port}", env=proxy, timeout=600)
    assert f"{cap(name)} seconds" in result.summary


def test_control_data(box):
    """The kernel's own limit is no higher, unless net.core.optmem_max has been raised."""
    result = box.python(SOCKETS + f"""if True:
        for size in 64, {cap("CONTROL_MAX_SIZE")}:
            print(outcome(udp().sendmsg, [b"x"], [(9999, 0, bytes(size))], 0, ("127.0.0.1", 9)))
        """)
    assert result.stdout == "ok\nENOBUFS\n"


@pytest.mark.parametrize("beyond", [0, 1])
def test_the_head_of_a_proxys_reply(box, net, beyond):
    most = cap("TUNNEL_MAX_REPLY")
    box.networking(allowedDomains=["v4.test"])
    head = b"HTTP/1.1 200 ".ljust(most - 4 + beyond, b"x") + b"\r\n\r\n"
    with Proxy(net, lambda _: head) as proxy:
        result = box.inside("exec 3<>/dev/tcp/v4.test/443", env={"https_proxy": proxy.url},
                            status=beyond)
    assert (f"over {most} bytes" in result.summary) == bool(beyond)


@pytest.mark.parametrize("beyond", [0, 1])
@pytest.mark.parametrize("name", ["ROOTS_MAX_FILE_SIZE", "AUTHORITY_MAX_FILE_SIZE"])
def test_files_of_certificates(box, name, beyond):
    pair = make_pair(box.top / "ca")
    pair.certificate.write_text(pair.certificate.read_text().ljust(cap(name) + beyond, "\n"))
    box.networking(tlsTerminate={"extraCaCertPaths": [str(pair.certificate)]} if "ROOTS" in name
                   else {"caCertPath": str(pair.certificate), "caKeyPath": str(pair.key)})
    result = box.run("true", status=125 * beyond)
    assert (f"over {cap(name) >> 20} MiB" in result.summary) == bool(beyond)


def allow_few_open_files(box):
    if box.is_traced() and "without_getfd" in box.wrapper:
        pytest.skip("without pidfd_getfd, the ptrace backend needs descriptor 1023")
    box.wrapper = [*box.wrapper, "prlimit", "--nofile=64:64"]


def test_a_low_limit_of_open_files(box, net):
    """Names resolve. The relay has two sockets for each of the program's, and so runs out first."""
    box.networking(allowedDomains=["v4.test"])
    allow_few_open_files(box)
    result = box.python(CLIENT + """if True:
        socks = []
        def greet():
            socks.append(create_connection(to))
            socks[-1].recv(6)
        answers = [outcome(greet) for _ in range(most)]
        assert answers[:20] == ["ok"] * 20 and answers[-1] == "ECONNRESET", answers
        """, 2222, 40)
    assert "the relay is at its limit of open files" in result.summary


def test_the_supervisor_says_when_it_has_no_descriptor_for_a_lookup(box, net):
    """It opens a port for each name server that is asked."""
    allow_few_open_files(box)
    result = box.python(ASK + """if True:
        sock, asked = udp(), query([b"localhost"])
        print(*sorted({outcome(sock.sendto, asked, (f"10.77.0.{last}", 53))
                       for last in range(100, 160)}))
        """)
    assert result.stdout == "EMFILE ok\n"
    assert "the supervisor is at its limit of open files" in result.summary
