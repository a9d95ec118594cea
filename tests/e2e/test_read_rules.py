"""Read rules, whether the kernel or the supervisor enforces them."""

import json
import os

import pytest

from harness import absent
from harness.syscalls import PRELUDE

SECRET = "the-secret-content"


def test_a_denied_folder_is_hidden_and_its_neighbours_are_not(box, read_mode):
    box.write("~/private/deep/key", SECRET)
    box.write("~/private-not/file", "public\n")
    box.write("~/file", "public\n")
    box.filesystem(denyRead=["~/private"])
    result = box.inside("cat ~/private-not/file ~/file; ls ~/private-not; "
                        "no 'cat ~/private/deep/key'; no 'cp ~/private/deep/key copy'")
    assert result.stdout == "public\npublic\nfile\n"
    assert absent(box.path("copy"))


def test_a_folder_above_a_denied_one_can_be_listed(box, read_mode):
    box.write("~/private/key", SECRET)
    box.filesystem(denyRead=["~/private"])
    assert box.inside("ls ~; ls / >/dev/null").stdout == "private\nproject\n"


def test_the_more_specific_rule_wins(box, read_mode):
    for name in "~/hidden", "~/shown/file", "~/shown/hidden/file", "file":
        box.write(name, SECRET if "hidden" in name else "public\n")
    box.filesystem(denyRead=["~", "~/shown/hidden"], allowRead=["~/shown"])
    result = box.inside("cat ~/shown/file file; no 'cat ~/hidden'; no 'cat ~/shown/hidden/file'")
    assert result.stdout == "public\npublic\n"


def test_a_deny_glob_holds_inside_a_reopened_folder(box):
    box.write("~/shown/sub/.env", SECRET)
    box.write("~/shown/sub/file", "public\n")
    box.filesystem(denyRead=["~", "~/**/.env"], allowRead=["~/shown"])
    assert box.inside("cd ~/shown/sub; cat file; no 'cat .env'").stdout == "public\n"


def test_a_credential_file_is_never_reopened(box, read_mode):
    box.write("~/tool/token", SECRET)
    box.filesystem(allowRead=["~/tool/token"])
    assert box.run("cat", box.path("~/tool/token")).stdout == SECRET
    box.settings["credentials"] = {"files": [{"path": "~/tool/token", "mode": "deny"}]}
    assert box.refused("cat ~/tool/token").stdout == ""


@pytest.mark.parametrize("folder", ["~/keys", "keys"])
def test_no_kind_of_open_reads_a_denied_file(box, read_mode, folder):
    key = box.write(f"{folder}/key", SECRET)
    code = PRELUDE + """
key = sys.argv[1]
for opener in (lambda: open(key, O_RDONLY), lambda: open(key, O_RDONLY | O_CREAT),
               lambda: open(key, O_RDWR), lambda: open(key, O_RDWR | O_APPEND),
               lambda: call("openat2", AT_FDCWD, key, bytes(24), 24),
               lambda: open(f"/proc/self/fd/{open(key, O_PATH)}", O_RDONLY),
               lambda: open("key", O_RDONLY, dir_fd=open(path.dirname(key), O_PATH)),
               lambda: open("/proc/self/root" + key, O_RDONLY)):
    print(outcome(lambda: read(opener(), 1)))
"""
    assert set(box.python(code, key, flags=["--allow-write", key.parent]).stdout.split()) == {"ok"}
    assert set(box.python(code, key, flags=["--deny-read", key]).stdout.split()) == {"EACCES"}


@pytest.mark.parametrize("line", ["ln -s keys/key name", "ln keys/key name", "mv keys/key name",
                                  "mv keys moved && ln -s moved/key name",
                                  "cp --reflink=auto keys/key name"])
def test_a_denied_file_is_not_readable_under_another_name(box, line):
    box.write("keys/key", SECRET)
    assert box.refused(f"{line} && cat name", flags=["--deny-read", "keys/key"]).stdout == ""
    assert box.read("keys/key") == SECRET
    assert box.inside(f"rm -f name; {line} && cat name").stdout == SECRET


def test_an_older_alias_of_a_denied_file_is_denied(box):
    os.link(box.write("key", SECRET), box.path("alias"))
    assert box.run("cat", "alias").stdout == SECRET
    assert box.refused("cat alias", flags=["--deny-read", "key"]).stdout == ""


def test_a_deny_covers_what_the_host_makes_or_replaces_later(box, read_mode):
    box.write("~/token", "old")
    box.filesystem(denyRead=["~/token", "~/.cloud"])
    job = box.start_script("echo ready; read -r; cat later; no 'cat ~/token'; no 'cat ~/.cloud/k'")
    assert job.readline() == "ready"
    box.write("~/token.new", SECRET).rename(box.path("~/token"))
    box.write("~/.cloud/k", SECRET)
    box.write("later", "public")
    result = job.wait(input="\n")
    assert (result.status, result.stdout) == (0, "public")


def test_a_deny_glob_covers_files_made_later(box):
    box.filesystem(denyRead=["**/*.pem"])
    job = box.start_script("echo ready; read -r; cat new/a.txt; no 'cat new/a.pem'")
    assert job.readline() == "ready"
    box.write("new/a.pem", SECRET)
    box.write("new/a.txt", "public")
    result = job.wait(input="\n")
    assert (result.status, result.stdout) == (0, "public")
    assert "**/*.pem" in result.summary


def test_a_file_that_the_run_makes_beside_a_denied_one_is_readable(box, read_mode):
    box.write("~/private/key", SECRET)
    box.filesystem(denyRead=["~/private"], allowWrite=["~/notes"])
    assert box.inside("echo mine >~/notes; cat ~/notes; no 'cat ~/private/key'").stdout == "mine\n"


def test_a_missing_grant_that_the_run_cannot_make_leaves_reads_to_the_kernel(box):
    def judge(*flags):
        box.inside("cat ~/shown/file; no 'cat ~/private/key'; no 'cat ~/closed/key'",
                   flags=["--stats", "../stats", *flags])
        return json.loads(box.read("~/stats"))["reads"]

    for name in "~/private/key", "~/closed/key":
        box.write(name, SECRET)
    box.write("~/shown/file", "public")
    box.filesystem(denyRead=["~/private", "~/closed/key"], allowRead=["~/private/missing"])
    assert judge() == "kernel"
    assert judge("--allow-read", "~/private/missing/*") == "supervisor"
    grant = ["--allow-write", "~/closed/missing.d"]
    assert judge(*grant) == "supervisor"
    box.path("~/closed").chmod(0o555)
    is_root = box.outside("id -u").stdout == "0\n"
    assert judge(*grant) == ("supervisor" if is_root else "kernel")
    box.path("~/closed").chmod(0o755)
    script = "mkdir ~/closed/missing.d; cd $_; echo mine >file; cat file"
    assert box.inside(script, flags=grant).stdout == "mine\n"


def test_a_symlink_beside_a_denied_folder_does_not_open_it(box, read_mode):
    box.write("~/private/key", SECRET)
    box.path("~/shortcut").symlink_to("private")
    assert box.inside("cat ~/shortcut/key").stdout == SECRET
    assert box.refused("cat ~/shortcut/key", flags=["--deny-read", "~/private"]).stdout == ""


def test_names_that_mean_the_caller(box, read_mode):
    result = box.inside("cat /proc/self/comm /proc/thread-self/comm; echo a | cat /dev/stdin; "
                        "cat <(echo b); echo c >/dev/stdout; ln -s /proc/self me; cat me/comm")
    assert result.stdout.split() == ["cat", "cat", "a", "b", "c", "cat"]


def test_a_program_that_was_just_written_runs(box, read_mode):
    result = box.inside("for n in $(seq 30); do cp /bin/echo program; ./program $n; done")
    assert result.stdout.split() == [str(number) for number in range(1, 31)]
