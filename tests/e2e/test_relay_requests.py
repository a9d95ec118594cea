"""What the relay records of requests and bytes, and how it enforces the rules on requests."""

import json
import shutil

import pytest

from everyday.registries import npm
from harness.job import wait_for
from harness.peers import Peer, Proxy, read_all, read_head
from harness.remote import Remote

# Sends its second argument to HOST:PORT, a byte at a time with a third, and prints the answer.
EXCHANGE = """
import socket, sys
host, port = sys.argv[1].split(":")
sock = socket.create_connection((host, int(port)))
sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
text = sys.argv[2].encode()
try:
    for piece in [text[at:at + 1] for at in range(len(text))] if sys.argv[3:] else [text]:
        sock.sendall(piece)
    sock.shutdown(socket.SHUT_WR)
    print(sock.makefile("rb").read().decode())
except OSError:
    print("reset")
"""
HOST = "Host: allowed.test\r\n"
FETCH = f"GET /ok HTTP/1.1\r\n{HOST}\r\n"
DOWNLOAD_ONLY = ["--download-only", "--allow-domain", "allowed.test"]


def requests(box):
    return [(record["method"], record["host"], record.get("url_path"), record["verdict"])
            for record in box.audit(op="request")]


def answer_and_keep(sock):
    """Answers the first request, and returns every byte that came."""
    head = read_head(sock)
    if head.endswith("\r\n\r\n"):
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    return head + read_all(sock).decode()


def exchange(box, net, text, *more, **options):
    """What the client reads, and what a server that keeps every byte has got."""
    with Peer(net, answer_and_keep) as server:
        result = box.python(EXCHANGE, f"allowed.test:{server.port}", text, *more, **options)
        wait_for(lambda: server.results)
    return result, server.results[0]


class TestRecords:
    def test_each_request_of_a_connection(self, box, net):
        box.networking(allowedDomains=["allowed.test", "neighbour.test"])
        box.python(EXCHANGE, "allowed.test:80",
                   f"GET /ok/a?key=made-up HTTP/1.1\r\n{HOST}\r\n"
                   f"POST /b HTTP/1.1\r\nHost: neighbour.test\r\nContent-Length: 2\r\n\r\nhi"
                   f"GET http://allowed.test?made-up HTTP/1.1\r\n{HOST}\r\n"
                   "GET /d HTTP/1.1\r\nHost: other.test\r\n\r\n", audit=True)
        assert requests(box) == [("GET", "allowed.test", "/ok/a", "allow"),
                                 ("POST", "neighbour.test", "/b", "allow"),
                                 ("GET", "allowed.test", "/", "allow"),
                                 ("GET", "other.test", "/d", "deny")]
        assert "made-up" not in json.dumps(box.audit(op="request"))
        assert ({record["pid"] for record in box.audit(op="request") + box.audit(op="transfer")}
                == {box.audit(op="connect", port=80)[-1]["pid"]})

    def test_bytes_each_way_and_the_server_name(self, box, net):
        box.networking(allowedDomains=["allowed.test"])
        result = box.inside("""
            head -c 3000000 /dev/zero | curl -fsS -H Expect: --data-binary @- -o /dev/null \\
                -w '%{size_header} %{size_download}' http://allowed.test/echo
            curl -fsS -o /dev/null https://allowed.test/zeros/1
        """, audit=True)
        [plain], [secure] = (box.audit(op="transfer", port=port) for port in (80, 443))
        assert plain["received"] == sum(map(int, result.stdout.split()))
        assert 3000000 < plain["sent"] < 3000500 and "server_name" not in plain
        assert secure["server_name"] == "allowed.test" and secure["received"] > 1 << 20
        assert requests(box) == [("POST", "allowed.test", "/echo", "allow")]

    def test_the_end_of_a_burst_is_not_held_back(self, box, net):
        burst = bytes(range(251)) * 100_000

        def send_bursts(sock):
            while sock.recv(1):
                sock.sendall(burst)

        box.networking(allowedDomains=["allowed.test"])
        with Peer(net, send_bursts) as server:
            box.python(f"""
import socket
sock = socket.create_connection(("allowed.test", {server.port}))
for _ in range(2):
    sock.sendall(b"\\1")
    assert sock.recv({len(burst)}, socket.MSG_WAITALL) == bytes(range(251)) * 100_000
""", audit=True)
        [record] = box.audit(op="transfer")
        assert (record["sent"], record["received"]) == (2, 2 * len(burst))

    def test_connections_that_outlast_the_command(self, box, net):
        box.networking(allowedDomains=["allowed.test"])
        held = []
        with Peer(net, lambda sock: held.append(sock.dup())) as server:
            box.python(f"""
import os, socket
socks = [socket.create_connection(("allowed.test", {server.port})) for _ in range(20)]
for sock in socks:
    sock.sendall(b"\\0five")
os._exit(0)""", audit=True)
        for sock in held:
            sock.close()
        assert [(record["sent"], record["received"])
                for record in box.audit(op="transfer")] == [(5, 0)] * 20
        assert box.audit()[-1]["op"] == "exit"

    def test_a_masked_value_in_a_path(self, box, net):
        box.networking(allowedDomains=["allowed.test"], tlsTerminate={})
        box.settings["credentials"] = {"envVars": [{"name": "TOKEN", "mode": "mask"}]}
        box.write("copy", "made-up-value")
        box.inside('curl -fsS "https://allowed.test/ok/$TOKEN" "https://allowed.test/ok/$(<copy)"',
                   env={"TOKEN": "made-up-value"}, audit=True)
        assert [seen["path"] for seen in net.seen("http")] == ["/ok/made-up-value"] * 2
        assert len(requests(box)) == 2 and "made-up-value" not in json.dumps(requests(box))

    def test_a_path_beyond_the_limit(self, box, net):
        text = f"GET /{'a' * (16 << 10)} HTTP/1.1\r\n{HOST}\r\n"
        box.networking(allowedDomains=["allowed.test"])
        assert exchange(box, net, text, audit=True)[1] == text
        assert len(box.audit(op="request")[0]["url_path"]) == 16 << 10
        result, got = exchange(box, net, text, flags=DOWNLOAD_ONLY)
        assert "403 Forbidden" in result.stdout and "16 KiB" in result.stdout and got == ""


class TestRefusals:
    @pytest.mark.parametrize("text", [
        f"POST /a HTTP/1.1\r\n{HOST}Content-Length: 2\r\nExpect: 100-continue\r\n\r\nhi",
        f"PUT http://allowed.test/a HTTP/1.1\r\n{HOST}\r\n",
        f"GET /a HTTP/1.1\r\n{HOST}Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
        f"GET /a HTTP/1.1\r\n{HOST}X_HTTP_Method_Override: DELETE\r\n\r\n",
        f"CONNECT allowed.test:443 HTTP/1.1\r\n{HOST}\r\n",
        "POST /a HTTP/1.0\r\n\r\n",
    ], ids=["expect", "absolute", "body", "override", "connect", "no-host"])
    def test_nothing_passes_behind_an_allowed_request(self, box, net, text):
        result, got = exchange(box, net, FETCH + text, flags=DOWNLOAD_ONLY)
        assert result.stdout.startswith("HTTP/1.1 200 OK") and "403 Forbidden" in result.stdout
        assert got == FETCH

    @pytest.mark.parametrize("text", [f"POST /a HTTP/1.1\r\n{HOST}\r\n", "SSH-2.0-x\r\n", "word",
                                      "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
                                      f"GET /a HTTP/1.1\r\n{HOST}Upgrade: websocket\r\n\r\n"])
    def test_nothing_passes_byte_by_byte(self, box, net, text):
        result, got = exchange(box, net, text, "slowly", flags=DOWNLOAD_ONLY)
        assert got == "" and "allowed.test" in result.summary

    def test_a_client_that_uploads_before_it_reads_gets_the_rule(self, box, net):
        box.networking(allowedDomains=["allowed.test"], denyWrite=["allowed.test/shut"],
                       tlsTerminate={})
        result = box.python("""
import http.client
for kind in http.client.HTTPConnection, http.client.HTTPSConnection:
    for path, size in ("/open", 1), ("/shut", 30 << 20):
        client = kind("allowed.test")
        client.request("POST", path, bytes(size))
        response = client.getresponse()
        print(response.status, b"allowed.test/shut" in response.read())
""")
        assert result.stdout == "200 False\n403 True\n" * 2
        assert [seen["path"] for seen in net.seen("http")] == ["/open"] * 2

    def test_another_name_does_not_escape_a_hosts_rules(self, box, net):
        box.networking(allowedDomains=["allowed.test", "neighbour.test", "other.test"],
                       denyWrite=["allowed.test"], tlsTerminate={})
        box.refused("curl -fsd x -H 'Host: other.test' http://allowed.test/a",
                    "curl -fsd x -H 'Host: neighbour.test' https://allowed.test/a",
                    "curl -fsd x -H 'Host: allowed.test' https://neighbour.test/a",
                    f"curl -fs http://{net.ALLOWED}/ok", f"curl -fsd x 'http://[{net.ALLOWED6}]/a'")
        assert net.seen("http") == []
        box.inside("curl -6fs https://allowed.test/ok; curl -6fsd x https://neighbour.test/a")

    def test_what_cannot_be_read_reaches_only_other_hosts(self, box, net):
        box.networking(allowedDomains=["allowed.test", "other.test"], denyWrite=["allowed.test"])
        result = box.inside("""
            for host in allowed other; do
                curl -fs https://$host.test/ok || echo no
                exec 3<>/dev/tcp/$host.test/2222; echo word >&3; head -2 <&3 | grep word || echo no
                (echo word >/dev/udp/$host.test/9999) 2>/dev/null && echo sent || echo no
            done
        """)
        assert result.stdout.split() == ["no", "no", "no", "ok", "word", "sent"]
        assert "tlsTerminate" in result.summary
        assert {seen["address"] for seen in net.seen("sni") + net.seen("udp")} <= {net.OTHER,
                                                                                   net.OTHER6}

    def test_through_a_parent_proxy(self, box, net):
        with Proxy(net) as proxy:
            box.networking(parentProxy={"http": proxy.url})
            box.inside("curl -fs https://allowed.test/ok; no 'curl -fsd x https://allowed.test/a'",
                       flags=DOWNLOAD_ONLY, audit=True)
        assert requests(box) == [("GET", "allowed.test", "/ok", "allow"),
                                 ("POST", "allowed.test", "/a", "deny")]
        assert [seen["path"] for seen in net.seen("http")] == ["/ok"]

    def test_through_the_runs_own_proxy(self, box, net):
        with Proxy(net, lambda _: b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n") as proxy:
            box.networking(httpProxyPort=proxy.port)
            box.inside("curl -s http://other.test:8080/a; no 'curl -s https://other.test/b'",
                       audit=True)
        assert proxy.requests == ["GET http://other.test:8080/a", "CONNECT other.test:443"]
        assert requests(box) == [("GET", "other.test", "/a", "allow"),
                                 ("CONNECT", "other.test", None, "allow")]
        assert [record["port"] for record in box.audit(op="request")] == [8080, 443]

    def test_a_granted_local_port_but_not_the_runs_own_server(self, box, net):
        with Peer(net, answer_and_keep, "127.0.0.1", side="host") as server:
            box.inside(f"""
                curl -fs localhost:{server.port}/a; no 'curl -fsd x 127.0.0.1:{server.port}/b'
            """, flags=["--download-only", "--allow-domain", f"localhost:{server.port}"])
            wait_for(lambda: len(server.results) == 2)
        assert sorted(got[:6] for got in server.results) == ["", "GET /a"]
        box.python("""
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname()).sendall(b"\\0")
assert server.accept()[0].recv(1) == b"\\0"
""", flags=["--download-only", "--allow-domain", "localhost"])


class TestDownloadOnly:
    def test_git_clones_but_cannot_push(self, box, net):
        remote = Remote(net)
        flags = ["--allow-domain", "allowed.test",
                 "--download-post", "allowed.test/**/git-upload-pack"]
        box.inside(f"""
            git clone -q https://allowed.test{remote.path} clone; cd clone
            head -c 1500000 /dev/urandom >b; git add b; git commit -qm b; no 'git push -q'
        """, flags=[*flags, "--download-only"])
        assert remote.git("ls-tree", "--name-only", "main") == "a\n"
        box.inside("git -C clone push -q", flags=flags)
        assert remote.git("ls-tree", "--name-only", "main") == "a\nb\n"

    def test_npm_installs_but_cannot_publish(self, box, net):
        if not shutil.which("npm", path=box.env["PATH"]):
            pytest.skip("npm is not installed for all users")
        npm(net)
        listing = net.www / "tiny"
        listing.write_text(listing.read_text().replace("registry.npmjs.org", "allowed.test"))
        box.write("package.json", '{"name": "mine", "version": "1.0.0"}')
        box.write(".npmrc", "registry=https://allowed.test\n//allowed.test/:_authToken=made-up\n"
                            "update-notifier=false\naudit=false\ncache=cache\nfetch-retries=0\n")
        result = box.inside("npm install tiny; no 'npm publish' 2>&1", flags=DOWNLOAD_ONLY,
                            env={"npm_config_globalconfig": box.write("~/global-npmrc")})
        assert "E403" in result.stdout and box.path("node_modules/tiny/index.js").exists()
        assert {seen["method"] for seen in net.seen("http")} == {"GET"}
