"""What docs/differences.md says of files and processes, and rare corners that must not differ."""

import uuid
import os
import textwrap

import pytest
from harness.syscalls import PRELUDE

IS_UNPRIVILEGED = not os.environ.get("STILE_TEST_AS_ROOT")
HELPERS = """
def deep():
    for _ in range(17):
        mkdir("p" * 250)
        chdir("p" * 250)

def open2(path, flags, limits=0):
    return call("openat2", AT_FDCWD, path, struct.pack("3Q", flags, 0, limits), 24)

def pty():
    return ttyname(openpty()[1])
"""

# The code, whose last line is the step that is compared; then its outcome inside, where Landlock
# and where the supervisor judges reads. Outside it succeeds.
DELIBERATE = {
    "pty-read-only": ("open(pty(), O_RDONLY | O_NOCTTY)", "EACCES", "ok"),
    "pty-as-controlling-terminal": ("""
        if fork():
            _exit(wait()[1] != 0)
        setsid(); open(pty(), O_RDWR)
        open("/dev/tty", O_RDWR)""", "ENXIO", "ENXIO"),
    "deep-fifo": ("""
        deep(); mkfifo("f")
        fchmod(open("f", O_RDWR), 0o600)""", "ENAMETOOLONG", "ENAMETOOLONG"),
    "working-directory": ("rmdir(getcwd())", "EACCES", "EACCES"),
}

# The code, and its outcome on both sides.
SAME = {
    "deleted-deep-folder": ("""
        deep(); mkdir("d"); chdir("d"); rmdir("../d")
        mkdir("../e")""", "ok"),
    "closed-folder-renamed-twice": ("""
        mkdir("d", 0); rename("d", "d")
        rename("d", "e")""", "ok"),
    "chattr-of-a-write-only-file": ("""
        import fcntl
        fd = open("f", O_CREAT | O_WRONLY, 0o200)
        fcntl.ioctl(fd, 0x40086602, fcntl.ioctl(fd, 0x80086601, bytes(8)))""", "ok"),
    "absolute-link-within-one-mount": ("""
        symlink("/proc/self/cwd", "l")
        open2("l", O_WRONLY, 1 | 2)""", "EXDEV"),
    "long-name-in-a-deleted-folder": ("""
        mkdir("d"); chdir("d"); rmdir("../d")
        rename("n" * 256, "/dev/null/x")""", "ENOTDIR"),
    "slash-into-a-deleted-folder": ("""
        mknod("f"); mkdir("d"); fd = open("d", O_PATH); rmdir("d")
        rename("f/", "x", dst_dir_fd=fd)""", "ENOENT"),
    "truncating-a-read-only-fifo": ("""
        mkfifo("f", 0o400)
        open("f", O_RDONLY | O_TRUNC | O_NONBLOCK)""", "EACCES" if IS_UNPRIVILEGED else "ok"),
    "nothing-made-under-a-long-name": ("""
        mkdir("d"); chdir("d"); rmdir("../d")
        open("n" * 256, O_CREAT | O_WRONLY)""", "ENOENT"),
}


def both_sides(box, code):
    *setup, step = textwrap.dedent(code).splitlines()
    program = "\n".join([PRELUDE, HELPERS, *setup, f"print(outcome(lambda: {step}))"])
    outside = box.python_outside(program, cwd=box.mkdir("~/elsewhere"))
    return outside.stdout.strip(), box.python(program).stdout.strip()


@pytest.mark.parametrize("name", DELIBERATE)
def test_a_deliberate_difference(box, read_mode, name):
    code, with_landlock, with_supervisor = DELIBERATE[name]
    inside = with_landlock if read_mode == "kernel-reads" else with_supervisor
    assert both_sides(box, code) == ("ok", inside)


@pytest.mark.parametrize("name", SAME)
def test_a_corner_is_the_same(box, name):
    code, expected = SAME[name]
    assert both_sides(box, code) == (expected, expected)


def test_openat2_with_o_path_asks_for_a_fallback(box):
    box.flags += ["--deny-read", "**/*.never-made"]
    assert both_sides(box, 'open2(".", O_PATH)') == ("ok", "ENOSYS")
    assert box.python(PRELUDE + 'print(outcome(lambda: open(".", O_PATH)))').stdout == "ok\n"


def test_a_message_queue_works_as_outside(box):
    code = PRELUDE + f"""
import ctypes
name, room = b"stile-test-{uuid.uuid4()}", ctypes.create_string_buffer(1 << 16)
umask(0o027)
try:
    writer = call("mq_open", name, O_CREAT | O_EXCL | O_WRONLY, 0o666, None)
    reader = call("mq_open", name, O_RDWR, 0, None)
    call("mq_timedsend", writer, b"hi", 2, 0, None)
    print(call("mq_timedreceive", reader, room, len(room), None, None), room.value)
    print(oct(fstat(reader).st_mode), get_inheritable(reader))
    print(outcome(lambda: call("mq_open", name, O_CREAT | O_EXCL | O_RDWR, 0o600, None)))
finally:
    print(*(outcome(lambda: call("mq_unlink", name)) for _ in range(2)))"""
    expected = "2 b'hi'\n0o100640 False\nEEXIST\nok ENOENT\n"
    assert box.python(code).stdout == box.python_outside(code).stdout == expected
