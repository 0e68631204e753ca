"""`picket hook`, driven by a script that plays each agent's side."""

import json
import shlex

import pytest
from harness import PICKET, ROOT

# The hook events before and after a failed command, the tool, its extra fields, and its shell.
AGENTS = {
    "claude-code": (
        "PreToolUse",
        "PostToolUseFailure",
        "Bash",
        {"tool_use_id": "toolu_01"},
        lambda command: ["bash", "-c", f"true && eval {shlex.quote(command)} < /dev/null && pwd"],
    ),
    "codex": (
        "PreToolUse",
        "PostToolUse",
        "Bash",
        {"tool_use_id": "call_01", "turn_id": "1"},
        lambda command: ["bash", "-c", command],
    ),
    "gemini-cli": (
        "BeforeTool",
        "AfterTool",
        "run_shell_command",
        {},
        lambda command: ["bash", "-c", f"{{ {command}; }}; __code=$?; exit $__code"],
    ),
}


def payload(event, tool, command, **fields):
    fields |= {"hook_event_name": event, "tool_name": tool, "tool_input": {"command": command}}
    return json.dumps(fields)


def hook(*arguments, **fields):
    return f"printf %s {shlex.quote(payload(*arguments, **fields))} | {PICKET} hook"


def agent(user, *lines):
    """The script is a file, so that the agent's own arguments hold no command."""
    return ["sh", user.write("agent.sh", "\n".join(lines) + "\n")]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("claude-code", marks=pytest.mark.one_guest),
        pytest.param("codex", marks=pytest.mark.sealed_only),
        pytest.param("gemini-cli", marks=pytest.mark.sealed_only),
    ],
)
def test_a_denial_is_tagged_and_the_model_is_told(run, user, name):
    before, after, tool, fields, shell = AGENTS[name]
    secret = user.write(".aws/credentials")
    command = f"API_TOKEN=decoy-value cat '{secret}'"
    script = agent(
        user,
        hook(before, tool, command, **fields),
        shlex.join(shell(command)) + " >&2",
        hook(after, tool, command, tool_response="decoy-output", **fields),
    )
    outside = user.run(script)
    assert (outside.status, outside.stdout) == (0, "")
    assert outside.stderr.startswith("decoy\n")

    result = run(script)

    reply = json.loads(result.stdout)["hookSpecificOutput"]
    assert reply["hookEventName"] == after
    assert f"read {secret} (rule cred.aws)" in reply["additionalContext"]
    first, second = result.events.where(kind="tool_call")
    call = first.at("unmapped.tool_call.id")
    assert call == second.at("api.request.uid") == fields.get("tool_use_id", call)
    assert (first.at("api.operation"), first.at("unmapped.tool_call.agent")) == (tool, name)
    (denial,) = result.events.denied
    assert denial.at("unmapped.tool_call") == {"id": call, "attribution": "argv-match"}
    assert "decoy-" not in result.log.read_text()


@pytest.mark.sealed_only
def test_parallel_calls_each_get_their_own_events(run, user):
    script = agent(
        user,
        hook("PreToolUse", "Bash", "touch one", tool_use_id="one"),
        hook("PreToolUse", "Bash", "touch two", tool_use_id="two"),
        "sh -c 'touch two' & sh -c 'touch one' & wait",
        hook("PostToolUse", "Bash", "touch one", tool_use_id="one"),
        hook("PostToolUse", "Bash", "touch two", tool_use_id="two"),
        "touch three",
    )

    result = run(script, check=True)

    assert result.stdout == ""
    for name, call in [("one", "one"), ("two", "two"), ("three", None)]:
        events = result.events.where(target=user.home / name)
        assert {e.at("unmapped.tool_call.id") for e in events} == {call}


@pytest.mark.sealed_only
def test_an_outsiders_claim_is_dropped(daemon, user):
    claim = payload("PreToolUse", "Outsider", "true")

    result = daemon.cli("hook", caller=user, input=claim)

    assert (result.status, result.stdout, result.stderr) == (0, "", "")
    assert "Outsider" not in daemon.cli("events", check=True).stdout


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (payload("PostToolUse", "Bash", "true"), ""),
        ("", "not JSON"),
        ('{"tool_name": "Bash"}', "no hook_event_name"),
        (" " * (17 << 20), "larger than 16 MiB"),
    ],
    ids=["sound", "empty", "nameless", "huge"],
)
def test_without_a_collector_the_hook_is_harmless(tmp_path, text, cause):
    result = ROOT.run([PICKET, "hook", "--state", tmp_path], input=text)

    assert (result.status, result.stdout) == (0, "")
    assert cause in result.stderr and bool(result.stderr) == bool(cause)


def file_hook(tool, **given):
    """Prints one line: the reply, or nothing if the call may go ahead."""
    call = json.dumps({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": given})
    return f'printf "%s\\n" "$(printf %s {shlex.quote(call)} | {PICKET} hook $OPTIONS)"'


def refusals(output):
    return [json.loads(line or "{}").get("systemMessage", "") for line in output.splitlines()]


@pytest.mark.one_guest
def test_a_built_in_tool_is_refused_what_a_tool_is_denied(run, user):
    secret = user.write(".aws/credentials")
    user.write(".bashrc")
    user.write("notes")
    user.run("ln -s .aws/credentials link; ln -s .config/autostart/new dangling", check=True)
    patch = "*** Begin Patch\n*** Add File: new\n+x\n*** Update File: .bashrc\n*** End Patch"
    spellings = ["~/.aws/credentials", "link", "none/../link", f" file://{user.home}/%6cink "]
    cases = [(file_hook("Read", file_path=path), f"read {secret} (") for path in spellings]
    cases += [
        (file_hook("read_many_files", include=["notes", ".a*/cred*"]), "rule cred.aws"),
        (file_hook("Write", file_path=".bashrc"), "rule persist."),
        (file_hook("Write", file_path="dangling"), f"{user.home}/.config/autostart/new"),
        (file_hook("apply_patch", command=patch), "rule persist."),
        (file_hook("Read", file_path=".bashrc"), ""),
        (file_hook("Edit", file_path="notes"), ""),
        (file_hook("Write", file_path="a/new/file"), ""),
    ]
    script = agent(user, *(line for line, _ in cases))
    assert refusals(user.run(script).stdout) == [""] * len(cases)

    result = run(script, check=True)

    for told, (line, wanted) in zip(refusals(result.stdout), cases, strict=True):
        assert wanted in told and bool(told) == bool(wanted), line
    assert len(result.events.denied) == sum(bool(wanted) for _, wanted in cases)
    assert all(event.at("unmapped.tool_call.id") for event in result.events.denied)
    assert not result.events.where(target=user.home / "notes")


@pytest.mark.sealed_only
@pytest.mark.parametrize(
    ("tool", "path"), [("Read", ".aws/credentials"), ("Write", ".config/autostart/new")]
)
def test_a_grant_lifts_a_refusal(start, daemon, user, tool, path):
    user.write(".aws/credentials")
    line = file_hook(tool, file_path=path)
    session = start(agent(user, line, "read next", line))

    (told,) = refusals(session.readline())
    words = told.partition("to allow it: picket ")[2].split()
    daemon.cli(*words[:2], caller=user, check=True)
    session.send("next")

    assert not session.readline().strip()


@pytest.mark.sealed_only
@pytest.mark.parametrize(
    "trouble",
    ["OPTIONS='--state /nowhere'", f"for i in $(seq 400); do {hook('Stop', '', '')}; done"],
    ids=["no-collector", "flood"],
)
def test_a_refusal_needs_no_collector(run, user, trouble):
    secret, notes = user.write(".aws/credentials"), user.write("notes")
    reads = [file_hook("Read", file_path=str(path)) for path in (secret, notes)]

    result = run(agent(user, trouble, *reads), check=True)

    refused, allowed = refusals(result.stdout)
    assert str(secret) in refused and "picket allow" in refused and not allowed
    assert result.events.denied.one().rule == "cred.aws"


@pytest.mark.no_kernel
def test_a_strict_hook_refuses_what_it_cannot_read(tmp_path):
    assert ROOT.run([PICKET, "hook", "--strict", "--state", tmp_path], input="{").status == 2
