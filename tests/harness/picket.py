"""The program under test, on one state folder."""

import functools
import itertools
import json
import os
import select
import subprocess
from pathlib import Path

from .events import Events
from .place import ENGINE, PICKET, PLACE
from .probe import Probe
from .users import ROOT, Result, words
from .waiting import LIMIT, wait_for

SCRATCH = Path("/run/test")
LOGS = SCRATCH / "logs"
_numbers = itertools.count(1)


def new_log():
    """A path that any user can make. What is written there is checked against the schema."""
    return LOGS / f"{next(_numbers)}.jsonl"


def policy_file(policy):
    """A path stays as it is. Text is written out; a dict too, on top of the default profile."""
    if isinstance(policy, Path):
        return policy
    if isinstance(policy, dict):
        policy = json.dumps({"version": 1, "extends": "default"} | policy, default=str)
    path = SCRATCH / "policies" / f"{next(_numbers)}.yaml"
    path.write_text(policy)
    return path


class SessionResult(Result):
    log = None

    @functools.cached_property
    def events(self):
        return Events.read(self.log)


class Running:
    """A `picket run` that is under way. Tests keep in step with it by lines."""

    def __init__(self, process, log):
        self.process = process
        self.log = log

    @property
    def events(self):
        return Events.read(self.log)

    def send(self, line=""):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def readline(self, limit=LIMIT):
        """A line of the command's output, read unbuffered so that finish() gets the rest."""
        line = b""
        while not line.endswith(b"\n"):
            assert select.select([self.process.stdout], [], [], limit)[0], "the command is silent"
            byte = os.read(self.process.stdout.fileno(), 1)
            assert byte, f"the command ended after {line}: {self.finish()}"
            line += byte
        return os.fsdecode(line[:-1])

    def probe(self):
        """When the command is a probe: waits until it runs, and gives the means to talk to it."""
        probe = Probe(self.process)
        probe.do("pid")
        return probe

    def wait_for_event(self, **wanted):
        return wait_for(lambda: self.events.where(**wanted), f"an event with {wanted}")[0]

    def finish(self, input=None, timeout=LIMIT, check=False):
        result = SessionResult.of(self.process, input, timeout, check)
        result.log = self.log
        return result


class Picket:
    """With no daemon started, each run brings up a collector of its own."""

    def __init__(self, engine=ENGINE, state=None):
        assert PLACE, "picket enters the kernel only in a seal or guest"
        number = next(_numbers)
        self.engine = engine
        self.state = Path(state or f"/var/lib/picket-{number}")
        self.daemon = None
        self.daemon_output = SCRATCH / f"daemon-{number}.txt"

    def cli(self, *arguments, caller=ROOT, **options):
        """Any subcommand, on this state folder: cli("sessions", "--json")."""
        return caller.run([PICKET, *arguments, "--state", self.state], **options)

    def events(self, *arguments):
        """What the journal holds."""
        return Events.parse(self.cli("events", *arguments, check=True).stdout)

    def start_daemon(self, *arguments, **options):
        command = [PICKET, "daemon", "--state", self.state, "--engine", self.engine, *arguments]
        with open(self.daemon_output, "a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.daemon = ROOT.popen(command, start_new_session=True, **streams, **options)

        def ready():
            assert self.daemon.poll() is None, self.daemon_output.read_text()
            if not (self.state / "control.sock").exists():
                return False
            return json.loads(self.cli("status", "--json").stdout)["enforcing"]

        wait_for(ready, "the daemon")
        return self

    def stop_daemon(self, signal=15):
        """Gives its exit status. What it put in the kernel stays there."""
        daemon, self.daemon = self.daemon, None
        daemon.send_signal(signal)
        return daemon.wait(LIMIT)

    def command(self, command, *, user=None, policy=None, options=(), **named):
        """The words of a `picket run`. Other keywords become options: mode="audit"."""
        named = {"state": self.state, "engine": self.engine} | named
        named |= {"user": user and user.name, "policy": policy and policy_file(policy)}
        pairs = [(f"--{name}", value) for name, value in named.items() if value is not None]
        return words([PICKET, "run", *itertools.chain(*pairs), *options, "--", *words(command)])

    def start(self, command, *, user=ROOT, caller=ROOT, popen=None, env=None, cwd=None, **named):
        """`caller` starts the launcher; the command runs as `user`, from that user's home."""
        user = caller if caller.uid else user
        log = named.setdefault("log", new_log())
        line = self.command(command, user=None if user == caller else user, **named)
        return Running(caller.popen(line, env, cwd=cwd or user.home, **(popen or {})), log)

    def run(self, command, *, input=None, timeout=LIMIT, check=False, **options):
        """As start(), to the end. Gives status, stdout, stderr and events."""
        return self.start(command, **options).finish(input, timeout, check)

    def close(self):
        if self.daemon:
            self.stop_daemon()
        if self.state.exists():
            self.cli("unload")
