"""Tests of the harness itself, since a test on a broken harness proves nothing."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness import REPO, ROOT, shared_path


def test_nothing_of_the_machine_shows(user):
    assert Path("/etc/shadow").read_text().startswith("decoy:")
    assert not list(Path("/etc/ssh").glob("*_key"))
    assert not [name for name in os.environ if name.lower().endswith("_proxy")]
    assert ROOT.run("ip -o link show up").stdout.split(": ")[1::2] == ["lo"]
    assert user.run("id -u; ls -A").stdout == f"{user.uid}\n"


@pytest.mark.sealed_only
def test_stand_ins_answer(user, servers):
    web, resolver = servers.tcp(), servers.dns()
    assert user.run(["curl", "-s", f"http://a.example:{web.port}"]).stdout == "stand-in\n"
    assert "a.example" in resolver.names


@pytest.mark.sealed_only
def test_a_seal_ends_what_it_started():
    result = ROOT.run([REPO / "deploy/lib/seal", "sh", "-c", "setsid sleep 600 & echo $!; exit 7"])
    assert result.status == 7, result
    process = Path("/proc", result.stdout.strip())
    assert not (process / "exe").exists()


@pytest.mark.sealed_only
def test_a_checkout_in_a_private_home_shows_through_and_its_neighbours_do_not(user):
    user.write(".aws/credentials")
    user.home.chmod(0o700)
    shutil.copytree(REPO / "deploy", user.home / "picket/deploy")
    listing = ["setpriv", "--reuid=1", "find", user.home, "-maxdepth", "2", "-printf", "%P "]
    result = ROOT.run([user.home / "picket/deploy/lib/seal", *listing], check=True)
    assert result.stdout.split() == ["picket", "picket/deploy"]


@pytest.mark.sealed_only
@pytest.mark.parametrize("tool", ["unshare", "mount", "ip", "tar"])
def test_a_seal_fails_closed(user, tool):
    broken = user.write(f"bin/{tool}", "#!/bin/sh\nexit 1\n", 0o755)
    path = f"{broken.parent}:{os.environ['PATH']}"
    result = ROOT.run([REPO / "deploy/lib/seal", "echo", "ran"], env={"PATH": path})
    assert result.status != 0 and result.stdout == ""


@pytest.mark.sealed_only
def test_the_schema_check_finds_faults(tmp_path):
    schema = shared_path("formats/ocsf/ocsf-1.8.0.schema.json")
    examples = shared_path("formats/ocsf/examples.ndjson").read_text()
    good = json.loads(examples.splitlines()[1])

    def accepts(event):
        (tmp_path / "log.jsonl").write_text(examples + json.dumps(event) + "\n")
        script = REPO / "tests/harness/validate.py"
        return ROOT.run(["/usr/bin/python3", "-I", script, schema, tmp_path]).status == 0

    assert accepts(good)
    assert not accepts(good | {"file": good["file"] | {"colour": "red"}})
    assert not accepts(good | {"type_uid": 100101})
    assert not accepts(good | {"time": "now"})
