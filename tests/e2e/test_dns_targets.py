"""The tunnel scoring's targets, by `policy test --dns`, and that the kernel agrees with it."""

import itertools
import statistics

import pytest
from harness import PICKET, ROOT, dns_streams, shared_path
from harness.dns_session import script
from harness.dns_streams import Query, leaked, refused, replay


def let_through(streams):
    """Returns the subdomain bytes that each stream got out. Every stream must be caught."""
    verdicts = replay(PICKET, streams)
    assert [name for name in streams if "deny\tdns.tunnel" not in verdicts[name]] == []
    return [leaked(streams[name], verdicts[name]) for name in streams]


def denied(streams):
    return refused(streams, replay(PICKET, streams))


@pytest.mark.no_kernel
def test_public_tunnels_are_cut_off_early():
    sizes = let_through(dns_streams.public_tunnels(shared_path("dns")))
    assert len(sizes) == 11 and statistics.median(sizes) <= 128 and max(sizes) <= 512


@pytest.mark.no_kernel
def test_public_benign_names_pass():
    timed, lists = dns_streams.public_benign(shared_path("dns"), range(5))
    assert len(timed) == 56 and denied(timed) == []
    assert len(denied(lists)) * 10_000 <= sum(map(len, lists.values()))
    assert denied({name: lists[name] for name in lists if "aws" in name}) == []


@pytest.mark.no_kernel
def test_tunnels_of_other_shapes_are_cut_off_early_at_any_pace():
    sizes = let_through(dns_streams.made_tunnels(1))
    assert statistics.median(sizes) <= 128 and max(sizes) <= 512


@pytest.mark.no_kernel
def test_spreading_over_many_domains_gains_little():
    streams = dns_streams.spread_tunnels(1)
    common = [name for name in streams if not name.startswith(("words", "letters"))]
    sizes = let_through({name: streams[name] for name in common if "small" not in name})
    assert statistics.median(sizes) <= 384 and max(sizes) <= 768


@pytest.mark.no_kernel
def test_generated_hosts_search_suffixes_and_reverse_names_are_no_tunnel():
    assert denied(dns_streams.made_benign(1)) == []


@pytest.mark.no_kernel
def test_each_stream_is_a_session_even_when_they_are_interleaved():
    rows = [f"{stream}\t\t\t{at:032x}.evil.example\n" for at in range(9) for stream in "ab"]
    result = ROOT.run([PICKET, "policy", "test", "--dns", "-"], "".join(rows), check=True)
    assert result.stdout.splitlines() == ["allow"] * 6 + ["deny\tdns.tunnel"] * 12


@pytest.mark.no_kernel
def test_a_policy_is_used_and_a_bad_row_gives_no_verdicts(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("version: 1\nextends: default\ndns: {default: deny, allow: [pypi.org]}")
    streams = {"one": [Query("pypi.org"), Query("example.com")]}
    assert replay(PICKET, streams, "--policy", policy) == {"one": ["allow", "deny\tdns.name"]}
    result = ROOT.run([PICKET, "policy", "test", "--dns", "-"], "pypi.org\na..b\n")
    assert (result.status, result.stdout) == (125, "")
    assert ":2: the name has an empty label" in result.stderr


SENDER = """
import sys
sock = udp()
for line in sys.stdin:
    name, kind = line.split()
    print("allow" if outcome(sock.send, query(name, int(kind))) == "ok" else "deny")
"""


def assert_agreement(run, streams):
    expected = replay(PICKET, streams)
    for name, queries in streams.items():
        lines = "".join(f"{query.name} {query.type or 1}\n" for query in queries)
        verdicts = run(script(SENDER), input=lines, check=True).stdout.split()
        assert verdicts == [line.split()[0] for line in expected[name]], name


def test_the_kernel_agrees_on_a_mixed_session(run, servers):
    servers.udp(port=53, respond=lambda _: None)
    tunnels = dns_streams.made_tunnels(2)
    shapes = ["hex-16-fast", "base64-32-text-fast", "numbers-one-byte-fast", "words-3-fast"]
    parts = [stream[:60] for stream in dns_streams.made_benign(2).values()] + [
        [Query(query.name.replace("tunnel-", f"t{at}-")) for query in tunnels[shape][:40]]
        for at, shape in enumerate(shapes)
    ]
    mixed = [*itertools.chain(*parts), *dns_streams.spread_tunnels(2)["hex-8"][:60]]
    assert 100 < len(denied({"mixed": mixed})) < 200
    assert_agreement(run, {"mixed": mixed})


@pytest.mark.sealed_only
def test_the_kernel_agrees_on_the_public_data(run, servers):
    servers.udp(port=53, respond=lambda _: None)
    timed, lists = dns_streams.public_benign(shared_path("dns"), [0])
    tunnels = dns_streams.public_tunnels(shared_path("dns"))
    assert_agreement(run, tunnels | dict([*timed.items()][::12] + [*lists.items()][::30]))
