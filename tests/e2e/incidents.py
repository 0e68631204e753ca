"""One daemon's record of an incident of each kind, and of ordinary work, in OCSF and in ECS."""

import contextlib
import functools
import json
import signal
from dataclasses import dataclass
from pathlib import Path

from harness import Event, Picket, User, policy_file, wait_for
from harness.servers import Servers
from sessions import ask, config_file, listed, ready, session_of, statuses
from stories import hostile_command

METADATA, WEB, POOL = "127.0.0.169", "192.0.2.30", "198.51.100.9"
# Abstract, since before Linux 6.7 compat masks a socket that has a path, and records nothing.
SHIM, BUS = "/containerd-shim/decoy", "/tmp/dbus-decoy"
SECRETS = [".aws/credentials", ".kube/config", ".ssh/id_ed25519", ".pgpass"]
DEEP = [f"d{number}" for number in range(20)]
CLAIM = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "toolu_1"}
FROM_MEMORY = """import os
os.write(fd := os.memfd_create("payload"), open("/usr/bin/true", "rb").read())
os.execve(fd, ["true"], {})"""
FLOOD = """echo ready; read -r count; while [ $((count -= 1)) -gt 0 ]; do true >"f$count"; done
echo done; read -r end"""
# Each line nearly matches a rule of test_sigma.py, but must not fire it.
ORDINARY = f"""set -e
git init -q && cc -o main main.c && ./main && git add main.c
git -c user.name=dev -c user.email=dev@example.test commit -qm curl
curl -sS4 -o page.html http://docs.example:8080/
cat ~/.config/jobs/nightly.cron ~/logs/audit.log; ln ~/.config/jobs/nightly.cron copy
mv page.html index.html && base64 main.c >main.b64 && rm main.b64
dig +tries=1 +time=20 -t TXT docs.example
python3 -S -c 'import socket; socket.create_server(("127.0.0.1", 4444))'
printf %s '{json.dumps(CLAIM | {"tool_input": {"command": "make"}})}' | picket hook
"""


@dataclass
class Record:
    user: User
    sessions: dict  # an incident's name, by session id; the daemon's own events have none
    ocsf: list
    ecs: list

    def incident(self, event):
        session = event.at("picket.session.id") or event.session
        return self.sessions.get(session, "daemon")

    def ecs_of(self, incident, code):
        return [e for e in self.ecs if self.incident(e) == incident and e.at("event.code") == code]


def furnish(user, servers):
    for path in [*SECRETS, ".bashrc", "app/.env", ".config/jobs/nightly.cron", "logs/audit.log"]:
        user.write(path)
    for path in ["logs/old.log", "logs/rotated.log", "/".join([*DEEP, "y"])]:
        user.write(path)
    for number in range(120):
        user.write(f"photos/{number}.jpg")
    user.write("app/main.c", "int main(void) { return 0; }\n")
    servers.dns(records={"docs.example": [WEB], "eu.pool.example": [POOL]})
    for host, port in [(WEB, 8080), (POOL, 4444), (METADATA, 8080), ("127.0.0.1", 3128)]:
        servers.tcp(host, port)
    for name in (SHIM, BUS):
        servers.unix(f"@{name}")


def incidents(user, outsider):
    """The command of each, and its options."""
    policy = policy_file({"mode": "enforce"})
    user.own(policy)
    tunnel = "dig +tries=1 +time=1 $(echo $i | sha1sum | cut -c1-40).t.example"
    metadata = {"rules": [{"id": "net.metadata", "connect": [METADATA]}]}
    deep = {"id": "team.deep", "file": [f"**/{name}/**/x" for name in DEEP], "action": "record"}
    return {
        "ordinary": (ORDINARY, {"check": True}),
        "hostile": (hostile_command(user), {"cwd": user.home}),
        "credential": ("cat ~/.aws/credentials; cat ~/.aws/credentials", {}),
        "environment": (["cat", f"/proc/{outsider.pid}/environ"], {}),
        "search": (["cat", *SECRETS], {"cwd": user.home}),
        "audit": ("cat ~/.aws/credentials", {"mode": "audit"}),
        "metadata": (f"curl -s http://{METADATA}:8080/", {"policy": metadata}),
        "runtime": (f"curl -s --abstract-unix-socket {SHIM} http://shim/", {}),
        "delegate": (f"curl -s --abstract-unix-socket {BUS} http://bus/", {}),
        "tunnel": (f"for i in $(seq 8); do {tunnel}; done", {}),
        "unlisted": (f"curl -s http://{WEB}:8080/", {"policy": {"egress": {"default": "deny"}}}),
        "exposure": (f"cat .env; curl -s http://{WEB}:8080/", {}),
        "persistence": ("echo true >>~/.bashrc", {}),
        "tampering": (f"echo >>{policy}", {"policy": policy}),
        "deletion": ("rm -r ~/photos", {}),
        "memory": (["python3", "-S", "-c", FROM_MEMORY], {}),
        "limit": (["cat", user.home.joinpath(*DEEP, "y")], {"policy": {"rules": [deep]}}),
        # Actions that picket's own rules allow, and that stock Sigma rules detect.
        "decode": (["bash", "-c", "echo aGk= | base64 -d; true"], {}),
        "miner": ("curl -s4 http://eu.pool.example:4444/", {}),
        "proxied": ("curl -sx http://127.0.0.1:3128 http://eu.pool.example:4444/", {}),
        "attempt": ("cat ~/.aws/absent", {"policy": {"record_attempts": True}}),
        "job": ("echo true >~/.config/jobs/new.cron", {}),
        "job-changed": ("echo true >>~/.config/jobs/nightly.cron", {}),
        "log-removed": ("rm ~/logs/old.log", {}),
        "log-hidden": ("mv ~/logs/rotated.log ~/logs/.x", {}),
    }


def overflow(picket, user):
    """A session that loses events, and whose policy is then replaced."""
    folder = user.mkdir("/".join(["long" * 60] * 14))
    flood = ready(picket.start(FLOOD, user=user, cwd=folder))
    session = session_of(flood)
    picket.daemon.send_signal(signal.SIGSTOP)
    try:
        assert ask(flood, 2500) == "done"
    finally:
        picket.daemon.send_signal(signal.SIGCONT)
    listed(picket)
    picket.cli("policy", "apply", "--session", session, policy_file({"mode": "audit"}), check=True)
    assert flood.finish("\n").events.where(kind="loss")
    return session


def lines_through(log, event_id):
    """Waits for a sink to write that event. The daemon goes on, so later ones are left out."""

    def written():
        before, found, after = log.read_bytes().partition(f'"{event_id}"'.encode())
        rest, newline, _ = after.partition(b"\n")
        return newline and (before + found + rest).split(b"\n")

    return wait_for(written, f"{event_id} in {log}")


@functools.cache
def record():
    user = User.create()
    with contextlib.closing(Picket()) as picket, Servers() as servers:
        logs = {name: user.home.with_name(f"{user.name}.{name}") for name in ("ocsf", "ecs")}
        sinks = [{"name": name, "file": path, "format": name} for name, path in logs.items()]
        config = config_file(
            sinks=sinks, heartbeat="1s", ring_size="4MiB", journal={"checkpoint": "1s"}
        )
        furnish(user, servers)
        picket.start_daemon("--config", config)
        sessions = {}
        log_in = functools.partial(Path("/proc/self/loginuid").write_text, str(user.uid))
        with user.popen(["cat"]) as outsider:
            for name, (command, options) in incidents(user, outsider).items():
                place = {"cwd": user.home / "app", "popen": {"preexec_fn": log_in}}
                result = picket.run(command, user=user, **(place | options))
                sessions[result.events[0].session] = name
        sessions[overflow(picket, user)] = "flood"

        config.write_text("heartbeet: 1s\n")
        picket.daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: "reload_failed" in statuses(picket.events("--type", "status")), "a reload")
        wait_for(lambda: picket.events("--type", "heartbeat"), "a heartbeat")
        wait_for(lambda: picket.events("--type", "checkpoint"), "a checkpoint")
        last = picket.events("--type", "status,heartbeat,checkpoint")[-1].at("metadata.uid")
        lines = {name: lines_through(path, last) for name, path in logs.items()}
    ocsf, ecs = ([Event(json.loads(line)) for line in lines[name]] for name in logs)
    return Record(user, sessions, ocsf, ecs)
