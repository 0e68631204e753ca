"""Audit, learn, test, enforce."""

import json

import pytest
from harness import PICKET, ROOT


@pytest.mark.one_guest
@pytest.mark.thorough("6.12")
def test_after_learning_the_same_work_passes_and_a_new_host_is_refused(run, user, servers):
    known, new = servers.tcp("192.0.2.10", 8080), servers.tcp("192.0.2.11", 8080)
    resolver = servers.dns(records={"api.example.org": [known.host], "new.example": [new.host]})
    work = ["curl", "-sS4", "http://api.example.org:8080/"]
    stray = f"curl -sS4 http://new.example:8080/; curl -sS http://{new.host}:8080/"
    assert user.run(stray).stdout == "stand-in\n" * 2

    audit = run(work, mode="audit", check=True)
    learned = user.run([PICKET, "policy", "learn", "--log", audit.log], check=True)
    policy = user.write("learned.yaml", learned.stdout)
    tested = user.run([PICKET, "policy", "test", policy, "--log", audit.log], check=True)

    assert '"api.example.org:8080"' in learned.stdout
    assert tested.stdout.endswith("Newly denied: nothing\nNewly allowed: nothing\n")
    again = run(work, policy=policy, check=True)
    assert again.stdout == "stand-in\n"
    assert "picket: denied" not in again.stderr

    resolver.names.clear()
    refused = run(stray, policy=policy)
    assert refused.stdout == ""
    assert {"dns.name", "net.egress"} <= {e.rule for e in refused.events.denied}
    assert (resolver.names, new.connections) == ([], 2)


@pytest.mark.sealed_only
def test_a_denied_read_is_learned_only_when_asked(daemon, run, user):
    secret = user.write(".aws/credentials")
    session = run(["head", secret], mode="audit", check=True).events[0].session

    def learn(*options):
        result = daemon.cli("policy", "learn", "--session", session, *options, check=True)
        return user.write("learned.yaml", result.stdout)

    assert run(["head", secret], policy=learn()).events.denied
    policy = learn("--allow", "cred.aws")
    assert run(["head", secret], policy=policy).stdout == "decoy\n"
    assert run(["cat", secret], policy=policy).events.denied

    tested = daemon.cli("policy", "test", policy, "--session", session, "--json", check=True)
    (change,) = json.loads(tested.stdout)["newly_allowed"]
    assert (change["rule"], change["action"]) == ("cred.aws", f"read {secret}")


@pytest.mark.sealed_only
def test_a_tunnel_is_not_learned(run, user, servers):
    resolver = servers.dns()
    script = """getent hosts pypi.org
        for i in $(seq 40); do getent hosts $(echo $i | sha1sum | cut -c1-20).t.example.com; done
    """

    audit = run(script, policy={"dns": {"tunnel": "off"}})
    learned = user.run([PICKET, "policy", "learn", "--log", audit.log], check=True)

    assert len(set(resolver.names)) == 41
    listed = [line for line in learned.stdout.splitlines() if line.startswith("    - ")]
    assert [line.split('"')[1] for line in listed] == ["pypi.org"]
    assert "left out" in learned.stderr


@pytest.mark.one_guest
def test_the_candidates_verdicts_are_the_kernels(run, user, servers):
    server = servers.tcp("192.0.2.12")
    user.write(".env")
    user.write(".env.example")
    script = f"cat .env .env.example; curl -s http://{server.host}:{server.port}/"
    rules = [{"id": "cred.dotenv", "action": "deny"}, {"id": "team.db", "connect": [server.host]}]
    candidate = {"version": 1, "extends": "default", "rules": rules}
    policy = user.write("candidate.yaml", json.dumps(candidate))

    before = run(script, check=True)
    tested = user.run([PICKET, "policy", "test", policy, "--log", before.log, "--json"], check=True)
    after = run(script, policy=policy)

    predicted = [(c["rule"], c["program"]) for c in json.loads(tested.stdout)["newly_denied"]]
    denied = [(e.rule, e.program) for e in after.events.denied if e["severity_id"] > 1]
    assert predicted == denied == [("cred.dotenv", "cat"), ("team.db", "curl")]


@pytest.mark.one_guest
def test_a_read_that_no_rule_named_is_recorded_and_judged(run, user):
    notes = user.write("notes.txt")
    rules = [{"id": "team.notes", "file": [str(notes)]}]
    policy = user.write(
        "new.yaml", json.dumps({"version": 1, "extends": "default", "rules": rules})
    )

    log = run(["cat", notes], check=True).log
    tested = user.run([PICKET, "policy", "test", policy, "--log", log, "--json"], check=True)

    (change,) = json.loads(tested.stdout)["newly_denied"]
    assert (change["rule"], change["action"]) == ("team.notes", f"read {notes}")


@pytest.mark.no_kernel
@pytest.mark.parametrize("command", [["learn"], ["test", "--profile", "default"]])
def test_an_empty_record_is_an_error(tmp_path, command):
    log = tmp_path / "empty.jsonl"
    log.write_text("")

    result = ROOT.run([PICKET, "policy", *command, "--log", log])

    assert (result.status, result.stdout) == (125, "")
    assert "no session" in result.stderr
