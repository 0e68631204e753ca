"""Root in a session against picket, in cases that do not fit the table of denials."""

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


def test_a_signal_cannot_be_sent_through_a_descriptor(start):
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
