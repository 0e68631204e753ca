"""When the machine fails the daemon, it does its job or says what went wrong."""

import signal

import pytest
from harness import BIN, policy_file, wait_for
from sessions import READER, ask, guarding, listed, ready, session_of, status, statuses

pytestmark = pytest.mark.sealed_only


def spoiled(new_picket, **faults):
    """See tests/preload/spoil.c."""
    return new_picket().start_daemon(env={"LD_PRELOAD": BIN / "spoil.so"} | faults)


def test_a_freeze_or_kill_that_cannot_list_the_members_is_an_error(new_picket, user, tmp_path):
    fault = tmp_path / "fault"
    picket = spoiled(new_picket, SPOIL_LISTING=fault)
    running = ready(picket.start(READER, user=user))
    session = session_of(running)
    fault.touch()
    for request in ("freeze", "kill"):
        result = picket.cli(request, session)
        assert result.status == 1 and "cannot list" in result.stderr, result
        assert ask(running, user.write("plain")) == "read"
        assert [session["state"] for session in listed(picket)] == ["running"]
    fault.unlink()
    picket.cli("kill", session, check=True)
    assert statuses(running.finish().events) == ["freeze_failed", "killed"]


def test_a_skipped_program_is_announced_as_that(new_picket, user, tmp_path):
    fault = tmp_path / "fault"
    picket = spoiled(new_picket, SPOIL_RUNS=fault)
    running = ready(picket.start(READER, user=user))
    fault.touch()
    assert wait_for(lambda: statuses(running.events), "the announcement") == ["runs_skipped"]
    running.finish()


def test_an_applied_policy_outlasts_a_power_cut(new_picket, user):
    picket = spoiled(new_picket, SPOIL_UNFLUSHED="applied-policy")
    picket.cli("policy", "apply", policy_file(guarding("~/notes")), check=True)
    assert (picket.state / "applied-policy").exists()
    picket.stop_daemon(signal.SIGKILL)
    assert status(picket.start_daemon())["applied"]
    assert picket.run(["cat", user.write("notes")], caller=user).events.denied
