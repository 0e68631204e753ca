"""`picket events`, `export` and `verify`, on the journal in tests/fixtures."""

import json
import shutil

import pytest
from harness import PICKET, PLACE, REPO, ROOT, Events, new_log
from harness.recover import recover

pytestmark = pytest.mark.no_kernel

FIXTURE = REPO / "tests/fixtures/journal-1"
SEGMENT = "0000000000000000.pkj"


def picket(*arguments, **options):
    return ROOT.run([PICKET, *arguments], **options)


def events(*arguments):
    return picket("events", *arguments, check=True).stdout


@pytest.fixture
def log(tmp_path):
    """In a seal, this is also how every type of event is checked against the schema."""
    path = new_log() if PLACE else tmp_path / "events.jsonl"
    path.write_text(events("--state", FIXTURE))
    return path


def test_format_1_holds_what_it_always_did(log):
    all_events = Events.read(log)
    assert len({event.at("metadata.event_code") for event in all_events}) == 17
    denial = all_events.one(kind="file", outcome="denied")
    assert (denial.rule, denial.target) == ("cred.aws", "/home/dev/.aws/credentials")
    assert denial.at("metadata.uid") == "0b0074d1-1111-4222-8333-444455556666:s-0000000000a1:4"
    assert denial.at("actor.process.parent_process.cmd_line") == "bash -c cat 'a b'"
    assert denial.at("actor.process.auid") == 1000 and denial.at("policy.uid") == "sha256:9c1e"
    assert denial["attacks"][0]["sub_technique"]["uid"] == "T1552.001"
    evidence = all_events.one(kind="finding")["evidences"][0]
    assert [one["name"] for one in evidence["actor"]["process"]["ancestry"]] == ["bash", "node"]
    assert recover(all_events.one(kind="exec").process["cmd_line"]) == b"cat caf\xc3\xa9\xff\x1b[2J"
    assert all_events.one(kind="loss")["count"] == 812


def test_a_log_reads_back_byte_for_byte(log):
    assert events("--log", log) == log.read_text()
    assert picket("events", "--log", "-", input=log.read_text() * 2).stdout == log.read_text()


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--session s-a2", "a2:1 a2:2 a2:3 a2:4 a2:5"),
        ("--session last --type stop", "a2:5 a1:12"),
        ("--type exec,4003", "a1:3 a2:2"),
        ("--outcome denied,would-deny", "a1:4 a1:5 a2:4 a1:8"),
        ("--severity critical", "a2:4"),
        ("--rule cred", "a1:4 a1:5"),
        ("--rule *.egress.*", "a2:3"),
        ("--rule cre", ""),
        ("--path /home/dev/", "a1:4 a1:5"),
        ("--path /home/de", ""),
        ("--path *.sock", "a2:4"),
        ("--path cat", "a1:3"),
        ("--host Example.Test", "a2:2 a2:3"),
        ("--host ample.test", ""),
        ("--host 192.0.0.0/22", "a2:3"),
        ("--host 192.0.0.0/23", ""),
        ("--host 2001:db8::1", "a1:7"),
        ("--process curl", "a2:2 a2:3 a2:4"),
        ("--process 400", "b1:2 a1:7"),
        ("--from 2026-09-21T14:13:23Z --to 2026-09-21T16:13:25+02:00", "a1:2 a1:3"),
    ],
)
def test_filters(filters, expected, tmp_path):
    (tmp_path / "log").write_text(events("--state", FIXTURE))
    for place in (["--state", FIXTURE], ["--log", tmp_path / "log"]):
        lines = events(*place, *filters.split(), "--format", "text").splitlines()
        assert [line.split()[1][12:] for line in lines] == expected.split()


def test_text_is_safe_on_a_terminal():
    text = events("--state", FIXTURE, "--format", "text")
    assert r"exec cat 'café\xff\x1b[2J'" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--state /nonexistent", "there is no journal at /nonexistent"),
        ("--bundle /etc/passwd", "is not a picket bundle"),
        ("--log /etc/passwd", "line 1"),
        ("--session zz", "'zz' is not a session"),
        ("--from noon", "'noon' is not a time"),
        ("--type files", "there is no type 'files'; there are exec"),
        ("--host 10.0.0.0/33", "--host takes"),
        ("--format xml", "there is no format 'xml'"),
        ("--topic t", "both --kafka and --topic"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    result = picket("events", *arguments.split())
    assert result.status == 125 and cause in result.stderr


def test_a_bundle_has_one_session_and_verifies_alone(tmp_path, log):
    bundle = tmp_path / "bundle"
    picket("export", "--state", FIXTURE, "--session", "s-a1", bundle, check=True)
    held = Events.parse(events("--bundle", bundle))
    assert {event.session[-2:] for event in held[:-1]} == {"a1", "a2"} and len(held) == 18
    checks = ["--key", FIXTURE / "key.pub", "--checkpoint", log, "--json"]
    result = json.loads(picket("verify", bundle, *checks, check=True).stdout)
    assert result["ok"] and result["given_checkpoints_matched"] == 1
    assert "File exists" in picket("export", "--state", FIXTURE, bundle).stderr
    assert picket("verify", bundle, "--key", "11" * 32).status == 1


def test_damage_is_named_and_the_rest_still_reads(tmp_path):
    copy = shutil.copytree(FIXTURE, tmp_path / "journal")
    data = bytearray((copy / SEGMENT).read_bytes())
    data[data.index(b"\xb1PKB", 200) - 1] ^= 1
    (copy / SEGMENT).write_bytes(data)
    place = "events 1 to 6 of s-0000000000a1, in block 0"

    verify, read = picket("verify", "--state", tmp_path), picket("events", "--state", tmp_path)
    assert verify.status == 1 and place in verify.stdout
    assert read.status == 1 and place in read.stderr and len(Events.parse(read.stdout)) == 16
    assert picket("export", "--state", tmp_path, tmp_path / "bundle").status == 125
    assert not (tmp_path / "bundle").exists()


def test_a_line_removed_from_a_log_is_found(log):
    lines = log.read_text().splitlines(keepends=True)
    assert picket("verify", "--log", log).status == 0
    result = picket("verify", "--log", "-", input="".join(lines[:4] + lines[5:]))
    assert result.status == 1
    assert "line 5: events 4 to 4 of s-0000000000a1 are missing" in result.stdout


def test_openssl_can_check_a_checkpoint_from_its_event(log, tmp_path):
    event = Events.read(log)[-1]
    signed = event.at("unmapped.checkpoint")
    statement = "picket-checkpoint-1 {journal} {first} {blocks} {events} {hash} ".format(**signed)
    (tmp_path / "statement").write_text(statement + str(event["time"]))
    (tmp_path / "signature").write_bytes(bytes.fromhex(signed["signature"]))
    check = "pkeyutl -verify -pubin -rawin -in statement -sigfile signature -inkey".split()
    assert ROOT.run(["openssl", *check, FIXTURE / "key.pub"], cwd=tmp_path).status == 0
