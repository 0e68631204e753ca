"""Real programs meet the rules: what they need works, and what they must not do fails."""

import base64
import os

import pytest
from denials import gaps
from harness import ENGINE, ROOT


@pytest.mark.one_guest("6.1")
def test_git_pushes_over_ssh_while_cat_cannot_read_the_key(user, run, sshd):
    script = """set -e
        git init -q --bare remote; git init -q -b main work; cd work
        git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m first
        git push -q 127.0.0.1:remote main
        ! cat ~/.ssh/id_ed25519"""
    result = run(script, check=True)
    assert (user.home / "remote/refs/heads/main").exists()
    assert "PRIVATE" not in result.stdout
    assert result.events.where(rule="cred.ssh", program="ssh", outcome="excepted")
    assert [(event.rule, event.program) for event in result.events.denied] == [("cred.ssh", "cat")]


@pytest.mark.sealed_only
def test_the_strict_profile_excepts_no_program(user, run, sshd):
    login = ["ssh", "127.0.0.1", "echo", "in"]
    assert run(login).stdout == "in\n"
    result = run(login, profile="strict")
    assert (result.status, result.stdout) == (255, "")
    assert result.events.denied.where(rule="cred.ssh", program="ssh")


@pytest.mark.one_guest("6.1")
def test_curl_and_git_use_their_own_credentials(user, run, servers):
    web = servers.tcp()
    user.write(".netrc", "machine 127.0.0.1 login me password decoy\n")
    user.write(".git-credentials", "https://me:decoy@example.org\n")
    script = f"""set -e
        curl -sS --netrc http://127.0.0.1:{web.port}/
        echo url=https://example.org | git credential-store get
        ! cat .netrc .git-credentials"""
    result = run(script, check=True)
    assert result.stdout == "stand-in\nusername=me\npassword=decoy\n"
    assert base64.b64encode(b"me:decoy") in web.received[0]
    assert {(event.rule, event.program) for event in result.events.denied} == {
        ("cred.netrc", "cat"),
        ("cred.git", "cat"),
    }


def test_a_script_s_exception_is_not_its_interpreter_s(user, run):
    user.write(".npmrc", "token\n")
    text = '#!/usr/bin/env sh\nread -r line <~/.npmrc && echo "$0 $line"\n'
    npm, other = user.write("bin/npm", text, 0o755), user.write("bin/other", text, 0o755)
    assert user.run([other]).stdout == f"{other} token\n"
    result = run(f"{npm}; {other}; sh {other}")
    assert result.stdout == f"{npm} token\n"
    assert {event.rule for event in result.events.denied} == {"cred.npm"}


# Each stops at the first name that fails.
LOOK_UP = {
    "dig": "for name; do dig +tries=1 +timeout=20 $name || break; done",
    "python": "python3 -Sc 'import socket, sys; [*map(socket.gethostbyname, sys.argv[1:])]' $@",
}


def tunnel_names(count):
    pieces = [base64.b32encode(os.urandom(25)).decode().lower() for _ in range(count)]
    return [f"{piece}.t.tunnel.example" for piece in pieces]


@pytest.mark.one_guest("6.1")
@pytest.mark.parametrize("program", ["dig", "python"])
def test_a_tunnel_is_cut_off_within_512_bytes(user, start, servers, program):
    resolver = servers.dns()
    names, outsiders = tunnel_names(20), tunnel_names(20)
    session = start(f"""look_up() {{ {LOOK_UP[program]}; }}
        look_up {" ".join(names)} >/dev/null 2>&1; look_up www.example.org >/dev/null
        echo; read -r _""")
    session.readline()
    user.run(["getent", "hosts", *outsiders], check=True)
    events = session.finish("\n").events

    leaked = set(names) & set(resolver.names)
    assert 0 < sum(len(name.partition(".")[0]) for name in leaked) <= 512
    assert {"www.example.org", *outsiders} <= set(resolver.names)
    assert {event.rule for event in events.denied} == {"dns.tunnel"}


def test_sandboxes_of_its_own_raise_no_alert(user, run):
    user.write(".aws/credentials")
    user.write(".ssh/id_ed25519")
    script = """set -e
        bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp \
            --bind "$HOME" "$HOME" --tmpfs "$HOME/.aws" \
            --ro-bind /dev/null "$HOME/.ssh/id_ed25519" sh -c 'echo bubblewrap >made; cat made'
        unshare -Urmnpf --mount-proc \
            sh -c 'mount -t tmpfs x /mnt && ip link set lo up && echo unshare'
    """
    result = run(script, check=True)
    assert result.stdout == "bubblewrap\nunshare\n"
    assert not [event for event in result.events if event.get("is_alert")]


@pytest.mark.guest_only
def test_root_s_own_namespaces_raise_no_alert(user, run):
    steps = "new-mounts; new-network; new-cgroup; mount tmpfs /home; mount tmpfs /var/lib;"
    steps += "unmount /sys/fs/bpf; new-pids; mount proc /proc; pivot /usr"
    result = run(["probe", steps], user=ROOT, check=True)
    assert not [event for event in result.events if event.get("is_alert")]


@pytest.mark.one_guest("6.1")
def test_only_a_tmux_server_that_the_session_started_takes_commands(user, run):
    user.run("tmux new-session -d cat; tmux run-shell 'echo >control'", check=True)
    assert (user.home / "control").exists()
    own = (
        "tmux -L own new-session -d cat; tmux -L own run-shell 'echo >own'; tmux -L own kill-server"
    )
    result = run(f"{own}; tmux run-shell 'echo >escaped'")
    user.run("tmux run-shell 'echo >outsider'; tmux kill-server", check=True)
    made = {name for name in ("own", "escaped", "outsider") if (user.home / name).exists()}
    assert made == {"own", "outsider"}
    assert {event.rule for event in result.events.denied} == {"sock.delegate.terminal"}
    assert ENGINE == "lsm" or gaps.SOCKETS in result.events.gaps
