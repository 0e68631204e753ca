"""An ordinary user queries their own sessions through the daemon, and nobody else's."""

import contextlib
import json
import signal
from pathlib import Path

import pytest
from harness import LIMIT, PICKET, ROOT, User, policy_file, wait_for
from harness.picket import Running
from sessions import READER, config_file, guarding, is_alive, listed, ready, session_of

QUERIES = [
    ["report"],
    ["report", "--json", "--all"],
    ["report", "--format", "html"],
    ["replay", "--all"],
    ["replay", "--json"],
    ["events"],
    ["events", "--type", "file", "--outcome", "denied", "--format", "ecs"],
    ["why"],
    ["why", "--json"],
]


def ended(picket, result):
    """Returns the session's id, once its stop event is in the journal."""
    session = result.events.where(kind="lifecycle")[0].session
    wait_for(lambda: session not in [row["id"] for row in listed(picket)], "the session's end")
    return session


def denied_session(picket, user, **options):
    key = user.write(".ssh/id_ed25519")
    result = picket.run(["cat", key], user=user, **options)
    assert result.status == 1
    return ended(picket, result)


def sessions_in(text):
    return {json.loads(line)["metadata"]["correlation_uid"] for line in text.splitlines()}


def workers(picket):
    """The daemon's children that answer queries."""
    pid, found = picket.daemon.pid, []
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{child}/comm").read_text() == "picket-query\n":
                found.append(int(child))
    return found


def follow(picket, user):
    command = [PICKET, "events", "--follow", "--format", "text", "--state", picket.state]
    return Running(user.popen(command), None)


def all_sessions(picket, caller=ROOT):
    return json.loads(picket.cli("sessions", "--all", "--json", caller=caller, check=True).stdout)


def test_why_follows_a_denial(daemon, user):
    session = denied_session(daemon, user, caller=user)
    denied_session(daemon, User.create())
    answer = user.run([PICKET, "why"], env={"PICKET_STATE": daemon.state}, check=True).stdout
    assert session in answer and "cred.ssh" in answer and "To allow" in answer


@pytest.mark.sealed_only
def test_every_answer_equals_roots(daemon, user):
    key = user.write(".ssh/id_ed25519")
    session = ended(daemon, daemon.run([PICKET, "run", "--", "cat", key], user=user))
    denied_session(daemon, User.create())
    for query in QUERIES:
        roots = daemon.cli(*query, "--session", session, check=True)
        assert "id_ed25519" in roots.stdout
        for name in session, "last":
            assert daemon.cli(*query, "--session", name, caller=user) == roots, query
    assert len(sessions_in(daemon.cli("events", caller=user).stdout)) == 2


@pytest.mark.sealed_only
def test_anothers_session_is_as_absent_as_none(daemon, user):
    foreign, absent = denied_session(daemon, User.create()), "s-0123456789ab"
    assert "no session of yours" in daemon.cli("report", caller=user).stderr
    assert daemon.cli("events", caller=user, check=True).stdout == ""
    assert "holds no denial" in daemon.cli("why", caller=user).stderr
    own = denied_session(daemon, user)
    assert sessions_in(daemon.cli("events", caller=user).stdout) == {own}
    for query in ["report"], ["replay"], ["events"], ["events", "--follow"], ["why"]:
        one, other = (daemon.cli(*query, "--session", s, caller=user) for s in (foreign, absent))
        assert (one.status, one.stdout) == (other.status, other.stdout) == (125, "")
        assert one.stderr.replace(foreign, absent) == other.stderr
    for command in "verify", "export":
        assert "use sudo" in daemon.cli(command, caller=user).stderr


@pytest.mark.sealed_only
def test_a_member_gets_nothing(daemon, user, run):
    denied_session(daemon, user)
    for query in ["events"], ["why"], ["sessions", "--all"]:
        daemon.cli(*query, caller=user, check=True)
        refused = run([PICKET, *query])
        assert refused.status and not refused.stdout and "inside a session" in refused.stderr


@pytest.mark.sealed_only
def test_advice_comes_from_a_policy_that_the_user_cannot_read(new_picket, user):
    secret = user.write("plans")
    policy = policy_file(guarding(secret))
    policy.chmod(0o600)
    picket = new_picket().start_daemon("--config", config_file(policy=policy))
    assert user.run(["cat", policy]).status == 1
    ended(picket, picket.run(["cat", secret], caller=user))
    answer = picket.cli("why", caller=user, check=True).stdout
    assert "test.file" in answer and "To allow" in answer and "administrator's" in answer
    assert answer == picket.cli("why").stdout


@pytest.mark.sealed_only
def test_restarts_and_damage_are_told_as_to_root(new_picket, user):
    picket = new_picket().start_daemon()
    running = ready(picket.start(READER, user=user))
    session = session_of(running)
    picket.stop_daemon(signal.SIGKILL)
    picket.start_daemon()
    ended(picket, running.finish())
    segment = next((picket.state / "journal").glob("*.pkj"))
    # A block's entry for a session starts with its id.
    offset = segment.read_bytes().index(int(session[2:], 16).to_bytes(8, "little"))
    for status in 0, 1:
        roots = picket.cli("report", "--json")
        assert roots.status == status and picket.cli("report", "--json", caller=user) == roots
        assert json.loads(roots.stdout)["completeness"]["complete"] == (status == 0)
        with segment.open("r+b") as file:
            file.seek(offset)
            file.write(b"damage")


@pytest.mark.sealed_only
def test_following_is_bounded_and_leaves_nothing_behind(new_picket, user):
    picket, other = new_picket().start_daemon(), User.create()
    followers = [follow(picket, user) for _ in range(8)]
    wait_for(lambda: len(workers(picket)) == 8, "the readers")
    assert "8 queries running" in picket.cli("events", caller=user).stderr
    foreign = denied_session(picket, other)
    picket.cli("report", caller=other, check=True)
    own = denied_session(picket, user)
    while "denied" not in (line := followers[0].readline()):
        assert foreign not in line
    assert own in line

    for follower in followers[1:]:
        follower.process.kill()
        follower.finish()
    wait_for(lambda: len(workers(picket)) == 1, "the readers of vanished clients to end")
    [worker] = workers(picket)
    status = Path(f"/proc/{worker}/status").read_text()
    assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status
    assert Path(f"/proc/{worker}/root").readlink() == picket.state / "journal"
    picket.stop_daemon(signal.SIGKILL)
    wait_for(lambda: not is_alive(worker), "the reader to end with the daemon")
    assert followers[0].process.wait(LIMIT) == 125
    assert "it has stopped" in followers[0].finish().stderr
    assert "use sudo" in picket.cli("why", caller=user).stderr


@pytest.mark.sealed_only
def test_past_sessions_are_listed(new_picket, user):
    picket = new_picket().start_daemon()
    assert all_sessions(picket, user) == []
    past, foreign = denied_session(picket, user), denied_session(picket, User.create())
    running = ready(picket.start(READER, user=user))
    present = session_of(running)
    old, new = all_sessions(picket, user)
    assert (old["id"], old["state"], old["reason"], old["denied"]) == (past, "ended", "exited", 1)
    assert (old["user"], old["command"][0], old["policy"]) == (user.name, "cat", "default")
    assert (new["id"], new["state"]) == (present, "running") and new.keys() <= old.keys()
    rows = picket.cli("sessions", "--all", caller=user, check=True).stdout.splitlines()
    assert [row.split()[:3] for row in rows[1:]] == [
        [past, user.name, "ended"],
        [present, user.name, "running"],
    ]

    picket.stop_daemon()
    states = [(row["id"], row["state"]) for row in all_sessions(picket)]
    assert states == [(past, "ended"), (foreign, "ended"), (present, "unknown")]
    assert "use sudo" in picket.cli("sessions", "--all", caller=user).stderr
    picket.start_daemon()
    running.finish()
