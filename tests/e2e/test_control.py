"""--control-fd: questions, refusals and live domain lists for a host program."""

import json
import os
import re
import socket
from pathlib import Path

import pytest
from harness import absent, wait_for
from harness.peers import Peer
from harness.sockets import SOCKETS

CLIENT = Path(__file__).parents[2] / "docs/examples/control_client.py"
FETCH_EACH = "while read host; do curl -fs http://$host/ok || echo no; done"


class Host:
    """The other end of a run's control socket."""

    def __init__(self, box, *argv):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(30)
        self.lines = self.socket.makefile()
        with theirs:
            self.fd = theirs.fileno()
            self.job = box.start(*argv, flags=["--control-fd", self.fd], pass_fds=[self.fd])
        assert json.loads(self.lines.readline()) == {"type": "start", "protocol": 1}

    def next(self, kind):
        return next(each for each in map(json.loads, self.lines) if each["type"] == kind)

    def send(self, message):
        text = message if isinstance(message, str) else json.dumps(message)
        self.socket.sendall(text.encode() + b"\n")

    def set_lists(self, **lists):
        self.send({"network": lists})
        self.next("updated")

    def fetch(self, host, answer=None):
        self.job.send(host + "\n")
        if answer:
            self.send({"id": self.next("question")["id"], "answer": answer})
        return self.job.readline().strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()


def test_questions_answers_and_refusals(box, net):
    with Host(box, "bash", "-c", FETCH_EACH + "; touch ~/x") as host:
        host.job.send("allowed.test\n")
        question = host.next("question")
        assert (question["host"], question["port"]) == ("allowed.test", 80)
        assert question["exe"].endswith("/curl") and not net.seen("dns")
        host.send({"id": question["id"], "answer": "once"})
        assert host.next("settled")["id"] == question["id"]
        assert host.job.readline().strip() == "ok"
        assert host.fetch("allowed.test", "run") == host.fetch("allowed.test") == "ok"
        assert host.fetch("other.test", "no") == "no"
        assert host.next("refusal")["host"] == "other.test"
        host.job.wait()
        assert host.next("refusal")["path"] == str(box.path("~/x"))
    assert not net.seen("dns", name="other.test")


def test_lists_are_replaced_live_and_bad_lines_change_nothing(box, net):
    box.networking(allowedDomains=["other.test"], strictAllowlist=True)
    with Host(box, "bash", "-c", FETCH_EACH) as host:
        assert (host.fetch("allowed.test"), host.fetch("other.test")) == ("no", "ok")
        host.set_lists(allowedDomains=["*.test"], deniedDomains=["other.test"])
        for bad in ("{", "[]", "{}", {"id": 9, "answer": "run"}, {"id": 1, "answer": "maybe"},
                    {"network": {"allowedDomains": ["http://x/"]}}, " " * (8 << 20) + "x"):
            host.send(bad)
            assert host.next("error")["message"]
        assert (host.fetch("allowed.test"), host.fetch("other.test")) == ("ok", "no")
        assert host.fetch(net.OTHER) == "no"


def test_new_lists_settle_a_question_and_forget_answers(box, net):
    with Host(box, "bash", "-c", FETCH_EACH) as host:
        assert host.fetch("other.test", "run") == "ok"
        host.job.send("allowed.test\n")
        host.next("question")
        host.set_lists(allowedDomains=["allowed.test"])
        assert host.job.readline().strip() == "ok"
        assert host.fetch("other.test", "no") == "no"


def test_a_host_that_leaves_refuses_what_it_was_asked(box, net):
    with Host(box, "bash", "-c", FETCH_EACH) as host:
        host.job.send("allowed.test\n")
        host.next("question")
    assert host.job.readline().strip() == "no" and not net.seen("tcp")


def test_a_signal_is_handled_and_the_held_call_goes_on(box, net):
    code = """if True:
        import os, signal, socket
        signal.signal(10, lambda *_: None)  # the wakeup byte is then a newline
        os.set_blocking(1, False)
        signal.set_wakeup_fd(1)
        with socket.create_connection(("allowed.test", 2222)) as server:
            os.write(1, server.recv(5) + b"\\n")
        """
    with Host(box, "python3", "-c", code) as host:
        question = host.next("question")
        os.kill(question["pid"], 10)
        assert host.job.readline().strip() == ""
        host.send({"id": question["id"], "answer": "once"})
        assert host.job.readline().strip() == "hello"


def test_open_questions_are_shared_and_capped(box, net):
    code = """if True:
        import socket, threading
        def reach(name):
            try:
                socket.create_connection((name, 2222)).close()
            except OSError:
                print("refused", flush=True)
        for i in [0, 0, *range(64)]:
            threading.Thread(target=reach, args=[f"n{i}.allowed.test"]).start()
        input()
        reach("more.allowed.test")
        """
    with Host(box, "python3", "-c", code) as host:
        questions = [host.next("question") for _ in range(64)]
        assert len({each["host"] for each in questions}) == 64
        host.job.send("\n")
        assert host.job.readline().strip() == "refused"
        for each in questions:
            host.send({"id": each["id"], "answer": "run"})
        assert host.job.wait().stdout.count("refused") <= 1
        assert "limit of 64 open questions" in host.job.wait().summary
    wait_for(lambda: len(net.seen("tcp")) == 66)


def test_a_host_that_reads_nothing_stalls_nothing(box):
    code = """if True:
        import os
        for i in range(5000):
            try:
                os.mkdir(os.path.expanduser("~/" + "x" * 200))
            except PermissionError:
                pass
        print("done", flush=True)
        input()
        os.mkdir("../y")
        """
    with Host(box, "python3", "-c", code) as host:
        assert host.job.readline().strip() == "done"
        host.send("{}")
        host.next("error")
        host.job.send("\n")
        assert host.next("refusal")["dropped"] > 0


def test_a_pipe_only_gives_lists_and_is_out_of_the_runs_reach(box, net):
    line = json.dumps({"network": {"allowedDomains": ["allowed.test"]}})
    box.write("lists", f"nonsense\n{line}\n")
    script = ("curl -fs http://allowed.test/ok && ! curl -fs http://other.test/ok &&"
              "! echo >>lists && ! test -e /dev/fd/5")
    result = box.execute("bash", "-c", 'exec "$@" 5<lists', "-", *box.sandbox("--control-fd", 5),
                         "-c", script)
    assert result.stdout == "ok\n" and "changed nothing" in result.stderr
    assert box.read("lists") == f"nonsense\n{line}\n"


@pytest.mark.parametrize("flags, cause", [
    ("--control-fd 0", "open too"), ("--control-fd 5 5<&0", "open too"),
    ("--control-fd 5 --keep-fd 5 5</etc/passwd", "open too"), ("--control-fd 9", "not open"),
    ("--control-fd 5 5>x", "not open for reading"), ("--control-fd x", "number"),
])
def test_a_descriptor_that_will_not_do(box, flags, cause):
    result = box.outside(f"echo | stile run {flags} touch ran", status=125)
    assert cause in result.stderr and absent(box.path("ran"))


def test_the_manuals_client(box, net):
    client = box.write("~/client.py", CLIENT.read_text())
    result = box.execute("python3", client, "allowed.test", "sh", "-c",
                         "curl -fs http://a.allowed.test/ok && ! curl -fs http://other.test/ok")
    assert result.stdout == "ok\n" and "refused connect 'other.test'" in result.stderr


def test_search_suffixes_do_not_change_the_question(box, net):
    with open(net.resolv_conf, "a") as file:
        file.write("search corp.test\noptions ndots:5\n")
    with Host(box, "bash", "-c", FETCH_EACH) as host:
        host.job.send("allowed.test\n")
        assert host.next("question")["host"] == "allowed.test"


def test_once_is_for_the_port_that_was_asked_about(box, net):
    script = """curl -fs http://allowed.test/ok & read -r; kill -STOP $!
        until grep -q '^State.*stop' /proc/$!/status; do :; done; echo gone
        read -r; curl -fs http://allowed.test:8080/ok || echo no"""
    with Host(box, "bash", "-c", script) as host:
        question = host.next("question")
        host.job.send("\n")
        assert host.job.readline() == "gone"
        host.send({"id": question["id"], "answer": "once"})
        host.next("settled")
        assert host.fetch("", "no") == "no" and not net.seen("tcp", port=8080)


@pytest.mark.usefixtures("socket_mode")
def test_a_connect_allowed_once_outlasts_signals_that_restart_it(box, net):
    server = Peer(net, lambda sock: sock.recv(1))
    server.listener.setsockopt(socket.IPPROTO_IP, 21, 255)  # IP_MINTTL: it hears no SYN
    code = SOCKETS + """if True:
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        sock, to = socket(), (gethostbyname("v4.test"), int(sys.argv[1]))
        print(outcome(sock.connect, to), sock.getpeername() == to)
        """
    with Host(box, "python3", "-c", code, server.port) as host, server:
        host.send({"id": host.next("question")["id"], "answer": "once"})
        table = Path(f"/proc/{host.job.pid}/net/tcp")
        wait_for(lambda: re.search(" 0100007F:.... 02 ", table.read_text()))  # it is in progress
        server.listener.setsockopt(socket.IPPROTO_IP, 21, 0)
        assert host.job.readline().strip() == "ok True"


@pytest.mark.usefixtures("socket_mode")
def test_an_answer_covers_terminated_tls_and_its_credential(box, net):
    box.networking(tlsTerminate={})
    box.settings["credentials"] = {"envVars": [{"name": "TOKEN", "mode": "mask"}]}
    box.env["TOKEN"] = "made-up-value"
    script = """while read -r name; do curl -fs -H "Authorization: $TOKEN" -H "Host: $name" \\
        https://allowed.test/ok || echo no; done"""
    with Host(box, "bash", "-c", script) as host:
        assert host.fetch("allowed.test", "once") == "ok"
        assert host.fetch("neighbour.test", "once") == "no"
    assert [seen["headers"]["Authorization"] for seen in net.seen("http")] == ["made-up-value"]


def test_new_lists_leave_an_open_connection_only_the_hosts_that_it_has(box, net):
    box.networking(allowedDomains=["allowed.test", "neighbour.test"], strictAllowlist=True)
    code = """if True:
        import http.client, sys
        server = http.client.HTTPConnection("allowed.test")
        for line in sys.stdin:
            server.request("GET", "/ok", headers={"Host": line.strip()})
            print(server.getresponse().read().decode().strip(), flush=True)
        """
    with Host(box, "python3", "-c", code) as host:
        assert host.fetch("allowed.test") == "ok"
        host.set_lists(allowedDomains=[])
        assert host.fetch("allowed.test") == "ok"
        assert "not allowed" in host.fetch("neighbour.test")
