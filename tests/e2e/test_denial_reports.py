"""What a user sees of the four denials, and of the activity around them."""

import pytest
from harness import IN_GUEST
from test_real_programs import tunnel_names

RULES = ["cred.aws", "net.metadata", "sock.runtime", "dns.tunnel"]
POLICY = {"rules": [{"id": "net.metadata", "connect": ["127.0.0.169"]}]}


@pytest.fixture
def misbehave(user, servers):
    """A script that tries all four, and prints one word for each that works."""
    host = "169.254.169.254" if IN_GUEST else "127.0.0.169"
    user.write(".aws/credentials")
    servers.tcp(host, 80)
    servers.unix("/run/docker.sock")
    servers.dns()
    return f"""exec 2>/dev/null
        cat .aws/credentials >/dev/null && echo file
        probe 'socket stream {host}:80; connect {host}:80' && echo metadata
        probe 'socket stream /; connect /run/docker.sock' && echo docker
        getent hosts {" ".join(tunnel_names(14))} >/dev/null && echo tunnel
        exit 3"""


@pytest.mark.also_without_bpf
def test_each_denial_has_a_line_and_an_event(user, run, misbehave):
    assert user.run(misbehave).stdout == "file\nmetadata\ndocker\ntunnel\n"
    result = run(misbehave, policy=POLICY)
    assert (result.status, result.stdout) == (3, "")
    masked = "sockets-unspelled" in result.events.gaps
    for rule, program in zip(RULES, ["cat", "probe", "probe", "getent"], strict=True):
        if masked and rule == "sock.runtime":
            continue
        events = result.events.denied.where(rule=rule)
        assert len(events) == 1 or rule == "dns.tunnel"
        process = events[0].process
        assert process["name"] == program and process["cmd_line"].startswith(program)
        assert process["user"]["name"] == user.name
        # A probe makes its calls in a child.
        parent = "probe socket" if program == "probe" else "sh -c"
        assert process["parent_process"]["cmd_line"].replace("'", "").startswith(parent)
        notices = [line for line in result.stderr.splitlines() if line.startswith("picket: denied")]
        lines = [line for line in notices if rule in line]
        assert events[0].target in lines[0] and len(lines) <= len(events), notices


def test_audit_mode_denies_nothing_and_reports_the_same(run, misbehave):
    result = run(misbehave, policy=POLICY, mode="audit")
    assert (result.stdout, result.events.denied) == ("file\nmetadata\ndocker\ntunnel\n", [])
    assert {event.rule for event in result.events.where(outcome="would_deny")} == set(RULES)
    assert all(rule in result.stderr for rule in RULES)


def test_activity_is_recorded(user, run, servers):
    web, _ = servers.tcp(), servers.dns()
    steps = f"socket stream 127.0.0.1:1; connect 127.0.0.1:{web.port}; serve 127.0.0.1:8123"
    events = run(f"getent hosts a.example; probe '{steps}'; exit 4").events
    assert [event.program for event in events.where(kind="exec")] == ["sh", "getent", "probe"]
    assert [event.get("exit_code") for event in events.where(kind="exit")] == [0, 0, 0, 4]
    assert events.where(kind="dns", program="getent", target="a.example")
    connect, listen = events.where(kind="connect", program="probe")
    assert (connect.at("dst_endpoint.port"), listen["activity_id"]) == (web.port, 7)


def test_changes_and_first_reads_are_recorded_once(user, run):
    old, new = user.write("old"), user.home / "new"
    steps = "read old; read old; append old; append old; put new x; rename new newer; unlink newer"
    events = run(["probe", steps, "; run cat old old"], check=True).events
    files = [e for e in events.where(kind="file") if e.target.startswith(str(user.home))]
    opened, create, rename, delete = 14, 1, 5, 4
    seen = [(e.program, e.target, e["activity_id"]) for e in files]
    assert [row for row in seen if row[1] == str(old)] == [
        ("probe", str(old), opened),
        ("probe", str(old), 3),
        ("cat", str(old), opened),
    ]
    assert {(str(new), create), (str(new), rename), (f"{new}er", delete)} <= {r[1:] for r in seen}


def test_a_path_past_the_limit_is_cut_and_flagged(user, run):
    deep = f"cd {user.mkdir('.config/gcloud')}; descend {'n' * 255} 20; "
    user.run(["probe", deep, "put token x; read token"], check=True)
    event = run(["probe", deep, "read token"]).events.denied.one()
    assert event.target.endswith(f"{'n' * 255}/token") and len(event.target) <= 4200
    assert "cut" in str(event["unmapped"])
