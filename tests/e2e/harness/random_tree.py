"""Grows, changes and describes a tree with the calls of file_calls.py, which must lie beside this.

usage: random_tree.py grow|change NUMBERS SEED, or random_tree.py describe [PATH]

With a PATH, `describe` prints only what an undo of that path must restore, then a line "--", and
then what it must leave alone. $CALLS shortens a `change`.
With $FILL_AT, `change` fills the disk before that many calls have been made. $UNSTEADY lists
what `describe` leaves out because the file system does not keep it, such as "flags".
"""

import contextlib
import ctypes
import fcntl
import json
import os
import stat
import sys
import zlib

import file_calls

STATX_FORCE_SYNC, STATX_BASIC_STATS = 0x2000, 0x7ff
UNSTEADY = os.environ.get("UNSTEADY", "").split()


class Changes(file_calls.Sequence):
    """Most random calls fail, so these are mixed with some that are aimed at what exists."""

    def __init__(self, numbers, seed):
        self.top = os.open(".", os.O_RDONLY)
        self.calls_until_full = int(os.environ.get("FILL_AT", 0))
        makedirs, os.makedirs = os.makedirs, lambda _: None
        super().__init__(numbers, seed)
        os.makedirs = makedirs

    def call(self, name, *args, shown=None):
        self.calls_until_full -= 1
        if self.calls_until_full == 0:
            with contextlib.suppress(OSError):
                filler = os.open("filler", os.O_WRONLY | os.O_CREAT, dir_fd=self.top)
                while True:
                    os.write(filler, bytes(4096))
        return super().call(name, *args, shown=shown)

    def go_home(self):
        with contextlib.suppress(PermissionError):  # on a full disk, the chmod may be refused
            super().go_home()

    def existing(self):
        path = b"."
        with contextlib.suppress(OSError, IndexError):
            while path == b"." or (not os.path.islink(path) and self.chance(.6)):
                path += b"/" + self.pick(sorted(os.listdir(path)))
        return path

    def nearby(self):
        folder = self.existing()
        is_folder = os.path.isdir(folder) and not os.path.islink(folder)
        return (folder if is_folder else b".") + b"/" + self.pick(file_calls.NAMES)

    def edit(self):
        flags = os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW | self.pick([0, os.O_TRUNC, os.O_APPEND])
        self.hold(self.call("openat", file_calls.AT_FDCWD, self.existing(), flags, 0))

    def steps(self):
        here, old, new = file_calls.AT_FDCWD, self.existing, self.nearby
        return super().steps() + [
            (12, self.edit),
            (16, "renameat2", lambda: [here, old(), here, self.pick([old, new])(),
                                       self.pick([0, 0, 2])]),
            (6, "linkat", lambda: [here, old(), here, new(), 0]),
            (14, "unlinkat", lambda: [here, old(), self.pick([0, 0, file_calls.REMOVEDIR])]),
            (4, "mkdirat", lambda: [here, new(), 0o755]),
        ]


def plant(folder, depth):
    os.makedirs(folder)
    for name in "ab" * (depth > 0):
        plant(f"{folder}/{name}", depth - 1)
    for name in "cd":
        with open(f"{folder}/{name}", "w") as file:
            file.write(folder * 300 if name == "c" else folder)
    os.link(f"{folder}/d", f"{folder}/f")
    os.link(f"{folder}/d", f"{folder}/h")
    os.symlink("c", f"{folder}/g")


def describe(folder, name, place, inodes, skipped=None):
    """`skipped` holds the names that lead from here to a path that is left out."""
    if skipped == []:
        return None
    file_calls.libc.statx(folder, name, file_calls.NOFOLLOW | STATX_FORCE_SYNC, STATX_BASIC_STATS,
                          ctypes.create_string_buffer(256))  # refreshes FUSE's cache
    status = os.lstat(name, dir_fd=folder)
    path = b"/proc/self/fd/%d/%s" % (folder, name)
    kind, mode = stat.S_IFMT(status.st_mode), stat.S_IMODE(status.st_mode)
    print(place, stat.filemode(status.st_mode), status.st_uid, status.st_gid,
          skipped or status.st_mtime_ns)
    if ("folder-links" if kind == stat.S_IFDIR else "file-links") not in UNSTEADY:
        print(place, status.st_nlink, "file", inodes.setdefault(status.st_ino, len(inodes)))
    if "apart" in UNSTEADY and kind != stat.S_IFDIR and status.st_nlink > 1:
        print(place, "linked")
    if kind == stat.S_IFLNK:
        return print(place, os.readlink(path))
    needed = 0o500 if kind == stat.S_IFDIR else 0o400
    if is_closed := ~mode & needed and os.geteuid():
        os.chmod(path, mode | needed)
    print(place, sorted((key, os.getxattr(path, key)) for key in os.listxattr(path)))
    if kind in (stat.S_IFREG, stat.S_IFDIR):
        fd, flags = os.open(path, os.O_RDONLY), bytearray(4)
        with contextlib.suppress(OSError):
            fcntl.ioctl(fd, file_calls.FS_IOC_GETFLAGS, flags)
        print(place, "flags" in UNSTEADY or flags[0],
              kind == stat.S_IFREG and zlib.crc32(os.read(fd, 1 << 20)))
        for child in sorted(map(os.fsencode, os.listdir(fd))) if kind == stat.S_IFDIR else []:
            describe(fd, child, f"{place[-60:]}/{ascii(child[:12])}", inodes,
                     skipped[1:] if skipped and skipped[0] == child else None)
        os.close(fd)
    return is_closed and os.chmod(path, mode)


def describe_apart(top, path):
    UNSTEADY.extend(["apart", "folder-links", "file-links"])  # the store's links count too
    if os.path.lexists(path) and not os.path.islink(os.path.dirname(path)):
        describe(top, path, "", {})
    print("--")
    describe(top, b".", "", {}, path.split(b"/"))


def main(action, numbers="", seed=""):
    top = os.open(".", os.O_RDONLY)
    if action == "describe" and numbers:
        return describe_apart(top, os.fsencode(numbers))
    if action == "describe":
        return describe(top, b".", "", {})
    file_calls.CALLS_PER_SEED = int(os.environ.get("CALLS", file_calls.CALLS_PER_SEED))
    if action == "grow":
        plant("fence/arena", 2)
        file_calls.CALLS_PER_SEED //= 3
    with contextlib.suppress(FileNotFoundError):  # FUSE cannot stat a deleted folder
        Changes(json.loads(numbers), int(seed) + 4000 * (action == "grow")).run()
    return action == "grow" and os.chmod("fence/arena", 0o755, dir_fd=top)


if __name__ == "__main__":
    main(*sys.argv[1:])
