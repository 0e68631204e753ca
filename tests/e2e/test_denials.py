"""Runs the table in denials/."""

import dataclasses

import pytest
from denials import network, processes, reads, sockets, tampering, writes
from denials.case import DENIED
from denials.scene import Scene
from harness import ENGINE, IN_GUEST, ROOT, caches
from harness.probe import MARK, Probe

CASES = [
    dataclasses.replace(case, id=f"{subject.__name__.rpartition('.')[2]}-{case.id}")
    for subject in (reads, writes, network, sockets, processes, tampering)
    for case in subject.CASES
]
# A row takes a second in a guest, and a run of every suite has no time for all of them twice.
ROWS = [
    case.param(pytest.mark.thorough("6.1" if number % 3 else "6.12"))
    for number, case in enumerate(CASES)
]


def expectation(case):
    if ENGINE == "lsm":
        return DENIED
    return case.old_compat if IN_GUEST else case.compat


def warm_up(scene, member, thing):
    """Puts the row's spare folder in the kernel's negative cache."""
    if ENGINE == "lsm" and (spare := thing.names.get("spare")):
        caches.resume()
        member.do(f"mkdir {spare}/warm; rmdir {spare}/warm")


def launch(scene, thing):
    policy = {"rules": thing.policy} if thing.policy else None
    member, home = ROOT if scene.case.root else scene.user, scene.user.home
    session = scene.daemon.start(
        ["probe"], user=member, policy=policy, cwd=home, env={"HOME": home}
    )
    probe = session.probe()
    warm_up(scene, probe, thing)
    scene.launched()
    return session, probe


@pytest.fixture
def outside():
    with ROOT.popen(["probe"]) as process:
        yield Probe(process)


@pytest.mark.parametrize("case", ROWS)
def test_row(case, daemon, outside):
    expected = expectation(case)
    with Scene(case, daemon, outside) as scene:
        thing = scene.prepare(guarded=True)
        scene.launched()
        scene.succeed_outside("the control", thing)

    with Scene(case, daemon, outside) as scene:
        thing, twin = scene.prepare(guarded=True), scene.prepare(guarded=False)
        session, member = launch(scene, thing)
        scene.succeed("the allowed twin", member, case.twin or case.steps, twin)

        warm_up(scene, member, thing)
        answer, effects = scene.attempt(member, case.steps, thing)
        while expected.otherwise and answer.result != expected.result:
            expected = expected.otherwise
        assert answer.result == (expected.result or case.errno), answer
        if expected.leaves_a_trace:
            target = thing.names["target"]
            assert not target.exists() or MARK not in target.read_bytes()
        elif answer.result != "ok":
            assert not (effects and effects()), f"it failed, but had its effect: {answer}"
            scene.succeed_outside("the outsider", thing, answer.done)
            assert not effects or effects() <= 1, "the member's message arrived after all"
        events = session.finish().events

    rule = case.rule or thing.rule
    assert {event.rule for event in events.denied} <= {rule}, events.denied
    if expected.outcome:
        assert events.where(rule=rule, outcome=expected.outcome), events
    if expected.gap:
        assert expected.gap in events.gaps
