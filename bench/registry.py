"""An npm registry of generated packages. Each `libN` depends on four packages of its own."""

import base64
import functools
import hashlib
import io
import json
import random
import tarfile
from http.server import BaseHTTPRequestHandler

PORT = 4873
VERSION = "1.0.0"
PARTS = "abcd"
FILES_PER_PACKAGE = 20


def manifest(name: str) -> dict[str, object]:
    needed = [] if "-" in name else [f"{name}-{part}" for part in PARTS]
    return {"name": name, "version": VERSION, "dependencies": dict.fromkeys(needed, f"^{VERSION}")}


@functools.cache
def tarball(name: str) -> bytes:
    generator = random.Random(name)
    files = {"package.json": json.dumps(manifest(name))}
    for number in range(1, FILES_PER_PACKAGE):
        files[f"{('lib', 'dist', 'test')[number % 3]}/file{number}.js"] = "".join(
            f"exports.value{line} = '{generator.randbytes(8).hex()}';\n"
            for line in range(generator.randint(10, 200)))
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@functools.cache
def description(name: str, host: str) -> bytes:
    digest = base64.b64encode(hashlib.sha512(tarball(name)).digest()).decode()
    dist = {"tarball": f"http://{host}/{name}.tgz", "integrity": f"sha512-{digest}"}
    return json.dumps({"name": name, "dist-tags": {"latest": VERSION},
                       "versions": {VERSION: {**manifest(name), "dist": dist}}}).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        name, packed, _ = self.path.rpartition("/")[2].partition(".tgz")
        body = tarball(name) if packed else description(name, self.headers["Host"])
        self.send_response_only(200)
        self.send_header("Content-Type", f"application/{'octet-stream' if packed else 'json'}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
