"""A run inside a session can only tighten."""

import shlex

import pytest
from harness import PICKET, new_log
from sessions import READER, ask, coded, guarding, ready, session_of


def test_a_nested_run_only_tightens(daemon, start, user):
    outer, inner, free = (user.write(name) for name in ("outer", "inner", "free"))
    log = new_log()
    policy = guarding(inner, extends="none")
    nested = daemon.command(READER, policy=policy, record="violations", log=log, state=None)
    running = ready(start(f"{shlex.join(nested)}; cat {inner}", policy=guarding(outer)))
    assert [ask(running, path) for path in (outer, inner, free)] == ["denied", "denied", "read"]
    result = running.finish()
    assert (result.status, result.stdout) == (0, "decoy\n")
    assert "recording activity" in result.stderr
    first, second = coded(result.events, "start")
    assert [layer.split()[0] for layer in second.at("unmapped.layers")] == ["inherited", "own"]
    assert {event.session for event in result.events.denied} == {second.session}
    assert first.session not in {event.session for event in type(result.events).read(log)}


@pytest.mark.sealed_only
def test_audit_mode_inside_lifts_nothing(daemon, start, user):
    secret = user.write(".aws/credentials")
    running = ready(start(daemon.command(READER, mode="audit")))
    assert ask(running, secret) == "denied"
    assert "can only tighten" in running.finish().stderr


@pytest.mark.sealed_only
def test_nesting_has_a_limit(daemon, run):
    command = ["echo", "ran"]
    for _ in range(3):
        command = daemon.command(command)
    assert run(command).stdout == "ran\n"
    result = run(daemon.command(command))
    assert (result.status, result.stdout) == (125, "")
    assert "nested too deeply" in result.stderr


@pytest.mark.one_guest
def test_a_member_controls_nothing(daemon, start):
    beside = ready(start(READER))
    requests = ["freeze", "thaw", "kill", "policy apply --profile none --session"]
    script = "".join(f"{PICKET} {request} last 2>&1; " for request in requests)
    result = start(f"{script} {PICKET} sessions").finish()
    assert result.stdout.count("inside a session cannot") == len(requests)
    assert result.events[0].session in result.stdout
    assert session_of(beside) not in result.stdout


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_root_as_a_member_controls_nothing(daemon):
    result = daemon.run(f"{PICKET} policy apply --profile none; {PICKET} unload --force")
    assert result.status != 0 and "inside a session cannot" in result.stderr
    assert daemon.cli("status").status == 0


@pytest.mark.sealed_only
def test_an_ordinary_member_can_nest_without_a_daemon(new_picket, user):
    picket = new_picket()
    assert picket.run(picket.command(["echo", "ran"]), user=user).stdout == "ran\n"
