"""Real tunnel tools against their own servers, and real resolver daemons."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, wait_for
from harness.dns_session import PROGRAMS, resolv_conf, serve

pytestmark = [pytest.mark.guest_only, pytest.mark.one_guest]

DOMAIN = "t.evil.example"
SOCKET_FOLDERS = [Path("/run/nscd"), Path("/run/systemd/resolve")]
LIBRARIES = {
    "LD_LIBRARY_PATH": ":".join(
        str(folder)
        for pattern in ("lib/*-gnu", "usr/lib/*-gnu", "usr/lib/*-gnu/systemd")
        for folder in PROGRAMS.glob(pattern)
    )
}


def assert_cut_off(running):
    """The tools retry for a long time, so they are stopped at the first denial."""
    running.wait_for_event(kind="dns", rule="dns.tunnel", outcome="denied")
    running.process.terminate()
    result = running.finish()
    finding = result.events.where(kind="finding", rule="dns.tunnel")[-1]
    assert 0 < finding.at("unmapped.tunnel.bytes") <= 128
    return result


def test_iodine(daemon):
    subprocess.run(["modprobe", "tun"], check=True)
    options = ["-f", "-P", "decoy"]
    server = [PROGRAMS / "usr/sbin/iodined", *options, "-c", "-l", "127.0.0.1", "192.0.2.65/28"]
    client = [PROGRAMS / "usr/sbin/iodine", *options, "-r", "-m", "200", "127.0.0.1", DOMAIN]
    with serve([*server, DOMAIN], "127.0.0.1:53") as iodined:
        try:
            with ROOT.popen(client) as control:
                worked = any("Connection setup complete" in line for line in control.stderr)
                control.kill()
            assert worked
            # Its tunnel device would be denied before it asks anything.
            policy = {"rules": [{"id": "tamper.raw-network", "action": "record"}]}
            result = assert_cut_off(daemon.start(client, policy=policy))
            assert "Connection setup complete" not in result.stderr
        finally:
            iodined.kill()  # and its network device goes


def test_dns2tcp(start, user, servers):
    target = servers.tcp(respond=lambda _: b"")
    config = user.write(
        "dns2tcpd.conf",
        f"listen = 127.0.0.1\nport = 53\ndomain = {DOMAIN}\n"
        f"resources = x:127.0.0.1:{target.port}\n",
    )
    serve([PROGRAMS / "usr/bin/dns2tcpd", "-F", "-f", config], "127.0.0.1:53")
    client = [PROGRAMS / "usr/bin/dns2tcpc", "-z", DOMAIN, "-r", "x", "-l", "-", "127.0.0.1"]
    secret = os.urandom(300).hex()
    with user.popen(client) as control:
        print(secret, file=control.stdin, flush=True)
        wait_for(lambda: target.received, "data through the tunnel")
        control.kill()
    assert secret.encode().startswith(target.received.pop()[:100])
    running = start(client)
    running.send(secret)
    assert_cut_off(running)
    assert target.received == []


@pytest.fixture
def name_services():
    """Sets the C library's sources of host names, and removes what the daemons leave behind."""
    path = Path("/etc/nsswitch.conf")
    before = path.read_text()
    for folder in SOCKET_FOLDERS:
        folder.mkdir(parents=True, exist_ok=True)
    yield lambda hosts: path.write_text(f"passwd: files\ngroup: files\nhosts: {hosts}\n")
    path.write_text(before)
    for folder in SOCKET_FOLDERS:
        shutil.rmtree(folder)


@pytest.fixture
def dead_end():
    """systemd-resolved asks nothing while loopback is the only link. This one leads nowhere."""
    ROOT.run("modprobe dummy numdummies=0 && ip link add decoy up type dummy", check=True)
    ROOT.run("ip address add 203.0.113.250/32 dev decoy", check=True)
    yield
    ROOT.run("ip link delete decoy", check=True)


def assert_no_way_round(run, user, upstream, asks_daemon):
    """`asks_daemon` is a command that looks a name up through the daemon."""
    assert user.run([*asks_daemon, "control.example"], env=LIBRARIES).status == 0
    names = "getent hosts good.example; getent hosts evil.example; getent passwd root"
    result = run(
        f"{names}; {' '.join(asks_daemon)} evil.example",
        policy={"dns": {"default": "deny", "allow": ["good.example"]}},
        env=LIBRARIES,
    )
    assert "good.example" in result.stdout and "root:" in result.stdout
    assert "evil.example" not in result.stdout and "evil.example" not in upstream.names
    assert not result.events.where(kind="finding", rule="dns.name.resolver")
    return result.events.denied


def test_systemd_resolved(run, user, servers, name_services, dead_end):
    upstream = servers.dns("192.0.2.53", default=["192.0.2.7"])
    with open("/etc/passwd", "a") as passwd, open("/etc/group", "a") as group:
        passwd.write("systemd-resolve:*:41999:41999::/:/bin/false\n")
        group.write("systemd-resolve:x:41999:\n")
    os.chown("/run/systemd/resolve", 41999, 41999)
    Path("/etc/systemd").mkdir(exist_ok=True)
    Path("/etc/systemd/resolved.conf").write_text("[Resolve]\nDNS=192.0.2.53\nLLMNR=no\n")
    name_services("files resolve [!UNAVAIL=return] dns")
    with resolv_conf("nameserver 127.0.0.53\noptions edns0 trust-ad\n"):
        serve([PROGRAMS / "lib/systemd/systemd-resolved"], "127.0.0.53:53", env=LIBRARIES)
        wait_for(Path("/run/systemd/resolve/io.systemd.Resolve").exists, "its socket")
        denied = assert_no_way_round(run, user, upstream, ["getent", "-s", "resolve", "hosts"])
    assert denied.where(rule="dns.name.resolver")


def test_nscd(run, user, servers, name_services):
    upstream = servers.dns(default=["192.0.2.7", "2001:db8::7"])
    name_services("files dns")
    caches = (f"enable-cache {name} yes\npersistent {name} no\n" for name in ("hosts", "passwd"))
    lasting = "check-files passwd no\npositive-time-to-live passwd 3600\n"
    Path("/etc/nscd.conf").write_text("".join(caches) + lasting)
    subprocess.Popen([PROGRAMS / "usr/sbin/nscd", "--foreground"], stdin=subprocess.DEVNULL)
    wait_for(Path("/run/nscd/socket").exists, "its socket")
    user.run("getent hosts cached.example", check=True)
    upstream.names.clear()
    assert user.run("getent hosts cached.example").status == 0 and upstream.names == []
    assert assert_no_way_round(run, user, upstream, ["getent", "hosts"]).where(rule="dns.name")
    # Now nscd alone knows the account, from its cache.
    user.run(["getent", "passwd", user.name], check=True)
    Path("/etc/nsswitch.conf").write_text("passwd: absent\ngroup: files\nhosts: files dns\n")
    result = run(["getent", "passwd", user.name])
    assert result.stdout.startswith(f"{user.name}:*:{user.uid}:")
