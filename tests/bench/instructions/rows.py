"""What is measured, on what files, and the targets."""

from dataclasses import dataclass

HOME = "/home/bench"
FOLDER = f"{HOME}/work/project/src/util"
FILE = f"{FOLDER}/seen.c"
DEEP_FILE = f"{FOLDER}/{'level/' * 63}seen.c"
PROGRAM = f"{HOME}/work/true"
NEW_FILES = f"{HOME}/work/new-files"
FILES_A_FOLDER = 20
PORT = 47113
BURST = 50_000
SESSIONS = 1000
POLICIES = 8
PEERS = ("AppArmor", "Landlock", "auditd")


@dataclass(frozen=True)
class Row:
    name: str
    label: str
    job: str  # of tests/programs/workload.c
    argument: str
    count: int
    target: str = ""
    peers: tuple[str, ...] = PEERS
    inside: bool = True
    marker: str = ""  # each turn must leave a record that holds this
    json: bool = False
    record: str = "activity"
    audited: str = ""  # the system call that auditd is to log


SEEN = {"job": "open", "argument": FILE, "count": 10_000}
SCALED = {"target": "within 10%", "peers": ()}
LOGGED = {"json": True, "peers": ("auditd",)}
ROWS = {
    row.name: row
    for row in (
        Row("outside", "Open and close, outside any session", **SEEN, target="350", inside=False),
        Row("seen", "In a session, a file seen before", **SEEN, target="800"),
        Row("rules", "The same, with ten times the rules", **SEEN, **SCALED),
        Row("depth", "The same, at ten times the depth", "open", DEEP_FILE, 3000, **SCALED),
        Row("sessions", f"The same, beside {SESSIONS:,} sessions", **SEEN, **SCALED),
        Row("moved", "The same, just after any folder was renamed", **SEEN, peers=()),
        Row(
            "new",
            "A file never seen before, recorded to the journal",
            *("open-each", NEW_FILES, 10_000, "6,000"),
            peers=(),
            marker="unseen-",
        ),
        Row(
            "every",
            "Every open recorded, through to a file",
            *("open", FILE, 10_000, "12,000"),
            **LOGGED,
            marker="seen.c",
            record="everything",
            audited="openat",
        ),
        Row(
            "exec",
            "Fork, exec and exit, through to a file",
            *("exec", PROGRAM, 1000, "36,000"),
            **LOGGED,
            marker=PROGRAM,
            audited="execve",
        ),
        Row(
            "connect",
            "A TCP socket, connect and close, through to a file",
            *("connect", str(PORT), 5000, "12,000"),
            **LOGGED,
            marker=f'"port":{PORT}',
            audited="connect",
        ),
        Row("calls", "getppid, read and write of a file", "calls", FILE, 20_000, "0"),
        Row("stream", "Write and read of a TCP socket", "stream", str(PORT + 1), 2000),
        Row(
            "stream-outside",
            "The same, outside any session",
            *("stream", str(PORT + 1), 2000),
            inside=False,
        ),
        Row("rename", "Rename, outside any session", "rename", FILE, 2000, inside=False),
    )
}

# Figures of picket alone: a name, then a label and a target.
TOTALS = {
    "burst": (f"Lost in a burst of {BURST:,} recorded opens", "0"),
    "start": ("Start-up, in instructions", "1.5 billion"),
    "memory": ("Resident memory and BPF maps, idle", "24 MiB"),
    "sessions": (f"The same, with {SESSIONS:,} sessions of one policy", "64 MiB"),
    "policy": ("Each further policy", ""),
}
