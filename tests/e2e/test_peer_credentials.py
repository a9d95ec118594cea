"""The run's processes learn each other's ids over Unix sockets, though the supervisor connects."""

PRELUDE = """
import os, socket, struct, threading
def peer(sock):
    found = struct.unpack("3i", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    assert found[1:] == (os.geteuid(), os.getegid())
    return found[0]
def listen(name, kind=socket.SOCK_STREAM):
    server = socket.socket(socket.AF_UNIX, kind)
    server.bind(name)
    server.listen()
    return server
def client(name, talk, kind=socket.SOCK_STREAM):
    if pid := os.fork():
        return pid
    try:
        sock = socket.socket(socket.AF_UNIX, kind)
        sock.connect(name)
        talk(sock)
    finally:
        os._exit(0)
"""


def test_both_ends_learn_the_other_process(box, socket_mode):
    box.python(PRELUDE + """
def talk(sock):
    sock.send(b"%d" % peer(sock))
    sock.recv(1)
for has_threads in False, True:
    if has_threads:
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    for kind in socket.SOCK_STREAM, socket.SOCK_SEQPACKET:
        for name in f"s{has_threads}{kind}", f"\\0{os.getcwd()[-60:]}{has_threads}":
            server = listen(name, kind)
            pids = [client(name, talk, kind) for _ in range(2)]
            ends = [server.accept()[0] for _ in pids]
            assert sorted(map(peer, ends)) == sorted(pids)
            for end in ends:
                assert int(end.recv(20)) == os.getpid()
                end.send(b"x")
            for pid in pids:
                os.waitpid(pid, 0)
            assert sorted(map(peer, ends)) == sorted(pids)
assert peer(socket.socketpair()[0]) == os.getpid()
assert ends[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED) == peer(ends[0])
""")


def test_a_pidfd_is_of_the_true_peer(box, socket_mode):
    code = PRELUDE + """
server = listen(f"s{os.getpid()}")
pid = client(server.getsockname(), lambda sock: sock.recv(1))
end = server.accept()[0]
try:
    pidfd = end.getsockopt(socket.SOL_SOCKET, 77)
    details = open(f"/proc/self/fdinfo/{pidfd}").read()
    print(f"Pid:\\t{pid}\\n" in details, os.get_inheritable(pidfd))
except OSError as error:
    print(error.errno)
"""
    assert box.python(code).stdout == box.python_outside(code).stdout


def test_a_client_that_has_gone_is_named_but_never_guessed(box, socket_mode):
    expected = "os.getppid()" if "without_getfd" in box.wrapper else "pid"
    box.python(PRELUDE + f"""
def gone():
    return os.waitpid(client("s", lambda sock: None), 0)[0]
server = listen("s")
for _ in range(3):
    pid = gone()
    assert peer(server.accept()[0]) == {expected}
gone(), gone()
assert peer(server.accept()[0]) == os.getppid()
""")


def test_a_client_outside_keeps_its_own_id(box, socket_mode):
    job = box.start("python3", "-c", PRELUDE + """
server = listen("s")
os.waitpid(client("s", lambda sock: None), 0)
server.accept()
print(flush=True)
input()
print(peer(server.accept()[0]), flush=True)
""")
    job.readline()
    outsider = box.python_outside(PRELUDE + 'print(os.waitpid(client("s", id), 0)[0])')
    job.send("\n")
    assert job.readline().strip() == outsider.stdout.strip()


def test_dbus_knows_its_clients(box, socket_mode):
    box.settings = None
    result = box.run("dbus-run-session", "sh", "-c", """
        echo $$
        exec dbus-send --session --print-reply=literal --dest=org.freedesktop.DBus / \\
            org.freedesktop.DBus.GetConnectionUnixProcessID string::1.0""")
    own, _, reported = result.stdout.split()
    assert own == reported
