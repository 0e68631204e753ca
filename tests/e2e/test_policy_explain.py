"""`picket policy explain`, and that the kernel agrees with it."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from harness import PICKET, ROOT, policy_file

POLICY = {
    "rules": [
        {
            "id": "team.keys",
            "file": ["~/deploy", "**/*.vault"],
            "except": {"paths": ["~/deploy/public"], "programs": ["/usr/bin/head"]},
        },
        {"id": "team.database", "connect": ["10.2.0.0/16:5432"], "action": "alert"},
        {"id": "team.broker", "socket": ["@broker"]},
    ],
    "dns": {"default": "deny", "allow": ["pypi.org"]},
    "egress": {"default": "deny", "allow": ["pypi.org:443", "10.0.0.0/8"]},
}


@pytest.fixture
def explain(user):
    def ask(*arguments, policy=POLICY):
        chosen = ["--policy", policy_file(policy)] if policy else []
        result = user.run([PICKET, "policy", "explain", "--json", *chosen, *arguments], check=True)
        answer = json.loads(result.stdout)
        return answer["outcome"], answer["rule"]

    return ask


@pytest.fixture
def mount():
    points = []

    def make(*arguments, **options):
        subprocess.run(["mount", *arguments], check=True, **options)
        points.append(arguments[-1])

    yield make
    for point in reversed(points):
        subprocess.run(["umount", "-l", "-i", "-c", point], check=True)


@pytest.mark.sealed_only
def test_each_kind_of_question(explain):
    answers = {
        ("~/deploy/key",): ("denied", "team.keys"),
        ("~/deploy/key", "--mode", "audit"): ("would-deny", "team.keys"),
        ("~/deploy/key", "--program", "head"): ("excepted", "team.keys"),
        ("~/deploy/key", "--access", "write"): ("allowed", None),
        ("~/deploy/key", "--access", "exec"): ("denied", "team.keys"),
        ("--file", ".env"): ("recorded", "cred.dotenv"),
        ("/var/run/docker.sock",): ("denied", "sock.runtime"),
        ("@broker",): ("denied", "team.broker"),
        ("10.2.3.4:5432",): ("alerted", "team.database"),
        ("[::ffff:169.254.169.254]:80",): ("denied", "net.metadata"),
        ("169.254.169.254:53",): ("denied", "net.egress"),
        ("198.51.100.1",): ("denied", "net.egress"),
        ("pypi.org:443",): ("allowed", None),
        ("pypi.org:80",): ("denied", "net.egress"),
        ("example.org:443",): ("denied", "dns.name"),
        ("--dns", "PyPI.org"): ("allowed", None),
        ("--operation", "bpf"): ("denied", "tamper.bpf"),
    }
    assert {question: explain(*question) for question in answers} == answers


@pytest.mark.sealed_only
def test_a_token_goes_by_profile_and_role(explain):
    token, rule = "~/.codex/auth.json", "cred.agent.codex"
    assert explain(token, "--profile", "codex", "--role", "agent", policy=None) == (
        "excepted",
        rule,
    )
    assert explain(token, "--profile", "codex", policy=None) == ("denied", rule)
    assert explain(token, "--role", "agent") == ("denied", rule)
    assert explain(token, "--role", "agent", "--agent", "codex") == ("excepted", rule)


@pytest.mark.sealed_only
def test_the_text_names_the_rule_and_its_line_and_stays_text(user):
    policy = policy_file("rules:\n  - id: team.keys\n    file: ~/deploy\n")
    command = [PICKET, "policy", "explain", "--user", user.name, "--policy", policy]
    lines = ROOT.run([*command, "~/deploy/\x1b[2J"], check=True).stdout.splitlines()
    assert lines[0] == f"deny: read {user.home}/deploy/\\x1b[2J (team.keys)"
    assert f"  team.keys denies: ~/deploy ({policy}:3)" in lines


@pytest.mark.sealed_only
@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "ask about one"),
        (["/a", "--dns", "b.org"], "ask about one"),
        (["10.0.0.256:80"], "0 to 255"),
        (["a..org"], "empty label"),
        (["--operation", "bfp"], "'bpf'"),
        (["/a", "--program", "no-such-program"], "on PATH"),
        (["/a", "--profile", "claud-code"], "did you mean 'claude-code'?"),
    ],
)
def test_a_bad_question_names_its_fault(user, arguments, message):
    result = user.run([PICKET, "policy", "explain", *arguments])
    assert (result.status, result.stdout) == (125, "")
    assert message in result.stderr


@pytest.mark.one_guest
def test_the_kernel_agrees_about_every_name(user, run, explain, mount):
    home = user.home
    key = user.write("deploy/sub/key")
    os.link(key, user.mkdir("work") / "hard")
    os.link(user.write("far/away/a.vault"), home / "work/found")
    (home / "work/soft").symlink_to(key)
    (home / "deploy/linked").symlink_to(user.write("dotfiles/key"))
    mount("--bind", key.parent, user.mkdir("work/folder"))
    mount("--bind", key, user.write("work/file"))
    mount("--bind", key.parent, user.mkdir("deploy/public/mounted"))
    mount("-t", "tmpfs", "none", user.mkdir("deploy/public/more/volume"))
    (home / "deploy/public/soft").symlink_to(key.parent)
    allowed = ["work/plain", "deploy/public/readme", "deploy/public/more/volume/readme"]
    for name in allowed:
        user.write(name)
    denied = ["work/hard", "work/found", "work/soft", "work/folder/key", "work/file"]
    denied += ["dotfiles/key", "deploy/public/mounted/key", "deploy/public/soft/key"]

    script = ["sh", "-c", 'for name; do read -r _ <"$name" && echo "$name"; done', "sh"]
    assert user.run([*script, *denied, *allowed]).stdout.split() == denied + allowed
    assert run([*script, *denied, *allowed], policy=POLICY).stdout.split() == allowed
    assert [name for name in denied + allowed if explain(name)[0] != "denied"] == allowed


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_a_scan_waits_for_no_server(user, run, explain, mount):
    """Nothing ever answers these mounts, so a call into one would wait until the test's limit."""
    subprocess.run(["modprobe", "-a", "fuse", "autofs4"], check=True)
    user.write("deploy/key")
    with open("/dev/fuse", "r+b", buffering=0) as device:
        requests, writer = os.pipe()
        fuse = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other"
        autofs = f"fd={writer},pgrp=1,minproto=5,maxproto=5,direct"
        for name, kind, options in [(".aws", "fuse", fuse), (".kube", "autofs", autofs)]:
            arguments = ["-i", "-c", "-t", kind, "-o", options, "none", user.mkdir(name)]
            mount(*arguments, pass_fds=[device.fileno(), writer])
        assert explain("deploy/key") == ("denied", "team.keys")
        result = run("cat deploy/key", policy=POLICY)
        assert result.events.denied.one(rule="team.keys")
        assert "/.aws" in result.log.read_text()
    os.close(requests)
    os.close(writer)


RESOLVERS = ["192.0.2.53", "[2001:db8::53]"]
HOSTS = [*RESOLVERS, "192.0.2.54", "198.51.100.7", "[2001:db8::7]", "[::ffff:192.0.2.54]"]
HOSTS += ["127.0.0.1", "127.0.0.9", "[::1]", "0.0.0.0"]
RANGES = ["192.0.2.0/24", "192.0.2.54", "198.51.100.0/24", "[2001:db8::/32]", "127.0.0.9", "*"]
PORTS = [53, 443, 8080]


def random_policy(draw):
    def ranges(count):
        chosen = draw.sample(RANGES, count)
        return [f"{addresses}:{draw.choice(PORTS)}" for addresses in chosen]

    rules = [
        {
            "id": f"team.net{number}",
            "connect": ranges(2),
            "action": draw.choice(["deny", "alert"]),
            "except": {"addresses": ranges(1)},
        }
        for number in range(2)
    ]
    default = draw.choice(["deny", "deny", "allow"])
    return {"rules": rules, "egress": {"default": default, "allow": ranges(1)}}


@pytest.fixture
def resolvers():
    path = Path("/etc/resolv.conf")
    before = path.read_text()
    path.write_text("".join(f"nameserver {host.strip('[]')}\n" for host in RESOLVERS))
    yield
    path.write_text(before)


@pytest.mark.sealed_only
@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_agrees_about_every_destination(run, explain, resolvers, seed):
    policy = policy_file(random_policy(random.Random(seed)))
    targets = [f"{host}:{port}" for host in HOSTS for port in PORTS]
    connect = """import errno, socket, sys
for target in sys.argv[1:]:
    host, port = target.rsplit(":", 1)
    with socket.socket(socket.AF_INET6 if "[" in host else socket.AF_INET) as stream:
        if stream.connect_ex((host.strip("[]"), int(port))) == errno.EPERM:
            print(target)
"""
    result = run(["python3", "-c", connect, *targets], policy=policy, check=True)
    answers = {target: explain("--connect", target, policy=policy) for target in targets}
    denied = {target: rule for target, (outcome, rule) in answers.items() if outcome == "denied"}
    assert list(denied) == result.stdout.split()
    assert list(denied.values()) == [event.rule for event in result.events.denied]
