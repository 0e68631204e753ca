"""Docker's resolver, which a NAT rule moves off port 53. tests/e2e/containers has the real one."""

from harness.dns_session import outcomes, script

ASK_EACH = """
for host, port in {places}:
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        print(f"{{host}}:{{port}}", outcome(sender.sendto, query("else.example"), (host, port)))
"""


def test_its_high_ports_are_read_as_dns_and_no_others(run, user):
    places = [("127.0.0.11", 40053), ("127.0.0.11", 8053), ("127.0.0.12", 40053)]
    command = script(ASK_EACH.format(places=places))
    assert list(outcomes(user.run(command)).values()) == ["ok", "ok", "ok"]
    result = run(command, policy={"dns": {"deny": ["else.example"]}})
    assert list(outcomes(result).values()) == ["EPERM", "ok", "ok"]
    assert result.events.denied.one().target == "else.example"
