"""Presets: tools work with them, and leave nothing where it would run outside later."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile

import pytest
from harness import absent

NAMES = ["npm", "pip", "uv", "cargo", "go", "maven", "gradle", "github", "claude-code",
         "codex", "gemini", "opencode"]
slow = pytest.mark.skipif(not os.environ.get("STILE_TEST_ALL_TOOLS"),
                          reason="slow: set STILE_TEST_ALL_TOOLS=1")


def survey(box, *flags):
    result = box.stile("policy", "--json", *flags)
    assert result.stderr == ""
    return json.loads(result.stdout)


def test_a_preset_grants_hosts_and_one_folder_of_stiles_own(box):
    for name in NAMES:
        found = survey(box, "--preset", name)
        rules = [rule for rule in found["rules"] if rule["source"] == f"--preset {name}"]
        assert {rule["list"] for rule in rules} == {"allowWrite", "allowedDomains"}
        (cache,) = [rule["path"] for rule in rules if rule["list"] == "allowWrite"]
        assert cache.startswith(f"{box.home}/.cache/stile/")
        assert any(cache in variable["value"] for variable in found["variables"])


def test_an_unknown_preset_lists_the_names(box):
    assert ", ".join(NAMES) in box.stile("run", "--preset", "nmp", "true", status=125).stderr


def test_a_cache_lasts_and_belongs_to_one_folder(box):
    box.flags = ["--preset", "npm"]
    first = box.inside('echo x >"$npm_config_cache/kept"; echo "$npm_config_cache"').stdout.strip()
    box.inside('test -f "$npm_config_cache/kept"')
    box.refused('test -f "$npm_config_cache/kept"', f"touch {first}/planted",
                cwd=box.mkdir("~/elsewhere/project"))
    assert os.listdir(first) == ["kept"]


def test_a_link_in_the_place_of_a_cache_grants_nothing(box):
    box.flags = ["--preset", "cargo"]
    box.outside('cache=$(stile run --preset cargo printenv CARGO_HOME); rmdir "$cache"; '
                'ln -s ~ "$cache"')
    assert "as a cache" in box.run("touch", box.path("~/planted"), status=125).stderr
    assert absent(box.path("~/planted"))


@pytest.mark.parametrize("name, own, file", [
    ("codex", "~/.codex/config.toml", "$CODEX_HOME/config.toml"),
    ("gemini", "~/.gemini/settings.json", "$GEMINI_CLI_HOME/.gemini/settings.json"),
    ("opencode", "~/.cache/opencode/version", "$XDG_CACHE_HOME/opencode/version")])
def test_an_agent_writes_its_new_folder_and_not_its_usual_one(box, name, own, file):
    box.write(own, "mine")
    box.flags = ["--preset", name]
    for _ in range(2):
        box.inside(f'mkdir -p "$(dirname {file})"; echo x >>{file}; no "echo x >{own}"')
    assert box.inside(f"cat {file}").stdout == "x\nx\n" and box.read(own) == "mine"


def test_a_preset_does_not_uncover_a_folder_that_the_user_has_moved(box):
    box.env.update(CODEX_HOME=box.mkdir("codex"), XDG_STATE_HOME=box.mkdir("state"))
    box.flags = ["--preset", "codex", "--preset", "opencode"]
    box.inside("touch codex/log; no 'touch codex/config.toml'; no 'mkdir -p state/stile/a'")
    assert absent(box.path("codex/config.toml"), box.path("state/stile/a"))


def test_claude_code_gets_the_hook_once_and_keeps_its_settings(box):
    box.flags = ["--preset", "claude-code"]
    box.inside("""echo '{"model": "a"}' >$CLAUDE_CONFIG_DIR/settings.json""")
    assert "refused read" in box.run("cat", box.write("~/a"), flags=["--deny-read", "~/a"],
                                     status=1).summary
    settings = json.loads(box.inside("cat $CLAUDE_CONFIG_DIR/settings.json").stdout)
    assert settings["model"] == "a"
    for event in "PostToolUse", "PostToolUseFailure":
        [group] = settings["hooks"][event]
        assert "Usage: stile hook" in box.inside(group["hooks"][0]["command"] + " --help").stdout


@pytest.mark.parametrize("line", ["ln -s ~/mine", "mkfifo", "mkdir", "echo [ >"])
def test_the_hook_is_not_written_through_what_a_run_left(box, line):
    box.write("~/mine", "{}")
    box.flags = ["--preset", "claude-code"]
    box.inside(f"cd $CLAUDE_CONFIG_DIR; rm settings.json; {line} settings.json")
    assert "will not be told of refusals" in box.run("true").stderr and box.read("~/mine") == "{}"


def test_options_are_added_once_to_the_users_own(box):
    box.flags = ["--preset", "maven", "--preset", "gradle"]
    words = box.run("printenv", "MAVEN_OPTS", env={"MAVEN_OPTS": "-Xmx1g"}).stdout.split()
    assert len(words) == 2 and words[0] == "-Xmx1g" and words[1].startswith("-Dmaven.repo.local=/")
    result = box.run("true", env={"XDG_CACHE_HOME": box.path("~/a b")}, status=125)
    assert "without spaces" in result.stderr


@pytest.fixture
def registry(box, net):
    """Gives a preset's hosts to the test's own server, and lets the box use that preset alone."""
    def prepare(name, program):
        if not shutil.which(program, path=box.env["PATH"]):
            pytest.skip(f"{program} is not installed")
        box.settings, box.flags = None, ["--preset", name]
        for rule in survey(box, *box.flags)["rules"]:
            if rule["list"] == "allowedDomains":
                net.add_name(rule["rule"], A=[net.ALLOWED])
    if extra := os.environ.get("STILE_TEST_PATH"):
        box.env["PATH"] = f"{box.site.bin}:{extra}:{box.env['PATH']}"
    return prepare


def publish(net, name, data):
    path = net.www / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path.read_bytes()


def tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def install(box, script):
    """Nothing is refused, and the home directory gains only stile's cache."""
    box.mkdir("~/.config/go")
    result = box.inside(script, timeout=50)
    assert not result.summary, result
    assert set(os.listdir(box.home)) == {"project", ".gitconfig", ".config", ".cache"}
    assert os.listdir(box.path("~/.cache")) == ["stile"]
    assert list(box.path("~/.config").rglob("*")) == [box.path("~/.config/go")]
    return result.stdout


def test_npm(box, net, registry):
    registry("npm", "npm")
    manifest = {"name": "tiny", "version": "1.0.0"}
    data = publish(net, "tiny.tgz", tarball({"package/package.json": json.dumps(manifest)}))
    dist = {"tarball": "http://registry.npmjs.org/tiny.tgz",
            "shasum": hashlib.sha1(data).hexdigest()}
    publish(net, "tiny", json.dumps({"dist-tags": {"latest": "1.0.0"},
                                     "versions": {"1.0.0": {**manifest, "dist": dist}}}))
    box.write("package.json", "{}")
    install(box, "npm install tiny --registry=http://registry.npmjs.org --no-audit "
                 "--no-update-notifier --fetch-retries=0 --globalconfig=/dev/null")
    assert json.loads(box.read("node_modules/tiny/package.json")) == manifest


@slow
@pytest.mark.parametrize("name, line", [
    ("pip", "pip install --trusted-host files.pythonhosted.org"),
    ("uv", "uv pip install --python /usr/bin/python3 --no-config")])
def test_python(box, net, registry, name, line):
    registry(name, name)
    wheel = "tiny-1.0-py3-none-any.whl"
    publish(net, wheel, zipped({
        "tiny.py": "x = 1\n", "tiny-1.0.dist-info/RECORD": "",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"}))
    box.env["PIP_CONFIG_FILE"] = "/dev/null"
    install(box, f"{line} --no-index --target lib http://files.pythonhosted.org/{wheel}")
    assert box.read("lib/tiny.py") == "x = 1\n"


@slow
def test_cargo(box, net, registry):
    if shutil.which("rustc"):  # rustup's stand-ins look for the toolchain in the real home
        box.env["PATH"] += f":{subprocess.getoutput('rustc --print sysroot')}/bin"
    registry("cargo", "cargo")
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    data = publish(net, "tiny/1.0.0/download", tarball({
        "tiny-1.0.0/Cargo.toml": package.format("tiny"), "tiny-1.0.0/src/lib.rs": ""}))
    publish(net, "config.json", '{"dl": "http://static.crates.io"}')
    publish(net, "ti/ny/tiny", json.dumps({"name": "tiny", "vers": "1.0.0", "deps": [],
                                           "features": {},
                                           "cksum": hashlib.sha256(data).hexdigest()}))
    box.write(".cargo/config.toml", '[registries.own]\nindex = "sparse+http://index.crates.io/"')
    box.write("Cargo.toml", package.format("app") +
              '[dependencies]\ntiny = {version = "1", registry = "own"}')
    box.write("src/main.rs", 'use tiny as _; fn main() { println!("ran") }')
    assert install(box, "cargo run -q") == "ran\n"


@slow
def test_go(box, net, registry):
    registry("go", "go")
    module = "module a.test/tiny\n"
    publish(net, "a.test/tiny/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
    publish(net, "a.test/tiny/@v/v1.0.0.mod", module)
    publish(net, "a.test/tiny/@v/v1.0.0.zip", zipped({
        "a.test/tiny@v1.0.0/go.mod": module, "a.test/tiny@v1.0.0/tiny.go": "package tiny\n"}))
    box.write("go.mod", "module app\nrequire a.test/tiny v1.0.0\n")
    box.env.update(GOPROXY="http://proxy.golang.org", GOSUMDB="off", GOFLAGS="-mod=mod")
    assert install(box, "go build a.test/tiny; go list a.test/tiny") == "a.test/tiny\n"


@slow
def test_maven(box, net, registry):
    registry("maven", "mvn")
    parent = "<groupId>a</groupId><artifactId>tiny</artifactId><version>1</version>"
    project = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    publish(net, "a/tiny/1/tiny-1.pom", project.format(parent + "<packaging>pom</packaging>"))
    box.write("pom.xml", project.format(
        f"<parent>{parent}</parent><artifactId>app</artifactId><repositories><repository>"
        "<id>central</id><url>http://repo.maven.apache.org</url></repository></repositories>"))
    box.write("empty.xml", "<settings/>")
    box.env["JAVA_TOOL_OPTIONS"] = "-XX:-UsePerfData"
    install(box, "mvn -q -B -gs empty.xml -s empty.xml validate")
    assert list(box.path("~/.cache/stile/java").glob("*/maven/repository/a/tiny/1/tiny-1.pom"))


@slow
def test_gh_starts_although_its_own_folder_is_unreadable(box, registry):
    registry("github", "gh")
    box.write("~/.config/gh/hosts.yml", "github.com: {oauth_token: stored}")
    assert box.run("gh", "auth", "token", env={"GH_TOKEN": "given"}).stdout == "given\n"
