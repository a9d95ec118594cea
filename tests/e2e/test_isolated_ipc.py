"""System V objects and POSIX message queues of isolated runs."""

import ctypes
import os
from pathlib import Path

libc = ctypes.CDLL(None)

MAKE = """import ctypes, os, sys
libc = ctypes.CDLL(None)
key, name, new = int(sys.argv[1]), b"/stile-test-" + sys.argv[1].encode(), 0o3600
def get(flags):
    return [libc.shmget(key, 4096, flags), libc.semget(key, 1, flags), libc.msgget(key, flags)]
ids = get(new)
assert min(ids) >= 0 and get(0) == ids
assert libc.mq_open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, None) >= 0
queue = libc.mq_open(name, os.O_RDWR)
print(*ids, os.readlink(f"/proc/self/fd/{queue}"), flush=True)
room = ctypes.create_string_buffer(256)
shm, sem, msg, other = input().split()
print(libc.shmctl(int(shm), 2, room), libc.semctl(int(sem), 0, 0), libc.msgctl(int(msg), 0, None),
      libc.mq_open(other.encode(), os.O_RDWR), flush=True)
os.kill(os.getpid(), 9)"""


def present(line):
    *ids, queue = line.split()
    found = [any(row.split()[1] == number
                 for row in Path("/proc/sysvipc", kind).read_text().splitlines())
             for kind, number in zip(("shm", "sem", "msg"), ids)]
    fd = libc.mq_open(queue.encode(), os.O_RDONLY)
    if fd >= 0:
        os.close(fd)
    return [*found, fd >= 0]


def test_each_job_has_its_own_objects_and_they_end_with_it(box):
    jobs = [box.start("/usr/bin/python3", "-c", MAKE, os.getpid(), flags=["--isolate"])
            for _ in range(2)]
    first, second = (job.readline() for job in jobs)
    assert jobs[0].wait(input=second + "\n").stdout == "-1 -1 -1 -1\n"
    assert (present(first), present(second)) == ([False] * 4, [True] * 4)
    jobs[1].wait(input=first + "\n")
    assert present(second) == [False] * 4


def test_those_of_a_plain_run_outlast_it(box):
    job = box.start("/usr/bin/python3", "-c", MAKE, os.getpid())
    line = job.readline()
    job.wait()
    found = present(line)
    shm, sem, msg, queue = line.split()
    box.execute("ipcrm", "-m", shm, "-s", sem, "-q", msg)
    libc.mq_unlink(queue.encode())
    assert found == [True] * 4
