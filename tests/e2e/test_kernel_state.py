"""Bounds in the kernel that run out, and programs that another build replaces."""

import itertools
import re
from pathlib import Path

import pytest
from harness import BIN, ENGINE, IN_GUEST, PICKET, ROOT, wait_for
from sessions import READER, ask, config_file, own_processes, ready

TASKS_MAX = 8192


@pytest.mark.one_guest("6.1")
@pytest.mark.thorough("sealed")
def test_a_fork_past_the_quota_is_stopped_and_other_sessions_go_on(run, start, user):
    secret = user.write(".aws/credentials")
    # A guest has too little memory to allow an ordinary user this many processes.
    hoarder = ROOT if IN_GUEST else user
    assert hoarder.run(["hoard", TASKS_MAX - 1, 1]).stdout == "signal 14\n"
    other = ready(start(READER))
    result = run(["hoard", TASKS_MAX - 1, 60], user=hoarder, options=["--record", "violations"])
    assert result.stdout == ("refused\n" if ENGINE == "lsm" else "signal 9\n")
    assert result.events.denied.one().rule == "limit.tasks"
    assert ask(other, secret) == "denied"
    assert run("/bin/true && /bin/true").status == 0


@pytest.mark.sealed_only
def test_table_scale_raises_the_quota_of_tasks(new_picket, user):
    picket = new_picket().start_daemon("--config", config_file(table_scale=2))
    result = picket.run(["hoard", TASKS_MAX + 9, 1], user=user, options=["--record", "violations"])
    assert result.stdout == "signal 14\n"
    assert not result.events.denied


@pytest.mark.sealed_only
def test_a_path_that_matches_too_many_patterns_is_denied(run, user):
    names = [f"d{number}" for number in range(20)]
    rules = [{"id": "team.deep", "file": [f"**/{n}/**/x" for n in names], "action": "record"}]
    shallow, deep = (user.write("/".join([*part, "y"])) for part in (names[:5], names))
    user.run(["cat", shallow, deep], check=True)
    result = run(["cat", shallow, deep], policy={"rules": rules}, mode="audit")
    assert result.events.where(rule="limit.bound", kind="file", outcome="would_deny").one()


@pytest.mark.sealed_only
def test_another_build_takes_over_without_a_gap(new_picket, user):
    """The copy differs in a source line that the BPF objects carry for the verifier's log."""
    other = BIN / "picket-next"
    original = Path(PICKET).read_bytes()
    other.write_bytes(original.replace(b"bpf_get_smp_processor_id", b"BPF_GET_SMP_PROCESSOR_ID"))
    other.chmod(0o755)
    assert other.read_bytes() != original

    def builds():
        return {path.name for path in Path("/sys/fs/bpf/picket").glob("*/*/build-*")}

    def responders_program():
        [pid] = own_processes("__responder")
        return re.search(r"prog_id:\s*(\d+)", Path(f"/proc/{pid}/fdinfo/4").read_text())[1]

    picket = new_picket().start_daemon()
    program = responders_program()
    secret, plain = user.write(".aws/credentials"), user.write("plain")
    running = ready(picket.start(READER, caller=user))
    before, tries = builds(), itertools.count()
    picket.stop_daemon()
    picket.daemon = ROOT.popen([other, "daemon", "--state", picket.state, "--engine", ENGINE])

    def upgraded():
        next(tries)
        assert (ask(running, secret), ask(running, plain)) == ("denied", "read")
        return picket.cli("status").status == 0

    wait_for(upgraded, "the new daemon")
    assert len(builds() - before) == 1
    assert responders_program() != program
    assert ask(running, secret) == "denied"
    assert len(running.finish().events.denied.where(rule="cred.aws")) >= next(tries)


@pytest.mark.sealed_only
@pytest.mark.parametrize("busy", [False, True])
def test_the_state_of_another_abi_version_is_replaced_unless_it_has_sessions(
    new_picket, user, busy
):
    secret = user.write(".aws/credentials")
    before = set(Path("/sys/fs/bpf").glob("picket/*/v*"))
    picket = new_picket().start_daemon()
    session = ready(picket.start(READER, user=user)) if busy else None
    picket.stop_daemon(9)
    (pins,) = set(Path("/sys/fs/bpf").glob("picket/*/v*")) - before
    pins.rename(pins.with_name(f"v0-{ENGINE}"))
    if busy:
        assert "cannot take over" in picket.cli("daemon").stderr
        assert ask(session, secret) == "denied"
    else:
        assert picket.start_daemon().run(["cat", secret], user=user).events.denied
