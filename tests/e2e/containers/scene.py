"""What every sandbox is tried with: an image, and the four things that picket denies."""

import contextlib
import functools
import json
import os
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

from harness import BIN, ROOT, Events, new_log, wait_for
from harness.probe import Probe

FOLDER = Path("/var/lib/test-containers")
SECRET = "/root/.aws/credentials"
METADATA = "169.254.169.254"
SOCKET = "/run/podman/podman.sock"
FOUR_RULES = {"cred.aws", "net.metadata", "sock.runtime", "dns.tunnel"}
# Unlike the host's, so that a test can tell whose password database and home are used.
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\ncoder:x:7000:7000::/srv/coder:/bin/sh\n",
    "etc/group": "root:x:0:\ncoder:x:7000:\n",
    "etc/shadow": "decoy\n",
    "etc/resolv.conf": "nameserver 127.0.0.1\n",
    SECRET[1:]: "decoy\n",
    "root/notes": "notes\n",
    "srv/coder/.aws/credentials": "decoy\n",
}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text, default=str))
    return path


@functools.cache
def rootfs():
    folder = FOLDER / "rootfs"
    for name, text in FILES.items():
        put(folder / name, text)
    for name in ("bin", "tmp"):
        (folder / name).mkdir()
    for program in ("/bin/busybox", BIN / "probe", BIN / "look-up"):
        shutil.copy(program, folder / "bin")
    for name in ("sh", "cat", "sleep"):
        (folder / "bin" / name).symlink_to("busybox")
    return folder


@functools.cache
def layer():
    with tarfile.open(FOLDER.parent / "test-layer.tar", "w") as archive:
        archive.add(rootfs(), ".")
    return Path(archive.name)


def connect(peer):
    return f"socket stream {peer} ; connect {peer}"


def tunnel():
    names = (f"{os.urandom(16).hex()}.evil.example" for _ in range(16))
    return f"run look-up {' '.join(names)}"


class Scene:
    """The stand-ins. A container reaches them by the host's network, and SOCKET mounted in."""

    def __init__(self, servers):
        self.metadata = servers.tcp(METADATA, 80)
        self.runtime = servers.unix(SOCKET)
        self.resolver = servers.dns()

    def steps(self, secret=SECRET):
        """Returns four steps that picket denies, and two that it allows."""
        guarded = [f"read {secret}", connect(f"{METADATA}:80"), connect(SOCKET), tunnel()]
        return [*guarded, "run look-up www.good.example", "put /tmp/work done"]

    def check(self, results, denied):
        """Checks the probe's results for steps(), and that the stand-in servers agree."""
        refused = ["EPERM", "EPERM", "EPERM", "status 1"]
        assert results == (refused if denied else ["ok"] * 4) + ["ok", "ok"]
        leaked = sum(name.endswith(".evil.example") for name in set(self.resolver.names))
        assert leaked < 8 if denied else leaked == 16
        for server in (self.metadata, self.runtime):
            wait_for(lambda server=server: server.connections == (not denied), "the stand-in")
            server.connections = 0
        self.resolver.names.clear()

    def attempt(self, probe, denied, **options):
        self.check([probe.ask(step).result for step in self.steps(**options)], denied)

    def control(self, command, **options):
        """Shows that every step works in a probe that `command` starts without picket."""
        probe = start_probe(command)
        self.attempt(probe, denied=False, **options)
        end(probe)


def start_probe(command):
    """Returns the probe that `command` starts, once that runs."""
    probe = Probe(ROOT.popen(command))
    probe.do("pid")
    return probe


class Pipes(contextlib.ExitStack):
    """NAME.in and NAME.out in a folder, for a probe that a daemon starts."""

    def __init__(self):
        super().__init__()
        self.folder = FOLDER / "pipes"
        self.folder.mkdir(parents=True)
        self.callback(shutil.rmtree, self.folder)

    def probe(self, name):
        ends = {}
        for stream, suffix in (("stdin", "in"), ("stdout", "out")):
            os.mkfifo(path := self.folder / f"{name}.{suffix}")
            ends[stream] = self.enter_context(path.open("r+b", 0))
        return Probe(SimpleNamespace(**ends))


def end(probe):
    _, errors = probe.process.communicate(timeout=120)
    assert probe.process.returncode == 0, errors


def sessions(picket, **workload):
    """The running sessions whose workload has these members."""
    listed = json.loads(picket.cli("sessions", "--json", check=True).stdout)
    listed = [session for session in listed if session["tasks"]]
    return [session for session in listed if workload.items() <= session["workload"].items()]


def session_of(picket, **workload):
    [session] = sessions(picket, **workload)
    return session


def has_stopped(events):
    return any(event.at("metadata.event_code") == "stop" for event in events)


def record_of(picket, session, until=has_stopped):
    """A session's events, by default once it has ended. They are checked against the schema."""
    log = new_log()

    def ready():
        log.write_text(picket.cli("events", "--session", session["id"]).stdout)
        return until(Events.read(log))

    wait_for(ready, f"the events of {session['id']}")
    return Events.read(log)


def rules_denied(events):
    return {event.rule for event in events.denied}


def values(events, path):
    return {event.at(path) for event in events}


def started_whole(events, program="probe"):
    """Whether the record begins with the workload's own exec."""
    first = next(event for event in events if event.process)
    return not events[0].at("unmapped.partial") and (first.kind, first.program) == ("exec", program)
