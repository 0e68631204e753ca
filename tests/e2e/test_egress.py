"""Egress by name, and after a secret was read."""

import time
from pathlib import Path

import pytest
from harness.dns_session import outcomes, script
from harness.dns_wire import record, reply, wire

GOOD, OTHER, GOOD6 = "192.0.2.10", "192.0.2.20", "2001:db8::10"
RECORDS = {"good.example": [GOOD, GOOD6], "other.example": [OTHER]}
SELF_ANSWER = f"""
server = udp(connect=False)
server.bind(RESOLVER)
client = sent(udp(), query("good.example"))
asked, peer = server.recvfrom(512)
server.sendto(reply(asked, record("good.example", "{GOOD}")), peer)
assert receive(client).endswith(socket.inet_aton("{GOOD}"))
"""


def only(*allowed, **more):
    return {"egress": {"default": "deny", "allow": list(allowed)} | more}


@pytest.fixture
def sites(servers):
    return [servers.tcp(host, port) for host in (GOOD, OTHER, GOOD6) for port in (443, 80)]


def answering(servers, *records):
    return servers.udp(port=53, respond=lambda asked: reply(asked, *records))


def test_an_allowed_name_opens_its_addresses_on_its_port(run, user, servers, sites):
    servers.dns(records=RECORDS)
    command = script(f"""
print("unasked", reach("{GOOD}", 443))
print("name", reach("good.example", 443))
print("address", reach("{GOOD}", 443))
print("ipv6", reach("{GOOD6}", 443))
print("port", reach("good.example", 80))
print("other", reach("other.example", 443))""")
    assert set(outcomes(user.run(command)).values()) == {"ok"}
    result = run(command, policy=only("good.example:443"))
    refused = dict.fromkeys(["unasked", "port", "other"], "EPERM")
    assert outcomes(result) == dict.fromkeys(["name", "address", "ipv6"], "ok") | refused
    connects = result.events.where(kind="connect")
    names = {(event.target, event.outcome, event.at("dst_endpoint.hostname")) for event in connects}
    assert {(GOOD, "recorded", "good.example"), (OTHER, "denied", "other.example")} <= names
    assert {event.rule for event in result.events.denied} == {"net.egress"}


@pytest.mark.sealed_only
def test_an_answer_opens_nothing_for_another_session(run, start, servers, sites):
    servers.dns(records=RECORDS)
    policy = only("*.example")
    first = start(script("print(reach('good.example', 80)); input()"), policy=policy)
    assert first.readline() == "ok"
    assert run(script(f"print(reach('{GOOD}', 80))"), policy=policy).stdout == "EPERM\n"
    first.finish("\n", check=True)


@pytest.mark.sealed_only
def test_the_connect_that_follows_at_once_never_loses_a_race(run, servers):
    hosts = [f"203.0.113.{number}" for number in range(1, 41)]
    for host in hosts:
        servers.tcp(host, 443)
    servers.dns(records={f"h{at}.good.example": [host] for at, host in enumerate(hosts)}, ttl=0)
    command = script(f"""
for at, host in enumerate({hosts}):
    (ask_tcp if at % 2 else ask)(f"h{{at}}.good.example")
    print(reach(host, 443))""")
    policy = only("*.good.example:443") | {"dns": {"allow": ["*.good.example"]}}
    assert run(command, policy=policy).stdout.split() == ["ok"] * len(hosts)


@pytest.mark.sealed_only
def test_aliases_are_followed_and_unrelated_records_are_not(run, servers, sites):
    chain = [("good.example", "a.cdn.test"), ("a.cdn.test", "b.cdn.test"), ("b.cdn.test", GOOD)]
    answering(servers, record("other.test", OTHER), *(record(*link) for link in chain))
    code = f"ask('good.example'); print(reach('{GOOD}', 443), reach('{OTHER}', 443))"
    assert run(script(code), policy=only("good.example:443")).stdout == "ok EPERM\n"


@pytest.mark.sealed_only
def test_an_address_closes_when_the_shortest_ttl_of_its_chain_ends(start, servers, sites):
    answering(servers, record("good.example", "cdn.test", ttl=2), record("cdn.test", GOOD, 3600))
    code = f"""
import time
ask("good.example")
print(reach("{GOOD}", 443))
while reach("{GOOD}", 443) == "ok":
    time.sleep(0.1)
ask("good.example")
print(reach("{GOOD}", 443))"""
    started = time.monotonic()
    result = start(script(code), policy=only("good.example:443", min_ttl=3)).finish(check=True)
    assert result.stdout.split() == ["ok", "ok"] and time.monotonic() - started >= 3


@pytest.mark.sealed_only
def test_an_answer_never_opens_a_guarded_address(run, servers, sites):
    servers.dns(records={"good.example": [GOOD, OTHER]})
    policy = only("good.example:443") | {"rules": [{"id": "team.vault", "connect": [OTHER]}]}
    code = f"ask('good.example'); print(reach('{GOOD}', 443), reach('{OTHER}', 443))"
    result = run(script(code), policy=policy)
    assert result.stdout == "ok EPERM\n" and result.events.denied.one().rule == "team.vault"


@pytest.mark.sealed_only
@pytest.mark.parametrize("fault", ["none", "server", "id", "question"])
def test_only_the_resolvers_answer_to_the_question_counts(run, servers, sites, fault):
    def respond(asked):
        asked = b"\xff\xff" + asked[2:] if fault == "id" else asked
        asked = asked.replace(wire("evil.example"), wire("good.example"))
        return reply(asked, record("good.example", GOOD))

    host = "127.0.0.2" if fault == "server" else "127.0.0.1"
    servers.udp(host, 53, respond)
    name = "evil.example" if fault == "question" else "good.example"
    code = f"ask('{name}', ('{host}', 53)); print(reach('{GOOD}', 443))"
    result = run(script(code), policy=only("good.example:443"), check=True)
    assert result.stdout == ("ok\n" if fault == "none" else "EPERM\n")


@pytest.mark.sealed_only
def test_an_answer_in_a_members_own_network_opens_nothing(run, servers, sites):
    servers.dns(records=RECORDS)
    inside = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    code = f"""
import subprocess
subprocess.run({inside + script(SELF_ANSWER)}, check=True)
print(reach("{GOOD}", 443), reach("good.example", 443))"""
    assert run(script(code), policy=only("good.example:443")).stdout == "EPERM ok\n"


@pytest.mark.sealed_only
def test_a_member_cannot_answer_its_own_question(run, user, sites):
    command = script(f"{SELF_ANSWER}print(reach('{GOOD}', 443))")
    # As in a container, where any user may bind port 53. The setting is the seal's own.
    setting = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")
    before = setting.read_text()
    setting.write_text("0")
    try:
        assert user.run(command).stdout == "ok\n"
        assert run(command, policy=only("good.example:443")).stdout == "EPERM\n"
    finally:
        setting.write_text(before)


@pytest.mark.parametrize("action", ["deny", pytest.param("alert", marks=pytest.mark.sealed_only)])
def test_a_new_destination_after_a_secret_was_read(run, user, servers, sites, action):
    moved = servers.tcp("192.0.2.11", 443).host
    hosts = iter([GOOD, moved])
    servers.udp(port=53, respond=lambda asked: reply(asked, record("good.example", next(hosts))))
    user.write("project/.env")
    command = script(f"""
ask("good.example")
print("before", reach("{GOOD}", 443))
open("project/.env").close()
print("again", reach("{GOOD}", 443))
ask("good.example")
print("moved", reach("{moved}", 443))
print("new", reach("{OTHER}", 443))""")
    result = run(command, policy={"egress": {"after_exposure": action}})
    new = "EPERM" if action == "deny" else "ok"
    assert outcomes(result) == {"before": "ok", "again": "ok", "moved": "ok", "new": new}
    assert result.events.one(kind="connect", rule="net.egress.after-exposure").target == OTHER


@pytest.mark.sealed_only
def test_a_connect_bears_the_name_that_its_process_asked_for(run, servers, sites):
    servers.dns(default=[GOOD])
    command = script(f"""
import subprocess
ask("first.example")
if not os.fork():
    ask("second.example")
    reach("{GOOD}", 80)
    os._exit(0)
os.wait()
reach("{GOOD}", 443)
subprocess.run(["bash", "-c", "(true <>/dev/tcp/{GOOD}/81); true"])""")
    connects = run(command).events.where(kind="connect")
    names = {e.at("dst_endpoint.port"): e.at("dst_endpoint.hostname") for e in connects}
    assert names == {80: "second.example", 443: "first.example", 81: None}


@pytest.mark.sealed_only
def test_a_new_name_at_a_known_address_is_a_new_destination(run, user, servers, sites):
    servers.dns(default=[GOOD])
    user.write("project/.env")
    command = script("""
reach("good.example", 443)
open("project/.env").close()
reach("evil.example", 443)
reach("good.example", 443)""")
    alert = run(command).events.one(kind="connect", rule="net.egress.after-exposure")
    assert alert.at("dst_endpoint.hostname") == "evil.example"
