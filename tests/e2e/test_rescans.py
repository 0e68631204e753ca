"""Rescans run in workers, which may be slow or die while the collector goes on."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from harness import caches, wait_for
from sessions import (
    READER,
    ask,
    fdinfo,
    guarding,
    is_marked,
    listed,
    process_state,
    ready,
    statuses,
)

pytestmark = pytest.mark.sealed_only


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


@contextlib.contextmanager
def workers_held(picket):
    """Stops the process that forks the workers, so that jobs start but do not run."""
    (server,) = [
        pid
        for pid in children(picket.daemon.pid)
        if Path(f"/proc/{pid}/comm").read_text() == "picket-workers\n"
    ]
    os.kill(server, signal.SIGSTOP)
    try:
        wait_for(lambda: process_state(server) == "T", "the fork server to stop")
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(server, signal.SIGCONT)


def let_collector_react(picket):
    """The second answer comes from a later turn of its loop than any change before the first."""
    listed(picket)
    assert listed(picket)[0]["state"] == "running"


@pytest.fixture
def session(new_picket, user):
    """A session that may not read ~/a/b/key, which does not exist yet."""
    picket = new_picket().start_daemon()
    policy = guarding("~/a/b/key", extends="none")
    running = ready(picket.start(READER, user=user, policy=policy))
    target = user.write("target")
    assert ask(running, target) == "read"
    return picket, running, target


def link_key(user, target):
    (user.mkdir("a/b") / "key").symlink_to(target)


def test_a_failed_rescan_is_announced_and_retried(session, user):
    picket, running, target = session
    with workers_held(picket) as server:
        link_key(user, target)
        let_collector_react(picket)
        assert not is_marked(target)
        os.kill(server, signal.SIGKILL)
    wait_for(lambda: is_marked(target), "the second rescan")
    assert ask(running, target) == "denied"
    wait_for(lambda: "scan_failed" in statuses(picket.events()), "the announcement")
    assert "the worker that scans files" in picket.cli("events").stdout
    running.finish()


def test_a_change_just_behind_the_worker_is_not_missed(session, user):
    picket, running, target = session
    with workers_held(picket) as server:
        user.mkdir("a")
        let_collector_react(picket)
        with caches.unattended(picket):
            os.kill(server, signal.SIGCONT)
            wait_for(lambda: process_state(server) == "S" and not children(server), "the scan")
            link_key(user, target)
    wait_for(lambda: is_marked(target), "another rescan")
    assert ask(running, target) == "denied"
    running.finish()


def test_a_session_ends_during_a_rescan(session, user):
    picket, running, target = session
    with workers_held(picket):
        link_key(user, target)
        let_collector_react(picket)
        running.finish(check=True)
        wait_for(lambda: "inotify wd:" not in fdinfo(picket.daemon.pid), "the policy to be removed")
    assert picket.run(["cat", target], user=user).stdout == "decoy\n"
    assert "scan_failed" not in statuses(picket.events())
