"""Other file systems for a box, in a mount namespace that only the box's commands enter."""

import os
import shutil
import subprocess
import tempfile

import pytest


class Mounts:
    def __init__(self, box):
        if os.geteuid() or subprocess.run(["unshare", "-m", "true"]).returncode:
            pytest.skip("mounting needs root and a mount namespace")
        self.box = box
        self._mounted = []
        self._disks = {}
        self._holder = subprocess.Popen(["unshare", "-m", "sh", "-c", "echo; read -r _"],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self._enter = ["nsenter", f"--target={self._holder.pid}", "--mount"]
        box.network = self

    def enter(self, user):
        return [*self._enter, f"--setuid={user.uid}", f"--setgid={user.gid}"]

    def as_root(self, *argv):
        subprocess.run([*self._enter, *map(str, argv)], check=True)

    def mount(self, *argv):
        """The last word is the mount point."""
        if subprocess.run([*self._enter, *map(str, argv)]).returncode:
            pytest.skip(f"this host cannot mount with: {argv}")
        self._mounted.append(argv[-1])

    def add_disk(self, folder):
        """Moves `folder` to a tmpfs of its own."""
        disk = self._disks[folder] = tempfile.mkdtemp(dir=self.box.top)
        self.mount("mount", "-t", "tmpfs", "tmpfs", disk)
        self.as_root("cp", "-a", folder, f"{disk}/lower")
        self.mount("mount", "--bind", f"{disk}/lower", folder)

    def leave_free(self, folder, size):
        """Sets the size of the disk of `folder`, so that `size` bytes are free."""
        self.as_root("sh", "-ec", """size=$(($(df -B1 --output=used "$1" | tail -1) + $2))
                                     mount -o remount,size=$size "$1" """,
                     "sh", self._disks[folder], size)

    def cover(self, folder, kind):
        """Puts "overlay OPTIONS", "bindfs" or "fuse-overlayfs" over the disk of `folder`."""
        program, _, options = kind.partition(" ")
        if program != "overlay" and not (shutil.which(program) and os.path.exists("/dev/fuse")):
            pytest.skip(f"needs {program} and /dev/fuse")
        disk = self._disks[folder]
        self.as_root("sh", "-ec", 'cd "$1"; mkdir upper work; chown --reference=lower upper',
                     "sh", disk)
        layers = f"lowerdir={disk}/lower,upperdir={disk}/upper,workdir={disk}/work"
        if program == "overlay":
            self.mount("mount", "-t", "overlay", "overlay", "-o", f"{layers},{options}", folder)
        elif program == "bindfs":
            self.mount("bindfs", "-o", "nonempty", f"{disk}/lower", folder)
        else:
            self.mount(program, "-o", f"{layers},allow_other", folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.box.network = None
        for folder in reversed(self._mounted):
            subprocess.run([*self._enter, "umount", "--lazy", folder])
        self._holder.communicate(b"\n")
