"""A real sshd, outside any session."""

import contextlib
import socket
from pathlib import Path

from .users import ROOT
from .waiting import wait_for

SSHD_CONFIG = """
ListenAddress 127.0.0.1:2222
HostKey {key}
PidFile none
UsePAM no
StrictModes no
KexAlgorithms curve25519-sha256
"""


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(user):
    """A server on loopback that lets the user in by a new key."""
    user.run("ssh-keygen -qt ed25519 -N '' -f .ssh/id_ed25519", cwd=user.mkdir(".ssh").parent)
    user.write(".ssh/authorized_keys", (user.home / ".ssh/id_ed25519.pub").read_text())
    user.write(".ssh/config", "Port 2222\nStrictHostKeyChecking accept-new\nBatchMode yes\n")
    user.write(".bashrc", "")
    key = ROOT.write(f"sshd-{user.uid}/key", (user.home / ".ssh/id_ed25519").read_bytes())
    config = ROOT.write(key.with_name("config"), SSHD_CONFIG.format(key=key))
    Path("/run/sshd").mkdir(exist_ok=True)
    server = ROOT.popen(["/usr/sbin/sshd", "-D", "-e", "-f", config])
    wait_for(lambda: accepts(2222), "sshd")
    yield
    server.kill()
    server.wait()
