"""Waiting until a thread is blocked in a system call, for a test that must act at that moment."""

from .syscalls import NUMBERS

# Defines await_call(thread, name), for Python code that a test runs. Under Yama, `thread` must
# belong to the same process or to a descendant.
AWAIT_CALL = f"""
def await_call(thread, name):
    import io, time
    while True:
        with io.open(f"/proc/{{thread}}/syscall") as state:
            if state.read().split()[0] == str({NUMBERS!r}[name]):
                break
        time.sleep(0.01)
    # Trapped calls are received in order, so after this one the supervisor has the other too.
    io.open("/dev/null", "w").close()
"""


def is_in_call(thread, name):
    """For the test's own process. The kernel names a call only while the thread sleeps in it."""
    with open(f"/proc/{thread}/syscall") as state:
        return state.read().split()[0] == str(NUMBERS[name])
