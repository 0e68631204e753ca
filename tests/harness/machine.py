"""Furnishes a seal or guest for the tests, and tidies up after each."""

import contextlib
import ctypes
import functools
import itertools
import os
import re
import shutil
import signal
from pathlib import Path

from .picket import LOGS, SCRATCH
from .place import BIN, BUILD, OUT, PATH
from .waiting import wait_for

CGROUP = Path("/sys/fs/cgroup")
PR_SET_CHILD_SUBREAPER = 36
_numbers = itertools.count(1)


def furnish():
    os.umask(0o022)
    os.environ["PATH"] = PATH
    for folder in (BIN, LOGS, SCRATCH / "policies"):
        folder.mkdir(parents=True, exist_ok=True)
    LOGS.chmod(0o1777)
    for program in [BUILD / "picket", *(BUILD / "tests/bin").glob("*")]:
        shutil.copy(program, BIN)
    Path("/etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost\n")
    Path("/etc/nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
    for name in ("shadow", "gshadow"):
        Path("/etc", name).write_text("decoy:*:20000::::::\n")
        Path("/etc", name).chmod(0o600)


@contextlib.contextmanager
def own_cgroup():
    """Ends every process that was started inside the block."""
    before = CGROUP / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    cgroup = CGROUP / f"test-{next(_numbers)}"
    cgroup.mkdir()
    (cgroup / "cgroup.procs").write_text("0")
    try:
        yield cgroup
    finally:
        (before / "cgroup.procs").write_text("0")
        (cgroup / "cgroup.kill").write_text("1")
        wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the leftovers")


@contextlib.contextmanager
def reaping():
    """Ends and reaps the block's processes. The machine's init may leave orphans for minutes."""
    set_subreaper = functools.partial(ctypes.CDLL(None).prctl, PR_SET_CHILD_SUBREAPER)

    def children():
        return set(map(int, Path("/proc/thread-self/children").read_text().split()))

    before = children()
    set_subreaper(1)
    try:
        yield
    finally:
        while left := children() - before:
            for pid in left:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        set_subreaper(0)


def hand_over_logs(test):
    """Takes the logs out of the seal or guest, where tests/run checks them against the schema."""
    logs = [log for log in LOGS.iterdir() if log.is_file()]
    if OUT and logs:
        name = re.sub(r"[^\w.-]+", "_", test)[-200:]
        with open(OUT / f"{name}.jsonl", "ab") as collected:
            for log in logs:
                text = log.read_bytes()
                collected.write(text[: text.rfind(b"\n") + 1])
    for log in logs:
        log.unlink()
