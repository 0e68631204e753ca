"""What a real session leaves in the journal and in the daemon's log."""

import json
import os
import signal

import pytest
from harness import PICKET, ROOT, Event, Events, User, wait_for
from harness.recover import recover


def test_hostile_names_are_valid_json_and_recoverable(run, user):
    name = b'a\xff\x1b[2J\n"\\\xef\xbf\xbd41'
    result = run(["mkdir", os.fsencode(user.home) + b"/" + name], check=True)
    assert result.log.read_text().replace("\n", "").isprintable()
    command = result.events.one(kind="exec", program="mkdir").process["cmd_line"]
    assert recover(command).endswith(b"/" + name)
    assert name in [recover(event.at("file.name")) for event in result.events.where(kind="file")]


def test_long_arguments_are_cut_and_flagged(run):
    event = run(["true", "x" * 100_000]).events.one(kind="exec", program="true")
    assert event.at("metadata.is_truncated") and event.at("process.xattributes.args_cut")
    assert event.process["cmd_line"].startswith("true xxxx")


@pytest.mark.sealed_only
def test_a_session_is_exported_and_verified_as_soon_as_it_ends(daemon, run, tmp_path):
    result = run("cat /etc/hostname")
    session, bundle = result.events[0].session, tmp_path / "bundle"
    daemon.cli("export", "--session", session, bundle, check=True)
    ROOT.run([PICKET, "verify", bundle, "--key", daemon.state / "journal/key.pub"], check=True)
    held = ROOT.run([PICKET, "events", "--bundle", bundle, "--session", "last"], check=True)
    assert Events.parse(held.stdout) == result.events


@pytest.mark.sealed_only
def test_follow_prints_events_as_they_come(daemon, run, user):
    follow = [PICKET, "events", "--state", daemon.state, "--follow", "--path", user.home]
    with ROOT.popen(follow) as reader:
        try:
            for name in ("one", "two"):
                run(["mkdir", user.home / name], check=True)
                assert Event(json.loads(reader.stdout.readline())).at("file.name") == name
        finally:
            reader.kill()


@pytest.mark.sealed_only
def test_only_root_and_the_journals_group_may_read_it(new_picket, user, tmp_path):
    other = User.create()
    config = tmp_path / "daemon.yaml"
    config.write_text(f"journal: {{group: {user.name}}}\n")
    picket = new_picket().start_daemon("--config", config)
    picket.run("true", user=other, check=True)
    assert Events.parse(picket.cli("events", caller=user, check=True).stdout).where(kind="exec")
    assert other.run(["ls", picket.state / "journal"]).status != 0
    picket.stop_daemon()
    refused = picket.cli("events", caller=other)
    assert refused.status == 125 and "only root and the journal's group" in refused.stderr
    assert user.run(["cat", picket.state / "journal.key"]).status == 1


@pytest.mark.sealed_only
def test_a_group_that_the_configuration_no_longer_names_loses_the_journal(
    new_picket, user, tmp_path
):
    config = tmp_path / "daemon.yaml"
    config.write_text(f"journal: {{group: {user.name}}}\n")
    picket = new_picket().start_daemon("--config", config)
    segment = next((picket.state / "journal").glob("*.pkj"))
    user.run(["cp", segment, "before"], check=True)
    picket.stop_daemon()
    picket.start_daemon()
    assert "Permission denied" in user.run(["cp", segment, "after"]).stderr


@pytest.mark.sealed_only
def test_logrotate_loses_and_splits_no_line(new_picket, user, tmp_path):
    log = tmp_path / "events.jsonl"
    picket = new_picket().start_daemon("--log", log)
    script = "for n in 1 2 3 4 5; do mkdir $(seq -f d$n-%g 500); echo; done"
    running = picket.start(script, user=user)
    for n in range(5):
        running.readline()
        wait_for(log.exists, "the log to be opened again")
        log.rename(tmp_path / f"events.{n}")
        picket.daemon.send_signal(signal.SIGUSR1)
    expected = running.finish(check=True).events
    assert picket.stop_daemon() == 0

    parts = [*sorted(tmp_path.glob("events.[0-9]")), log]
    logged = Events(event for part in parts for event in Events.read(part))
    assert logged.where(session=expected[0].session) == expected
    picket.cli("verify", "--checkpoint", log, check=True)


@pytest.mark.sealed_only
def test_a_real_log_verifies_only_when_whole(new_picket, user, tmp_path):
    log = tmp_path / "events.jsonl"
    picket = new_picket().start_daemon("--log", log)
    result = picket.run("true", user=user, check=True)
    picket.stop_daemon()
    ROOT.run([PICKET, "verify", "--log", result.log], check=True)
    verify = [PICKET, "verify", "--log", "-", "--key", picket.state / "journal/key.pub"]
    lines = log.read_text().splitlines(keepends=True)
    ROOT.run(verify, input="".join(lines), check=True)
    ROOT.run([*verify, "--session", "last"], input="".join(lines), check=True)
    first = next(at for at, line in enumerate(lines) if '"event_code":"start"' in line)
    for cut in lines[first + 1 :], lines[:-1]:
        assert ROOT.run(verify, input="".join(cut)).status == 1
