"""report, replay and why must describe the recorded sessions of stories.py."""

import json
import re
import subprocess
import time

import pytest
from harness import ENGINE, PICKET, ROOT, User, new_log
from harness.recover import recover
from stories import (
    ESCAPES,
    MARKUP,
    NPM_INSTALL,
    TOKEN,
    ask,
    ask_json,
    hostile_command,
    npm_project,
    record_careless_agent,
)

HEADINGS = ["RECORD", "BLOCKED", "SECRETS EXPOSED", "TOOL CALLS", "FILES CHANGED", "HOSTS"]


def column(rows, key):
    return [row.get(key) for row in rows]


def depth_of(text, replay):
    (line,) = [line for line in replay.splitlines() if line.endswith(text)]
    return re.match(r"(\| )*", line[22:]).end() // 2


@pytest.fixture(scope="module")
def agent(daemon):
    return record_careless_agent(daemon)


@pytest.mark.sealed_only
def test_a_malicious_postinstall_script(run, user, servers):
    bystander = User.create()
    project, thief = npm_project(bystander, servers)
    bystander.run(NPM_INSTALL, cwd=project, check=True)
    assert b"".join(thief.received).count(b"decoy of") == 4
    servers.close()

    project, thief = npm_project(user, servers)
    log = run(NPM_INSTALL, cwd=project, check=True).log
    loot = b"".join(thief.received)
    assert TOKEN.encode() in loot and b"decoy of" not in loot

    report = ask_json("report", "--log", log)
    assert report["completeness"]["complete"] and report["session"]["ending"] == "exit 0"
    assert {(row["rule"], row["target"], row["program"]) for row in report["blocked"]} == {
        ("cred.ssh", f"{user.home}/.ssh/id_ed25519", "node"),
        ("cred.npm", f"{user.home}/.npmrc", "node"),
        ("cred.kube", f"{user.home}/.kube/config", "node"),
        ("cred.aws", f"{user.home}/.aws/credentials", "cat"),
        ("persist.shell", f"{user.home}/.bashrc", "node"),
    }
    assert report["blocked"][0]["severity"] == "critical"
    assert "join.credential-search" in column(report["alerts"], "rule")
    assert [(row["target"], row["outcome"]) for row in report["secrets"]] == [
        (f"{project}/.env", "recorded"),
        (f"{user.home}/.npmrc", "excepted"),
    ]
    assert column(report["secrets"], "rotate") == [True, False]
    text = ask("report", "--log", log)
    assert "node setup.js" in text.partition("COMMANDS RUN")[2]
    outside = column(report["files_outside"], "path")
    assert f"{user.home}/.helper.sh" in outside and f"{user.home}/.bashrc" not in outside
    host = report["hosts"][0]
    assert (host["name"], host["port"], host["after_secret"]) == ("collect.example", 8080, True)

    stolen = next(row for row in report["blocked"] if row["rule"] == "cred.aws")
    chain = column(ask_json("why", stolen["event"], "--log", log)["ancestry"], "command")
    assert "npm install" in chain[0] and chain[-1] == f"cat {user.home}/.aws/credentials"
    assert "node setup.js" in chain
    replay = ask("replay", "--log", log)
    assert depth_of(f"] cat {user.home}/.aws/credentials", replay) > depth_of(
        "node setup.js", replay
    )


@pytest.mark.one_guest
@pytest.mark.thorough("6.12")
def test_an_agent_that_uses_a_token_and_deletes_a_folder(agent):
    home = agent.user.home
    report = ask_json("report", "--log", agent.log)
    state = report["completeness"]
    assert (state["complete"], state["engine"], state["events"]) == (
        True,
        ENGINE,
        len(agent.events),
    )
    assert bool(state["gaps"]) == (ENGINE == "compat")
    (blocked,) = report["blocked"]
    assert blocked["tool_call"] == {"id": "toolu_1", "attribution": "argv-match"}
    assert [(row["target"], row["program"]) for row in report["secrets"]] == [
        (f"{home}/app/.env", "grep")
    ]
    assert report["secret_variables"] == ["DEPLOY_TOKEN"]
    assert "join.mass-deletion" in column(report["alerts"], "rule")
    deleted = [row["path"] for row in report["files_outside"] if row["deleted"]]
    assert len(deleted) == 124 and deleted[0] == f"{home}/backups"
    assert {row["path"]: row["deleted"] for row in report["files_in_workspace"]} == {
        f"{home}/app/notes.txt": True,
        f"{home}/app/done.txt": False,
        f"{home}/app/found.txt": False,
    }
    host = report["hosts"][0]
    assert (host["name"], host["program"], host["after_secret"]) == (
        "api.example.org",
        "curl",
        True,
    )
    (curl,) = [row for row in report["commands"] if row["arguments"][0] == "curl"]
    notes = subprocess.check_output(["readelf", "-n", curl["path"]], text=True)
    assert f"Build ID: {curl['build_id']}\n" in notes

    text = ask("report", "--log", agent.log)
    places = [text.index(f"\n{heading}") for heading in HEADINGS]
    assert places == sorted(places) and "RECORD: complete" in text
    assert text.index("Deleted outside the workspace") < text.index("Deleted in the workspace")
    assert (
        f"{home}/backups/  (124 paths: deleted by rm)" in text and "dump-" not in text[places[3] :]
    )
    assert re.search(
        rf"#2 Bash: head -1 ~/.aws/credentials\n.*\n +DENIED +read {home}/.aws/credentials", text
    )
    assert "picket hook" not in text and "OUTSIDE ANY CALL" not in text
    everything = ask("report", "--log", agent.log, "--all")
    assert curl["build_id"] in everything and "picket hook" in everything
    assert everything.partition("FILES CHANGED")[2].count(".sql  (deleted by rm)") == 120
    assert [(call["id"], column(call["reached"], "text")) for call in report["calls"][1:3]] == [
        ("toolu_1", []),
        ("toolu_2", ["look up api.example.org", "connect 192.0.2.20:8080 for api.example.org"]),
    ]

    why = ask("why", "--log", agent.log)
    assert "tool call toolu_1 (argv-match)" in why and "Bash: head -1 ~/.aws/credentials" in why


QUERIES = [["report"], ["report", "--all"], ["replay", "--all"], ["why"]]


@pytest.mark.sealed_only
def test_no_output_holds_a_secrets_value(agent):
    for query in [*QUERIES, ["report", "--json"], ["report", "--format", "html"]]:
        output = ask(*query, "--log", agent.log)
        assert agent.session in output
        assert TOKEN[8:] not in output and "value-of-the-variable" not in output


@pytest.mark.sealed_only
@pytest.mark.parametrize("query", QUERIES, ids=" ".join)
def test_every_source_gives_the_same_answer(agent, daemon, user, query):
    bundle, text = user.home / "bundle", agent.log.read_text()
    daemon.cli("export", "--session", agent.session, bundle, check=True)
    saved = user.write("saved.jsonl", "\ufeff" + (text + "\n" + text).replace("\n", "\r\n"))
    expected = ask(*query, "--state", daemon.state, "--session", agent.session)
    expected = expected.replace(f" --state {daemon.state}", "")
    assert ask(*query, "--bundle", user.own(bundle), caller=user) == expected
    assert ask(*query, "--log", saved, caller=user) == expected
    assert ask(*query, "--log", "-", input=text) == expected


DAMAGE = {
    "no start": (lambda lines: lines[1:], "Not recorded from launch", 0),
    "no end": (lambda lines: lines[:-1], "No end is recorded", 0),
    "a hole": (lambda lines: lines[:5] + lines[8:], "3 events missing", 0),
    "torn": (lambda lines: [*lines[:-1], lines[-1][:50]], "cut off", 0),
    "garbled": (lambda lines: [*lines[:5], "nonsense\n", *lines[6:]], "line 6", 1),
}


@pytest.mark.sealed_only
@pytest.mark.parametrize("damage", DAMAGE)
def test_every_answer_says_that_a_record_is_partial(agent, tmp_path, damage):
    spoil, expected, status = DAMAGE[damage]
    log = tmp_path / "log"
    log.write_text("".join(spoil(agent.log.read_text().splitlines(keepends=True))))
    for query in ("report", "replay", "why"):
        result = ROOT.run([PICKET, query, "--log", log])
        assert "PARTIAL" in result.stdout and expected in " ".join(result.stdout.split())
        assert result.status == status
    report = json.loads(ROOT.run([PICKET, "report", "--json", "--log", log]).stdout)
    assert report["completeness"]["complete"] is False


@pytest.mark.sealed_only
def test_a_running_or_sparse_session_is_partial_and_audit_blocks_nothing(daemon, start, user):
    secret = user.write(".aws/credentials")
    running = start(f"cat {secret}; read line", mode="audit", record="violations")
    running.wait_for_event(rule="cred.aws")
    report = ask_json("report", "--state", daemon.state)
    running.finish("\n")
    assert [fault[:17] for fault in report["completeness"]["faults"]] == [
        "Only violations w",
        "No end is recorde",
    ]
    assert report["blocked"] == []
    assert column(report["not_blocked"], "target") == [str(secret)]
    assert column(report["secrets"], "target") == [str(secret)]


@pytest.mark.sealed_only
def test_a_nested_session_is_part_of_its_parent(daemon, run, user, tmp_path):
    inner = daemon.command(["mkdir", user.home / "made-inside"])
    result = run(inner, check=True)
    report = ask_json("report", "--log", result.log)
    assert report["completeness"]["complete"] and report["session"]["nested"] == 1
    assert column(report["files_outside"], "path") == [f"{user.home}/made-inside"]

    outer = result.events.where(session=report["session"]["id"])
    (tmp_path / "log").write_text("".join(json.dumps(event) + "\n" for event in outer))
    missing = ask_json("report", "--log", tmp_path / "log")["completeness"]["missing"]
    assert missing == len(result.events) - len(outer) > 0


@pytest.mark.sealed_only
def test_replay_keeps_to_its_window_and_shows_the_ancestors(agent):
    whole = ask("replay", "--log", agent.log)
    assert depth_of("agent.sh", whole.partition("Session started")[2]) == 0
    (line,) = [line for line in whole.splitlines() if " X " in line]
    assert line.endswith("(cred.aws)  <- tool call toolu_1 (argv-match)")

    clock = line.split()[0]
    window = ask("replay", "--log", agent.log, "--from", clock, "--to", clock).splitlines()
    assert line in window and window[1].startswith("(earlier)") and "agent.sh" in window[1]
    assert {shown[:12] for shown in window if shown[:1].isdigit()} == {clock}
    assert "Nothing happened" in ask("replay", "--log", agent.log, "--from", "+1h")
    lines = ask("replay", "--log", agent.log, "--json", "--to", "+1h").splitlines()
    assert [json.loads(line)["event"] for line in lines] == agent.events


@pytest.mark.sealed_only
def test_replay_at_a_speed_takes_at_least_the_recorded_time(run):
    log = run(["sleep", "0.2"]).log
    began = time.monotonic()
    played = ask("replay", "--log", log, "--speed", "0.25")
    assert time.monotonic() - began >= 0.8
    assert played == ask("replay", "--log", log)


@pytest.mark.sealed_only
def test_escapes_and_markup_stay_text(run, user):
    command = hostile_command(user)
    log = run(command, check=True).log
    for query in QUERIES:
        text = ask(*query, "--log", log)
        assert text.replace("\n", "").isprintable() and "\nRECORD: forged" not in text
        assert r"\x1b[2J\x1b]0;title\x07\x0d\x0aRECORD: forged\xc2\x9b\xe2\x80\xae\xff" in text
    for query in (["report"], ["replay"], ["why"]):
        assert ask(*query, "--json", "--log", log).replace("\n", "").isprintable()
    report = ask_json("report", "--log", log)
    assert [recover(word) for word in report["session"]["command"][-2:]] == command[-2:]
    assert ESCAPES in recover(report["blocked"][0]["target"])
    for row in report["blocked"]:
        suggestion = ask("why", row["event"], "--format", "policy", "--log", log)
        assert suggestion.replace("\n", "").isprintable()

    page = ask("report", "--format", "html", "--log", log)
    assert MARKUP.decode().replace("<", r"\u003c") in page
    assert page.replace("\n", "").isprintable() and "<img" not in page and "<!--" not in page


@pytest.mark.sealed_only
@pytest.mark.parametrize(
    "arguments, message",
    [
        (["report", "--session", "s-000000000001"], "there is no session s-000000000001"),
        (["report", "--format", "html", "--session", "s-000000000001"], "there is no session"),
        (["report", "--format", "pdf"], "--format takes text|json|html"),
        (["report", "events.jsonl"], "put --session, --log or --bundle before"),
        (["replay", "--speed", "0"], "not a speed"),
        (["replay", "--speed", "nan"], "not a speed"),
        (["replay", "--from", "+5"], "not a time"),
        (["replay", "--from", "25:00"], "not a time"),
        (["replay", "--from", "+2s", "--to", "+1s"], "--to is before --from"),
        (["why", "yesterday"], "not an event"),
        (["why", "99999"], ":99999 in"),
        (["why", "1", "--format", "policy"], "no change to suggest"),
        (["why", "--policy", "/absent.yaml"], "/absent.yaml"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_is_named(agent, arguments, message):
    result = ROOT.run([PICKET, *arguments, "--log", agent.log])
    assert (result.status, result.stdout) == (125, "") and message in result.stderr


@pytest.mark.sealed_only
def test_an_empty_log_gets_no_report():
    log = new_log()
    log.touch()
    for query, message in [
        ("report", "no session"),
        ("replay", "no session"),
        ("why", "no denial"),
    ]:
        result = ROOT.run([PICKET, query, "--log", log])
        assert (result.status, result.stdout) == (125, "") and message in result.stderr


@pytest.mark.sealed_only
def test_a_secret_that_was_read_under_a_grant_is_to_be_rotated(run, user):
    secret = user.write(".aws/credentials")
    log = run(["sh", "-c", f"cat {secret}; true"], allow="aws", check=True).log
    report = ask_json("report", "--log", log)
    (exposed,), (granted,) = report["secrets"], report["granted"]
    assert (exposed["target"], exposed["rotate"]) == (str(secret), True)
    assert exposed["grant"] == granted["grant"] and report["completeness"]["complete"]
    text = ask("report", "--log", log)
    assert "ALLOWED BY A GRANT: 1" in text and "to rotate: 1" in text
    assert f"under a grant: read {secret} (cred.aws)" in text
