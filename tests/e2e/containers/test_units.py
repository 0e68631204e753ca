"""Units and slices of the guest's own systemd."""

from pathlib import Path

import pytest
from harness import BIN, ROOT

from .scene import (
    FOLDER,
    FOUR_RULES,
    put,
    record_of,
    rules_denied,
    session_of,
    started_whole,
    values,
)

pytestmark = pytest.mark.containers
TEMPLATE = Path("/run/systemd/system/agent@.service")
UNIT = """
[Unit]
DefaultDependencies=no
[Service]
Type=exec
ExecStart={bin}/probe
Environment=PATH={bin}
StandardInput=file:{pipes}/%i.in
StandardOutput=file:{pipes}/%i.out
User={user}
Slice=agents.slice
PrivateTmp=yes
ProtectSystem=strict
NoNewPrivileges=yes
"""


def systemctl(*arguments):
    ROOT.run(["systemctl", *arguments], check=True)


@pytest.fixture
def start_unit(user, pipes):
    """Starts agent@NAME.service, and returns the probe that it runs."""

    def start(name):
        probe = pipes.probe(name)
        systemctl("start", f"agent@{name}")
        probe.do("pid")
        return probe

    put(TEMPLATE, UNIT.format(bin=BIN, pipes=pipes.folder, user=user.name))
    systemctl("daemon-reload")
    yield start
    systemctl("stop", "agents.slice")
    TEMPLATE.unlink()


def test_a_unit_is_a_new_session_after_each_restart(daemon, user, scene, watch, start_unit):
    secret = user.write(".aws/credentials")
    outsider = start_unit("other")
    watch("/agents.slice/agent@coder.service")
    probe = start_unit("coder")
    lives = []
    for verb in ("restart", "stop"):
        scene.attempt(outsider, denied=False, secret=secret)
        scene.attempt(probe, denied=True, secret=secret)
        assert probe.ask("put /var/lib/x x").result == "EROFS"
        lives.append(session_of(daemon, unit="agent@coder.service"))
        systemctl(verb, "agent@coder")
    assert lives[0]["id"] != lives[1]["id"]
    for session in lives:
        events = record_of(daemon, session)
        assert started_whole(events)
        assert rules_denied(events) == FOUR_RULES
        assert values(events, "unmapped.picket.unit") == {"agent@coder.service"}


@pytest.mark.thorough("containers")
def test_a_slice_holds_its_units_across_a_restart_of_picket(new_picket, user, scene, start_unit):
    secret = user.write(".aws/credentials")
    early = start_unit("early")
    scene.attempt(early, denied=False, secret=secret)
    settings = {"watches": [{"cgroup": "/agents.slice", "per_child": True}]}
    arguments = ["--config", put(FOLDER / "slice.yaml", settings)]
    picket = new_picket().start_daemon(*arguments)
    before = start_unit("before")
    known = {name: session_of(picket, unit=f"agent@{name}.service") for name in ("early", "before")}
    assert known["early"]["partial"] and not known["before"]["partial"]

    picket.stop_daemon(9)
    during = start_unit("during")
    for probe in (early, before, during):
        assert probe.ask(f"read {secret}").result == "EPERM"
    picket.start_daemon(*arguments)
    after = start_unit("after")
    assert session_of(picket, unit="agent@before.service")["id"] == known["before"]["id"]
    known["after"] = session_of(picket, unit="agent@after.service")
    for probe in (early, before, after):
        scene.attempt(probe, denied=True, secret=secret)
    systemctl("stop", "agents.slice")
    for name, session in known.items():
        events = record_of(picket, session)
        assert rules_denied(events) == FOUR_RULES
        assert values(events, "unmapped.picket.unit") == {f"agent@{name}.service"}
