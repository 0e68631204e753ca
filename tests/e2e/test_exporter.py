"""Sinks run in the exporter, which has no privilege and whose death loses nothing."""

import json
import os
import signal
import socket
import ssl
from pathlib import Path

import pytest
from harness import LIMIT, ROOT, Events, new_log, wait_for
from sessions import (
    READER,
    ask,
    assert_numbered,
    config_file,
    is_alive,
    own_processes,
    ready,
    session_of,
    status,
    statuses,
)
from test_daemon_load import PRODUCER

NOBODY = "65534"
sealed = pytest.mark.sealed_only


def exporter(other_than=None):
    """Waits for an exporter that has confined itself."""

    def confined():
        return [
            pid
            for pid in own_processes("__exporter")
            if pid != other_than and process_status(pid)["NoNewPrivs"] == ["1"]
        ]

    [pid] = wait_for(confined, "the exporter")
    return pid


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def open_files(pid):
    return {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}


def sink_state(picket):
    return status(picket)["sinks"][0]["state"]


def root_only(tmp_path):
    folder = tmp_path / "private"
    folder.mkdir(mode=0o700)
    return folder


def test_the_exporter_has_no_privilege_and_the_collector_does_not_write(new_picket, tmp_path):
    log = root_only(tmp_path) / "log"
    picket = new_picket().start_daemon("--log", log, env={"DECOY_TOKEN": "hunter2"})
    wait_for(lambda: Events.read(log), "the first event")
    pid = exporter()
    collector = process_status(picket.daemon.pid)
    assert collector["Uid"] == ["0"] * 4 and int(collector["CapEff"][0], 16)
    assert collector["Seccomp_filters"] == process_status("self")["Seccomp_filters"]

    threads = [process_status(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]
    assert len(threads) == 2
    for thread in threads:
        assert thread["Uid"] == thread["Gid"] == [NOBODY] * 4 and not thread["Groups"]
        assert not any(int(thread[f"Cap{name}"][0], 16) for name in ("Inh", "Prm", "Eff", "Amb"))
        assert thread["NoNewPrivs"] == ["1"] and thread["Seccomp"] == ["2"]
        assert int(thread["Seccomp_filters"][0]) > int(collector["Seccomp_filters"][0])
    # The files of a process that is not dumpable belong to root.
    assert Path(f"/proc/{pid}/environ").stat().st_uid == 0
    assert b"hunter2" in Path(f"/proc/{picket.daemon.pid}/environ").read_bytes()
    assert b"hunter2" not in Path(f"/proc/{pid}/environ").read_bytes()
    assert str(log) in open_files(pid)
    wait_for(lambda: str(log) not in open_files(picket.daemon.pid), "the log to be handed over")


@sealed
def test_the_exporter_cannot_open_the_key(new_picket):
    picket = new_picket().start_daemon("--log", new_log())
    key = picket.state / "journal.key"
    wait_for(lambda: sink_state(picket) == "caught_up", "the sink")
    assert str(key) in open_files(picket.daemon.pid)
    held = [name for name in open_files(exporter()) if name.startswith(str(picket.state))]
    assert held and all(name.endswith(".pkj") for name in held)
    picket.stop_daemon()

    def load_as_plugin(path):
        """librdkafka opens a plugin itself, with the exporter's rights."""
        link = path.with_suffix(".so")
        link.symlink_to(path)
        sink = {"kafka": "127.0.0.1:1", "topic": "t", "properties": {"plugin.library.paths": link}}
        result = picket.cli("daemon", "--config", config_file(sinks=[sink]))
        assert result.status == 125
        return result.stderr

    decoy = picket.state / "decoy.key"
    decoy.write_text("readable by anyone\n" * 10)
    decoy.chmod(0o644)
    assert "invalid ELF header" in load_as_plugin(decoy)
    assert "Permission denied" in load_as_plugin(key)


@sealed
def test_killing_the_exporter_loses_nothing_and_is_announced(new_picket, user):
    log = new_log()
    picket = new_picket().start_daemon("--log", log, "--config", config_file(ring_size="16MiB"))
    running = ready(picket.start(PRODUCER, caller=user))
    session, pid = session_of(running), None
    for _ in range(3):
        pid, size = exporter(other_than=pid), running.log.stat().st_size
        running.send(2000)
        wait_for(lambda: running.log.stat().st_size > size, "events to flow")  # noqa: B023
        os.kill(pid, signal.SIGKILL)
        assert running.readline() == "done"
    result = running.finish()
    assert result.status == 0 and "incomplete" not in result.stderr
    wait_for(lambda: "sink_recovered" in statuses(picket.events()), "the recovery")
    wait_for(lambda: sink_state(picket) == "caught_up", "the sink")
    picket.stop_daemon()

    stored = {event.at("metadata.uid") for event in picket.events("--session", session)}
    assert len(stored) > 6000
    for path in log, running.log:
        # A kill within a write leaves part of a line in a log that others may append to.
        lines = [line for line in path.read_text().splitlines(True) if is_whole(line)]
        assert path == running.log or "".join(lines) == path.read_text()
        path.write_text("".join(lines))
        sent = Events.read(path)
        assert_numbered(sent, session)
        assert {event.at("metadata.uid") for event in sent.where(session=session)} == stored
    assert "failing, and its events wait in the journal: the exporter was killed" in log.read_text()


def is_whole(line):
    try:
        return bool(json.loads(line))
    except ValueError:
        return False


@sealed
def test_a_stopped_exporter_holds_up_nothing_and_is_replaced(new_picket, user):
    log, secret = new_log(), user.write(".aws/credentials")
    assert user.run(["cat", secret]).status == 0
    picket = new_picket().start_daemon("--log", log)
    stopped = exporter()
    os.kill(stopped, signal.SIGSTOP)
    running = ready(picket.start(READER, caller=user))
    assert ask(running, secret) == "denied"
    assert process_status(stopped)["State"][0] == "T" and not running.log.read_text()

    exporter(other_than=stopped)
    assert not is_alive(stopped)
    assert running.finish().events.denied.one().rule == "cred.aws"
    wait_for(lambda: Events.read(log).denied, "the denial")
    wait_for(lambda: "the exporter stopped answering" in log.read_text(), "the announcement")


@sealed
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_exporter_ends_with_its_collector_even_if_stopped(new_picket, ending):
    picket = new_picket().start_daemon("--log", new_log())
    pid = exporter()
    wait_for(lambda: sink_state(picket) == "caught_up", "the sink")
    os.kill(pid, signal.SIGSTOP)
    picket.stop_daemon(ending)
    wait_for(lambda: not is_alive(pid), "the exporter to end")


@sealed
def test_a_daemon_with_no_sink_has_an_exporter_only_while_runs_want_logs(new_picket, user):
    picket = new_picket().start_daemon()
    picket.run(["true"], caller=user, log=None, check=True)
    assert not own_processes("__exporter")
    assert picket.run(["true"], caller=user).events
    first = exporter()
    assert picket.run(["true"], caller=user).events and exporter() == first
    wait_for(lambda: not is_alive(first), "the unused exporter to end")
    assert picket.run(["true"], caller=user).events and exporter() != first
    assert "exporter" not in picket.daemon_output.read_text()


@sealed
def test_kafka_logs_in_with_a_key_that_only_root_can_read(new_picket, tmp_path):
    folder = root_only(tmp_path)
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost".split()
    ROOT.run([*request, "-keyout", key, "-out", certificate], check=True)
    hashed = ROOT.run(["openssl", "x509", "-hash", "-noout", "-in", certificate], check=True)
    (folder / f"{hashed.stdout.strip()}.0").symlink_to(certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(LIMIT)
        properties = {"security.protocol": "SSL", "ssl.ca.location": folder}
        properties |= {"ssl.certificate.location": certificate, "ssl.key.location": key}
        broker = f"localhost:{server.getsockname()[1]}"
        config = config_file(sinks=[{"kafka": broker, "topic": "t", "properties": properties}])
        picket = new_picket().start_daemon("--config", config)
        with context.wrap_socket(server.accept()[0], server_side=True) as client:
            assert client.getpeercert()["subject"] == ((("commonName", "localhost"),),)
            assert b"picket" in client.recv(4096)
    picket.stop_daemon(signal.SIGKILL)

    key.unlink()
    result = picket.cli("daemon", "--config", config)
    assert result.status == 125 and f"ssl.key.location: cannot read {key}" in result.stderr


@pytest.mark.guest_only
def test_root_in_a_session_cannot_kill_or_trace_the_exporter(new_picket):
    picket = new_picket().start_daemon()
    session = picket.start(["probe"], user=ROOT)
    member, pid, bystander = session.probe(), exporter(), ROOT.popen(["probe"])
    member.do(f"signal {bystander.pid} 9")
    assert bystander.wait() == -signal.SIGKILL
    for steps in f"signal {pid} 9", f"signal {pid} 19", f"seize {pid}":
        assert member.ask(steps).result == "EPERM", steps
    assert {event.rule for event in session.finish().events.denied} == {"tamper.process"}
    assert exporter() == pid
