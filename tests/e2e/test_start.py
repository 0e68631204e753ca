"""Choosing an engine, failing to load one, and what `picket doctor` says of both."""

import json
from pathlib import Path

import pytest
from denials import gaps
from harness import BIN, ENGINE, PICKET, REPO, ROOT

# Both engines have this program.
SPOILED = {"LD_PRELOAD": BIN / "spoil.so", "SPOIL_PROGRAM": "on_egress"}


def doctor(*arguments, caller=ROOT, **options):
    return caller.run([PICKET, "doctor", *arguments], **options)


def lsm_line():
    """The kernel argument that would add bpf to the modules in use."""
    return f"lsm={Path('/sys/kernel/security/lsm').read_text()},bpf"


@pytest.mark.also_without_bpf
def test_doctor_proves_a_denial_and_lists_the_session_s_gaps(run):
    pins = set(Path("/sys/fs/bpf").iterdir())
    report = json.loads(doctor("--json", "--engine", ENGINE, check=True).stdout)
    assert set(Path("/sys/fs/bpf").iterdir()) == pins
    assert (report["engine"], report["proved"]) == (ENGINE, True)
    listed = [gap["id"] for gap in report["gaps"]]
    assert listed == run(["true"]).events.gaps
    assert set(listed) >= gaps.ALL if ENGINE == "compat" else not listed


@pytest.mark.no_kernel
def test_the_threat_model_lists_every_gap_of_the_table():
    page = (REPO / "docs/threat-model.md").read_text()
    assert [gap for gap in gaps.ALL if f"`{gap}`" not in page] == []


@pytest.mark.sealed_only
def test_doctor_names_the_missing_privilege(user):
    result = doctor(caller=user)
    assert result.status != 0 and "sudo" in result.stdout + result.stderr


@pytest.mark.sealed_only
def test_doctor_names_missing_btf():
    result = ROOT.run(["probe", f"new-mounts; mount tmpfs /sys/kernel/btf; run {PICKET} doctor"])
    assert result.status != 0 and "CONFIG_DEBUG_INFO_BTF" in result.stdout


@pytest.mark.one_guest
def test_a_program_that_the_verifier_refuses_stops_the_start(new_picket, user):
    picket = new_picket()
    daemon = picket.cli("daemon", "--engine", ENGINE, env=SPOILED)
    assert daemon.status != 0 and "on_egress" in daemon.stderr
    assert "enforcing" not in daemon.stdout + daemon.stderr
    assert picket.cli("status").status != 0


@pytest.mark.sealed_only
def test_nor_does_the_command_start_or_doctor_claim_a_proof(new_picket, user):
    result = new_picket(engine="auto").run(["echo", "started"], user=user, env=SPOILED)
    assert (result.status, result.stdout) == (125, "")
    report = doctor("--json", env=SPOILED)
    assert report.status != 0 and not json.loads(report.stdout)["proved"]


@pytest.mark.sealed_only
def test_a_refused_program_is_blamed_on_its_true_cause(tmp_path):
    """Lockdown cannot be lifted again, so a file stands in for it."""
    lockdown = tmp_path / "lockdown"
    faults = SPOILED | {"SPOIL_LOCKDOWN": lockdown}
    for level, blamed in (("[none] confidentiality", False), ("none [confidentiality]", True)):
        lockdown.write_text(level)
        result = doctor("--engine", ENGINE, env=faults)
        said = result.stdout + result.stderr
        assert result.status != 0 and "Linux 6.1 or later" not in said
        assert ("lockdown=integrity" in said) == blamed


@pytest.mark.without_bpf
def test_without_bpf_in_the_list_lsm_fails_closed(new_picket, user):
    result = new_picket(engine="lsm").run(["echo", "started"], user=user)
    assert (result.status, result.stdout) == (125, "")
    assert lsm_line() in result.stderr


@pytest.mark.without_bpf
def test_without_bpf_in_the_list_auto_falls_back_aloud(new_picket, user):
    secret = user.write(".aws/credentials")
    user.run(["cat", secret], check=True)
    result = new_picket(engine="auto").run(["cat", secret], user=user)
    assert (result.status, result.events.denied.one().rule) == (1, "cred.aws")
    assert [line for line in result.stderr.splitlines() if "compat" in line and lsm_line() in line]
    assert set(result.events.gaps) >= gaps.ALL


@pytest.mark.without_bpf
def test_without_bpf_in_the_list_doctor_names_the_boot_argument():
    output = doctor(check=True).stdout
    assert "compat" in output and lsm_line() in output


@pytest.mark.sealed_only
def test_the_quick_start_runs_a_command(user):
    """The seal hides dpkg's records, and the build is done: stand-ins say so."""
    packages = (REPO / "deploy/packages.txt").read_text().split()
    installed = "".join(f"installed {name} \n" for name in packages)
    user.write("bin/dpkg-query", f"#!/bin/sh\ncat <<'END'\n{installed}END\n", 0o755)
    user.write("bin/cmake", "#!/bin/sh\n", 0o755)
    secret = user.write(".aws/credentials")
    sudo = {"SUDO_UID": user.uid, "SUDO_GID": user.uid, "SUDO_USER": user.name}
    sudo["PATH"] = f"{user.home}/bin:/usr/sbin:/usr/bin"
    command = [REPO / "deploy/quickstart", "--", "sh", "-c", f"id -un; cat {secret}; exit 5"]
    result = ROOT.run(command, env=sudo, cwd=user.home)
    assert (result.status, result.stdout) == (5, f"{user.name}\n"), result
    assert '"cred.aws"' in (user.home / "events.jsonl").read_text()
