"""OCI bundles, for running runc, crun and runsc by hand."""

import itertools

from harness import PICKET

from .scene import FOLDER, SOCKET, put, rootfs

DOCKER_CAPABILITIES = [
    f"CAP_{name}"
    for name in "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID NET_BIND_SERVICE".split()
]
_numbers = itertools.count(1)


def bind(source, destination=None, *options):
    where = {"source": source, "destination": destination or source}
    return where | {"type": "bind", "options": ["rbind", *options]}


def hook(state, *options):
    return {"path": PICKET, "args": ["picket", "oci-hook", "--state", state, *options]}


def config(args=("probe",), *, hook=None, mounts=(), root=None, uid=0, env=(), **linux):
    """Uses the host's network. If HOME is unset, the runtime reads the container's passwd."""
    fresh = {"/proc": "proc", "/dev": "tmpfs", "/tmp": "tmpfs"}
    namespaces = [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")]
    sets = ("bounding", "effective", "permitted")
    return {
        "ociVersion": "1.0.2",
        "root": {"path": root or rootfs()},
        "process": {
            "args": args,
            "cwd": "/",
            "env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", *env],
            "user": {"uid": uid, "gid": uid},
            "capabilities": dict.fromkeys(sets, DOCKER_CAPABILITIES),
        },
        "mounts": [{"destination": to, "type": kind, "source": kind} for to, kind in fresh.items()]
        + list(mounts),
        "hooks": {"createRuntime": [hook]} if hook else {},
        "linux": {"namespaces": namespaces} | linux,
    }


class Bundle:
    def __init__(self, runtime, config, name=None, folder=None):
        self.runtime = [runtime] if isinstance(runtime, str) else runtime
        self.name = name or f"box-{next(_numbers)}"
        self.folder = folder or FOLDER / self.name
        put(self.folder / "config.json", config)

    @property
    def run(self):
        return [*self.runtime, "run", "--bundle", self.folder, self.name]

    def exec(self, *command):
        return [*self.runtime, "exec", self.name, *command]


WITH_SOCKET = [bind(SOCKET)]
