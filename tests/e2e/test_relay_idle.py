"""An idle connection holds no thread of the relay, and goes on when either side speaks."""

import os

import pytest

from harness.job import wait_for
from harness.peers import Peer
from test_caps import cap, large, need_descriptors
from test_relay import relays

CLIENT = r"""
import http.client, resource, socket, ssl, sys
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
address, context = socket.gethostbyname("v4.test"), ssl.create_default_context()
def dial(port):
    return socket.create_connection((address, port))
def fetch(sock):
    sock.sendall(b"GET /ok HTTP/1.1\r\nHost: v4.test\r\n\r\n")
    response = http.client.HTTPResponse(sock)
    response.begin()
    assert response.read() == b"ok\n"
    return sock
"""

OPENERS = {"silent": "dial(80)", "http": "fetch(dial(80))",
           "tls": "fetch(context.wrap_socket(dial(443), server_hostname='v4.test'))"}


def thread_count(job):
    relay, = relays(job)
    return len(os.listdir(f"/proc/{relay}/task"))


def hold_and_use(box, kind, count, **options):
    box.networking(allowedDomains=["v4.test", "allowed.test"], tlsTerminate={})
    job = box.start("python3", "-uSc", CLIENT.replace("v4", "allowed") + f"""
socks = [{OPENERS[kind].replace("v4", "allowed")} for _ in range({count})]
input("idle\\n")
print(len([fetch(sock) for sock in socks]))""", **options)
    assert job.readline(600) == "idle"
    wait_for(lambda: thread_count(job) <= 1 + cap("WORKERS_MAX_IDLE"))
    job.send("\n")
    result = job.wait()
    assert (result.stdout, result.stderr) == (f"{count}\n", "")


@pytest.mark.parametrize("kind", OPENERS)
def test_idle_connections_hold_no_thread(box, net, kind):
    hold_and_use(box, kind, 60)


@large
@pytest.mark.parametrize("kind", OPENERS)
def test_more_idle_connections_than_the_user_may_have_processes(box, net, kind):
    need_descriptors(4000)
    box.wrapper = [*box.wrapper, "prlimit", "--nproc=1500"]
    hold_and_use(box, kind, 1500)


def test_more_busy_connections_than_workers_take_turns(box, net):
    def pour(sock):
        while True:
            sock.sendall(bytes(1 << 16))

    box.networking(allowedDomains=["v4.test"])
    count = 2 * cap("WORKERS_MAX")
    with Peer(net, pour) as server:
        job = box.start("python3", "-uSc", CLIENT + f"""
socks = [dial({server.port}) for _ in range({count})]
for _ in range(8):
    assert all(len(sock.recv(1 << 18, socket.MSG_WAITALL)) == 1 << 18 for sock in socks)
fetch(dial(80))
input("served\\n")""")
        assert job.readline() == "served"
        assert thread_count(job) <= 1 + cap("WORKERS_MAX")
        job.send("\n")
        assert job.wait().stderr == ""
