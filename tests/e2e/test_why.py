"""What `picket why` suggests is applied: the denied work passes, and its neighbours do not."""

import pytest
from harness import PICKET, REPO, ROOT
from stories import ask, ask_json


def suggestion_for(result, user, name="allow.yaml"):
    return user.write(name, ask("why", "--log", result.log, "--format", "policy"))


@pytest.mark.one_guest
@pytest.mark.thorough("6.12")
def test_a_file_is_opened_to_one_program_alone(run, user):
    secret, other = user.write(".aws/cre{den}tials*"), user.write(".aws/credentials")
    assert user.run(["head", secret, other]).status == 0
    denied = run(["head", secret])
    assert denied.status == 1

    why = ask_json("why", "--log", denied.log)
    source = (REPO / why["rule"]["file"]).read_text().splitlines()
    assert source[why["rule"]["line"] - 1].endswith("id: cred.aws")
    assert why["suggestion"]["checked"] and why["notes"] == []

    script = ["sh", "-c", 'head "$1"; tail "$1"; head "$2"', "sh", secret, other]
    after = run(script, policy=suggestion_for(denied, user))
    assert after.stdout == "decoy\n"
    assert {(e.program, e.target) for e in after.events.denied if "cred" in e.rule} == {
        ("tail", str(secret)),
        ("head", str(other)),
    }


@pytest.mark.sealed_only
def test_a_programs_exception_outlives_the_change(run, user):
    key = user.mkdir(".ssh") / "id_ed25519"
    user.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    policy = suggestion_for(run(["wc", key]), user)
    run(f"wc {key} && ssh-keygen -y -f {key} && ! cat {key}", policy=policy, check=True)


@pytest.mark.sealed_only
def test_a_write_is_allowed_and_two_rules_are_both_lifted(run, user):
    profile, other = user.write(".bashrc", ""), user.write(".profile", "")
    rule = {"id": "team.rc", "file": "~/.bashrc", "access": "write", "best_effort": True}
    denied = run(["tee", "-a", profile], input="", policy={"rules": [rule]})
    assert denied.status == 1
    run(["tee", "-a", profile, other], input="x", policy=suggestion_for(denied, user))
    assert (profile.read_text(), other.read_text()) == ("x", "")


@pytest.mark.sealed_only
def test_a_name_and_then_its_destination_are_allowed(run, user, servers):
    server, other = servers.tcp("192.0.2.30", 8080), servers.tcp("192.0.2.30", 8081)
    servers.dns(default=[server.host])
    fetch = "curl -sS4 http://a.example:8080/"
    rest = "curl -sS4 http://b.example:8080/; curl -sS4 http://a.example:8081/"
    assert user.run(f"{fetch}; {rest}").stdout == "stand-in\n" * 3
    policy = user.write("0.yaml", "version: 1\ndns:\n  default: deny\negress:\n  default: deny\n")

    for step, (key, line) in enumerate([("dns.default", 3), ("egress.default", 5)], 1):
        denied = run(fetch, policy=policy)
        setting = ask_json("why", "--log", denied.log)["rule"]["setting"]
        assert setting == {"key": key, "file": f"{user.home}/0.yaml", "line": line}
        policy = suggestion_for(denied, user, f"{step}.yaml")
    assert run(f"{fetch}; {rest}", policy=policy).stdout == "stand-in\n"
    assert other.connections == 1


@pytest.mark.sealed_only
@pytest.mark.parametrize("kind", ["connect", "socket"])
def test_an_address_or_socket_is_opened_to_one_program(run, user, servers, kind):
    if kind == "connect":
        ports = [servers.tcp("127.0.0.9").port for _ in range(2)]
        guarded, targets = "127.0.0.0/24", [f"http://127.0.0.9:{port}/" for port in ports]
    else:
        paths = [user.mkdir("run") / name for name in ("a.sock", "b.sock")]
        guarded, targets = "~/run/*.sock", [f"--unix-socket {path} http://x/" for path in paths]
        for path in paths:
            servers.unix(path)
    both = "; ".join(f"curl -sS {target}" for target in targets)
    assert user.run(both).stdout == "stand-in\n" * 2
    denied = run(f"curl -sS {targets[0]}", policy={"rules": [{"id": "team.x", kind: guarded}]})
    assert denied.stdout == ""
    user.run("cp /usr/bin/curl other-curl", check=True)
    script = f"{both}; ./other-curl -sS {targets[0]}"
    after = run(script, policy=suggestion_for(denied, user))
    assert after.stdout == "stand-in\n"


@pytest.mark.sealed_only
def test_a_file_known_by_another_name_gets_a_change_that_works_even_unchecked(run, user):
    user.write("dotfiles/aws/credentials")
    user.run("ln -s dotfiles/aws .aws", check=True)
    denied = run("head .aws/credentials")
    assert ask_json("why", "--log", denied.log)["suggestion"]["checked"]
    user.write("dotfiles/aws/other")
    both = "head .aws/credentials; head .aws/other"
    assert run(both, policy=suggestion_for(denied, user)).stdout == "decoy\n"

    user.run("mv .aws away", check=True)
    why = ask_json("why", "--log", denied.log)
    assert not why["suggestion"]["checked"] and "not checked" in why["notes"][0]
    policy = suggestion_for(denied, user)
    user.run("mv away .aws", check=True)
    assert run("head .aws/credentials", policy=policy).stdout == "decoy\n"


@pytest.mark.sealed_only
def test_it_says_when_the_policy_has_changed_or_is_gone(run, user):
    text = "version: 1\nrules:\n  - {id: team.keys, file: ~/keys}\n"
    policy, copy = user.write("policy.yaml", text), user.write("copy.yaml", text)
    log = run(["cat", user.write("keys/a")], policy=policy).log
    assert f"set at {policy}:3\n" in ask("why", "--log", log)

    policy.write_text("version: 1\nrules:\n\n  - {id: team.keys, file: [~/keys, ~/more]}\n")
    why = ask_json("why", "--log", log)
    assert why["rule"]["line"] == 4 and "not the same" in why["notes"][0]
    policy.unlink()
    why = ask_json("why", "--log", log)
    assert "--policy" in why["notes"][0] and "suggestion" not in why and "line" not in why["rule"]
    why = ask_json("why", "--log", log, "--policy", copy)
    assert why["notes"] == [] and why["suggestion"]["checked"]


@pytest.mark.sealed_only
def test_it_says_when_the_administrators_policy_denies_too(run, user):
    log = run(["cat", user.write(".aws/credentials")], caller=user).log
    assert "administrator's policy" in " ".join(ask_json("why", "--log", log)["notes"])


@pytest.mark.sealed_only
def test_the_last_denial_is_found_behind_later_sessions_and_any_event_by_its_id(daemon, run, user):
    first, second = user.write(".aws/credentials"), user.write(".kube/config")
    denied = run(["cat", first, second]).events
    clean = run("true").events
    state = ("--state", daemon.state)
    assert ask_json("why", *state)["event"] == denied.one(kind="file", rule="cred.kube")

    event = denied.one(kind="file", rule="cred.aws")
    uid = event.at("metadata.uid")
    for words in ([uid], [uid.partition(":")[2]], [uid.split(":")[2], "--session", event.session]):
        assert ask_json("why", *words, *state)["event"] == event
    for event in (*clean, *denied):
        assert event.at("metadata.uid").partition(":")[2] in ask(
            "why", event.at("metadata.uid"), *state
        )
    refused = ROOT.run([PICKET, "why", "--session", "last", *state])
    assert refused.status == 125 and "no denial in session" in refused.stderr


@pytest.mark.one_guest
@pytest.mark.parametrize("name", ["/var/run/docker.sock", "/run/docker.sock"])
def test_a_socket_with_two_names_is_opened(run, user, servers, name):
    servers.unix("/run/docker.sock")
    servers.unix("/run/podman/podman.sock")
    fetch = f"curl -sS --unix-socket {name} http://x/"
    both = f"{fetch}; curl -sS --unix-socket /run/podman/podman.sock http://x/"
    assert user.run(both).stdout == "stand-in\n" * 2
    denied = run(fetch)
    assert denied.stdout == ""
    assert run(both, policy=suggestion_for(denied, user)).stdout == "stand-in\n"


@pytest.mark.one_guest
@pytest.mark.parametrize(
    "layout",
    [
        "echo decoy >.aws/real && ln -s real .aws/credentials",
        "echo decoy >.aws/real && ln .aws/real .aws/credentials",
        "echo decoy >.kube/config && ln -s ../.kube/config .aws/credentials",
        "mkdir .aws/work && echo decoy >.aws/work/credentials && ln -s work .aws/now"
        " && ln -s now/credentials .aws/credentials",
    ],
    ids=["symbolic-link", "hard-link", "two-rules", "linked-folder"],
)
def test_a_file_with_two_guarded_names_is_opened(run, user, layout):
    user.run(f"mkdir .aws .kube && {layout} && head .aws/credentials", check=True)
    user.write(".aws/other")
    denied = run("head .aws/credentials")
    assert denied.stdout == ""
    script = "head .aws/credentials; head .aws/other; tail .aws/credentials"
    assert run(script, policy=suggestion_for(denied, user)).stdout == "decoy\n"


@pytest.mark.sealed_only
def test_a_name_server_of_the_programs_own_choice_is_opened(run, user, servers):
    server = servers.tcp("192.0.2.31", 53)
    connect = f"bash -c 'exec 3<>/dev/tcp/{server.host}/53'"
    user.run(connect, check=True)
    denied = run(connect, policy={"egress": {"default": "deny"}})
    assert denied.status == 1
    policy = suggestion_for(denied, user)
    assert "192.0.2.31:53" in policy.read_text()
    run(connect, policy=policy, check=True)


@pytest.mark.sealed_only
@pytest.mark.parametrize("form", ["text", "json", "policy"])
def test_every_format_exits_1_if_the_source_is_damaged(run, user, form):
    lines = run(["cat", user.write(".aws/credentials")]).log.read_text()
    for text, status in (lines, 0), (lines + "damage\n", 1):
        log = user.write("copy.jsonl", text)
        result = user.run([PICKET, "why", "--log", log, "--format", form])
        assert result.status == status and "cred.aws" in result.stdout
