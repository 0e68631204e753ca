"""Attaching to a running tree."""

import json
import os

import pytest
from harness import IN_GUEST, ROOT, Running, User, policy_file, wait_for
from places import PROBE, descendants, readable_key, record_of, start_of, talk, whole_record
from sessions import READER, ask, assert_numbered, guarding, listed, ready

THREADS = """import os, sys, threading
def reads(path):
    try: open(path).close(); return "read"
    except PermissionError: return "denied"
held = open(sys.argv[1])
def serve():
    print("ready")
    for line in sys.stdin:
        print(reads(line.strip()), held.read().strip()); held.seek(0)
threading.Thread(target=serve).start()"""

# Each process forks the next and exits, and a subreaper keeps the chain in the tree.
HOPPER = """import ctypes, os, select, sys
ctypes.CDLL(None).prctl(36, 1)
print("ready")
if os.fork():
    try:
        while os.wait(): pass
    except ChildProcessError: sys.exit()
while not select.select([0], [], [], 0.001)[0]:
    if os.fork(): os._exit(0)
try: open(sys.argv[1]); print("read")
except PermissionError: print("denied")"""


def attach(picket, pid, *options, **named):
    return json.loads(
        picket.cli("attach", "--pid", pid, "--json", *options, check=True, **named).stdout
    )["id"]


def test_a_running_tree_joins_with_its_threads_and_is_marked_partial(daemon, user):
    key = readable_key(user)
    script = user.write("agent", '#!/bin/sh\npython3 -uSc "$1" "$2"\nexit 0\n', 0o755)
    tree = ready(Running(user.popen([script, THREADS, key]), None))
    sibling = talk(user.popen([PROBE]))
    assert ask(tree, key) == "read decoy"
    session = attach(daemon, tree.process.pid, caller=user)
    assert ask(tree, key) == "denied decoy"
    assert sibling.do(f"read {key}") == "decoy\n"
    shown = next(one for one in listed(daemon) if one["id"] == session)
    assert (shown["partial"], shown["origin"], shown["tasks"]) == (True, "pid", 3)
    assert "(partial record)" in daemon.cli("sessions").stdout
    tree.finish(check=True)
    events = whole_record(daemon, session)
    assert events[0].at("unmapped.partial") and events[0].at("unmapped.home") == str(user.home)
    denial = events.denied.one()
    assert denial.process["file"]["path"].startswith("/usr/bin/python3") and denial.role == "tool"
    assert str(script) in denial.process["parent_process"]["cmd_line"]
    assert not events.where(kind="exec")
    assert [event.role for event in events.where(kind="exit")] == ["tool", "agent"]
    assert_numbered(events, session)
    assert "attached to running processes" in daemon.cli("report", "--session", session).stdout


@pytest.mark.one_guest("6.1")
def test_forking_meanwhile_is_no_escape(daemon, user):
    key = readable_key(user)
    for attached in (False, True, True):
        tree = ready(Running(user.popen(["python3", "-uSc", HOPPER, key]), None))
        if attached:
            attach(daemon, tree.process.pid, "--record", "violations")
        assert tree.finish("go\n").stdout == ("denied\n" if attached else "read\n")


@pytest.mark.one_guest
def test_a_running_program_keeps_its_exceptions(daemon, user):
    plan = user.write("plan")
    rule = {"id": "test.file", "file": [plan], "action": "deny"}
    policy = policy_file({"rules": [rule | {"except": {"programs": ["/usr/bin/bash"]}}]})
    for shell, outcome in (("bash", "read"), ("dash", "denied")):
        tree = ready(Running(user.popen([shell, "-c", READER]), None))
        attach(daemon, tree.process.pid, "--policy", policy)
        assert ask(tree, plan) == outcome


@pytest.mark.one_guest
def test_a_socket_from_before_is_judged_when_it_is_next_aimed(daemon, user, servers):
    server = servers.udp()
    rule = {"id": "test.net", "connect": [f"127.0.0.1:{server.port}"], "action": "deny"}
    code = f"""import socket, sys
early = socket.socket(type=socket.SOCK_DGRAM)
print("ready")
for _ in sys.stdin:
    try: early.sendto(b"x", ("127.0.0.1", {server.port})); print("sent")
    except PermissionError: print("denied")"""
    tree = ready(Running(user.popen(["python3", "-uSc", code]), None))
    assert ask(tree, "") == "sent"
    session = attach(daemon, tree.process.pid, "--policy", policy_file({"rules": [rule]}))
    assert ask(tree, "") == "denied"
    assert record_of(daemon, session, lambda events: events.denied).denied[0].rule == "test.net"
    gaps = " ".join(start_of(daemon, session).at("unmapped.gaps") or [])
    assert ("connected before" in gaps) != IN_GUEST


@pytest.mark.sealed_only
def test_a_user_attaches_only_their_own_and_loosens_nothing(daemon, user):
    key = readable_key(user)
    stranger = User.create().popen([PROBE])
    refusal = daemon.cli("attach", "--pid", stranger.pid, caller=user)
    assert refusal.status == 1 and "not yours" in refusal.stderr

    code = f"""import os, sys
if os.fork(): os.setresuid({user.uid}, {user.uid}, {user.uid}); print("ready")
sys.stdin.read()"""
    mixed = ready(Running(ROOT.popen(["python3", "-uSc", code]), None)).process
    refusal = daemon.cli("attach", "--pid", mixed.pid, caller=user)
    assert f"process {next(descendants(mixed.pid))} descends from it" in refusal.stderr

    tree = ready(Running(user.popen(READER), None))
    options = ["--profile", "none", "--mode", "audit", "--record", "violations"]
    session = attach(daemon, tree.process.pid, *options, caller=user)
    assert ask(tree, key) == "denied"
    assert start_of(daemon, session).at("unmapped.record") == "activity"
    again = daemon.cli("attach", "--pid", tree.process.pid, "--profile", "none")
    assert again.status == 1 and f"in session {session} already" in again.stderr


@pytest.mark.sealed_only
def test_what_cannot_be_attached_is_refused_with_the_cause(daemon, run):
    gone = ROOT.popen(["true"])
    gone.wait()
    for pid, status, cause in [
        (gone.pid, 1, "no process"),
        (daemon.daemon.pid, 1, "collector is in that tree"),
        (os.getpid(), 1, "collector is in that tree"),
        ("12x", 125, "takes a process id"),
    ]:
        result = daemon.cli("attach", "--pid", pid)
        assert result.status == status and cause in result.stderr
    assert "inside a session" in run("picket attach --pid $$").stderr


@pytest.mark.sealed_only
def test_root_needs_no_daemon(new_picket, user):
    picket, plan = new_picket(), user.write("plan")
    tree = ready(Running(user.popen(READER), None))
    assert "no daemon" in picket.cli("attach", "--pid", tree.process.pid, caller=user).stderr
    attach(picket, tree.process.pid, "--policy", policy_file(guarding(plan)))
    assert ask(tree, plan) == "denied"
    tree.finish()
    wait_for(lambda: not (picket.state / "control.sock").exists(), "the collector's exit")
