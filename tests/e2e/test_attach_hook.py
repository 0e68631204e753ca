"""picket oci-hook, with a stand-in for the runtime. test_containers*.py have the real ones."""

import json
import os
import signal

import pytest
from harness import PICKET, REPO, ROOT, User, policy_file, wait_for
from places import (
    Image,
    await_gate,
    descendants,
    enter,
    first_act,
    gate,
    is_refused,
    make,
    named,
    own_cgroup,
    readable_key,
    start_probe,
    talk,
    whole_record,
)
from sessions import coded, guarding, listed, process_state


class Created:
    """A container whose runtime waits where it would call createRuntime hooks."""

    def __init__(self, before, mounts=None, user=ROOT):
        fifo, self.runtime = gate(), named("crun")
        steps = f"{before}; read {fifo}; {Image().set_up(mounts)}; exec /entry"
        self.process = start_probe(steps, self.runtime, user)
        self.gate = await_gate(fifo)
        self.pid = list(descendants(self.process.pid))[-1]

    def hook(self, picket, *options, caller=ROOT, **state):
        whole = {"ociVersion": "1.0.2", "id": "web", "status": "creating", "pid": self.pid}
        text = json.dumps(whole | {"bundle": "/srv"} | state)
        return picket.cli("oci-hook", *options, caller=caller, input=text)

    def start(self):
        os.close(self.gate)
        return talk(self.process)

    def session(self, picket):
        return next(one for one in listed(picket) if one["pid"] == self.pid)


@pytest.fixture
def cgroup():
    return make(own_cgroup() / "container")


@pytest.mark.one_guest
def test_the_hook_enrols_the_workload_and_what_is_run_in_it_later(daemon, user, cgroup):
    key = readable_key(user)
    container = Created(enter(cgroup), {"/mnt/k": key})
    assert container.hook(daemon).status == 0
    assert is_refused(container.start().ask("read /mnt/k"))
    session = container.session(daemon)
    assert (session["origin"], session["partial"]) == ("oci-hook", False)
    assert first_act(container.runtime, enter(cgroup), key)
    container.process.communicate()
    events = whole_record(daemon, session["id"])
    assert [denial.rule for denial in events.denied] == ["cred.ssh"] * 2
    assert events[0].at("device.container.uid") == "web"
    assert not first_act(container.runtime, enter(cgroup), key)


@pytest.mark.one_guest
def test_a_rootless_container_without_a_cgroup_is_known_by_its_pid_namespace(daemon, user):
    key = readable_key(user)
    container = Created("new-user; new-pids", {"/mnt/k": key}, user)
    assert "not yours" in container.hook(daemon, caller=User.create()).stderr
    assert container.hook(daemon, "--profile", "none", caller=user).status == 0
    assert is_refused(container.start().ask("read /mnt/k"))
    assert container.session(daemon)["uid"] == user.uid
    assert first_act(container.runtime, f"setns /proc/{container.pid}/ns/pid; child", key)
    assert not first_act(container.runtime, "child", key)


@pytest.mark.sealed_only
def test_a_user_cannot_take_a_created_container_from_the_hooks_policy(daemon, user, cgroup):
    container = Created(f"{enter(cgroup)}; as {user.uid} /")
    assert container.hook(daemon, "--profile", "strict").status == 0
    assert "watched cgroup" in daemon.cli("attach", "--pid", container.pid, caller=user).stderr
    assert container.hook(daemon, "--profile", "none", caller=user).status == 1


@pytest.mark.sealed_only
def test_the_hook_fails_with_the_cause(daemon, new_picket, cgroup):
    container = Created(enter(cgroup))
    broken = policy_file("version: 1\nrules: [{id: x}]\n")
    for result, cause in [
        (container.hook(new_picket()), "no collector"),
        (container.hook(daemon, "--policy", broken), f"{broken}:2"),
        (container.hook(daemon, status="running"), "createRuntime"),
        (container.hook(daemon, pid=None), "pid"),
        (daemon.cli("oci-hook", input=""), "not the JSON state"),
        (daemon.cli("oci-hook", input=" " * (5 << 20)), "over 4 MiB"),
        (Created("pid").hook(daemon), "neither a cgroup nor a pid namespace"),
    ]:
        assert result.status == 1 and cause in result.stderr


@pytest.mark.sealed_only
def test_an_annotation_chooses_only_among_the_allowed_profiles(daemon, cgroup):
    container = Created(enter(cgroup))
    allow = ["--allow-profiles", "ci,strict"]
    for options, profile in [([], "strict"), (allow, "none"), (allow, "ci,strict"), (allow, "")]:
        result = container.hook(daemon, *options, annotations={"io.picket.profile": profile})
        assert result.status == 1 and "--allow-profiles" in result.stderr
    assert container.hook(daemon, *allow, annotations={"io.picket.profile": "strict"}).status == 0
    assert "earlier hook" in container.hook(daemon, "--profile", "none").stderr
    container.start()
    assert container.session(daemon)["policy"] == "strict"


@pytest.mark.sealed_only
def test_a_created_container_waits_for_a_daemon_that_has_died(new_picket, user, cgroup):
    picket, plan = new_picket().start_daemon(), user.write("plan")
    container = Created(enter(cgroup), {"/mnt/p": plan})
    abandoned = Created(enter(make(own_cgroup() / "abandoned")))
    assert container.hook(picket, "--policy", policy_file(guarding(plan))).status == 0
    assert abandoned.hook(picket).status == 0
    picket.stop_daemon(signal.SIGKILL)
    os.kill(abandoned.pid, signal.SIGKILL)
    os.close(container.gate)
    wait_for(lambda: process_state(container.pid) == "T", "the stop")
    picket.start_daemon()
    assert is_refused(talk(container.process).ask("read /mnt/p"))
    container.process.communicate()
    wait_for(lambda: not list((picket.state / "sessions").iterdir()), "the end of all sessions")
    starts = [event.at("unmapped.origin") for event in coded(picket.events(), "start")]
    assert list(filter(None, starts)) == ["oci-hook"]


@pytest.mark.no_kernel
def test_the_shipped_hook_names_a_command_and_a_stage_that_exist():
    shipped = json.loads((REPO / "deploy/oci/picket.json").read_text())
    usage = ROOT.run([PICKET, *shipped["hook"]["args"][1:], "--help"], check=True).stdout
    assert shipped["stages"] == ["createRuntime"] and "createRuntime" in usage
