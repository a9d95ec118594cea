"""Runs the lines of docs/recipes.md as a user would, with real tools and registries of our own.

A test file imports the fixtures `recipes`, `everyday_network` and, if it uses git, `git_on_path`.
"""

import os
import re
import shutil
from unittest import mock

import pytest
from harness import network
from harness.site import ROOT

HOSTS = """registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org pypi.org
files.pythonhosted.org index.crates.io static.crates.io proxy.golang.org repo.maven.apache.org
conda.anaconda.org rubygems.org index.rubygems.org repo.packagist.org packagist.org api.nuget.org
cdn.playwright.dev github.com api.github.com gitlab.com""".split()
CA_VARIABLES = """SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT
CARGO_HTTP_CAINFO CONDA_SSL_VERIFY REQUESTS_CA_BUNDLE npm_config_cafile""".split()
ROW = re.compile(
    r"(?m)^\| ([^|]+) \| `(stile run --preset auto( --\w\S*(?: [^-\s]\S*)?)? (?:--|-c) .*)` \|$")
NEW_GIT = os.environ.get("STILE_TEST_NEW_GIT")

slow = pytest.mark.skipif(not os.environ.get("STILE_TEST_ALL_TOOLS"),
                          reason="slow: set STILE_TEST_ALL_TOOLS=1")


def read_recipes():
    """From each job's name to its line and the one flag that follows `--preset auto`, or ""."""
    page = (ROOT / "docs/recipes.md").read_text()
    return {name: (line, flag.strip()) for name, line, flag in ROW.findall(page)}


def stile_lines(result):
    """Also finds those that follow a tool's unfinished line, such as Maven's colour codes."""
    return "\n".join(re.findall(r"stile: .*", result.stderr + result.stdout))


def first_advice(result):
    """The flags, with their values, of the first of stile's lines that names any."""
    found = re.search(r"(?<=\s)--[a-z].*", stile_lines(result))
    return re.findall(r"--[a-z-]+(?: [^-\s][^\s,;]*)?", found[0]) if found else []


class Recipes:
    def __init__(self, box, net):
        self.box, self.net = box, net

    def need(self, *programs):
        for program in programs:
            if not shutil.which(program, path=self.box.env["PATH"]):
                (pytest.fail if NEW_GIT else pytest.skip)(f"{program} is not installed")

    def _run(self, line, **options):
        line = " ".join([*self.box.sandbox(), line.removeprefix("stile run ")])
        return self.box.execute("sh", "-c", line, timeout=120, **options)

    def do(self, name, check=None, before=None, bare=None, **options):
        """Runs a job's line twice. Each time it must pass, and stile must print nothing.

        `before()` prepares each run, and `check(result)` looks at what it did. First the line runs
        without its extra flag, and stile must advise that flag. For a line that has none, `bare`
        is the advice that it must get without `--preset auto`.
        """
        line, flag = read_recipes()[name]
        if flag or bare:
            if before:
                before()
            shorter = line.replace(f" {flag or '--preset auto'}", "", 1)
            refused = self._run(shorter, status=None, **options)
        for _ in range(2):
            if before:
                before()
            result = self._run(line, **options)
            assert not stile_lines(result), result
            if check:
                check(result)
        wanted = flag or bare
        if wanted and (refused.status == 0 or first_advice(refused) != [wanted]):
            pytest.fail(f"expected a failure, and the advice {wanted}, from\n{refused}")


@pytest.fixture(scope="module")
def everyday_network(site, request):
    """A private network whose web server has the names of the real registries."""
    with mock.patch.dict(network.ZONE, {host: {"A": [network.Network.ALLOWED]} for host in HOSTS}):
        try:
            made = network.Network(site.top / f"network-{request.module.__name__}")
        except network.NetworkUnavailable as reason:
            pytest.skip(f"cannot make network namespaces here: {reason}")
    with made:
        yield made


@pytest.fixture
def recipes(box, everyday_network):
    """The box has the default profile, that network, and the tools in STILE_TEST_PATH."""
    net = everyday_network
    net.reset()
    for host in HOSTS:
        net.add_name(host, A=[net.ALLOWED])
    box.network, box.settings = net, None
    box.env.update({name: str(net.ca) for name in CA_VARIABLES})
    box.env["npm_config_fetch_retries"] = "0"
    if extra := os.environ.get("STILE_TEST_PATH"):
        box.env["PATH"] = f"{box.site.bin}:{extra}:{box.env['PATH']}"
    return Recipes(box, net)


@pytest.fixture(params=["system-git", *(["new-git"] if NEW_GIT else [])])
def git_on_path(box, recipes, request):
    """Runs the test with the system's git, and again with the one that STILE_TEST_NEW_GIT names."""
    if request.param == "new-git":
        (box.mkdir(box.top / "git") / "git").symlink_to(NEW_GIT)
        box.env["PATH"] = f"{box.top / 'git'}:{box.env['PATH']}"
        assert box.outside("git --version").stdout == box.execute(NEW_GIT, "--version").stdout
