"""Sessions, processes, reloads and restarts under a flood: no denial is missed, nothing grows."""

import collections
import contextlib
import itertools
import json
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import IN_GUEST, PICKET, ROOT, User, maps, policy_file, wait_for
from harness.place import SUITE
from sessions import READER, ask, config_file, guarding, listed, own_processes, ready, status


@dataclass(frozen=True)
class Size:
    """A round ends with a reload, and the last rounds share one daemon, whose memory is watched."""

    rounds: int
    restarts: int  # one in each of the first rounds
    waves: int  # in a round
    sessions: int  # in a wave
    processes: int  # these two in a burst, of which a wave has three
    connects: int


FULL = Size(rounds=10, restarts=4, waves=10, sessions=10, processes=334, connects=1000)
SHORT = Size(rounds=4, restarts=2, waves=2, sessions=6, processes=100, connects=1000)
EMULATED = Size(rounds=2, restarts=2, waves=1, sessions=3, processes=10, connects=250)
SIZE = EMULATED if IN_GUEST else FULL if SUITE == "soak" else SHORT
# At full size, 20 bytes for each process. A short run does not bring the heap to its peak first.
MEMORY_SLACK = (1 if SIZE is FULL else 8) << 20
TRIES = 3
KERNEL_LOSSES = {"alert_ring_full", "ring_full", "no_scratch"}


class Ledger:
    """What the journal holds of each session, read without parsing every event."""

    def __init__(self, picket):
        self.delivered, self.denied = collections.Counter(), collections.Counter()
        self.lost = collections.defaultdict(collections.Counter)
        self.last = collections.Counter()
        self.stops = collections.Counter()
        reader = ROOT.popen([PICKET, "events", "--state", picket.state], errors=None)
        for line in reader.stdout:
            self._note(line)
        assert reader.wait() == 0, reader.stderr.read()

    def _note(self, line):
        kind = int(re.search(rb'"class_uid":(\d+)', line)[1])
        if not (match := re.search(rb'"correlation_uid":"([^"]+)"', line)):
            return
        session = match[1].decode()
        self.last[session] += 1
        assert int(re.search(rb'"sequence":(\d+)', line)[1]) == self.last[session], line
        if kind == 6008:
            event = json.loads(line)
            self.lost[session][event["unmapped"]["gap"]["reason"]] += event["count"]
        elif kind == 6002:
            self.stops[session] += b'"event_code":"stop"' in line
        elif kind != 2004:
            self.delivered[session] += 1
            self.denied[session] += b'"disposition_id":2,' in line

    def assert_accounts_for(self, session, produced):
        """A killed collector can lose a record, or an event of its own: one cause covers both."""
        lost = self.lost[session]
        known = self.delivered[session] + sum(lost[cause] for cause in KERNEL_LOSSES)
        assert known <= produced <= known + lost["collector"], (self.delivered[session], lost)
        assert self.stops[session] == 1


def holdings(picket, tables):
    """
    Returns every resource that could leak. The LRU maps are left out: they are meant to stay
    full.
    """
    pids = [picket.daemon.pid, *own_processes("__responder")]
    descriptors = [text for pid in pids for text in maps.descriptors(pid)]
    sessions = tables["sessions"]
    own_devices = {os.stat(path).st_dev for path in ("/home", "/run/test", picket.state)}
    files = (path.relative_to(picket.state) for path in picket.state.rglob("*") if path.is_file())
    return {
        **{
            n: len(t.keys()) for n, t in tables.items() if t.type in (maps.HASH, maps.ARRAY_OF_MAPS)
        },
        # Not all: procfs and overlays may renumber an inode that has left the cache.
        "labels": sum(maps.label_device(key) in own_devices for key in tables["labels"].keys()),
        "policies": maps.policies(tables),
        "sessions": sum(any(sessions.get(sessions.key(at))[:8]) for at in range(sessions.limit)),
        "pins": len(list(Path("/sys/fs/bpf/picket").rglob("*"))),
        "processes": len(pids),
        "threads of the daemon": len(list(Path(f"/proc/{pids[0]}/task").iterdir())),
        "descriptors": len(descriptors),
        "inotify watches": "".join(descriptors).count("inotify wd:"),
        "fanotify marks": "".join(descriptors).count("fanotify ino:"),
        **{f"state file {path}": 1 for path in files if path.parts[0] != "journal"},
    }


def memory(picket):
    pids = [picket.daemon.pid, *own_processes("__responder")]
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.search(r"RssAnon:\s*(\d+)", text)[1]) << 10 for text in texts)


def count_events(picket, session, kind, wanted):
    """The kernel's events in a session, once that many are of this kind."""

    def stored():
        events = picket.events("--session", session)
        return len(events.where(kind=kind)) == wanted and events

    made = ("lifecycle", "finding")
    return sum(event.kind not in made for event in wait_for(stored, f"{wanted} of {kind}"))


class Soak:
    """Two sessions last throughout, so that picket never leaves the kernel and starts afresh."""

    def __init__(self, picket, user):
        self.picket, self.user = picket, user
        self.users = itertools.cycle([user, User.create(), User.create()])
        self.numbers = itertools.count()
        self.governing = policy_file(guarding(user.write("governed")))
        ring = "64KiB" if IN_GUEST else "256KiB"
        self.config = config_file(policy=self.governing, ring_size=ring)
        picket.start_daemon("--config", self.config)

        command = ["churn", user.write(".aws/credentials")]
        assert user.run(command, "spawn 3\nconnect 3\n").stdout == "ready\n0 3 0\n3\n"
        self.spawner, self.flooder = (
            ready(picket.start(command, caller=user, log=None, record="everything"))
            for _ in range(2)
        )
        self.spawning, self.flooding = (entry["id"] for entry in listed(picket))
        counts = []
        for done in (1, 2):
            assert (ask(self.spawner, "spawn 1"), ask(self.flooder, "connect 1")) == ("1 0 0", "1")
            counts.append(count_events(picket, self.spawning, "exit", done))
        self.events_of_a_process = counts[1] - counts[0]
        self.produced = {
            self.spawning: counts[1],
            self.flooding: count_events(picket, self.flooding, "connect", 2),
        }

    def start_session(self):
        """Some have a policy of their own, some a log, and their files stay on the disk."""
        number, user = next(self.numbers), next(self.users)
        secret, policy = user.home / ".aws/credentials", None
        if not secret.exists():
            user.write(secret)
        if number % 4 == 0:
            secret = user.write(f"work/{number}/notes")
            policy = guarding(secret)
        if number < SIZE.sessions:
            user.run(["cat", secret], check=True)
        log = {} if number % 5 == 1 else {"log": None}
        return self.picket.start(READER, caller=user, policy=policy, **log), secret

    @contextlib.contextmanager
    def load(self):
        self.spawner.send(f"spawn {SIZE.processes}")
        self.flooder.send(f"connect {SIZE.connects}")
        self.produced[self.spawning] += SIZE.processes * self.events_of_a_process
        self.produced[self.flooding] += SIZE.connects
        yield
        assert self.spawner.readline() == f"{SIZE.processes} 0 0"
        assert self.flooder.readline() == str(SIZE.connects)

    def wave(self, stop=None, reload=False):
        """Each session is refused TRIES times. `stop` is a signal that restarts the daemon."""

        def refuse():
            for running, secret in batch:
                assert (ask(running, secret), ask(running, "/etc/passwd")) == ("denied", "read")

        with self.load():
            batch = [self.start_session() for _ in range(SIZE.sessions)]
            for running, _ in batch:
                ready(running)
            refuse()
            if stop:
                assert self.picket.stop_daemon(stop) == (0 if stop == signal.SIGTERM else -stop)
        with self.load():
            refuse()
        with self.load():
            if stop:
                self.picket.start_daemon("--config", self.config)
            if reload:
                self.reload()
            refuse()
            for running, _ in batch:
                running.finish(check=True)

    def reload(self):
        before = status(self.picket)["policy_hash"]
        named = self.user.write(f"governed-{before}")
        self.governing.write_text(policy_file(guarding(named)).read_text())
        self.picket.daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: status(self.picket)["policy_hash"] != before, "the new policy")

    def round(self, stop=None):
        for wave in range(SIZE.waves):
            self.wave(stop if wave == 0 else None, reload=wave == SIZE.waves - 1)

    def finish(self):
        for session, running in (self.spawning, self.spawner), (self.flooding, self.flooder):
            running.finish(check=True)
            self.produced[session] += 1
        wait_for(lambda: not listed(self.picket), "every session to end")


@pytest.mark.soak
@pytest.mark.one_guest
@pytest.mark.thorough("6.12")
def test_soak(new_picket, user):
    signal.alarm(1800 if SIZE is FULL else 600)  # in place of the usual limit
    picket = new_picket()
    soak = Soak(picket, user)
    stops = itertools.cycle([signal.SIGKILL, signal.SIGTERM])
    with maps.maps_of(picket) as tables:
        wait_for(lambda: maps.policies(tables) == 1, "the policy of the start-up proof to go")
        wait_for(lambda: len(tables["members"].keys()) == 2, "ended tasks to go")
        at_first = collections.Counter(holdings(picket, tables))
        for number in range(SIZE.rounds):
            soak.round(next(stops) if number < SIZE.restarts else None)
            if number <= SIZE.restarts:
                warm = memory(picket)
        # The logs of ended sessions keep their labels for as long as the policy is in use.
        soak.reload()

        def grown():
            now = holdings(picket, tables)
            return {name: (at_first[name], now[name]) for name in now if now[name] > at_first[name]}

        with contextlib.suppress(AssertionError):
            wait_for(lambda: not grown())
        assert not grown()
        at_last = memory(picket)
        assert at_last < warm + MEMORY_SLACK
    soak.finish()

    ledger = Ledger(picket)
    for session, produced in soak.produced.items():
        ledger.assert_accounts_for(session, produced)
    short = set(ledger.delivered) - set(soak.produced)
    assert len(short) == SIZE.rounds * SIZE.waves * SIZE.sessions
    for session in short:
        lost = ledger.lost[session]
        assert ledger.denied[session] <= TRIES and ledger.stops[session] == 1
        assert TRIES <= ledger.denied[session] + lost["alert_ring_full"] + lost["collector"]
    assert any(ledger.lost[session]["ring_full"] for session in soak.produced)
    assert picket.cli("verify").status == 0
    print(f"\n{SIZE}\n{dict(at_first)}\nmemory {warm >> 10} KiB, then {at_last >> 10} KiB")
    for session, produced in soak.produced.items():
        print(f"{produced} produced, {ledger.delivered[session]} delivered, {ledger.lost[session]}")
