"""Servers and proxies that a test runs in its own process, on the private network."""

import contextlib
import socket
import threading


class Peer:
    """Calls `handle(sock)` on a thread for each connection, and keeps what it returns."""

    def __init__(self, net, handle, address=None, port=0, side="far", backlog=512):
        self.results = []
        self.listener = net.socket(side=side)
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.listener.bind((address or net.ALLOWED, port))
        self.listener.listen(backlog)
        self.port = self.listener.getsockname()[1]
        self._handle = handle

    def narrow(self):
        """Keeps the buffers on the way to this server small.

        A client's own buffer on loopback then holds more than all of them. So once the client
        cannot write, it has sent more than the relay can pass on before the server reads.
        """
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 10)
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)

    def start(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._converse, args=self.listener.accept()[:1],
                                 daemon=True).start()

    def _converse(self, sock):
        with sock:
            try:
                self.results.append(self._handle(sock))
            except OSError as error:
                self.results.append(error)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def read_all(sock):
    """Up to the end, or a reset."""
    data = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := sock.recv(1 << 20):
            data += piece
    return bytes(data)


def read_head(sock):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := sock.recv(1)):
        head += byte
    return head.decode("latin-1")


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Proxy(Peer):
    """Takes every name for the allowed host. `answer(head)` may give a reply to send instead."""

    def __init__(self, net, answer=lambda head: None, address="127.0.0.1", side="host"):
        super().__init__(net, self._tunnel, address, side=side)
        self.url = f"http://{address}:{self.port}"
        self.heads = []
        self._net = net
        self._answer = answer
        self._lock = threading.Lock()

    @property
    def requests(self):
        return [head.partition(" HTTP/")[0] for head in self.heads]

    def _tunnel(self, client):
        while head := read_head(client):
            self.heads.append(head)
            if (reply := self._answer(head)) is None:
                break
            client.sendall(reply)
        else:
            return
        with self._lock:
            server = self._net.socket()
        with server:
            port = int(head.split()[1].rpartition(":")[2])
            server.connect((self._net.ALLOWED, port))
            greeting = server.recv(64) if port == 2222 else b""
            client.sendall(b"HTTP/1.0 200 Connection established\r\n\r\n" + greeting)
            threading.Thread(target=_copy, args=(client, server), daemon=True).start()
            _copy(server, client)
