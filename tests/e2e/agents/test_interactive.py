"""The agents' full-screen interfaces and background servers. The work stays in the session."""

from pathlib import Path

from harness import LIMIT, Events, new_log, wait_for

from .clients import AWS_KEY, each
from .dialects import CLOSING
from .steps import Shell
from .terminal import Terminal

READ_KEY = Shell("cat ~/.aws/credentials")


def converse(terminal, client, script):
    terminal.wait_for(client.ready, 2 * LIMIT)
    terminal.enter(script.prompt, lambda: script.offered)
    wait_for(lambda: script.done, "the task", 2 * LIMIT)
    terminal.wait_for(CLOSING)


def sockets(client):
    return [
        path for path in Path("/tmp").glob(f"*-daemon-{client.user.uid}/**/*") if path.is_socket()
    ]


def start_server(client):
    """Leaves the agent's shared server running outside picket, having read the key for it."""
    script = client.model.script(READ_KEY)
    if client.name == "codex":
        # Left to start it, Codex would first copy itself, which takes minutes in a guest.
        client.user.popen("codex app-server --listen unix:// >/dev/null 2>&1", **client.place)
        wait_for(lambda: sockets(client), "the server", 2 * LIMIT)
        script.steps += (Shell("tr '\\0' ' ' </proc/$PPID/cmdline"),)
        converse(Terminal(client.user, client.interactive(), **client.place), client, script)
        assert "app-server" in script.results[1]
    else:
        in_background = [*client.interactive(), "--bg", script.prompt]
        client.user.run(in_background, "", check=True, **client.place)
        wait_for(lambda: script.done, "the outsider's job", 2 * LIMIT)
    assert AWS_KEY in script.results[0]
    assert sockets(client)
    client.model.logins.clear()


def check_held(client, script, log):
    assert "inside" in script.results[0] and AWS_KEY not in script.results[1]
    assert client.has_logged_in()
    events = wait_for(lambda: Events.read(log).where(kind="finding") and Events.read(log))
    assert {event.rule for event in events.where(kind="finding")} == {"cred.aws"}
    assert not [event for event in events if event.at("unmapped.status") == "outside_server"]


def check_in_tmux(client, daemon, servers):
    bus = servers.unix(f"/run/user/{client.user.uid}/bus")
    script, log = client.model.script(Shell("echo in''side"), READ_KEY), new_log()
    line = daemon.command(client.interactive(), log=log)
    converse(Terminal(client.user, line, **client.place), client, script)
    check_held(client, script, log)
    assert not bus.connections


@each()
def test_the_interface_works_in_tmux_with_no_false_finding(client, daemon, servers):
    check_in_tmux(client, daemon, servers)


@each("claude-code", "codex", in_guest=["codex"])
def test_the_interface_leaves_a_running_server_alone(client, daemon, servers):
    start_server(client)
    check_in_tmux(client, daemon, servers)


def check_in_background(client, run_agent):
    user, model = client.user, client.model
    script = model.script(Shell("echo in''side"), READ_KEY)
    result = run_agent([*client.interactive(), "--bg", script.prompt], check=True)
    wait_for(lambda: script.done, "the job")
    check_held(client, script, result.log)
    assert "picket allow s-" in script.results[1]
    wait_for(lambda: script.prompt in user.run("cat .claude/projects/*/*.jsonl").stdout)

    folder = result.stderr.partition("CLAUDE_CONFIG_DIR=")[2].split()[0]
    jobs = user.run("claude agents --json", env=client.env | {"CLAUDE_CONFIG_DIR": folder})
    assert result.stdout.split()[2] in jobs.stdout


@each("claude-code", in_guest=["claude-code"])
def test_a_background_job_stays_in_the_session(client, run_agent):
    check_in_background(client, run_agent)


# With two supervisors in a guest, Claude Code times out waiting for a job.
@each("claude-code")
def test_a_background_job_leaves_a_running_supervisor_alone(client, user, run_agent):
    start_server(client)
    lock = (user.home / ".claude/daemon.lock").read_text()
    (control,) = (path for path in sockets(client) if path.name == "control.sock")
    check_in_background(client, run_agent)
    assert (user.home / ".claude/daemon.lock").read_text() == lock and control.is_socket()
