"""The Debian package, from installation to purge, under systemd. See harness/prepare-package."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import REPO, ROOT, Events, Running, new_log, wait_for
from harness.place import BUILD
from sessions import READER, ask, assert_numbered, coded, ready

pytestmark = pytest.mark.containers

PACKAGES = BUILD / "package"
INSTALLED = "/usr/bin/picket"
CONFIG = Path("/etc/picket/picket.yaml")
STATE, LOGS = Path("/var/lib/picket"), Path("/var/log/picket")
DATABASE = Path("/var/lib/dpkg")
# Without the copy of picket that other tests run.
SYSTEM = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def output(*command):
    return ROOT.run(command, env=SYSTEM, check=True).stdout.strip()


def dpkg(*arguments):
    return ["dpkg", "--force-confold", "--log=/dev/null", *arguments]


def unit(name):
    return output("systemctl", "show", "--value", f"--property={name}", "picket")


def status():
    return json.loads(output(INSTALLED, "status", "--json"))


def logged():
    return Events.read(LOGS / "events.jsonl")


def in_kernel():
    """The ids of all programs, maps and links but systemd's, and the pins."""
    found = {("pin", path) for path in Path("/sys/fs/bpf").rglob("*")}
    listed = {
        kind: json.loads(output("bpftool", "--json", kind)) for kind in ("prog", "map", "link")
    }
    return found | {
        (kind, entry["id"], entry.get("name"))
        for kind, entries in listed.items()
        for entry in entries
        if not entry.get("name", "").startswith(("sd_", "libbpf_", "pid_iter"))
    }


def on_disk():
    """Returns the files named for picket in the places where scripts and the daemon write."""
    search = "/etc /run /var/lib /var/log -xdev -ignore_readdir_race -name *picket*"
    return set(output("find", *search.split()).split("\n"))


@pytest.fixture
def machine():
    """A machine that dpkg can work on, and that has never had picket."""
    for folder in (CONFIG.parent, STATE, LOGS, DATABASE):
        shutil.rmtree(folder, ignore_errors=True)
    (DATABASE / "info").mkdir(parents=True)
    (DATABASE / "info/format").write_text("1\n")
    entries = Path(shutil.copy(PACKAGES / "status", DATABASE)).read_text()
    for line in entries.splitlines():
        if line.startswith("Package: "):
            (DATABASE / "info" / f"{line.split()[1]}:amd64.list").touch()
    yield
    if Path(INSTALLED).exists():
        print(output("journalctl", "--unit=picket"))
        ROOT.run([INSTALLED, "unload", "--force"])
        ROOT.run(dpkg("--purge", "picket"), env=SYSTEM)


def start_session(user):
    log = new_log()
    command = [INSTALLED, "run", "--log", log, "--", "sh", "-c", READER]
    return ready(Running(user.popen(command), log))


def install():
    output(*dpkg("--install", PACKAGES / "this.deb"))
    assert unit("UnitFileState") == "enabled"
    assert status()["enforcing"] and status()["engine"] == "lsm"


def survive_a_crash(running, secret):
    output("systemctl", "kill", "--kill-whom=main", "--signal=KILL", "picket")
    assert ask(running, secret) == "denied"
    wait_for(lambda: unit("NRestarts") == "1", "the restart")
    output("systemctl", "start", "picket")
    output("systemctl", "reload", "picket")
    for request in ("freeze", "thaw"):
        output(INSTALLED, request, "last")
    assert ask(running, secret) == "denied"


def attach_from_the_unit(user, secret):
    """The daemon reaches other processes' roots and cgroups from within the unit's limits."""
    service = ["systemd-run", "--quiet", "--collect", "--wait", "--pipe", f"--uid={user.name}"]
    service += ["--property=PrivateTmp=yes"]
    output(INSTALLED, "attach", "--cgroup", "/system.slice/watched.service")
    assert output(*service, "--unit=unwatched", "cat", secret) == "decoy"
    assert "not permitted" in ROOT.run([*service, "--unit=watched", "cat", secret]).stderr
    output(INSTALLED, "unwatch", "/system.slice/watched.service")

    tree = ready(Running(user.popen(READER), None))
    assert ask(tree, secret) == "read"
    user.run([INSTALLED, "attach", "--pid", tree.process.pid], check=True)
    assert ask(tree, secret) == "denied"
    tree.finish()


def use_the_hook(folder):
    """
    Podman finds the hook by itself. A container with no annotation does not even need the
    daemon.
    """
    key = "root/.aws/credentials"
    (folder / key).parent.mkdir(parents=True)
    (folder / key).write_text("decoy")
    shutil.copy("/bin/busybox", folder)
    podman = [
        "podman",
        "--events-backend=none",
        "run",
        "--rm",
        "--network=host",
        "--env=HOME=/root",
    ]
    read = ["--rootfs", folder, "/busybox", "cat", key]
    output("systemctl", "stop", "picket")
    assert output(*podman, *read) == "decoy"
    output("systemctl", "start", "picket")
    watched = ROOT.run([*podman, "--annotation=io.picket.watch=true", *read], env=SYSTEM)
    assert watched.status == 1 and "can't open" in watched.stderr, watched


def upgrade(running, user):
    """Returns the files denied meanwhile, each once, and the programs that were loaded before."""
    token = user.write(".next-token")
    assert ask(running, token) == "read"
    version, programs = status()["version"], {e for e in in_kernel() if e[0] == "prog"}
    settings = CONFIG.read_text() + "heartbeat: 1h\n"
    CONFIG.write_text(settings)
    tried = []
    process = ROOT.popen(
        dpkg("--install", PACKAGES / "next.deb"), env=SYSTEM, stderr=subprocess.STDOUT
    )

    def finished():
        tried.append(user.write(f".aws/during-{len(tried)}"))
        assert ask(running, tried[-1]) == "denied"
        return process.poll() is not None

    wait_for(finished, "the upgrade")
    assert process.returncode == 0, process.stdout.read()
    assert status()["version"] == f"{version}.1"
    assert CONFIG.read_text() == settings
    wait_for(lambda: ask(running, token) == "denied", "the new version's rule")
    return tried, programs


def test_the_package_from_installation_to_purge(machine, user, tmp_path):
    kernel, disk = in_kernel(), on_disk()
    secret = user.write(".aws/credentials")
    install()
    files = {*output("dpkg", "--listfiles", "picket").split("\n")}
    user.run(["cat", secret], check=True)
    running = start_session(user)
    assert (ask(running, secret), ask(running, user.write("plain"))) == ("denied", "read")
    survive_a_crash(running, secret)
    attach_from_the_unit(user, secret)
    use_the_hook(tmp_path)

    tried, programs = upgrade(running, user)
    replaced = programs - kernel
    assert replaced
    wait_for(lambda: not replaced & in_kernel(), "the old programs to go")
    assert "on_next" in {entry[-1] for entry in in_kernel()}

    refused = ROOT.run(dpkg("--purge", "picket"), env=SYSTEM)
    assert refused.status == 1 and "picket unload --force" in refused.stderr
    assert status()["enforcing"] and ask(running, secret) == "denied"

    result = running.finish(check=True)
    session = result.events[0].session
    wait_for(lambda: coded(logged().where(session=session), "stop"), "the daemon's log")
    wait_for(lambda: status()["sessions"] == 0, "the other sessions to end")
    output(*dpkg("--remove", "picket"))
    wait_for(lambda: not in_kernel() - kernel, "the kernel to free picket")
    assert CONFIG.exists() and not Path(INSTALLED).exists()
    output(BUILD / "picket", "verify")
    for events in (result.events, logged()):
        assert_numbered(events, session)
        assert {event.target for event in events.denied} >= set(map(str, tried))
        assert not events.where(kind="loss")
        assert coded(events.where(session=session), "stop")[0].at("unmapped.reason") == "exited"

    output(*dpkg("--purge", "picket"))
    output(BUILD / "picket", "verify")
    assert on_disk() - disk == {str(STATE), str(LOGS)}
    assert not [path for path in files if "picket" in path and os.path.lexists(path)]
    assert unit("LoadState") == "not-found"


def test_the_package_holds_every_part():
    listing = output("dpkg-deb", "--contents", PACKAGES / "this.deb").split("\n")
    modes = {line.split()[-1][1:]: line.split()[:2] for line in listing}
    assert modes.pop(INSTALLED) == ["-rwxr-xr-x", "root/root"]
    for path, mode in modes.items():
        assert mode == ["drwxr-xr-x" if path.endswith("/") else "-rw-r--r--", "root/root"], path
    assert set(modes) >= {
        str(CONFIG),
        "/usr/lib/systemd/system/picket.service",
        "/usr/share/bash-completion/completions/picket",
        "/usr/share/containers/oci/hooks.d/picket.json",
        "/usr/share/doc/picket/changelog.gz",
        "/usr/share/doc/picket/copyright",
        "/usr/share/man/man1/picket.1.gz",
        "/usr/share/man/man5/picket-policy.5.gz",
        "/usr/share/man/man5/picket.yaml.5.gz",
        "/usr/share/zsh/vendor-completions/_picket",
    }
    sigma = {path.relative_to(REPO / "rules") for path in (REPO / "rules/sigma").rglob("*.y*ml")}
    assert sigma and set(modes) >= {f"/usr/share/picket/{path}" for path in sigma}
    assert "libbpf1" in output("dpkg-deb", "--field", PACKAGES / "this.deb", "Depends")


@pytest.mark.parametrize("engine", ["lsm", "compat"])
def test_the_programs_compile_for_arm64(engine):
    arm64 = (PACKAGES / f"arm64/{engine}.arm64.o").read_bytes()
    assert arm64[:4] == b"\x7fELF" and arm64[18:20] == b"\xf7\0"  # EM_BPF
    assert b"on_request" in arm64
