"""The figures of tests/bench/native, which runs this in a seal."""

import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import User
from harness.browser import Browser
from harness.place import BUILD, PLACE, REPO
from harness.waiting import wait_for

PICKET = BUILD / "picket"
BUILD_SECONDS = int(os.environ.get("PICKET_BENCH_BUILD_SECONDS", "210"))
OPENER = "import os, sys\nfor name in open(sys.argv[1]): os.close(os.open(name.strip(), 0))"
LOAD = "return performance.getEntriesByType('navigation')[0].duration"
SEARCH = (
    "const began = performance.now(); search.value = 'stdio';"
    "search.dispatchEvent(new Event('input')); document.body.offsetHeight;"
    "return performance.now() - began"
)


def row(label, values, form, unit="", target=""):
    """The median of the values, and their range."""
    low, middle, high = (
        format(value, form) for value in (min(values), statistics.median(values), max(values))
    )
    spread = f"{low} to {high} in {len(values)}"
    print(label, f"{middle}{unit}", spread, target, sep="\t", flush=True)


def run(*command, stdout=subprocess.PIPE):
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def seal_seconds():
    """The CPU time of everything in the seal, which includes picket's own processes."""
    return int(Path("/sys/fs/cgroup/cpu.stat").read_text().split()[1]) / 1e6


def process_seconds(pid):
    """By the clock that clock_getcpuclockid(3) makes: that of all threads, ended ones too."""
    return time.clock_gettime(~pid << 3 | 2)


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def timed(*command):
    """Wall and CPU seconds."""
    cpu, wall = seal_seconds(), time.perf_counter()
    run(*command, stdout=subprocess.DEVNULL)
    return time.perf_counter() - wall, seal_seconds() - cpu


def peak_megabytes(scratch, *command):
    """By time(1), since a child of this process would start with its peak."""
    run("time", "--format", "%M", "--output", scratch / "peak", *command)
    return int((scratch / "peak").read_text()) * 1024 / 1e6


class Daemon:
    """On a new state folder. It has served one run, and leaves nothing in the kernel."""

    def __init__(self, scratch, log=None):
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.folder.chmod(0o755)
        self.state = self.folder / "state"
        self.options = ["--log", self.folder / log] if log else []

    def __enter__(self):
        command = self.picket("daemon", "--engine", "compat", *self.options)
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        said = ""
        while "ready on" not in said:
            said += self.process.stderr.readline() or sys.exit(f"no daemon:\n{said}")
        run(*self.session("true"))
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()
        run(*self.picket("unload"))
        shutil.rmtree(self.folder)

    def picket(self, *arguments):
        return [PICKET, *arguments, "--state", self.state]

    def session(self, *command, record="activity"):
        return [*self.picket("run", "--record", record), "--", *command]

    def status(self):
        return json.loads(run(*self.picket("status", "--json")))

    def totals(self):
        """Events, journal bytes and picket's CPU seconds, once its sinks have caught up."""
        wait_for(lambda: not any(sink["backlog"] for sink in self.status()["sinks"]), "the sink")
        status = self.status()
        if status["lost"]:
            sys.exit(f"{status['lost']} events were lost")
        cpu = sum(map(process_seconds, [self.process.pid, *children(self.process.pid)]))
        return status["events"], status["journal"]["bytes"], cpu

    def measure(self, *command, **options):
        """Wall and CPU seconds of a session, and then what it added to the totals."""
        before = self.totals()
        times = timed(*self.session(*command, **options))
        return *times, *(now - then for now, then in zip(self.totals(), before, strict=True))


def build(scratch):
    """Pairs of whole builds, taking turns at going first so that a drift cancels."""
    folder = scratch / "build"
    ninja = ["ninja", "-C", folder, "-j", str(len(os.sched_getaffinity(0))), "picket"]
    deadline = time.monotonic() + BUILD_SECONDS
    run("cmake", "-S", REPO, "-B", folder, "-G", "Ninja", "-DCMAKE_C_COMPILER_LAUNCHER=")

    def clean():
        run("ninja", "-C", folder, "-t", "clean")
        run("sync", "-f", folder)

    def bare():
        clean()
        return timed(*ninja)

    def watched():
        clean()
        with Daemon(scratch) as daemon:
            return daemon.measure(*ninja)

    pairs = []
    while len(pairs) < 2 or time.monotonic() + 2 * pairs[-1][0][0] < deadline:
        # A cold page cache counts against picket.
        pair = {way: way() for way in ((bare, watched) if len(pairs) % 2 else (watched, bare))}
        pairs.append((pair[bare], pair[watched]))
        print(f"build: {pair[bare][0]:.1f} s bare, {pair[watched][0]:.1f} s", file=sys.stderr)

    row("Building picket, bare", [base[0] for base, _ in pairs], ".1f", " s")
    for index, clock in enumerate(("wall", "CPU")):
        added = [ours[index] / base[index] - 1 for base, ours in pairs]
        row(f"The same under compat: added {clock} time", added, "+.1%", target="at most 1%")
    _, all_cpu, events, sizes, own_cpu = zip(*(ours for _, ours in pairs), strict=True)
    shares = [own / total for own, total in zip(own_cpu, all_cpu, strict=True)]
    row("picket's share of that CPU time", shares, ".2%")
    row("Events of that build", events, ",.0f")
    each = [size / count for size, count in zip(sizes, events, strict=True)]
    row("Journal bytes an event on that build", each, ".1f", target="at most 40")


def opens(scratch, count):
    """A command that opens the system's headers in turn, `count` times in all."""
    headers = sorted(str(path) for path in Path("/usr/include").rglob("*.h") if path.is_file())
    names = scratch / f"names-{count}"
    names.write_text("\n".join(itertools.islice(itertools.cycle(headers), count)))
    return [sys.executable, "-c", OPENER, names]


def rates(scratch):
    for label, log, count, target in (
        ("the journal", None, 300_000, "at least 1,000,000"),
        ("the journal and JSON, to /dev/null", "/dev/null", 100_000, "at least 400,000"),
        ("the journal and JSON, to a file on disk", "log.jsonl", 100_000, "at least 400,000"),
    ):
        command = opens(scratch, count)
        with Daemon(scratch, log) as daemon:
            runs = [daemon.measure(*command, record="everything") for _ in range(5)]
        each = [events / cpu for _, _, events, _, cpu in runs]
        row(f"Events a second of picket's CPU, into {label}", each, ",.0f", target=target)


def launch(scratch):
    with Daemon(scratch) as daemon:
        times = [1000 * timed(*daemon.session("true"))[0] for _ in range(200)]
    row("picket run -- true, with a daemon up", times, ".1f", " ms", "at most 20 ms")


def heavy_policies(user):
    """Policies that are slow to scan and slow to compile, by what the table calls them."""
    for number in range(5000):
        folder = user.home / "src" / f"project-{number // 50}" / f"part-{number}"
        folder.mkdir(parents=True)
        for name in range(100):
            os.mknod(folder / f"file-{name}.c")
    search = [{"id": "team.keys", "file": ["~/src/**/*.pem"]}]
    many = [{"id": f"team.{n}", "file": [f"~/secrets/{n}/key"]} for n in range(11_000)]
    return {
        "a launch that scans 500,000 files": user.write("scan.yaml", json.dumps({"rules": search})),
        "a launch with 11,000 rules": user.write("rules.yaml", json.dumps({"rules": many})),
    }


def neighbours(scratch):
    """What one user's heavy launches cost another, who has a session that never stops recording."""
    heavy, other = User.create(), User.create()
    steady = "import os, time\nwhile True: os.close(os.open('/etc/passwd', 0)); time.sleep(0.0005)"

    def once():
        began = time.perf_counter()
        other.run(daemon.session("true"), check=True)
        return time.perf_counter() - began

    def beside(policy):
        times = []
        while len(times) < 50:
            launcher = heavy.popen([*daemon.picket("run", "--policy", policy), "--", "true"])
            while launcher.poll() is None:
                times.append(once())
            if launcher.returncode:
                sys.exit(f"the launch with {policy} failed:\n{launcher.communicate()[1]}")
        return times

    with Daemon(scratch) as daemon:
        policies = heavy_policies(heavy)
        recorder = other.popen(daemon.session(sys.executable, "-c", steady, record="everything"))
        usual = statistics.median(once() for _ in range(50))
        for label, policy in policies.items():
            lost = daemon.status()["lost"]
            ratios = [seconds / usual for seconds in beside(policy)]
            row(f"Another user's launch beside {label}", ratios, ".1f", " times", "at most 2")
            row("Events lost meanwhile", [daemon.status()["lost"] - lost], ",", target="0")
        recorder.terminate()
        recorder.communicate()


def queries(scratch):
    """One session in a journal of 10 million events. The times include starting picket."""
    with Daemon(scratch) as daemon:

        def record(count):
            run(*daemon.session(*opens(scratch, count), record="everything"))
            return json.loads(run(*daemon.picket("report", "--json")))["session"]["id"]

        for _ in range(10):
            record(500_000)
        small, large = record(10_000), record(100_000)
        for _ in range(10):
            record(500_000)
        events, _, _ = daemon.totals()
        row("Events in the journal that is queried", [events], ",")
        for query in ("events", "report", "report --format html", "replay"):
            command = daemon.picket(*query.split(), "--session", small)
            times = [1000 * timed(*command)[0] for _ in range(3)]
            row(f"picket {query}, on a session of 10,000", times, ".0f", " ms", "under 1,000 ms")
        command = daemon.picket("report", "--session", small)
        peaks = [peak_megabytes(scratch, *command) for _ in range(3)]
        row("Peak memory of that picket report", peaks, ".0f", " MB", "under 100 MB")
        times = [1000 * timed(*daemon.picket("verify"))[0] for _ in range(3)]
        row("picket verify, on all of them", times, ".0f", " ms")
        page = scratch / "report.html"
        page.write_text(run(*daemon.picket("report", "--format", "html", "--session", large)))

    loads, searches = [], []
    with contextlib.closing(Browser(scratch / "profile")) as browser:
        for _ in range(3):
            browser.open(page)
            loads += [browser.script(LOAD)]
            searches += [browser.script(SEARCH)]
    row("An HTML report of 100,000 events, opened in Chromium", loads, ".0f", " ms")
    row("The first search in it", searches, ".0f", " ms")


def main():
    parts = {part.__name__: part for part in (build, rates, launch, neighbours, queries)}
    if PLACE != "sealed" or not set(sys.argv[1:]) <= set(parts):
        sys.exit(f"usage: sudo tests/bench/native [{'|'.join(parts)}]...")
    # On the checkout's disk, since the seal's own folders are in memory.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as scratch:
        os.chmod(scratch, 0o755)
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))


main()
