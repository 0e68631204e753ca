"""picket and its peers. Each shows that it denies or logs every credential before it is used."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

from .meter import settle
from .rows import HOME
from .scene import CREDENTIALS, PICKET, UID, WORKLOAD, Worker, run


def wait_for(condition, what):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise TimeoutError(what)


def count_lines(marker, path):
    return int(subprocess.run(["grep", "-cF", marker, path], stdout=subprocess.PIPE).stdout)


class Bare:
    name = "bare"

    def __enter__(self):
        with Worker() as worker:
            for path in CREDENTIALS:
                worker.do("open", 1, path)
        return self

    def __exit__(self, *error):
        pass

    def worker(self, row):
        return self.confined(row) if row.inside else Worker()

    def confined(self, row):
        return Worker()

    def recorded(self, row):
        """How many records of this row it has written, or None if it keeps none."""
        return None


class Landlock(Bare):
    """It has no rule that denies, so all that lies beside the way to a credential is allowed."""

    name = "Landlock"

    def confined(self, row):
        way = {folder for path in CREDENTIALS for folder in Path(path).parents}
        beside = {entry for folder in way for entry in folder.iterdir() if entry.exists()} - way
        worker = Worker([WORKLOAD, *(set(map(str, beside)) - set(CREDENTIALS))])
        worker.prove_denials("EACCES")
        return worker


class AppArmor(Bare):
    name = "AppArmor"

    def __enter__(self):
        denials = "".join(f"deny {path} rw,\n" for path in CREDENTIALS)
        self.profile = f"profile bench {WORKLOAD}-confined {{\n/** rwmix,\nnetwork,\n{denials}}}\n"
        os.link(WORKLOAD, f"{WORKLOAD}-confined")
        run("apparmor_parser", "--skip-cache", "--quiet", "--add", input=self.profile)
        return self

    def __exit__(self, *error):
        run("apparmor_parser", "--skip-cache", "--quiet", "--remove", input=self.profile)

    def confined(self, row):
        worker = Worker([f"{WORKLOAD}-confined"])
        worker.prove_denials("EACCES")
        return worker


class Auditd(Bare):
    """Debian's settings, less rotation. It must come last: it slows every later process."""

    name = "auditd"
    log = "/var/log/audit/audit.log"

    def __enter__(self):
        settings = Path("/etc/audit/auditd.conf")
        settings.write_text(settings.read_text().replace("= ROTATE", "= IGNORE"))
        os.makedirs(os.path.dirname(self.log))
        self.daemon = subprocess.Popen(["auditd", "-n"])
        wait_for(lambda: f"pid {self.daemon.pid}" in run("auditctl", "-s"), "auditd")
        watches = "".join(f"-w {path} -p rw -k credential\n" for path in CREDENTIALS)
        rules = Path("/etc/audit/bench.rules")
        rules.write_text(Path("/etc/audit/rules.d/audit.rules").read_text() + watches)
        run("auditctl", "-R", rules)
        super().__enter__()
        wait_for(lambda: all(p in Path(self.log).read_text() for p in CREDENTIALS), "its log")
        return self

    def __exit__(self, *error):
        self.daemon.terminate()
        self.daemon.wait()

    @contextlib.contextmanager
    def worker(self, row):
        rule = f"always,exit -F arch=b64 -S {row.audited} -F uid={UID} -k row-{row.name}".split()
        if row.audited:
            run("auditctl", "-a", *rule)
        with Worker() as worker:
            yield worker
        if row.audited:
            run("auditctl", "-d", *rule)

    def recorded(self, row):
        return count_lines(f'key="row-{row.name}"', self.log) if row.audited else None


class Picket(Bare):
    """The daemon with its default settings."""

    name = "picket"
    state = Path("/var/lib/picket")
    log = "/var/log/picket.jsonl"
    json = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        run(PICKET, "unload")

    def start(self):
        sink = ["--log", self.log] if self.json else []
        self.daemon = subprocess.Popen([PICKET, "daemon", "--engine", "lsm", *sink])
        wait_for(lambda: self.daemon.poll() or (self.state / "control.sock").exists(), "picket")
        assert self.daemon.poll() is None, "picket did not start"
        settle(3)

    def stop(self):
        self.daemon.terminate()
        self.daemon.wait()

    def add_sink(self):
        """With a session running, the programs stay in the kernel."""
        self.stop()
        self.json = True
        self.start()

    def command(self, *options):
        return [PICKET, "run", "--user", "bench", *options, "--"]

    def session(self, *options):
        worker = Worker([*self.command(*options), WORKLOAD], user=None)
        worker.prove_denials("EPERM")
        return worker

    def confined(self, row):
        policy = ["--policy", tenfold_policy()] if row.name == "rules" else []
        return self.session("--record", row.record, *policy)

    def recorded(self, row):
        if not row.marker:
            return None
        if self.json:
            return count_lines(row.marker, self.log)
        with open("/tmp/events", "w") as events:
            subprocess.run([PICKET, "events"], stdout=events, check=True)
        return count_lines(row.marker, "/tmp/events")

    def processes(self):
        """The collector, and then its children: the exporter and the workers' fork server."""
        lists = Path(f"/proc/{self.daemon.pid}/task").glob("*/children")
        return [self.daemon.pid, *(int(pid) for path in lists for pid in path.read_text().split())]

    def instructions(self):
        """Of all their threads, from the clocks that clock_getcpuclockid(3) would give."""
        return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in self.processes())

    def memory(self):
        """In bytes. A BPF map is counted once, and a child adds only its private pages."""
        collector, *children = self.processes()
        resident = area_bytes(collector, "Rss") + sum(
            area_bytes(pid, kind) for pid in children for kind in ("Private_Clean", "Private_Dirty")
        )
        maps = json.loads(run("bpftool", "--json", "map", "show"))
        return resident + sum(entry["bytes_memlock"] for entry in maps)


def area_bytes(pid, kind):
    """The sum of one line of smaps, over all areas that are not BPF maps."""
    pattern = rf"^[0-9a-f]+-(.*)\n(?:.*\n)*?{kind}: +(\d+)"
    areas = re.findall(pattern, Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
    return sum(int(size) * 1024 for name, size in areas if "bpf-map" not in name)


def policy_file(rules):
    path = Path("/srv/policy.yaml")
    path.write_text(json.dumps({"version": 1, "extends": "default", "rules": rules}))
    return path


def tenfold_policy():
    shipped = sum(path.read_text().count("- id:") for path in Path("rules/packs").glob("*.yaml"))
    return policy_file(
        [
            {"id": f"bench.r{n}", "file": [f"{HOME}/.tool{n}/token", f"/etc/tool{n}/*.key"]}
            for n in range(9 * shipped)
        ]
    )
