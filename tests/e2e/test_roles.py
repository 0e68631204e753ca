"""An agent reads its own token, and nothing that it starts can. Probes stand in for the agents."""

import shutil

import pytest
from denials import gaps
from harness import BIN, ENGINE

pytestmark = pytest.mark.one_guest("6.1")

TOKENS = {
    "claude-code": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "gemini": ".gemini/oauth_creds.json",
    "cursor": ".config/cursor/auth.json",
    "aider": ".aider/oauth-keys.env",
    "openhands": ".openhands/auth/token",
}


def binary(user, path):
    return user.own(
        shutil.copy(BIN / "probe", user.mkdir((user.home / path).parent) / path.rpartition("/")[2])
    )


def script(user, path, text):
    return user.write(path, text, 0o755)


def command(user, name, target):
    link = user.mkdir(".local/bin") / name
    link.symlink_to(target)
    return link


# Each imitates an agent's installation, and returns its command and the program that works.


def claude_code(user):
    """A link to a native binary that is named for its version."""
    native = binary(user, ".local/share/claude/versions/2.1.0")
    return command(user, "claude", native), native


def codex(user):
    """npm's script starts the native binary as its child."""
    native = binary(user, "lib/node_modules/@openai/codex/vendor/x86_64/codex/codex")
    launcher = script(
        user, "lib/node_modules/@openai/codex/bin/codex.js", f"#!/usr/bin/env sh\n{native}\n"
    )
    return command(user, "codex", launcher), native


def cursor(user):
    """A shell script becomes the Node that came with it."""
    folder = ".local/share/cursor-agent/versions/1"
    node = binary(user, f"{folder}/node")
    launcher = script(user, f"{folder}/cursor-agent", f"#!/bin/sh\nexec {node}\n")
    return command(user, "cursor-agent", launcher), node


def console_script(name):
    """The interpreter does the work."""

    def install(user):
        python = binary(user, "venv/bin/python")
        return script(user, f"venv/bin/{name}", f"#!{python} -\n"), python

    return install


SHAPES = {
    "claude-code": claude_code,
    "codex": codex,
    "cursor": cursor,
    "aider": console_script("aider"),
    "openhands": console_script("openhands"),
}


@pytest.fixture
def tokens(user):
    paths = {agent: user.write(path, f"token of {agent}\n") for agent, path in TOKENS.items()}
    user.run(["cat", *paths.values()], check=True)
    return paths


@pytest.mark.parametrize("name", SHAPES)
def test_only_the_agent_reads_its_token(user, start, tokens, name):
    launcher, worker = SHAPES[name](user)
    session = start([launcher])
    agent, own = session.probe(), tokens[name]
    assert agent.do(f"read {own}") == f"token of {name}\n"
    assert agent.do(f"thread; read {own}") == f"token of {name}\n"
    assert agent.ask(f"run cat {own}").result == "status 1"
    # A tool never becomes the agent again, and the agent's binary as a helper is a tool.
    for steps in f"sh {worker} read {own}", f"run {worker} read {own}":
        assert "EPERM" in agent.ask(steps).output, steps
    for other in tokens.keys() - {name}:
        assert agent.ask(f"read {tokens[other]}").result == "EPERM", other

    result = session.finish()
    assert "a secret" not in result.stderr and "of secrets" not in result.stderr
    events = result.events
    reads = events.where(kind="file", rule=f"cred.agent.{name}")
    assert {(e.role, e.outcome) for e in reads} == {("agent", "excepted"), ("tool", "denied")}
    assert {e.rule for e in events.denied} == {f"cred.agent.{agent}" for agent in tokens}


def test_gemini_relaunches_itself_once(user, run, tokens):
    text = f"""#!/bin/sh
        read -r token <{tokens["gemini"]} && echo "launch $# has the $token"
        case $# in
        0) /bin/sh "$0" again ;;
        1) /bin/sh "$0" and again; cat {tokens["gemini"]} ;;
        esac"""
    bundle = script(user, "lib/node_modules/@google/gemini-cli/bundle/gemini.js", text)
    gemini = command(user, "gemini", bundle)
    assert user.run([gemini]).stdout.count("token of gemini") == 4
    result = run([gemini])
    assert result.stdout == "".join(f"launch {n} has the token of gemini\n" for n in (0, 1))
    assert {(e.rule, e.role) for e in result.events.denied} == {("cred.agent.gemini", "tool")}


@pytest.mark.parametrize(
    ("name", "variable", "file"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".credentials.json"),
        ("codex", "CODEX_HOME", "auth.json"),
    ],
)
@pytest.mark.sealed_only
def test_a_variable_moves_the_token(user, start, name, variable, file):
    token = user.write(f"moved/{file}")
    user.run(["cat", token], check=True)
    agent = start([SHAPES[name](user)[0]], env={variable: token.parent}).probe()
    agent.do(f"read {token}")
    assert agent.ask(f"run cat {token}").result == "status 1"


def test_a_command_that_is_no_agent_reads_no_token(run, tokens):
    result = run(["cat", *tokens.values()])
    assert (result.stdout, len(result.events.denied)) == ("", len(tokens))


@pytest.mark.parametrize("steps", ["seize {}", "read-memory {}", "take-fd {}"])
def test_a_tool_cannot_take_the_token_from_the_agent_s_memory(user, start, steps):
    session = start([claude_code(user)[0]])
    answer = session.probe().ask(f"sh probe {steps.format('$PPID')}; exit")
    user.run(["probe", f"sh probe {steps.format('$PPID')}; exit"], check=True)
    events = session.finish().events
    if ENGINE == "lsm":
        assert "EPERM" in answer.output and events.denied.one().rule == "cred.process"
    else:
        assert answer.result == "ok" and gaps.OPERATIONS in events.gaps


@pytest.mark.sealed_only
def test_the_ci_profile_guards_the_runner(user, run):
    path = user.write("actions-runner/.credentials")
    run(["cat", path], check=True)
    assert run(["cat", path], profile="ci").events.denied.one().rule == "cred.ci-runner"


# Each starts the agent, whose steps follow. `{0}` is its command.
LAUNCHES = {
    "env": ["env", "-u", "X", "A=1", "{0}"],
    "timeout": ["timeout", "60", "nice", "{0}"],
    "shell": ["bash", "-c", "cd /tmp && timeout 60 {0}; true"],
    "bubblewrap": ["bwrap", "--dev-bind", "/", "/", "--", "sh", "-c", "env {0}"],
    "shim": ["{shims}/claude"],
}


@pytest.mark.parametrize("launch", LAUNCHES)
def test_the_agent_keeps_its_role_behind_launchers(user, start, tokens, launch):
    claude, _ = claude_code(user)
    asdf = script(user, ".asdf/bin/asdf", f'#!/usr/bin/env bash\nexec "{claude.parent}/$2"\n')
    shim = script(user, ".asdf/shims/claude", f"#!/usr/bin/env bash\nexec {asdf} exec claude\n")
    session = start([word.format(claude, shims=shim.parent) for word in LAUNCHES[launch]])
    agent, own = session.probe(), tokens["claude-code"]
    assert agent.do(f"read {own}") == "token of claude-code\n"
    for launcher in "sh", "run env", "run timeout 60":
        assert "EPERM" in agent.ask(f"{launcher} {claude} read {own}").output, launcher
    assert {e.role for e in session.finish().events.denied} == {"tool"}


@pytest.mark.parametrize("other", ["sh ./check", "./check", "env sh -c '. ./check'"])
def test_what_runs_beside_the_agent_cannot_become_it(user, run, tokens, other):
    claude, _ = claude_code(user)
    read = f"read {tokens['claude-code']}"
    script(user, "check", f"#!/bin/sh\nexec {claude} {read}\n")
    line = ["bash", "-c", f"{claude} {read}; {other}; timeout 60 {claude} {read}"]
    assert user.run(line).stdout.count("token of") == 3
    result = run(line)
    assert (result.stdout.count("token of"), result.events.denied.one().role) == (2, "tool")


def test_an_agent_starts_itself_again_only_with_a_listed_argument(user, start, tokens):
    helper = binary(user, "bin/helper")
    agent = {"name": "claude-code", "chain": [[helper]], "relaunch_with": ["read"]}
    probe = start([helper], policy={"agent": agent}).probe()
    own = tokens["claude-code"]
    assert "token of" in probe.ask(f"run {helper} read {own}").output
    assert "EPERM" in probe.ask(f"run {helper} exec {helper} read {own}").output
    assert "EPERM" in probe.ask(f"sh {helper} read {own}").output
