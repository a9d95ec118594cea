"""Puts a package called `tiny` on the test's web server, as each registry would serve it."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile


def _bytes(data):
    return data if isinstance(data, bytes) else data.encode()


def publish(net, name, data):
    """Takes bytes, text, or a value to write as JSON. Returns the bytes."""
    path = net.www / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_bytes(json.dumps(data) if isinstance(data, (dict, list)) else data))
    return path.read_bytes()


def tarball(files, compression="gz"):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(_bytes(content)), 0o755
            archive.addfile(member, io.BytesIO(_bytes(content)))
    return data.getvalue()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def npm(net, manifest=None, files=None):
    manifest = manifest or {"name": "tiny", "version": "1.0.0", "bin": {"tiny": "index.js"}}
    files = files or {"index.js": "#!/usr/bin/env node\nconsole.log('tiny ran')\n"}
    name, version = manifest["name"], manifest["version"]
    data = publish(net, f"{name}.tgz", tarball({
        f"package/{path}": content
        for path, content in {**files, "package.json": json.dumps(manifest)}.items()}))
    dist = {"tarball": f"https://registry.npmjs.org/{name}.tgz",
            "shasum": hashlib.sha1(data).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()}
    publish(net, name, {"name": name, "dist-tags": {"latest": version},
                        "time": {version: "2020-01-01T00:00:00.000Z"},
                        "versions": {version: {**manifest, "dist": dist}}})


def pypi(net):
    wheel = "tiny-1.0-py3-none-any.whl"
    publish(net, wheel, zipped({
        "tiny.py": "def main():\n    print('tiny ran')\n", "tiny-1.0.dist-info/RECORD": "",
        "tiny-1.0.dist-info/entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"}))
    publish(net, "simple/tiny/index.html",
            f'<!DOCTYPE html><a href="https://files.pythonhosted.org/{wheel}">{wheel}</a>')


def conda(net):
    index = {"name": "tiny", "version": "1.0", "build": "0", "build_number": 0, "depends": [],
             "subdir": "noarch", "noarch": "generic"}
    data = publish(net, "conda-forge/noarch/tiny-1.0-0.tar.bz2", tarball({
        "info/index.json": json.dumps(index), "info/files": "share/tiny\n", "share/tiny": "tiny\n",
        "info/paths.json": json.dumps({"paths_version": 1, "paths": [
            {"_path": "share/tiny", "path_type": "hardlink", "size_in_bytes": 5,
             "sha256": sha256(b"tiny\n")}]})}, "bz2"))
    entry = {**index, "size": len(data), "sha256": sha256(data),
             "md5": hashlib.md5(data).hexdigest()}
    for subdir in "noarch", "linux-64", "linux-aarch64":
        listing = publish(net, f"conda-forge/{subdir}/repodata.json", {
            "info": {"subdir": subdir},
            "packages": {"tiny-1.0-0.tar.bz2": entry} if subdir == "noarch" else {}})
        # A Zstandard frame with one block that is stored as it is.
        block = (len(listing) << 3 | 1).to_bytes(3, "little")
        publish(net, f"conda-forge/{subdir}/repodata.json.zst",
                b"\x28\xb5\x2f\xfd\x00\x38" + block + listing)


def crates(net):
    data = publish(net, "tiny/1.0.0/download", tarball({
        "tiny-1.0.0/Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"\n',
        "tiny-1.0.0/src/lib.rs": "pub const X: u8 = 1;"}))
    publish(net, "config.json", {"dl": "https://static.crates.io"})
    publish(net, "ti/ny/tiny", {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {},
                                "cksum": sha256(data)})


def go_proxy(net):
    module = "module a.test/tiny\n"
    publish(net, "a.test/tiny/@v/v1.0.0.info", {"Version": "v1.0.0"})
    publish(net, "a.test/tiny/@v/v1.0.0.mod", module)
    publish(net, "a.test/tiny/@v/v1.0.0.zip", zipped({
        "a.test/tiny@v1.0.0/go.mod": module,
        "a.test/tiny@v1.0.0/tiny.go": "package tiny\nconst X = 1\n"}))


def packagist(net):
    publish(net, "repos/ann/tiny/zipball/1", zipped({"tiny/tiny.php": "<?php echo 'tiny ran';"}))
    publish(net, "packages.json", {"metadata-url": "/p2/%package%.json"})
    publish(net, "p2/ann/tiny.json", {"packages": {"ann/tiny": [{
        "name": "ann/tiny", "version": "1.0.0",
        "dist": {"type": "zip", "url": "https://api.github.com/repos/ann/tiny/zipball/1"}}]}})


def nuget(net):
    publish(net, "v3/index.json", {"version": "3.0.0", "resources": [
        {"@id": "https://api.nuget.org/flat/", "@type": "PackageBaseAddress/3.0.0"}]})
    publish(net, "flat/tiny/index.json", {"versions": ["1.0.0"]})
    publish(net, "flat/tiny/1.0.0/tiny.1.0.0.nupkg", zipped({
        "tiny.nuspec": "<package><metadata><id>tiny</id><version>1.0.0</version><authors>a"
                       "</authors><description>a</description></metadata></package>",
        "contentFiles/cs/any/Tiny.cs": 'class Tiny { public const string Text = "tiny ran"; }'}))
