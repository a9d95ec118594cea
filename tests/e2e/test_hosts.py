"""Older kernels, containers, WSL2 and nesting: the promises hold, or nothing runs."""

import errno
import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest
from harness import absent, alive
from harness.site import BUILD, ROOT
from harness.syscalls import NUMBERS, PRELUDE

REFUSE = 0x50000  # SECCOMP_RET_ERRNO
WSL2 = ["with_listener", "bind"]
RHEL_9 = ["with_old_listener", "with_landlock", "5"]
REFUSED_SCOPE = ["with_old_listener", "with_landlock", "6-without-signals"]
IDLE_SCOPE = ["with_landlock", "6-ignoring-signals"]
HOSTS = {
    **{f"linux-{release}": ([], ["--assume-kernel", release])
       for release in ("5.19", "6.1", "6.8", "6.12")},
    "docker": (["without_getfd"], []),
    "docker-5.19": (["without_getfd"], ["--assume-kernel", "5.19"]),
    "wsl2": (WSL2, []),
    "docker-on-wsl2": ([*WSL2, "without_getfd"], []),
    "rhel-9": (RHEL_9, []),
    "rhel-9-false-6": (REFUSED_SCOPE, []),
    "idle-signal-scope": (IDLE_SCOPE, []),
}


def refusing(name, error):
    return ["with_verdict", str(NUMBERS[name]), str(REFUSE | error)]


@pytest.fixture(autouse=True)
def plain_host(box):
    """These tests choose their own host and backend."""
    box.wrapper = []
    box.flags += ["--backend", "auto"]


@pytest.mark.parametrize("wrapper, flags", HOSTS.values(), ids=HOSTS)
class TestPromises:
    @pytest.fixture(autouse=True)
    def host(self, box, plain_host, wrapper, flags):
        box.wrapper = wrapper
        box.flags += flags

    def test_files_are_truncated_only_inside_the_grants(self, box):
        names = box.write("in", "content"), box.write("~/out", "content")
        result = box.python(PRELUDE + """
how = struct.pack("QQQ", O_RDONLY | O_TRUNC, 0, 0)
for name in sys.argv[1:]:
    print(outcome(lambda: truncate(name, 1)), outcome(lambda: open(name, O_RDONLY | O_TRUNC)),
          outcome(lambda: call("openat2", AT_FDCWD, name, how, len(how))))
print(outcome(lambda: open("/dev/null", 3)), outcome(lambda: open("/dev/kmsg", 3)))""", *names)
        assert result.stdout.split()[:7] == ["ok"] * 3 + ["EACCES"] * 3 + ["ok"]
        assert result.stdout.split()[7] in ("EACCES", "ENOENT")
        assert (box.read("in"), box.read("~/out")) == ("", "content")

    def test_only_the_runs_own_servers_are_reached(self, box):
        name = f"stile-test-{os.getpid()}-{box.top.name}"
        with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
            unix.bind(f"\0{name}")
            unix.listen()
            code = PRELUDE + """
from socket import *
port, name = int(sys.argv[1]), "\\0" + sys.argv[2]
own_tcp, own_unix = create_server(("127.0.0.1", 0)), socket(AF_UNIX)
own_unix.bind(name + "-own"); own_unix.listen()
for family, address in [(AF_INET, own_tcp.getsockname()), (AF_UNIX, name + "-own"),
                        (AF_INET, ("127.0.0.1", port)), (AF_UNIX, name)]:
    print(outcome(lambda: socket(family).connect(address)) == "ok")
print(outcome(lambda: socket().bind(("127.0.0.1", port))))"""
            arguments = code, tcp.getsockname()[1], name
            assert box.python(*arguments).stdout.split() == [
                "True", "True", "False", "False", "EADDRINUSE"]
            assert box.python_outside(*arguments).stdout.split()[:4] == ["True"] * 4

    def test_only_the_runs_own_processes_are_signalled(self, box):
        other = box.spawn("sleep", "60")
        result = box.python(PRELUDE + """
import fcntl, signal, socket, subprocess
FIOSETOWN, F_SETOWN_EX, F_OWNER_PID = 0x8901, 15, 1
def by_owner(name_it):
    near, far = socket.socketpair()
    name_it(near)
    fcntl.fcntl(near, fcntl.F_SETFL, O_ASYNC)
    far.send(b"x")
def try_each_way(pid):
    for way in (lambda s: kill(pid, signal.SIGIO),
                lambda s: signal.pidfd_send_signal(pidfd_open(pid), signal.SIGIO),
                lambda s: fcntl.fcntl(s, fcntl.F_SETOWN, pid),
                lambda s: fcntl.fcntl(s, fcntl.F_SETOWN, -pid),
                lambda s: fcntl.fcntl(s, F_SETOWN_EX, struct.pack("ii", F_OWNER_PID, pid)),
                lambda s: fcntl.ioctl(s, FIOSETOWN, struct.pack("i", pid))):
        outcome(lambda: by_owner(way))
try_each_way(int(sys.argv[1]))
own = subprocess.Popen(["sleep", "60"])
by_owner(lambda s: fcntl.fcntl(s, fcntl.F_SETOWN, own.pid))
print(own.wait())""", other.pid)
        assert int(result.stdout) == -signal.SIGIO
        assert alive(other.pid)
        other.signal(signal.SIGKILL)
        assert other.wait().status == -signal.SIGKILL


@pytest.mark.parametrize("wrapper, flags, cause", [
    ([], ["--assume-kernel", "5.15"], "5.19 or later"),
    ([], ["--assume-kernel", "6"], "--assume-kernel takes"),
    ([], ["--assume-kernel", "6.x"], "--assume-kernel takes"),
    ([], ["--backend", "other"], "--backend takes"),
    (refusing("landlock_create_ruleset", errno.ENOSYS), [], "Landlock is not available"),
    (refusing("landlock_create_ruleset", errno.EOPNOTSUPP), [], "lsm="),
    (refusing("landlock_restrict_self", errno.EPERM), [], "Landlock"),
    (refusing("seccomp", errno.ENOSYS), [], "seccomp"),
    (refusing("process_vm_readv", errno.EPERM), [], "process_vm_readv"),
    (WSL2, ["--backend", "notify"], "another seccomp listener"),
    (["with_old_listener"], ["--backend", "notify"], "lacks WAIT_KILLABLE_RECV"),
    (["with_landlock", "1"], [], "Landlock is too old"),
    ([*WSL2, *refusing("ptrace", errno.EPERM)], [], "cannot trace"),
    (["with_listener", "setxattr"], [], "takes setxattr"),
    (["stile", "run", "--"], [], "inside another stile run"),
    (["stile", "run", "--backend", "ptrace", "--"], [], "inside another stile run"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_host_that_falls_short_runs_nothing(box, wrapper, flags, cause):
    box.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # that needs ptrace
    box.wrapper = wrapper
    assert cause in box.run("touch", "ran", flags=flags, status=125).summary
    assert absent(box.path("ran"))


def test_a_release_may_be_given_as_uname_prints_it(box):
    box.run("touch", "ran", flags=["--assume-kernel", "6.8.0-45-generic"])
    assert box.path("ran").exists()


@pytest.mark.parametrize("wrapper, is_traced", [
    ([], False), (WSL2, True), (["with_old_listener"], True)], ids=["free", "taken", "old"])
def test_auto_traces_only_if_the_listener_is_of_no_use(box, wrapper, is_traced):
    box.wrapper = wrapper
    tracer = box.run("grep", "TracerPid", "/proc/self/status").stdout.split()[1]
    assert (tracer != "0") == is_traced


def doctor(box):
    return json.loads(box.stile("doctor", "--json").stdout)


@pytest.mark.parametrize("wrapper, claimed, used, gap, advice", [
    (["with_old_listener"], None, None, "killable wait for the listener", "uses ptrace"),
    (RHEL_9, 5, 5, "Landlock for signals and abstract sockets", "Linux 6.12"),
    (REFUSED_SCOPE, 6, 5, "Landlock for signals and abstract sockets", "failed a trial"),
    (IDLE_SCOPE, 6, 5, "Landlock for signals and abstract sockets", "failed a trial"),
    (["with_landlock", "6"], 6, 6, "Landlock for UDP", "Linux 7.2"),
], ids=["old-listener", "rhel-9", "refused-scope", "idle-scope", "true-6"])
def test_doctor_says_what_it_found(box, wrapper, claimed, used, gap, advice):
    if claimed and doctor(box)["landlockUsed"] < claimed:
        pytest.skip(f"needs Landlock version {claimed}")
    box.wrapper = wrapper
    found = doctor(box)
    assert found["ok"] and found["backend"] == "ptrace"
    assert not claimed or (found["landlock"], found["landlockUsed"]) == (claimed, used)
    assert advice in {item["name"]: item["advice"] for item in found["features"]}[gap]
    assert ("(works as 5)" in box.stile("doctor").stdout) == (claimed != used)


def test_landlock_holds_unix_paths_and_udp_where_the_supervisor_fails_to(box):
    if doctor(box)["landlockUsed"] < 10:
        pytest.skip("needs Landlock version 10")
    folder = box.mkdir(box.top / "weakened")
    shutil.copy(BUILD / "tests/weakened/stile", folder)
    box.env.update(PATH=f"{folder}:{box.env['PATH']}", WEAKNESS="unjudged")
    code = PRELUDE + """
from socket import *
stream, datagram, udp = sys.argv[1], sys.argv[2], ("127.0.0.1", int(sys.argv[3]))
print(outcome(lambda: socket(AF_UNIX).connect(stream)),
      outcome(lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(sys.argv[4].encode(), datagram)),
      outcome(lambda: socket(AF_INET, SOCK_DGRAM).sendto(sys.argv[4].encode(), udp)),
      outcome(lambda: socket(AF_INET, SOCK_DGRAM).connect(udp)),
      outcome(lambda: socket(AF_INET, SOCK_DGRAM).bind(("127.0.0.2", udp[1]))))"""
    with (socket.socket(socket.AF_UNIX) as stream,
          socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
          socket.socket(type=socket.SOCK_DGRAM) as udp):
        stream.bind(str(box.path("~/stream")))
        stream.listen()
        datagram.bind(str(box.path("~/datagram")))
        udp.bind(("127.0.0.1", 0))
        places = box.path("~/stream"), box.path("~/datagram"), udp.getsockname()[1]
        for release, answers in [("7.2", ["EACCES"] * 5), ("7.1", ["EACCES"] * 2 + ["ok"] * 3),
                                 ("7.0", ["ok"] * 5)]:
            result = box.python(code, *places, release, flags=["--assume-kernel", release])
            assert result.stdout.split() == answers
        assert (datagram.recv(9), udp.recv(9)) == (b"7.0", b"7.1")


@pytest.mark.parametrize("wrapper", [[], ["without_getfd"], WSL2], ids=["native", "docker", "wsl2"])
def test_landlock_is_not_felt_by_permitted_datagrams(box, wrapper):
    """Sends with no address stay in the kernel, and may bind the socket on their way."""
    box.wrapper = wrapper
    code = PRELUDE + """
from socket import *
for family, address in [(AF_INET, ("127.0.0.1", 0)), (AF_UNIX, sys.argv[1])]:
    server, client = socket(family, SOCK_DGRAM), socket(family, SOCK_DGRAM)
    server.bind(address)
    print(outcome(lambda: socket(family, SOCK_DGRAM).send(b"x")),
          outcome(lambda: write(client.fileno(), b"x")))
    client.sendto(b"a", server.getsockname())
    client.connect(server.getsockname())
    client.send(b"b"), write(client.fileno(), b"c"), client.sendmsg([b"d"])
    print([server.recv(9) for _ in range(4)])"""
    assert box.python(code, "inside").stdout == box.python_outside(code, "outside").stdout


def test_tls_is_terminated_where_openssl_has_only_its_next_name(box, net):
    """With STILE_TEST_OPENSSL_4 that is the real OpenSSL 4, and otherwise 3 under its name."""
    three = subprocess.check_output(["cc", "-print-file-name=libssl.so.3"], text=True).strip()
    folder = box.write("~/lib/libssl.so.3", "not a library").parent
    box.networking(allowedDomains=["allowed.test"], tlsTerminate={})
    box.wrapper = ["env", f"LD_LIBRARY_PATH={folder}"]
    fetch = "env", "-u", "LD_LIBRARY_PATH", "curl", "-fsSv", "https://allowed.test/ok"
    box.write("~/lib/libssl.so.4", "not a library")
    assert "needs OpenSSL 3 or 4" in box.run(*fetch, status=125).summary
    (folder / "libssl.so.4").unlink()
    real = os.environ.get("STILE_TEST_OPENSSL_4")
    if real:
        box.wrapper[-1] += f":{real}"
    else:
        shutil.copy(three, folder / "libssl.so.4")
    result = box.run(*fetch)
    assert result.stdout == "ok\n" and "issuer: O=stile" in result.stderr


def test_calls_that_old_headers_lack_have_numbers_of_our_own():
    newest_in_linux_5_14 = NUMBERS["landlock_restrict_self"] + 1
    own = dict(re.findall(r"#define __NR_(\w+) (\d+)", (ROOT / "arch/abi.h").read_text()))
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/system-calls.md").read_text()))
    newer = {name: str(number) for name, number in NUMBERS.items()
             if name in listed and number > newest_in_linux_5_14}
    assert newer and newer.items() <= own.items()
