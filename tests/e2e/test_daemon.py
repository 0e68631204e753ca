"""The daemon: ordinary users, the control commands, and what it tells the SOC."""

import json
import signal
import socket
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from harness import PICKET, ROOT, Events, User, new_log, policy_file, wait_for
from sessions import (
    READER,
    ask,
    coded,
    config_file,
    is_alive,
    listed,
    ready,
    session_of,
    status,
    statuses,
)

sealed = pytest.mark.sealed_only


@pytest.mark.one_guest
def test_a_user_needs_no_sudo_and_cannot_loosen(daemon, user):
    secret = user.write(".aws/credentials")
    assert user.run(["cat", secret]).status == 0
    lax = {"rules": [{"id": "cred.aws", "action": "off"}]}
    assert daemon.run(["cat", secret], user=user, policy=lax).status == 0
    for options in ({}, {"policy": lax}, {"mode": "audit"}):
        result = daemon.run(["cat", secret], caller=user, **options)
        assert result.status == 1 and result.events.denied
        assert ("administrator's policy" in result.stderr) == bool(options)


@sealed
def test_a_user_cannot_record_less(daemon, user):
    assert not daemon.run(["true"], user=user, record="violations").events.where(kind="exec")
    assert daemon.run(["true"], caller=user, record="violations").events.where(kind="exec")


@sealed
def test_users_see_and_control_only_their_own(daemon, user):
    other = User.create()
    mine, theirs = (session_of(ready(daemon.start(READER, caller=u))) for u in (user, other))
    assert [session["id"] for session in listed(daemon, user)] == [mine]
    assert {mine, theirs} <= {session["id"] for session in listed(daemon)}
    assert status(daemon, user)["sessions"] == 1 and "events" not in status(daemon, user)
    for request in ("freeze", "thaw", "kill", "policy apply --profile strict --session"):
        refused = daemon.cli(*request.split(), theirs, caller=user)
        assert refused.status == 1 and "no running session" in refused.stderr
    assert daemon.cli("policy", "apply", "--profile", "none", caller=user).status == 1
    assert daemon.cli("unload", "--force", caller=user).status == 1

    assert daemon.cli("freeze", mine).status == 0
    assert "only root can thaw" in daemon.cli("thaw", mine, caller=user).stderr
    assert daemon.cli("kill", "last", caller=user).stdout == f"{mine} killed\n"
    assert [session["state"] for session in listed(daemon, other)] == ["running"]


@sealed
def test_a_listing_is_safe_on_a_terminal(daemon, start):
    ready(start(["sh", "-c", "echo ready; read x", b"\x1b[2J\xff\n"]))
    text = daemon.cli("sessions").stdout
    assert "\x1b" not in text and "x1b" in text
    assert listed(daemon)[-1]["command"][3].startswith("\x1b[2J")


def cgroup_of(pid):
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().split("0::")[1].strip())


@pytest.mark.one_guest
def test_freeze_and_thaw(daemon, start, user):
    progress = user.write("progress", "")
    running = start(f"setsid sleep 600 & echo $$ $!; while :; do /bin/echo >>{progress}; done")
    pids = running.readline().split()
    session, home = session_of(running), cgroup_of(pids[0])
    apart = home / "apart"
    apart.mkdir()
    (apart / "cgroup.procs").write_text(pids[1])

    assert json.loads(daemon.cli("freeze", session, "--json").stdout)["state"] == "frozen"
    assert [cgroup_of(pid).parent for pid in pids] == [home, apart]
    for pid in pids:
        wait_for(lambda p=pid: "frozen 1" in (cgroup_of(p) / "cgroup.events").read_text())
    size = progress.stat().st_size
    assert cgroup_of(running.process.pid) == home
    assert listed(daemon)[-1]["state"] == "frozen"
    assert progress.stat().st_size == size

    assert daemon.cli("thaw", session).status == 0
    assert [cgroup_of(pid) for pid in pids] == [home, apart]
    assert not list(home.glob("**/picket-frozen-*"))
    wait_for(lambda: progress.stat().st_size > size, "the session to go on")
    daemon.cli("kill", session, check=True)
    assert statuses(running.finish().events) == ["frozen", "thawed", "killed"]


@sealed
def test_kill_ends_a_tree_that_keeps_forking(daemon, start, user):
    outsider = user.popen(["sleep", "600"])
    hopper = user.write("hop", 'sh "$0" &\n')
    nested = " ".join(daemon.command(["sleep", "600"]))
    running = start(f"sh {hopper}; {nested} & setsid sleep 600 & echo $!; wait")
    detached = int(running.readline())
    wait_for(lambda: len(listed(daemon, user)) == 2, "the nested session")
    assert daemon.cli("kill", session_of(running)).status == 0
    assert running.finish().status == -signal.SIGKILL
    # The run returns with its command, which need not be the last to die.
    wait_for(lambda: len(coded(running.events, "stop")) == 2, "both sessions to end")
    assert {event.at("unmapped.reason") for event in coded(running.events, "stop")} == {"killed"}
    assert not is_alive(detached) and outsider.poll() is None


@sealed
def test_the_session_quota(new_picket, user):
    picket = new_picket().start_daemon("--config", config_file(sessions_per_user=2))
    first, _ = (ready(picket.start(READER, caller=user)) for _ in range(2))
    refused = picket.run("echo ran", caller=user)
    assert (refused.status, refused.stdout) == (125, "") and "sessions_per_user" in refused.stderr
    assert picket.run(["true"], caller=User.create()).status == 0
    first.finish()
    assert picket.run(["true"], caller=user).status == 0


@sealed
def test_a_second_daemon_is_refused(daemon):
    second = daemon.cli("daemon")
    assert second.status == 125 and "already running" in second.stderr
    assert "add --force" in daemon.cli("unload").stderr
    assert daemon.cli("status").status == 0


@pytest.mark.no_kernel
def test_a_bad_configuration_names_its_place(tmp_path):
    config = tmp_path / "picket.yaml"
    config.write_text("engine: auto\nmetrix: 9100\n")
    result = ROOT.run([PICKET, "daemon", "--config", config, "--state", tmp_path / "state"])
    assert result.status == 125 and f"{config}:2:1:" in result.stderr
    assert "metrics" in result.stderr and not (tmp_path / "state").exists()


@pytest.mark.no_kernel
def test_status_without_a_daemon(tmp_path):
    result = ROOT.run([PICKET, "status", "--json", "--state", tmp_path])
    assert result.status == 1 and json.loads(result.stdout)["running"] is False


@sealed
def test_metrics_heartbeat_and_log(new_picket, user):
    log = new_log()
    config = config_file(metrics="127.0.0.1:9477", heartbeat="1s")
    picket = new_picket().start_daemon("--config", config, "--log", log)
    secret = user.write(".aws/credentials")
    picket.run(f"cat {secret}; cat {secret}", caller=user)

    with socket.create_connection(("127.0.0.1", 9477)) as silent:
        silent.send(b"GET /met")
        text = urllib.request.urlopen("http://127.0.0.1:9477/metrics").read().decode()
    values = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert values['picket_verdicts_total{rule="cred.aws",outcome="denied"}'] == "2"
    assert values['picket_lost_total{cause="ring_full"}'] == "0"
    assert values["picket_enforcing"] == "1"
    assert 'picket_sink_backlog_age_seconds{sink="log"}' in values
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen("http://127.0.0.1:9477/")

    def denials_in_heartbeats():
        return [
            beat.at("unmapped.counters.denied") for beat in coded(Events.read(log), "heartbeat")
        ]

    wait_for(lambda: 2 in denials_in_heartbeats(), "a heartbeat")
    moved = new_log()
    log.rename(moved)
    picket.daemon.send_signal(signal.SIGHUP)
    wait_for(denials_in_heartbeats, "the log to be opened again")
    assert picket.stop_daemon() == 0
    assert Events.read(moved) + Events.read(log) == picket.events()
    assert coded(Events.read(log), "stop")[-1].at("unmapped.reason") == "SIGTERM"


@pytest.mark.one_guest
def test_a_member_cannot_read_the_metrics(new_picket, user, servers):
    picket = new_picket().start_daemon("--config", config_file(metrics=9477))
    hosts = ["127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]"]
    fetch = ["curl", "-sg", *(f"http://{host}:9477/metrics" for host in hosts)]
    assert user.run(fetch).stdout.count("picket_enforcing 1\n") == len(hosts)
    servers.tcp("127.0.0.2", 9477)
    result = picket.run([*fetch, "http://127.0.0.2:9477/"], caller=user)
    assert result.stdout == "stand-in\n"
    assert {event.rule for event in result.events.denied} == {"tamper.process"}


@sealed
def test_it_guards_while_another_user_holds_the_metrics_port(new_picket, user, servers):
    squatter = servers.tcp(port=9477)
    picket = new_picket().start_daemon("--config", config_file(metrics=9477))
    fetch = "curl -s http://127.0.0.1:9477/metrics"
    result = picket.run(f"cat {user.write('.aws/credentials')}; {fetch}", caller=user)
    assert (result.stdout, result.events.denied.one().rule) == ("stand-in\n", "cred.aws")
    assert "port 9477" in status(picket)["metrics_error"]
    assert "port 9477" in picket.cli("status").stdout

    squatter.close()
    wait_for(lambda: "picket_enforcing 1" in user.run(fetch).stdout, "the metrics")
    assert picket.run(fetch, caller=user).stdout == ""
    assert not status(picket).get("metrics_error")
    assert statuses(picket.events()) == ["metrics_failing", "metrics_recovered"]


@sealed
def test_no_port_is_open_by_default(daemon):
    assert f"pid={daemon.daemon.pid}," not in ROOT.run(["ss", "-Hltup"], check=True).stdout


@sealed
def test_the_service_manager_is_told(new_picket):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("/run/test/notify")
        manager.settimeout(40)
        picket = new_picket().start_daemon(env={"NOTIFY_SOCKET": "/run/test/notify"})
        heard = iter(lambda: manager.recv(99), None)
        assert b"READY=1" in heard and b"WATCHDOG=1" in heard
        picket.daemon.terminate()
        assert b"STOPPING=1" in heard


@sealed
def test_status_fails_in_audit_mode(new_picket, user):
    picket = new_picket().start_daemon()
    picket.cli("policy", "apply", policy_file({"mode": "audit"}), check=True)
    assert picket.cli("status").status == 1 and "audit" in status(picket)["reason"]
    result = picket.run(["cat", user.write(".aws/credentials")], caller=user)
    assert result.status == 0 and "audit mode" in result.stderr
    assert result.events.where(outcome="would_deny")


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_times_follow_a_step_of_the_clock(start, user):
    running = ready(start(READER))
    day = 86400
    for step, name in ((day, ".aws/credentials"), (-day, ".kube/config")):
        secret = user.write(name)
        time.clock_settime(time.CLOCK_REALTIME, time.time() + step)
        before = time.time()
        assert ask(running, secret) == "denied"
        event = running.wait_for_event(kind="file", target=secret)
        assert before - 1 <= event["time"] / 1000 <= time.time() + 1
    assert running.finish().status == 0
