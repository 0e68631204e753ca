"""Events as ECS: the schema, the mapping, and the ways to ask for it."""

import json
import signal

import incidents
import pytest
from harness import PICKET, ROOT, Event, shared_path, wait_for
from harness.ecs import Checker
from harness.recover import recover
from sessions import READER, ask, config_file, ready
from stories import ESCAPES, MARKUP

pytestmark = pytest.mark.sealed_only

TYPES = """exec exit file connect listen unix dns operation finding start stop policy heartbeat
status loss checkpoint tool-call proxy attempt""".split()


@pytest.fixture(scope="module")
def record():
    return incidents.record()


@pytest.fixture
def checker():
    return Checker(shared_path("formats/ecs/ecs-9.4.0-fields.tsv"))


def parse(text):
    return [Event(json.loads(line)) for line in text.split("\n")[:-1]]


def test_recorded_events_of_every_type_fit_the_schema(record, checker):
    assert {event.at("event.code") for event in record.ecs} >= set(TYPES)
    assert {fault for event in record.ecs for fault in checker.faults(event)} == set()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"process": {"image": "x"}}, "process.image is not an ECS field"),
        ({"process": {"pid": "1"}}, "process.pid is not of type long"),
        ({"process": {"args": "x"}}, "process.args must be an array"),
        ({"destination": {"ip": "docs.example"}}, "destination.ip is not of type ip"),
        ({"event": {"kind": "finding"}}, "event.kind may not be finding"),
        ({"event": {"category": ["file"], "type": ["denied"]}}, "denied is not expected"),
        ({"picket": {"session": "x"}}, "picket.session has two types"),
    ],
)
def test_the_check_refuses_a_wrong_event(record, checker, change, fault):
    assert not list(checker.faults(record.ecs[0]))
    assert fault in str(list(checker.faults(record.ecs[0] | change)))


def test_an_event_has_the_same_id_and_time_in_both_formats(record):
    ecs = [(event.at("event.id"), event["@timestamp"]) for event in record.ecs]
    assert ecs == [(event.at("metadata.uid"), event["time_dt"]) for event in record.ocsf]
    assert len(dict(ecs)) == len(ecs)


def test_a_sink_writes_what_a_query_makes_of_the_same_events(record):
    log = "".join(json.dumps(event) + "\n" for event in record.ocsf)
    again = ROOT.run([PICKET, "events", "--log", "-", "--format", "ecs"], input=log, check=True)
    assert parse(again.stdout) == record.ecs


def test_a_denial_and_its_finding(record):
    denial = next(e for e in record.ecs_of("credential", "file") if e.at("rule.id") == "cred.aws")
    first, last = record.ecs_of("credential", "finding")
    for event in (denial, first):
        assert event.at("file.path") == f"{record.user.home}/.aws/credentials"
        assert event.at("process.executable") == "/usr/bin/cat"
        assert event.at("user.name") == record.user.name
        assert (event.at("event.outcome"), event.at("picket.outcome")) == ("failure", "denied")
        assert event.at("threat.technique") == {
            "id": ["T1552"],
            "subtechnique": {"id": ["T1552.001"]},
        }
    assert (denial.at("event.kind"), denial.at("event.type")) == ("event", ["access"])
    assert (first.at("event.kind"), first.at("event.type")) == ("alert", ["denied"])
    assert first.at("picket.finding.event_id") == denial.at("event.id")
    assert first.at("picket.finding.id") == last.at("picket.finding.id")
    assert [first.at("picket.count"), last.at("picket.count")] == [1, 2]


def test_connections_names_renames_and_tool_calls(record):
    (connect,) = [e for e in record.ecs_of("miner", "connect") if e.at("destination.port") != 53]
    assert connect["destination"] == {
        "ip": incidents.POOL,
        "port": 4444,
        "domain": "eu.pool.example",
    }
    assert record.ecs_of("miner", "dns")[0].at("dns.question.name") == "eu.pool.example"
    assert record.ecs_of("ordinary", "listen")[0]["server"] == {"ip": "127.0.0.1", "port": 4444}
    sockets = {e.at("destination.address"): e for e in record.ecs_of("runtime", "unix")}
    assert "denied" in sockets[f"@{incidents.SHIM}"].at("event.type")
    (moved,) = [e for e in record.ecs_of("log-hidden", "file") if e.at("event.action") == "rename"]
    assert moved.at("file.name") == ".x" and moved.at("picket.old_path").endswith("/rotated.log")
    (call,) = record.ecs_of("ordinary", "tool-call")
    assert call.at("gen_ai.tool") == {"name": "Bash", "call": {"id": "toolu_1"}}
    assert call.at("picket.tool_input") == "make"


def test_claims_are_marked(record):
    (asked,), (tried,) = record.ecs_of("proxied", "proxy"), record.ecs_of("attempt", "attempt")
    assert asked["destination"] == {"port": 4444, "domain": "eu.pool.example"}
    assert (tried.at("file.name"), tried.at("event.outcome")) == ("absent", "failure")
    assert "claimed" in asked.at("picket.flags") and "claimed" in tried.at("picket.flags")


def test_hostile_bytes_can_be_recovered(record):
    name = (ESCAPES + MARKUP).replace(b"/", b"|")
    denial = next(e for e in record.ecs_of("hostile", "file") if e.at("rule.id") == "cred.aws")
    path = bytes(record.user.home) + b"/.aws/" + name
    assert recover(denial.at("file.path")) == path and recover(denial.at("file.name")) == name
    assert list(map(recover, denial.at("process.args")))[:2] == [b"./" + name, path]


def test_a_run_s_log_stays_ecs_across_a_restart(new_picket, user, tmp_path):
    own, log = tmp_path / "daemon.ecs", user.home / "run.ecs"
    flags = ["--log", own, "--format", "ecs"]
    picket = new_picket().start_daemon(*flags)
    secret = user.write(".aws/credentials")
    running = ready(picket.start(READER, user=user, log=log, format="ecs"))
    assert ask(running, secret) == "denied"
    wait_for(lambda: "cred.aws" in log.read_text() and "cred.aws" in own.read_text(), "the denial")
    picket.stop_daemon(signal.SIGKILL)
    own.write_text(own.read_text()[:-20])
    picket.start_daemon(*flags)
    assert ask(running, secret) == "denied"
    running.finish()

    again = picket.cli("events", "--session", "last", "--format", "ecs", check=True).stdout
    assert list(dict.fromkeys(log.read_text().splitlines())) == again.splitlines()
    denials = [e for e in parse(again) if e.at("event.outcome") == "failure"]
    assert [e.at("file.path") for e in denials if e.at("event.code") == "file"] == [str(secret)] * 2
    picket.stop_daemon()
    assert {event.at("ecs.version") for event in parse(own.read_text())} == {"9.4.0"}


@pytest.mark.parametrize("query", ["events", "report", "replay", "why", "verify", "policy learn"])
def test_a_query_says_that_it_does_not_read_ecs(record, query):
    text = "".join(json.dumps(event) + "\n" for event in record.ecs[:200])
    result = ROOT.run([PICKET, *query.split(), "--log", "-"], input=text)
    assert result.status == 125 and not result.stdout
    assert "in ECS, which picket writes but does not read" in result.stderr


def test_a_wrong_format_is_named(tmp_path):
    config = config_file(sinks=[{"file": "-", "format": "cef"}])
    for arguments, cause in [
        (["run", "--format", "ecs", "true"], "--format goes with --log"),
        (["run", "--log", "-", "--format", "cef", "true"], "--format takes ocsf|ecs, not 'cef'"),
        (["daemon", "--format", "ecs"], "--format goes with --log or --kafka"),
        (
            ["daemon", "--config", config, "--state", tmp_path],
            "no format 'cef'; there are ocsf, ecs",
        ),
    ]:
        result = ROOT.run([PICKET, *arguments])
        assert result.status == 125 and cause in result.stderr
