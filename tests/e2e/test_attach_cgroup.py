"""Watches on cgroups."""

import json
import signal

import pytest
from harness import ROOT, policy_file, wait_for
from places import (
    MOUNT,
    PROBE,
    Image,
    below_root,
    enter,
    first_act,
    is_refused,
    make,
    named,
    own_cgroup,
    readable_key,
    record_of,
    remove,
    session_in,
    sessions_in,
    start_of,
    start_probe,
    talk,
    watching,
    whole_record,
)
from sessions import (
    assert_numbered,
    coded,
    config_file,
    guarding,
    listed,
    process_state,
    statuses,
)


@pytest.fixture
def parent():
    return make(own_cgroup() / "watched")


@pytest.fixture
def key(user):
    return readable_key(user)


def test_every_way_in_is_confined_before_the_first_instruction(daemon, parent, key):
    runc, systemd = named("runc"), named("systemd")
    ways = {
        "migration": (PROBE, enter),
        "clone": (PROBE, "into-cgroup {}".format),
        "runtime": (runc, enter),
        "runtime-clone": (runc, "into-cgroup {}".format),
        "unit": (systemd, enter),
    }
    with watching(daemon, parent, "--per-child"):
        for name, (program, step) in ways.items():
            assert first_act(program, step(make(parent / name / "deep")), key), name
        assert first_act(PROBE, enter(parent), key)
        assert not first_act(runc, enter(make(own_cgroup() / "watched-not")), key)
        for step in (enter, "into-cgroup {}".format):
            result = ROOT.run([PROBE, f"{step(make(parent / 'no-exec'))}; read {key}"])
            assert "EPERM" in result.stderr, result


@pytest.mark.one_guest
def test_a_process_that_another_moves_in_is_confined_with_its_threads(daemon, parent, key):
    code = f"""import sys, threading
def ask():
    for _ in sys.stdin:
        try: open({str(key)!r}).close(); print("read")
        except PermissionError: print("denied")
threading.Thread(target=ask).start()"""
    process = ROOT.popen(["python3", "-uSc", code])

    def ask():
        process.stdin.write("\n")
        process.stdin.flush()
        return process.stdout.readline().strip()

    with watching(daemon, parent):
        assert ask() == "read"
        (parent / "cgroup.procs").write_text(str(process.pid))
        assert ask() == "denied"
        session = session_in(daemon, parent)
        wait_for(lambda: session_in(daemon, parent)["tasks"] == 2, "both threads")
        assert session["partial"] and ask() == "denied"
        denial = record_of(daemon, session["id"], lambda events: events.denied).denied[0]
        assert denial.rule == "cred.ssh" and denial.program.startswith("python3")


@pytest.mark.sealed_only
def test_a_job_of_a_terminal_is_confined_and_never_stopped(daemon, parent, key):
    job = f"sh -c 'echo 0 >{parent}/cgroup.procs; exec cat {key}'; echo status $?"
    terminal = ["python3", "-Sc", "import pty, sys; pty.spawn(['bash', '-mc', sys.argv[1]])", job]
    assert ROOT.run(terminal).stdout.split() == ["decoy", "status", "0"]
    with watching(daemon, parent):
        assert ROOT.run(terminal).stdout.split()[-4:] == ["not", "permitted", "status", "1"]


@pytest.mark.one_guest
def test_each_child_has_a_session_that_later_arrivals_join(daemon, parent, key):
    one, other = make(parent / "docker-1.scope"), make(parent / "docker-2.scope")
    image = Image()
    with watching(daemon, parent, "--children", "docker-*.scope") as watch:
        first, second = image.start(one), image.start(other)
        talk(first), talk(second)
        found = sessions_in(daemon, parent)
        assert set(found) == {one, other} and found[one]["id"] != found[other]["id"]
        session = found[one]["id"]
        assert first_act(named("crun"), enter(make(one / "sub")), key)
        assert not first_act(named("crun"), enter(make(parent / "cron.service")), key)
        first.communicate()
        events = whole_record(daemon, session)
    start = coded(events, "start")[0]
    assert start.at("unmapped.origin") == "cgroup" and start.at("unmapped.watch") == watch
    assert start.at("unmapped.cgroup") == below_root(one) and not start.at("unmapped.partial")
    entry = events.where(kind="exec")[0]
    assert entry.process["cmd_line"] == "/bin/sh /entry" and entry.role == "agent"
    assert events.denied.one().role == "tool"
    assert_numbered(events, session)


@pytest.mark.one_guest
def test_the_runtimes_own_set_up_raises_nothing(daemon, parent, key):
    runc = named("runc")
    hook = f"run {PROBE} read {key}"
    again = f"child; {enter(parent)}; exec {runc} pid"
    steps = f"{enter(parent)}; bpf-map; new-network; {enter(parent)}; {hook}"
    with watching(daemon, parent):
        ROOT.run([runc, again], check=True)
        assert not sessions_in(daemon, parent)
        process = start_probe(f"{steps}; {Image().set_up()}; exec /entry", runc)
        assert process.stdout.readline() == "decoy\n"
        talk(process)
        session = session_in(daemon, parent)["id"]
        process.communicate()
        events = whole_record(daemon, session)
    assert not events.denied and not events.where(kind="finding")


@pytest.mark.one_guest
def test_an_image_cannot_pass_for_the_runtime(daemon, parent, key):
    image = Image()
    (image.root / "probe").rename(image.root / "runc")
    with watching(daemon, parent):
        for then in ("exec /runc", "exec /proc/self/exe", "run /runc"):
            process = image.start(parent, {"/mnt/k": key}, f"{then} read /mnt/k")
            output, errors = process.communicate()
            assert "decoy" not in output and "EPERM" in output + errors, then


@pytest.mark.one_guest
def test_a_watch_follows_the_path(daemon, key):
    unit = own_cgroup() / "later.slice" / "agent.service"
    systemd = named("systemd")
    reply = daemon.cli("attach", "--cgroup", unit, check=True)
    assert "there is no cgroup" in reply.stderr
    for _ in range(2):
        assert first_act(systemd, enter(make(unit)), key)
        remove(unit)
    daemon.cli("unwatch", unit, check=True)
    assert not first_act(systemd, enter(make(unit)), key)


@pytest.mark.sealed_only
def test_patterns_choose_pods_and_exceptions_leave_out(daemon, parent, key):
    pod = "kubepods-burstable.slice/kubepods-burstable-pod1.slice"
    children = "kubepods-*.slice/kubepods-*-pod*.slice/cri-containerd-*.scope,libpod-*"
    watched = {
        f"{pod}/cri-containerd-a.scope": True,
        f"{pod}/cri-containerd-a.scope.x": False,
        f"{pod}/other": False,
        "cri-containerd-a.scope": False,
        "libpod-a.scope/container": True,
        "libpod-conmon-a.scope": False,
    }
    runc = named("runc")
    with watching(daemon, parent, "--children", children, "--except", "libpod-conmon-*"):
        found = {path: first_act(runc, enter(make(parent / path)), key) for path in watched}
    assert found == watched


@pytest.mark.one_guest
def test_what_runs_already_is_attached_and_outlasts_the_watch(daemon, parent, key):
    process = Image().start(make(parent / "old"), {"/mnt/k": key})
    probe = talk(process)
    assert probe.do("read /mnt/k") == "decoy\n"
    with watching(daemon, parent, "--per-child") as watch:
        assert is_refused(probe.ask("read /mnt/k"))
        session = session_in(daemon, parent / "old")
        assert session["partial"] and start_of(daemon, session["id"]).at("unmapped.partial")
        shown = json.loads(daemon.cli("watches", "--json", check=True).stdout)
        assert [one["sessions"] for one in shown if one["id"] == watch] == [1]
        assert "stay confined" in daemon.cli("unwatch", watch, check=True).stderr
    assert watch not in daemon.cli("watches", check=True).stdout
    assert is_refused(probe.ask("read /mnt/k"))
    assert first_act(PROBE, enter(parent / "old"), key)
    assert not first_act(PROBE, enter(make(parent / "new")), key)


@pytest.mark.sealed_only
def test_watches_hold_while_the_collector_is_dead(new_picket, parent, key):
    picket = new_picket().start_daemon()
    groups = {kind: make(parent / kind) for kind in ("confine", "wait", "ignore")}
    for kind, cgroup in groups.items():
        picket.cli("attach", "--cgroup", cgroup, "--while-down", kind, check=True)
    picket.stop_daemon(signal.SIGKILL)
    image = Image()
    started = {kind: image.start(cgroup, {"/mnt/k": key}) for kind, cgroup in groups.items()}
    probes = {kind: talk(started[kind]) for kind in ("confine", "ignore")}
    assert is_refused(probes["confine"].ask("read /mnt/k"))
    assert probes["ignore"].do("read /mnt/k") == "decoy\n"

    def stopped():
        pids = (groups["wait"] / "cgroup.procs").read_text().split()
        return [process_state(pid) for pid in pids] == ["T"]

    wait_for(stopped, "the stop")
    picket.start_daemon()
    probes["wait"] = talk(started["wait"])
    for kind, cgroup in groups.items():
        assert session_in(picket, cgroup)["partial"] == (kind != "wait")
        assert is_refused(probes[kind].ask("read /mnt/k"))
    assert picket.events().denied.where(rule="cred.ssh")


@pytest.mark.sealed_only
def test_the_configuration_has_watches_and_a_reload_changes_them(new_picket, parent, user):
    plan = user.write("plan")
    one, other = make(parent / "one"), make(parent / "other")
    policy = policy_file(guarding(plan))
    config = config_file(watches=[{"cgroup": one, "policy": policy, "record": "violations"}])
    picket = new_picket().start_daemon("--config", config)

    def reload(**settings):
        before = len(statuses(picket.events()))
        config.write_text(json.dumps(settings, default=str))
        picket.daemon.send_signal(signal.SIGHUP)
        return wait_for(lambda: statuses(picket.events())[before:], "the reload")

    assert first_act(PROBE, enter(one), plan) and not first_act(PROBE, enter(other), plan)
    assert "configuration" in picket.cli("unwatch", one).stderr
    watches = picket.cli("watches").stdout.split()[8]
    picket.stop_daemon()
    picket.start_daemon("--config", config)
    assert picket.cli("watches").stdout.split()[8] == watches
    assert reload(watches=[{"cgroup": other, "policy": "/missing"}]) == ["reload_failed"]
    assert first_act(PROBE, enter(one), plan)
    assert reload(watches=[{"cgroup": other, "policy": policy}]) == ["reloaded"]
    assert first_act(PROBE, enter(other), plan) and not first_act(PROBE, enter(one), plan)


@pytest.mark.sealed_only
def test_the_daemon_spares_its_own_cgroup_also_as_it_restarts(new_picket, parent, key):
    home = make(parent / "picket.service")

    def go_home():
        (home / "cgroup.procs").write_text("0")

    picket = new_picket().start_daemon(preexec_fn=go_home)
    refusal = picket.cli("attach", "--cgroup", home)
    assert refusal.status == 1 and "picket itself" in refusal.stderr
    reply = picket.cli("attach", "--cgroup", parent, "--per-child", "--while-down", "wait")
    assert f"{below_root(home)} is left out" in reply.stderr
    picket.stop_daemon(signal.SIGKILL)
    picket.start_daemon(preexec_fn=go_home)
    assert not listed(picket)
    assert first_act(PROBE, enter(make(parent / "other.service")), key)


@pytest.mark.sealed_only
def test_root_starts_a_collector_that_lasts_as_long_as_the_watch(new_picket, parent, key):
    picket = new_picket()
    with watching(picket, parent):
        assert first_act(named("runc"), enter(parent), key)
    wait_for(lambda: not (picket.state / "control.sock").exists(), "the collector's exit")
    assert picket.events().denied.one().rule == "cred.ssh"


@pytest.mark.sealed_only
def test_bad_watches_are_refused_with_the_cause(daemon, parent, user):
    for arguments, cause in [
        ([MOUNT], "whole machine"),
        (["system.slice"], "not a cgroup's path"),
        (["/a/../b"], "'..'"),
        (["/a/**"], "only wildcard"),
        (["/a" * 17], "16 names"),
        ([parent, "--children", "/x"], "relative"),
        ([parent, "--profile", "nonesuch"], "nonesuch"),
    ]:
        result = daemon.cli("attach", "--cgroup", *arguments)
        assert result.status == 125 and cause in result.stderr
    assert "only root" in daemon.cli("attach", "--cgroup", parent, caller=user).stderr
    with watching(daemon, parent) as watch:
        assert "already" in daemon.cli("attach", "--cgroup", parent).stderr
        assert "only root" in daemon.cli("unwatch", watch, caller=user).stderr
    assert "no watch" in daemon.cli("unwatch", watch).stderr
