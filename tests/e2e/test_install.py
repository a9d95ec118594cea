"""`make install`, `make deb`, and what is made from the program's help."""

import os
import re
import shutil
import subprocess

import pytest

from harness import absent
from harness.site import BUILD, ROOT


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def call(*argv, status=0, **options):
    """As the suite's own user, who can read the checkout, and apart from the make that runs it."""
    result = subprocess.run(list(map(str, argv)), text=True, capture_output=True,
                            env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def make(generated, *words, **options):
    """Uses the program under test as it is."""
    return call("make", "-C", ROOT, f"BUILD={BUILD}", "-o", BUILD / "stile",
                f"GENERATED={generated}", *words, **options)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def does_its_main_job(box, stile):
    box.write("~/secret", "old")
    result = box.execute(stile, "run", "-c", "echo made >made; echo new >~/secret", status=1)
    assert box.read("made") == "made\n" and box.read("~/secret") == "old"
    assert "--allow-write" in result.summary


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    top = tmp_path_factory.mktemp("installed")
    make(top / "generated", "install", f"PREFIX={top}")
    return top / "share"


@pytest.fixture(scope="module")
def helps():
    listing = call(BUILD / "stile", "--help").partition("Commands:\n")[2].partition("\n\n")[0]
    commands = [line.split()[0] for line in listing.split("\n")]
    assert "run" in commands
    return {command: call(BUILD / "stile", command, "--help") for command in commands}


def long_options(text):
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.M))


def test_every_help_has_examples_of_its_command(helps):
    for command, text in helps.items():
        examples = re.search(r"^Examples?:\n((?:  .*\n)+)", text, re.M)
        assert examples and re.search(rf"\b{command}\b", examples[1]), text


def test_install_and_uninstall(box):
    stage, generated = box.top / "a stage", box.top / "generated"
    where = f"DESTDIR={stage}", "PREFIX=/opt/x"
    prefix = stage / "opt/x"
    make(generated, "install", *where)
    assert files_under(prefix) >= {
        "bin/stile", "share/man/man1/stile.1", "share/man/man5/stile-settings.5",
        "share/bash-completion/completions/stile", "share/zsh/site-functions/_stile",
        "share/doc/stile/README.md", "share/doc/stile/docs/bounds.md",
        "share/stile/settings.schema.json", "share/stile/audit-log.schema.json"}
    assert absent(prefix / "bin/srt")
    does_its_main_job(box, prefix / "bin/stile")
    for _ in range(2):
        make(generated, "install-srt", *where)
    assert box.execute(prefix / "bin/srt", "-c", "echo $SANDBOX_RUNTIME").stdout == "1\n"
    make(generated, "uninstall", *where)
    assert files_under(stage) == set() and absent(prefix / "share/doc/stile")


def test_another_srt_is_left_alone(box):
    srt = box.write("~/prefix/bin/srt", "the original")
    make(box.top / "generated", "install-srt", f"PREFIX={srt.parents[1]}", status=2)
    make(box.top / "generated", "uninstall", f"PREFIX={srt.parents[1]}")
    assert files_under(srt.parents[1]) == {"bin/srt"} and srt.read_text() == "the original"


@needs("mandoc")
def test_the_man_pages_are_clean_and_name_every_option(share, helps):
    pages = sorted(share.glob("man/*/*"))
    assert call("mandoc", "-Tlint", "-Wwarning", *pages) == ""
    page = re.sub(".\b", "", call("mandoc", "-Tascii", "-Owidth=500", pages[0]))
    assert call(BUILD / "stile", "--version").strip() in page
    for command, text in helps.items():
        assert f"\n   stile {command}\n" in page
        assert long_options(text) <= set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", page, re.M))


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def test_the_installed_manual_has_no_dead_link(share):
    manual = share / "doc/stile"
    links = [(page, link) for page in manual.rglob("*.md")
             for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", without_code_blocks(page))]
    assert len(links) > 100
    dead = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or anchor and anchor not in anchors(target):
            dead.append(f"{page.relative_to(manual)}: {link}")
    assert dead == []


def test_the_manual_names_only_source_files_that_exist(share):
    named = {path for page in (share / "doc/stile").rglob("*.md")
             for path in re.findall(r"\(`([^`]+)` in the source\)", page.read_text())}
    assert "tests/README.md" in named
    assert [path for path in named if not (ROOT / path).exists()] == []


def complete_in_bash(share, *words):
    script = ('source "$0"; COMP_WORDS=(stile "$@") COMP_CWORD=$#; _stile; '
              'printf "%s\\n" "${COMPREPLY[@]}"')
    return set(call("bash", "-c", script, share / "bash-completion/completions/stile",
                    *words).split())


def test_bash_completes_commands_options_and_values(share, helps):
    assert complete_in_bash(share, "") == set(helps)
    for command, text in helps.items():
        assert complete_in_bash(share, command, "--") == long_options(text) | {"--help"}
    assert complete_in_bash(share, "run", "--preset", "np") == {"npm"}
    assert complete_in_bash(share, "run", "--backend", "=", "p") == {"ptrace"}
    assert complete_in_bash(share, "explain", "-s", "file", "w") == {"write"}
    assert complete_in_bash(share, "run", "--allow-domain", "a", ":", "1", "--tim") == {"--timeout"}
    assert "sleep" in complete_in_bash(share, "run", "--timeout", "5", "--", "slee")
    assert complete_in_bash(share, "run", "ls", "--tim") == set()


@needs("zsh")
@pytest.mark.parametrize("typed, completed", [
    ("stile doc", "stile doctor"), ("stile run -q --max-m", "--max-memory"),
    ("stile run --preset np", "npm"), ("stile run --timeout 5 -- sha512s", "sha512sum"),
    ("stile explain wr", "explain write")])
def test_zsh_completes(share, typed, completed):
    script = r"""
        zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -uD"
        zpty -w shell "bindkey -e; print RE''ADY"
        zpty -r shell line '*READY*'
        zpty -w shell "$2"$'\t\C-aprint -r GOT"": \C-e EN""D'
        zpty -r shell line '*GOT: *END*'; print -r -- ${line##*GOT: }; zpty -d shell
    """
    assert completed in call("zsh", "-fc", script, "zsh", share / "zsh/site-functions", typed,
                             timeout=30)


def unpack(box, folder):
    packages = sorted(folder.glob("*.deb"))
    assert len(packages) == 2
    for package in packages:
        call("dpkg-deb", "--extract", package, box.top / "root")
    return box.top / "root/usr"


@needs("dpkg-deb", "dpkg-shlibdeps")
@pytest.mark.timeout(180)
def test_the_package_works_and_depends_on_what_is_loaded_later(box):
    make(box.top / "generated", "deb")
    package, = (box.top / "generated").glob("stile_*.deb")
    depends = call("dpkg-deb", "--field", package, "Depends")
    assert re.search("libc-?ares2", depends) and "libssl3" in depends and "libpcre2-8-0" in depends
    assert "bin/srt" not in call("dpkg-deb", "--contents", package)
    usr = unpack(box, package.parent)
    does_its_main_job(box, usr / "bin/stile")
    assert os.readlink(usr / "bin/srt") == "stile"
    # An upgrade installs this package alone, and removes whatever it no longer holds.
    call("dpkg-deb", "--extract", package, box.top / "alone")
    for name in ("lib/libstile-policy.so", "lib/libstile-policy.so.0", "lib/libstile-policy.a",
                 "lib/pkgconfig/stile-policy.pc", "include/stile/policy.h"):
        assert (box.top / "alone/usr" / name).exists()


@pytest.mark.skipif(not os.environ.get("STILE_TEST_INSTALL"),
                    reason="needs lintian: run `make test-install`")
@pytest.mark.timeout(300)
def test_the_packages_pass_lintian(box):
    make(box.top / "generated", "deb")
    packages = list((box.top / "generated").glob("*.deb"))
    assert len(packages) == 2
    assert call("lintian", "--fail-on", "error,warning", *packages) == ""


@needs("dpkg-deb", "dpkg-shlibdeps", "git")
@pytest.mark.skipif(not os.environ.get("STILE_TEST_INSTALL"),
                    reason="builds a fresh clone: run `make test-install`")
@pytest.mark.timeout(900)
def test_a_clone_installs_and_packs_unprivileged_and_is_not_needed_afterwards(box):
    call("git", "clone", "--bare", "--no-local", ROOT, box.top / "origin.git")
    box.outside(f"""
        git clone file://{box.top}/origin.git checkout
        make -C checkout -j2 install deb 'PREFIX=~/.local'
        mv checkout/build/*.deb ~; rm -rf checkout {box.top}/origin.git
    """, timeout=850)
    for stile in box.path("~/.local/bin/stile"), unpack(box, box.home) / "bin/stile":
        does_its_main_job(box, stile)
        box.path("made").unlink()
