"""A guarded name that leads through symbolic links, while the steps of the chain change."""

import contextlib
import os
import shutil

import pytest
from harness import ENGINE, caches, disks, wait_for
from harness.users import User


def link(user, path, body):
    """Makes the link under another name and renames it into place, as deployment tools do."""
    path = user.home / path
    draft = user.mkdir(path.parent) / "draft-link"
    draft.symlink_to(body)
    return user.own(draft).rename(path)


def is_refused(member, path):
    answer = member.ask(f"read {path}")
    assert answer.result in ("ok", "EPERM", "signal 9"), answer
    return answer.result != "ok"


def without_collector_on_lsm(daemon):
    return caches.unattended(daemon) if ENGINE == "lsm" else contextlib.nullcontext()


def assert_refused(member, *paths):
    """At once on lsm. compat has to wait for the collector."""
    for path in paths:
        if ENGINE == "lsm":
            assert member.ask(f"read {path}").result == "EPERM", path
        else:
            wait_for(lambda path=path: is_refused(member, path), f"the refusal of {path}", 5)


@pytest.fixture
def volume(user):
    """~/.aws/credentials -> s/now/aws, and now -> gen/1."""
    user.write("s/gen/1/aws")
    link(user, "s/now", "gen/1")
    name = link(user, ".aws/credentials", user.home / "s/now/aws")
    user.run(["cat", name], check=True)
    return name


@pytest.mark.parametrize("body", ["gen/{}", "../s/./gen//{}/", "{home}/s/gen/{}"])
def test_a_volume_is_rotated(daemon, start, user, volume, body):
    session = start(["probe"])
    member = session.probe()
    with without_collector_on_lsm(daemon):
        for generation in (2, 3):
            key = user.write(f"s/gen/{generation}/aws")
            other = user.write(key.with_name("other"))
            member.do(f"read {other}")
            link(user, "s/now", body.format(generation, home=user.home))
            shutil.rmtree(user.home / f"s/gen/{generation - 1}")
            assert_refused(member, key, volume)
            member.do(f"read {other}")
    assert {event.rule for event in session.finish().events.denied} == {"cred.aws"}


def test_a_target_is_replaced_with_the_collector_stopped(daemon, start, user):
    target = user.write("pg/pass")
    name = link(user, ".pgpass", "pg/pass")
    member = start(["probe"]).probe()
    with caches.unattended(daemon):
        for _ in range(3):
            user.write("pg/pass.new").rename(target)
            for path in (name, target):
                assert member.ask(f"read {path}").result == "EPERM"
        member.do(f"read {user.write('pg/other')}")


def test_a_target_appears_below_new_folders(daemon, start, user):
    name = link(user, ".pgpass", "a/b/pass")
    member = start(["probe"]).probe()
    with caches.unattended(daemon):
        target = user.write("a/b/pass")
        assert is_refused(member, target) and is_refused(member, name)


def test_a_body_climbs_out_of_a_linked_folder(daemon, start, user):
    target = user.write("a/pass")
    link(user, "short", user.mkdir("a/b"))
    name = link(user, ".pgpass", "short/../pass")
    member = start(["probe"]).probe()
    with caches.unattended(daemon):
        user.write("a/pass.new").rename(target)
        assert is_refused(member, target) and is_refused(member, name)
        member.do(f"read {user.write('pass')}")


def test_a_member_cannot_make_the_target_anew(daemon, start, user):
    target = user.write("dotfiles/bashrc")
    link(user, ".bashrc", "dotfiles/bashrc")
    session = start(["probe"])
    member = session.probe()
    with caches.unattended(daemon):
        target.unlink()
        assert member.ask(f"put {target} x").result == "EPERM"
        member.do(f"put {target.with_name('vimrc')} x")
    assert not target.exists() or not target.read_text()
    assert session.finish().events.denied.one().rule == "persist.shell"


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_a_member_cannot_supply_a_folder_on_the_way(start, user):
    link(user, ".bashrc", "dotfiles/shell/bashrc")
    user.write("prepared/shell/bashrc")
    member = start(["probe"]).probe()
    for steps in ("rename prepared dotfiles", "symlink prepared dotfiles"):
        assert member.ask(steps).result == "EPERM", steps
    member.do("mkdir dotfiles; mkdir dotfiles/shell; rename prepared dotfiles/other")
    assert member.ask("put dotfiles/shell/bashrc x").result == "EPERM"


def test_exceptions_hold_through_links(start, user):
    for name in ("credentials", "config"):
        user.write(f"dotfiles/aws/{name}")
    link(user, ".aws", "dotfiles/aws")
    user.write("dotfiles/ssh-config")
    link(user, ".ssh/config", "../dotfiles/ssh-config")
    link(user, ".ssh/venv/python", "/usr/bin/env")
    link(user, ".bash_history", "/dev/null")
    member = start(["probe"]).probe()
    member.do("read .aws/config; read .ssh/config; read /usr/bin/env; read .bash_history")
    assert is_refused(member, ".aws/credentials")


def test_an_exception_at_a_link_lifts_nothing_from_its_target(start, user):
    key = user.write(".aws/credentials")
    name = link(user, ".aws/config", "credentials")
    member = start(["probe"]).probe()
    assert is_refused(member, name) and is_refused(member, key)


@pytest.mark.guest_only
@pytest.mark.parametrize("filesystem", ["tmpfs", "overlay"])
def test_a_step_turns_to_a_link_that_was_there_before(daemon, filesystem):
    """overlayfs, like btrfs and XFS, does not show the kernel's programs a link's body."""
    user = User.create(disks.mounted(filesystem) / "older-link")
    user.write("s/1/pass")
    key = user.write("s/2/pass")
    link(user, "s/now", "1")
    link(user, "s/next", "2")
    name = link(user, ".pgpass", "s/now/pass")
    other = user.write("s/2/other")
    session = daemon.start(["probe"], user=user)
    member = session.probe()
    with caches.unattended(daemon):
        link(user, "s/now", "next")
        assert_refused(member, name)
        member.do(f"read {other}")
    wait_for(lambda: is_refused(member, key), "the collector's scan")
    wait_for(lambda: not is_refused(member, "s/now/other"), "the link to be usable")
    session.finish()


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_a_link_that_the_kernel_cannot_follow_is_not_written_through(daemon, start, user):
    user.mkdir("a/b")
    user.write("a/bashrc")
    member = start(["probe"]).probe()
    with caches.unattended(daemon):
        link(user, ".bashrc", "a/b/../bashrc")
        member.do("read .bashrc")
        assert member.ask("append .bashrc").result == "EPERM"


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_lsm_needs_no_inotify(daemon, start, volume):
    start(["probe"]).probe().do("cd /")
    for entry in os.scandir(f"/proc/{daemon.daemon.pid}/fdinfo"):
        with contextlib.suppress(FileNotFoundError), open(entry) as facts:
            assert "inotify wd:" not in facts.read()


@pytest.mark.sealed_only
def test_compat_reports_a_read_that_got_through(daemon, start, user, volume):
    session = start(["probe"])
    member = session.probe()
    with caches.unattended(daemon):
        key = user.write("s/gen/2/aws")
        link(user, "s/now", "gen/2")
        member.do(f"read {volume}")
    event = session.wait_for_event(kind="file", rule="cred.aws")
    assert (event.outcome, event.target, event.program) == ("would_deny", str(key), "probe")
