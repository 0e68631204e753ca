"""Denial goes on without the collector, and the next one carries on where it stopped."""

import os
import signal
from pathlib import Path

import pytest
from harness import policy_file, wait_for
from sessions import (
    PLAIN,
    READER,
    ask,
    assert_numbered,
    coded,
    config_file,
    guarding,
    listed,
    own_processes,
    ready,
    session_of,
    status,
    statuses,
)

sealed = pytest.mark.sealed_only


@pytest.mark.one_guest
@pytest.mark.thorough("6.12")
def test_sessions_and_policy_are_adopted_after_kill_9(new_picket, user):
    picket = new_picket().start_daemon()
    secret, applied = user.write(".aws/credentials"), user.write("applied")
    running = ready(picket.start(READER, caller=user, policy=PLAIN))
    session = session_of(running)
    picket.cli("policy", "apply", policy_file(guarding(applied)), "--session", session, check=True)
    assert ask(running, secret) == "denied"
    running.wait_for_event(kind="finding")

    picket.stop_daemon(signal.SIGKILL)
    assert picket.cli("status").status == 1
    assert (ask(running, secret), ask(running, applied)) == ("denied", "denied")
    assert user.run(["cat", secret]).status == 0

    picket.start_daemon()
    assert [entry["id"] for entry in listed(picket, user)] == [session]
    assert ask(running, applied) == "denied"
    result = running.finish()
    assert result.status == 0 and "4 denied" in result.stderr
    journal = picket.events("--session", session)
    assert [event.rule for event in journal.denied] == ["cred.aws"] * 2 + ["test.file"] * 2
    assert all(event.process["cmd_line"].startswith("sh -c") for event in journal.denied)
    assert_numbered(result.events, session)
    assert {e.at("metadata.uid") for e in result.events} == {e.at("metadata.uid") for e in journal}


@sealed
def test_a_clean_stop_leaves_sessions_confined_until_unload(new_picket, user):
    picket = new_picket().start_daemon()
    secret = user.write(".aws/credentials")
    running = ready(picket.start(READER, caller=user))
    assert picket.stop_daemon() == 0
    assert ask(running, secret) == "denied"
    assert picket.cli("unload").stdout.startswith("unloaded")
    assert ask(running, secret) == "read"

    picket.start_daemon()
    wait_for(lambda: not listed(picket), "the session to be closed")
    journal = picket.events("--session", session_of(running))
    assert journal[-1].at("unmapped.reason") == "unloaded"
    assert_numbered(journal, journal[0].session)
    assert "no longer confined" in running.finish().stderr


@sealed
def test_a_session_that_a_reboot_ended_is_closed(new_picket, user):
    picket = new_picket().start_daemon()
    running = ready(picket.start(READER, caller=user))
    session = session_of(running)
    picket.stop_daemon(signal.SIGKILL)
    running.process.kill()
    picket.cli("unload", check=True)
    saved = picket.state / "sessions" / session
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    saved.write_bytes(saved.read_bytes().replace(boot, boot[::-1]))
    picket.start_daemon()
    wait_for(lambda: not saved.exists(), "the session to be closed")
    assert coded(picket.events("--session", session), "stop")[0].at("unmapped.reason") == "reboot"


@sealed
def test_the_log_of_a_run_that_has_returned_is_resumed(new_picket, user):
    picket = new_picket().start_daemon()
    secret = user.write(".aws/credentials")
    running = ready(picket.start(["setsid", "--fork", "sh", "-c", READER], caller=user))
    running.process.wait()
    picket.stop_daemon(signal.SIGKILL)
    assert ask(running, secret) == "denied"
    running.finish()
    picket.start_daemon()
    wait_for(lambda: coded(running.events, "stop"), "the stop event")
    assert running.events.denied


@sealed
def test_a_run_that_ends_with_no_daemon_says_so(new_picket, user):
    picket = new_picket().start_daemon()
    running = ready(picket.start("echo ready; read x; exit 4", caller=user))
    picket.stop_daemon(signal.SIGKILL)
    result = running.finish()
    assert result.status == 4 and "no collector answers" in result.stderr


@sealed
def test_a_session_whose_file_is_damaged_stays_confined(new_picket, user):
    picket = new_picket().start_daemon()
    own = user.write("own")
    policy = policy_file(guarding(own))
    running, twin = (ready(picket.start(READER, caller=user, policy=policy)) for _ in range(2))
    session = session_of(running)
    picket.stop_daemon(signal.SIGKILL)
    os.truncate(picket.state / "sessions" / session, 40)
    picket.start_daemon()
    assert "session_unknown" in statuses(picket.events())

    # They share compiled policies in the kernel, which are freed once no session uses them.
    twin.finish()
    ended = status(picket)["uptime"]
    wait_for(lambda: status(picket)["uptime"] > ended + 3)
    assert (ask(running, own), ask(running, "/etc/passwd")) == ("denied", "read")
    wait_for(lambda: picket.events("--session", session).denied, "the denial's event")


@sealed
def test_a_frozen_session_can_be_thawed_by_the_next_daemon(new_picket, user):
    picket = new_picket().start_daemon()
    running = ready(picket.start(READER, caller=user))
    picket.cli("freeze", "last", check=True)
    picket.stop_daemon(signal.SIGKILL)
    picket.start_daemon()
    assert listed(picket)[0]["state"] == "frozen"
    picket.cli("thaw", "last", check=True)
    assert ask(running, "/etc/passwd") == "read"


@sealed
def test_a_run_without_the_daemon_keeps_its_retention(new_picket, user):
    picket = new_picket().start_daemon("--config", config_file(journal={"group": 4321}))
    picket.stop_daemon()
    picket.run(["true"], user=user, check=True)
    assert {path.stat().st_gid for path in (picket.state / "journal").glob("*.pkj")} == {4321}
    assert (picket.state / "journal").stat().st_mode & 0o050 == 0o050


@sealed
@pytest.mark.parametrize("blow", ["killed", "stopped", "killed with no collector"])
def test_losing_the_responder_freezes_sessions(new_picket, user, blow):
    picket = new_picket().start_daemon()
    secret = user.write(".aws/credentials")
    running = ready(picket.start(READER, caller=user))
    responders = own_processes("__responder")
    assert responders
    if blow == "killed with no collector":
        picket.stop_daemon(signal.SIGKILL)
    for pid in responders:
        os.kill(pid, signal.SIGSTOP if blow == "stopped" else signal.SIGKILL)
    assert user.run(["cat", secret]).stdout == "decoy\n"
    if not picket.daemon:
        picket.start_daemon()

    wait_for(lambda: "responder_restarted" in statuses(picket.events()), "a new responder")
    assert "responder_died" in statuses(picket.events())
    assert listed(picket)[0]["state"] == "frozen"
    picket.cli("thaw", "last", caller=user, check=True)
    assert ask(running, secret) == "denied"
    assert "frozen" in statuses(running.finish().events)
