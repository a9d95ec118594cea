"""Company proxies, and the user's own filtering proxy."""

import base64
import json

import pytest

from harness.peers import Proxy
from harness.sockets import SOCKETS

BASIC = "Proxy-Authorization: Basic " + base64.b64encode(b"someone:p@ss/word").decode()


@pytest.fixture(autouse=True)
def allow(box, net):
    box.networking(allowedDomains=["allowed.test", "*.allowed.test"])


def reply(status, body=""):
    return f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def with_password(proxy):
    return proxy.url.replace("//", "//someone:p%40ss%2Fword@")


@pytest.mark.usefixtures("socket_mode")
def test_allowed_traffic_goes_through_it_where_no_name_resolves(box, net):
    net.resolv_conf.write_text("nameserver 10.77.0.99\n")
    with Proxy(net) as proxy:
        url = with_password(proxy)
        result = box.inside("""
            curl -fsS https://allowed.test/ok
            python3 -c 'import urllib.request as r; r.urlopen("http://a.allowed.test/ok")'
            exec 3<>/dev/tcp/allowed.test/2222; read -r line <&3; [ "$line" = hello ]
            no 'curl -fsS https://other.test/ok'
            no 'curl -fsS --connect-to ::allowed.test: https://neighbour.test/ok'
            no 'env | grep -i "_proxy="'; no 'grep -sa "someon[e]:" /proc/*/environ'
            """, env={"http_proxy": url, "HTTPS_PROXY": url, "no_proxy": "x.test",
                      "npm_config_proxy": url}, audit=True)
    assert proxy.requests == ["CONNECT allowed.test:443", "CONNECT a.allowed.test:80",
                              "CONNECT allowed.test:2222", "CONNECT allowed.test:443"]
    assert all(BASIC in head for head in proxy.heads)
    assert not net.seen("sni", name="neighbour.test")
    assert "p%40ss" not in result.stderr + box.log.read_text()


def test_settings_beat_variables_and_exceptions_go_direct(box, net):
    with Proxy(net) as proxy, Proxy(net) as unused:
        box.networking(parentProxy={"https": proxy.url.replace("127.0.0.1", "localhost"),
                                    "noProxy": "nonsense//, .in.allowed.test"})
        box.inside("""for url in https://{in,a.in,bin}.allowed.test http://allowed.test; do
            curl -fsSk $url/ok; done""", env={"https_proxy": unused.url, "no_proxy": "*"})
    assert proxy.requests == ["CONNECT bin.allowed.test:443"] and not unused.requests


def test_the_proxy_itself_is_out_of_reach_whatever_is_listed(box, net):
    box.networking(allowedDomains=["*", "localhost"])
    with Proxy(net) as near, Proxy(net, address=net.OTHER, side="far") as far:
        lines = [f"curl -fsSp -x {proxy.url} http://other.test/ok" for proxy in (near, far)]
        result = box.refused(*lines, env={"http_proxy": near.url, "https_proxy": far.url})
        assert "the parent proxy itself" in result.summary and not near.heads + far.heads
        box.inside(lines[0])


@pytest.mark.parametrize("answer, cause", [
    (reply(407), "407: it wants credentials"), (reply(502), "answered 502"),
    (b"SSH-2.0\r\n", "no usable answer"), (b"HTTP/1.1 200 " + b"x" * 16384, "no usable answer")],
    ids=["407", "502", "garbage", "endless"])
def test_a_proxy_that_refuses_fails_the_connect_and_is_named(box, net, answer, cause):
    with Proxy(net, lambda head: answer) as proxy:
        result = box.refused("exec 3<>/dev/tcp/allowed.test/443", env={"https_proxy": proxy.url})
    assert cause in result.summary and "Connection refused" in result.stderr
    assert not net.seen("tcp")


@pytest.mark.parametrize("url, cause", [("http://127.0.0.1:1", "cannot be reached"),
                                        ("http://me:secret@nowhere.test", "does not resolve"),
                                        ("socks5://me:secret@127.0.0.1", "only http://")])
def test_nothing_goes_round_a_proxy_that_cannot_be_used(box, net, url, cause):
    result = box.refused("exec 3<>/dev/tcp/allowed.test/443", env={"https_proxy": url})
    assert cause in result.summary and "secret" not in result.summary and not net.seen("tcp")


def test_a_wrong_setting_stops_the_run(box):
    box.networking(parentProxy={"http": "http://me:secret@proxy:port"})
    result = box.run("true", status=125)
    assert "parentProxy" in result.summary and "secret" not in result.summary


def test_plain_requests_are_addressed_to_a_proxy_that_grants_no_tunnel(box, net):
    def answer(head):
        if head.startswith("CONNECT"):
            return reply(403)
        return reply(200, head if "/quote" in head else "fine\n")

    with Proxy(net, answer) as proxy:
        result = box.inside("""
            curl -fsS allowed.test/a allowed.test/b
            no 'curl -fsS -H "Host: neighbour.test" allowed.test/'
            no 'curl -fsS -X TRACE allowed.test/'
            no 'curl -fsS --request-target http://allowed.test:22/ allowed.test'
            no 'curl -fsS allowed.test/quote'""", env={"http_proxy": with_password(proxy)})
    assert result.stdout == "fine\nfine\n" and "quoted its credentials" in result.summary
    assert proxy.requests == ["CONNECT allowed.test:80",
                              *(f"GET http://allowed.test:80/{x}" for x in ("a", "b", "quote"))]
    assert all(BASIC in head for head in proxy.heads)


def test_the_users_own_proxy_is_handed_to_the_run(box, net):
    with Proxy(net) as proxy:
        box.networking(allowedDomains=[], httpProxyPort=proxy.port, socksProxyPort=1080)
        result = box.inside('curl -fsS https://other.test/ok; echo "$ALL_PROXY"',
                            env={"https_proxy": proxy.url})
    assert proxy.requests == ["CONNECT other.test:443"]
    assert result.stdout == "ok\nsocks5h://localhost:1080\n"


@pytest.mark.usefixtures("socket_mode")
def test_the_run_cannot_pose_as_a_proxy_on_this_machine(box, net):
    with Proxy(net) as proxy:  # which hears 127.0.0.1 alone
        url = with_password(proxy).replace("127.0.0.1", "localhost")
        code = SOCKETS + """if True:
            port = int(sys.argv[1])
            print(outcome(lambda: create_server(("::1", port), family=AF_INET6)))
            """
        assert box.python(code, proxy.port).stdout == "ok\n"
        result = box.python(code, proxy.port, env={"https_proxy": url})
    assert result.stdout == "EADDRINUSE\n" and "the parent proxy's port" in result.summary


def test_nor_by_having_the_kernel_choose_its_port(box, net):
    with net.socket() as probe:
        probe.bind(("0.0.0.0", 0))
        port = probe.getsockname()[1]
    code = SOCKETS + f"""if True:
        for binds in True, False:
            with socket() as sock:
                ports = struct.pack("2H", {port}, {port})
                if outcome(sock.setsockopt, IPPROTO_IP, 51, ports) != "ok":
                    sys.exit(77)
                if binds:
                    sock.bind(("127.0.0.1", 0))
                print(outcome(sock.listen), sock.getsockopt(SOL_SOCKET, SO_ACCEPTCONN))
        """
    result = box.python(code, status=None)
    if result.status == 77:
        pytest.skip("the kernel has no IP_LOCAL_PORT_RANGE")
    assert result.stdout == "ok 1\n" * 2
    result = box.python(code, env={"https_proxy": f"127.0.0.1:{port}"})
    assert result.stdout == "EADDRINUSE 0\n" * 2


@pytest.mark.parametrize("inline", [False, True])
def test_a_password_in_the_settings_is_out_of_reach(box, net, inline):
    with Proxy(net) as proxy:
        for url in proxy.url, with_password(proxy):
            box.networking(parentProxy={"https": url})
            text = json.dumps(box.settings)
            path = box.write("settings.json", "{}" if inline else text)
            result = box.stile("run", "-s", text if inline else path, "--audit", box.log, "-c", """
                curl -fsS https://allowed.test/ok
                cat settings.json /proc/$PPID/cmdline; true""")
            assert result.stdout.startswith("ok\n")
            assert ("parentProxy" in result.stdout) == (url == proxy.url)
    assert BASIC in proxy.heads[1] and "p%40ss" not in result.stderr + box.log.read_text()


def test_the_longest_url_and_list_of_exceptions(box, net):
    with Proxy(net) as proxy:
        for extra in 0, 1:
            url = proxy.url.replace("//", "//me:" + "x" * (8188 + extra - len(proxy.url)) + "@")
            direct = "in.allowed.test".rjust((128 << 10) + extra, ",")
            for keys in {"https": url}, {"https": proxy.url, "noProxy": direct}:
                box.networking(parentProxy=keys)
                path = box.write("~/settings.json", json.dumps(box.settings))
                result = box.stile("run", "-s", path, "curl", "-fsS", "https://in.allowed.test/ok",
                                   status=125 * extra)
                assert ("long" in result.summary) == bool(extra)
    assert proxy.requests == ["CONNECT in.allowed.test:443"]


def test_a_proxy_carries_terminated_tls_and_masked_credentials(box, net):
    box.networking(tlsTerminate={"excludeDomains": ["own.allowed.test"]})
    box.settings["credentials"] = {"envVars": [
        {"name": "TOKEN", "mode": "mask", "injectHosts": ["allowed.test", "own.allowed.test"]}]}
    with Proxy(net) as proxy:
        box.inside("""curl -fsS -H "Authorization: $TOKEN" https://{,a.,own.}allowed.test/ok
            no 'curl -fsS -H "Host: neighbour.test" https://allowed.test/ok'
            """, env={"https_proxy": proxy.url, "TOKEN": "made-up-value"})
    assert [seen["headers"]["Authorization"] == "made-up-value" for seen in net.seen("http")] == [
        True, False, False]
    assert len(proxy.requests) == 4 and not net.seen("dns")
