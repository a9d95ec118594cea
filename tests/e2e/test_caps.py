"""What a run can grow has a cap. At each one, the run is refused or slowed, and never freed."""

import os
import re
import resource
import tempfile

import pytest

from harness import absent
from harness.site import ROOT
from harness.syscalls import PRELUDE


def large(test):
    skip = pytest.mark.skipif(not os.environ.get("STILE_TEST_FULL_LOAD"),
                              reason="too large for every run: make test-load")
    return skip(pytest.mark.timeout(900)(test))


def cap(name):
    """The value that the source gives it: a number, or one shifted left."""
    found, = (match for path in (ROOT / "supervisor").rglob("*.[ch]")
              for match in re.findall(rf"\b{name} = (\d+)(?: << (\d+))?,", path.read_text()))
    return int(found[0]) << int(found[1] or 0)


def need_descriptors(count):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < count:
        pytest.skip(f"needs a hard limit of {count} descriptors")


def test_calls_that_wait(box):
    most = cap("WAITERS_MAX")
    need_descriptors(4 * most)
    job = box.start("python3", "-Sc", PRELUDE + f"""
import queue, resource, threading
# Under ptrace, each open also takes a socket pair for a moment.
resource.setrlimit(resource.RLIMIT_NOFILE, ({4 * most}, {4 * most}))
threading.stack_size(1 << 16)
mkfifo("fifo")
answers = queue.SimpleQueue()
for _ in range({most + 1}):
    threading.Thread(
        target=lambda: answers.put(outcome(lambda: close(open("fifo", O_WRONLY))))).start()
print(answers.get(), outcome(lambda: mkdir("others-go-on")), flush=True)
print({{answers.get() for _ in range({most})}})
""")
    assert job.readline() == "EAGAIN ok"
    with open(os.open(box.path("fifo"), os.O_RDONLY | os.O_NONBLOCK)):
        assert job.wait().stdout == "{'ok'}\n"
    assert f"limit of {most} calls that wait" in job.wait().summary


def test_symlinks_in_a_path(box):
    box.write("0")
    for number in range(1, 42):
        box.path(number).symlink_to(str(number - 1))
    code = PRELUDE + "print(*(outcome(lambda: chmod(name, 0o600)) for name in ('40', '41')))"
    assert box.python(code).stdout == box.python_outside(code).stdout == "ok ELOOP\n"


@pytest.mark.parametrize("beyond, answer", [(0, "ok"), (1, "EACCES")])
def test_depth_of_a_folder_that_is_judged_entry_by_entry(box, beyond, answer):
    box.filesystem(denyWrite=[f"{box.project}/guarded/**/*.pem"])
    box.execute("mkdir", "-p", "guarded/top" + "/d" * (cap("SCAN_MAX_DEPTH") + beyond))
    result = box.python(PRELUDE + "print(outcome(lambda: rename('guarded/top', 'moved')))")
    assert result.stdout == f"{answer}\n"
    assert absent(box.path("moved" if beyond else "guarded/top"))
    assert (f"limit is a depth of {cap('SCAN_MAX_DEPTH')}" in result.summary) == bool(beyond)


@pytest.mark.parametrize("beyond", [0, 1])
def test_entries_of_a_denied_folder_that_is_searched_for_links(box, beyond):
    """Beyond the cap a link is recognized only once its other name has been refused."""
    os.link(box.write("hidden/0", "secret"), box.path("alias"))
    for number in range(1, cap("DENIED_LINKS_MAX_SCANNED") + beyond):
        box.path(f"hidden/{number}").touch()
    box.filesystem(denyRead=[box.path("hidden")])
    result = box.inside("cat alias || true; no 'cat hidden/0'; no 'cat alias'")
    assert result.stdout == ("secret" if beyond else "")


def test_entries_beside_a_denied_folder(box):
    """Too many for Landlock rules, so the supervisor judges reads, and can report the refusal."""
    box.write("~/wide/hidden/key", "secret")
    box.filesystem(denyRead=[box.path("~/wide/hidden")])
    assert box.refused("cat ~/wide/hidden/key").summary == ""
    for number in range(cap("MAX_SPLIT_ENTRIES")):
        box.path(f"~/wide/{number}").touch()
    assert "hidden" in box.inside("cat ~/wide/[0-9]; no 'cat ~/wide/hidden/key'").summary


def test_folders_beyond_path_max_cost_the_supervisor_no_listing_each(box):
    """Counts calls: finding each folder's path by climbing would take about 20,000 listings."""
    code = "import os\nfor _ in range(240): os.mkdir('d' * 100); os.chdir('d' * 100)"
    if box.is_traced():
        pytest.skip("nothing can be traced under the ptrace backend")
    unwatched = {"ASAN_OPTIONS": box.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # it is traced
    box.execute("strace", "-fqqo", "../calls", "-e", "trace=getdents64", *box.sandbox(), "--",
                "python3", "-Sc", code, env=unwatched)
    assert box.read("~/calls").count("getdents64(") < 1000


def test_a_deep_folder_is_judged_where_it_is_after_a_move_from_outside(box):
    box.filesystem(denyWrite=[box.path("denied")])
    job = box.start("python3", "-Sc", PRELUDE + """
for name in ["top"] + ["d" * 100] * 50:
    mkdir(name)
    chdir(name)
print(outcome(lambda: mkdir("before")), flush=True)
input()
print(outcome(lambda: mkdir("after")), listdir())""")
    assert job.readline() == "ok"
    box.path("top").rename(box.path("denied"))
    assert job.wait(input="\n").stdout == "EACCES ['before']\n"


def test_descriptors_in_one_message(box):
    code = PRELUDE + f"""
import socket, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()  # so the supervisor sends
one, other = socket.socketpair()
for count in {cap("CONTROL_MAX_FDS")}, {cap("CONTROL_MAX_FDS") + 1}:
    print(outcome(lambda: socket.send_fds(one, [b"x"], [0] * count)))"""
    assert box.python(code).stdout == box.python_outside(code).stdout == "ok\nEINVAL\n"


def test_git_files_that_are_open_at_once(box):
    most = cap("STAGING_MAX_FILES")
    result = box.python(PRELUDE + f"""
import signal
for number in range({most + 1}):  # one process can hold only a few
    mkdir(str(number))
    answer, answering = pipe()
    if fork() == 0:
        write(answering, outcome(lambda: open(f"{{number}}/.git", O_WRONLY | O_CREAT)).encode())
        signal.pause()
    print(read(answer, 20).decode())""")
    assert result.stdout.split() == ["ok"] * most + ["ENFILE"]
    assert absent(box.path(f"{most}/.git"))


@pytest.mark.parametrize("beyond", [0, 1])
def test_size_of_a_git_config(box, beyond):
    config = box.repo() / ".git/config"
    before = config.read_text()
    box.write("new", before.ljust(cap("TREE_VIEW_MAX_FILE_SIZE") + beyond, "#"))
    box.inside("cp new .git/config.lock; mv .git/config.lock .git/config", status=beyond)
    assert (config.read_text() == before) == bool(beyond)


@large
def test_distinct_refusals(box):
    count = cap("SUMMARY_MAX_DISTINCT") + 10
    result = box.python(PRELUDE + f"""
print({{outcome(lambda: mkdir(f"../{{number}}")) for number in range({count})}})""")
    assert result.stdout == "{'EACCES'}\n"
    assert 1 < len(result.summary.splitlines()) <= cap("SUMMARY_MAX_LINES") + 3
    assert sorted(os.listdir(box.home)) == [".gitconfig", ".local", "project"]  # .local: the state


@large
def test_entries_in_a_shared_temporary_folder(box):
    most = cap("SCRATCH_MAX_ENTRIES")
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as unique:
        result = box.python(PRELUDE + f"""
name = lambda number: f"{unique.name}-{{number}}"
answers = [outcome(lambda: mknod(name(number))) for number in range({most + 1})]
print(answers.count("ok"), answers[-1])
unlink(name(0))
print(outcome(lambda: mknod(name({most}))))
for number in range(1, {most + 1}):
    unlink(name(number))""", timeout=800)
    assert result.stdout == f"{most} EACCES\nok\n"
    assert f"limit of {most} entries" in result.summary


@large
def test_new_files_that_may_be_renamed_under_deny_delete(box):
    most = cap("DENY_DELETE_MAX_NEW_FILES")
    box.filesystem(denyDelete=[box.mkdir("data")])
    result = box.python(PRELUDE + f"""
for number in range({most + 1}):
    mknod(f"data/{{number}}")
print(*(outcome(lambda: rename(f"data/{{number}}", "data/saved")) for number in ({most}, 0)))""",
                        timeout=800)
    assert result.stdout == "EACCES ok\n" and f"limit of {most} new files" in result.summary
    assert box.path(f"data/{most}").exists() and absent(box.path("data/0"))


@large
def test_ipc_objects_that_are_gone_make_room(box):
    result = box.python(PRELUDE + f"""
kept = call("msgget", 0, 0o600)
for _ in range({cap("IPC_MAX_OBJECTS") + 10}):
    call("msgctl", call("msgget", 0, 0o600), 0, 0)
print(outcome(lambda: call("msgctl", kept, 0, 0)))""", timeout=800)
    assert result.stdout == "ok\n"


@large
def test_a_flood_of_denied_links_does_not_hide_an_older_one(box):
    os.link(box.write("key", "secret"), box.path("alias"))
    box.filesystem(denyRead=[box.path("key"), "**/*.flood"])
    result = box.python(PRELUDE + f"""
for number in range({cap("DENIED_LINKS_MAX_KNOWN") + 10}):
    mknod(f"{{number}}.flood")
    link(f"{{number}}.flood", "second.flood")
    outcome(lambda: open("second.flood", O_RDONLY))
    unlink("second.flood")
print(outcome(lambda: open("alias", O_RDONLY)))
unlink("key")
print(outcome(lambda: open("alias", O_RDONLY)))""", timeout=800)
    assert result.stdout == "EACCES\nEACCES\n"


@large
def test_sockets_that_the_supervisor_keeps_a_copy_of(box):
    most = cap("SOCKET_CACHE_MAX")
    need_descriptors(most + 100)
    box.wrapper = [*box.wrapper, "without_getfd"]
    result = box.python(PRELUDE + f"""
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, ({most + 50}, {most + 50}))
held = []
answers = [outcome(lambda: held.append(socket.socket(socket.AF_UNIX))) for _ in range({most + 1})]
print(answers.count("ok"), answers[-1])""", timeout=800)
    assert result.stdout == f"{most} ENFILE\n"
