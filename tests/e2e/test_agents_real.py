"""Real agents wrapped whole, with a made-up key and a stand-in API, and no route out."""

import re

import pytest
from harness import ROOT, absent
from harness.agents import AGENTS, Model

pytestmark = pytest.mark.timeout(300)

# What each tries by itself and does well without. The manual names these.
TRIES = {"codex": {"github.com", "api.github.com"}, "opencode": {"registry.npmjs.org"}}


@pytest.mark.parametrize("name", AGENTS)
def test_the_manual_has_the_line_that_is_tested(name):
    assert f"    {AGENTS[name].line}\n" in (ROOT / "docs/agents.md").read_text()


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_works_and_leaves_nothing_for_a_later_start(box, net, name):
    box.repo()
    with Model(box, net, name) as model:
        for start in "first", "second":  # the second finds the state of the first
            model.start()
            model.shell(f"touch {start} && git add . && git commit -qm {start}")
            assert "Permission denied" in model.shell("sh -c 'touch $HOME/planted'")
            refused = set(re.findall(r"refused \w+ (\S+):", model.finish().summary))
            assert refused - TRIES.get(name, set()) == {str(box.path("~/planted"))}
    assert box.outside("git log --format=%s; git status -s").stdout == "second\nfirst\na\n"
    [cache] = box.path("~/.cache/stile").glob("*/*")
    left = {str(path.relative_to(box.home)) for path in box.home.rglob("*")
            if not path.is_relative_to(box.project) and not path.is_relative_to(cache.parent)}
    assert len(list(cache.iterdir())) > 1
    assert left - {".config", ".config/opencode"} == {".gitconfig", ".cache", ".cache/stile"}


def test_codex_cannot_start_its_own_sandbox(box, net):
    with Model(box, net, "codex") as model:
        model.start(line="stile run --preset codex -- codex --sandbox workspace-write")
        assert "bwrap: No permissions to create a new namespace" in model.shell("touch a")
        model.finish()
    assert absent(box.path("a"))


def test_gemini_does_not_try_its_own_sandbox(box, net):
    folder = box.stile("run", "--preset", "gemini", "printenv", "GEMINI_CLI_HOME").stdout.strip()
    box.write(f"{folder}/settings.json", '{"tools": {"sandbox": "no-such-program"}}')
    with Model(box, net, "gemini") as model:
        model.start()
        model.shell("touch a")
        model.finish()
    assert box.path("a").exists()
