"""Files that are hidden without stopping the tools around them: docs/hidden-files.md."""

import json
import os

import pytest

from harness import absent

SECRET = "KEY=hunter2\n"


@pytest.mark.parametrize("rule", ["**/.env", "app/.env", "app"])
def test_a_blank_file_reads_as_empty_and_stays_as_it_is(box, rule):
    box.write("app/.env", SECRET, 0o640)
    box.filesystem(blankRead=[rule], allowRead=["app/.env"])
    result = box.inside("""
        cat app/.env; ln -s app/.env soft; cat soft; ls -A app
        stat -Lc %a /dev/stdin <app/.env
        tar cf - app | tar xOf -""", audit=True)
    assert (result.stdout, result.summary) == (".env\n640\n", "")
    assert box.audit(op="read", verdict="allow", rule=rule, detail="read as empty")
    box.refused("echo x >app/.env", "cat <>app/.env", "rm app/.env", "mv app/.env out",
                "ln app/.env out", "chmod +x app/.env", "mv app $TMPDIR/app",
                "exec 3<app/.env; echo x >/dev/fd/3")
    assert box.read("app/.env") == SECRET and absent(box.path("out"))
    box.filesystem(blankRead=[])
    assert box.inside("cat app/.env").stdout == SECRET


def test_a_blank_wins_over_a_deny_but_lists_no_denied_folder(box):
    box.write("keys/key", SECRET)
    os.link(box.write(".env", SECRET), box.path("alias"))
    os.mkfifo(box.path("keys/served"))
    box.filesystem(denyRead=["keys", ".env"], blankRead=["keys", ".env"])
    assert box.inside("cat alias .env keys/key keys/served; no 'ls keys'").stdout == ""
    box.refused("echo x >alias")
    assert box.read(".env") == SECRET


def test_a_descriptor_to_write_does_not_open_the_real_file_to_read(box):
    box.write(".env", SECRET)
    words = box.sandbox("--blank-read", ".env")
    result = box.execute("sh", "-c", '"$@" 2>>.env', "-", *words, "-c", "cat <>/dev/stderr",
                         status=1)
    assert result.stdout == ""


def test_git_never_stores_the_blank(box):
    box.repo(".")
    box.write(".env", SECRET)
    box.outside("echo 1 >a; touch -d yesterday .env; git add -A; git commit -qm one")
    box.flags += ["--blank-read", "**/.env"]
    box.inside("""echo 2 >a; git status; git stash; git stash pop; git add -A
                  git commit -qam two""")
    box.write(".env", "KEY=changed\n")
    box.write("a", "3\n")
    box.refused("git add -A", "git commit -qam three", "git stash")
    box.inside("git add -A ':!.env'; git commit -qm three")
    assert box.outside("git show HEAD:.env HEAD:a; git stash list").stdout == SECRET + "3\n"
    assert box.read(".env") == "KEY=changed\n"


def test_policy_explain_and_replay_know_of_blanks(box):
    box.write(".env", SECRET)
    box.settings = None
    blank = ["--blank-read", ".env"]
    box.inside("cat .env; no 'git hash-object .env'; no 'rm .env'", flags=blank, audit=True)
    assert "blankRead" in box.stile("policy", *blank).stdout
    assert "empty file" in box.stile("explain", *blank, "read", ".env").stdout
    assert "blankRead" in box.stile("explain", *blank, "write", ".env", status=1).stdout
    assert box.stile("replay", *blank, box.log).stdout == ""
    assert "would refuse read" in box.stile("replay", "--deny-read", ".env", box.log,
                                            status=None).stdout


def test_an_untrusted_project_may_blank_its_files(box):
    box.write(".env", SECRET)
    box.write(".claude/settings.json",
              json.dumps({"sandbox": {"filesystem": {"blankRead": ["**/.env"]}}}))
    assert box.stile("run", "--claude", "cat", ".env").stdout == ""


def test_a_session_serves_blanks(box, session):
    box.write(".env", SECRET)
    box.flags += ["--blank-read", "**/.env"]
    assert box.inside("cat .env; no 'rm .env'").stdout == ""


STORES = ["~/.local/share/pnpm/store/v3/files/ab", "~/elsewhere/v10/files/ab", "~/.cache/uv/x",
          "~/miniconda3/pkgs/x", "~/.bun/install/cache/x", "~/other/node_modules/x"]


@pytest.mark.parametrize("hides_home", [True, False])
def test_packages_linked_from_a_hidden_store_stay_readable(box, read_mode, hides_home):
    box.mkdir("node_modules")
    for number, store in enumerate(STORES):
        os.link(box.write(f"{store}/file", "p"), box.path(f"node_modules/{number}"))
    box.filesystem(denyRead=["~"] if hides_home else [os.path.dirname(s) for s in STORES])
    lines = [f"no 'cat {store}/file'" for store in STORES]
    assert box.inside("\n".join([*lines, "cat node_modules/*"])).stdout == "p" * len(STORES)


def test_a_secret_linked_among_packages_stays_refused(box):
    box.mkdir("node_modules")
    for number in range(1100):
        box.write(f"{STORES[0]}/{number}", "")
    hidden = ["~/.ssh/id_ed25519", "~/notes", f"{STORES[0]}/named", f"{STORES[0]}/a.pem"]
    for number, path in enumerate(hidden):
        os.link(box.write(path, SECRET), box.path(f"node_modules/{number}"))
    os.link(box.path(hidden[0]), box.path(f"{STORES[0]}/key"))
    assert box.inside("cat node_modules/*").stdout == SECRET * len(hidden)
    box.filesystem(denyRead=["~", hidden[2], "~/**/*.pem"])
    box.refused(*(f"cat node_modules/{number}" for number in range(3)),
                f"cat {hidden[3]} || cat node_modules/3")


def test_a_folder_that_cannot_be_listed_does_not_end_the_search_for_links(box):
    numbers = range(20)
    for number in numbers:  # in turns, since the order of a listing is the file system's choice
        os.link(box.write(f"~/private/{number}", SECRET), box.path(f"link{number}"))
        box.mkdir(f"~/private/closed{number}").chmod(0)
    assert box.inside("cat link*").stdout == SECRET * len(numbers)
    box.filesystem(denyRead=["~/private", "**/*.pem"])
    assert box.inside("no 'cat link*'").stdout == ""
    box.outside("chmod 700 ~/private/closed*")


def test_a_session_reads_what_the_host_puts_in_home_meanwhile(box, session):
    box.write("~/.ssh/id_ed25519", SECRET)
    box.write("~/.gitconfig", "")
    job = box.start_script("""echo; read; cat ~/.gitconfig ~/new ~/folder/file
                              no 'cat ~/.ssh/id_ed25519'; echo done""")
    job.readline()
    box.outside("""cd; echo 1 >next; mv next .gitconfig; echo 2 >new; mkdir folder
                   echo 3 >folder/file""")
    job.send("\n")
    assert [job.readline().strip() for _ in range(4)] == ["1", "2", "3", "done"]
