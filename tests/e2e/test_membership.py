"""Who is in a session, and what it brings along."""

import os
import socket
from pathlib import Path

import pytest
from denials import gaps
from denials.subjects import SECRET
from harness import ENGINE, IN_GUEST, ROOT, disks
from harness.probe import Probe


@pytest.fixture
def secret(user):
    return user.write(".aws/credentials", SECRET)


@pytest.mark.also_without_bpf
def test_no_open_passes_while_members_compete_for_one_processor(user, run, secret):
    members, rounds, opens = 4, 10, 50 if IN_GUEST else 500
    steps = f"compete {members} {rounds} {opens} "
    everything = f"{members * rounds * opens} opened\n"
    assert user.run(["probe", steps, secret]).stdout == everything
    result = run(["probe", steps, secret, ";", steps, user.write("ordinary")], check=True)
    assert result.stdout == "0 opened\n" + everything


@pytest.mark.guest_only
@pytest.mark.also_without_bpf
def test_a_reused_pid_inherits_nothing(user, start, secret):
    session = start(["probe"], user=ROOT, env={"HOME": user.home})
    member = session.probe()
    first = member.ask(f"pid; exec cat {secret}")
    pid = int(first.output.split()[0])
    assert first.result == "status 1"

    outsider = ROOT.run(["probe", f"with-pid {pid}; pid; exec cat {secret}"], check=True)
    assert outsider.stdout == f"{pid}\n{SECRET}"
    assert member.ask(f"with-pid {pid}; exec head {secret}").result == "status 1"

    events = session.finish().events
    cat, head = (event.process for event in events.denied)
    assert (cat["name"], cat["pid"], head["name"], head["pid"]) == ("cat", pid, "head", pid)
    assert cat["uid"] != head["uid"]
    assert cat["parent_process"]["uid"] != head["parent_process"]["uid"]
    assert len(events.where(kind="exec", program="cat")) == 1


def test_an_inherited_descriptor_works_but_cannot_be_opened_again(user, start, secret):
    """Whoever starts picket hands it over on purpose, as in `picket run -- tool <key`."""
    with secret.open() as file:
        fd = file.fileno()
        session = start(["probe"], popen={"pass_fds": [fd]})
    member = session.probe()
    assert member.do(f"read-fd {fd}") == SECRET
    assert member.ask(f"read /proc/self/fd/{fd}").result == "EPERM"
    assert session.finish().events.denied.one().rule == "cred.aws"


def test_an_inherited_socket_is_judged_when_it_connects(start, servers):
    guarded, ordinary = servers.tcp(port=2375), servers.tcp()
    with socket.socket() as first, socket.socket() as second:
        fds = [first.fileno(), second.fileno()]
        session = start(["probe"], popen={"pass_fds": fds})
        member = session.probe()
        member.do(f"use {fds[0]}; connect 127.0.0.1:{ordinary.port}")
        assert member.ask(f"use {fds[1]}; connect 127.0.0.1:2375").result == "EPERM"
    assert guarded.connections == 0
    assert session.finish().events.denied.one().rule == "sock.runtime"


@pytest.mark.parametrize("kind", ["file", "unix", "tcp"])
def test_a_descriptor_that_is_passed_in_is_judged(user, start, servers, secret, kind):
    def connected(family, address):
        client = servers.enter_context(socket.socket(family))
        client.connect(address)
        return client

    if kind == "file":
        guarded, twin = (servers.enter_context(p.open()) for p in (secret, user.write("ordinary")))
    elif kind == "unix":
        paths = ["/run/docker.sock", "/run/ordinary.sock"]
        guarded, twin = (servers.unix(p) and connected(socket.AF_UNIX, p) for p in paths)
    else:
        ports = [servers.tcp(port=2375).port, servers.tcp().port]
        guarded, twin = (connected(socket.AF_INET, ("127.0.0.1", port)) for port in ports)
    ours, theirs = map(servers.enter_context, socket.socketpair())
    shared = {"pass_fds": [theirs.fileno()]}

    def hand(probe, thing):
        socket.send_fds(ours, [b"x"], [thing.fileno()])
        return probe.ask(f"use {theirs.fileno()}; receive").result

    outsider = Probe(user.popen(["probe"], **shared))
    assert hand(outsider, guarded) == "ok"
    session = start(["probe"], popen=shared)
    member = session.probe()
    assert hand(member, twin) == "ok"
    result = hand(member, guarded)
    assert hand(outsider, guarded) == "ok"
    events = session.finish().events
    if ENGINE == "lsm":
        assert result == "ENOMSG"
        assert events.denied.one().rule == ("cred.aws" if kind == "file" else "sock.runtime")
    else:
        assert result == "ok" and gaps.DESCRIPTORS in events.gaps


@pytest.mark.sealed_only
def test_compat_refuses_mptcp_so_that_programs_fall_back(user, run):
    steps = ["probe", "socket mptcp 127.0.0.1:1"]
    control = user.run(steps)
    assert control.status == 0 or not Path("/proc/sys/net/mptcp").exists()
    result = run(steps)
    assert "EPROTONOSUPPORT" in result.stderr and gaps.MPTCP in result.events.gaps


@pytest.mark.guest_only
def test_denials_outlive_the_collector_and_the_caches(user, new_picket, servers):
    """Only a label shows that an older link is guarded, so it must outlast the cached inode."""
    tops = [
        disks.mounted(kind) / user.name for kind in ("tmpfs", "ext4", "btrfs", "xfs", "overlay")
    ]
    for top in tops:
        os.link(user.write(top / "keys/key", SECRET), top / "link")
        user.write(top / "keys/moved", SECRET)
        user.write(top / "ordinary", SECRET)
    servers.unix("/run/docker.sock")
    servers.tcp("169.254.169.254", 80)
    rule = {"id": "team.keys", "file": [f"{top}/keys/**" for top in tops], "action": "deny"}
    picket = new_picket().start_daemon()
    member = picket.start(["probe"], user=user, policy={"rules": [rule]}).probe()

    picket.stop_daemon(9)
    for top in tops:
        os.rename(top / "keys/moved", top / "moved")
        user.write(top / "keys/new", SECRET)
    disks.drop_caches()

    guarded = [f"read {top}/{n}" for top in tops for n in ("link", "moved", "keys/new", "keys/key")]
    guarded += [
        f"socket stream {p}; connect {p}" for p in ("/run/docker.sock", "169.254.169.254:80")
    ]
    assert {steps: member.ask(steps).result for steps in guarded} == dict.fromkeys(guarded, "EPERM")
    member.do("; ".join(f"read {top}/ordinary" for top in tops))
    user.run(["probe", "; ".join(guarded)], check=True)
