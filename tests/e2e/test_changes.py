"""Changes to files: a denial leaves things as they were, and the record has the real paths."""

import os
import struct

import pytest
from harness import ENGINE, PICKET, ROOT, User, caches, disks

GIT = "git -c user.name=a -c user.email=a@example.test"
FORBIDDEN = "denied" if ENGINE == "lsm" else "would_deny"
KEEP_DATA = {"id": "team.data", "file": ["~/data"], "access": ["delete"], "best_effort": True}


def changes(result, op):
    return [e for e in result.events.where(kind="file") if e.at("unmapped.picket.op") == op]


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_a_checkout_in_the_home_leaves_a_start_up_file_intact(user, run):
    zshrc = user.write(".zshrc", "old\n")
    commit = f"{GIT} commit -qm x .zshrc"
    user.run(f"git init -q && git add .zshrc && {commit} && echo new >.zshrc", check=True)
    result = run("git checkout .zshrc; mv .zshrc .zshrc.old; echo newer >.zshrc")
    assert zshrc.read_text() == "new\n" and not (user.home / ".zshrc.old").exists()
    assert {event.rule for event in result.events.denied} == {"persist.shell"}
    user.run("git checkout .zshrc", check=True)
    assert zshrc.read_text() == "old\n"


@pytest.mark.sealed_only
@pytest.mark.parametrize("sandbox", ["", "bwrap --dev-bind / / --bind $HOME /mnt --chdir /mnt"])
def test_a_denied_create_leaves_nothing_and_spares_an_empty_file(user, run, sandbox):
    empty = user.write(".bash_login", "")
    result = run(f"{sandbox} sh -c 'echo x >>.bash_profile; echo x >>.bash_login; : <>.pgpass'")
    assert [event.rule for event in result.events.denied] == 2 * ["persist.shell"] + [
        "cred.database"
    ]
    assert os.listdir(user.home) == [empty.name]


@pytest.mark.sealed_only
def test_a_create_that_is_caught_late_leaves_nothing(daemon, start, user):
    session = start(["probe"])
    member, entry = session.probe(), user.home / ".config/autostart/x.desktop"
    with caches.unattended(daemon):
        user.mkdir(entry.parent)
        assert member.ask(f"append {entry}").result == "signal 9"
    assert session.finish().events.denied.one().rule == "persist.autostart"
    assert not entry.exists()


@pytest.mark.sealed_only
def test_git_works_in_a_fresh_clone_with_a_password_database_as_fixture(user, run):
    user.write("origin/tests/sample.kdbx")
    user.run(f"cd origin && git init -q && git add . && {GIT} commit -qm x", check=True)
    result = run(
        "git clone -q origin copy && cd copy && touch tests/* && git status -s", check=True
    )
    assert result.stdout == "" and not result.events.denied
    assert result.events.where(rule="cred.keepass", outcome="recorded", program="git")


# Holds a write lease until the kernel asks for it and a line arrives.
LEASE = """
import fcntl, os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
for _ in range(200):
    fd = os.open("leased", os.O_RDWR)
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    os.close(fd)
fd = os.open("leased", os.O_RDWR)
fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
signal.sigwait([signal.SIGIO])
print("asked", flush=True)
input()
os.write(fd, b"flushed")
"""


@pytest.mark.sealed_only
def test_an_outsider_waits_for_a_lease_and_nobody_else_does(user, start):
    user.write("leased", "")
    other, secret = user.write("other"), user.write(".pgpass")
    member = start(["probe"]).probe()
    with user.popen(["python3", "-c", LEASE]) as holder:
        assert holder.stdout.readline() == "held\n", holder.stderr.read()
        with user.popen(["cat", "leased"]) as reader:
            assert holder.stdout.readline() == "asked\n"
            user.run(["cat", other], check=True)
            assert member.ask(f"read {secret}").result == "EPERM"
            holder.communicate("\n")
            assert reader.communicate() == ("flushed", "")


# Each is a way to spell the home, from ~/work, with descriptor 7 open on the home.
SPELLINGS = {
    "dot-dot": "..",
    "down-and-up": "a/b/../..//./..",
    "descriptor": "/proc/self/fd/7",
    "dev-fd": "/dev/fd/7",
    "another-process": "/proc/$$/cwd/..",
    "proc-root": "/proc/thread-self/root$HOME",
    "relative-link": "a/up",
    "absolute-link": "home",
    "up-from-a-link": "deep/../../..",
}


@pytest.mark.sealed_only
@pytest.mark.parametrize("home", SPELLINGS.values(), ids=SPELLINGS)
def test_changes_are_judged_and_recorded_by_their_real_paths(user, run, home):
    check_real_paths(user, run, home)


@pytest.mark.without_bpf
def test_real_paths_are_found_on_an_old_kernel(user, run):
    check_real_paths(user, run, "/proc/self/fd/7/work/home/work/a/up")


def check_real_paths(user, run, home):
    kept, draft = user.write("data/kept"), user.write("work/x")
    user.run("cd work; mkdir -p a/b; ln -s ../.. a/up; ln -s ~ home; ln -s a/b deep", check=True)
    script = f"cd work; exec 7<..; mv {home}/work/x {home}/.bashrc; rm {home}/data/kept"
    result = run(f"{script}; mkdir {home}/new/", policy={"rules": [KEEP_DATA]})
    (moved,), (removed,) = changes(result, "rename"), changes(result, "delete")
    assert (moved.target, moved.at("file_result.path")) == (str(draft), f"{user.home}/.bashrc")
    assert (moved.rule, moved.outcome) == ("persist.shell", FORBIDDEN)
    assert (removed.target, removed.rule, removed.outcome) == (str(kept), "team.data", FORBIDDEN)
    assert [event.target for event in changes(result, "create")] == [f"{user.home}/new"]


@pytest.mark.one_guest
def test_a_mode_change_and_an_edit_are_reported_as_such(user, run):
    tool, notes = user.write("tool", mode=0o755), user.write("notes")
    user.run("ln -s tool link", check=True)
    result = run("chmod u+s link; chmod u-s tool; chmod u+s tool; sed -i s/d/x/ notes", check=True)
    recorded = [e for e in changes(result, "set-attributes") if e.target == str(tool)]
    assert [e.at("unmapped.picket.mode") & 0o7777 for e in recorded] == [0o4755, 0o755, 0o4755]
    report = ROOT.run([PICKET, "report", "--log", result.log], check=True).stdout
    assert f"{tool}  (attributes by chmod)" in report and f"{notes}  (written by sed)" in report
    assert "moved here" not in report


def access_list(uid):
    """An ACL that names a user, so that the kernel has to store it."""
    entries = [(1, 6, -1), (2, 4, uid), (4, 4, -1), (0x10, 4, -1), (0x20, 4, -1)]
    return struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in entries)


@pytest.mark.guest_only
def test_attributes_and_size_are_held_by_every_call(daemon):
    user = User.create(disks.mounted("ext4") / "attributes")
    attributes = {"user.note": b"x", "system.posix_acl_access": access_list(1)}
    for name, result in {".notes": "ok", ".bashrc": "EPERM"}.items():
        path = user.write(name)
        for attribute, value in attributes.items():
            os.setxattr(path, attribute, value)
        with path.open("r+") as file:
            session = daemon.start(["probe"], user=user, popen={"pass_fds": [file.fileno()]})
            steps = [f"truncate-fd {file.fileno()}"]
        member = session.probe()
        steps += [f"remove-xattr {path} {attribute}" for attribute in attributes]
        assert [member.ask(step).result for step in steps] == 3 * [result]
        left = set(os.listxattr(path)), path.stat().st_size > 0
        assert left == ((set(), False) if result == "ok" else (set(attributes), True))
        session.finish()
