"""The recipes that install, build and test."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from everyday import registries
from everyday.fixtures import everyday_network, recipes, slow  # noqa: F401
from everyday.registries import publish, tarball, zipped
from harness.files import remove_tree, snapshot

# flake8 takes an imported fixture that a test names for a redefinition.
# flake8: noqa: F811


def prints(text):
    def check(result):
        assert text in result.stdout, result
    return check


def removing(box, name):
    return lambda: remove_tree(box.path(name))


def node_project(box, net, **more):
    registries.npm(net)
    box.write("package.json", json.dumps({"name": "app", "dependencies": {"tiny": "1.0.0"},
                                          "scripts": {"test": "tiny"}, **more}))


def test_make(box, recipes):
    box.write("main.c", 'int puts(const char *); int main(void) { return puts("ran") < 0; }')
    box.write("Makefile", "test: main\n\t./main\n")
    recipes.do("Build and test with make", prints("\nran\n"), removing(box, "main"))


@slow
def test_npm(box, recipes):
    node_project(box, recipes.net)
    recipes.do("Install with npm, then test", prints("tiny ran"), removing(box, "node_modules"),
               bare="--preset npm")


def test_npx(box, recipes):
    node_project(box, recipes.net, dependencies={})
    recipes.do("Run a package with npx", prints("tiny ran"), bare="--preset npm")


@slow
def test_node_gyp(box, recipes):
    version = box.execute("node", "--version").stdout.strip()
    headers = Path(shutil.which("node", path=box.env["PATH"])).resolve().parents[1] / "include/node"
    name = f"node-{version}-headers.tar.gz"
    data = publish(recipes.net, f"download/release/{version}/{name}", tarball({
        f"node/include/node/{file}": (headers / file).read_bytes()
        for file in ("common.gypi", "config.gypi")}))
    publish(recipes.net, f"download/release/{version}/SHASUMS256.txt",
            f"{registries.sha256(data)}  {name}\n")
    box.write("package.json", '{"name": "app", "version": "1.0.0"}')
    box.write("binding.gyp", '{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}')
    box.write("addon.c", "int addon;")
    box.env["npm_package_config_node_gyp_dist_url"] = "https://nodejs.org/download/release"
    recipes.do("Build an addon with node-gyp",
               lambda _: box.read("build/Release/addon.node"), removing(box, "build"))
    assert list(box.path("~/.cache/stile/xdg").glob("*/node-gyp/*/include/node/common.gypi"))


@slow
@pytest.mark.parametrize("tool, lock, job", [
    ("pnpm", "pnpm-workspace.yaml", "Install with pnpm, then test"),
    ("yarn", "yarn.lock", "Install with Yarn, then test"),
    ("bun", "bunfig.toml", "Install with Bun, then test")])
def test_other_node_managers(box, recipes, tool, lock, job):
    recipes.need(tool)
    node_project(box, recipes.net)
    box.write(lock)
    recipes.do(job, prints("tiny ran"), removing(box, "node_modules"), bare=f"--preset {tool}")


@slow
def test_pnpm_after_an_install_outside(box, recipes):
    recipes.need("pnpm")
    node_project(box, recipes.net)
    box.outside("pnpm install")
    store = snapshot(box.path("~/.local/share/pnpm"))
    recipes.do("Take over a `node_modules` that pnpm made outside",
               lambda _: box.read("node_modules/tiny/index.js"))
    assert snapshot(box.path("~/.local/share/pnpm")).keys() == store.keys()


@slow
def test_yarn_berry_through_corepack(box, recipes):
    recipes.need("corepack", "yarn")
    berry = Path(shutil.which("yarn", path=box.env["PATH"])).resolve().parents[2] / "berry"
    version = json.loads((berry / "package.json").read_text())["version"]
    publish(recipes.net, f"{version}/packages/yarnpkg-cli/bin/yarn.js",
            (berry / "bin/yarn.js").read_bytes())
    node_project(box, recipes.net, packageManager=f"yarn@{version}")
    recipes.do("Install with the Yarn that corepack fetches", prints("tiny ran"),
               removing(box, ".pnp.cjs"), bare="--preset yarn")


def playwright_project(box, recipes):
    """The browser that Playwright downloads is a script that starts the system's Chromium."""
    recipes.need("playwright", "chromium-headless-shell")
    box.write("playwright.config.ts")
    script = '#!/bin/sh\nexec chromium-headless-shell "$@"\n'
    for word in box.outside("playwright install --dry-run --only-shell chromium").stdout.split():
        if word.startswith("https://cdn.playwright.dev/"):
            name = Path(word).stem
            program = name if name.startswith("ffmpeg") else f"{name}/chrome-headless-shell"
            publish(recipes.net, word.split("/", 3)[3], zipped({program: script}))


@slow
def test_playwright_drives_a_browser_installed_outside(box, recipes):
    playwright_project(box, recipes)
    box.outside("playwright install --only-shell chromium")
    box.write("index.html", "<h1>tiny</h1>")
    recipes.do("Take a screenshot with Playwright",
               lambda _: box.outside("head -c4 page.png | grep -a PNG && rm page.png"))


@slow
def test_playwright_installs_a_browser(box, recipes):
    playwright_project(box, recipes)
    recipes.do("Install a browser for Playwright", bare="--preset playwright")
    assert list(box.path("~/.cache/stile/playwright").glob("*/chromium*/INSTALLATION_COMPLETE"))


@slow
def test_pip(box, recipes):
    registries.pypi(recipes.net)
    box.write("requirements.txt", "tiny\n")
    recipes.do("Install with pip into a virtual environment",
               lambda _: prints("tiny ran")(box.execute(".venv/bin/tiny")), bare="--preset pip")


@slow
@pytest.mark.parametrize("job", ["Run a project with uv", "Run a tool with uvx"])
def test_uv(box, recipes, job):
    recipes.need("uv")
    registries.pypi(recipes.net)
    box.write("pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["tiny"]\n')
    box.write("main.py", "import tiny; tiny.main()")
    recipes.do(job, prints("tiny ran"), removing(box, ".venv"), bare="--preset pip")


@slow
@pytest.mark.parametrize("tool, job", [("conda", "Make a conda environment"),
                                       ("micromamba", "Make it with micromamba")])
def test_conda(box, recipes, tool, job):
    recipes.need(tool)
    registries.conda(recipes.net)
    box.env.update(CONDA_SSL_VERIFY=recipes.net.ca, MAMBA_SSL_VERIFY=recipes.net.ca)
    box.write("environment.yml", "channels: [conda-forge]\ndependencies: [tiny]\n")
    recipes.do(job, lambda _: box.read("env/share/tiny"), removing(box, "env"),
               bare="--preset conda")


@slow
def test_cargo(box, recipes):
    recipes.need("cargo")
    registries.crates(recipes.net)
    box.write("Cargo.toml", '[package]\nname = "app"\nedition = "2021"\n[dependencies]\ntiny = "1"')
    box.write("src/main.rs", "fn main() {} #[test] fn one() { assert_eq!(tiny::X, 1) }")
    recipes.do("Test with cargo", prints("1 passed"), bare="--preset cargo")


@slow
def test_go(box, recipes):
    recipes.need("go")
    registries.go_proxy(recipes.net)
    box.env["GONOSUMDB"] = "a.test"
    box.write("go.mod", "module app\ngo 1.19\nrequire a.test/tiny v1.0.0\n")
    box.write("a_test.go", 'package app\nimport ("testing"; "a.test/tiny")\n'
                           "func TestOne(t *testing.T) { if tiny.X != 1 { t.Fail() } }\n")
    recipes.do("Test with Go", prints("ok  \tapp"), bare="--preset go")


@pytest.fixture
def java_options(box, recipes):
    """Has Java trust the test's web server, and take the box's home for the account's."""
    store = box.top / "trusted"
    subprocess.run(["keytool", "-importcert", "-noprompt", "-file", recipes.net.ca, "-keystore",
                    store, "-storepass", "public"], check=True, capture_output=True)
    counters = Path("/tmp/hsperfdata_" + box.outside("id -un").stdout.strip())
    is_new = not counters.exists()
    yield (f"-Duser.home={box.home} -Djavax.net.ssl.trustStore={store} "
           "-Djavax.net.ssl.trustStorePassword=public")
    if is_new:
        shutil.rmtree(counters, ignore_errors=True)


@slow
def test_gradle(box, recipes, java_options):
    recipes.need("gradle")
    publish(recipes.net, "maven2/a/tiny/1/tiny-1.pom", "<project><groupId>a</groupId>"
            "<artifactId>tiny</artifactId><version>1</version></project>")
    publish(recipes.net, "maven2/a/tiny/1/tiny-1.jar", zipped({"tiny.txt": "tiny"}))
    box.env["GRADLE_OPTS"] = f"-Duser.home={box.home}"
    box.write("settings.gradle")
    box.write("build.gradle", """plugins { id "java" }
        repositories { mavenCentral() }
        dependencies { implementation "a:tiny:1" }""")
    box.write("src/main/java/Main.java", "class Main {}")
    box.write("gradle.properties", f"org.gradle.jvmargs={java_options}")
    recipes.do("Build with Gradle", lambda _: box.read("build/classes/java/main/Main.class"),
               removing(box, "build"), bare="--preset maven")
    assert list(box.path("~/.cache/stile/java").glob("*/gradle/caches/**/tiny-1.jar"))


@slow
def test_maven(box, recipes, java_options):
    recipes.need("mvn")
    parent = "<groupId>a</groupId><artifactId>tiny</artifactId><version>1</version>"
    project = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    publish(recipes.net, "maven2/a/tiny/1/tiny-1.pom",
            project.format(parent + "<packaging>pom</packaging>"))
    box.write("pom.xml", project.format(f"<parent>{parent}</parent><artifactId>app</artifactId>"))
    box.env["MAVEN_OPTS"] = java_options
    recipes.do("Check a Maven project", prints("BUILD SUCCESS"), bare="--preset maven")


@slow
@pytest.mark.parametrize("job, text", [("Install with Bundler, then test", "tiny ran"),
                                       ("Install a gem", "1 gem installed")])
def test_ruby(box, recipes, job, text):
    recipes.need("bundle")
    box.write("~/tiny/lib/tiny.rb", "puts 'tiny ran'")
    box.write("~/tiny/tiny.gemspec", """Gem::Specification.new("tiny", "1.0") { |s|
        s.summary = s.author = "a"; s.files = ["lib/tiny.rb"] }""")
    box.outside("""gem build --silent; mkdir -p site/gems; cp *.gem site/gems
                   gem generate_index --silent -d site""", cwd="~/tiny")
    shutil.copytree(box.path("~/tiny/site"), recipes.net.www, dirs_exist_ok=True)
    box.write("Gemfile", "source 'https://rubygems.org'\ngem 'tiny'\n")
    box.write("test.rb", "require 'tiny'")
    recipes.do(job, prints(text), bare="--preset rubygems")


@slow
def test_composer(box, recipes):
    recipes.need("composer")
    registries.packagist(recipes.net)
    box.write("composer.json", '{"require": {"ann/tiny": "1.0.0"}}')
    recipes.do("Install with Composer", lambda _: box.read("vendor/ann/tiny/tiny.php"),
               removing(box, "vendor"))


@slow
def test_dotnet(box, recipes):
    recipes.need("dotnet")
    registries.nuget(recipes.net)
    box.env["DOTNET_ROOT"] = os.path.dirname(
        os.path.realpath(shutil.which("dotnet", path=box.env["PATH"])))
    box.write("app.csproj", """<Project Sdk="Microsoft.NET.Sdk">
        <PropertyGroup><OutputType>Exe</OutputType><TargetFramework>net8.0</TargetFramework>
        </PropertyGroup>
        <ItemGroup><PackageReference Include="tiny" Version="1.0.0"/></ItemGroup></Project>""")
    box.write("main.cs", "System.Console.WriteLine(Tiny.Text);")
    recipes.do("Build and run with .NET", prints("tiny ran"), removing(box, "obj"),
               bare="--preset dotnet")
