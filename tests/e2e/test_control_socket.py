"""Whatever a client sends, or fails to, the daemon goes on serving others."""

import contextlib
import os
import random
import socket
import struct
from pathlib import Path

import pytest
from harness import LIMIT, User, wait_for
from sessions import READER, listed, message, ready, session_of

pytestmark = pytest.mark.sealed_only

ERROR, DONE, START, ATTACH, FINISH, STATUS = 1, 2, 32, 33, 34, 64
TAG_SESSION, TAG_TOKEN = 4, 5


def connect(picket, user):
    """The peer's uid is the effective one at the time of connect()."""
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(LIMIT)
    os.seteuid(user.uid)
    try:
        client.connect(str(picket.state / "control.sock"))
    finally:
        os.seteuid(0)
    return client


def exchange(picket, user, data):
    with connect(picket, user) as client, contextlib.suppress(ConnectionError):
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.recv(1 << 20)
    return b""


def kind_of(reply):
    return struct.unpack_from("=H", reply, 6)[0]


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"GET / HTTP/1.0\r\n\r\n", b"not picket's control protocol"),
        (message(STATUS, version=9), b"protocol version 9"),
        (message(STATUS)[:8] + b"\xff\xff\xff\xff", b"over the limit"),
        (message(STATUS)[:8] + struct.pack("=III", 8, 1, 99), b"malformed field"),
        (message(999), b"no request of type 999"),
        (message(FINISH), b"no request of type"),
        (message(START), b"holds no policy"),
    ],
)
def test_a_bad_request_gets_its_cause(daemon, user, data, cause):
    reply = exchange(daemon, user, data)
    assert kind_of(reply) == ERROR and cause in reply


def test_garbage(daemon, user):
    dice = random.Random(5)
    values = [b"", b"last", b"/", b"version: 1", b"sh\0-c\0", b"\xff" * 9000, 0, 1, 2**64 - 1]
    for _ in range(1500):
        tags = dice.choices([*range(12), *range(32, 50)], k=dice.randrange(8))
        # A valid start request would enrol this process, so that type is left to the fuzzer.
        kind = dice.choice([0, 1, 5, 33, 34, *range(64, 73), 128])
        data = bytearray(message(kind, *((tag, dice.choice(values)) for tag in tags)))
        for _ in range(dice.choice([0, 0, 1, 4])):
            data[dice.choice([*range(6), *range(8, len(data))])] = dice.randrange(256)
        reply = exchange(daemon, user, data[: dice.choice([len(data), dice.randrange(99)])])
        assert not reply or kind_of(reply) in (ERROR, DONE)
    assert daemon.run(["true"], caller=user).status == 0


def test_a_session_cannot_be_attached_without_its_token(daemon, user):
    running = ready(daemon.start(READER, caller=user))
    session = int(session_of(running)[2:], 16)
    running.process.kill()
    running.process.wait()
    assert listed(daemon, user)
    for token in (0, 1):
        reply = exchange(daemon, user, message(ATTACH, (TAG_SESSION, session), (TAG_TOKEN, token)))
        assert b"does not know this session" in reply


def test_one_user_cannot_use_the_daemon_up(daemon, user):
    def descriptors():
        return len(list(Path(f"/proc/{daemon.daemon.pid}/fd").iterdir()))

    before = descriptors()
    with contextlib.ExitStack() as stack:
        for number in range(400):
            client = stack.enter_context(connect(daemon, user))
            with contextlib.suppress(ConnectionError):
                if number < 10:
                    socket.send_fds(client, [b"p"], [0] * 200)
                elif number < 20:
                    client.sendall(message(STATUS, (1, bytes(7 << 20)))[:-1])
        assert daemon.run(["true"], caller=User.create()).status == 0
        assert descriptors() < before + 150
    wait_for(lambda: descriptors() <= before, "the connections to be closed")
    assert daemon.run(["true"], caller=user).status == 0


def test_a_descriptor_that_is_slow_to_close(daemon, user):
    with socket.create_server(("127.0.0.1", 0)) as server, connect(daemon, user) as client:
        with socket.create_connection(server.getsockname()) as lingering:
            lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
            lingering.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    lingering.send(bytes(65536))
            request = message(STATUS)
            socket.send_fds(client, [request[:1]], [lingering.fileno()])
        client.sendall(request[1:])
        assert kind_of(client.recv(99)) == DONE
        assert daemon.cli("status").status == 0
