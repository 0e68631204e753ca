"""The fixtures. The same tests run sealed on compat, and in each guest on lsm."""

import contextlib
import functools

import pytest
from harness import IN_GUEST, PLACE, Picket, User, machine, new_log, ssh
from harness.selection import (  # noqa: F401 - pytest finds hooks by name
    pytest_collection_modifyitems,
    pytest_make_collect_report,
    pytest_runtest_makereport,
    pytest_runtest_setup,
    pytest_terminal_summary,
)
from harness.servers import Servers


@pytest.fixture(scope="session", autouse=True)
def _furnished():
    if PLACE:
        machine.furnish()
    yield
    if PLACE:
        machine.hand_over_logs("last")


@pytest.fixture(autouse=True)
def _tidy(request):
    if not PLACE:
        yield
        return
    with machine.own_cgroup():
        yield
    machine.hand_over_logs(request.node.nodeid)


@pytest.fixture(scope="session")
def daemon():
    """The daemon that tests share, since loading takes seconds in a guest. Leave it running."""
    with contextlib.closing(Picket()) as picket:
        yield picket.start_daemon()
        if not IN_GUEST:
            # The collector's own events are in no session's log.
            new_log().write_text(picket.cli("events").stdout)


@pytest.fixture
def new_picket():
    """Makes a Picket on a state folder of its own. Call start_daemon() on it if it needs one."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Picket(**options)))


@pytest.fixture
def user():
    """A new account with an empty home."""
    return User.create()


@pytest.fixture
def run(daemon, user):
    """Picket.run on the shared daemon, as `user`."""
    return functools.partial(daemon.run, user=user)


@pytest.fixture
def start(daemon, user):
    """Picket.start on the shared daemon, as `user`."""
    return functools.partial(daemon.start, user=user)


@pytest.fixture
def servers():
    with Servers() as started:
        yield started


@pytest.fixture
def sshd(user):
    with ssh.serving(user):
        yield
