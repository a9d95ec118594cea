"""A second thread changes what a call names while it is judged. `make test-races` is the long mode.

Each race is also run against tests/weakened, where it must be won.
"""

import os
import select
import shutil
import signal
import socket

import pytest

from harness import snapshot
from harness.site import BUILD

TRIES = int(os.environ.get("STILE_TEST_RACE_TRIES", 500))
UNTIL_WON = 10**9
SECONDS = 120 + TRIES // 100
BREACHED = 1

pytestmark = pytest.mark.timeout(SECONDS + 30)

ANY_ACCESS = ["path", "folder-link", "last-link", "parent", "folder-descriptor", "working-folder",
              "procfs"]
FILE_RACES = [*((kind, access) for kind in ANY_ACCESS for access in ("change", "read")),
              *((kind, "change") for kind in ("name", "descriptor", "terminal", "flags"))]


@pytest.fixture(params=["real", "weakened"])
def weakened(box, request):
    if request.param == "real":
        return False
    if box.is_traced():
        pytest.skip("the weakened build has the faults of a notification backend")
    folder = box.mkdir(box.top / "weakened")
    shutil.copy(BUILD / "tests/weakened/stile", folder)
    box.env.update(PATH=f"{folder}:{box.env['PATH']}", WEAKNESS="continue")
    return True


def race(box, weakened, *argv, **options):
    """The program must lose to the real build, and beat the weakened one."""
    return box.run(*argv, UNTIL_WON if weakened else TRIES, status=BREACHED if weakened else 0,
                   timeout=SECONDS, **options)


def make_files(box):
    box.write("no/f", "secret")
    for name in "ok/f", "ok/no/f", "folder/f", "file":
        box.write(name, "public")
    box.mkdir("ok/mover")
    box.path("link-to-no").symlink_to("no")
    box.path("link-to-no-f").symlink_to("no/f")


@pytest.mark.parametrize("kind, access", FILE_RACES)
def test_a_denied_file_is_not_reached(box, weakened, kind, access):
    """The deny lies inside the grant, where the supervisor's own Landlock domain is no help."""
    make_files(box)
    box.filesystem(**{"denyRead" if access == "read" else "denyWrite": [box.path("no")]})
    before = snapshot(box.path("no"))

    result = race(box, weakened, "race", kind, access)
    if weakened:
        assert "the denied file was" in result.stdout
    else:
        assert snapshot(box.path("no")) == before


@pytest.mark.parametrize("access", ["change", "read"])
@pytest.mark.parametrize("kind", ["folder-link", "last-link", "parent"])
def test_another_command_of_the_session_does_not_win(box, weakened, session, kind, access):
    """The other kinds flip memory or descriptors, which two commands do not share."""
    make_files(box)
    box.flags += ["--deny-read" if access == "read" else "--deny-write", box.path("no")]
    before = snapshot(box.path("no"))
    flipper = box.start("race", kind, "flip", 0, flags=["-q"])
    result = race(box, weakened, "race", kind, f"{access}-alone")
    flipper.end()
    if weakened:
        assert "the denied file was" in result.stdout
    else:
        assert snapshot(box.path("no")) == before


def test_no_call_is_done_twice_in_a_storm_of_signals(box, weakened):
    box.env["WEAKNESS"] = "interruptible"
    result = race(box, weakened, "race_storm")
    if weakened:
        assert "File exists" in result.stdout or "No such file" in result.stdout
    else:
        assert os.listdir(box.project) == []


@pytest.mark.parametrize("kind", ["connect", "address", "descriptor"])
def test_a_server_of_the_host_is_not_reached(box, net, weakened, kind):
    if weakened and kind != "descriptor" and "without_getfd" in box.wrapper:
        pytest.skip("without pidfd_getfd, the weakened build cannot make the run's sockets")
    box.networking(allowedDomains=[net.ALLOWED])
    with net.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        argv = (["race_target", kind, port] if kind == "connect"
                else ["race_send", kind, net.ALLOWED, port])
        if weakened:
            box.start(*argv, UNTIL_WON)
        else:
            race(box, weakened, *argv)
        assert bool(select.select([server], [], [], SECONDS if weakened else 0)[0]) == weakened


@pytest.mark.parametrize("kind", ["pidfd", "pidfd-and-exit"])
def test_another_process_is_not_signalled(box, weakened, kind):
    """Before Linux 6.12 only the supervisor stands in the way."""
    other = box.spawn("cat")
    race(box, weakened, "race_target", kind, other.pid, flags=["--assume-kernel", "5.19"])
    assert other.wait().status == (-signal.SIGUSR1 if weakened else 0)


def test_another_terminal_is_not_reached(box, weakened):
    if weakened and "--assume-kernel" in box.sandbox():
        pytest.skip("the weakened step is one that older kernels never take")
    master, terminal = os.openpty()
    with open(master), open(terminal):
        os.fchown(terminal, box.user.uid, box.user.gid)
        result = race(box, weakened, "race_target", "device", os.ttyname(terminal))
    assert ("was reached" in result.stdout) == weakened
