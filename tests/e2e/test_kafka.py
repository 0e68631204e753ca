"""The daemon's Kafka sink and the topic reader, against a real broker."""

import json
import random
import signal
import time
from collections import defaultdict

import pytest
from harness import LIMIT, PICKET, ROOT, Events, wait_for
from harness.broker import Broker

pytestmark = pytest.mark.kafka

SESSIONS, ROUNDS, FOLDERS = 4, 10, 2500
# For each line of its input, it makes that many folders, one event each, over a second or so.
WORKER = """
import itertools, os, sys, time
names = itertools.count()
for line in sys.stdin:
    for n in range(int(line)):
        if n % 20 == 0:
            time.sleep(0.01)
        os.mkdir(f"{sys.argv[1]}/made-{next(names)}")
    print(flush=True)
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Started before any test's cgroup is made, so that it outlives each."""
    started = Broker(tmp_path_factory.mktemp("broker")).start()
    yield started
    started.stop()


def configure(folder, **sink):
    path = folder / "daemon.yaml"
    path.write_text(json.dumps({"ring_size": "64MiB", "sinks": [sink]}, default=str))
    return path


def sink_of(picket):
    return json.loads(picket.cli("status", "--json").stdout)["sinks"][0]


def drained(picket):
    wait_for(lambda: sink_of(picket)["backlog"] == 0, "the backlog to drain", 2 * LIMIT)


def test_sasl_ssl_holds_events_back_until_the_password_is_right(broker, new_picket, user, tmp_path):
    password = tmp_path / "password"
    password.write_text("not-the-password\n")
    properties = {"security.protocol": "SASL_SSL", "ssl.ca.location": broker.certificate}
    properties |= {"sasl.mechanism": "PLAIN", "sasl.username": "picket"}
    login = {"properties": properties, "secret_files": {"sasl.password": password}}
    config = configure(tmp_path, kafka=broker.secure, topic="secure", **login)
    picket = new_picket().start_daemon("--config", config)
    run = picket.run(["cat", user.write(".aws/credentials")], user=user)
    wait_for(lambda: "uthentication" in str(sink_of(picket)), "the refusal to show")
    assert "not-the-password" not in picket.cli("status").stdout + picket.daemon_output.read_text()

    picket.stop_daemon(signal.SIGKILL)
    password.write_text(f"{broker.password}\n")
    drained(picket.start_daemon("--config", config))

    client = tmp_path / "client.properties"
    settings = properties | {"sasl.password": broker.password}
    client.write_text("".join(f"{name} = {value}\r\n" for name, value in settings.items()))
    place = ["--kafka", broker.secure, "--topic", "secure", "--kafka-config", client]
    read = ROOT.run([PICKET, "events", *place, "--session", "last"], check=True)
    assert Events.parse(read.stdout) == run.events
    assert run.events.denied.one().rule == "cred.aws"


def test_a_topic_that_does_not_exist_is_named(broker):
    result = ROOT.run([PICKET, "events", "--kafka", broker.plain, "--topic", "absent"])
    assert result.status == 125
    assert "absent" in result.stderr and "Unknown topic" in result.stderr


def test_report_replay_and_why_read_a_topic_when_the_host_is_gone(
    broker, new_picket, user, tmp_path
):
    config = configure(tmp_path, kafka=broker.plain, topic="forensics")
    picket = new_picket().start_daemon("--config", config)
    picket.run(["cat", user.write(".aws/credentials")], user=user)
    drained(picket)
    picket.close()
    for query in ("report", "replay", "why"):
        told = user.run(
            [PICKET, query, "--kafka", broker.plain, "--topic", "forensics"], check=True
        )
        assert "cred.aws" in told.stdout
        # A command that `why` suggests repeats the option.
        stored = picket.cli(query, check=True).stdout.replace(f" --state {picket.state}", "")
        assert told.stdout == stored


def test_a_topic_in_ecs_has_the_same_keys_and_is_not_read_back(broker, new_picket, user):
    place = ["--kafka", broker.plain, "--topic", "elastic"]
    picket = new_picket().start_daemon(*place, "--format", "ecs")
    run = picket.run(["cat", user.write(".aws/credentials")], user=user)
    drained(picket)
    sent = {(key, json.loads(value)["event"]["id"]) for key, value in broker.read("elastic")}
    assert sent >= {(event.session, event.at("metadata.uid")) for event in run.events}
    result = ROOT.run([PICKET, "report", *place])
    assert result.status == 125 and "it is in ECS" in result.stderr


def upset(blow, picket, broker, config):
    if blow == "kill the daemon":
        picket.stop_daemon(signal.SIGKILL)
        picket.start_daemon("--config", config)
    elif blow == "start the broker":
        broker.start()
    else:
        broker.stop(signal.SIGKILL if blow == "kill the broker" else signal.SIGTERM)


def test_100000_events_arrive_in_order_through_crashes(broker, new_picket, user, tmp_path):
    seed = random.randrange(1 << 32)
    print(f"seed {seed}")
    chance = random.Random(seed)
    blows = ["kill the daemon"] * ROUNDS
    turns = ["kill the broker", "start the broker", "stop the broker", "start the broker"]
    for at, turn in zip(sorted(chance.sample(range(1, ROUNDS), 4)), turns, strict=True):
        blows[at] = turn

    config = configure(tmp_path, kafka=broker.plain, topic="chaos")
    picket = new_picket().start_daemon("--config", config)
    commands = [["python3", "-c", WORKER, user.mkdir(f"w{n}")] for n in range(SESSIONS)]
    workers = [picket.start(command, user=user, log=None) for command in commands]
    for count, blow in [(0, None)] + [(FOLDERS, blow) for blow in blows]:
        for worker in workers:
            worker.send(count)
        if blow:
            time.sleep(chance.uniform(0, 1.5))
            upset(blow, picket, broker, config)
        for worker in workers:
            worker.readline()
    assert [worker.finish().status for worker in workers] == [0] * SESSIONS
    drained(picket)

    made, last, repeats = {}, defaultdict(int), 0
    for key, value in broker.read("chaos"):
        event = json.loads(value)
        metadata, path = event["metadata"], event.get("file", {}).get("path", "")
        assert key == metadata["correlation_uid"]
        assert metadata["sequence"] <= last[key] + 1, f"{metadata['uid']} came early"
        repeats += metadata["sequence"] <= last[key]
        last[key] = max(last[key], metadata["sequence"])
        if "/made-" in path:
            assert made.setdefault(path, metadata["uid"]) == metadata["uid"]
    print(f"{repeats} events were sent again")
    assert len(set(made.values())) == SESSIONS * ROUNDS * FOLDERS == 100_000
    assert picket.cli("verify").status == 0
