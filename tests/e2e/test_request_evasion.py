"""Ways around the rules on requests: borrowed names, answers, new lists, and a server's habits."""

import contextlib
import json
import os

import pytest
from harness import Terminal, wait_for
from harness.peers import Peer, read_all, read_head

DOWNLOAD_ONLY = ["--download-only", "--download-post", "allowed.test/fetch"]
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

# Connects to HOST:PORT, sends each line of its input as a request, and prints the status.
CLIENT = r"""
import socket, sys
sock = socket.create_connection((sys.argv[1], int(sys.argv[2])))
print("connected", flush=True)
for line in sys.stdin:
    method, host = line.split()
    sock.sendall(f"{method} /a HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    print(sock.recv(4096).split()[1].decode(), flush=True)
"""


def ignore_bodies(sock):
    """A server that takes an unread body for the next request. Returns the request lines."""
    lines = []
    with contextlib.suppress(ConnectionError):
        while head := read_head(sock):
            lines.append(head.split(" HTTP/")[0])
            sock.sendall(OK)
            if "Connection: close" in head:
                read_all(sock)
    return lines


def writes(net):
    return [(seen["address"], seen["path"]) for seen in net.seen("http", method="POST")]


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "star"])
def test_a_listed_post_goes_only_to_its_own_server(box, net, listed):
    box.networking(allowedDomains=["allowed.test", net.OTHER if listed else "*"])
    box.inside(f"""
        curl -fs -H 'Host: allowed.test' http://{net.OTHER}/ok
        no "curl -fsd x -H 'Host: allowed.test' http://{net.OTHER}/fetch"
        curl -4fsd x http://allowed.test/fetch
    """, flags=DOWNLOAD_ONLY)
    assert writes(net) == [(net.ALLOWED, "/fetch")]


@pytest.mark.parametrize("keys", [
    {"allowRead": ["*"], "allowWrite": ["allowed.test"]},
    {"allowedDomains": ["*"], "denyWrite": [{"path": "*", "unless": ["allowed.test"]}]}])
def test_a_writable_name_does_not_open_a_bare_address(box, net, keys):
    box.networking(**keys)
    box.refused(f"curl -fsd x -H 'Host: allowed.test' http://{net.OTHER}/a",
                f"curl -fsd x --resolve allowed.test:443:{net.OTHER} https://allowed.test/a")
    box.inside("curl -4fsd x https://allowed.test/b")
    assert writes(net) == [(net.ALLOWED, "/b")]


@pytest.mark.parametrize("answer", ["y", "o"])
def test_an_answer_lifts_no_rule(box, net, answer):
    box.networking(allowedDomains=["allowed.test"])
    script = """curl -s -o /dev/null -w '%{http_code}.' http://other.test/ok --next -sd x \\
        -o /dev/null -w '%{http_code}.' -H 'Host: allowed.test' http://other.test/fetch"""
    with Terminal(box, *box.sandbox("--ask", *DOWNLOAD_ONLY), "-c", script) as terminal:
        terminal.expect("then Enter: ")
        terminal.type(answer + "\r")
        terminal.expect("200.403.")
    assert writes(net) == []


def test_a_made_up_address_holds_bytes_back_for_the_real_one(box, net):
    box.networking(denyWrite=[net.ALLOWED])
    with Peer(net, lambda sock: sock.recv(100)) as server:
        script = f"exec 3<>/dev/tcp/v4.test/{server.port}; printf 'MKCOL /made-up' >&3"
        with Terminal(box, *box.sandbox("--ask"), "-c", script) as terminal:
            terminal.expect("then Enter: ")
            terminal.type("y\r")
            assert terminal.job.wait().status == 0
        wait_for(lambda: server.results)
    assert server.results[0] == b"" or isinstance(server.results[0], ConnectionResetError)


def test_an_open_connection_keeps_its_rules_under_new_lists(box, net):
    box.networking(allowedDomains=["allowed.test", "other.test"], denyWrite=["allowed.test"])
    reader, writer = os.pipe()
    with Peer(net, ignore_bodies) as server, open(reader), open(writer, "w") as control:
        job = box.start("bash", "-c", '(until ! getent hosts allowed.test >/dev/null; do :; done;'
                        'echo replaced) & python3 -c "$0" "$@"', CLIENT, "allowed.test",
                        server.port, flags=["--control-fd", reader], pass_fds=[reader])
        assert job.readline().strip() == "connected"
        job.send("GET other.test\n")
        assert job.readline().strip() == "200"
        print(json.dumps({"network": {"allowedDomains": ["other.test"]}}), file=control, flush=True)
        assert job.readline().strip() == "replaced"
        job.send("POST other.test\n")
        assert job.readline().strip() == "403"
        wait_for(lambda: server.results)
    assert server.results == [["GET /a"]]


def test_the_body_of_an_allowed_write_is_never_a_request(box, net):
    box.write("body", "DELETE /a HTTP/1.1\r\nHost: allowed.test\r\nConnection: close\r\n\r\n")
    box.networking(allowedDomains=["allowed.test"])
    told_to_close = []
    with Peer(net, ignore_bodies) as server:
        for flags in [], DOWNLOAD_ONLY, ["--allow-url-write", "allowed.test/fetch"]:
            result = box.run("curl", "-si", "--data-binary", "@body",
                             f"http://allowed.test:{server.port}/fetch", flags=flags, status=None)
            told_to_close.append("Connection: close" in result.stdout)
            wait_for(lambda: len(server.results) == len(told_to_close))
    assert server.results == [["POST /fetch", "DELETE /a"], ["POST /fetch"], ["POST /fetch"]]
    assert told_to_close == [False, True, True]


def test_no_trailer_replaces_a_judged_method_or_path(box, net):
    box.networking(allowedDomains=["allowed.test"])
    with Peer(net, read_all) as server:
        for count, flags in enumerate([[], DOWNLOAD_ONLY]):
            box.inside(f"cat >/dev/tcp/allowed.test/{server.port}", flags=flags, input=(
                "POST /fetch HTTP/1.1\r\nHost: allowed.test\r\nTransfer-Encoding: chunked\r\n\r\n"
                "0\r\nX-HTTP-Method: made-up\r\nX-Original-URL: /made-up\r\nSum: kept\r\n\r\n"))
            wait_for(lambda: len(server.results) > count)
    assert [(got.count(b"made-up"), b"kept" in got) for got in server.results] == [
        (2, True), (0, True)]


def test_no_header_replaces_a_judged_path(box, net):
    box.networking(allowedDomains=["allowed.test"])
    for flags in [], ["--allow-url-read", "allowed.test/ok"]:
        box.inside("curl -fs -H 'X-Original-URL: /made-up' -H 'x_rewrite_url: /made-up' "
                   "http://allowed.test/ok", flags=flags)
    assert [json.dumps(seen).count("/made-up") for seen in net.seen("http")] == [2, 0]


@pytest.mark.parametrize("port", ["httpProxyPort", "socksProxyPort"])
def test_no_proxy_port_beside_rules(box, port):
    box.networking(**{port: 3128})
    box.run("true")
    for flags in DOWNLOAD_ONLY, ["--deny-url-write", "allowed.test"]:
        assert port in box.run("true", flags=flags, status=125).stderr


def test_fast_open_and_an_unchecked_host_carry_no_write(box, net):
    box.networking(allowedDomains=["allowed.test", "other.test"], requireHostMatch=False)
    box.python(r"""
import socket
for method, status in (b"GET", b"200"), (b"POST", b"403"):
    sock = socket.socket()
    sock.sendto(method + b" /ok HTTP/1.1\r\nHost: allowed.test\r\n\r\n", socket.MSG_FASTOPEN,
                ("allowed.test", 80))
    assert sock.recv(100).split()[1] == status
""", flags=DOWNLOAD_ONLY)
    box.refused("curl -fsd x -H 'Host: allowed.test' http://other.test/fetch", flags=DOWNLOAD_ONLY)
    assert writes(net) == []
