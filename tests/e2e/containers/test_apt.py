"""Installing a package as root in a container is ordinary work."""

import shutil

import pytest
from harness import ROOT

from .bundles import Bundle, bind, config, hook
from .scene import FOLDER, end, put, record_of, session_of, start_probe

pytestmark = pytest.mark.containers
MEDIUM = 3
# One file for each rule that a package meets.
PACKAGE = {
    "DEBIAN/control": "Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: none\n"
    "Description: a stand-in\n",
    "DEBIAN/conffiles": "/etc/cron.daily/hello\n/etc/profile.d/hello.sh\n",
    "DEBIAN/postinst": "#!/bin/sh -e\nuseradd --system hello\n"
    "deb-systemd-helper enable hello.service\n",
    "usr/bin/hello": "#!/bin/sh\necho hello\n",
    "usr/lib/systemd/system/hello.service": "[Install]\nWantedBy=multi-user.target\n",
    "etc/cron.daily/hello": "#!/bin/sh\n",
    "etc/profile.d/hello.sh": "\n",
}
SYSTEM = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/nonexistent:/bin/false\n",
    "etc/group": "root:x:0:\nadm:x:4:\nnogroup:x:65534:\n",
    "etc/shadow": "root:*:20000::::::\n",
    "etc/login.defs": "",
    "etc/apt/sources.list": "",
    "etc/apt/apt.conf.d/empty": "",
    "etc/apt/preferences.d/empty": "",
    "var/lib/dpkg/status": "",
}
TERMINALS = {"destination": "/dev/pts", "type": "devpts", "source": "devpts"}
FOLDERS = ["root", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "var/log/apt"]


def debian(folder):
    """A root of its own, and the mount that lays a writable copy of the guest's /usr into it."""
    root = folder / "root"
    for name, text in SYSTEM.items():
        put(root / name, text)
    for name in [*FOLDERS, "var/lib/dpkg/info", "var/lib/dpkg/updates", "../upper", "../work"]:
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    layers = ["lowerdir=/usr", f"upperdir={folder}/upper", f"workdir={folder}/work"]
    return root, {"destination": "/usr", "type": "overlay", "source": "overlay", "options": layers}


@pytest.mark.thorough("containers")
def test_apt_get_install_raises_nothing(daemon):
    folder = FOLDER / "apt"
    for name, text in PACKAGE.items():
        put(folder / "hello" / name, text).chmod(0o755 if text.startswith("#!") else 0o644)
    ROOT.run(["dpkg-deb", "-Znone", "--build", folder / "hello"], check=True)
    root, usr = debian(folder)
    shutil.copy(shutil.which("probe"), root)
    mounts = [usr, TERMINALS, bind(folder / "hello.deb", "/hello.deb", "ro")]
    box = Bundle("crun", config(["/probe"], root=root, mounts=mounts, hook=hook(daemon.state)))

    probe = start_probe(box.run)
    session = session_of(daemon, container_id=box.name)
    assert "Setting up hello" in probe.do("run apt-get install -y /hello.deb")
    assert probe.do("run hello") == "hello\n"
    end(probe)
    assert "hello:" in (root / "etc/shadow").read_text()
    assert (root / "etc/systemd/system/multi-user.target.wants/hello.service").is_symlink()

    events = record_of(daemon, session)
    assert {"persist.cron", "persist.shell", "persist.systemd-system", "cred.shadow"} <= {
        event.rule for event in events.where(outcome="excepted")
    }
    assert not [event for event in events.denied if event.get("is_alert")]
    assert not [event for event in events.where(kind="finding") if event["severity_id"] >= MEDIUM]
