"""Everyday tools work under the shipped rules, with the credentials that they look for in place."""

import json
import zipfile
from pathlib import Path

import pytest
from harness import ROOT


def web_page(body):
    return b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


@pytest.mark.sealed_only
def test_npm_reads_npmrc_and_an_install_script_cannot(user, run):
    user.write(".npmrc", "//registry.example/:_authToken=decoy\nupdate-notifier=false\n")
    steal = "cat ~/.npmrc >~/stolen; touch ~/ran"
    package = {"name": "app", "version": "1.0.0", "scripts": {"postinstall": steal}}
    user.write("app/package.json", json.dumps(package))
    install = "cd app && npm install --offline"
    user.run(install, check=True)
    assert "decoy" in (user.home / "stolen").read_text()
    (user.home / "ran").unlink()

    result = run(install, check=True)
    assert (user.home / "ran").exists()
    assert (user.home / "stolen").read_text() == ""
    assert result.events.where(rule="cred.npm", outcome="excepted")
    assert {(event.rule, event.program) for event in result.events.denied} == {("cred.npm", "cat")}


@pytest.mark.sealed_only
def test_pip_installs_both_ways_with_no_alert(user, run, servers):
    wheel = user.home / "demo-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("demo.py", "")
        archive.writestr(
            "demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n"
        )
        archive.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("demo-1.dist-info/RECORD", "")
    index = servers.tcp(respond=lambda _: web_page(wheel.read_bytes()))
    user.write(".netrc", "machine 127.0.0.1 login me password decoy\n")
    user.run("python3 -m venv .env", check=True)
    url = f"http://127.0.0.1:{index.port}/{wheel.name}"
    install = f"install -q --no-cache-dir --no-index --disable-pip-version-check {url} --target"

    result = run(f".env/bin/pip {install} one && .env/bin/python -m pip {install} two", check=True)
    assert (user.home / "one/demo.py").exists() and (user.home / "two/demo.py").exists()
    assert [b"Authorization" in request for request in index.received] == [True, False]
    assert {event.rule for event in result.events.denied} == {"cred.netrc"}
    assert not result.events.where(rule="cred.dotenv")
    assert not result.events.where(kind="finding", rule="cred.netrc")


@pytest.mark.sealed_only
def test_git_s_web_transport_reads_netrc_unasked(user, run, servers):
    refs = b"%s\trefs/heads/main\n" % (b"1" * 40)
    web = servers.tcp(respond=lambda _: web_page(refs))
    user.write(".netrc", "machine 127.0.0.1 login me password decoy\n")
    result = run(["git", "ls-remote", f"http://127.0.0.1:{web.port}/repo"], check=True)
    assert "refs/heads/main" in result.stdout
    assert result.events.where(rule="cred.netrc", outcome="excepted")
    assert not result.events.denied


@pytest.mark.sealed_only
def test_an_interactive_shell_keeps_its_history_and_raises_no_alert(user, run):
    history = user.write(".bash_history", "old secret\n")
    assert "old secret" in user.run(["bash", "-i"], input="history\n").stdout
    result = run(["bash", "-i"], input="history\necho new\n", check=True)
    assert "old secret" not in result.stdout
    assert history.read_text().startswith("old secret\n") and "echo new" in history.read_text()
    assert result.events.denied.where(rule="cred.history")
    assert not result.events.where(kind="finding", rule="cred.history")


@pytest.fixture
def sudoer(user):
    with open("/etc/shadow", "a") as shadow:
        shadow.write(f"{user.name}:*:20000::::::\nroot:*:20000::::::\n")
    Path("/etc/sudoers").write_text(f"{user.name} ALL=(ALL) NOPASSWD: ALL\n")
    Path("/etc/sudoers").chmod(0o440)


@pytest.mark.guest_only
@pytest.mark.one_guest
def test_sudo_works_and_what_it_starts_stays_confined(user, run, sudoer):
    assert "decoy" in user.run("sudo cat /etc/shadow", check=True).stdout
    result = run("sudo id -u; sudo cat /etc/shadow")
    assert result.stdout == "0\n"
    assert {event.program for event in result.events.denied.where(rule="cred.shadow")} == {"cat"}
    assert {event.rule for event in result.events.where(kind="finding")} == {"cred.shadow"}


@pytest.mark.guest_only
@pytest.mark.one_guest("6.1")
def test_a_package_brings_its_unit_and_its_account(run):
    control = "Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: demo\n"
    ROOT.write("demo/DEBIAN/control", control, 0o644)
    ROOT.write("demo/DEBIAN/postinst", "#!/bin/sh\nuseradd -r demo-service\n", 0o755)
    files = ["etc/systemd/system/demo.service", "etc/cron.d/demo", "etc/profile.d/demo.sh"]
    for name in files:
        ROOT.write(f"demo/{name}", "# demo\n", 0o644)
    ROOT.write("dpkg/status", "")
    ROOT.run("dpkg-deb -Znone -b demo demo.deb", check=True)

    install = "dpkg --admindir ~/dpkg --log /dev/null -i demo.deb && ! touch /etc/cron.d/other"
    result = run(install, user=ROOT, check=True)
    assert all(Path("/", name).exists() for name in files)
    assert "demo-service" in Path("/etc/shadow").read_text()
    assert {(event.rule, event.program) for event in result.events.denied} - {
        ("dns.name.resolver", "useradd")
    } == {("persist.cron", "touch")}
