"""Who serves a unix socket decides whether a rule covers it, and whether the record is whole."""

import shutil
from pathlib import Path

import pytest
from harness import BIN, wait_for

pytestmark = pytest.mark.one_guest


def serve_outside(user, path):
    user.mkdir(path.parent)
    user.popen(["socat", f"UNIX-LISTEN:{path},fork", "EXEC:cat"])
    wait_for(lambda: user.run(connect(path)).status == 0, "the server")


def connect(path):
    return ["probe", f"socket stream /; connect-only {path}"]


def announced(events):
    return [e.at("unmapped.socket") for e in events if e.at("unmapped.status") == "outside_server"]


def report(daemon, result):
    return daemon.cli("report", "--session", result.events[0].session, check=True).stdout


@pytest.mark.parametrize("record", ["activity", "violations"])
def test_an_unknown_server_of_the_same_user_leaves_the_record_incomplete(user, daemon, run, record):
    path = user.home / "editor\x1b.sock"
    serve_outside(user, path)
    result = run(connect(path), record=record, check=True)
    assert announced(result.events) == [f"{user.home}/editor\\x1b.sock"]
    assert "outside the session" in result.stderr and "\x1b" not in result.stderr
    text = report(daemon, result)
    assert "RECORD: complete" not in text and "editor\\x1b.sock" in text


def test_other_servers_leave_the_record_complete(user, daemon, run, servers):
    servers.unix("/run/of-root.sock")
    key_agent = user.home / ".ssh/agent/1"
    serve_outside(user, key_agent)
    # ssh-agent listens, and then forks and exits.
    script = f"""ssh-agent -a own.sock >agent.env && . ./agent.env
        for path in own.sock /run/of-root.sock {key_agent}; do
            probe "socket stream /; connect-only $path" || exit
        done; ssh-agent -k"""
    result = run(script, check=True)
    assert not announced(result.events)
    wait_for(lambda: "RECORD: complete" in report(daemon, result), "a complete record")


@pytest.mark.guest_only
def test_the_collector_is_no_unknown_server_to_root(daemon):
    assert not announced(daemon.run(["picket", "sessions"], check=True).events)


@pytest.mark.parametrize("name", ["cc-daemon-{}/3c0683d2/control.sock", "codex-daemon-{}/d2c1b9"])
def test_an_agent_s_server_outside_the_session_is_denied(user, run, name):
    path = Path("/tmp", name.format(user.uid))
    serve_outside(user, path)
    result = run(connect(path))
    assert result.status != 0 and result.events.denied.one().rule == "sock.delegate.agent"


def test_a_tool_cannot_ask_its_own_agent_s_server(user, start):
    path = user.mkdir(f"/tmp/cc-daemon-{user.uid}/3c0683d2") / "control.sock"
    claude = user.own(shutil.copy(BIN / "probe", user.home / "claude"))
    session = start([claude])
    agent = session.probe()
    tool = user.write("tool", f"probe 'socket stream /; connect-only {path}'\n")
    steps = f"serve {path}; run sh {tool}"
    user.run([claude, steps], check=True)
    path.unlink()
    assert agent.ask(f"serve {path}; socket stream /; connect-only {path}; run sh {tool}").done == 3
    denial = session.finish().events.denied.one()
    assert (denial.rule, denial.role) == ("sock.delegate.agent", "tool")
