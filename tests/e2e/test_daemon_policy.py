"""`policy apply` and SIGHUP replace a policy in running sessions."""

import json
import signal

import pytest
from harness import policy_file, wait_for
from sessions import (
    PLAIN,
    READER,
    ask,
    coded,
    config_file,
    guarding,
    ready,
    session_of,
    status,
    statuses,
)

sealed = pytest.mark.sealed_only


@pytest.mark.one_guest
def test_apply_to_a_session_and_those_below_it(daemon, start, user):
    old, new = user.write("old"), user.write("new")
    running = ready(start(daemon.command(READER), policy=guarding(old)))
    assert (ask(running, old), ask(running, new)) == ("denied", "read")
    apply = ["policy", "apply", "--session", session_of(running)]
    daemon.cli(*apply, policy_file(guarding(new)), check=True)
    assert (ask(running, old), ask(running, new)) == ("read", "denied")

    bad = daemon.cli(*apply, policy_file("version: 1\nrulez: []\n"))
    assert bad.status == 125 and ":2:1:" in bad.stderr
    assert ask(running, new) == "denied"
    events = running.finish().events
    change = coded(events.where(session=events[0].session), "policy")[0]
    assert change.at("unmapped.previous_hash") == events[0].at("policy.uid")
    assert change.at("policy.uid") != events[0].at("policy.uid")


@sealed
def test_no_open_slips_through_a_swap(daemon, start, user):
    both, allowed, stop = user.write("both"), user.write("allowed"), user.home / "stop"
    loop = f"""echo ready; until [ -e {stop} ]; do
        true 2>/dev/null <{both} && echo leak; true <{allowed} || echo broken; done"""
    running = ready(start(loop, policy=guarding(both), record="violations", log=None))
    for number in range(4):
        policy = policy_file(guarding(both, f"/other/{number}"))
        daemon.cli("policy", "apply", policy, "--session", "last", check=True)
    stop.touch()
    assert running.finish().stdout == ""


@sealed
def test_a_user_replaces_only_their_own_policy(daemon, start, user):
    own, secret = user.write("own"), user.write(".aws/credentials")

    def loosen():
        return daemon.cli("policy", "apply", "--profile", "none", "--session", "last", caller=user)

    running = ready(daemon.start(READER, caller=user, policy=guarding(own)))
    assert loosen().status == 0
    assert (ask(running, own), ask(running, secret)) == ("read", "denied")
    daemon.cli("policy", "apply", policy_file(guarding(own)), "--session", "last", check=True)
    assert loosen().status == 1 and ask(running, own) == "denied"

    for running in (lambda: start(READER, policy=PLAIN), lambda: daemon.start(READER, caller=user)):
        running = ready(running())
        assert loosen().status == 1 and ask(running, secret) == "denied"


@sealed
def test_sighup_reloads_the_administrators_policy(new_picket, user):
    old, new = user.write("old"), user.write("new")
    policy = policy_file(guarding(old))
    picket = new_picket().start_daemon("--config", config_file(policy=policy))
    users = ready(picket.start(READER, caller=user, policy=PLAIN))
    roots = ready(picket.start(READER, user=user))

    def reload(text, outcome):
        count = statuses(picket.events()).count(outcome)
        policy.write_text(text)
        picket.daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: statuses(picket.events()).count(outcome) > count, outcome)
        return {(ask(running, old), ask(running, new)) for running in (users, roots)}

    assert reload("rules: [", "reload_failed") == {("denied", "read")}
    assert reload(json.dumps(guarding(str(new), version=1)), "reloaded") == {("read", "denied")}
    assert picket.run(["cat", new], caller=user).status == 1


@sealed
def test_an_applied_policy_stands_until_the_configured_one_changes(new_picket, user):
    applied = user.write("applied")
    configured = policy_file({})
    arguments = ["--config", config_file(policy=configured)]
    picket = new_picket().start_daemon(*arguments)
    running = ready(picket.start(READER, caller=user))
    assert ask(running, applied) == "read"
    source = policy_file(guarding(applied))
    assert "changed: 1" in picket.cli("policy", "apply", source).stdout
    source.unlink()

    picket.daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in statuses(picket.events()))
    picket.stop_daemon(signal.SIGKILL)
    assert ask(running, applied) == "denied"
    picket.start_daemon(*arguments)
    assert status(picket)["applied"] and ask(running, applied) == "denied"
    assert picket.run(["cat", applied], caller=user).status == 1

    picket.stop_daemon()
    configured.write_text("version: 1\nextends: strict\n")
    picket.start_daemon(*arguments)
    assert not status(picket)["applied"] and ask(running, applied) == "read"
