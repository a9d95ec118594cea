"""The recipes that commit, switch branches, and talk to a source host."""

import json
import shutil
from pathlib import Path

import pytest
from everyday import registries
from everyday.fixtures import everyday_network, git_on_path, read_recipes, recipes, slow  # noqa: F401
from everyday.registries import publish
from harness.files import snapshot
from harness.remote import Remote
from harness.site import ROOT

# flake8 takes an imported fixture that a test names for a redefinition.
# flake8: noqa: F811

HOOKS = "- {id: note, name: note, entry: note.sh, language: script, always_run: true}\n"


def test_every_recipe_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_everyday*.py"))
    jobs = read_recipes()
    assert len(jobs) >= 25 and [name for name in jobs if f'"{name}"' not in tests] == []
    assert len(jobs) == (ROOT / "docs/recipes.md").read_text().count("| `stile ")


def editing(box):
    return lambda: box.outside("echo more >>a")


def committed_with_hook(box):
    def check(_):
        assert box.outside("git status --porcelain -- a; cat hook-ran; rm hook-ran").stdout == "\n"
    return check


def use_hooks_from_github(box, net):
    remote = Remote(net, "hooks")
    box.outside(f"git clone -q https://github.com{remote.path} ~/hooks")
    box.write("~/hooks/.pre-commit-hooks.yaml", HOOKS)
    box.write("~/hooks/note.sh", "#!/bin/sh\necho >hook-ran\n", mode=0o755)
    box.outside("git add .; git commit -qm hooks; git tag v1; git push -q --tags", cwd="~/hooks")
    box.repo()
    box.write(".pre-commit-config.yaml", json.dumps({"repos": [
        {"repo": f"https://github.com{remote.path}", "rev": "v1", "hooks": [{"id": "note"}]}]}))
    box.outside("git add .; git commit -qm config")


@slow
@pytest.mark.parametrize("tool, job", [
    ("pre-commit", "Commit with the pre-commit hooks that you have"),
    ("prek", "Run the hooks with prek")])
def test_installed_hooks_work_offline(box, recipes, git_on_path, tool, job):
    recipes.need(tool)
    use_hooks_from_github(box, recipes.net)
    box.outside(f"{tool} install; {tool} run --all-files; rm hook-ran")
    cache, requests = snapshot(box.path(f"~/.cache/{tool}")), len(recipes.net.seen("http"))
    recipes.do(job, lambda _: box.outside("rm hook-ran"), editing(box),
               bare="--preset pre-commit")
    assert snapshot(box.path(f"~/.cache/{tool}")) == cache
    assert len(recipes.net.seen("http")) == requests


@slow
def test_pre_commit_fetches_hooks(box, recipes, git_on_path):
    use_hooks_from_github(box, recipes.net)
    box.outside("pre-commit install")
    recipes.do("Commit, and let pre-commit fetch its hooks", committed_with_hook(box), editing(box))


@slow
def test_pre_commit_builds_a_python_hook(box, recipes, git_on_path):
    registries.pypi(recipes.net)
    box.repo()
    box.write(".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": [
        {"id": "note", "name": "note", "entry": "sh -c 'tiny && echo >hook-ran'",
         "language": "python", "additional_dependencies": ["tiny"]}]}]}))
    box.outside("git add .; git commit -qm config; pre-commit install")
    recipes.do("Commit, and let pre-commit build a Python hook", committed_with_hook(box),
               editing(box), bare="--preset pre-commit")


@slow
def test_husky(box, recipes, git_on_path):
    recipes.need("yarn")
    husky = Path(shutil.which("yarn", path=box.env["PATH"])).resolve().parents[2] / "husky"
    registries.npm(recipes.net, json.loads((husky / "package.json").read_text()),
                   {path.name: path.read_bytes() for path in husky.iterdir()})
    box.repo()
    box.write("package.json", '{"devDependencies": {"husky": "*"}, "scripts": {"prepare": "husky"}}')
    box.write(".husky/pre-commit", "echo >hook-ran\n")
    first = box.run("npm", "install", flags=["--preset", "auto"])
    assert "once outside (for husky, `npx husky`)" in first.summary
    box.outside("npx husky; rm -r node_modules")
    recipes.do("Install in a husky project, then commit", committed_with_hook(box), editing(box))


@slow
def test_lefthook(box, recipes, git_on_path):
    recipes.need("lefthook")
    box.repo()
    box.write("lefthook.yml", "pre-commit: {commands: {note: {run: echo >hook-ran}}}\n")
    box.outside("lefthook install")
    recipes.do("Install lefthook's hooks, then commit", committed_with_hook(box), editing(box))


def two_branches(box):
    """`next` changes a protected file, in a version that the user has had checked out."""
    box.repo()
    box.outside("""mkdir .vscode; echo 1 >.vscode/settings.json; git add .; git commit -qm one
                   git switch -qc next; echo 2 >.vscode/settings.json; git commit -qam two""")
    box.run("true")
    box.outside("git switch -q main")


def test_switch(box, recipes, git_on_path):
    two_branches(box)

    def check(_):
        assert box.outside("git status -sb; cat .vscode/*").stdout == "## main\n1\n"
    recipes.do("Switch branches, and back", check)


@slow
def test_rebase(box, recipes, git_on_path):
    two_branches(box)
    box.outside("echo b >b; git add b; git commit -qm b")

    def check(_):
        assert box.outside("git status -sb; cat .vscode/*").stdout == "## main\n M a\n2\n"
    recipes.do("Rebase with changes in the tree", check, editing(box))


@slow
@pytest.mark.parametrize("host, job", [("github.com", "Pull from GitHub and push"),
                                       ("gitlab.com", "Pull from GitLab and push")])
def test_pull_and_push(box, recipes, git_on_path, host, job):
    remote = Remote(recipes.net)
    box.outside(f"git clone -q https://{host}{remote.path} .")

    def check(_):
        assert remote.git("rev-parse", "main") == box.outside("git rev-parse HEAD").stdout
    recipes.do(job, check, lambda: box.outside("echo more >>a; git commit -qam more"))


@slow
@pytest.mark.parametrize("tool, path, job", [("gh", "repos/ann/app", "Ask GitHub's API"),
                                             ("glab", "api/v4/version", "Ask GitLab's API")])
def test_api(box, recipes, tool, path, job):
    recipes.need(tool)
    publish(recipes.net, path, {"answer": 1})
    box.write("~/.config/gh/hosts.yml", "github.com: {oauth_token: stored}")
    box.write("~/.config/glab-cli/config.yml", "hosts: {gitlab.com: {token: stored}}", mode=0o600)
    box.env.update(GH_TOKEN="given", GITLAB_TOKEN="given")

    def check(result):
        assert json.loads(result.stdout) == {"answer": 1}
    recipes.do(job, check)
    assert "stored" not in json.dumps(recipes.net.seen("http"))


@slow
def test_gh_starts_logged_out_without_a_preset(box, recipes):
    recipes.need("gh")
    box.write("~/.config/gh/hosts.yml", "github.com: {oauth_token: stored}")
    result = box.run("gh", "--version")
    assert result.stdout.startswith("gh version") and not result.stderr
    assert "stored" not in box.run("gh", "auth", "token", status=1).stdout
