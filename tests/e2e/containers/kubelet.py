"""A stand-in for the kubelet: it asks a real containerd for pods, over CRI, as the kubelet does."""

import hashlib
import io
import json
import subprocess
import tarfile
import uuid
from dataclasses import dataclass
from pathlib import Path

from harness import LIMIT, ROOT, wait_for

from .scene import FOLDER, put

API = "/run/containerd/containerd.sock"
PAUSE = "localhost/decoy:1"
NODE, CONTAINER = 2, 1  # values of NamespaceMode
SETTINGS = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{SystemdCgroup = true}}
"""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(message):
    """Protocol buffers from {field number: value}. A list repeats its field."""
    out = b""
    for field, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += varint(field << 3) + varint(value)
            else:
                data = encode(value) if isinstance(value, dict) else str(value).encode()
                out += varint(field << 3 | 2) + varint(len(data)) + data
    return out


def call(method, message, service="RuntimeService"):
    """Returns the first field of the reply, if that is a short string."""
    body = encode(message)
    command = ["curl", "-sS", "--http2-prior-knowledge", "--unix-socket", API, "-D", "/dev/stderr"]
    command += ["-H", "content-type: application/grpc", "--data-binary", "@-"]
    command += [f"http://localhost/runtime.v1.{service}/{method}"]
    frame = b"\0" + len(body).to_bytes(4, "big") + body
    result = subprocess.run(command, input=frame, capture_output=True, timeout=LIMIT)
    assert b"grpc-status: 0" in result.stderr, result.stderr.decode()
    return result.stdout[7:].decode(errors="replace")


def write_image(archive, layer, name):
    """Writes the image in the format of `docker save`."""
    digest = hashlib.sha256(layer.read_bytes()).hexdigest()
    config = {"architecture": "amd64", "os": "linux"}
    config["config"] = {"Cmd": ["sleep", "86400"], "Env": ["PATH=/bin"]}
    config["rootfs"] = {"type": "layers", "diff_ids": [f"sha256:{digest}"]}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(archive, "w") as out:
        out.add(layer, "layer.tar")
        for member, value in (("config.json", config), ("manifest.json", manifest)):
            info = tarfile.TarInfo(member)
            info.size = len(text := json.dumps(value).encode())
            out.addfile(info, io.BytesIO(text))
    return archive


@dataclass
class Pod:
    uid: str
    sandbox: str
    config: dict
    security: dict

    def start(self, name, command, mounts=()):
        """Each mount is (container path, host path, read-only, propagation). Returns the id."""
        config = {1: {1: name}, 2: {1: PAUSE}, 3: command, 11: f"{name}.log"}
        config |= {7: [dict(zip((1, 2, 3, 5), mount, strict=True)) for mount in mounts]}
        config |= {15: {2: self.security}}
        container = call("CreateContainer", {1: self.sandbox, 2: config, 3: self.config})
        call("StartContainer", {1: container})
        return container


class Kubelet:
    def __init__(self, layer):
        self.pods = []
        output = put(FOLDER / "containerd.txt", "")
        command = ["containerd", "--config", put(FOLDER / "containerd.toml", SETTINGS)]
        with output.open("a") as stream:
            self.containerd = ROOT.popen(command, stdout=stream, stderr=subprocess.STDOUT)
        wait_for(lambda: "Start streaming server" in output.read_text(), "containerd")
        image = write_image(FOLDER / "image.tar", layer, PAUSE)
        ROOT.run(["ctr", "-n", "k8s.io", "images", "import", image], check=True)
        wait_for(lambda: call("ImageStatus", {1: {1: PAUSE}}, "ImageService"), "the image")

    def pod(self, namespace, name, privileged=False, host_pid=False):
        """A best-effort pod on the node's network, under the systemd cgroup driver."""
        uid = str(uuid.uuid4())
        logs = Path(f"/var/log/pods/{namespace}_{name}_{uid}")
        logs.mkdir(parents=True)
        parent = "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod"
        namespaces = {1: NODE, 2: NODE if host_pid else CONTAINER}
        linux = {1: f"{parent}{uid.replace('-', '_')}.slice", 2: {1: namespaces, 6: privileged}}
        config = {1: {1: name, 2: uid, 3: namespace}, 3: logs, 4: {1: "127.0.0.1"}, 8: linux}
        sandbox = call("RunPodSandbox", {1: config})
        self.pods.append(Pod(uid, sandbox, config, {2: privileged, 3: namespaces}))
        return self.pods[-1]

    def remove(self, pod):
        self.pods.remove(pod)
        call("RemovePodSandbox", {1: pod.sandbox})

    def close(self):
        try:
            while self.pods:
                self.remove(self.pods[-1])
        finally:
            self.containerd.terminate()
            self.containerd.wait(LIMIT)
