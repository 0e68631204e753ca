"""Root in a session against picket, where a row of the table cannot say it."""

import signal

import pytest
from harness import PICKET, ROOT, new_log, policy_file

pytestmark = pytest.mark.guest_only


def test_the_policy_and_the_log_cannot_be_changed(start):
    policy, log = policy_file({"mode": "enforce"}), new_log()
    ordinary = ROOT.write("ordinary")
    changes = ["open-write {0}", "truncate {0}", "chmod {0} 0644", "rename {0} {0}~; unlink {0}~"]
    session = start(["probe"], user=ROOT, policy=policy, log=log)
    member = session.probe()
    for path in policy, log:
        ROOT.run(["probe", f"open-write {path}"], check=True)
        results = [member.ask(steps.format(path)).result for steps in changes]
        assert results == ["EPERM"] * len(changes), path
    for steps in changes:
        member.do(steps.format(ordinary))
    denied = session.finish().events.denied
    assert {(e.rule, e.target) for e in denied} == {("tamper.files", str(p)) for p in (policy, log)}


def test_the_launcher_cannot_be_killed_or_traced(start):
    session = start(["probe"], user=ROOT)
    member, launcher = session.probe(), session.process.pid
    for steps in f"signal {launcher} 9", f"signal {launcher} 19", f"seize {launcher}":
        assert member.ask(steps).result == "EPERM", steps
    result = session.finish()
    assert result.status == 0 and {e.rule for e in result.events.denied} == {"tamper.process"}


def test_a_signal_cannot_be_sent_through_a_descriptor(daemon, start):
    session = start(["probe"], user=ROOT)
    member, victim = session.probe(), ROOT.popen(["probe"])
    member.do(f"signal-by-pipe {victim.pid} {signal.SIGKILL:d}")
    assert victim.wait() == -signal.SIGKILL
    member.ask(f"signal-by-pipe {session.process.pid} {signal.SIGKILL:d}")
    assert session.finish().status == 0


def test_bpf_can_be_allowed_for_one_program(start):
    rule = {"id": "tamper.bpf", "except": {"programs": [str(PICKET.with_name("probe"))]}}
    session = start(["probe"], user=ROOT, policy={"rules": [rule]})
    member = session.probe()
    member.do("bpf-map")
    assert "EPERM" in member.ask(f"exec-memory {PICKET.with_name('probe')} bpf-map").output
    events = session.finish().events.where(rule="tamper.bpf")
    assert {event.outcome for event in events} == {"excepted", "denied"}


def test_a_nested_run_only_tightens(user, daemon, run):
    secret, note = user.write(".aws/credentials"), user.write("note", "note\n")
    loose = {"extends": "none", "mode": "audit"}
    tight = {"rules": [{"id": "team.note", "file": [str(note)], "action": "deny"}]}
    outputs = {}
    for name, policy in ("loose", loose), ("tight", tight):
        inner = daemon.command(["cat", secret, note], policy=policy)
        outputs[name] = run(inner, user=ROOT, env={"HOME": user.home}).stdout
    assert outputs == {"loose": "note\n", "tight": ""}
    assert ROOT.run(daemon.command(["cat", secret], policy=loose)).stdout == "decoy\n"


def test_picket_s_own_commands_do_not_lift_a_denial(user, daemon, start):
    secret = user.write(".aws/credentials")
    session = start(["probe"], user=ROOT, env={"HOME": user.home})
    member = session.probe()
    loose = policy_file({"extends": "none"})
    for command in "unload", f"policy apply {loose}":
        assert member.ask(f"run {PICKET} {command} --state {daemon.state}").result != "ok"
    assert member.ask(f"read {secret}").result == "EPERM"
    assert daemon.cli("status").status == 0
