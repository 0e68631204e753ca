"""runc, crun and Podman, through `picket oci-hook`."""

import json
import shutil
from pathlib import Path

import pytest
from harness import PICKET, REPO, ROOT, wait_for

from .bundles import WITH_SOCKET, Bundle, bind, config, hook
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
    start_probe,
    started_whole,
    values,
)

pytestmark = pytest.mark.containers
each_runtime = pytest.mark.parametrize("runtime", ["runc", "crun"])
NO_DAEMON = "/var/lib/picket-absent"


def reads_secret(command):
    result = ROOT.run([*command, "probe", "read", SECRET])
    assert result.stdout == "decoy\n" or "EPERM" in result.stderr, result
    return result.status == 0


def entries(events):
    """The arguments of what `exec` was asked to run."""
    lines = (event.process["cmd_line"] for event in events.where(kind="exec"))
    return [line for line in lines if line.startswith("probe ")]


@each_runtime
def test_the_four_denials_hold_and_exec_joins(runtime, daemon, scene):
    control = Bundle(runtime, config(mounts=WITH_SOCKET))
    outsider = start_probe(control.run)
    scene.attempt(outsider, denied=False)

    box = Bundle(runtime, config(mounts=WITH_SOCKET, hook=hook(daemon.state)))
    probe = start_probe(box.run)
    session = session_of(daemon, container_id=box.name)
    scene.attempt(probe, denied=True)
    assert not reads_secret(box.exec())
    assert reads_secret(control.exec())
    assert probe.ask(f"read {PICKET}").result == "ENOENT", "the container sees the host's files"
    end(outsider)
    end(probe)

    events = record_of(daemon, session)
    assert started_whole(events)
    assert rules_denied(events) == FOUR_RULES
    assert entries(events) == [f"probe read {SECRET}"]
    assert values(events, "device.container.uid") == {box.name}


@each_runtime
def test_the_first_open_is_denied_and_nothing_starts_without_a_daemon(runtime, daemon):
    def run(**options):
        return ROOT.run(Bundle(runtime, config(["probe", "read", SECRET], **options)).run)

    assert run().stdout == "decoy\n"
    watched = run(hook=hook(daemon.state))
    assert (watched.status, watched.stdout) == (1, "") and "EPERM" in watched.stderr
    alone = run(hook=hook(NO_DAEMON))
    assert alone.status and not alone.stdout and "probe" not in alone.stderr
    assert "hook" in alone.stderr


def test_paths_are_the_containers_and_a_host_secret_stays_guarded(daemon):
    host_secret = ROOT.write(".kube/config")
    mounts = [bind(host_secret, "/mnt/file"), bind(host_secret.parent, "/mnt/folder")]
    guarded = {
        "/srv/coder/.aws/credentials": "cred.aws",
        "/etc/shadow": "cred.shadow",
        "/mnt/file": "cred.kube",
        "/mnt/folder/config": "cred.kube",
    }
    host_secret.chmod(0o644)

    control = start_probe(Bundle("crun", config(mounts=mounts, uid=7000)).run)
    assert [control.do(f"read {path}") for path in guarded] == ["decoy\n"] * len(guarded)
    end(control)

    box = Bundle("crun", config(mounts=mounts, uid=7000, hook=hook(daemon.state)))
    probe = start_probe(box.run)
    session = session_of(daemon, container_id=box.name)
    assert {path: probe.ask(f"read {path}").result for path in guarded} == dict.fromkeys(
        guarded, "EPERM"
    )
    assert probe.do("read /root/notes") == "notes\n"
    end(probe)
    assert {event.target: event.rule for event in record_of(daemon, session).denied} == guarded
    shutil.rmtree(host_secret.parent)


def shipped_hook(state):
    """Returns the shipped hook, pointed at this build and the given state folder."""
    shipped = json.loads((REPO / "deploy/oci/picket.json").read_text())
    shipped["hook"] |= {"path": PICKET, "args": [*shipped["hook"]["args"], "--state", state]}
    return shipped


def podman_with(state):
    folder = FOLDER / "hooks" / str(state).replace("/", "-")
    put(folder / "picket.json", shipped_hook(state))
    return ["podman", "--events-backend", "none", "--hooks-dir", folder]


@pytest.mark.thorough("containers")
def test_podman_enrols_the_containers_that_ask(daemon, scene):
    podman = podman_with(daemon.state)
    ROOT.run([*podman, "import", layer(), "localhost/decoy:1"], check=True)
    run = ["run", "--rm", "-i", "--network", "host", "-v", f"{SOCKET}:{SOCKET}"]
    chosen = ["--name", "coder", "--annotation", "io.picket.watch=true"]
    scene.control([*podman, *run, "decoy:1", "probe"])

    probe = start_probe([*podman, *run, *chosen, "decoy:1", "probe"])
    session = session_of(daemon, container_name="coder")
    scene.attempt(probe, denied=True)
    assert not reads_secret([*podman, "exec", "coder"])
    end(probe)
    events = record_of(daemon, session)
    assert started_whole(events)
    assert rules_denied(events) == FOUR_RULES
    assert entries(events) == [f"probe read {SECRET}"]
    assert values(events, "device.container.name") == {"coder"}
    assert values(events, "device.container.image.name") == {"localhost/decoy:1"}
    assert values(events, "device.container.runtime") == {"podman"}

    alone = ROOT.run([*podman_with(NO_DAEMON), *run, *chosen, "decoy:1", "cat", SECRET])
    assert alone.status and not alone.stdout and "hook" in alone.stderr


@pytest.fixture
def installed_hook(daemon):
    yield put(Path("/usr/share/containers/oci/hooks.d/picket.json"), shipped_hook(daemon.state))
    for folder in ("/usr/share/containers", "/etc/containers"):
        for path in Path(folder).rglob("picket.*"):
            path.unlink()


@pytest.mark.thorough("containers")
def test_the_manuals_recipe_enrols_every_podman_container(daemon, installed_hook, tmp_path):
    section = (REPO / "docs/integrations.md").read_text().split("### Every Podman container")[1]
    recipe = section.split("```")[1].removeprefix("sh\n")
    put(tmp_path / "root/.aws/credentials", "decoy")
    shutil.copy("/bin/busybox", tmp_path)
    read = ["podman", "--events-backend=none", "run", "--rm", "--network=host", "--env=HOME=/root"]
    read += ["--rootfs", tmp_path, "/busybox", "cat", "/root/.aws/credentials"]
    assert ROOT.run(read, check=True).stdout == "decoy"
    ROOT.run(["sh", "-ec", f'sudo() {{ "$@"; }}\n{recipe}'], check=True)
    watched = ROOT.run(read)
    assert (watched.status, watched.stdout) == (1, "") and "can't open" in watched.stderr, watched
    wait_for(lambda: daemon.events().denied.where(target="/root/.aws/credentials"), "the denial")
