"""A file that was allowed, and so cached, is denied as soon as anything changes its verdict."""

import os
import shutil
import threading
import time

import pytest
from harness import BIN, ROOT, caches, disks, policy_file
from harness.remote import Remote
from harness.users import User

pytestmark = pytest.mark.guest_only


def warm(member, *paths):
    caches.resume()
    for path in paths:
        member.do(f"read {path}; read {path}")


def assert_denied(member, *paths):
    """Checks while the caches are off after a folder's rename, and once they are back on."""
    for path in paths:
        assert member.ask(f"read {path}").result == "EPERM", path
        caches.resume()
        assert member.ask(f"read {path}").result == "EPERM", path


@pytest.fixture
def member(daemon, start):
    policy = {"rules": [{"id": "team.vaults", "file": ["**/*.kdbx"]}]}
    probe = start(["probe"], policy=policy).probe()
    with caches.unattended(daemon):
        yield probe


def test_a_file_is_renamed(user, member):
    path = user.write("work/a/keys.txt")
    warm(member, path)
    assert_denied(member, path.rename(path.with_suffix(".kdbx")))


def test_a_new_file_in_a_plain_folder(user, member):
    warm(member, user.write("work/a/notes"))
    assert_denied(member, user.write("work/a/keys.kdbx"), user.write("work/a/b/keys.kdbx"))


def test_a_folder_is_renamed(user, member):
    warm(member, user.write("notes/a/b/seen"))
    user.write("notes/a/b/unseen")
    guarded = (user.home / "notes").rename(user.home / ".aws")
    assert_denied(member, guarded / "a/b/seen", guarded / "a/b/unseen")


@pytest.mark.one_guest
def test_a_folder_is_renamed_slowly(user, member):
    path, guarded = user.write("notes/a/seen"), user.mkdir(".aws")
    rename = threading.Thread(target=os.rename, args=(user.home / "notes", guarded))
    warm(member, path)
    with caches.locked(guarded):
        rename.start()
        time.sleep(1.5)  # longer than the caches stay off after a quick rename
        member.do(f"read {path}; read {path}")
        assert rename.is_alive()
    rename.join()
    assert_denied(member, guarded / "a/seen")


@pytest.mark.one_guest
def test_a_folder_is_renamed_by_another_machine(daemon, start, user):
    with Remote(user.mkdir("remote"), "notes") as server:
        policy = {"rules": [{"id": "team.vault", "file": ["~/remote/vault"]}]}
        member = start(["probe"], policy=policy).probe()
        with caches.unattended(daemon):
            warm(member, "remote/notes/file")
            server.folder = "vault"
            assert_denied(member, "remote/vault/file")


def test_a_file_is_linked(user, member):
    path = user.write("work/a/seen")
    warm(member, path)
    os.link(path, user.mkdir(".aws") / "credentials")
    assert_denied(member, path)


def test_a_guarded_file_takes_a_seen_name(user, member):
    path = user.write("work/a/seen")
    warm(member, path)
    assert_denied(member, user.write(".aws/credentials").rename(path))


def test_a_mount_is_moved_in_a_private_namespace(user, member):
    old, new = user.mkdir("work/a"), user.mkdir(".aws")
    caches.resume()
    steps = f"new-user; mount tmpfs {old} size=1m; cd {old}; mkdir b; put b/seen x; put b/unseen x"
    steps += f"; read b/seen; run mount -n --move {old} {new}"
    for name in ("seen", "unseen"):
        answer = member.ask(f"{steps}; read b/{name}")
        assert (answer.done, answer.result) == (8, "EPERM")


def test_a_mount_is_moved_on_the_host(user, member):
    old, new = user.mkdir("work/a"), user.mkdir(".aws")
    ROOT.run(["mount", "-t", "tmpfs", "tmpfs", old], check=True)
    warm(member, user.write(old / "b/seen"))
    user.write(old / "b/unseen")
    ROOT.run(["mount", "--move", old, new], check=True)
    assert_denied(member, new / "b/seen", new / "b/unseen")
    ROOT.run(["umount", new], check=True)


@pytest.mark.parametrize("filesystem", ["ext4", "overlay"])
def test_a_guarded_folder_reuses_an_inode(daemon, filesystem):
    user = User.create(disks.mounted(filesystem) / "reuse")
    places = user.mkdir("notes"), user.mkdir(".aws")
    member = daemon.start(["probe"], user=user).probe()
    reused = 0
    with caches.unattended(daemon):
        for _ in range(5):
            numbers = set()
            for place, expect in zip(places, (warm, assert_denied), strict=True):
                path = user.write(place / "a/key")
                numbers.add((path.stat().st_ino, path.parent.stat().st_ino))
                expect(member, path)
                shutil.rmtree(path.parent)
            reused += len(numbers) == 1
    assert reused


def test_records_follow_a_folder_to_its_new_path(start, user):
    session = start(["probe"])
    member, paths = session.probe(), []
    old, new, last = user.mkdir("old"), user.mkdir("new"), user.home / "last"

    def read_two(folder):
        paths.extend(user.write(folder / f"a/mine-{len(paths)}") for _ in range(2))
        warm(member, *paths[-2:])

    ROOT.run(["mount", "-t", "tmpfs", "tmpfs", old], check=True)
    read_two(old)
    ROOT.run(["mount", "--move", old, new], check=True)
    read_two(new)
    ROOT.run(["umount", new], check=True)
    read_two(new)
    read_two(new.rename(last))
    read_two(last / ("long" * 40))
    recorded = [event.at("file.path") for event in session.finish().events.where(kind="file")]
    assert [path for path in recorded if "/mine-" in path] == list(map(str, paths))


def test_a_policy_is_applied(daemon, start, user):
    seen, unseen = user.write("work/a/seen"), user.write("work/a/unseen")
    member = start(["probe"]).probe()
    warm(member, seen)
    policy = policy_file({"rules": [{"id": "team.work", "file": ["~/work"]}]})
    daemon.cli("policy", "apply", policy, "--session", "last", check=True)
    assert_denied(member, seen, unseen, user.write("work/a/new"))


def test_a_policy_is_applied_that_is_loaded_already(daemon, start, user):
    """The run has no log, since a log's new label would empty the caches by itself."""
    path = user.write("work/a/seen")
    policy = policy_file({"rules": [{"id": "team.work", "file": ["~/work"]}]})
    for _ in range(2):
        member = start(["probe"], log=None).probe()
        warm(member, path)
        daemon.cli("policy", "apply", policy, "--session", "last", check=True)
        assert_denied(member, path)


def test_a_policy_that_is_applied_holds_an_address(daemon, start, servers):
    servers.tcp("127.0.0.9", 8009)
    member = start(["probe"]).probe()
    caches.resume()
    steps = "socket stream 127.0.0.9:8009; connect 127.0.0.9:8009"
    member.do(f"{steps}; {steps}")
    policy = policy_file({"rules": [{"id": "team.net", "connect": ["127.0.0.9"]}]})
    daemon.cli("policy", "apply", policy, "--session", "last", check=True)
    assert member.ask(steps).result == "EPERM"


def test_a_folder_is_plain_to_one_policy_only(start, user):
    lax = start(["probe"]).probe()
    strict = start(["probe"], policy={"rules": [{"id": "team.a", "file": ["**/work/a/*"]}]}).probe()
    path = user.write("work/a/seen")
    warm(lax, path)
    assert_denied(strict, path)


@pytest.mark.parametrize("spared", ["roles", "programs"])
def test_an_exec_ends_an_exception(start, user, spared):
    path = user.write("work/a/seen")
    exception = {"roles": ["agent"]} if spared == "roles" else {"programs": [BIN / "probe"]}
    # The same program, run again, is a tool.
    then = BIN / "probe" if spared == "roles" else shutil.copy(BIN / "probe", user.home)
    rule = {"id": "team.work", "file": ["~/work"], "except": exception}
    session = start(["probe"], policy={"rules": [rule]})
    member = session.probe()
    warm(member, path)
    assert member.ask(f"exec {then} read {path}").result == "status 1"
    assert session.finish().events.denied.one().rule == "team.work"
