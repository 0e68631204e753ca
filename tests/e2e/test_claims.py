"""Events that a process itself claims: what it asks of a proxy, and what it tried to open."""

import json
import subprocess

import pytest
from harness import ENGINE, PICKET, ROOT, policy_file, wait_for

sealed_only = pytest.mark.sealed_only

# Sends each request on a connection of its own, by each call, and waits for the server's answer.
CLIENT = r"""
import os, socket, sys
def ask(send, *pieces):
    with socket.socket(socket.AF_UNIX if "/" in sys.argv[1] else socket.AF_INET6) as client:
        client.connect(sys.argv[1] if "/" in sys.argv[1] else ("::1", int(sys.argv[1])))
        send(client, pieces)
        client.shutdown(socket.SHUT_WR)
        client.recv(1)
def each(client, pieces):
    if client.family != socket.AF_UNIX:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for piece in pieces:
        client.send(piece)
hidden = "hunter".encode() + b"2"
ask(lambda c, p: os.write(c.fileno(), p[0]), b"CONNECT Write.Example:443 HTTP/1.1\r\n\r\n")
ask(lambda c, p: os.writev(c.fileno(), p), b"GET http://me:", hidden, b"@writev.example/", hidden)
ask(lambda c, p: c.sendmsg(p), b"\4\1\0\x16\0\0\0\1", hidden, b"\0sendmsg.example\0")
ask(each, b"\5\1\2", b"\1\2me\7" + hidden, b"\5\1\0\3\x0csend.example\1\xbb")
ask(each, *(bytes([byte]) for byte in b"CONNECT [2001:db8::1]:8443 "))
ask(each, b"\5\1\0", b"\5\1\0\1\xc0\0\2\1\0\x50")
ask(each, b"GET /" + hidden + b" HTTP/1.1\r\n\r\n", b"CONNECT later.example:443 HTTP/1.1\r\n")
ask(each, b"\x16\3\1" + bytes(5000))
one, other = socket.socketpair()
one.send(b"CONNECT pair.example:443 HTTP/1.1\r\n")
"""
CLAIMS = [
    ("http-connect", {"hostname": "write.example", "port": 443}),
    ("http", {"hostname": "writev.example", "port": 80}),
    ("socks4", {"hostname": "sendmsg.example", "port": 22}),
    ("socks5", {"hostname": "send.example", "port": 443}),
    ("http-connect", {"ip": "2001:db8::1", "port": 8443}),
    ("socks5", {"ip": "192.0.2.1", "port": 80}),
]


@pytest.fixture
def ask(user, run, servers):
    """Runs CLIENT against an outsider that reads to the end. Returns the session and the place."""

    def read_all(connection):
        with connection:
            while connection.recv(65536):
                pass

    def ask(kind, **options):
        server = servers.tcp("::1") if kind == "tcp" else servers.unix("/run/proxy.sock")
        server._talk = read_all
        place = f"[::1]:{server.port}" if kind == "tcp" else "/run/proxy.sock"
        command = ["python3", "-ISs", user.write("client.py", CLIENT), place.rpartition(":")[2]]
        return run(command, check=True, **options), place

    return ask


@pytest.mark.also_without_bpf
@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_a_claim_holds_the_host_and_port_and_nothing_else(ask, kind):
    result, place = ask(kind)
    events = result.events.where(kind="proxy")
    if kind == "unix" and "proxy-claims" in result.events.gaps:
        assert ENGINE == "compat" and not events
        return
    assert [(e.at("unmapped.claim.protocol"), e["dst_endpoint"]) for e in events] == CLAIMS
    for event in events:
        assert (event.program, event.outcome, event.rule) == ("python3", "recorded", None)
        assert event.at("unmapped.claim.proxy") == place
        assert event.at("unmapped.picket.flags") == ["claimed"]
    assert "hunter2" not in result.log.read_text()


@sealed_only
def test_a_claim_changes_no_verdict(ask):
    rule = {"id": "team.net", "connect": ["192.0.2.1", "2001:db8::1"], "action": "deny"}
    policy = {"rules": [rule], "dns": {"default": "deny"}, "egress": {"default": "deny"}}
    result, _ = ask("tcp", policy=policy)
    assert len(result.events.where(kind="proxy", outcome="recorded")) == len(CLAIMS)
    assert not [event for event in result.events if event.get("is_alert")]


@sealed_only
def test_claims_are_activity(ask):
    result, _ = ask("tcp", record="violations")
    assert result.events and not result.events.where(kind="proxy")


@sealed_only
def test_claims_are_reported_as_hosts_and_found_by_filters(ask, daemon):
    result, _ = ask("tcp")
    session = ["--session", result.events[0].session]
    text = daemon.cli("report", *session, check=True).stdout
    hosts = text.partition("HOSTS CONTACTED")[2].partition("COMMANDS RUN")[0]
    assert "write.example:443 through a proxy, as claimed by python3" in hosts
    assert "[2001:db8::1]:8443 through a proxy" in hosts
    report = json.loads(ROOT.run([PICKET, "report", "--log", result.log, "--json"]).stdout)
    claimed = [row.get("name") or row["address"] for row in report["hosts"] if row.get("claimed")]
    assert claimed == [to.get("hostname") or to["ip"] for _, to in CLAIMS]

    assert daemon.events(*session, "--type", "proxy") == result.events.where(kind="proxy")
    assert daemon.events(*session, "--host", "send.example").one().target == "send.example"
    assert daemon.events(*session, "--host", "192.0.2.0/24").one().kind == "proxy"


# Landlock lets it read little; bubblewrap hides ~/.ssh and the socket, and makes all read-only.
REFUSED_FIRST = """
    landlock="confine --read /usr --read /run/test --read /dev --"
    $landlock probe "read $HOME/.aws/credentials"
    $landlock probe "cd $HOME; read ./credentials"
    $landlock probe "cd $HOME/.aws; read ./credentials"
    $landlock probe "read $HOME/notes"
    $landlock ls ~/.aws
    bwrap --ro-bind / / --dev /dev --tmpfs ~/.ssh --tmpfs /run/podman sh -c '
        probe "read $HOME/.ssh/id_ed25519"
        probe "read $HOME/.ssh/config"
        probe "append $HOME/.bashrc"
        probe "socket stream /run/podman/podman.sock; connect /run/podman/podman.sock"'
    probe "read $HOME/.aws/credentials"
    true
"""


@pytest.fixture
def refused_first(user, servers):
    for name in (".aws/credentials", ".ssh/id_ed25519", ".ssh/config", ".bashrc", "notes"):
        user.write(name)
    servers.unix("/run/podman/podman.sock")
    user.run(f"probe 'read {user.home}/.aws/credentials; append {user.home}/.bashrc'", check=True)
    return REFUSED_FIRST


def attempts(events, user):
    return [
        (e.rule, e.target.replace(str(user.home), "~"), e.at("unmapped.attempt.error"))
        for e in events.where(kind="attempt")
    ]


def test_attempts_that_a_sandbox_refuses_first_are_recorded_on_request(user, run, refused_first):
    events = run(refused_first, options=["--record-attempts"], check=True).events
    # compat checks a socket's name before the kernel looks it up.
    judged = events.denied.where(rule="sock.runtime")
    assert attempts(events, user) == [
        ("cred.aws", "~/.aws/credentials", "EACCES"),
        ("cred.aws", "~/.aws/credentials", "EACCES"),
        ("cred.ssh", "~/.ssh/id_ed25519", "ENOENT"),
        ("persist.shell", "~/.bashrc", "EROFS"),
        *([] if judged else [("sock.runtime", "/run/podman/podman.sock", "ENOENT")]),
    ]
    for event in events.where(kind="attempt"):
        assert (event.outcome, event["severity_id"], event["status_id"]) == ("recorded", 2, 2)
        assert event.at("unmapped.picket.flags") == ["claimed"] and not event.get("is_alert")
    assert len(events.denied) == 1 + len(judged)
    assert not events.where(kind="finding", rule="cred.ssh")
    assert events[0].at("unmapped.record_attempts")


@sealed_only
def test_a_policy_asks_for_attempts_and_the_report_lists_them(user, run, daemon, refused_first):
    events = run(refused_first, policy={"record_attempts": True}, check=True).events
    session = ["--session", events[0].session]
    text = daemon.cli("report", *session, check=True).stdout.partition("TRIED")[2]
    assert f"fail to read {user.home}/.ssh/id_ed25519: ENOENT" in text
    assert daemon.events(*session, "--path", user.home / ".bashrc").one().kind == "attempt"


def attempt_links(picket):
    """How many links to the tracepoint the collector holds."""
    listing = subprocess.run(
        ["grep", "-rls", "^tp_name:.sys_exit", f"/proc/{picket.daemon.pid}/fdinfo"],
        capture_output=True,
        check=False,
    )
    return len(listing.stdout.split())


@sealed_only
def test_the_program_is_attached_only_while_a_session_asks(user, new_picket):
    picket = new_picket().start_daemon()
    script = "echo; while read -r _; do cat ~/.pgpass 2>/dev/null; echo; done"
    other = picket.start(script, user=user)
    other.readline()
    idle = attempt_links(picket)

    for restart in (False, True):
        asking = picket.start(script, user=user, options=["--record-attempts"])
        asking.readline()
        if restart:
            picket.stop_daemon(9)
            picket.start_daemon()
        wait_for(lambda: attempt_links(picket) == idle + 1, "the link")
        for session in (asking, other):
            session.send()
            session.readline()
        asked = asking.wait_for_event(kind="attempt")
        assert (asked.rule, asked.program) == ("cred.database", "cat")
        asking.finish()
        wait_for(lambda: attempt_links(picket) == idle, "the link to go")

    apply = ["policy", "apply", "--session", other.wait_for_event(kind="lifecycle").session]
    picket.cli(*apply, policy_file({"record_attempts": True}), check=True)
    assert attempt_links(picket) == idle + 1
    other.send()
    other.readline()
    picket.cli(*apply, policy_file({}), check=True)
    assert attempt_links(picket) == idle
    other.finish().events.one(kind="attempt")
