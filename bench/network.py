"""A network with no route out: this side, and a far side with name, web and npm servers.

Run as a program, in a network namespace of its own, this file is the far side.
"""

import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from . import registry

SITE = "files.test"
NEAR_ADDRESS = "198.51.100.1"
FAR_ADDRESS = "198.51.100.2"
BLOCK = bytes(1 << 20)
SYSTEM_FILES = {
    "resolv.conf": f"nameserver {FAR_ADDRESS}\n",
    "hosts": "127.0.0.1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def unshare_words() -> list[str]:
    """What starts a program with the namespaces and rights that `set_up` needs."""
    as_user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
    return ["unshare", "--net", "--mount", *as_user]


def why_unavailable() -> str:
    try:
        probe = subprocess.run([*unshare_words(), "ip", "link", "add", "type", "veth"],
                               capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return probe.stderr.strip() or "unshare failed" if probe.returncode else ""


def bring_up(device: str, address: str) -> None:
    commands = f"link set lo up\naddress add {address}/24 dev {device}\nlink set {device} up\n"
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def set_up(folder: Path) -> "subprocess.Popen[bytes]":
    """Call it under `unshare_words`. Returns the far side, which ends when its input closes."""
    for name, text in SYSTEM_FILES.items():
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
    far = subprocess.Popen(["unshare", "--net", sys.executable, "-Bm", "bench.network",
                            str(os.getpid())], cwd=Path(__file__).parents[1],
                           stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if far.stdout is None or far.stdout.readline() != b"ready\n":
        raise OSError("the benchmark's server did not start")
    bring_up("near", NEAR_ADDRESS)
    return far


def serve_names(server: socket.socket) -> None:
    """Every name has one address, the far side's."""
    while True:
        query, client = server.recvfrom(512)
        question = query[12:query.index(b"\0", 12) + 5]
        found = question[-4:-2] == b"\0\1"
        record = struct.pack("!HHHIH4s", 0xc00c, 1, 1, 60, 4, socket.inet_aton(FAR_ADDRESS))
        header = query[:2] + struct.pack("!5H", 0x8180, 1, found, 0, 0)
        server.sendto(header + question + record * found, client)


def answer(client: socket.socket) -> None:
    """`GET /N` gets N bytes. They are copied, so the server is busy too, as most are."""
    request = b""
    while not request.endswith(b"\r\n\r\n"):
        if not (more := client.recv(4096)):
            return
        request += more
    size = int(request.split()[1].rpartition(b"/")[2].partition(b"?")[0])
    client.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % size,
                   socket.MSG_MORE)
    while size:
        size -= client.send(memoryview(BLOCK)[:size])


def serve_web(server: socket.socket) -> None:
    while True:
        with server.accept()[0] as client:
            try:
                answer(client)
            except (OSError, ValueError, IndexError) as error:
                print(f"bench: the server dropped a request: {error}", file=sys.stderr)


def be_far_side(near_pid: str) -> None:
    subprocess.run(["ip", "link", "add", "far", "type", "veth", "peer", "name", "near",
                    "netns", near_pid], check=True)
    bring_up("far", FAR_ADDRESS)
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind((FAR_ADDRESS, 53))
    web = socket.create_server((FAR_ADDRESS, 80))
    threading.Thread(target=serve_names, args=[names], daemon=True).start()
    threading.Thread(target=serve_web, args=[web], daemon=True).start()
    ThreadingHTTPServer.request_queue_size = socket.SOMAXCONN
    packages = ThreadingHTTPServer((FAR_ADDRESS, registry.PORT), registry.Handler)
    threading.Thread(target=packages.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    be_far_side(sys.argv[1])
