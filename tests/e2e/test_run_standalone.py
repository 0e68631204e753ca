"""`picket run` with no daemon: the collector that it starts, and the state folder."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import ROOT, wait_for
from sessions import (
    READER,
    ask,
    assert_numbered,
    coded,
    is_alive,
    own_processes,
    ready,
    status,
    statuses,
)

pytestmark = pytest.mark.sealed_only


def test_a_run_leaves_nothing_behind(new_picket, user):
    picket = new_picket(engine="auto")
    result = picket.run(["cat", user.write(".aws/credentials")], user=user)
    assert result.status == 1 and len(result.events.denied) == 1
    assert result.stderr.count("compat engine") == 1
    start = result.events[0]
    assert start.at("unmapped.fallback") and start.at("unmapped.gaps")
    assert picket.events("--session", start.session).denied == result.events.denied
    assert not any(map(is_alive, own_processes("__responder")))
    assert picket.cli("unload").stdout == "nothing was loaded\n"
    assert not list((picket.state / "sessions").iterdir())


def test_runs_that_overlap_and_race_an_exiting_collector(new_picket, user):
    picket = new_picket()
    secret = user.write(".aws/credentials")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: picket.run(["cat", secret], user=user), range(16)))
    journal = picket.events()
    for result in results:
        assert result.status == 1, result
        assert len(result.events.denied) == 1
        assert_numbered(result.events, result.events[0].session)
        assert journal.where(session=result.events[0].session) == result.events
    assert picket.cli("verify").status == 0


def test_an_ordinary_user_needs_a_daemon(new_picket, user):
    picket = new_picket()
    for _ in ("no collector", "the collector of root's run"):
        result = picket.run("echo ran", caller=user)
        assert (result.status, result.stdout) == (125, "")
        assert "sudo" in result.stderr and "picket daemon" in result.stderr
        assert picket.cli("status").status == 1
        ready(picket.start(READER, user=user))


def test_a_killed_collector_is_replaced(new_picket, user):
    picket = new_picket()
    secret = user.write(".aws/credentials")
    running = ready(picket.start(READER, user=user))
    os.kill(status(picket)["pid"], signal.SIGKILL)
    assert ask(running, secret) == "denied"
    result = running.finish()
    assert result.status == 0 and "1 denied" in result.stderr
    assert result.events.denied and coded(result.events, "stop")
    assert_numbered(result.events, result.events[0].session)


def test_a_daemon_takes_over_and_hands_back(new_picket, user):
    picket = new_picket()
    secret = user.write(".aws/credentials")
    running = ready(picket.start(READER, user=user))
    picket.start_daemon()
    assert ask(running, secret) == "denied"
    assert picket.stop_daemon() == 0
    wait_for(lambda: status(picket)["running"], "the launcher's new collector")
    assert ask(running, secret) == "denied"
    result = running.finish()
    assert len(result.events.denied) == 2
    assert statuses(result.events) == ["adopted", "adopted"]


def test_a_state_folder_that_others_could_change_is_refused(new_picket, user):
    shared = Path("/var/lib/shared")
    shared.mkdir()
    shared.chmod(0o1777)
    link = user.home / "link"
    link.symlink_to("/var/lib")
    user.own(link)
    cases = {
        shared: "only root",
        user.mkdir("state"): "must be root's",
        link / "state": "symbolic link",
        user.write("file"): "Not a directory",
    }
    for state, cause in cases.items():
        result = new_picket(state=state).run("echo ran", user=user)
        assert (result.status, result.stdout) == (125, "")
        assert cause in result.stderr
    assert not list(shared.iterdir()) and not Path("/var/lib/state").exists()


def test_a_state_folder_with_a_long_or_relative_path(new_picket, user):
    picket = new_picket(state=Path("/var/lib", *["long folder" * 10] * 3))
    assert picket.run(picket.command(["echo", "ran"], state=None), user=user).stdout == "ran\n"
    relative = picket.command("echo $PICKET_STATE", state="relative", user=user)
    assert ROOT.run(relative, cwd="/var/lib").stdout == "/var/lib/relative\n"
