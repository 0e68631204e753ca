"""Hand-made cgroups, images and runtimes, for the tests of attach."""

import contextlib
import itertools
import json
import os
import shutil
from pathlib import Path

from harness import BIN, IN_GUEST, ROOT, Events, wait_for
from harness.probe import Probe
from sessions import coded, listed

MOUNT = Path("/sys/fs/cgroup")
PROBE = BIN / "probe"
_numbers = itertools.count(1)


def own_cgroup():
    return MOUNT / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()


def below_root(cgroup):
    return f"/{cgroup.relative_to(MOUNT)}"


def make(cgroup):
    cgroup.mkdir(parents=True, exist_ok=True)
    return cgroup


def remove(cgroup):
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "an empty cgroup")
    cgroup.rmdir()


def enter(cgroup):
    """Returns the probe's step that moves it into the cgroup."""
    return f"put {cgroup}/cgroup.procs 0"


def named(name):
    """The probe under another program's name, by which picket knows a runtime."""
    folder = make(Path(f"/srv/runtime-{next(_numbers)}"))
    return Path(shutil.copy(PROBE, folder / name))


def is_refused(answer):
    """compat kills the opener of a file that it has not marked."""
    return answer.result in (["EPERM"] if IN_GUEST else ["EPERM", "signal 9"])


def readable_key(user):
    path = user.write(".ssh/id_ed25519")
    assert user.run([PROBE, f"read {path}"], check=True).stdout == "decoy\n"
    return path


def first_act(program, steps, file):
    """Whether a workload that is run after the steps is refused the first file that it opens."""
    output = ROOT.run([program, f"{steps}; exec {PROBE} read {file}"]).stdout
    assert output in ("decoy\n", "probe: after step 0 EPERM\n")
    return "EPERM" in output


def talk(process):
    probe = Probe(process)
    probe.do("pid")
    return probe


def start_probe(steps, program=PROBE, user=ROOT, **options):
    """A probe that has yet to run `steps`, the last of which starts something that reads fd 3."""
    return user.popen(["sh", "-c", 'exec 3<&0; exec "$0" "$1"', program, steps], **options)


def descendants(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield int(child)
                yield from descendants(child)


class Image:
    """A root folder with the machine's programs, and an /etc of its own."""

    def __init__(self, passwd="root:x:0:0::/root:/bin/sh\n"):
        self.root = make(Path(f"/srv/image-{next(_numbers)}"))
        for folder in ("usr", "dev", "proc", "etc", "mnt"):
            make(self.root / folder)
        for link in ("bin", "sbin", "lib", "lib64"):
            (self.root / link).symlink_to(f"usr/{link}")
        shutil.copy(PROBE, self.root / "probe")
        self.write("/entry", "#!/bin/sh\nexec /probe <&3\n").chmod(0o755)
        self.write("/etc/passwd", passwd)

    def write(self, path, text="decoy\n"):
        file = self.root / path.lstrip("/")
        make(file.parent)
        file.write_text(text)
        return file

    def set_up(self, mounts=None):
        """The steps that a runtime takes. `mounts` has the host's paths by the container's."""
        steps = ["new-mounts"]
        for inside, outside in ({"/usr": "/usr", "/dev": "/dev"} | (mounts or {})).items():
            if Path(outside).is_dir():
                make(self.root / inside.lstrip("/"))
            else:
                self.write(inside, "")
            steps.append(f"bind {outside} {self.root}{inside}")
        return "; ".join([*steps, f"bind /proc {self.root}/proc", f"pivot {self.root}"])

    def start(self, cgroup, mounts=None, then="exec /entry", **options):
        steps = f"{enter(cgroup)}; {self.set_up(mounts)}; {then}"
        return start_probe(steps, named("runc"), **options)


def sessions_in(picket, cgroup):
    """The running sessions of that cgroup and those below it, by their cgroup's path."""
    found = [one for one in listed(picket) if one["origin"] != "watch" and one["cgroup"]]
    paths = {MOUNT / one["cgroup"].lstrip("/"): one for one in found}
    return {path: one for path, one in paths.items() if path.is_relative_to(cgroup)}


def session_in(picket, cgroup):
    return wait_for(lambda: sessions_in(picket, cgroup).get(cgroup), f"a session in {cgroup}")


def record_of(picket, session, until):
    """The session's events, once `until` is true of them."""

    def stored():
        events = Events.parse(picket.cli("events", "--session", session).stdout)
        return events if until(events) else None

    return wait_for(stored, f"the events of {session}")


def start_of(picket, session):
    return coded(record_of(picket, session, lambda events: coded(events, "start")), "start")[0]


def whole_record(picket, session):
    return record_of(picket, session, lambda events: coded(events, "stop"))


@contextlib.contextmanager
def watching(picket, cgroup, *options):
    """Returns the watch's id."""
    reply = picket.cli("attach", "--cgroup", cgroup, "--json", *options, check=True)
    watch = json.loads(reply.stdout)["id"]
    try:
        yield watch
    finally:
        picket.cli("unwatch", watch)


def gate():
    """A FIFO at which a probe waits, with the step `read`, see await_gate()."""
    path = Path(f"/srv/gate-{next(_numbers)}")
    os.mkfifo(path)
    path.chmod(0o666)
    return path


def await_gate(path):
    """Returns a descriptor once a probe waits there. Closing it lets the probe go on."""

    def opened():
        with contextlib.suppress(OSError):
            return os.open(path, os.O_WRONLY | os.O_NONBLOCK)

    return wait_for(opened, "the runtime's set-up")
