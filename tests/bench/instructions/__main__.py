"""Runs in the guest: measures the parts that are named, and leaves figures.json."""

import contextlib
import dataclasses
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from . import scene
from .meter import OUT, Sampler, busy, settle
from .monitors import AppArmor, Auditd, Bare, Landlock, Picket, policy_file
from .rows import BURST, POLICIES, ROWS, SESSIONS

parts = set(sys.argv[1:])
rows = [row for row in ROWS.values() if row.name in parts]
figures = {}
sampler = Sampler() if "profile" in parts else None
# Longer than a collector keeps a record before it writes it.
DRAIN_TENTHS = 12


def note(name, column, figure):
    figures.setdefault(name, {})[column] = figure
    (OUT / "figures.json").write_text(json.dumps(figures))
    print(f"{name}, {column}: {figure:,.0f}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def profiled(monitor, name):
    with sampler.into(OUT / f"{name}.samples"):
        yield
    (OUT / f"{name}.pids").write_text(f"{os.getpid()} {monitor.daemon.pid}")


def spend(worker, row, drained):
    if row.name == "moved":
        os.rename(tempfile.mkdtemp(), "/tmp/moved")
    start = busy()
    worker.do(row.job, row.count, row.argument)
    if drained:
        settle(DRAIN_TENTHS)
    spent = busy() - start
    if row.name == "moved":
        time.sleep(1)
    return spent


def measure(monitor, row, sampled=False):
    """Gives the instructions of one turn, and how many turns left no record."""
    drained = bool(row.marker)
    with monitor.worker(row) as worker:
        worker.do(row.job, {"new": 0, "exec": 200}.get(row.name, 20), row.argument)
        settle(DRAIN_TENTHS if drained else 1)
        earlier = monitor.recorded(row)
        # A short row is easily hit by something that the machine does once a minute.
        runs = 1 if row.marker or row.name == "moved" or sampled else 3
        itemised = row.name == "exec" and monitor.name == "picket" and not sampled
        own = itemised and monitor.instructions()
        with profiled(monitor, row.name) if sampled else contextlib.nullcontext():
            spent = statistics.median(spend(worker, row, drained) for _ in range(runs))
        if itemised:
            note(row.name, "collector", (monitor.instructions() - own) / row.count)
        lost = 0 if earlier is None else max(0, row.count - (monitor.recorded(row) - earlier))
    return spent / row.count, lost


def measure_rows(monitor, chosen):
    for row in chosen:
        cost, lost = measure(monitor, row)
        note(row.name, monitor.name, cost)
        if lost:
            note(row.name, f"{monitor.name} lost", lost)
        if sampler and monitor.name == "picket":
            measure(monitor, row, sampled=True)


def measure_sessions(picket):
    """Each session is a process that has outlived its `picket run`."""
    reader, writer = os.pipe()
    launch = " ".join([*picket.command(), "/srv/setsid", "--fork", scene.WORKLOAD])
    shutil.copy("/usr/bin/setsid", "/srv")
    script = f"for _ in $(seq {SESSIONS}); do {launch} >/dev/null 2>&1 || exit; done"
    subprocess.run(["sh", "-c", script], stdin=reader, check=True)
    running = scene.run(scene.PICKET, "sessions").count("\n")
    assert running >= SESSIONS, f"only {running} sessions are running"
    settle(3)
    note("sessions", "total", picket.memory())
    measure_rows(picket, [ROWS["sessions"]])
    os.close(writer)
    settle(DRAIN_TENTHS)


def keep_symbols(picket):
    """BPF programs are at other addresses after each load."""
    if sampler:
        (OUT / f"{picket.daemon.pid}.symbols").write_bytes(Path("/proc/kallsyms").read_bytes())
        shutil.copyfile(f"/proc/{picket.daemon.pid}/maps", OUT / f"{picket.daemon.pid}.maps")


def measure_policies():
    """On a new daemon, since one that has served sessions has free heap to spare."""
    with Picket() as picket, contextlib.ExitStack() as stack:
        stack.enter_context(picket.session())
        before = picket.memory()
        for number in range(POLICIES):
            rules = [{"id": "bench.own", "file": [f"/srv/own-{number}"]}]
            stack.enter_context(picket.session("--policy", policy_file(rules)))
        note("policy", "total", (picket.memory() - before) / POLICIES)


def measure_picket():
    with contextlib.ExitStack() as stack:
        picket, start = Picket(), busy()
        with (
            profiled(picket, "start") if sampler and "start" in parts else contextlib.nullcontext()
        ):
            stack.enter_context(picket)
        note("start", "total", busy() - start)
        note("memory", "total", picket.memory())
        # Outsiders are measured beside a session.
        stack.enter_context(picket.session())
        plain = [row for row in rows if not row.json and row.name != "sessions"]
        # A removed policy stays in the kernel for a moment, and each one adds to a rename.
        measure_rows(picket, sorted(plain, key=lambda row: row.name == "rules"))
        if "sessions" in parts:
            measure_sessions(picket)
        keep_symbols(picket)
        if "burst" in parts or any(row.json for row in rows):
            picket.add_sink()
            # A new daemon sweeps away the labels of ended sessions, once, within this time.
            time.sleep(12)
            measure_rows(picket, [row for row in rows if row.json])
            keep_symbols(picket)
        if "burst" in parts:
            burst = dataclasses.replace(ROWS["every"], name="burst", count=BURST)
            note("burst", "total", measure(picket, burst)[1])


def measure_peer(peer):
    with peer() as monitor:
        measure_rows(monitor, [row for row in rows if peer is Bare or peer.name in row.peers])


def went_well(step, *arguments):
    """One monitor's failure need not cost the figures of the others."""
    try:
        step(*arguments)
    except Exception:
        traceback.print_exc()
        return False
    return True


scene.prepare(with_new_files="new" in parts)
steps = [(measure_peer, Bare), (measure_picket,)]
if "policy" in parts:
    steps.append((measure_policies,))
if "peers" in parts:
    steps[2:2] = (measure_peer, Landlock), (measure_peer, AppArmor)
    steps.append((measure_peer, Auditd))
sys.exit(not all([went_well(*step) for step in steps]))
