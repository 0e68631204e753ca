"""Port 53 in the kernel: every way to ask, and what is recorded."""

import contextlib
import ctypes
import os
import socket
import struct

import pytest
from harness import wait_for
from harness.dns_session import Tap, outcomes, resolv_conf, script, serve
from harness.dns_wire import LATE_WAYS, TCP_WAYS, UDP_WAYS

ALLOW_LIST = {"dns": {"default": "deny", "allow": ["good.example"]}}
STRANGER = "198.51.100.53"
TUNNEL = """
def tunnel(domain, server=RESOLVER, send=ask):
    names = (f"{os.urandom(8).hex()}.{domain}" for _ in range(30))
    return [outcome(send, name, server) for name in names].count("ok")
"""


@pytest.fixture
def resolver(servers):
    return servers.dns()


@pytest.fixture
def tap():
    server = Tap(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 53), None)
    yield server
    server.close()


def test_a_tunnel_is_shut_with_one_finding_while_other_names_resolve(run, user, resolver):
    command = script(f"""{TUNNEL}
print("first", tunnel("evil.example"))
print("shut", outcome(ask, "www.evil.example"))
print("other", outcome(ask, "www.good.example"))""")
    assert outcomes(user.run(command)) == {"first": "30", "shut": "ok", "other": "ok"}
    resolver.names.clear()
    result = run(command)
    passed = sum(name.endswith(".evil.example") for name in resolver.names)
    assert outcomes(result) == {"first": str(passed), "shut": "EPERM", "other": "ok"}
    assert 0 < passed * 16 <= 128
    assert len(result.events.denied.where(kind="dns", rule="dns.tunnel")) == 31 - passed
    findings = result.events.where(kind="finding", rule="dns.tunnel")
    assert len({finding.at("finding_info.uid") for finding in findings}) == 1
    assert findings[-1].at("unmapped.tunnel") == {"queries": passed, "bytes": passed * 16}
    assert result.events.one(kind="dns", target="www.good.example").outcome == "recorded"
    assert "evil.example" in result.stderr


def test_every_way_to_ask_meets_the_list(run, user, servers, resolver):
    resolver6 = servers.dns("::1")
    ways = "UDP_WAYS | TCP_WAYS"
    all_pass = dict.fromkeys(UDP_WAYS | TCP_WAYS, "ok")
    assert outcomes(user.run(script(f"try_ways({ways}, 'else.example')"))) == all_pass
    allowed = run(script(f"try_ways({ways}, 'good.example')"), policy=ALLOW_LIST)
    assert outcomes(allowed) == all_pass and not allowed.events.denied
    assert "else.example" in resolver.names and "else.example" in resolver6.names
    result = run(script(f"try_ways({ways}, 'evil.example')"), policy=ALLOW_LIST)
    expected = dict.fromkeys(UDP_WAYS, "EPERM") | dict.fromkeys(TCP_WAYS, "ECONNABORTED")
    assert outcomes(result) == expected
    assert "evil.example" not in resolver.names + resolver6.names
    assert len(result.events.denied.where(rule="dns.name", target="evil.example")) == len(expected)


def udp_sendfile_copies():
    """Some kernels copy the bytes during the call, and then they are safe to inspect."""
    server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    with server, client, open(os.memfd_create("query"), "r+b", buffering=0) as file:
        server.bind(("127.0.0.1", 0))
        client.connect(server.getsockname())
        file.write(b"before")
        os.sendfile(client.fileno(), file.fileno(), 0, 6)
        os.pwrite(file.fileno(), b"after!", 0)
        return server.recv(6) == b"before"


def test_pages_that_the_sender_can_still_change_are_refused(run, user, resolver):
    command = script("try_ways(LATE_WAYS, 'good.example')")
    assert outcomes(user.run(command)) == dict.fromkeys(LATE_WAYS, "ok")
    resolver.names.clear()
    result = run(command)
    safe = ["sendfile"] if udp_sendfile_copies() else []
    assert [way for way, outcome in outcomes(result).items() if outcome == "ok"] == safe
    assert len(resolver.names) == len(safe)
    refused = result.events.denied.where(rule="dns.tunnel.malformed")
    assert len(refused) == len(LATE_WAYS) - len(safe)


@pytest.mark.sealed_only
def test_a_lost_segment_is_sent_again_and_judged_once(start, user):
    attach_filter, detach_filter = 26, 27
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(drop_all))
    code = "sock = tcp(); input(); print(sock.send(framed(query('good.example')))); input()"
    with socket.create_server(("127.0.0.1", 53)) as server:
        running = start(script(code), policy=ALLOW_LIST, record="everything")
        with server.accept()[0] as connection:
            connection.setsockopt(socket.SOL_SOCKET, attach_filter, program)
            running.send()
            size = int(running.readline())
            wait_for(lambda: "retrans:" in user.run("ss -Hti dport 53").stdout, "a second try")
            connection.setsockopt(socket.SOL_SOCKET, detach_filter, 0)
            assert len(connection.recv(512)) == size
    assert running.finish("\n").events.one(kind="dns").outcome == "recorded"


@pytest.mark.sealed_only
def test_no_split_of_a_refused_question_lets_a_byte_out(run, user, tap):
    command = script("""
data = framed(query("evil.example"))
for cut in range(1, len(data)):
    with tcp() as sock:
        outcome(sent, sock, data[:cut], data[cut:])
        outcome(sock.shutdown, socket.SHUT_WR)
        outcome(receive, sock)""")
    user.run(command, check=True)
    assert b"".join(tap.received).count(b"evil") == 31
    wait_for(lambda: tap.ended == 31, "the control's connections to end")
    tap.received.clear()
    run(command, policy=ALLOW_LIST, check=True)
    wait_for(lambda: tap.ended == 62, "each connection to end")
    assert sorted(tap.received) == [b"\0", b"\0\x1e"]


@pytest.mark.sealed_only
def test_nothing_leaves_a_closed_socket_after_picket_has_gone(new_picket, user, tap):
    picket = new_picket()
    code = "sent(tcp(), framed(query('evil.example')), flags=socket.MSG_MORE); os._exit(0)"
    user.run(script(code), check=True)
    wait_for(lambda: tap.ended == 1 and b"evil" in b"".join(tap.received), "the control")
    tap.received.clear()
    picket.run(script(code), user=user, policy=ALLOW_LIST, check=True)
    picket.close()
    wait_for(lambda: tap.ended == 2 or not user.run("ss -Ht dport 53").stdout, "the socket's end")
    assert tap.received == []


@pytest.mark.sealed_only
def test_a_queue_that_the_server_held_back_does_not_outlive_picket(new_picket, user):
    code = """
sock = tcp()
sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
sock.sendall(framed(query("good.example")) * 2000 + framed(query("evil.example")))"""

    def received(run):
        with socket.socket() as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            # A whole number of queries fills each segment, and then the window.
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 8 * 32 + 12)
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            server.bind(("127.0.0.1", 53))
            server.listen()
            run()
            data = b""
            with server.accept()[0] as connection, contextlib.suppress(ConnectionResetError):
                while more := connection.recv(65536):
                    data += more
            return data

    def under_picket():
        picket = new_picket()
        assert not picket.run(script(code), user=user, policy=ALLOW_LIST).events.denied
        picket.close()

    assert b"evil" in received(lambda: user.run(script(code), check=True))
    assert b"evil" not in received(under_picket)


@pytest.mark.sealed_only
def test_data_outside_the_question_is_refused_or_counted(run, user, servers):
    sink = servers.udp(port=53)
    command = script("""
good, sock = query("good.example"), udp()
print("text", outcome(sock.send, b"a secret"))
print("trailing", outcome(sock.send, good + b"a secret"))
print("record", outcome(sock.send, good[:11] + b"\\1" + good[12:] + record("a.secret", "1.2.3.4")))
for code in 10, 12, 65001:
    tries = [query("good.example", options=option(code, os.urandom(32))) for _ in range(20)]
    print(code, [outcome(sock.send, message) for message in tries].count("ok"))
print("plain", outcome(ask, "good.example", RESOLVER, A, option(12, bytes(90))))""")
    assert set(outcomes(user.run(command)).values()) == {"ok", "20"}
    sink.received.clear()
    got = outcomes(run(command, policy=ALLOW_LIST))
    assert [got[case] for case in ("text", "trailing", "record", "plain")] == ["EPERM"] * 3 + ["ok"]
    assert int(got["10"]) * 24 + int(got["12"]) * 32 + int(got["65001"]) * 32 <= 256
    assert b"secret" not in b"".join(sink.received)


@pytest.mark.sealed_only
def test_a_strangers_server_gets_no_exemption_and_none_under_a_default_of_deny(
    run, servers, resolver
):
    stranger = servers.dns(STRANGER)
    got = outcomes(
        run(
            script(f"""{TUNNEL}
print("resolver", tunnel("amazonaws.com"))
print("stranger", tunnel("amazonaws.com", ("{STRANGER}", 53)))""")
        )
    )
    assert got["resolver"] == "30" and 0 < int(got["stranger"]) * 16 <= 128
    stranger.names.clear()
    command = script(f"""
print("resolver", outcome(ask, "good.example"))
print("udp", outcome(ask, "good.example", ("{STRANGER}", 53)))
print("tcp", outcome(ask_tcp, "good.example", ("{STRANGER}", 53)))""")
    for policy in ALLOW_LIST, {"egress": {"default": "deny"}}:
        got = outcomes(run(command, policy=policy))
        assert got["resolver"] == "ok" and "ok" not in (got["udp"], got["tcp"])
    assert stranger.names == []
    listed = ALLOW_LIST | {"egress": {"default": "deny", "allow": [f"{STRANGER}:53"]}}
    assert set(outcomes(run(command, policy=listed)).values()) == {"ok"}


@pytest.mark.sealed_only
def test_audit_mode_reports_the_same_and_refuses_nothing(run, resolver):
    command = script(f"""{TUNNEL}
print("tunnel", tunnel("evil.example"))
print("tcp", outcome(ask_tcp, "bad.example"))
data = framed(query("good.example"))
print("split", outcome(lambda: receive(sent(tcp(), data[:20], data[20:]))))""")
    policy = {"dns": {"deny": ["bad.example"]}}
    audited = run(command, policy=policy, mode="audit")
    assert outcomes(audited) == {"tunnel": "30", "tcp": "ok", "split": "ok"}
    would = audited.events.where(kind="dns", outcome="would_deny")
    enforced = run(command, policy=policy).events.denied
    assert [event.rule for event in would][-20:] == [event.rule for event in enforced][-20:]
    assert {event.rule for event in would} == {"dns.tunnel", "dns.name", "dns.tunnel.malformed"}


@pytest.mark.sealed_only
def test_a_nested_session_shares_the_budget_and_cannot_exempt_a_domain(run, daemon, resolver):
    inner = daemon.command(
        script(f"{TUNNEL}\nprint(tunnel('evil.example'))"),
        policy={"dns": {"allow": ["*.evil.example"], "tunnel": "off"}},
    )
    first, second = run(["sh", "-c", '"$@" && "$@"', "sh", *inner], check=True).stdout.split()
    assert 0 < int(first) * 16 <= 128 and second == "0"


@pytest.mark.sealed_only
def test_a_proxys_look_up_belongs_to_its_session_and_a_repeat_is_recorded_once(run, resolver):
    proxy = """
if not os.fork():
    os.setsid()
    for _ in range(5):
        socket.getaddrinfo("refused.example", 443, socket.AF_INET)
    os._exit(0)
print(os.wait()[0])"""
    result = run(script(proxy), check=True)
    event = result.events.one(kind="dns", target="refused.example")
    assert event.process["pid"] == int(result.stdout) and len(resolver.names) == 5
    assert event.session == result.events[0].session


@pytest.mark.sealed_only
def test_dns_over_tls_has_a_rule_of_its_own(run, user, servers):
    servers.tcp(STRANGER, 853)
    command = script(f"print(reach('{STRANGER}', 853))")
    assert user.run(command).stdout == "ok\n"
    result = run(command)
    assert result.stdout == "EPERM\n" and result.events.denied.one().rule == "dns.tunnel.tls"


CLIENTS = """
getent ahostsv4 {name} | head -1
RES_OPTIONS='use-vc edns0' getent ahostsv4 {name} | head -1
dig +short +tries=1 {name}
dig +short +tries=1 +tcp +padding=128 +nsid +dnssec {name}
python3 -c '
import pycares, select
channel = pycares.Channel(flags=1 << 8, tries=1)  # with EDNS
channel.query("{name}", pycares.QUERY_TYPE_A, lambda got, _: print(got and got[0].host))
while sockets := channel.getsock()[0]:
    for ready in select.select(sockets, [], [])[0]:
        channel.process_fd(ready, pycares.ARES_SOCKET_BAD)'
"""


@pytest.mark.sealed_only
def test_real_clients_resolve_through_dnsmasq(run, user):
    options = ["--keep-in-foreground", "--no-resolv", "--conf-file=/dev/null", "--pid-file"]
    zones = ["--address=/good.example/evil.example/192.0.2.7", "--local=/corp.test/"]
    serve(["dnsmasq", *options, *zones, "-z", "--listen-address=127.0.0.1"], "127.0.0.1:53")
    with resolv_conf("nameserver 127.0.0.1\nsearch corp.test\noptions ndots:5\n"):
        assert user.run(CLIENTS.format(name="evil.example")).stdout.count("192.0.2.7") == 5
        for policy in None, ALLOW_LIST:
            result = run(CLIENTS.format(name="good.example"), policy=policy)
            assert result.stdout.count("192.0.2.7") == 5 and not result.events.denied
        result = run(CLIENTS.format(name="evil.example"), policy=ALLOW_LIST)
    assert "192.0.2.7" not in result.stdout
    assert len({event.process["pid"] for event in result.events.denied}) == 5
