"""The host's name services: its resolvers as they change, and the accounts that nscd knows."""

import os
import struct
from pathlib import Path

import pytest
from harness import ROOT, wait_for
from harness.dns_session import resolv_conf, script
from sessions import ask, ready

RESOLV_CONF = Path("/etc/resolv.conf")
VPN, SITE = "192.0.2.53", "192.0.2.10"
ON_VPN = f"nameserver {VPN}\nsearch corp.example\n"
LISTS = {
    "dns": {"default": "deny", "allow": ["good.example"]},
    "egress": {"default": "deny", "allow": ["good.example:443"]},
}
PYTHON = script("import sys\nprint('ready')\nfor line in sys.stdin:\n    print(eval(line))")


def asks(running, name, server):
    return ask(running, f"outcome(ask, '{name}', ('{server}', 53))")


@pytest.mark.sealed_only
def test_the_hosts_new_resolvers_count(start, servers):
    servers.dns()
    servers.dns(VPN, default=[SITE])
    servers.tcp(SITE, 443)
    listed, plain = ready(start(PYTHON, policy=LISTS)), ready(start(PYTHON))
    assert asks(listed, "good.example", VPN) == "EPERM"
    with resolv_conf(ON_VPN):
        wait_for(lambda: asks(listed, "good.example", VPN) == "ok", "the new resolver to count")
        assert ask(listed, "reach('good.example', 443)") == "ok"
        assert asks(listed, "good.example.corp.example", VPN) == "ok"
        assert asks(listed, "evil.example", VPN) == "EPERM"
        # A program that has read the file once goes on asking the old resolver.
        assert asks(listed, "good.example", "127.0.0.1") == "ok"
        names = [f"{os.urandom(8).hex()}.s3.amazonaws.com" for _ in range(20)]
        assert {asks(plain, name, VPN) for name in names} == {"ok"}


@pytest.mark.parametrize(
    "editor",
    [
        pytest.param("owner", marks=pytest.mark.sealed_only),
        pytest.param("anyone", marks=pytest.mark.sealed_only),
        pytest.param("root", marks=[pytest.mark.guest_only, pytest.mark.one_guest]),
    ],
)
def test_a_members_edit_does_not_count(start, run, user, servers, editor):
    servers.dns(VPN)
    member = ROOT if editor == "root" else user
    with resolv_conf(RESOLV_CONF.read_text()):
        os.chown(RESOLV_CONF, user.uid if editor == "owner" else 0, 0)
        RESOLV_CONF.chmod(0o666 if editor == "anyone" else 0o644)
        try:
            running = ready(start(PYTHON, user=member, policy=LISTS))
            assert ask(running, f"open('{RESOLV_CONF}', 'w').write({ON_VPN!r})").isdigit()
            # By the end of this run the collector has looked at the file.
            run(["true"], check=True)
            assert asks(running, "good.example", VPN) == "EPERM"
        finally:
            os.chown(RESOLV_CONF, 0, 0)
            RESOLV_CONF.chmod(0o644)


def nscd(request):
    """Knows one account, and closes the connection on any other request."""
    by_name, by_uid = 0, 1
    kind, key = struct.unpack_from("=4xi4x", request)[0], request[12:].rstrip(b"\0")
    if (kind, key) not in ((by_name, b"remote"), (by_uid, b"51000")):
        return b""
    texts = [b"remote\0", b"*\0", b"\0", b"/home/remote\0", b"/bin/sh\0"]
    sizes = list(map(len, texts))
    return struct.pack("=9i", 2, 1, *sizes[:2], 51000, 51000, *sizes[2:]) + b"".join(texts)


@pytest.mark.one_guest
def test_accounts_resolve_through_nscd_and_hosts_do_not(run, user, servers):
    resolver = servers.dns()
    daemon = servers.unix("/run/nscd/socket", respond=nscd)
    command = "getent passwd remote 51000; getent hosts good.example; getent ahosts evil.example"
    assert user.run(command).stdout.count("remote:*:51000") == 2
    assert b"evil.example" in b"".join(daemon.received)
    daemon.received.clear()
    resolver.names.clear()
    result = run(command, policy=LISTS)
    assert result.stdout.count("remote:*:51000") == 2 and "good.example" in result.stdout
    assert b"example" not in b"".join(daemon.received) and "evil.example" not in resolver.names
    assert {event.rule for event in result.events.denied} == {"dns.name"}
    own_rule = {"rules": [{"id": "team.nscd", "socket": ["{,/var}/run/nscd/socket"]}]}
    assert run("getent passwd remote", policy=own_rule).stdout == ""
