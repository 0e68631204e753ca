"""The journal, bundle and cursor that commit eb1dcf4 left in tests/fixtures/journal."""

import base64
import gzip
import json
import shutil

import pytest
from harness import PICKET, REPO, ROOT
from harness.waiting import wait_for

FIXTURE = REPO / "tests/fixtures/journal"
KEY = FIXTURE / "state/journal/key.pub"
ALREADY_SENT = 18
ED25519_PKCS8_PREFIX = bytes.fromhex("302e020100300506032b657004220420")


def picket(*arguments):
    return ROOT.run([PICKET, *arguments], check=True).stdout


def parse(text):
    """Leaves out picket's version, which is that of the reader."""
    events = [json.loads(line) for line in text.split("\n") if line]
    for event in events:
        del event["metadata"]["product"]["version"]
        event.get("app", {}).pop("version", None)
    return events


def released_events():
    return parse(gzip.decompress((FIXTURE / "events.jsonl.gz").read_bytes()).decode())


def install(state):
    shutil.copytree(FIXTURE / "state", state)
    label = "PRIVATE KEY"
    body = base64.b64encode(ED25519_PKCS8_PREFIX + bytes(32)).decode()
    (state / "journal.key").write_text(f"-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    (state / "journal.key").chmod(0o600)


@pytest.mark.no_kernel
def test_the_journal_reads_whole_and_verifies():
    assert parse(picket("events", "--state", FIXTURE / "state")) == released_events()
    assert "38 events" in picket("verify", "--state", FIXTURE / "state", "--key", KEY)


@pytest.mark.no_kernel
def test_the_bundle_reads_whole_and_verifies():
    def nested(events):
        return [one for one in events if one["metadata"]["correlation_uid"].endswith("0000a2")]

    bundle = FIXTURE / "bundle.picket"
    assert len(nested(released_events())) == 18
    assert nested(parse(picket("events", "--bundle", bundle))) == nested(released_events())
    assert "19 events" in picket("verify", bundle, "--key", KEY)


def test_a_daemon_continues_the_journal_and_its_sink_resumes(new_picket, user, tmp_path):
    daemon, log = new_picket(), tmp_path / "log.jsonl"
    install(daemon.state)
    daemon.start_daemon("--log", log)
    daemon.run(["true"], user=user, check=True)
    wait_for(lambda: log.exists() and '"cmd_line":"true"' in log.read_text(), "the new session")
    assert daemon.stop_daemon() == 0

    stored = parse(picket("events", "--state", daemon.state))
    old = released_events()
    assert stored[: len(old)] == old
    assert "loss" not in {event["metadata"]["event_code"] for event in stored[len(old) :]}
    assert parse(log.read_text()) == stored[ALREADY_SENT:]
    formats = [path.read_bytes()[8] for path in sorted((daemon.state / "journal").glob("*.pkj"))]
    assert formats == [1, 1, 2]
    picket("verify", "--state", daemon.state, "--key", KEY)
