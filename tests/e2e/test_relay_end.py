"""What a program has sent reaches a slow server after the run, or both ends learn otherwise."""

import contextlib
import os
import signal
import socket
import ssl
import threading
import time

import pytest

from harness.job import process_stat, wait_for
from harness.peers import Peer, Proxy
from harness.secure import Pair, make_pair
from test_caps import cap, large
from test_relay import relays

# Sends until its own buffer is full, and says how much that was.
FILL = r"""
import contextlib, select, socket, ssl, sys
sock, sent = socket.create_connection(("v4.test", int(sys.argv[1]))), 0
if sys.argv[2] == "tls":
    sock = ssl.create_default_context().wrap_socket(sock, server_hostname="v4.test")
while select.select([], [sock], [], 0)[1]:
    sent += sock.send(b"\1" * 4096)
sock.close()
print(sent, flush=True)
"""


class Sink(Peer):
    """Reads nothing before `go`. Its result is how much came, and whether a proper end followed."""

    def __init__(self, net, context=None, answer=b""):
        super().__init__(net, self._take)
        self.go = threading.Event()
        self._context = context
        self._answer = answer

    def _take(self, sock):
        if self._context:
            sock = self._context.wrap_socket(sock, server_side=True)
        self.go.wait()
        count = 0
        with sock, contextlib.suppress(ConnectionResetError):
            sock.sendall(self._answer)
            while piece := sock.recv(1 << 20):
                count += len(piece)
            return count, "end"
        return count, "reset"

    def outcome(self):
        self.go.set()
        return wait_for(lambda: self.results)[0]


@pytest.fixture(autouse=True)
def allow(box, net):
    box.networking(allowedDomains=["v4.test"])


def fill(box, sink, way="plain", **options):
    """Returns once the command is gone, and only the two helpers of the keeper are left."""
    sink.narrow()
    job = box.start("python3", "-Sc", FILL, sink.port, way, **options)
    sent = int(job.readline())
    wait_for(lambda: len(job.descendants()) <= 2)
    return job, sent


def is_idle(pid):
    """Asleep or gone, with nothing more to do by itself."""
    return (process_stat(pid) or "X")[0] in "SZX"


@pytest.mark.parametrize("way", ["plain", "tls", "proxy"])
def test_an_upload_arrives_whole_after_the_run(box, net, way):
    context = None
    if way == "tls":
        box.networking(tlsTerminate={})
        pair = make_pair(box.top / "sink", "DNS:v4.test", Pair.of(net))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pair.certificate, pair.key)
    with Sink(net, context) as sink, Proxy(net) as proxy:
        proxy.narrow()
        job, sent = fill(box, sink, way, env={"https_proxy": proxy.url} if way == "proxy" else {})
        wait_for(lambda: all(map(is_idle, [job.pid, *job.descendants()])))
        assert job.process.poll() is None and relays(job)
        assert sink.outcome() == (sent, "end")
        result = job.wait()
    assert (result.status, result.stderr, bool(proxy.heads)) == (0, "", way == "proxy")


def test_a_server_that_talks_before_it_reads_is_not_left_waiting(box, net):
    """The client is gone, so the server's bytes reset it. What the relay holds still goes out."""
    with Sink(net, answer=bytes(16 << 20)) as sink:
        job, sent = fill(box, sink)
        count, ending = sink.outcome()
        assert 0 < count <= sent and (ending == "reset" or count == sent)
        assert job.wait().status == 0


def assert_cut_off(sink, sent, result, cause):
    count, ending = sink.outcome()
    assert count < sent and ending == "reset"
    line, = (line for line in result.summary.splitlines() if "v4.test" in line)
    assert f"v4.test:{sink.port} did not get all" in line and cause in line


def test_at_the_timeout_the_server_is_reset_and_named(box, net):
    with Sink(net) as sink:
        job, sent = fill(box, sink, flags=["--timeout", "4", "--quiet"], audit=True)
        assert_cut_off(sink, sent, job.wait(), "--timeout")
    assert box.audit(op="connect", verdict="deny", host="v4.test", port=sink.port)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_wait(box, net, number):
    with Sink(net) as sink:
        job, sent = fill(box, sink)
        job.signal(signal.SIGWINCH)
        job.signal(number)
        assert_cut_off(sink, sent, job.wait(), "the run was stopped")


def test_the_death_of_the_relay_is_no_proper_end(box, net):
    with Sink(net) as sink:
        job, _ = fill(box, sink)
        os.kill(*relays(job), signal.SIGKILL)
        job.wait()
        assert sink.outcome()[1] == "reset"


def test_a_connection_with_nothing_to_send_does_not_hold_up_the_end(box, net):
    """The relay reads nothing behind an unanswered upgrade, not even the client's end."""
    with Peer(net, None).listener as silent:
        result = box.inside(rf"""exec 3<>/dev/tcp/v4.test/{silent.getsockname()[1]}
            printf 'GET / HTTP/1.1\r\nHost: v4.test\r\nConnection: Upgrade\r\n' >&3
            printf 'Upgrade: websocket\r\n\r\n' >&3""", timeout=cap("UPLOAD_TIMEOUT_SECONDS") / 2)
        with silent.accept()[0] as sock:
            assert sock.recv(3) == b"GET" and result.stderr == ""


@large
def test_a_server_that_takes_nothing_is_given_up(box, net):
    with Sink(net) as sink:
        job, sent = fill(box, sink)
        assert_cut_off(sink, sent, job.wait(200),
                       f"{cap('UPLOAD_TIMEOUT_SECONDS')} seconds")


@large
def test_a_server_that_keeps_taking_a_little_is_waited_for(box, net):
    def trickle(sock):
        count = 0
        for _ in range(cap("UPLOAD_TIMEOUT_SECONDS") + 10):
            count += len(sock.recv(16 << 10, socket.MSG_WAITALL))
            time.sleep(1)  # the server's slow pace is what is tested
        return count + sum(map(len, iter(lambda: sock.recv(1 << 20), b"")))

    with Peer(net, trickle) as server:
        job, sent = fill(box, server)
        assert job.wait(200).stderr == ""
        assert wait_for(lambda: server.results) == [sent]
