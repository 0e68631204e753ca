"""Workers have few rights, and one that fails costs only its own request."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest
from harness import LIMIT, PICKET, ROOT, User, policy_file, wait_for
from sessions import READER, ask, is_alive, listed, message, process_state, ready
from test_control_socket import ERROR, START, STATUS, exchange, kind_of

pytestmark = pytest.mark.sealed_only

NOBODY = 65534
DEADLINE = 60
TAG_PROFILE, TAG_UID, TAG_GID, TAG_COMMAND = 32, 40, 41, 45
# Long enough to read that its worker can be caught.
LARGE = {
    "rules": [{"id": f"test.r{n}", "file": [f"/srv/{n}"], "action": "deny"} for n in range(11000)]
}


def children(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []


def status_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    return {}


def catch_a_worker(picket, user, process):
    """Stops one of the user's workers while `process` runs, and returns its pid."""
    while process.poll() is None:
        for pid in (pid for server in children(picket.daemon.pid) for pid in children(server)):
            status = status_of(pid)
            if status.get("Seccomp") != ["2"] or status["Uid"][1] != str(user.uid):
                continue
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGSTOP)
            wait_for(lambda pid=pid: process_state(pid) in ("T", "Z", None))
            if process_state(pid) == "T":
                return int(pid)
    raise AssertionError(f"no worker was seen: {process.communicate()}")


def stop_a_worker(picket, user):
    """Starts a launch, and returns it with the pid of one of its workers, which is stopped."""
    running = picket.start(["echo", "ran"], caller=user, policy=LARGE)
    return running, catch_a_worker(picket, user, running.process)


def assert_others_are_served(picket):
    other = User.create()
    secret = other.write(".aws/credentials")
    assert other.run(["cat", secret]).status == 0
    running = ready(picket.start(READER, caller=other))
    assert ask(running, secret) == "denied"
    assert running.finish().events.denied


def test_a_worker_has_only_the_users_rights(daemon, user):
    running, pid = stop_a_worker(daemon, user)
    status = status_of(pid)
    assert status["Name"] == ["picket-worker"]
    assert status["Uid"] == [str(uid) for uid in (NOBODY, user.uid, NOBODY, user.uid)]
    assert "0" not in status["Gid"] + status["Groups"]
    assert [int(status[name][0], 16) for name in ("CapPrm", "CapEff", "CapAmb")] == [0, 0, 0]
    assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
    # The files of a process that is not dumpable are root's.
    assert os.stat(f"/proc/{pid}/mem").st_uid == 0
    assert "Permission denied" in user.run(["cat", f"/proc/{pid}/maps"]).stderr
    assert user.run(f"kill -0 {pid}").status != 0
    os.kill(pid, signal.SIGCONT)
    assert running.finish().stdout == "ran\n"


def test_a_killed_worker_fails_its_own_request(daemon, user):
    running, pid = stop_a_worker(daemon, user)
    os.kill(pid, signal.SIGKILL)
    result = running.finish()
    assert (result.status, result.stdout) == (125, "")
    assert "the worker that" in result.stderr and "was killed" in result.stderr
    assert not listed(daemon, user)
    assert_others_are_served(daemon)
    assert daemon.run(["true"], caller=user).status == 0


def test_a_stopped_worker_holds_up_only_its_own_request(daemon, user):
    running, pid = stop_a_worker(daemon, user)
    assert_others_are_served(daemon)
    assert daemon.run(["true"], caller=user).status == 0
    assert running.process.poll() is None
    result = running.finish(timeout=DEADLINE + LIMIT)
    assert (result.status, result.stdout) == (125, "")
    assert "did not finish within" in result.stderr
    wait_for(lambda: not is_alive(pid), "the worker's end")


def test_a_worker_ends_with_its_client(daemon, user):
    running, pid = stop_a_worker(daemon, user)
    for process in (*children(running.process.pid), running.process.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)
    running.finish()
    wait_for(lambda: not is_alive(pid), "the worker's end")
    assert not listed(daemon, user)


def test_requests_are_limited_before_they_are_read(daemon, user):
    request = message(START)
    assert b"holds no policy" in exchange(daemon, user, request)
    replies = (exchange(daemon, user, request) for _ in range(20000))
    assert any(b"requests a second" in reply for reply in replies)
    assert all(kind_of(exchange(daemon, user, message(STATUS))) != ERROR for _ in range(50))
    assert all(b"holds no policy" in exchange(daemon, ROOT, request) for _ in range(1000))
    assert_others_are_served(daemon)
    wait_for(lambda: daemon.run(["true"], caller=user).status == 0, "the allowance to return")


@pytest.mark.parametrize(
    "ids, name",
    [([(TAG_GID, 0)], b"uid"), ([(TAG_UID, 1000)], b"gid"), ([(TAG_UID, 2**32)], b"uid")],
)
def test_a_launch_by_root_must_say_whose_session_it_is(daemon, ids, name):
    request = message(START, (TAG_PROFILE, b"default"), (TAG_COMMAND, b"true\0"), *ids)
    assert name + b" is missing or malformed" in exchange(daemon, ROOT, request)


def test_launches_cannot_put_off_the_administrators_policy(daemon, user):
    busy = User.create()
    sessions = [ready(daemon.start(READER, caller=user))]
    apply = ROOT.popen([PICKET, "policy", "apply", policy_file(LARGE), "--state", daemon.state])
    first = catch_a_worker(daemon, user, apply)
    sessions += [ready(daemon.start(READER, caller=busy)) for _ in range(12)]
    os.kill(first, signal.SIGCONT)
    second = catch_a_worker(daemon, busy, apply)
    held = daemon.start(READER, caller=user)
    time.sleep(1)
    assert len(listed(daemon)) == len(sessions)
    os.kill(second, signal.SIGCONT)
    assert "changed: 13" in apply.communicate()[0]
    for running in (*sessions, ready(held)):
        running.finish(check=True)
