"""The shipped unit, under a real systemd that is the first process of a namespace."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PICKET, REPO, ROOT, Events, Running, new_log, wait_for
from sessions import READER, ask, ready, status

UNITS = Path("/run/test/units")
BOOT = f"""
umount -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
exec env container=test SYSTEMD_UNIT_PATH={UNITS} SYSTEMD_GENERATOR_PATH=/nonexistent \
    SYSTEMD_LOG_TARGET=null /lib/systemd/systemd --system --unit=basic.target
"""


def install():
    UNITS.mkdir(exist_ok=True)
    for target in ("basic", "sysinit"):
        (UNITS / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    unit = (REPO / "deploy/picket.service").read_text().replace("/usr/bin/picket", str(PICKET))
    output = "[Service]\nStandardOutput=append:/run/test/service.txt\n"
    (UNITS / "picket.service").write_text(unit + output)
    Path("/etc/picket").mkdir(exist_ok=True)
    shutil.copy(REPO / "deploy/picket.yaml", "/etc/picket")


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_the_unit_enforces_across_a_crash(user):
    install()
    unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--cgroup", "sh", "-c", BOOT]
    machine = ROOT.popen(unshare, stdout=subprocess.DEVNULL)
    children = Path(f"/proc/{machine.pid}/task/{machine.pid}/children")
    inside = ["nsenter", "--all", "--target", wait_for(children.read_text).strip()]
    wait_for(lambda: Path("/run/systemd/private").exists(), "systemd")

    def systemctl(*arguments):
        result = ROOT.run([*inside, "systemctl", *arguments, "picket"])
        assert result.status == 0, result.stderr + Path("/run/test/service.txt").read_text()
        return result.stdout.strip()

    systemctl("start")
    secret, log = user.write(".aws/credentials"), new_log()
    assert user.run(["cat", secret]).status == 0
    # By its scope, which is inside the cgroups that this systemd, and so picket, can see.
    scope = [*inside, "systemd-run", "--quiet", "--scope", f"--uid={user.uid}", f"--gid={user.uid}"]
    command = [*scope, PICKET, "run", "--log", log, "--", "sh", "-c", READER]
    running = ready(Running(ROOT.popen(command, {"HOME": user.home}), log))
    assert ask(running, secret) == "denied"

    systemctl("kill", "--kill-whom=main", "--signal=KILL")
    assert ask(running, secret) == "denied"
    wait_for(lambda: systemctl("show", "--value", "--property=NRestarts") == "1", "the restart")
    systemctl("start")
    systemctl("reload")
    for request in ("freeze", "thaw"):
        ROOT.run([*inside, PICKET, request, "last"], check=True)
    assert ask(running, secret) == "denied"
    assert "3 denied" in running.finish().stderr
    systemctl("stop")
    # After a crash a sink may send an event again.
    denials = Events.read("/var/log/picket/events.jsonl").denied
    assert len({event.at("metadata.uid") for event in denials}) == 3
    assert systemctl("show", "--value", "--property=Result") == "success"


@pytest.mark.sealed_only
def test_compat_works_with_the_units_capabilities(new_picket, user):
    names = re.findall(r"CAP_(\w+)", (REPO / "deploy/picket.service").read_text())
    bounds = "--bounding-set=-all" + "".join(f",+{name.lower()}" for name in names)
    picket = new_picket()
    daemon = ["setpriv", "--no-new-privs", bounds, PICKET, "daemon", "--state", picket.state]
    picket.daemon = ROOT.popen(daemon)
    wait_for(lambda: status(picket)["enforcing"], "the daemon")
    result = picket.run(["cat", user.write(".aws/credentials")], caller=user)
    assert result.status == 1 and result.events.denied
    assert not [gap for gap in result.events[0].at("unmapped.gaps") if gap.startswith("scan")]
