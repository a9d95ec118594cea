"""Names, and connections and datagrams to other machines."""

import pytest

from harness.sockets import SOCKETS
from test_caps import cap, need_descriptors

pytestmark = pytest.mark.usefixtures("socket_mode")

ASK = SOCKETS + r"""
def query(name, kind=1, tail=b""):
    labels = b"".join(bytes([len(label)]) + label for label in name)
    return struct.pack("!3H6x", 7, 0x100, 1) + labels + struct.pack("!BHH", 0, kind, 1) + tail
def code_and_count(reply):
    return reply[3] & 15, reply[7]
"""


def python(box, code, *args, **options):
    return box.python(ASK + "if True:\n" + code, *args, **options)


def test_only_an_allowed_name_is_looked_up_and_reached(box, net):
    box.networking(allowedDomains=["allowed.test", "alias.test"])
    result = box.inside("""
        curl -fsS4 http://allowed.test/ok; curl -fsS6 https://allowed.test/ok
        curl -fsS http://alias.test/ok; no 'curl -fsS http://secret.other.test/ok'""", audit=True)
    assert {event["name"] for event in net.seen("dns")} == {"allowed.test", "alias.test"}
    assert "secret.other.test" in result.summary
    assert box.audit(op="resolve", verdict="deny", host="secret.other.test")
    assert box.audit(op="resolve", verdict="allow", host="allowed.test")
    assert box.audit(op="connect", verdict="allow", host="allowed.test", address=net.ALLOWED,
                     port=80, exe="/usr/bin/curl")


def test_an_allowed_run_prints_nothing(box, net):
    box.networking(allowedDomains=["allowed.test:8080"])
    assert not box.inside("getent ahosts allowed.test; curl -fsS allowed.test:8080/ok").summary


def test_a_name_opens_only_its_port(box, net):
    box.networking(allowedDomains=["allowed.test:8080"])
    result = box.inside("curl -fsS allowed.test:8080/ok; no 'curl -fsS allowed.test/ok'")
    assert not net.seen("tcp", port=80)
    assert "allowed.test" in result.summary


@pytest.mark.parametrize("allowed", [False, True])
def test_every_way_to_name_an_address_is_judged(box, net, allowed):
    box.networking(allowedDomains=[net.OTHER, f"[{net.OTHER6}]"] if allowed else [])
    result = python(box, """
        v4, v6 = sys.argv[1:]
        for family, host in (AF_INET, v4), (AF_INET6, v6), (AF_INET6, "::ffff:" + v4):
            to = host, 9999
            print(outcome(socket(family).connect, (host, 2222)),
                  outcome(socket(family).sendto, b"x", MSG_FASTOPEN, (host, 2222)),
                  outcome(udp(family).connect, to), outcome(udp(family).sendto, b"x", to),
                  outcome(udp(family).sendmsg, [b"x"], [], 0, to))
        for family, claimed in (AF_INET, AF_UNSPEC), (AF_INET6, AF_INET):
            raw = struct.pack("H", claimed) + struct.pack("!H4s8x", 9999, inet_aton(v4))
            with udp(family) as sock:
                print(outcome(libc, "sendto", sock.fileno(), b"x", 1, 0, raw, len(raw)))
        """, net.OTHER, net.OTHER6)
    assert result.stdout.split() == ["ok" if allowed else "EACCES"] * 17
    assert len(net.seen("udp")) == (8 if allowed else 0)
    assert allowed or not net.seen("tcp")


def test_a_connected_datagram_socket_cannot_be_aimed_elsewhere(box, net):
    box.networking(allowedDomains=[net.ALLOWED])
    python(box, """
        sock = udp()
        sock.connect((sys.argv[1], 9999))
        assert outcome(sock.sendmsg, [b"no"], [], 0, (sys.argv[2], 9999)) == "EACCES"
        route = bytes([131, 7, 4]) + inet_aton(sys.argv[2]) + bytes(1)
        assert outcome(sock.sendmsg, [b"no"], [(IPPROTO_IP, IP_RETOPTS, route)]) == "EACCES"
        assert outcome(sock.setsockopt, IPPROTO_IP, IP_OPTIONS, route) != "ok"
        assert outcome(sock.setsockopt, SOL_SOCKET, SO_BINDTODEVICE, b"near0") != "ok"
        group = inet_aton("239.1.1.1") + inet_aton(sys.argv[3])
        assert outcome(sock.setsockopt, IPPROTO_IP, IP_ADD_MEMBERSHIP, group) != "ok"
        sock.sendmsg([b"y", b"es"], [(IPPROTO_IP, IP_TTL, struct.pack("i", 9))])
        assert sock.recv(9) == b"yes"
        """, net.ALLOWED, net.OTHER, net.HOST)
    assert [event["data"] for event in net.seen("udp")] == ["yes"]


def test_a_connect_cannot_be_put_off_until_after_its_verdict(box, net):
    code = SOCKETS + "print(outcome(socket().setsockopt, IPPROTO_TCP, 30, 1))"  # FASTOPEN_CONNECT
    assert box.python(code).stdout != box.python_outside(code).stdout == "ok\n"


def test_a_client_may_bind_before_it_goes_out(box, net):
    box.networking(allowedDomains=[net.ALLOWED])
    python(box, """
        far, host = sys.argv[1:]
        for source in ("", 0), ("", 24001), (host, 0):
            stream, datagrams = socket(), udp()
            stream.bind(source)
            stream.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("2i", 1, 0))  # no TIME_WAIT
            stream.connect((far, 2222))
            assert stream.recv(9) == b"hello\\n"
            datagrams.bind(source)
            before = datagrams.getsockname()
            datagrams.sendto(b"x", (far, 9999))
            assert datagrams.recv(9) == b"x" and datagrams.getsockname() == before
        """, net.ALLOWED, net.HOST)


def test_replies_seem_to_come_from_the_server_that_was_asked(box, net):
    box.networking(allowedDomains=["allowed.test"])
    python(box, """
        asked = query([b"aLLowed", b"TEST"])
        for family, server in zip((AF_INET, AF_INET, AF_INET6), sys.argv[1:]):
            sock = udp(family)
            sock.sendto(asked, (server, 53))
            reply, sender = sock.recvfrom(512)
            assert sender[:2] == (server, 53) and reply[:2] == asked[:2]
            assert reply[12:len(asked)] == asked[12:] and code_and_count(reply) == (0, 1)
            sock.connect((server, 53))
            sock.send(asked)
            assert sock.recvmsg(512)[3] == sock.getpeername() == sender

            stream = create_connection((server, 53))
            assert stream.getpeername() == sender
            stream.sendall((struct.pack("!H", len(asked)) + asked) * 2)
            stream.shutdown(SHUT_WR)
            assert stream.makefile("rb").read() == (struct.pack("!H", len(reply)) + reply) * 2
        """, net.RESOLVER, net.OTHER, net.RESOLVER6)


def test_a_name_that_only_looks_allowed_is_not_forwarded(box, net):
    box.networking(allowedDomains=["*.allowed.test"])
    python(box, r"""
        sock = udp()
        sock.connect((sys.argv[1], 53))
        for name in [b"x.allowed", b"test"], [b"other", b"test\0", b"allowed", b"test"]:
            sock.send(query(name))
            assert code_and_count(sock.recv(512)) == (3, 0)
        sock.send(b"short")
        sock.send(query([b"x", b"allowed", b"test"], tail=b"secret"))
        assert code_and_count(sock.recv(512)) == (0, 1)
        """, net.RESOLVER)
    assert [event["name"] for event in net.seen("dns")] == ["x.allowed.test"]


def test_more_name_servers_than_the_stub_has_ports(box, net):
    python(box, """
        sock = udp()
        for last in range(100, 200):
            sock.sendto(query([b"other", b"test"]), (f"10.77.0.{last}", 53))
            assert sock.recvfrom(512)[1] == (f"10.77.0.{last}", 53)
        """)


def test_one_connection_too_many_ends_the_oldest(box, net):
    most = cap("STUB_MAX_CONNECTIONS")
    need_descriptors(2 * most)
    result = python(box, f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, ({2 * most}, {2 * most}))
        asked, streams = query([b"other", b"test"]), []
        for _ in range({most + 1}):
            streams.append(create_connection((sys.argv[1], 53), timeout=20))
            streams[-1].sendall(struct.pack("!H", len(asked)) + asked)
            assert code_and_count(streams[-1].recv(512)[2:]) == (3, 0)
        assert streams[0].recv(1) == b""
        """, net.RESOLVER)
    assert f"{most} TCP connections to name servers" in result.summary


def test_a_silent_name_server_holds_up_nobody(box, net):
    box.networking(allowedDomains=["allowed.test"])
    net.resolv_conf.write_text("nameserver 10.77.0.99\n")
    python(box, """
        sock = udp()
        sock.connect(("10.77.0.99", 53))
        sock.send(query([b"allowed", b"test"]))
        sock.send(query([b"other", b"test"]))
        assert [code_and_count(sock.recv(512))[0] for _ in range(2)] == [3, 2]
        sock.send(query([b"allowed", b"test"]))
        """)


def test_a_large_answer_arrives_over_tcp(box, net):
    addresses = [f"10.77.0.{last}" for last in range(100, 160)]
    net.add_name("many.test", A=addresses)
    box.networking(allowedDomains=["many.test"])
    result = box.inside("getent ahostsv4 many.test | cut -d' ' -f1")
    assert set(result.stdout.split()) == set(addresses)


def test_other_resolvers(box, net):
    box.networking(allowedDomains=["v4.test"])
    box.write("resolve.c", """#include <netdb.h>
        int main(int c, char **v) { struct addrinfo *a; return !!getaddrinfo(v[1], 0, 0, &a); }""")
    box.outside("musl-gcc -static -o resolve resolve.c")
    box.inside("""./resolve v4.test; no './resolve other.test'
        node -e 'require("dns").promises.resolve4("v4.test")'
        no "node -e 'require(\\"dns\\").promises.resolve4(\\"other.test\\")'" """)
    assert not net.seen("dns", name="other.test")


def test_names_in_the_hosts_file_count(box, net):
    net.hosts_file.write_text(f"{net.ALLOWED} box.lan box # a\n{net.OTHER}\tprinter.lan\n")
    box.networking(allowedDomains=["box"])
    result = box.inside("curl -fsS box/ok; no 'curl -fsS printer.lan/ok'")
    assert "printer.lan" in result.summary and not net.seen("tcp", address=net.OTHER)


@pytest.mark.parametrize("ndots", [1, 5])
def test_search_suffixes_stay_out_of_the_summary(box, net, ndots):
    net.resolv_conf.write_text(
        f"nameserver {net.RESOLVER}\nsearch a.corp corp\noptions ndots:{ndots}\n")
    net.add_name("wiki.corp", A=[net.ALLOWED])
    box.networking(allowedDomains=["allowed.test", "wiki"])
    assert not box.inside(f"""curl -fsS allowed.test/ok; curl -fsS wiki/ok
        no 'getent hosts {net.OTHER}'""").summary
    summary = box.refused("curl -fsS other.test").summary
    assert "other.test" in summary and "corp" not in summary
    summary = box.refused("curl -fsS mail.corp").summary
    assert "mail.corp" in summary and "corp.corp" not in summary
    assert {event["name"] for event in net.seen("dns")} == {
        "allowed.test", "wiki.a.corp", "wiki.corp"}


@pytest.mark.parametrize("name", ["rebind.test", "self.test"])
def test_an_allowed_name_does_not_open_this_machine(box, net, name):
    net.add_name("self.test", A=[net.HOST])
    with net.socket() as server:
        server.bind(("", 0))
        server.listen()
        port = server.getsockname()[1]
        box.networking(allowedDomains=[name])
        box.refused(f"exec 3<>/dev/tcp/{name}/{port}")
        box.networking(allowedDomains=[name, "127.0.0.1", net.HOST])
        box.inside(f"exec 3<>/dev/tcp/{name}/{port}")


def test_a_denied_address_beats_an_allowed_name(box, net):
    box.networking(allowedDomains=["v4.test"], deniedResolvedAddresses=["10.77.0.0/24"])
    assert "10.77.0.0/24" in box.refused("curl -fsS v4.test/ok").summary
    assert not net.seen("tcp")


def test_netlink_reaches_the_kernel_alone(box, net):
    python(box, """
        assert "near0" in [name for _, name in if_nameindex()]
        sock = socket(AF_NETLINK, SOCK_RAW)
        assert outcome(sock.sendto, bytes(16), (0, 0)) == "ok"
        assert outcome(sock.sendto, bytes(16), (sock.getsockname()[0], 0)) == "EACCES"
        """)
