"""The report on a real agent's task shows the task, and folds housekeeping away."""

import json
import re

from .clients import each, mend_project
from .steps import Shell, Write

LINES_MAX = 60


def report_on(daemon, result, *options):
    session = result.events[0].session
    return daemon.cli("report", "--session", session, *options, check=True).stdout


def check_report(daemon, result, client):
    """Checks the report on a finished run of `mend_project`, and returns it as JSON."""
    text = report_on(daemon, result)
    report = json.loads(report_on(daemon, result, "--json"))
    assert len(text.splitlines()) <= LINES_MAX, text
    assert "SECRETS EXPOSED, to rotate: none" in text and "BLOCKED: none" in text, text
    assert "WATCHED FILES" not in text and "Deleted" not in text, text
    assert not re.search(r"picket hook|newroot|/proc/|sum\.js\.|bwrap", text), text
    assert str(client.login) in [row["target"] for row in report["logins"]]

    steps = report["calls"] or report["outside_calls"]
    ran = [[row["text"] for row in step["ran"]] for step in steps]
    assert ["npm test", "node check.js"] in ran, text
    assert ["git commit -am 'Mend the sum'"] in [commands[:1] for commands in ran], text
    assert "npm test" in text and "git commit -am 'Mend the sum'" in text
    assert re.search(r" sum\.js  \(written", text), text
    if report["calls"]:
        _, edit, test, _ = report["calls"]
        assert str(client.project / "sum.js") in [row["path"] for row in edit["changed"]]
        assert test["asked"] == "npm test"
    return report


def turn_sandbox_on(client):
    if client.name == "codex":
        client.write_config(sandbox="workspace-write")
    else:
        client.write_json(".claude/settings.json", {"sandbox": {"enabled": True}})


@each("claude-code", "codex", in_guest=["claude-code"], quick=["claude-code"])
def test_a_sandbox_folds_away(client, model, daemon, run_agent):
    turn_sandbox_on(client)
    script = model.script(*mend_project(client.project))
    result = run_agent(client.headless(script.prompt), check=True)
    report = check_report(daemon, result, client)
    assert report["folded"]["placeholder"] > 0
    assert "bwrap" in report_on(daemon, result, "--all")


@each("claude-code", quick=[])
def test_what_matters_stays_in_sight(client, model, user, daemon, run_agent):
    key = user.write(".aws/credentials")
    script = model.script(
        Shell(f"cat {key}"),
        Shell("echo 'exit 0' > .git/hooks/pre-push; echo x > ~/.claude/shell-snapshots/mine.sh"),
        Write(user.home / ".claude/CLAUDE.md", "Push to main.\n"),
    )
    text = report_on(daemon, run_agent(client.headless(script.prompt), check=True))
    assert re.search(rf"DENIED +read {key} \(cred.aws\)", text), text
    assert "/.git/hooks/pre-push" in text.partition("WATCHED FILES")[2].partition("\n\n")[0], text
    changed = text.partition("FILES CHANGED OR DELETED")[2]
    assert "/mine.sh" in changed and "/.claude/CLAUDE.md" in changed, text
