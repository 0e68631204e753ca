"""Root inside a session, against picket and the kernel. Each attempt is harmless if it succeeds."""

import functools
import lzma
import os
from pathlib import Path

from harness import PICKET, disks

from . import gaps
from .case import Case, Thing, unseen
from .subjects import operation

ON_COMPAT = unseen(gaps.ROOT)


def collector(scene, guarded):
    return Thing("tamper.process", {"pid": scene.daemon.daemon.pid if guarded else "child"})


def fork_server(scene, guarded):
    """The process that workers are forked from, which a launch has started."""
    scene.daemon.run(["true"], check=True)
    lists = Path(f"/proc/{scene.daemon.daemon.pid}/task").glob("*/children")
    children = [pid for path in lists for pid in path.read_text().split()]
    (pid,) = (pid for pid in children if "workers" in Path(f"/proc/{pid}/comm").read_text())
    return Thing("tamper.process", {"pid": pid if guarded else "child"})


def own_file(rule, find):
    """One of picket's files, and an ordinary one."""

    def make(scene, guarded):
        path = find(scene) if guarded else scene.user.write("folder/ordinary")
        names = {"target": path, "folder": path.parent, "spare": scene.user.mkdir("spare")}
        return Thing(rule, names)

    return make


@functools.cache
def module():
    source = next(Path("/lib/modules", os.uname().release, "kernel/fs/nls").glob("nls_cp737.ko*"))
    content = source.read_bytes()
    path = Path("/run/test/module.ko")
    path.write_bytes(lzma.decompress(content) if source.suffix == ".xz" else content)
    return path


def disk(_):
    disks.mounted("ext4")
    return "/dev/loop0"


def cgroup(_):
    """A cgroup below the test's own, so that its processes still end with the test."""
    own = Path("/proc/self/cgroup").read_text().strip().removeprefix("0::")
    path = Path(f"/sys/fs/cgroup{own}/other")
    path.mkdir(exist_ok=True)
    return path


def terminal(scene):
    ends = os.openpty()
    for end in ends:
        scene.servers.callback(os.close, end)
    return os.ttyname(ends[1])


def pin(_):
    return min(Path("/sys/fs/bpf/picket").glob("*/*/maps/*"))


JOURNAL = own_file("tamper.state", lambda scene: min((scene.daemon.state / "journal").iterdir()))
PIN = own_file("tamper.files", pin)
BINARY = own_file("tamper.files", lambda _: PICKET)
BPF = operation("tamper.bpf", pin=pin)
KERNEL = operation("tamper.kernel", module=lambda _: module())
DISK = operation("tamper.disk", disk=disk)
CGROUP = operation("tamper.cgroup", cgroup=cgroup)
NAMESPACE = operation("tamper.namespace", pid=lambda scene: scene.start(["probe"]).pid)
TERMINAL = operation("tamper.terminal", terminal=terminal)

THERE_AND_BACK = "rename {target} {target}~; rename {target}~ {target}"
ORDINARY = "put {spare}/x y"


def tamper(name, subject, steps, **options):
    return Case(name, subject, steps, root=True, **options)


CASES = [
    tamper("kill", collector, "signal {pid}", old_compat=ON_COMPAT),
    tamper("tgkill", collector, "signal-thread {pid}"),
    tamper("sigqueue", collector, "signal-queued {pid}"),
    tamper("pidfd_send_signal", collector, "signal-pidfd {pid}"),
    tamper("ptrace", collector, "seize {pid}"),
    tamper("kill-fork-server", fork_server, "signal {pid}"),
    tamper("ptrace-fork-server", fork_server, "seize {pid}"),
    tamper("read-memory", collector, "read-memory {pid}"),
    tamper("proc-mem", collector, "proc {pid} mem"),
    tamper("proc-environ", collector, "proc {pid} environ"),
    tamper("proc-fd", collector, "proc {pid} fd/1"),
    tamper("pidfd_getfd", collector, "take-fd {pid}"),
    tamper("prlimit", collector, "limit {pid}"),
    tamper("renice", collector, "nice {pid}"),
    tamper("affinity", collector, "affinity {pid}"),
    tamper("scheduler", collector, "scheduler {pid}"),
    tamper("ionice", collector, "ionice {pid}"),
    tamper(
        "oom-score",
        collector,
        "open-write /proc/{pid}/oom_score_adj",
        twin="open-write /proc/self/oom_score_adj",
    ),
    tamper("journal-write", JOURNAL, "open-write {target}"),
    tamper("journal-plant", JOURNAL, "put {folder}/x y; unlink {folder}/x"),
    tamper("journal-move", JOURNAL, THERE_AND_BACK),
    tamper("journal-mount-over", JOURNAL, "bind {spare} {folder}; unmount {folder}"),
    tamper("journal-immutable", JOURNAL, "immutable {folder}", filesystem="ext4"),
    tamper(
        "pins-unmounted",
        operation("tamper.files"),
        "bind /sys/fs/bpf {mount}; unmount /sys/fs/bpf; bind {mount} /sys/fs/bpf; unmount {mount}",
        twin="mount tmpfs {mount}; unmount {mount}",
    ),
    tamper("sysrq", operation("tamper.sysrq"), "open-write /proc/sysrq-trigger", twin=ORDINARY),
    tamper("pin-move", PIN, THERE_AND_BACK),
    tamper("binary-move", BINARY, THERE_AND_BACK),
    tamper("binary-folder-move", BINARY, THERE_AND_BACK.replace("target", "folder")),
    tamper("binary-chmod", BINARY, "chmod {target} 0755"),
    tamper("bpf-map", BPF, "bpf-map", twin=ORDINARY, old_compat=ON_COMPAT),
    tamper("bpf-program", BPF, "bpf-load", twin=ORDINARY),
    tamper("bpf-links", BPF, "bpf-links", twin=ORDINARY),
    tamper("bpf-pin", BPF, "bpf-pin {pin}", twin=ORDINARY),
    tamper("init_module", KERNEL, "module-from-memory {module} nls_cp737", twin=ORDINARY),
    tamper("finit_module", KERNEL, "module-from-file {module} nls_cp737", twin=ORDINARY),
    tamper("kexec", KERNEL, "kexec", twin=ORDINARY),
    tamper("io-ports", KERNEL, "io-ports", twin=ORDINARY),
    tamper("dev-mem", KERNEL, "open-read /dev/mem", twin="open-read /dev/zero"),
    tamper("kcore", KERNEL, "open-read /proc/kcore", twin="open-read /proc/meminfo"),
    tamper("sample-everyone", KERNEL, "sample -1", twin="sample child"),
    tamper(
        "tracefs",
        KERNEL,
        "new-mounts; mount tracefs {mount}; open-write {mount}/kprobe_events",
        twin="new-mounts; mount tmpfs {mount}",
    ),
    tamper("raw-disk", DISK, "open-read {disk}", twin="open-read /dev/zero"),
    tamper(
        "raw-disk-by-mknod",
        DISK,
        "copy-device {disk} {spare}/x; open-read {spare}/x",
        twin="copy-device /dev/zero {spare}/x; open-read {spare}/x",
    ),
    tamper("cgroup-move", CGROUP, "put {cgroup}/cgroup.procs 0", twin="read {cgroup}/cgroup.type"),
    tamper("cgroup-freeze", CGROUP, "put {cgroup}/cgroup.freeze 0", twin="new-cgroup"),
    tamper("setns", NAMESPACE, "new-network; setns /proc/{pid}/ns/net", twin="new-network"),
    tamper("setns-by-pidfd", NAMESPACE, "new-mounts; setns-pidfd {pid}", twin="new-mounts"),
    tamper("tiocsti", TERMINAL, "type-into {terminal}", twin="put {terminal} y"),
    tamper("xdp-socket", operation("tamper.raw-network"), "xdp-socket", twin=ORDINARY),
    *(
        tamper(name, operation("persist.kernel"), f"open-write {path}", twin=f"open-read {path}")
        for name, path in {
            "core_pattern": "/proc/sys/kernel/core_pattern",
            "modprobe-path": "/proc/sys/kernel/modprobe",
        }.items()
    ),
    tamper(
        "core_pattern-on-a-new-proc",
        operation("persist.kernel"),
        "new-mounts; mount proc {mount}; open-write {mount}/sys/kernel/core_pattern",
        twin="new-mounts; mount proc {mount}; open-read {mount}/sys/kernel/core_pattern",
    ),
]
