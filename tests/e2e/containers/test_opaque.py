"""A session that itself starts a runtime with a kernel of its own."""

import json

import pytest
from harness import PICKET, ROOT

from .bundles import Bundle, config

pytestmark = pytest.mark.containers


def opaque(events):
    return [e.at("unmapped.runtime") for e in events if e.at("unmapped.status") == "opaque"]


def test_what_runs_in_gvisor_is_unseen_and_picket_says_so(daemon):
    runtime = ["runsc", "--network=none", "--ignore-cgroups"]
    result = daemon.run(Bundle(runtime, config(["cat", "/proc/version"])).run, check=True)
    assert "4.4.0" in result.stdout
    assert not result.events.where(kind="exec", program="cat")
    assert opaque(result.events) == ["gVisor"]
    assert "picket: gVisor is opaque" in result.stderr
    report = daemon.cli("report", "--session", result.events[0].session, "--format", "json")
    [fault] = json.loads(report.stdout)["completeness"]["faults"]
    assert "gVisor is opaque" in fault


def test_inside_gvisor_picket_starts_nothing():
    inside = ["runsc", "--network=none", "--ignore-cgroups", "do", PICKET]
    result = ROOT.run([*inside, "run", "--state", "/tmp/state", "--", "echo", "ran"])
    assert result.status == 125 and "ran" not in result.stdout.split(), result


@pytest.mark.thorough("containers")
def test_qemu_is_opaque_unless_it_is_only_asked_its_version(run):
    assert not opaque(run(["qemu-system-x86_64", "--version"], check=True).events)
    machine = ["qemu-system-x86_64", "-M", "none", "-display", "none", "-nodefaults"]
    result = run([*machine, "-monitor", "stdio"], input="quit\n", check=True)
    assert opaque(result.events) == ["QEMU"]
