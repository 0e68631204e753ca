"""The session files and the applied policy that commit eb1dcf4 stored are still adopted."""

import os
import shutil
import signal
import struct
from pathlib import Path

import pytest
from harness import policy_file, wait_for
from sessions import (
    PLAIN,
    READER,
    ask,
    coded,
    config_file,
    listed,
    ready,
    session_of,
    status,
    statuses,
)

pytestmark = pytest.mark.sealed_only

FIXTURE = Path(__file__).parents[1] / "fixtures/state"
RUN, WATCH = "s-d5ba015ee5d1", "s-7fe4775a8684"
RUN_UID = 42001
TAG_SESSION, TAG_UID = 4, 40
# The fixture's policies name files here.
FILES = Path("/run/test/released")
CONFIGURED = f"""version: 1
extends: []
rules: [{{id: test.configured, file: [{FILES}/configured], action: deny}}]
"""


def number_field(tag, number):
    return struct.pack("=IIQ", tag, 8, number)


@pytest.fixture
def options():
    """The daemon's options, with the policy that was configured when the fixture was stored."""
    FILES.mkdir(exist_ok=True)
    for name in ("configured", "applied", "own"):
        (FILES / name).write_text("decoy\n")
    (FILES / "configured.yaml").write_text(CONFIGURED)
    return "--config", config_file(policy=FILES / "configured.yaml")


def test_after_a_reboot_the_sessions_are_closed_and_the_policy_stands(new_picket, user, options):
    picket = new_picket()
    shutil.copytree(FIXTURE, picket.state, copy_function=shutil.copy)
    picket.state.chmod(0o711)
    picket.start_daemon(*options)
    wait_for(lambda: not list((picket.state / "sessions").iterdir()), "the sessions to be closed")
    assert "session_unknown" not in statuses(picket.events())
    for session, text in ((RUN, "Session was lost"), (WATCH, "Watch ended")):
        (stop,) = coded(picket.events("--session", session), "stop")
        assert stop.at("message").startswith(text)
    assert status(picket)["applied"]
    running = ready(picket.start(READER, caller=user))
    assert [ask(running, FILES / name) for name in ("applied", "configured")] == ["denied", "read"]


def test_the_applied_policy_ends_if_the_configured_one_has_changed(new_picket, options):
    picket = new_picket()
    picket.state.mkdir(0o711)
    os.utime(shutil.copy(FIXTURE / "applied-policy", picket.state), (0, 0))
    (FILES / "configured.yaml").write_text(CONFIGURED.replace("test.configured", "test.changed"))
    assert not status(picket.start_daemon(*options))["applied"]


def test_an_upgrade_of_the_shipped_rules_keeps_the_applied_policy(new_picket, options):
    picket = new_picket().start_daemon(*options)
    picket.cli("policy", "apply", policy_file(PLAIN), check=True)
    configured = status(picket)["configured_policy_hash"].encode()
    picket.stop_daemon()
    saved = picket.state / "applied-policy"
    assert configured in saved.read_bytes()
    saved.write_bytes(saved.read_bytes().replace(configured, configured[::-1]))
    os.utime(saved, (0, 0))
    assert status(picket.start_daemon(*options))["applied"]


def replace_file(picket, user, options, change=bytes):
    """Restarts the daemon, with the fixture's file in place of that of a running session."""
    picket.start_daemon(*options)
    running = ready(picket.start(READER, caller=user, policy=PLAIN))
    session = session_of(running)
    assert ask(running, FILES / "own") == "read"
    picket.stop_daemon(signal.SIGKILL)
    old, new = (number_field(TAG_SESSION, int(name[2:], 16)) for name in (RUN, session))
    stored = (FIXTURE / "sessions" / RUN).read_bytes().replace(old, new)
    (picket.state / "sessions" / session).write_bytes(change(stored))
    shutil.copy(FIXTURE / "applied-policy", picket.state)
    picket.start_daemon(*options)
    return running


def test_a_running_session_gets_its_details_and_policies_from_the_file(new_picket, user, options):
    picket = new_picket()
    running = replace_file(picket, user, options)
    (entry,) = listed(picket)
    assert (entry["uid"], entry["origin"], entry["command"][-1]) == (RUN_UID, "run", "released")
    assert entry["policy"] == str(FILES / "own.yaml")
    picket.cli("thaw", "last", check=True)  # It waits until the policies have been scanned.
    answers = [ask(running, FILES / name) for name in ("own", "applied", "configured")]
    assert answers == ["denied", "denied", "read"]
    assert not {"session_unknown", "policy_stale"} & set(statuses(picket.events()))


def test_a_file_without_a_uid_does_not_make_the_session_roots(new_picket, user, options):
    def without_uid(stored):
        return stored.replace(number_field(TAG_UID, RUN_UID), number_field(999, RUN_UID))

    picket = new_picket()
    replace_file(picket, user, options, without_uid)
    assert "its uid is missing" in picket.daemon_output.read_text()
    assert [entry["uid"] for entry in listed(picket)] == [user.uid]
