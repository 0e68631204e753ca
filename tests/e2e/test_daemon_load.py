"""Floods, full rings and disks, stalled sinks and many sessions: nothing is lost in silence."""

import errno
import os
import re
import resource
import signal
import time
from pathlib import Path

import pytest
from harness import ROOT, wait_for
from sessions import (
    READER,
    ask,
    assert_numbered,
    config_file,
    guarding,
    listed,
    ready,
    session_of,
    status,
)

pytestmark = pytest.mark.sealed_only

# For each number on its input, makes that many connects, each of them one event, and nothing else.
PRODUCER = [
    "python3",
    "-c",
    """
import socket, sys
print("ready", flush=True)
made = 0
for line in sys.stdin:
    for made in range(made + 1, made + 1 + int(line)):
        with socket.socket() as s:
            s.connect_ex(("127.9.%d.%d" % (made >> 8 & 255, made & 255), 1 + (made >> 16)))
    print("done", flush=True)
""",
]


def accounted(events):
    """How many of the producer's events arrived, and how many were announced as lost."""
    lost = sum(event["count"] for event in events.where(kind="loss"))
    return len(events.where(kind="connect")), lost


def settled(picket, running):
    """The session's events, once all that it has done so far is stored."""
    session = session_of(running)
    listed(picket)
    return picket.events("--session", session)


def test_a_tiny_ring_loses_nothing_in_silence(new_picket, user):
    picket = new_picket().start_daemon("--config", config_file(ring_size="64KiB"))
    secret = user.write(".aws/credentials")
    flood = ready(picket.start(PRODUCER, caller=user))
    quiet = ready(picket.start(READER, caller=user))
    _, before = accounted(settled(picket, flood))
    picket.daemon.send_signal(signal.SIGSTOP)
    assert ask(flood, 5000) == "done"
    assert ask(quiet, secret) == "denied"
    picket.daemon.send_signal(signal.SIGCONT)
    assert ask(flood, 5000) == "done"
    wait_for(lambda: sum(accounted(flood.events)) >= 10000 + before, "the account")
    delivered, lost = accounted(flood.events)
    assert delivered and lost and delivered + lost - before == 10000
    result = flood.finish()
    assert f"{accounted(result.events)[1]:,} lost".replace(",", "") in result.stderr.replace(
        ",", ""
    )
    assert_numbered(result.events, result.events[0].session)
    assert quiet.finish().events.denied


def test_activity_that_waits_for_its_block_outlives_a_crash(new_picket, user):
    picket = new_picket().start_daemon()
    steady = ready(picket.start(PRODUCER, caller=user))
    session = session_of(steady)
    # Enough rounds that the last ones share a block. The pause only paces them.
    for _ in range(30):
        assert ask(steady, 10) == "done"
        time.sleep(0.06)
    picket.stop_daemon(signal.SIGKILL)
    picket.start_daemon()
    steady.finish(check=True)
    events = picket.events("--session", session)
    assert accounted(events) == (300, 0)
    assert len({event.at("dst_endpoint.ip") for event in events.where(kind="connect")}) == 300


def test_a_flood_does_not_crowd_out_another_session(new_picket, user):
    picket = new_picket().start_daemon("--config", config_file(ring_size="1MiB"))
    flood, quiet = (ready(picket.start(PRODUCER, caller=user)) for _ in range(2))
    settled(picket, quiet)
    picket.daemon.send_signal(signal.SIGSTOP)
    assert (ask(flood, 20000), ask(quiet, 50)) == ("done", "done")
    picket.daemon.send_signal(signal.SIGCONT)
    assert accounted(quiet.finish().events) == (50, 0)
    assert accounted(flood.finish().events)[1] > 0


def fill(path):
    with open(path, "wb", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(4096))
    assert full.value.errno == errno.ENOSPC


def test_a_full_disk_gives_a_gap_and_lifts_no_denial(new_picket, user):
    disk = Path("/var/lib/small-disk")
    disk.mkdir()
    ROOT.run(["mount", "-t", "tmpfs", "-o", "size=4m,mode=755", "small", disk], check=True)
    picket = new_picket(state=disk / "state").start_daemon()
    secret = user.write(".aws/credentials")
    running = ready(picket.start(PRODUCER, caller=user))
    assert accounted(settled(picket, running)) == (0, 0)

    fill(disk / "filler")
    assert ask(running, 5000) == "done"
    wait_for(lambda: status(picket)["journal"]["error"], "the journal to fail")
    for log in (None, user.home / "log"):
        during = picket.run(["cat", secret], caller=user, log=log)
        assert during.status == 1 and "events are being lost" in during.stderr, during

    (disk / "filler").unlink()
    assert ask(running, 100) == "done"
    session = session_of(running)
    wait_for(lambda: sum(accounted(picket.events("--session", session))) >= 5100, "the gap event")
    delivered, lost = accounted(picket.events("--session", session))
    assert lost and delivered + lost == 5100
    assert picket.cli("verify").status == 0


def private_memory(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def test_a_stalled_sink_holds_nothing_up(new_picket, user):
    pipe = user.home / "pipe"
    os.mkfifo(pipe)
    with open(pipe, "r+b", buffering=0) as unread:
        picket = new_picket().start_daemon(
            "--log", "-", preexec_fn=lambda: os.dup2(unread.fileno(), 1)
        )
        running = ready(picket.start(PRODUCER, caller=user, log=None))

        def produce():
            for _ in range(10):
                assert ask(running, 4000) == "done"
                listed(picket)
            return private_memory(picket.daemon.pid)

        warm, later = produce(), produce()
        # The second 40,000 events are over 40 MiB as JSON.
        assert later - warm < 4 << 20
        assert status(picket)["sinks"][0]["backlog"] > 70000
        assert running.finish().status == 0
        assert picket.stop_daemon() == 0


@pytest.mark.thorough("sealed")
def test_a_thousand_sessions_with_their_own_policies(new_picket, user):
    count = 1000
    signal.alarm(600)  # in place of the usual limit, which a busy machine comes near
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    picket = new_picket().start_daemon()
    files = [user.write(f"files/{number}") for number in range(count + 1)]
    runs = []

    def answer(running):
        """Running.readline() uses select(), which cannot take this many descriptors."""
        return running.process.stdout.readline().strip() or running.process.stderr.read()

    for first in range(0, count, 50):
        paths = files[first : first + 50]
        runs += [picket.start(READER, caller=user, policy=guarding(p), log=None) for p in paths]
        assert set(map(answer, runs[first:])) == {"ready"}
    assert len({session["policy_hash"] for session in listed(picket)}) == count

    def check():
        for number, running in enumerate(runs):
            running.send(f"{files[number]}\n{files[number + 1]}")
            assert (answer(running), answer(running)) == ("denied", "read")

    check()
    picket.stop_daemon(signal.SIGKILL)
    picket.start_daemon()
    check()
    assert [session["denied"] for session in listed(picket)] == [2] * count
    for running in runs:
        running.process.stdin.close()
    assert {running.process.wait(60) for running in runs} == {0}
    wait_for(lambda: not listed(picket), "every session to end")
