"""The fixtures of the end-to-end tests: see tests/README.md."""

import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness.box import Box  # noqa: E402
from harness.network import Network, NetworkUnavailable  # noqa: E402
from harness.session import Session  # noqa: E402
from harness.site import Site, User  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def default_signals():
    """Commands would inherit what nohup or `&` ignores. They do not inherit a handler."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def site():
    with Site() as made:
        yield made


@pytest.fixture
def box(site, request):
    as_root = request.node.get_closest_marker("as_root") or os.environ.get("STILE_TEST_AS_ROOT")
    if as_root and os.geteuid() != 0:
        pytest.skip("needs the suite to run as root")
    with Box(site, User.current() if as_root else User.unprivileged()) as made:
        yield made


@pytest.fixture
def session(box):
    """The box's runs become commands of one session, under the default profile."""
    with Session(box) as made:
        yield made


@pytest.fixture(params=["kernel-reads", "supervised-reads"])
def read_mode(box, request):
    """Runs the test twice: a glob among the read denies makes the supervisor answer every open."""
    if request.param == "supervised-reads":
        box.flags += ["--deny-read", "**/*.never-made"]
    return request.param


@pytest.fixture(params=["duplicates", "copies"])
def socket_mode(box, request):
    """Runs the test twice: without pidfd_getfd, as in Docker, the supervisor makes the sockets."""
    if request.param == "copies":
        box.wrapper = [*box.wrapper, "without_getfd"]
    return request.param


@pytest.fixture(scope="session")
def shared_network(site):
    try:
        network = Network(site.top / "network")
    except NetworkUnavailable as reason:
        pytest.skip(f"cannot make network namespaces here: {reason}")
    with network:
        yield network


@pytest.fixture
def net(shared_network, box):
    """Moves all of the box's commands to the private network."""
    shared_network.reset()
    box.network = shared_network
    for name in "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS":
        box.env[name] = str(shared_network.ca)
    return shared_network


def _printable(value):
    if isinstance(value, str):
        return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in value)
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(_printable, value))
    return value


@pytest.hookimpl(hookwrapper=True)
def pytest_report_to_serializable():
    """A failure may quote a hostile name, and xdist dies on one that is not UTF-8."""
    outcome = yield
    outcome.force_result(_printable(outcome.get_result()))
