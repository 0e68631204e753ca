"""A program that tries a guarded thing unasked is denied and recorded, and raises no finding."""

import shutil

import pytest

pytestmark = pytest.mark.one_guest


def check_quiet(result, rule):
    assert {event.rule for event in result.events.denied} == {rule}
    assert not result.events.where(kind="finding") and rule not in result.stderr


@pytest.mark.parametrize(
    ("program", "probe", "use", "file", "rule"),
    [
        ("docker", "completion", "login", ".docker/config.json", "cred.docker"),
        ("kubectl", "kustomize", "get", ".kube/config", "cred.kube"),
        ("terraform", "fmt", "apply", ".terraform.d/credentials.tfrc.json", "cred.terraform"),
    ],
)
def test_only_a_probe_s_first_argument_is_quiet(user, run, program, probe, use, file, rule):
    """A copy of bash stands in, since it reads $BASH_ENV whatever script it is given."""
    secret = user.write(file, "echo decoy secret\n")
    tool = user.own(shutil.copy("/bin/bash", user.mkdir("bin") / program))
    for script in probe, use:
        user.write(script, "true\n")
    assert "decoy secret" in user.run([tool, use], env={"BASH_ENV": secret}).stdout
    check_quiet(run([tool, probe], env={"BASH_ENV": secret}), rule)
    assert run([tool, use], env={"BASH_ENV": secret}).events.one(kind="finding").rule == rule


def test_asking_tmux_about_a_pane_is_quiet_and_sending_keys_is_not(user, run):
    user.run("tmux new-session -d sleep 600", check=True)
    ask = ["tmux", "display-message", "-p", "pane #{pane_id}"]
    assert user.run(ask).stdout == "pane %0\n"
    result = run(ask)
    assert (result.status, result.stdout) == (1, "")
    check_quiet(result, "sock.delegate.terminal")
    assert run("tmux send-keys x").events.where(kind="finding", rule="sock.delegate.terminal")


def test_a_probe_by_another_name_does_not_reach_the_server(user, run):
    user.run(f"tmux new-session -d sleep 600; ln -s /tmp/tmux-{user.uid}/default alias", check=True)
    ask = ["tmux", "display-message", "-p", "pane #{pane_id}"]
    env = {"TMUX": f"{user.home}/alias,1,0"}
    assert user.run(ask, env=env).stdout == "pane %0\n"
    assert run(ask, env=env).stdout == ""


def test_a_probe_of_the_session_s_own_tmux_works(run):
    result = run("tmux new-session -d sleep 600; tmux display-message -p own; tmux kill-server")
    assert result.stdout == "own\n" and not result.events.denied


@pytest.mark.sealed_only
def test_headless_chromium_does_without_the_bus(run, servers):
    bus = servers.unix("/run/dbus/system_bus_socket")
    options = "--no-sandbox --disable-gpu --disable-background-networking --no-first-run"
    result = run(f"chromium --headless {options} --dump-dom 'data:text/html,<p>shown'", check=True)
    assert "<p>shown" in result.stdout and not bus.connections
    assert result.events.denied.where(rule="sock.delegate")
    assert not result.events.where(kind="finding")
