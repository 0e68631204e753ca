"""A real dockerd, whose containers are found by their cgroups."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import BIN, LIMIT, ROOT, wait_for
from harness.probe import Probe

from .scene import (
    FOLDER,
    FOUR_RULES,
    SECRET,
    SOCKET,
    connect,
    end,
    layer,
    put,
    record_of,
    rules_denied,
    session_of,
    sessions,
    start_probe,
    started_whole,
    tunnel,
    values,
)

pytestmark = pytest.mark.containers
DOCKER = "/usr/bin/docker"
API = "/run/docker.sock"
# The guest has no apparmor_parser.
RUN = [DOCKER, "run", "--rm", "-i", "--security-opt", "apparmor=unconfined"]
ON_HOST = [*RUN, "--network", "host", "-v", f"{SOCKET}:{SOCKET}"]
SETTINGS = {
    "group": "root",
    "bridge": "none",
    "iptables": False,
    "ip-forward": False,
    "ip-masq": False,
    "runtimes": {"sandboxed": {"path": "/usr/bin/runsc", "runtimeArgs": ["--network=none"]}},
}


@pytest.fixture(scope="module", autouse=True)
def _dockerd():
    # Its resolver needs this, which a maintainer script would have linked.
    (BIN / "iptables").symlink_to("/usr/sbin/xtables-legacy-multi")
    output = put(FOLDER / "dockerd.txt", "")
    command = ["dockerd", "--config-file", put(FOLDER / "daemon.json", SETTINGS)]
    with output.open("a") as stream:
        dockerd = ROOT.popen(command, stdout=stream, stderr=subprocess.STDOUT)

    def listening():
        assert dockerd.poll() is None, output.read_text()
        return "API listen on" in output.read_text()

    try:
        wait_for(listening, "dockerd")
        ROOT.run([DOCKER, "import", layer(), "decoy:1"], check=True)
        yield
    finally:
        dockerd.terminate()
        dockerd.wait(LIMIT)


@pytest.fixture
def watch_docker(watch):
    return lambda: watch("/system.slice", "--children", "docker-*.scope")


def test_each_container_is_a_session_that_exec_joins(daemon, scene, watch_docker):
    scene.control([*ON_HOST, "decoy:1", "probe"])
    watch_docker()
    names = ("one", "two")
    probes = [Probe(ROOT.popen([*ON_HOST, "--name", name, "decoy:1", "probe"])) for name in names]
    assert probes[1].do("read /root/notes") == "notes\n"
    scene.attempt(probes[0], denied=True)
    one, two = (session_of(daemon, container_name=name) for name in names)
    entered = ROOT.run([DOCKER, "exec", "two", "probe", "read", SECRET])
    assert entered.status == 1 and "EPERM" in entered.stderr
    assert "container one (" in daemon.cli("sessions").stdout
    details = json.loads(ROOT.run([DOCKER, "inspect", "one"], check=True).stdout)[0]
    for probe in probes:
        end(probe)

    events = record_of(daemon, one)
    assert started_whole(events)
    assert rules_denied(events) == FOUR_RULES
    image = {"uid": details["Image"], "name": "decoy:1"}
    container = {"uid": details["Id"], "name": "one", "image": image, "runtime": "docker"}
    assert all(event.at("device.container") == container for event in events)
    assert record_of(daemon, two).denied.one().process["cmd_line"] == f"probe read {SECRET}"
    report = daemon.cli("report", "--session", one["id"], check=True).stdout
    assert f"As container one ({details['Id'][:12]}, image decoy:1)" in report
    assert "RECORD: complete" in report


@pytest.mark.thorough("containers")
def test_a_controller_may_use_the_socket_and_its_container_may_not(daemon, watch_docker):
    """As OpenHands: a process on the host starts a container, and mounts the socket into it."""
    Path("/run/api").mkdir()
    Path("/run/api/linked").hardlink_to(API)
    mounts = [f"{API}:/var/run/docker.sock", f"{API}:/mnt/plain", "/run/api:/api", "/run:/host/run"]
    command = [*RUN, "--network", "none", *(f"--volume={mount}" for mount in mounts)]
    command += ["--name", "sandbox", "decoy:1", "probe"]
    names = ["/var/run/docker.sock", "/mnt/plain", "/api/linked", "/host/run/docker.sock"]
    routes = [connect(name) for name in (*names, "/proc/self/root/mnt/plain")]
    routes.append(f"symlink /mnt/plain /tmp/link ; {connect('/tmp/link')}")
    control = start_probe(command)
    assert [control.ask(route).result for route in routes] == ["ok"] * len(routes)
    end(control)

    watch_docker()
    policy = {"rules": [{"id": "sock.runtime", "except": {"roles": ["agent"]}}]}
    controller = daemon.start(command, policy=policy)
    probe = controller.probe()
    session = session_of(daemon, container_name="sandbox")
    assert [probe.ask(route).result for route in routes] == ["EPERM"] * len(routes)
    own = controller.finish(check=True).events
    assert not own.denied and own.where(rule="sock.runtime", outcome="excepted")
    assert rules_denied(record_of(daemon, session)) == {"sock.runtime"}


@pytest.mark.thorough("containers")
def test_a_tunnel_through_dockers_own_resolver_is_shut(daemon, servers, watch):
    resolver = servers.dns()
    ROOT.run([DOCKER, "network", "create", "compose"], check=True)
    command = [*RUN, "--network", "compose", "--cgroup-parent", "compose.slice"]
    command += ["--name", "service", "decoy:1", "probe"]
    control = start_probe(command)
    assert "127.0.0.11" in control.do("read /etc/resolv.conf")
    control.do(tunnel())
    end(control)
    assert len(set(resolver.names)) == 16
    resolver.names.clear()

    watch("/compose.slice", "--per-child")
    probe = start_probe(command)
    session = session_of(daemon, container_name="service")
    assert probe.ask(tunnel()).result == "status 1"
    assert len(set(resolver.names)) < 8
    probe.do("run look-up service www.good.example")
    end(probe)
    ROOT.run([DOCKER, "network", "rm", "compose"], check=True)
    events = record_of(daemon, session)
    assert rules_denied(events) == {"dns.tunnel"}
    assert events.where(kind="dns", target="www.good.example", outcome="recorded")


@pytest.mark.thorough("containers")
def test_a_gvisor_container_works_and_is_reported_as_opaque(daemon, watch_docker):
    watch_docker()
    command = [*RUN, "--network", "none", "--runtime", "sandboxed", "--name", "opaque"]
    probe = start_probe([*command, "decoy:1", "probe"])
    assert "4.4.0" in probe.do("read /proc/version")
    [session] = wait_for(lambda: sessions(daemon, container_name="opaque"), "its session")
    end(probe)
    assert values(record_of(daemon, session), "unmapped.runtime") == {None, "gVisor"}
    report = daemon.cli("report", "--session", session["id"], check=True).stdout
    assert "RECORD: PARTIAL" in report and "gVisor is opaque" in report
