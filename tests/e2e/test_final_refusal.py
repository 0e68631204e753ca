"""Bytes that picket refused stay in their socket's queue. They must not leave once it has gone."""

import contextlib
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import ROOT, wait_for
from harness.dns_session import script
from sessions import ready

PINS = Path("/sys/fs/bpf/picket")
POLICY = {"dns": {"deny": ["evil.example"]}}
QUERY = "sock.send(framed(query('evil.example')))"
# Segments with IP options are refused, whatever their port.
OPTIONS = "sock.setsockopt(0, socket.IP_OPTIONS, b'\\1' * 4); sock.send(b'evil')"


def client(port):
    """The fields of /proc/net/tcp for the connection to a port of loopback, if there is one."""
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return next((row for row in rows if row[2] == f"0100007F:{port:04X}" and row[3] != "06"), None)


def sent_later(connection, port):
    """Returns what has arrived once the client is gone, or has retried sending its queue."""
    tries = (client(port) or [None] * 9)[8]
    data = b""

    def settled():
        nonlocal data
        row = client(port)
        with contextlib.suppress(BlockingIOError, ConnectionResetError):
            data += connection.recv(65536, socket.MSG_DONTWAIT)
        return data or not row or row[8] not in (tries, "0")

    wait_for(settled, "the client's next try")
    return data


@contextlib.contextmanager
def accepted(server):
    """The connection ends with a reset, which also ends the client's socket."""
    with server.accept()[0] as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        yield connection


@pytest.mark.sealed_only
@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])
@pytest.mark.parametrize(("port", "send"), [(53, QUERY), (8053, OPTIONS)], ids=["dns", "options"])
def test_a_refused_segment_does_not_leave_as_picket_unloads(new_picket, user, port, send, closed):
    code = f"sock = tcp(('127.0.0.1', {port})); print('ready'); input(); {send}"
    command = script(f"{code}; {'sock.close(); ' * closed}print('ready'); input()")
    picket = new_picket().start_daemon()
    with socket.create_server(("127.0.0.1", port)) as server:
        user.run(command, input="\n\n", check=True)
        with accepted(server) as connection:
            assert b"evil" in connection.recv(512)
        running = ready(picket.start(command, user=user, policy=POLICY))
        picket.stop_daemon(signal.SIGKILL)
        running.send()
        ready(running)
        with accepted(server) as connection:
            picket.cli("unload", check=True)
            assert sent_later(connection, port) == b""
    assert not list(PINS.glob("held-*"))


@pytest.mark.sealed_only
def test_unloading_leaves_an_outsiders_closed_connection_alone(new_picket):
    picket, data = new_picket().start_daemon(), bytes(100_000)
    with socket.create_server(("127.0.0.1", 53)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        with socket.create_connection(("127.0.0.1", 53)) as outsider:
            outsider.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            outsider.sendall(data)
        picket.close()
        with accepted(server) as connection:
            assert connection.recv(len(data), socket.MSG_WAITALL) == data


@pytest.fixture
def without_tcp_diag():
    ban = Path("/etc/modprobe.d/picket-test.conf")
    ban.parent.mkdir(exist_ok=True)
    ban.write_text("install tcp_diag /bin/false\n")
    ROOT.run("[ ! -d /sys/module/tcp_diag ] || rmmod tcp_diag", check=True)
    yield
    ban.unlink()


@pytest.mark.guest_only
@pytest.mark.one_guest("6.1")
def test_a_kernel_that_cannot_destroy_sockets(new_picket, user, without_tcp_diag):
    picket = new_picket()
    with socket.create_server(("127.0.0.1", 53)) as server:
        result = picket.run(script(f"sock = tcp(); {QUERY}"), user=user, policy=POLICY)
        assert result.events.denied.one().rule == "dns.name"
        with accepted(server) as connection:
            picket.cli("unload", check=True)
            assert sent_later(connection, 53) == b""
            assert "socket-destroy" in result.events.gaps and list(PINS.glob("held-*"))
            user.run(script("tcp().send(b'outsider')"), check=True)
            with accepted(server) as other:
                assert other.recv(512) == b"outsider"
    wait_for(lambda: picket.cli("unload") and not list(PINS.glob("held-*")), "the guard to go")
