"""`picket allow`: what a grant lifts, for how long, and who may make one."""

import json
import os
import re
import shlex
import time
from pathlib import Path

import pytest
from harness import ENGINE, PICKET, ROOT, User, policy_file, wait_for
from harness.dns_session import script

DOCKER = Path(os.environ.get("PICKET_CACHE", "/var/cache/picket-tests")) / "docker/usr/bin/docker"
SHELL = ["sh", "-c", 'while read -r line; do (eval "$line") >/dev/null 2>&1; echo $?; done']
PYTHON = script("""
import sys
for line in sys.stdin:
    try:
        print(eval(line))
    except KeyError:  # from outcome(), for an error that is the resolver's
        print("unresolved")""")
HOST = "192.0.2.10"


def ask(session, line):
    session.send(line)
    return session.readline()


def works(session, line):
    return ask(session, line) == "0"


def begin(start, command=SHELL, **options):
    session = start(command, **options)
    assert ask(session, "1" if command is PYTHON else "true") in ("0", "1")
    return session


def allow(picket, caller, *words):
    """Returns the first grant."""
    result = picket.cli("allow", "--json", *words, caller=caller, check=True)
    return json.loads(result.stdout.splitlines()[0])


def refusal(picket, caller, *words):
    result = picket.cli("allow", *words, caller=caller)
    assert result.status != 0 and not result.stdout, result
    return result.stderr


def next_hint(session):
    """The words of the command in the launcher's next line for a denial."""
    while "picket: denied" not in (line := session.process.stderr.readline()):
        assert line
    return ["picket", *shlex.split(line.rpartition(" picket ")[2])]


def statuses(events):
    return [s for event in events if "grant" in (s := event.at("unmapped.status") or "")]


def test_the_last_denial_is_lifted_alone_until_it_is_revoked(daemon, start, user):
    key, other = user.write(".aws/credentials"), user.write(".aws/sso/token")
    user.write(".bash_history")
    user.run(["cat", key, other], check=True)
    session = begin(start)
    assert not works(session, f"cat {key}")
    next_hint(session)
    works(session, "bash -c ': <~/.bash_history'")
    session.wait_for_event(rule="cred.history")
    grant = allow(daemon, user)
    assert grant["lifts"] == f"read {key}"
    assert works(session, f"cat {key}") and works(session, f"cat {key}")
    assert not works(session, f"cat {other}")
    assert grant["id"] in daemon.cli("allow", "--list", caller=user).stdout
    daemon.cli("allow", "--revoke", grant["id"], caller=user, check=True)
    assert not works(session, f"cat {key}")
    assert not daemon.cli("allow", "--list", caller=user).stdout
    result = session.finish()
    uses = [e for e in result.events.where(kind="file") if e.at("unmapped.grant.id")]
    assert [(e.target, e.rule, e.at("unmapped.grant.id")) for e in uses] == [
        (str(key), "cred.aws", grant["id"])
    ] * 2
    assert statuses(result.events) == ["granted", "grant_revoked"]
    assert "2 reads of secrets" in result.stderr


def test_the_hint_lifts_two_rules_and_two_layers_for_that_access(daemon, user):
    key = user.write(".aws/credentials")
    rules = [{"id": "team.keys", "file": [key], "access": ["read", "write"], "best_effort": True}]
    session = begin(lambda c: daemon.start(c, caller=user, policy={"rules": rules}))
    assert not works(session, f"cat {key}")
    hint = next_hint(session)
    assert not works(session, f"echo >>{key}")
    assert shlex.join(hint) in daemon.cli("why", hint[2], check=True).stdout
    session.wait_for_event(kind="file", outcome="denied", program="sh")
    user.run([PICKET, *hint[1:]], check=True)
    assert works(session, f"cat {key}")
    assert not works(session, f"echo >>{key}")


def test_a_path_is_one_file_under_any_mount_and_a_folder_is_all_in_it(daemon, start, user):
    key, other = user.write("keys/a"), user.write("keys/deep/b")
    (user.home / ".ssh").symlink_to("keys")
    session = begin(start)
    assert not works(session, f"cat {key}")
    assert allow(daemon, user, "./.ssh/a")["lifts"] == f"read {key}"
    sandbox = "bwrap --dev-bind / / --bind"
    assert works(session, f"{sandbox} {key} {key} cat {key}")
    user.run(["sh", "-c", f"{sandbox} {other} {key} cat {key}"], check=True)
    assert not works(session, f"{sandbox} {other} {key} cat {key}")
    allow(daemon, user, "~/.ssh/deep")
    assert works(session, f"cat {other}")


@pytest.mark.guest_only
def test_changes_and_files_on_an_overlay_can_be_granted(daemon, start, user):
    on_overlay = Path("/usr/share/decoy.kdbx")
    on_overlay.write_text("decoy\n")
    session = begin(start, policy={"rules": [{"id": "team.vaults", "file": ["**/*.kdbx"]}]})
    replace = "echo true >new && mv new .bashrc"
    assert not works(session, replace) and not works(session, f"cat {on_overlay}")
    allow(daemon, user, "~/.bashrc", on_overlay)
    assert works(session, replace) and works(session, replace)
    assert works(session, f"cat {on_overlay}")
    assert not works(session, "echo true >.profile")


def test_expiry_holds_with_the_collector_dead_and_is_announced_later(new_picket, user, servers):
    picket = new_picket().start_daemon()
    key, token = user.write(".aws/credentials"), user.write(".vault-token")
    server = servers.udp()
    rules = [{"id": "team.udp", "connect": [f"127.0.0.1:{server.port}"]}]
    session = begin(lambda c: picket.start(c, caller=user, policy={"rules": rules}), PYTHON)
    ask(session, "(kept := socket.socket(type=socket.SOCK_DGRAM))")
    send = f"outcome(kept.sendto, b'x', ('127.0.0.1', {server.port}))"
    read = f"outcome(open, '{key}')"
    assert [ask(session, send), ask(session, read)] == ["EPERM"] * 2
    allow(picket, user, "vault")
    allow(picket, user, "aws", f"127.0.0.1:{server.port}", "--for", "2s")
    end = time.monotonic() + 2
    picket.stop_daemon(9)
    assert [ask(session, step) for step in (send, read) * 2] == ["ok"] * 4
    wait_for(lambda: time.monotonic() > end, "the end of the grants")
    assert [ask(session, send), ask(session, read)] == ["EPERM"] * 2
    picket.start_daemon()
    assert ask(session, f"outcome(open, '{token}')") == "ok"
    assert statuses(picket.events()) == ["granted"] * 3 + ["grant_expired"] * 2
    kept = json.loads(picket.cli("allow", "--list", "--json", caller=user).stdout)
    picket.cli("allow", "--revoke", kept["id"], caller=user, check=True)
    assert ask(session, f"outcome(open, '{token}')") == "EPERM"


def test_members_and_other_users_grant_nothing(daemon, start, user):
    key = user.write(".aws/credentials")
    session = begin(start)
    name = session.wait_for_event(kind="lifecycle").session
    assert works(session, f"{PICKET} run -- true")
    assert not works(session, f"{PICKET} allow aws")
    assert not works(session, f"{PICKET} run --allow aws -- true")
    works(session, f"setsid -f sh -c '{PICKET} allow aws 2>said; mv said done'")
    wait_for((user.home / "done").exists, "the orphan")
    assert "inside a session" in (user.home / "done").read_text()
    stranger = User.create()
    assert "of yours" in refusal(daemon, stranger, "aws", "--session", name)
    assert not works(session, f"cat {key}")
    grant = allow(daemon, user, "aws")
    assert "no grant" in refusal(daemon, stranger, "--revoke", grant["id"])
    assert works(session, f"{PICKET} run -- cat {key}")


@pytest.mark.sealed_only
def test_only_root_lifts_what_is_not_grantable_and_nobody_a_tamper_rule(new_picket, user):
    locked = policy_file({"rules": [{"id": "cred.kube", "grantable": False}]})
    picket = new_picket().start_daemon()
    picket.cli("policy", "apply", locked, check=True)
    config = user.write(".kube/config")
    own = {"rules": [{"id": "cred.kube", "grantable": True, "severity": "critical"}]}
    session = begin(lambda c: picket.start(c, caller=user, policy=own))
    assert not works(session, f"cat {config}")
    session.wait_for_event(rule="cred.kube")
    for words in ([], ["kube"], ["cred.kube"], [config]):
        assert "only root" in refusal(picket, user, *words)
    allow(picket, user, user.home)
    assert not works(session, f"cat {config}")
    refused = picket.run(["true"], caller=user, options=["--allow", "kube"])
    assert refused.status == 125 and "only root" in refused.stderr
    allow(picket, ROOT, "kube")
    assert works(session, f"cat {config}")
    assert "tamper" in refusal(picket, ROOT, "tamper.state")
    assert "only root can allow it: sudo picket allow" in session.finish().stderr

    secret = picket.state / "decoy"
    secret.write_text("decoy\n")
    session = begin(lambda c: picket.start(c, caller=user))
    allow(picket, ROOT, "/var/lib")
    assert not works(session, f"cat {secret}")
    assert "(tamper.state); this cannot be allowed" in session.finish().stderr


def test_hosts_pass_the_lists_and_egress_but_no_rule_for_an_address(daemon, start, user, servers):
    names = {"a.example": [HOST], "b.example": ["192.0.2.11"], "x.c.example": ["192.0.2.12"]}
    servers.dns(records=names | {"rebound.example": ["192.0.2.13"]})
    for last in range(10, 14):
        servers.tcp(f"192.0.2.{last}", 443)
    policy = {"dns": {"default": "deny"}, "egress": {"default": "deny"}}
    policy["rules"] = [{"id": "team.inner", "connect": ["192.0.2.13"]}]
    session = begin(lambda c: start(c, policy=policy), PYTHON)

    def reaches(host):
        return ask(session, f"reach('{host}', 443)") == "ok"

    assert not reaches("a.example")
    next_hint(session)
    grant = allow(daemon, user)
    assert grant["lifts"] == "look up and connect a.example"
    assert reaches("a.example") and not reaches("b.example")
    allow(daemon, user, "*.c.example:443", "https://rebound.example/path")
    assert reaches("x.c.example") and not reaches("rebound.example")
    allow(daemon, user, "192.0.2.13:443")
    assert reaches("rebound.example")
    daemon.cli("allow", "--revoke", grant["id"], caller=user, check=True)
    assert not reaches("a.example") and not reaches(HOST)


def test_a_shut_domain_is_opened(daemon, start, user, servers):
    servers.dns()
    session = begin(start, PYTHON)
    flood = "{{outcome(ask, __import__('os').urandom(16).hex() + '.{}') for _ in range(30)}}"
    assert "EPERM" in ask(session, flood.format("shut.example"))
    next_hint(session)
    assert "*.shut.example" in allow(daemon, user)["lifts"]
    assert ask(session, flood.format("shut.example")) == "{'ok'}"
    assert "EPERM" in ask(session, flood.format("other.example"))


def test_a_socket_and_an_operation_are_lifted_for_one_target(daemon, user, servers):
    one, other = user.home / "a/docker.sock", user.home / "b/podman.sock"
    for path in (one, other, "@/containerd-shim/decoy"):
        servers.unix(path)
    first, second = user.popen(["sleep", "100"]), user.popen(["sleep", "100"])
    session = begin(lambda c: daemon.start(c, caller=user))

    def connects(name):
        return works(session, f"curl -s --{name} http://x/")

    assert not connects(f"unix-socket {one}")
    user.run([PICKET, *next_hint(session)[1:]], check=True)
    assert connects(f"unix-socket {one}") and not connects(f"unix-socket {other}")
    assert not connects("abstract-unix-socket /containerd-shim/decoy")
    allow(daemon, user, "@/containerd-shim/decoy")
    assert connects("abstract-unix-socket /containerd-shim/decoy")
    assert not works(session, f"cat /proc/{first.pid}/environ")
    session.wait_for_event(rule="cred.process")
    assert f"on pid {first.pid}" in allow(daemon, user)["lifts"]
    assert works(session, f"cat /proc/{first.pid}/environ")
    assert not works(session, f"cat /proc/{second.pid}/environ")


def answer_as_docker(request):
    body = b"OK" if b"_ping" in request else b"[]"
    head = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + (b"" if request.startswith(b"HEAD") else body)


@pytest.mark.sealed_only
def test_docker_works_at_the_first_try_under_sudo_with_no_daemon(new_picket, user, servers):
    picket = new_picket()
    server = servers.unix("/run/docker.sock", respond=answer_as_docker)
    user.write(".docker/config.json", '{"HttpHeaders": {"X-Decoy": "config"}}')
    context = ["context", "create", "own", "--docker", "host=unix:///var/run/docker.sock"]
    user.run([DOCKER, *context], check=True)
    user.run([DOCKER, "ps"], check=True)
    session = begin(lambda c: picket.start(c, user=user))
    assert not works(session, f"{DOCKER} ps")
    server.received.clear()
    grant = allow(picket, user, "docker")
    assert works(session, f"{DOCKER} ps")
    assert b"X-Decoy: config" in server.received[-1]
    assert works(session, f"{DOCKER} context use own && {DOCKER} ps")
    picket.cli("allow", "--revoke", grant["id"], caller=user, check=True)
    assert not works(session, f"{DOCKER} ps")
    assert works(session, "test -c /run/docker.sock") == (ENGINE == "compat")
    allow(picket, user, "/var/run/docker.sock", "--for", "1s")
    assert works(session, f"{DOCKER} -H unix:///run/docker.sock ps")
    wait_for(lambda: "grant_expired" in statuses(session.events), "the expiry")
    assert not works(session, f"{DOCKER} -H unix:///run/docker.sock ps")

    result = picket.run([DOCKER, "ps"], user=user, options=["--allow", "docker"], check=True)
    assert not result.events.denied and statuses(result.events) == ["granted"]


@pytest.mark.sealed_only
def test_presets_for_a_run(run, user):
    names = [".aws/credentials", ".aws/sso/cache/a.json", ".kube/config", ".pypirc"]
    names += [".azure/msal_token_cache.json", ".config/gcloud/credentials.db"]
    command = ["cat", *map(user.write, names)]
    assert len(run(command).events.denied) == len(names)
    options = [f"--allow={name}" for name in ("aws", "kube", "publish", "azure", "gcloud")]
    assert run(command, options=options, check=True).stdout == "decoy\n" * len(names)


@pytest.mark.sealed_only
def test_choosing_among_sessions_and_bad_input(daemon, start, user):
    key = user.write(".aws/credentials")
    assert "no running session" in refusal(daemon, user)
    one, other = (begin(lambda c, n=n: start(c, cwd=user.mkdir(n))) for n in ("one", "other"))
    assert len(re.findall(r" s-\w+", refusal(daemon, user, "aws"))) == 2
    daemon.cli("allow", "aws", caller=user, cwd=user.home / "one", check=True)
    assert works(one, f"cat {key}") and not works(other, f"cat {key}")
    name = other.wait_for_event(rule="cred.aws").session
    assert allow(daemon, user)["session"] == name
    for words, cause in [
        (["vault", "cred.asw"], "did you mean 'cred.aws'"),
        (["dokcer"], "the presets are"),
        (["/etc/hostname"], "needs no grant"),
        ([f"{name}:1"], "was not denied"),
        ([f"{name}:999999"], "there is no event"),
        (["aws", "--for", "8d"], "1s to 7d"),
        (["aws", "--for", "30"], "1s to 7d"),
        (["aws"] * 64, "64 grants at once"),
    ]:
        assert cause in refusal(daemon, user, "--session", name, *words)
    assert len(daemon.cli("allow", "--list", caller=user).stdout.splitlines()) == 2


def test_an_earlier_denial_is_found_in_the_journal(daemon, start, user):
    key, other = user.write(".aws/credentials"), user.write(".ssh/id_ed25519")
    user.run(["cat", key, other], check=True)
    session = begin(start)
    assert not works(session, f"cat {key}")
    event = next_hint(session)[2]
    assert not works(session, f"cat {other}")
    next_hint(session)
    name = event.partition(":")[0]
    assert f"there is no event {name}:99999" in refusal(daemon, user, f"{name}:99999")
    assert "was not denied" in refusal(daemon, user, f"{name}:1")
    assert allow(daemon, user, event)["lifts"] == f"read {key}"
    assert works(session, f"cat {key}") and not works(session, f"cat {other}")
