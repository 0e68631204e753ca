"""`status`, the metrics, the heartbeat, the summary and the report agree with each other."""

import os
import pty
import select
import shutil
import signal
import tty
import urllib.request
from pathlib import Path

import pytest
from harness import ROOT, Events, new_log, policy_file, wait_for
from sessions import (
    READER,
    ask,
    coded,
    config_file,
    guarding,
    listed,
    own_processes,
    ready,
    session_of,
    status,
    statuses,
)
from test_daemon_load import PRODUCER, fill

pytestmark = pytest.mark.sealed_only


class Observed:
    """A daemon with a log, quick heartbeats and metrics."""

    def __init__(self, picket, **settings):
        self.picket, self.log = picket, new_log()
        settings = {"metrics": 9478, "heartbeat": "1s"} | settings
        self.arguments = ["--config", config_file(**settings), "--log", self.log]
        picket.start_daemon(*self.arguments)

    def metrics(self):
        text = urllib.request.urlopen("http://127.0.0.1:9478/metrics").read().decode()
        return dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")

    def next_heartbeat(self):
        def beats():
            return coded(Events.read(self.log), "heartbeat")

        seen = len(beats())
        return wait_for(lambda: beats()[seen:], "a heartbeat")[-1]

    def assert_problems(self, *ids):
        assert self.picket.cli("status").status == bool(ids)
        assert [problem["id"] for problem in status(self.picket)["problems"]] == list(ids)
        metrics = self.metrics()
        assert metrics["picket_healthy"] == ("0" if ids else "1")
        assert all(metrics[f'picket_problem{{id="{id}"}}'] == "1" for id in ids)
        wait_for(lambda: (self.next_heartbeat().at("unmapped.problems") or []) == list(ids))


def test_an_applied_policy_is_shown_and_one_command_reverts_it(new_picket, user):
    picket = new_picket()
    observed = Observed(picket)
    secret = user.write(".aws/credentials")
    running = ready(picket.start(READER, caller=user))
    weak = policy_file({"rules": [{"id": "cred.aws", "action": "off"}]})
    picket.cli("policy", "apply", weak, check=True)
    picket.daemon.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in picket.daemon_output.read_text())
    assert ask(running, secret) == "read"
    assert "applied policy stays" in picket.daemon_output.read_text()
    assert "policy apply --revert" in picket.cli("status").stdout
    assert observed.next_heartbeat().at("unmapped.applied") is True
    assert observed.metrics()["picket_policy_applied"] == "1"

    assert picket.cli("policy", "apply", "--revert", caller=user).status == 1
    picket.cli("policy", "apply", "--revert", check=True)
    assert ask(running, secret) == "denied"
    picket.stop_daemon()
    picket.start_daemon(*observed.arguments)
    assert not status(picket)["applied"] and ask(running, secret) == "denied"


def test_a_freeze_that_nobody_asked_for_is_told_even_on_a_full_screen(new_picket, user):
    picket = new_picket()
    observed = Observed(picket)
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    running = ready(picket.start(READER, caller=user, popen={"stderr": terminal}))
    session = session_of(running)
    picket.stop_daemon(signal.SIGKILL)
    for pid in own_processes("__responder"):
        os.kill(pid, signal.SIGKILL)
    picket.start_daemon(*observed.arguments)

    thaw = f"picket thaw {session} --state {picket.state}"
    observed.assert_problems("session_frozen")
    shown = picket.cli("status", caller=user)
    assert shown.status == 1 and thaw in shown.stdout
    assert select.select([screen], [], [], 30)[0]
    wait_for(lambda: thaw in os.read(screen, 4096).decode(), "the notice")

    picket.cli("thaw", session, caller=user, check=True)
    observed.assert_problems()
    running.finish()
    assert "the record is incomplete" in os.read(screen, 65536).decode()
    assert "RECORD: complete" not in picket.cli("report").stdout
    os.close(screen)
    os.close(terminal)


def test_a_failing_sink_fails_status_except_for_a_member(new_picket, user):
    picket = new_picket()
    observed = Observed(picket, sinks=[{"name": "soc", "file": "/dev/full"}])
    wait_for(lambda: status(picket)["sinks"][0]["state"] == "failing")
    observed.assert_problems("sink_failing")
    inside = picket.run(["picket", "status", "--json", "--state", picket.state], caller=user)
    assert inside.status == 0 and "sink" not in inside.stdout and "healthy" not in inside.stdout


@pytest.mark.parametrize("part", [".", "journal"])
def test_a_removed_state_folder_is_made_again_and_announced(new_picket, user, part):
    picket = new_picket()
    observed = Observed(picket, heartbeat="60s")
    secret, applied = user.write(".aws/credentials"), user.write("applied")
    picket.cli("policy", "apply", policy_file(guarding(applied)), check=True)
    running = ready(picket.start(READER, caller=user))
    session_of(running)
    key = (picket.state / "journal.key").read_bytes()
    picket.daemon.send_signal(signal.SIGSTOP)
    shutil.rmtree(picket.state / part)
    picket.daemon.send_signal(signal.SIGCONT)

    wait_for(lambda: "journal_removed" in statuses(Events.read(observed.log)), "the announcement")
    assert (picket.state / "journal.key").read_bytes() == key
    assert status(picket)["healthy"] and status(picket)["lost"]
    assert picket.run(["cat", secret], caller=user).events.denied
    assert picket.events("--session", "last").denied and picket.cli("verify").status == 1

    picket.stop_daemon(signal.SIGKILL)
    picket.start_daemon(*observed.arguments)
    assert [entry["state"] for entry in listed(picket, user)] == ["running"]
    assert status(picket)["applied"] and ask(running, applied) == "denied"
    assert running.finish().status == 0


def test_the_key_never_changes_in_silence(new_picket):
    picket = new_picket().start_daemon()
    key = picket.state / "journal.key"
    before = key.read_bytes()
    key.write_bytes(b"")
    wait_for(lambda: "key_restored" in statuses(picket.events()), "the key to be put back")
    assert key.read_bytes() == before

    picket.stop_daemon()
    key.write_bytes(b"")
    picket.start_daemon()
    wait_for(lambda: "key_replaced" in statuses(picket.events()), "the announcement")
    assert "empty or missing" in picket.cli("status").stdout


def small_disk(name, size):
    disk = Path("/var/lib", name)
    disk.mkdir()
    ROOT.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", name, disk], check=True)
    return disk


def test_a_full_disk_keeps_only_routine_events_from_the_sinks(new_picket, user):
    disk = small_disk("health-disk", "1m")
    picket = new_picket(state=disk / "state")
    observed = Observed(picket)
    secret, other = user.write(".aws/credentials"), user.write(".kube/config")
    picket.run(["true"], caller=user, check=True)
    fill(disk / "filler")
    wait_for(lambda: picket.cli("status").status == 1, "status to fail")

    during = picket.run(["cat", secret], caller=user)
    session = during.events[0].session
    assert during.events.denied and "1 denied" in during.stderr and " 0 lost" not in during.stderr
    observed.assert_problems("journal_failing")
    logged = Events.read(observed.log).where(session=session)
    assert logged.denied and logged.where(kind="finding") and logged.where(kind="loss")
    for caller in (ROOT, user):
        report = picket.cli("report", caller=caller).stdout
        assert session in report and "RECORD: complete" not in report

    def spend_the_reserve():
        picket.run(["cat", secret], caller=user, log=None)
        return "lacks the latest sessions" in picket.cli("report").stderr

    wait_for(spend_the_reserve, "the reserve to be spent")
    assert "lacks the latest sessions" in picket.cli("report", caller=user).stderr
    late = picket.run(["cat", other], caller=user)
    assert late.events.denied
    wait_for(lambda: Events.read(observed.log).denied.where(target=other), "the denial")
    assert observed.next_heartbeat().at("unmapped.counters.lost.journal") > 0

    (disk / "filler").unlink()
    wait_for(lambda: picket.cli("status").status == 0, "the journal to recover")
    observed.assert_problems()
    assert status(picket)["lost"] and picket.cli("verify").status == 0


def test_a_flood_with_a_sink_down_costs_the_flooders_routine_events(new_picket, user):
    disk = small_disk("sink-disk", "16m")
    fill(disk / "filler")
    sinks = [{"name": "soc", "file": disk / "log"}]
    config = config_file(journal={"max_size": "96KiB", "segment_size": "32KiB"}, sinks=sinks)
    picket = new_picket().start_daemon("--config", config)
    secret = user.write(".aws/credentials")
    quiet = picket.run(["true"], caller=user).events
    flood = ready(picket.start(["sh", "-c", f'cat {secret}; "$@"', "sh", *PRODUCER], caller=user))
    session = session_of(flood)

    def flood_until_some_is_lost():
        assert ask(flood, 5000) == "done"
        now = status(picket)
        return now["lost"] >= now["sinks"][0]["lost"] > 0

    wait_for(flood_until_some_is_lost, "the loss to be counted while the sink is down")
    flood.finish()
    assert "cred.aws" in picket.cli("why", "--session", session, caller=user).stdout
    assert picket.events("--session", quiet[0].session) == quiet
    assert picket.cli("verify").status == 0

    picket.stop_daemon(signal.SIGKILL)
    ROOT.run(["mount", "-o", "remount,size=200m", disk], check=True)
    picket.start_daemon("--config", config)
    wait_for(lambda: status(picket)["sinks"][0]["state"] == "caught_up", "the sink")
    with open(disk / "log") as log:
        sent = Events.parse("".join(line for line in log if '"class_uid":4001' not in line))
    assert sent.denied and sent.where(kind="finding")
    assert sent.where(session=quiet[0].session) == quiet
    assert "retention" in {loss.at("unmapped.gap.reason") for loss in sent.where(kind="loss")}
    for path in (disk / "log", disk / "filler"):
        path.unlink()


@pytest.mark.parametrize("compress", [False, True])
def test_denials_and_findings_outlast_a_logs_rotation(new_picket, user, tmp_path, compress):
    log = tmp_path / "events.jsonl"
    sink = {"file": log, "rotate_size": "8KiB", "keep": 2, "compress": compress}
    picket = new_picket().start_daemon("--config", config_file(sinks=[sink]))
    picket.run(["cat", user.write(".aws/credentials")], caller=user)
    picket.run(PRODUCER, input="2000\n", caller=user, log=None, check=True)
    picket.stop_daemon()
    logs = [word for path in sorted(tmp_path.glob("events*")) for word in ("--log", path)]
    left = Events.parse(ROOT.run(["picket", "events", *logs], check=True).stdout)
    assert len(left.where(kind="connect")) < 1000
    assert len(left.denied) == 1 and left.where(kind="finding")


def test_a_flood_leaves_room_in_the_ring_for_a_quiet_denial(new_picket, user):
    picket = new_picket().start_daemon("--config", config_file(ring_size="64KiB"))
    hushed = user.write("hushed")
    policy = {"rules": [{"id": "test.quiet", "file": [hushed], "action": "deny", "quiet": True}]}
    flood = [*PRODUCER[:2], PRODUCER[2] + f"open({str(hushed)!r})"]
    running = ready(picket.start(flood, caller=user, policy=policy))
    picket.daemon.send_signal(signal.SIGSTOP)
    assert ask(running, 2000) == "done"
    running.process.stdin.close()
    running.process.stdin = None
    assert any("PermissionError" in line for line in running.process.stderr)
    picket.daemon.send_signal(signal.SIGCONT)
    events = running.finish().events
    assert events.where(kind="loss") and events.where(rule="test.quiet")
