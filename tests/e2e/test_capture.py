"""Sockets that are given copies of outsiders' packets."""

import socket

import pytest
from harness import ROOT
from harness.dns_session import script
from sessions import ready

pytestmark = [pytest.mark.guest_only, pytest.mark.one_guest]

RULE = "tamper.raw-network"
TAPS = {
    "packet": "socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)",
    "obsolete-packet": "socket.AF_INET, 10, socket.htons(3)",
    "raw": "socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP",
    "raw-ipv6": "socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_UDP",
}
CAPTURE = f"""
taps = {{}}
for name, arguments in {TAPS}.items():
    outcome(lambda: taps.update({{name: socket.socket(*eval(arguments))}}))
socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
print("ready")
input()
print(*(name for name, tap in taps.items() if b"private" in receive(tap)))"""


def talk(servers):
    for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
        with socket.socket(family, socket.SOCK_DGRAM) as sock:
            sock.sendto(b"private", (host, servers.udp(host).port))


def test_root_cannot_listen_to_outsiders(start, servers):
    with ROOT.popen(script(CAPTURE)) as control:
        control.stdout.readline()
        talk(servers)
        assert control.communicate("\n")[0].split() == list(TAPS)
    running = ready(start(script(CAPTURE), user=ROOT))
    talk(servers)
    result = running.finish("\n", check=True)
    assert result.stdout == "\n"
    assert [event.rule for event in result.events.denied] == [RULE] * len(TAPS)


def test_a_tap_cannot_be_passed_in(run):
    near, far = socket.socketpair()
    command = script(f"print(len(socket.recv_fds(socket.socket(fileno={far.fileno()}), 1, 1)[1]))")
    with near, far, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        for _ in range(2):
            socket.send_fds(near, [b"x"], [tap.fileno()])
        assert ROOT.run(command, pass_fds=[far.fileno()]).stdout == "1\n"
        result = run(command, popen={"pass_fds": [far.fileno()]})
    assert result.stdout == "0\n" and result.events.denied.one().rule == RULE
