"""What paths mean in a container."""

import os
import subprocess

import pytest
from harness import policy_file, wait_for
from places import (
    Image,
    is_refused,
    make,
    own_cgroup,
    readable_key,
    session_in,
    talk,
    watching,
    whole_record,
)
from sessions import config_file, statuses


@pytest.fixture
def cgroup():
    return make(own_cgroup() / "container")


@pytest.mark.one_guest
def test_home_and_system_paths_are_the_containers(daemon, cgroup):
    image = Image("root:x:0:0::/root:/bin/sh\r\napp:x:4242:4242::/var/app:/bin/sh\r\n")
    guarded = ["/var/app/.aws/credentials", "/work/.aws/credentials", "/home/other/.netrc"]
    for path in [*guarded, "/etc/shadow", "/elsewhere/.netrc"]:
        image.write(path)
    os.link(image.root / guarded[0][1:], image.root / "alias")
    refused = [*guarded, "/etc/shadow", "/alias"]
    start = {"then": "as 4242 /work; exec /entry"}
    talk(image.start(make(own_cgroup() / "free"), **start)).do(f"read {'; read '.join(refused)}")
    with watching(daemon, cgroup):
        probe = talk(image.start(cgroup, **start))
        assert [path for path in refused if probe.ask(f"read {path}").result != "EPERM"] == []
        probe.do("read /elsewhere/.netrc")
        assert session_in(daemon, cgroup)["uid"] == 4242


@pytest.mark.one_guest
def test_a_host_secret_or_socket_stays_guarded_under_any_name(daemon, cgroup, user, servers):
    key = readable_key(user)
    user.write("notes")
    servers.unix("/run/docker.sock")
    mounts = {
        "/mnt/a": key,
        "/mnt/b": key.parent,
        "/mnt/c": user.home,
        "/mnt/s": "/run/docker.sock",
    }
    steps = ["read /mnt/a", "read /mnt/b/id_ed25519", "read /mnt/c/.ssh/id_ed25519"]
    steps.append("socket stream /mnt/s; connect /mnt/s")
    talk(Image().start(make(own_cgroup() / "free"), mounts)).do("; ".join(steps))
    with watching(daemon, cgroup):
        process = Image().start(cgroup, mounts)
        probe = talk(process)
        assert [step for step in steps if not is_refused(probe.ask(step))] == []
        probe.do("read /mnt/c/notes")
        user.write(".aws/credentials")
        assert is_refused(probe.ask("read /mnt/c/.aws/credentials"))
        session = session_in(daemon, cgroup)["id"]
        process.communicate()
    rules = {denial.rule for denial in whole_record(daemon, session).denied}
    assert rules == {"cred.ssh", "cred.aws", "sock.runtime"}


@pytest.mark.sealed_only
def test_a_hostile_image_neither_stalls_the_daemon_nor_leads_it_out(daemon, cgroup, user):
    outside = user.write("passwd", "root:x:0:0::/lure:/bin/sh\n")
    traps = {
        "fifo": os.mkfifo,
        "device": lambda path: path.symlink_to("/dev/zero"),
        "outside": lambda path: path.symlink_to(f"../../../..{outside}"),
        "magic": lambda path: path.symlink_to(f"/proc/{os.getpid()}/root{outside}"),
        "huge": lambda path: subprocess.run(["truncate", "-s", "1T", path], check=True),
    }
    with watching(daemon, cgroup, "--per-child"):
        for name, make_trap in traps.items():
            image = Image()
            (image.root / "etc/passwd").unlink()
            make_trap(image.root / "etc/passwd")
            make_trap(image.root / "etc/resolv.conf")
            image.write("/root/.netrc")
            image.write("/lure/.netrc")
            probe = talk(image.start(make(cgroup / name)))
            assert probe.ask("read /root/.netrc").result == "EPERM", name
            probe.do("read /lure/.netrc")


@pytest.mark.sealed_only
def test_the_resolver_is_the_containers(daemon, cgroup, servers):
    own, other = servers.dns("192.0.2.53"), servers.dns("192.0.2.54")
    image = Image()
    image.write("/etc/resolv.conf", "nameserver 192.0.2.53\n")
    policy = policy_file({"egress": {"default": "deny"}})
    with watching(daemon, cgroup, "--policy", policy):
        probe = talk(image.start(cgroup))
        probe.do("sh getent ahostsv4 one.example")
        image.write("/etc/resolv.conf", "nameserver 192.0.2.54\n")
        assert probe.ask("sh getent ahostsv4 two.example").result != "ok"
    assert "one.example" in own.names and not other.names


@pytest.mark.sealed_only
def test_an_ended_container_leaves_its_root_closed(daemon, cgroup):
    def roots():
        links = (
            f"/proc/{daemon.daemon.pid}/fd/{fd}"
            for fd in os.listdir(f"/proc/{daemon.daemon.pid}/fd")
        )
        return [link for link in links if os.path.exists(f"{link}/entry")]

    with watching(daemon, cgroup):
        process = Image().start(cgroup)
        talk(process)
        assert roots()
        process.communicate()
        wait_for(lambda: not roots(), "the release of the container's root")


@pytest.mark.sealed_only
def test_host_root_is_where_the_host_is_and_without_it_nothing_runs(new_picket, cgroup):
    host = Image()
    secret = host.write("/root/.aws/credentials")
    config = config_file(host_root=host.root, watches=[{"cgroup": cgroup, "per_child": True}])
    picket = new_picket().start_daemon("--config", config)
    assert (
        talk(Image().start(make(cgroup / "a"), {"/mnt/x": secret})).ask("read /mnt/x").result
        == "EPERM"
    )
    host.root.rename(f"{host.root}-gone")
    output, errors = Image().start(make(cgroup / "b"), then="exec /probe pid").communicate()
    assert not output and "signal 9" in errors
    wait_for(lambda: "not_attached" in statuses(picket.events()), "the announcement")
