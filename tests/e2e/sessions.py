"""What the tests of the launcher and the daemon share."""

import contextlib
import json
import os
import struct
from pathlib import Path

from harness import ROOT, policy_file

# Answers each path on its input with "read" or "denied", without starting a process.
READER = """echo ready; while read -r path; do
    if true 2>/dev/null <"$path"; then echo read; else echo denied; fi
done"""
# A policy file that adds nothing to the default one.
PLAIN = {"mode": "enforce"}


def ask(running, path):
    running.send(path)
    return running.readline()


def ready(running):
    assert running.readline() == "ready"
    return running


def guarding(*paths, **more):
    """A policy that denies these files, on top of the default one."""
    return {"rules": [{"id": "test.file", "file": list(paths), "action": "deny"}]} | more


def config_file(**settings):
    return policy_file(json.dumps(settings, default=str))


def listed(picket, caller=ROOT):
    return json.loads(picket.cli("sessions", "--json", caller=caller, check=True).stdout)


def status(picket, caller=ROOT):
    return json.loads(picket.cli("status", "--json", caller=caller).stdout)


def session_of(running):
    return running.wait_for_event(kind="lifecycle").session


def coded(events, code):
    """The lifecycle events of one type: "start", "stop", "policy", "heartbeat" or "status"."""
    return [event for event in events if event.at("metadata.event_code") == code]


def statuses(events):
    return [event.at("unmapped.status") for event in coded(events, "status")]


def assert_numbered(events, session):
    """Every number from 1 is there, in order. A log may repeat events after a crash."""
    numbers = [event.at("metadata.sequence") for event in events.where(session=session)]
    distinct = list(dict.fromkeys(numbers))
    assert distinct and distinct == list(range(1, len(distinct) + 1))


def process_state(pid):
    """The letter that ps shows, or None for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_alive(pid):
    return process_state(pid) not in (None, "Z")


def own_processes(word):
    """The processes of this test whose command line has the word."""
    cgroup = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    found = []
    for pid in map(int, Path(f"/sys/fs/cgroup{cgroup}/cgroup.procs").read_text().split()):
        try:
            if os.fsencode(word) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                found.append(pid)
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def fdinfo(pid):
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            texts.append(path.read_text())
    return "".join(texts)


def is_marked(target):
    """On compat, a session that opens a guarded file just before it is marked is killed."""
    file = target.stat()
    device = os.major(file.st_dev) << 20 | os.minor(file.st_dev)
    mark = f"fanotify ino:{file.st_ino:x} sdev:{device:x} "
    return any(mark in fdinfo(pid) for pid in own_processes("__responder"))


def message(kind, *fields, version=1):
    """A message of the control protocol, from (tag, bytes or number) pairs."""
    values = [(tag, struct.pack("=Q", v) if isinstance(v, int) else v) for tag, v in fields]
    body = b"".join(struct.pack("=II", tag, len(value)) + value + b"\0" for tag, value in values)
    return b"pkt\n" + struct.pack("=HHI", version, kind, len(body)) + body
