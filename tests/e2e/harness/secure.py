"""Certificates, and a far TLS server that shows whichever one a test wants."""

import contextlib
import socket
import ssl
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

KEYS = {"ec": "ec -pkeyopt ec_paramgen_curve:P-256", "rsa": "rsa:2048", "weak": "rsa:1024",
        "ed25519": "ed25519"}
CA_EXTENSIONS = "basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign\n"


@dataclass(frozen=True)
class Pair:
    certificate: Path
    key: Path

    @classmethod
    def of(cls, net):
        """The CA of the private network."""
        return cls(net.ca, net.ca.with_suffix(".key"))


def make_pair(stem, names=None, issuer=None, kind="ec", expired=False):
    """Makes STEM.pem and STEM.key: a server's for `names` ("DNS:a,IP:b"), or else a CA's."""
    pair = Pair(stem.with_suffix(".pem"), stem.with_suffix(".key"))
    request = stem.with_suffix(".csr")
    signer = ["-CA", issuer.certificate, "-CAkey", issuer.key] if issuer else ["-key", pair.key]
    for words in (["req", "-new", "-newkey", *KEYS[kind].split(), "-nodes", "-keyout", pair.key,
                   "-subj", f"/CN={stem.name}", "-out", request],
                  ["x509", "-req", "-in", request, "-days", "-1" if expired else "2", *signer,
                   "-extfile", "/dev/stdin", "-out", pair.certificate]):
        subprocess.run(["openssl", *words], check=True, capture_output=True, text=True,
                       input=f"subjectAltName={names}" if names else CA_EXTENSIONS)
    return pair


class SecureServer:
    """Answers each request with `ok`, ended by closing. `requests` holds what it was sent."""

    def __init__(self, net, pair, address=None, truncates=False):
        address = address or net.ALLOWED
        self.requests = []
        self._truncates = truncates
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(pair.certificate, pair.key)
        self._listener = net.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                                    side="far")
        self._listener.bind((address, 0))
        self._listener.listen()
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        with contextlib.suppress(OSError):  # the listener is shut down
            while True:
                with self._listener.accept()[0] as sock, contextlib.suppress(OSError):
                    self._answer(sock)

    def _answer(self, sock):
        with self._context.wrap_socket(sock, server_side=True) as secured:
            if request := secured.recv(65536):
                self.requests.append(request)
                secured.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok\n")
                if not self._truncates:
                    secured.setblocking(False)  # the client need not answer the close_notify
                    secured.unwrap()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
