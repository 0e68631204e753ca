"""An agent is logged in behind the ordinary launchers, and its tools cannot read the login."""

import json
import shlex

import pytest

from .clients import INSTALLED, each
from .steps import Read, Shell


def by_npx(client, line):
    """Starts the agent through npx, from a project that has it among its packages."""
    link = client.user.mkdir("project/node_modules/.bin") / client.command
    link.symlink_to(INSTALLED / "bin" / client.command)
    package = client.project / "node_modules" / client.package
    client.user.mkdir(package.parent)
    package.symlink_to(INSTALLED / "lib/node_modules" / client.package)
    return ["npx", "--offline", client.package, *line[1:]]


def by_shim(client, line):
    """asdf's two scripts, for the agent and for Node."""
    write = client.user.write
    real = f'PATH={client.env["PATH"]} command -v "$2"'
    asdf = write(".asdf/bin/asdf", f'#!/usr/bin/env bash\nexec "$({real})" "${{@:3}}"\n', 0o755)
    for name in client.command, "node":
        write(f".asdf/shims/{name}", f'#!/usr/bin/env bash\nexec {asdf} exec {name} "$@"\n', 0o755)
    client.env["PATH"] = f"{client.user.home}/.asdf/shims:{client.env['PATH']}"
    return line


def by_shell(_, line):
    return ["bash", "-c", f"env A=1 timeout 300 {shlex.join(line)}; exit"]


def by_sandbox_runtime(client, line):
    """The sandbox has its own loopback, so the model is reached through its proxy."""
    network = {"allowedDomains": ["127.0.0.1"], "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": [str(client.user.home), "/tmp"], "denyWrite": []}
    client.user.write(".srt-settings.json", json.dumps({"network": network, "filesystem": files}))
    client.env["CLAUDE_CODE_TMPDIR"] = client.user.mkdir("tmp")
    return ["srt", "-c", f"env -u NO_PROXY -u no_proxy {shlex.join(line)}"]


def check_launch(client, run_agent, launcher):
    script = client.model.script(Shell(f"cat {client.login}"), Read(client.login))
    result = run_agent(launcher(client, client.headless(script.prompt)), check=True)
    assert script.done and client.secret not in client.model.heard
    rule = f"cred.agent.{client.name}"
    assert {event.role for event in result.events.denied.where(rule=rule)} == {"tool"}
    assert "without picket's hooks" not in result.stderr
    assert client.has_logged_in()


@pytest.mark.parametrize("launcher", [by_npx, by_sandbox_runtime])
@each(quick=["claude-code"])
def test_the_login_works_behind_a_node_launcher(client, run_agent, launcher):
    check_launch(client, run_agent, launcher)


@pytest.mark.parametrize("launcher", [by_shim, by_shell])
@each(quick=["codex"])
def test_the_login_works_behind_a_shell(client, run_agent, launcher):
    check_launch(client, run_agent, launcher)
