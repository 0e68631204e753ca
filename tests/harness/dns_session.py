"""What the DNS tests share."""

import contextlib
import os
import subprocess
from pathlib import Path

from .servers import DnsStream
from .waiting import wait_for

PROGRAMS = Path(os.environ.get("PICKET_CACHE", "/var/cache/picket-tests")) / "dns-programs"


def script(code):
    """A command that runs Python with all of dns_wire in scope."""
    return ["python3", "-uSc", f"{Path(__file__).with_name('dns_wire.py').read_text()}\n{code}"]


def outcomes(result):
    """From lines of a name and a word."""
    assert result.status == 0, result.stderr
    return dict(line.split() for line in result.stdout.splitlines())


class Tap(DnsStream):
    """Keeps each byte that arrives, in whole messages or not. `ended` counts connections."""

    ended = 0

    def _talk(self, connection):
        with connection, contextlib.suppress(OSError):
            while data := connection.recv(65536):
                self.received.append(data)
        self.ended += 1


@contextlib.contextmanager
def resolv_conf(text):
    path = Path("/etc/resolv.conf")
    before = path.read_text()
    path.write_text(text)
    try:
        yield
    finally:
        path.write_text(before)


def serve(command, port, **options):
    """Starts a daemon, which ends with the test, and waits until it has a UDP port."""
    daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)

    def listening():
        assert daemon.poll() is None, f"{command[0]} exited with {daemon.returncode}"
        return subprocess.check_output(["ss", "-Hlun", "src", port])

    wait_for(listening, f"{command[0]} on {port}")
    return daemon
