"""A policy that an earlier session left loaded must act just like a new one."""

import os

import pytest
from harness import ROOT, Running, wait_for
from sessions import READER, ask, guarding, is_marked, ready

pytestmark = pytest.mark.one_guest


def reads(run, path):
    return run(["cat", path]).status == 0


def warm_up(run):
    """Leaves the policy of earlier sessions in the kernel."""
    for _ in range(3):
        assert run(["true"]).status == 0


def test_a_secret_made_between_sessions_is_guarded_under_its_other_name(run, user):
    other = user.write("notes/plain")
    warm_up(run)
    os.link(other, user.mkdir(".aws") / "credentials")
    user.run(["cat", other], check=True)
    assert not reads(run, other)


def test_a_file_moved_out_between_sessions_is_no_longer_guarded(run, user):
    secret, notes = user.write(".aws/credentials"), user.mkdir("notes")
    warm_up(run)
    assert not reads(run, secret)
    secret.rename(notes / "old")
    assert reads(run, notes / "old")


@pytest.mark.sealed_only
def test_a_later_scan_says_when_it_reaches_a_bound(start, user):
    large = user.mkdir("large")
    for number in range(6100):
        (large / str(number)).touch()
    running = ready(start(READER, policy=guarding("~/vault/**")))
    large.rename(user.home / "vault")
    wait_for(lambda: "scan_failed" in running.log.read_text(), "the announcement")
    assert ask(running, user.home / "vault/7") == "denied"
    running.finish()


@pytest.mark.sealed_only
def test_every_root_folder_of_one_policy_is_scanned_again(new_picket, user):
    daemon = new_picket().start_daemon()
    folder = user.mkdir(".aws")
    enter = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs none {folder} && exec "$@"', "sh"]
    launch = [*enter, *daemon.command(READER, user=user)]
    sessions = [ready(Running(ROOT.popen(launch, cwd=user.home), None)) for _ in range(6)]
    for number, running in enumerate(sessions):
        target = user.write(f"plain/{number}")
        assert ask(running, target) == "read"
        os.symlink(target, f"/proc/{running.process.pid}/root{folder}/credentials")
        wait_for(lambda t=target: is_marked(t), f"a scan of root {number}")
        assert ask(running, target) == "denied"
    for running in sessions:
        running.finish()
