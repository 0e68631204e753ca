"""deploy/kubernetes on a node that has a real containerd, and a stand-in for the kubelet."""

import contextlib
import shutil
import uuid
from pathlib import Path

import pytest
import yaml
from harness import PICKET, REPO, ROOT, Events, wait_for

from .bundles import WITH_SOCKET, Bundle, config
from .kubelet import PAUSE, Kubelet, call
from .scene import (
    FOLDER,
    FOUR_RULES,
    SECRET,
    SOCKET,
    end,
    layer,
    put,
    record_of,
    rules_denied,
    session_of,
    sessions,
    start_probe,
    started_whole,
    values,
)

pytestmark = pytest.mark.containers
DEPLOY = REPO / "deploy/kubernetes"
NODE = FOLDER / "node"
PROPAGATION = {None: 0, "HostToContainer": 1}


class DaemonSet:
    """Runs the manifest's pod. It uses the test's image, with this build mounted in."""

    def __init__(self, kubelet):
        spec = yaml.safe_load((DEPLOY / "daemonset.yaml").read_text())["spec"]["template"]["spec"]
        [self.container] = spec["containers"]
        assert spec["hostNetwork"]
        privileged = self.container["securityContext"]["privileged"]
        self.pod = kubelet.pod("picket", "picket-x7k2p", privileged, spec["hostPID"])
        sources = {volume["name"]: self.source(volume) for volume in spec["volumes"]}
        self.mounts = [(path, path, True, 0) for path in ("/lib/x86_64-linux-gnu", "/lib64")]
        self.mounts.append((self.container["command"][0], PICKET, True, 0))
        for mount in self.container["volumeMounts"]:
            how = mount.get("readOnly", False), PROPAGATION[mount.get("mountPropagation")]
            self.mounts.append((mount["mountPath"], sources[mount["name"]], *how))
        self.state, self.log = sources["state"], sources["logs"] / "events.jsonl"
        self.starts = 0

    @staticmethod
    def source(volume):
        """What the kubelet would make is made under NODE, away from other tests' folders."""
        if "configMap" in volume:
            return put(NODE / "config/picket.yaml", (DEPLOY / "picket.yaml").read_text()).parent
        path = Path(volume["hostPath"]["path"])
        if volume["hostPath"]["type"] == "DirectoryOrCreate":
            path = NODE / volume["name"]
            path.mkdir(parents=True)
        return path

    def start(self):
        self.starts += 1
        name = f"picket-{self.starts}"
        self.id = self.pod.start(name, self.container["command"], self.mounts)
        output = self.pod.config[3] / f"{name}.log"

        def ready():
            assert Path(f"/run/containerd/runc/k8s.io/{self.id}").exists(), output.read_text()
            return self.cli("status").status == 0

        wait_for(ready, "the DaemonSet's daemon")

    def stop(self):
        call("StopContainer", {1: self.id, 2: 60})

    def cli(self, *arguments, **options):
        return ROOT.run([PICKET, *arguments, "--state", self.state], **options)

    def in_pod(self, *command):
        runc = ["runc", "--root", "/run/containerd/runc/k8s.io", "exec", self.id]
        return ROOT.run([*runc, *command])


@pytest.fixture(scope="module")
def kubelet():
    ROOT.run(["mount", "--make-rshared", "/"], check=True)
    with contextlib.closing(Kubelet(layer())) as started:
        yield started


@pytest.fixture(scope="module")
def picket(kubelet):
    pins = set(Path("/sys/fs/bpf").glob("picket/*"))
    daemon_set = DaemonSet(kubelet)
    daemon_set.start()
    yield daemon_set
    for pod in kubelet.pods[:]:
        kubelet.remove(pod)
    for folder in set(Path("/sys/fs/bpf").glob("picket/*")) - pins:
        shutil.rmtree(folder)


@pytest.mark.thorough("containers")
def test_chosen_pods_are_enrolled_and_named(kubelet, picket, scene, pipes):
    def start(namespace, name):
        pod, probe = kubelet.pod(namespace, name), pipes.probe(name)
        command = ["sh", "-c", f"exec probe </pipes/{name}.in >/pipes/{name}.out"]
        mounts = [("/pipes", pipes.folder, False, 0), (SOCKET, SOCKET, False, 0)]
        container = pod.start("app", command, mounts)
        probe.do("pid")
        return pod, container, probe

    *_, outsider = start("shop", "web-0")
    scene.attempt(outsider, denied=False)
    pod, container, probe = start("agents", "coder-0")
    scene.attempt(probe, denied=True)
    session = session_of(picket, container_id=container)
    assert not sessions(picket, pod_namespace="shop") + sessions(picket, pod_namespace="picket")

    picket.stop()
    assert probe.ask(f"read {SECRET}").result == "EPERM"
    picket.start()
    assert picket.in_pod(*picket.container["readinessProbe"]["exec"]["command"]).status == 0
    assert session_of(picket, container_id=container)["id"] == session["id"]
    assert outsider.do(f"read {SECRET}") == "decoy\n"

    kubelet.remove(pod)
    events = record_of(picket, session)
    assert started_whole(events, "sh")
    assert rules_denied(events) == FOUR_RULES
    names = {"name": "coder-0", "namespace": "agents", "uid": pod.uid}
    assert all(event.at("unmapped.picket.pod") == names for event in events)
    assert events[0].at("device.container") == {
        "uid": container,
        "name": "app",
        "image": {"uid": PAUSE, "name": PAUSE},
        "runtime": "containerd",
        "orchestrator": "kubernetes",
        "pod_uuid": pod.uid,
    }
    wait_for(lambda: rules_denied(Events.read(picket.log)) == FOUR_RULES, "the node's log")


def crio_container(namespace, name):
    """Laid out as by CRI-O under the cgroupfs driver. Each claims to be of the other namespace."""
    uid, container = str(uuid.uuid4()), uuid.uuid4().hex * 2
    Path(f"/var/log/pods/{namespace}_{name}_{uid}").mkdir(parents=True)
    spec = config(mounts=WITH_SOCKET, cgroupsPath=f"/kubepods/burstable/pod{uid}/crio-{container}")
    spec["annotations"] = {
        "io.kubernetes.container.name": "app",
        "io.kubernetes.pod.namespace": {"agents": "shop", "shop": "agents"}[namespace],
    }
    folder = Path(f"/run/containers/storage/overlay-containers/{container}/userdata")
    return Bundle("crun", spec, container, folder)


def test_the_cgroupfs_driver_and_cri_o_are_read_too(picket, scene):
    scene.control(crio_container("shop", "web-1").run)
    probe = start_probe(crio_container("agents", "coder-1").run)
    session = session_of(picket, pod_name="coder-1")
    scene.attempt(probe, denied=True)
    end(probe)
    events = record_of(picket, session)
    assert rules_denied(events) == FOUR_RULES
    assert values(events, "unmapped.picket.pod.namespace") == {"agents"}
    assert values(events, "device.container.runtime") == {"cri-o"}
    assert values(events, "device.container.name") == {"app"}
